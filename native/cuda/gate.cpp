#include "cuda/gate.h"

#include <fmt/format.h>

#include <array>
#include <map>

#include "cuda/compiler.h"
#include "cuda/launch.h"
#include "io/cache.h"
#include "mmaemu/diff.h"
#include "mmaemu/version.h"
#include "probe/nvml.h"
#include "support/memory.h"
#include "support/random.h"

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
      {40, e4m3, e4m3, true, {unit(13, 13, 32), true, {}, e5m2, scale, 1, 0.3F}}};
  if (!is_plain) return trials;
  trials.insert(trials.end(), {{70, e4m3, e4m3, true, {"sm90_mma_sync", true}},
                               {70, e4m3, e5m2, true, {"b200_mma_sync", true}},
                               {70, e5m2, e5m2, true, {"block=5,term=20,result=17,floor=-3", true}},
                               {70, bf16, bf16, false, {"hopper", true}},
                               {70, fp16, fp16, true, {"volta", true, {}, fp16, scale}},
                               {70, tf32, tf32, true, {"ampere", true}}});
  return trials;
}

/// Rows lie at the top, at the bottom and between, where wide products overflow or meet the floor.
/// Row 1 has two codes that are not finite, and row 2 turns to zeros.
Matrix awkward_operand(Format format, std::int64_t rows, std::int64_t k, bool k_major,
                       detail::Random& random) {
  const FormatInfo& layout = info(format);
  const std::uint32_t largest = layout.largest_code;
  const std::uint32_t binade = 1U << (layout.fraction_bits + layout.ignored_bits);
  const std::array ceilings{largest, largest / 2, largest / 4 * 3, largest / 4 - binade,
                            2 * binade};
  const auto code_at = [&](std::int64_t row, std::int64_t place) -> std::uint32_t {
    const std::uint64_t bits = random.next();
    const std::uint32_t sign = bits % 2 * layout.sign_bit();
    if (row == 1 && (place == 3 || place == k - 1))
      return sign | (largest + (1U << layout.ignored_bits));
    if (row == 2 && place >= 32) return sign;
    const std::uint32_t ceiling = ceilings.at(row % ceilings.size());
    const std::uint32_t span = row % 2 == 0 ? ceiling : std::min(ceiling, 6 * binade);
    return sign | static_cast<std::uint32_t>(ceiling - (bits >> 8) % (span + 1));
  };
  if (k_major) return detail::build_matrix(format, rows, k, code_at);
  return detail::build_matrix(
             format, k, rows,
             [&](std::int64_t place, std::int64_t row) { return code_at(row, place); })
      .transposed();
}

std::string run_trial(const PresentGpu& gpu, const Kernel& kernel, const Trial& trial) {
  detail::Random random(trial.k);
  const Matrix a =
      awkward_operand(trial.a, trial.fills_tiles ? kernel.rows + 3 : 10, trial.k, true, random);
  const Matrix b = awkward_operand(trial.b, trial.fills_tiles ? kernel.columns + 1 : 21, trial.k,
                                   trial.is_b_k_major, random);
  const Plan plan = plan_gemm({a.rows, b.rows, trial.k, trial.a, trial.b}, trial.options).plan;
  const std::size_t bytes = output_bytes(plan);
  const detail::NewMatrix found = detail::allocate_matrix(plan.epilogue().format, a.rows, b.rows);
  const detail::NewMatrix wanted = detail::allocate_matrix(plan.epilogue().format, a.rows, b.rows);

  // A kernel that writes nothing must not pass on what an earlier one left there.
  std::memset(found.data, 0xA5, bytes);
  const auto out = copy_to_gpu(found.data, bytes);
  const detail::Gemm gemm{&plan, copy_to_gpu(a), copy_to_gpu(b), out.get()};
  launch(gpu, kernel, gemm, nullptr);
  run_gemm(plan, a, b.transposed(), {wanted.data, bytes}, {.backend = "reference"});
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
