// What is fuzzed. An input may be refused with InvalidArgumentError; anything else is a bug.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace testing {

/// `target` is the name of a folder in corpus/. Returns whether the input was accepted.
bool fuzz(std::string_view target, std::span<const std::byte> input);

}  // namespace testing
