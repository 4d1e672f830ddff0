#include "attention/builds.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace detail {
namespace {

constexpr std::array<Build, 4> build_rows{{
    {AttentionKernel::torch, "torch", false, false, false, false, 128},
    {AttentionKernel::fa2, "fa2", false, true, false, false, 128},
    {AttentionKernel::fa3, "fa3", true, true, false, false, 256},
    {AttentionKernel::fa3_vllm, "fa3-vllm", true, true, true, true, 256},
}};

/// Kernels that share their tiles.
enum class TileFamily { second, third, third_fp8, fork, fork_fp8 };

/// What can be so of a call.
struct When {
  enum : unsigned {
    always = 0,
    causal = 1,
    windowed = 2,
    paged = 4,
    split = 8,
    few_rows = 16,
    small_ampere = 32,  ///< sm_86 to sm_89
  };
};

struct TileRow {
  TileFamily family;
  int head_size;  ///< the largest
  unsigned conditions;
  int queries;
  int keys;
};

/// The first row whose conditions all hold decides.
consteval auto tile_table() {
  using enum TileFamily;
  // clang-format off
  return std::to_array<TileRow>({
      {second, 64, When::split, 64, 256},
      {second, 64, When::paged, 64, 128},
      {second, 64, When::always, 128, 128},
      {second, 128, When::split, 64, 128},
      {second, 128, When::paged, 64, 64},
      {second, 96, When::always, 128, 64},
      {second, 128, When::small_ampere | When::causal, 64, 64},
      {second, 128, When::small_ampere, 128, 32},
      {second, 256, When::split, 64, 64},
      {second, 256, When::paged, 64, 64},
      {second, 192, When::always, 128, 64},
      {second, 256, When::always, 64, 64},

      {third, 64, When::causal, 192, 128},
      {third, 64, When::windowed, 192, 128},
      {third, 64, When::paged, 192, 128},
      {third, 64, When::always, 192, 192},
      {third, 96, When::windowed, 192, 128},
      {third, 96, When::paged, 192, 128},
      {third, 96, When::always, 192, 144},
      {third, 128, When::causal, 128, 128},
      {third, 128, When::windowed, 128, 128},
      {third, 128, When::paged, 128, 128},
      {third, 128, When::always, 128, 176},
      {third, 192, When::windowed, 128, 96},
      {third, 192, When::paged, 128, 96},
      {third, 192, When::always, 128, 112},
      {third, 256, When::windowed, 128, 64},
      {third, 256, When::always, 128, 80},

      {third_fp8, 64, When::always, 192, 160},
      {third_fp8, 96, When::always, 192, 128},
      {third_fp8, 128, When::paged, 128, 160},
      {third_fp8, 128, When::always, 128, 224},
      {third_fp8, 192, When::windowed | When::paged, 128, 128},
      {third_fp8, 192, When::always, 128, 160},
      {third_fp8, 256, When::windowed, 128, 64},
      {third_fp8, 256, When::always, 128, 128},

      {fork, 64, When::few_rows, 64, 192},
      {fork, 64, When::causal, 192, 128},
      {fork, 64, When::windowed, 192, 160},
      {fork, 64, When::paged, 192, 160},
      {fork, 64, When::always, 192, 192},
      {fork, 96, When::windowed, 192, 128},
      {fork, 96, When::paged, 192, 128},
      {fork, 96, When::always, 192, 144},
      {fork, 128, When::few_rows | When::causal, 64, 128},
      {fork, 128, When::few_rows | When::paged, 64, 128},
      {fork, 128, When::few_rows, 64, 176},
      {fork, 128, When::causal, 128, 128},
      {fork, 128, When::windowed, 128, 128},
      {fork, 128, When::paged, 128, 128},
      {fork, 128, When::always, 128, 160},
      {fork, 192, When::always, 128, 96},
      {fork, 256, When::windowed, 128, 64},
      {fork, 256, When::always, 128, 80},

      {fork_fp8, 64, When::few_rows, 64, 128},
      {fork_fp8, 64, When::always, 192, 128},
      {fork_fp8, 96, When::always, 128, 128},
      {fork_fp8, 128, When::few_rows, 64, 96},
      {fork_fp8, 128, When::always, 128, 192},
      {fork_fp8, 192, When::always, 128, 96},
      {fork_fp8, 256, When::windowed, 128, 64},
      {fork_fp8, 256, When::always, 128, 128},
  });
  // clang-format on
}

constexpr auto tile_rows = tile_table();

TileFamily family_of(const Launch& launch) {
  using enum TileFamily;
  if (!launch.build.is_third) return second;
  const bool is_fork = launch.build.kernel == AttentionKernel::fa3_vllm;
  if (is_fp8(launch.problem.format)) return is_fork ? fork_fp8 : third_fp8;
  return is_fork ? fork : third;
}

KeyWindow window_of_second(KeyWindow window, bool is_causal, const AttentionProblem& problem) {
  if (window.left >= problem.keys) window.left = -1;
  if (window.right >= problem.keys) window.right = -1;
  if (is_causal && problem.queries > 1) window.right = 0;
  if (window.left >= 0 && window.right < 0) window.right = problem.keys;
  return window;
}

KeyWindow window_of_third(KeyWindow window, bool is_causal, const AttentionProblem& problem,
                          bool is_paged) {
  if (window.left >= problem.keys - 1) window.left = -1;
  if (window.right >= problem.queries - 1) window.right = -1;
  // With pages, this head size keeps the causal kernel for its smaller blocks.
  const bool stays_causal = is_paged && problem.size > 64 && problem.size <= 128;
  if (is_causal && (problem.queries > 1 || window != KeyWindow{} || stays_causal)) window.right = 0;
  return window;
}

}  // namespace

std::span<const Build> builds() { return build_rows; }

const Build& build_of(AttentionKernel kernel) {
  return build_rows.at(static_cast<std::size_t>(kernel));
}

Launch::Launch(const Build& own, const AttentionProblem& given, const AttentionOptions& options,
               int gpu_capability)
    : build(own),
      problem(given),
      window(own.is_third ? window_of_third(options.window, options.causal, given, options.paged)
                          : window_of_second(options.window, options.causal, given)),
      is_paged(options.paged),
      capability(gpu_capability) {}

AttentionTile tile_of(const Launch& launch, int splits) {
  const AttentionProblem& problem = launch.problem;
  const bool has_few_rows = problem.queries * problem.group() <= 64 && !launch.is_windowed() &&
                            (problem.size == 64 || problem.size == 128);
  unsigned facts = When::always;
  if (launch.is_causal()) facts |= When::causal;
  if (launch.is_windowed()) facts |= When::windowed;
  if (launch.is_paged) facts |= When::paged;
  if (splits > 1) facts |= When::split;
  if (has_few_rows) facts |= When::few_rows;
  if (launch.capability > 80 && launch.capability < 90) facts |= When::small_ampere;
  const TileFamily family = family_of(launch);
  const TileRow& row = *std::ranges::find_if(tile_rows, [&](const TileRow& each) {
    return each.family == family && problem.size <= each.head_size &&
           (each.conditions & facts) == each.conditions;
  });
  // FlashAttention-3 packs the heads of a group into one tile.
  return {row.queries * (launch.build.is_third ? 1 : problem.group()), row.keys};
}

std::vector<int> known_key_blocks() {
  std::set<int> blocks;
  for (const TileRow& row : tile_rows) blocks.insert(row.keys);
  return {blocks.begin(), blocks.end()};
}

int chosen_splits(const Launch& launch, int sms) {
  const AttentionProblem& problem = launch.problem;
  const bool is_decoding = problem.queries == 1 && launch.window == KeyWindow{};
  const std::int64_t tiles =
      problem.batch * (is_decoding ? problem.kv_heads * divide_up(problem.group(), 64)
                                   : problem.heads * divide_up(problem.queries, 64));
  // Two blocks of threads share an SM. The launcher counts in floats, which settle its ties.
  const auto places = static_cast<float>(2 * std::int64_t{sms});
  if (tiles == 0 || static_cast<float>(tiles) >= 0.8F * places) return 1;
  const std::int64_t blocks = divide_up(problem.keys, tile_of(launch, 2).keys);
  const auto efficiency = [&](std::int64_t splits) {
    if (splits > 1 && divide_up(blocks, splits) == divide_up(blocks, splits - 1)) return 0.0F;
    const float waves = static_cast<float>(tiles * splits) / places;
    return waves / std::ceil(waves);
  };
  const auto most =
      std::min<std::int64_t>({launch.build.most_splits, 2 * std::int64_t{sms}, blocks});
  float best = 0;
  for (int splits = 1; splits <= most; ++splits) best = std::max(best, efficiency(splits));
  int splits = 1;
  while (efficiency(splits) < 0.85 * best) ++splits;
  return splits;
}

int rounded_head_size(const Build& build, std::int64_t size) {
  return static_cast<int>(round_up(size, size > 128 || (build.is_third && size <= 64) ? 64 : 32));
}

}  // namespace detail

std::string_view name(AttentionKernel kernel) { return detail::build_of(kernel).name; }

AttentionKernel parse_attention_kernel(std::string_view text) {
  std::array<std::string_view, detail::build_rows.size()> names;
  std::ranges::transform(detail::build_rows, names.begin(), &detail::Build::name);
  return static_cast<AttentionKernel>(detail::index_of_name("build of attention", names, text));
}

}  // namespace mmaemu
