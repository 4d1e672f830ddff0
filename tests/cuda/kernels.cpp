// The CUDA kernels as the conformance suite's backends, and what only they need tested.
// This runs on whatever driver is loaded: the double with the shim, or a real one.
#include <fstream>
#include <thread>

#include "cuda/launch.h"
#include "io/machine.h"
#include "mmaemu/scaled_mm.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

const cuda::PresentGpu& first_gpu() { return cuda::PresentGpu::at(0); }

bool can_run(const cuda::Kernel& kernel, const Plan& plan) {
  const GpuReport& gpu = first_gpu().facts;
  return !gpu_lacks(kernel.engine, gpu.capability) && !engine_lacks(kernel.engine, plan) &&
         (kernel.block == 0 || kernel.block == plan.unit().block) &&
         kernel.shared_bytes_for(static_cast<int>(plan.schedule().splits.size())) <=
             gpu.shared_per_block;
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
  launch(first_gpu(), kernel, gemm, nullptr);
  cuda::copy_from_gpu(out.data(), device_out.get(), out.size());
  return kernel.function;
}

TEST_CASE("each kernel at its tiles' edges, in either layout, with NaN and Inf", "[cuda]") {
  const cuda::Kernel& kernel =
      cuda::all_kernels()[GENERATE(range<std::size_t>(0, cuda::all_kernels().size()))];
  Dice dice(71);
  for (int round = 0; round < (sample_step() > 8 ? 1 : 3); ++round) {
    const bool is_tensor = kernel.engine == cuda::Engine::tensor;
    const int term = is_tensor || round == 0 ? 13 : dice.between(1, 13);
    const GemmOptions options{"block=" + std::to_string(std::max(kernel.block, 16)) +
                                  ",term=" + std::to_string(term) +
                                  ",result=" + std::to_string(dice.between(1, term)) +
                                  ",chunk=" + std::to_string(32 * dice.between(1, 4)),
                              dice.one_in(2), SplitK{round + 1, Scheme::serial}};
    const int k = round == 0 ? 80 : dice.between(130, 200);
    const Matrix a =
        dice.matrix(is_tensor ? Format::e4m3 : Format::e5m2, kernel.rows + 1 - round, k, true);
    const Matrix b = dice.matrix(Format::e4m3, kernel.columns + round, k, round == 1);
    if (!can_run(kernel, plan_for(a, b, options))) continue;
    CAPTURE(kernel.function, options.preset, k);
    require_same_bits(multiply(round == 1 ? column_major(a) : a, round == 2 ? column_major(b) : b,
                               options, kernel.function),
                      on_cpu(a, b, options));
  }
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

TEST_CASE("a call on device pointers takes strides and a stream, and neither waits nor allocates",
          "[cuda]") {
  Dice dice(73);
  const Matrix wide = dice.matrix(Format::e4m3, 9, 141);
  const Matrix b = dice.matrix(Format::e4m3, 20, 70);
  const auto odd_columns = [](Matrix matrix) {
    matrix.data = static_cast<const std::byte*>(matrix.data) + 1;
    matrix.columns = 70;
    matrix.column_stride = 2;
    return matrix;
  };
  const GemmOptions options{.preset = "ada", .out_dtype = Format::bf16};
  const Plan plan = plan_for(odd_columns(wide), b, options);

  const cuda::OnGpu context(first_gpu());
  const Matrix device_a = odd_columns(cuda::copy_to_gpu(wide));
  const Matrix device_b = cuda::copy_to_gpu(b).transposed();
  const auto out = cuda::allocate_on_gpu(output_bytes(plan));
  const DeviceExecution execution{.backend = "cuda", .stream = CU_STREAM_LEGACY};
  run_gemm_on_device(plan, device_a, device_b, out.get(), execution);
  if (const std::string log = detail::variable("DOUBLE_LOG"); !log.empty()) {
    std::remove(log.c_str());
    run_gemm_on_device(plan, device_a, device_b, out.get(), execution);
    CHECK_THAT(std::string(std::istreambuf_iterator<char>(std::ifstream(log).rdbuf()), {}),
               Catch::Matches("launch [^\n]* on stream 1\n"));
  }
  std::vector<std::uint16_t> found(9UL * 20);
  cuda::copy_from_gpu(found.data(), out.get(), output_bytes(plan));
  require_same_bits({found.begin(), found.end()}, on_cpu(odd_columns(wide), b, options));

  CHECK_THAT(refusal([&] { run_gemm_on_device(plan, device_a, device_b, out.get() + 1); }),
             Contains("aligned"));
  CHECK_THAT(
      refusal([&] { run_gemm_on_device(plan, device_a, device_b, out.get(), {.device = 99}); }),
      Contains("no GPU 99"));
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

TEST_CASE("the tile follows the shape, the split and the GPU's shared memory", "[cuda]") {
  const auto tile = [](std::int64_t m, std::int64_t n, int splits, int shared_kib) {
    const Plan plan =
        plan_gemm({m, n, 4096}, {.preset = "hopper", .splitk = SplitK{splits, Scheme::contiguous}})
            .plan;
    return cuda::kernel_for(cuda::Engine::tiled, plan,
                            {.sm_count = 100, .shared_per_block = shared_kib << 10})
        .rows;
  };
  CHECK(std::vector{tile(2048, 4096, 1, 99), tile(2048, 4096, 2, 227), tile(2048, 4096, 2, 99),
                    tile(2048, 4096, 2, 48)} == std::vector{128, 128, 64, 8});
  CHECK(std::vector{tile(64, 12288, 1, 227), tile(16, 12288, 1, 227), tile(128, 128, 1, 227)} ==
        std::vector{64, 8, 8});
  CHECK_THAT(refusal<BackendUnavailableError>([&] { tile(8, 8, 1, 4); }),
             Contains("shared memory"));
}
