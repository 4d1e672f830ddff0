// Each command's arguments, as they were typed, and the function that runs it. Each returns the
// exit code, or throws an Error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace mmaemu::cli {

enum ExitCode { fine = 0, refused = 1, bad_usage = 2 };

using Text = std::optional<std::string>;

/// What gemm and dot have in common.
struct ProductArguments {
  Text a;
  Text b;
  Text output;
  Text a_format;
  Text b_format;
  std::string preset;
  bool round = false;
  bool json = false;
};

struct GemmArguments : ProductArguments {
  Text random;
  Text seed;
  bool transpose_b = false;
  bool quantize = false;
  bool fast = false;
  bool accumulate = false;
  Text splitk;
  Text out_dtype;
  Text scale_a;
  Text scale_b;
  Text scale_result;
  Text save_operands;
  std::string backend;
  std::optional<int> threads;
};

struct DotArguments : ProductArguments {
  Text c;
  Text accumulator;
  bool trace = false;
  std::optional<std::int64_t> row;
};

struct DiffArguments {
  std::string x;
  std::string y;
  Text format;
  bool round = false;
  int places = 10;
  bool json = false;
};

ExitCode gemm_command(const GemmArguments& arguments);
ExitCode dot_command(const DotArguments& arguments);
ExitCode diff_command(const DiffArguments& arguments);
ExitCode info_command(bool json);

}  // namespace mmaemu::cli
