// What this process may use of the machine.
#pragma once

#include <string>
#include <string_view>

namespace mmaemu::detail {

/// Empty if the environment variable is not set.
std::string variable(const char* name);

/// Whether it is 1. Throws InvalidArgumentError unless it is 0, 1 or not set.
bool is_switched_on(const char* name);

int usable_cores();

/// Throws InvalidArgumentError if `what` needs more memory than the machine or the container has.
/// The system would grant such an allocation, and kill the process when it is used.
void check_fits_in_memory(std::string_view what, double bytes);

}  // namespace mmaemu::detail
