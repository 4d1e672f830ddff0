#include "cuda/gate.h"

#include <fmt/format.h>

#include <array>
#include <map>

#include "cuda/compiler.h"
#include "cuda/launch.h"
#include "io/cache.h"
#include "mmaemu/diff.h"
#include "mmaemu/version.h"
#include "numerics/matrices.h"
#include "operand/awkward.h"
#include "plan/extras.h"
#include "probe/nvml.h"
#include "support/memory.h"

namespace mmaemu::cuda {
namespace {

constexpr std::string_view passed = "passed";

struct Trial {
  std::int64_t k;
  Format a;
  Format b;
  bool is_b_k_major;
  GemmOptions options;
  bool fills_tiles = false;  ///< over one in each direction; otherwise a corner of the first
};

std::vector<Trial> trials_for(const PresentGpu& gpu, const Kernel& kernel) {
  using enum Format;
  const bool is_plain = kernel.engine == Engine::plain;
  const auto unit = [&](int term, int result, int chunk) {
    return fmt::format("block={},term={},result={},chunk={}", is_plain ? 32 : kernel.block, term,
                       result, chunk);
  };
  const auto split = [&](int count, Scheme scheme) {
    return kernel.shared_bytes_for(count) <= gpu.facts.shared_per_block ? SplitK{count, scheme}
                                                                        : SplitK{};
  };
  const bool is_tensor = kernel.engine == Engine::tensor;
  const Format other = is_tensor ? e4m3 : e5m2;
  constexpr float scale = 0x1.3p-12F;
  std::vector<Trial> trials{
      {80, e4m3, e4m3, true, {unit(13, 13, 128), true}, true},
      {331, other, e4m3, false, {unit(13, 13, 64), false, split(4, Scheme::pairwise)}},
      {300,
       e4m3,
       other,
       true,
       {unit(is_tensor ? 13 : 11, 9, 96), false, split(4, Scheme::contiguous)}},
      // Subnormals, and zeros of both signs.
      {40, other, other, true, {unit(13, 13, 32), true, {}, fp32, -0x1.8p-140F}},
      {40, e4m3, other, true, {unit(13, 13, 32), true, {}, bf16, scale}},
      {40, e4m3, e4m3, true, {unit(13, 13, 32), true, {}, e5m2, scale, 1, 0.3F}},
      {40, e4m3, e4m3, true, {.preset = unit(13, 13, 32), .recipe = Recipe::rowwise}}};
  if (!is_plain) return trials;
  trials.insert(trials.end(),
                {{70, e4m3, e4m3, true, {"sm90_mma_sync", true}},
                 {70, e4m3, e5m2, true, {"b200_mma_sync", true}},
                 {70, e5m2, e5m2, true, {"block=5,term=20,result=17,floor=-3", true}},
                 {70, bf16, bf16, false, {"hopper", true}},
                 {70, fp16, fp16, true, {"volta", true, {}, fp16, scale}},
                 {70, tf32, tf32, true, {"ampere", true}},
                 {140, e4m3, e5m2, true, {.preset = "hopper", .recipe = Recipe::blockwise}},
                 {70, e3m2, e2m3, true, {.preset = "blackwell_native", .recipe = Recipe::mx}},
                 {80, e2m1, e2m1, true, {.preset = "blackwell_native", .recipe = Recipe::nvfp4}},
                 {72, fp16, fp16, true, {.preset = "ampere", .sparse_a = true}},
                 {128, e4m3, e4m3, true, {.preset = "rubin", .lookup_b = true}}});
  return trials;
}

std::string run_trial(const PresentGpu& gpu, const Kernel& kernel, const Trial& trial) {
  detail::Random random(trial.k);
  Matrix a = detail::awkward_operand(trial.a, trial.fills_tiles ? kernel.rows + 3 : 10, trial.k,
                                     true, random);
  Matrix b = detail::awkward_operand(trial.b, trial.fills_tiles ? kernel.columns + 1 : 21, trial.k,
                                     trial.is_b_k_major, random);
  GemmOptions options = trial.options;
  Extras& extras = options.extras;
  if (options.recipe)
    extras = detail::awkward_extras(*options.recipe, a.rows, b.rows, trial.k, random);
  if (kernel.engine != Engine::plain) extras.c.reset();
  if (options.sparse_a) {
    const SparseMatrix sparse = compress_sparse(a, true);
    a = sparse.values;
    extras.a_positions = sparse.positions;
  }
  if (options.lookup_b) {
    // Any bytes are indices.
    extras.b_tables =
        detail::awkward_operand(Format::e4m3, detail::divide_up(b.rows, lookup_table_lines),
                                trial.k / 8, true, random, false);
    b.columns = trial.k / 8 * 3;
  }
  const Plan plan = plan_gemm(detail::problem_of(a, b.transposed(), extras), options).plan;
  const std::size_t bytes = output_bytes(plan);
  const detail::NewMatrix found = detail::allocate_matrix(plan.epilogue().format, a.rows, b.rows);
  const detail::NewMatrix wanted = detail::allocate_matrix(plan.epilogue().format, a.rows, b.rows);

  // A kernel that writes nothing must not pass on what an earlier one left there.
  std::memset(found.data, 0xA5, bytes);
  const auto out = copy_to_gpu(found.data, bytes);
  const detail::Gemm gemm = copy_to_gpu({&plan, a, b, out.get(), false, extras});
  launch(gpu, kernel, gemm, nullptr);
  run_gemm(plan, a, b.transposed(), extras, {wanted.data, bytes}, {.backend = "reference"});
  copy_from_gpu(found.data, out.get(), bytes);

  const Diff difference = diff(found.matrix, wanted.matrix, 1);
  if (difference.first.empty()) return std::string(passed);
  const Mismatch& first = difference.first[0];
  return fmt::format("output ({}, {}) of {} is {:#x}, not {:#x}", first.index / b.rows,
                     first.index % b.rows, to_string(Shape{a.rows, b.rows, trial.k}), first.x,
                     first.y);
}

std::string find_verdict(const PresentGpu& gpu, const Kernel& kernel, bool afresh) {
  const std::string key =
      fmt::format("GPU {}, {}, libmmaemu {}\n{}", gpu.facts.uuid, driver_identity(), version(),
                  compile_key(kernel.source(), gpu.facts.capability));
  if (auto cached = afresh ? std::nullopt : detail::read_cache("verdict", key))
    return std::move(*cached);
  const OnGpu context(gpu);
  std::string verdict(passed);
  for (const Trial& trial : trials_for(gpu, kernel)) {
    if (verdict == passed) verdict = run_trial(gpu, kernel, trial);
  }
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
