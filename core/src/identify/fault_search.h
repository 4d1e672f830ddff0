// Which of the faults to report, and where it is.
#pragma once

#include "identify/faults.h"
#include "identify/limits.h"

namespace mmaemu::detail {

/// The one fault that explains most, in words; nothing if no cause and no place is found. Reads the
/// result's outliers, and sets its places.
std::string find_fault(const Sample& sample, const Noise& noise, const Survey& survey,
                       const Limits& limits, Identification& result);

/// For errors that are past a limit, with no cause and no place: their size, and what would give
/// errors of that size. `loosest` is the noise without the contract.
std::string describe_errors(const Limits& limits, const Noise& noise, const Noise& loosest,
                            const NarrowSearch& narrow);

}  // namespace mmaemu::detail
