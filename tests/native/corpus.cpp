// Replays the fuzzer's seeds, which must be accepted, and the inputs on which it found a bug.
#include <catch2/catch.hpp>
#include <filesystem>
#include <fstream>

#include "fuzz/targets.h"

TEST_CASE("the fuzzer's corpus is read or refused") {
  int seeds = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(MMAEMU_CORPUS)) {
    if (!entry.is_regular_file()) continue;
    INFO(entry.path());
    std::ostringstream contents;
    contents << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    const std::string input = contents.str();
    const bool accepted = testing::fuzz(entry.path().parent_path().filename().string(),
                                        std::as_bytes(std::span(input)));
    if (!entry.path().filename().string().starts_with("seed")) continue;
    CHECK(accepted);
    ++seeds;
  }
  CHECK(seeds >= 6);
}
