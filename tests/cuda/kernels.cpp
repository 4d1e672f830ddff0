// The CUDA kernels as the conformance suite's backends, and what only they need tested.
// This runs on whatever driver is loaded: the double with the shim, or a real one.
#include <thread>

#include "cuda/launch.h"
#include "io/machine.h"
#include "mmaemu/scaled_mm.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;

namespace {

const cuda::PresentGpu& first_gpu() { return cuda::PresentGpu::at(0); }

bool can_run(const cuda::Kernel& kernel, const Plan& plan) {
  const GpuReport& gpu = first_gpu().facts;
  return !gpu_lacks(kernel.engine, gpu.capability) && !engine_lacks(kernel.engine, plan) &&
         kernel.fits(plan, gpu);
}

Codes on_cpu(const Matrix& a, const Matrix& b, const GemmOptions& options) {
  return all_codes(scaled_mm(a, b.transposed(), options, {"cpu"}).output);
}

}  // namespace

/// A large tile is slow on the shim, so there it gets one call in so many.
std::vector<std::string> testing::backends_for(const Plan& plan) {
  static const bool is_shim = !detail::variable("DOUBLE_LOG").empty();
  static std::map<const cuda::Kernel*, int> calls;
  std::vector<std::string> names;
  for (const cuda::Kernel& kernel : cuda::all_kernels()) {
    const int period = kernel.rows > 8 && is_shim ? 2 * sample_step() + 31 : 1;
    if (can_run(kernel, plan) && calls[&kernel]++ % period == 0) names.push_back(kernel.function);
  }
  REQUIRE(!names.empty());
  return names;
}

std::string testing::run_backend(const std::string& backend, const Plan& plan, const Matrix& a,
                                 const Matrix& b, const Extras& extras, std::span<std::byte> out) {
  const cuda::Kernel& kernel =
      *std::ranges::find(cuda::all_kernels(), backend, &cuda::Kernel::function);
  const cuda::OnGpu context(first_gpu());
  const auto device_out = cuda::copy_to_gpu(out.data(), out.size());
  detail::Gemm gemm = cuda::copy_to_gpu(detail::bind_host_operands(plan, a, b, extras));
  gemm.out = device_out.get();
  launch(first_gpu(), kernel, {&gemm, 1});
  cuda::copy_from_gpu(out.data(), device_out.get(), out.size());
  return kernel.function;
}

TEST_CASE("cuda:plain gives the reference's bits for any custom unit", "[cuda]") {
  Dice dice(72);
  for (int round = 0; round < 400 / sample_step(); ++round) {
    const auto format =
        dice.pick<Format>({Format::e4m3, Format::e5m2, Format::fp16, Format::bf16, Format::tf32});
    const Unit unit{
        dice.between(1, 70), dice.between(1, 40), dice.between(1, 23), dice.between(-300, 30), {},
        dice.one_in(3)};
    const GemmOptions options{custom_preset(unit, dice.between(1, 150)).name, dice.one_in(2),
                              SplitK{dice.between(1, 3), Scheme::pairwise}};
    const int k = dice.between(1, 200);
    const Matrix a = dice.matrix(format, 4, k, dice.one_in(4));
    const Matrix b = dice.matrix(format, 5, k);
    CAPTURE(options.preset, named(format), k);
    require_same_bits(multiply(a, b, options, "plain"),
                      all_codes(scaled_mm(a, b.transposed(), options, {"reference"}).output));
  }
}

TEST_CASE("host data in any layout runs from several threads, and can be cancelled", "[cuda]") {
  Dice dice(74);
  const Matrix a = dice.matrix(Format::e4m3, 11, 100);
  Matrix b = dice.matrix(Format::e5m2, 14, 100);
  b.rows = 7;
  b.row_stride = 200;
  const GemmOptions options{.preset = "hopper"};
  std::array<Codes, 3> found;
  {
    std::vector<std::jthread> threads;
    threads.reserve(found.size());
    for (Codes& codes : found) {
      threads.emplace_back([&] {
        codes = all_codes(scaled_mm(column_major(a), b.transposed(), options, {"cuda"}).output);
      });
    }
  }
  for (const Codes& codes : found) require_same_bits(codes, on_cpu(a, b, options));
  const Execution cancelling{"cuda", {}, [](double) { return false; }};
  CHECK_THROWS_AS(scaled_mm(a, b.transposed(), options, cancelling), CancelledError);
}
