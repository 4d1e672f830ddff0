// From a call's arguments, as they were typed, to its request.
#pragma once

#include "cli/commands.h"

namespace mmaemu::cli {

std::int64_t parse_workspace(const std::string& text);

/// With the files that its options name, but not yet its operands or the environment.
detail::Request read_options(const CallArguments& arguments);

/// Gives the request A and B, each with what its file has beside it.
void read_operands(detail::Request& request, const CallArguments& arguments);

/// As many sizes as `form`, such as "M,N,K", names.
std::vector<std::int64_t> parse_random(const std::string& text, std::string_view form);

}  // namespace mmaemu::cli
