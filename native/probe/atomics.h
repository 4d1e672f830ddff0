#pragma once

#include "mmaemu/probe.h"

namespace mmaemu::cuda {

/// Has a child process run time_peer_atomics(), and fills in what was measured.
void measure_atomics(PeerReport& peer, const ProbeOptions& options);

}  // namespace mmaemu::cuda
