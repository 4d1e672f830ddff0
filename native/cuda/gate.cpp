#include "cuda/gate.h"

#include <fmt/format.h>

#include <cstring>
#include <map>
#include <utility>

#include "cuda/compiler.h"
#include "cuda/launch.h"
#include "io/cache.h"
#include "kernel/trials.h"
#include "mmaemu/version.h"
#include "numerics/matrices.h"
#include "probe/nvml.h"

namespace mmaemu::cuda {
namespace {

constexpr std::string_view passed = "passed";

using detail::Trial;

std::vector<Trial> trials_for(const PresentGpu& gpu, const Kernel& kernel) {
  using enum Format;
  const int block = kernel.block != 0 ? kernel.block : 32;
  const auto unit = [&](int term, int result, int chunk) {
    return fmt::format("block={},term={},result={},chunk={}", block, term, result, chunk);
  };
  const bool is_tensor = kernel.engine == Engine::tensor;
  const Format other = is_tensor ? e4m3 : e5m2;
  constexpr float scale = 0x1.3p-12F;
  std::vector<Trial> trials{
      {80, e4m3, e4m3, {unit(13, 13, 128), true}},
      {331, other, e4m3, {unit(13, 13, 64), false, SplitK{4, Scheme::pairwise}}, false},
      {300, e4m3, other, {unit(is_tensor ? 13 : 11, 9, 96), false, SplitK{4, Scheme::contiguous}}},
      // Subnormals, and zeros of both signs.
      {40, other, other, {unit(13, 13, 32), true, {}, fp32, -0x1.8p-140F}},
      {40, e4m3, other, {unit(13, 13, 32), true, {}, bf16, scale}},
      {40, e4m3, e4m3, {unit(13, 13, 32), true, {}, e5m2, scale, 1, 0.3F}},
      {40, e4m3, e4m3, {.preset = unit(13, 13, 32), .recipe = Recipe::rowwise}},
      {200, e4m3, other, {.preset = unit(13, 13, 128), .recipe = Recipe::blockwise}, true, true},
      {40,
       e4m3,
       other,
       {.preset = unit(13, 13, 32), .fast = true, .recipe = Recipe::tensorwise},
       true,
       true},
      {70, e5m2, e5m2, {"block=5,term=20,result=17,floor=-3", true, {}, fp16, scale}}};
  for (Trial trial : detail::preset_trials()) {
    trials.push_back(trial);
    // Much awkward data is beyond the range that cuda:wide sums itself.
    if (kernel.engine == Engine::wide && !std::exchange(trial.is_bell_curve, true))
      trials.push_back(trial);
  }
  if (kernel.shared_bytes + kernel.split_bytes > gpu.facts.shared_per_block) {
    for (Trial& trial : trials) trial.options.splitk = SplitK{};
  }
  return trials;
}

/// Over more than one tile in each direction, or else in a corner of one, as a batch of its rows.
/// Nothing for a trial that the kernel would never be given.
std::optional<std::string> run_trial(const PresentGpu& gpu, const Kernel& kernel,
                                     const Trial& trial, bool fills_tiles) {
  detail::Random random(trial.k);
  const std::int64_t m = fills_tiles ? kernel.rows + 3 : 10;
  const std::int64_t n = fills_tiles ? kernel.columns + 1 : 21;
  const detail::TrialProduct product(trial, m, n, random);
  detail::Gemm gemm = product.gemm();
  const Plan& plan = *gemm.plan;
  if (engine_lacks(kernel.engine, plan) || !kernel.fits(plan, gpu.facts)) return std::nullopt;

  // A kernel that writes nothing must not pass on what an earlier one left there.
  const std::size_t bytes = output_bytes(plan);
  const detail::NewMatrix found = detail::allocate_matrix(plan.epilogue().format, m, n);
  std::memset(found.data, 0xA5, bytes);
  const auto out = copy_to_gpu(found.data, bytes);
  gemm = copy_to_gpu(gemm);
  std::vector<detail::Gemm> members;
  const std::int64_t rows = fills_tiles ? m : 4;
  for (std::int64_t first = 0; first < m; first += rows) {
    members.push_back(part_of(gemm, {first, std::min(rows, m - first)}, {0, n}));
    members.back().out = out.get() + first * (bytes / m);
  }
  launch(gpu, kernel, members);
  copy_from_gpu(found.data, out.get(), bytes);
  return product.first_fault(found.matrix).value_or(std::string(passed));
}

std::string find_verdict(const PresentGpu& gpu, const Kernel& kernel, bool afresh) {
  const std::string key =
      fmt::format("GPU {}, {}, libmmaemu {}\n{}", gpu.facts.uuid, driver_identity(), version(),
                  compile_key(kernel.source, gpu.facts.capability));
  if (auto cached = afresh ? std::nullopt : detail::read_cache("verdict", key))
    return std::move(*cached);
  const OnGpu context(gpu);
  std::string verdict;
  for (const Trial& trial : trials_for(gpu, kernel)) {
    verdict = run_trial(gpu, kernel, trial, verdict.empty()).value_or(verdict);
    if (!verdict.empty() && verdict != passed) break;
  }
  if (verdict.empty()) verdict = "no trial is for it";
  detail::write_cache("verdict", key, verdict);
  return verdict;
}

}  // namespace

void pass_gate(const PresentGpu& gpu, const Kernel& kernel, bool afresh) {
  static std::mutex mutex;
  static std::map<std::pair<int, const Kernel*>, std::string> verdicts;
  const std::scoped_lock lock(mutex);
  std::string& verdict = verdicts[{gpu.ordinal, &kernel}];
  if (verdict.empty() || afresh) verdict = find_verdict(gpu, kernel, afresh);
  if (verdict == passed) return;
  throw BackendUnavailableError(fmt::format("{} ({}) failed its self-test on the {}: {}",
                                            name(kernel.engine), kernel.variant(), gpu.facts.name,
                                            verdict));
}

}  // namespace mmaemu::cuda
