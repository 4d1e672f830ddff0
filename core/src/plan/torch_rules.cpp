#include "plan/torch_rules.h"

#include <fmt/format.h>

#include "numerics/matrices.h"
#include "plan/extras.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

std::optional<std::string> bias_rejection(const Matrix& bias, std::int64_t n, Format output) {
  if (size_of(bias) != n)
    return fmt::format("the bias has {} elements, not N = {}", size_of(bias), n);
  if (info(bias.format).bytes != 2)
    return fmt::format("the bias is {}, not bf16 or fp16", name(bias.format));
  if (output == Format::fp32) return "a bias needs an output of 8 or 16 bits, not fp32";
  if (is_fp8(output) || bias.format == output) return std::nullopt;
  return fmt::format("the bias is {}, and the output is {}", name(bias.format), name(output));
}

std::optional<std::string> rowwise_rejection(const Problem& problem, const GemmOptions& options) {
  const Extras& extras = options.extras;
  for (const auto& [scales, size] :
       {std::pair{&extras.row_scales, problem.m}, {&extras.column_scales, problem.n}}) {
    // A plan may be asked for with no scales at hand.
    if (!extras.row_scales && !extras.column_scales) break;
    const Matrix given = scales->value_or(Matrix{nullptr, Format::fp32, 1, 1});
    if (given.format != Format::fp32)
      return fmt::format("the scales are {}, not fp32", name(given.format));
    if (size_of(given) != size) {
      return fmt::format("the scales are neither one element each, nor M = {} and N = {}",
                         problem.m, problem.n);
    }
  }
  if (options.out_dtype == Format::bf16 || problem.m == 0 || problem.n == 0 || problem.k == 0)
    return std::nullopt;
  return fmt::format("row-wise scales need bf16 output, not {}", name(options.out_dtype));
}

}  // namespace

std::optional<std::int64_t> parse_workspace_config(std::string_view text) {
  const auto fields = split(text, ':');
  if (fields.size() < 3 || fields.size() % 2 == 0 || !fields[0].empty()) return std::nullopt;
  double bytes = 0;
  for (std::size_t i = 1; i < fields.size(); i += 2) {
    const std::int64_t size = parse_integer(fields[i]).value_or(-1);
    const std::int64_t count = parse_integer(fields[i + 1]).value_or(-1);
    if (size < 0 || count < 0) return std::nullopt;
    bytes += 1024 * static_cast<double>(size) * static_cast<double>(count);
  }
  return bytes <= max_workspace ? std::optional(static_cast<std::int64_t>(bytes)) : std::nullopt;
}

bool has_own_order(const GemmOptions& options, bool is_amd) {
  const BiasOrder usual = usual_bias_order(is_amd);
  return options.scale_order ||
         (options.extras.bias && options.bias_order.value_or(usual) != usual);
}

std::optional<std::string> beyond_torch(const Inputs& inputs, const GemmOptions& options) {
  if (info(inputs.recipe).block != 0) return fmt::format("{} scales", name(inputs.recipe));
  if (inputs.c) return "starting accumulator";
  if (inputs.sparse_a) return "sparse A";
  if (inputs.lookup_b) return "lookup-table B";
  if (options.restart) return "restart interval";
  if (options.accumulator != Format::fp32) return "fp16 accumulator in cuBLASLt";
  if (has_own_order(options, false)) return "choice of order in its epilogue";
  return std::nullopt;
}

std::optional<std::string> format_rejection(Format a, Format b) {
  if (is_ocp_fp8(a) && is_ocp_fp8(b)) return std::nullopt;
  return fmt::format("the operands are {} x {}, not {}", name(a), name(b),
                     is_fnuz(a) || is_fnuz(b) ? "e4m3 or e5m2" : "FP8");
}

std::optional<std::string> rejection(const Profile& profile, const Problem& problem,
                                     const Inputs& inputs, const GemmOptions& options) {
  const auto [m, n, k, a, b] = problem;
  if (auto cause = format_rejection(a, b)) return cause;
  if (const auto what = beyond_torch(inputs, options)) return "torch 2.7.1 has no " + *what;
  if (options.accumulate) return std::nullopt;
  if (options.scale_format != Format::fp32)
    return fmt::format("a scale is {}, not fp32", name(options.scale_format));
  if (k % 16 != 0) return fmt::format("K = {} is not a multiple of 16", k);
  if (n % 16 != 0) return fmt::format("N = {} is not a multiple of 16", n);
  if (a == Format::e5m2 && b == Format::e5m2) return "both operands are e5m2";
  if (const auto& bias = options.extras.bias) {
    if (auto cause = bias_rejection(*bias, n, options.out_dtype)) return cause;
  }
  if (is_rowwise(inputs.recipe)) return rowwise_rejection(problem, options);
  if (m != 0 && n != 0 && k != 0 && !profile.table_id.empty() && a == Format::e4m3 &&
      b == Format::e4m3 && options.out_dtype == Format::e5m2) {
    return "cuBLASLt has no kernel for e4m3 x e4m3 -> e5m2";
  }
  return std::nullopt;
}

// With cuBLAS 12.9 and later, sm_90's row-wise calls go to cuBLASLt, whose order is not published.
bool may_swap_scales(int capability, std::string_view cublaslt) {
  if (capability != 90) return capability >= 100 && capability <= 110;
  const auto version = split(cublaslt, '.');
  return version.size() >= 2 &&
         std::pair(parse_integer(version[0]), parse_integer(version[1])) <
             std::pair(std::optional<std::int64_t>(12), std::optional<std::int64_t>(9));
}

// The order of these tests is that of PyTorch's RowwiseScaledMM.cu.
bool swaps_scales(std::int64_t m, std::int64_t n) {
  m = round_up(m, 64);
  n = round_up(n, 64);
  if ((m == 64 && n >= 3072) || (n == 192 && m >= 4096)) return false;
  if ((n == 64 && m >= 3072) || (m == 192 && n >= 4096)) return true;
  const bool m_is_even = m % 256 == 0;
  const bool n_is_even = n % 256 == 0;
  if (m_is_even != n_is_even && m * n <= std::int64_t{4096} * 4096) return n_is_even;
  if (!m_is_even && !n_is_even) return (m <= n) != (m * n <= std::int64_t{1024} * 1024);
  return m < n || std::min(m, n) < 4096;
}

}  // namespace mmaemu::detail
