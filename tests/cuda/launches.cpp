// How products become launches: their tiles, their length, batches, and scales on the device.
#include <deque>
#include <fstream>

#include "cuda/launch.h"
#include "cuda/services.h"
#include "files/tensors.h"
#include "io/machine.h"
#include "mmaemu/scaled_mm.h"
#include "numerics/matrices.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

/// Runs `work`, and on the driver's double gives what it was asked meanwhile.
template <class Work>
std::optional<std::vector<std::string>> calls_during(Work work) {
  const std::string log = detail::variable("DOUBLE_LOG");
  std::remove(log.c_str());
  work();
  if (log.empty()) return std::nullopt;
  std::vector<std::string> calls;
  std::ifstream file(log);
  for (std::string line; std::getline(file, line);) calls.push_back(line);
  return calls;
}

Codes cpu_codes(const Matrix& a, const Matrix& b, const GemmOptions& options) {
  return all_codes(scaled_mm(a, b.transposed(), options, {"cpu"}).output);
}

Codes codes_on_gpu(const std::byte* out, Format format, std::int64_t count) {
  std::vector<std::byte> found(count * info(format).bytes);
  cuda::copy_from_gpu(found.data(), out, found.size());
  return all_codes(Matrix::row_major(found.data(), format, 1, count));
}

Plan hopper_plan(const Problem& problem, int splits = 1) {
  return plan_gemm(problem, {.preset = "hopper", .splitk = SplitK{splits, Scheme::contiguous}})
      .plan;
}

}  // namespace

TEST_CASE(
    "a call on device pointers takes strides, scales and a stream, and neither waits nor "
    "allocates",
    "[cuda]") {
  Dice dice(73);
  const Matrix wide = dice.bell(Format::e4m3, 9, 141);
  const Matrix b = dice.bell(Format::e4m3, 20, 70);
  const auto odd_columns = [](Matrix matrix) {
    matrix.data = static_cast<const std::byte*>(matrix.data) + 1;
    matrix.columns = 70;
    matrix.column_stride = 2;
    return matrix;
  };
  // The scale of the result is for FP8 alone, and raw accumulators take none.
  GemmOptions options{.preset = "ada",
                      .out_dtype = GENERATE(Format::bf16, Format::e5m2),
                      .accumulate = GENERATE(false, true)};
  const Plan plan = plan_for(odd_columns(wide), b, options);
  options.scale_a = 0x1.234568p-3F;
  options.scale_b = -0x1.5p-4F;
  options.scale_result = 0x1.8p-2F;

  const cuda::OnGpu context(cuda::PresentGpu::at(0));
  const Matrix device_a = odd_columns(cuda::copy_to_gpu(wide));
  const Matrix device_b = cuda::copy_to_gpu(b).transposed();
  const auto out = cuda::allocate_on_gpu(output_bytes(plan));
  const DeviceExecution execution{
      .backend = GENERATE("cuda", "cuda:plain"),
      .stream = CU_STREAM_LEGACY,
      .scales = {cuda::copy_to_gpu(row_of(Format::fp32, {options.scale_a})),
                 cuda::copy_to_gpu(row_of(Format::bf16, {options.scale_b})),
                 cuda::copy_to_gpu(row_of(Format::fp32, {options.scale_result}))}};
  const auto run = [&] { run_gemm_on_device(plan, device_a, device_b, out.get(), execution); };
  run();
  if (const auto calls = calls_during(run)) {
    REQUIRE(calls->size() == 1);
    CHECK_THAT(calls->front(), Catch::Matches("launch .* on stream 1"));
  }
  require_same_bits(codes_on_gpu(out.get(), plan.epilogue().format, 9L * 20),
                    cpu_codes(odd_columns(wide), b, options));

  CHECK_THAT(refusal([&] { run_gemm_on_device(plan, device_a, device_b, nullptr); }),
             Contains("the output is null, or not aligned"));
  CHECK_THAT(
      refusal([&] { run_gemm_on_device(plan, device_a, device_b, out.get(), {.device = 99}); }),
      Contains("no GPU 99"));
}

TEST_CASE("a kernel rounds fp32 to tf32 as the host does", "[cuda]") {
  const auto rounding = GENERATE(Tf32Rounding::away, Tf32Rounding::even, Tf32Rounding::cut);
  Dice dice(77);
  // Ties and their neighbours. Each of the first lines has one value that may change its class.
  const Codes special{0x7F7FF000, 0xFF7FEFFF, 0x7F800001, 0xFFFFFFFF, 0x007FF000, 0x80001000};
  const auto floats = [&](std::int64_t lines) {
    return detail::build_matrix(Format::fp32, lines, 44, [&](std::size_t line, std::int64_t k) {
      if (line < special.size() && k == 3) return special[line];
      const auto low = dice.pick<std::uint32_t>({0, 0xFFF, 0x1000, 0x1000, 0x1001, 0x1FFF});
      return (dice.word() & 0x80FFE000U) | 0x3E000000U | low;
    });
  };
  const std::array given{floats(11), floats(17)};
  const auto on_host = [&](const Matrix& values) {
    return to_operand(detail::tensor_of(values),
                      {.format = Format::tf32, .tf32_rounding = rounding})
        .codes;
  };
  const GemmOptions options{.preset = "hopper"};
  const Codes expected = cpu_codes(on_host(given[0]), on_host(given[1]), options);

  const cuda::OnGpu context(cuda::PresentGpu::at(0));
  std::array on_gpu{cuda::copy_to_gpu(given[0]), cuda::copy_to_gpu(given[1])};
  for (Matrix& each : on_gpu) each.format = Format::tf32;
  const Plan plan = plan_for(on_gpu[0], on_gpu[1], options);
  for (const char* backend : {"cuda:wide", "cuda:plain"}) {
    const auto out = cuda::allocate_on_gpu(output_bytes(plan));
    run_gemm_on_device(plan, on_gpu[0], on_gpu[1].transposed(), out.get(),
                       {.backend = backend, .tf32_rounding = rounding});
    CAPTURE(backend, name(rounding));
    require_same_bits(codes_on_gpu(out.get(), Format::fp32, std::ssize(expected)), expected);
  }
}

TEST_CASE("evenly spaced members are one launch, and others share a few", "[cuda]") {
  const auto [format, backend] = GENERATE(table<Format, std::string>(
      {{Format::bf16, "cuda:wide"}, {Format::e4m3, "cuda:tiled"}, {Format::bf16, "cuda:plain"}}));
  if (backend == "cuda:tiled" &&
      gpu_lacks(cuda::Engine::tiled, cuda::PresentGpu::at(0).facts.capability)) {
    WARN("not tested: the GPU is too old for " << backend);
    return;
  }
  const bool is_even = GENERATE(true, false);
  constexpr std::int64_t count = 30;
  constexpr std::int64_t n = 5;
  Dice dice(75);
  const Matrix a = dice.bell(format, 3 * count, 40);
  const Matrix b = dice.bell(format, n * count, 40);
  const Matrix bias = dice.bell(Format::bf16, count, n);

  const cuda::OnGpu context(cuda::PresentGpu::at(0));
  const std::array on_gpu{cuda::copy_to_gpu(a), cuda::copy_to_gpu(b), cuda::copy_to_gpu(bias)};
  const auto out = cuda::allocate_on_gpu(a.rows * n * sizeof(float));
  std::deque<Plan> plans;
  std::vector<detail::Gemm> members;
  Codes expected;
  for (std::int64_t index = 0, first = 0; index < count; ++index) {
    const detail::LineRange rows{first, is_even ? 3 : 1 + index % 3};
    const detail::LineRange columns{index * n, n};
    GemmOptions options{.preset = "hopper", .scale_a = is_even ? 2 : static_cast<float>(index)};
    options.extras.bias = detail::rows_in(bias, {index, 1});
    const Codes own = cpu_codes(rows_in(a, rows), rows_in(b, columns), options);
    expected.insert(expected.end(), own.begin(), own.end());

    options.extras.bias = detail::rows_in(on_gpu[2], {index, 1});
    members.push_back(detail::bind_operands(
        plans.emplace_back(plan_for(rows_in(a, rows), rows_in(b, columns), options)),
        rows_in(on_gpu[0], rows), rows_in(on_gpu[1], columns).transposed(), options.extras));
    members.back().out = out.get() + first * n * sizeof(float);
    first += rows.count;
  }
  cuda::choose_backend(backend, plans[2], 0, count);
  if (const auto calls = calls_during([&] { cuda::run_on_device(members, {backend}); }))
    CHECK(calls->size() == (is_even ? 1 : 3));
  require_same_bits(codes_on_gpu(out.get(), Format::fp32, std::ssize(expected)), expected);
}

TEST_CASE("a product that takes several launches has the same bits", "[cuda]") {
  const Format format = GENERATE(Format::bf16, Format::e4m3);
  Dice dice(76);
  const Matrix a = dice.bell(format, 17, 50);
  const Matrix b = dice.bell(format, 70, 50);
  const Plan plan = hopper_plan({17, 70, 50, format, format});
  const cuda::PresentGpu& gpu = cuda::PresentGpu::at(0);
  const cuda::OnGpu context(gpu);
  detail::Gemm gemm = cuda::copy_to_gpu(detail::bind_operands(plan, a, b.transposed()));
  for (cuda::Kernel kernel : cuda::all_kernels()) {
    if (kernel.rows > 8 || gpu_lacks(kernel.engine, gpu.facts.capability) ||
        engine_lacks(kernel.engine, plan) || !kernel.takes(plan))
      continue;
    cuda::PresentGpu tiny(0);
    tiny.facts.sm_count = 2;
    kernel.products_for_an_sm = 1;
    const auto out = cuda::allocate_on_gpu(output_bytes(plan));
    gemm.out = out.get();
    if (const auto calls = calls_during([&] { launch(tiny, kernel, {&gemm, 1}); }))
      CHECK(std::ranges::count_if(*calls, [](auto& call) { return call.starts_with("launch"); }) >=
            3);
    require_same_bits(codes_on_gpu(out.get(), Format::fp32, 17L * 70),
                      cpu_codes(a, b, {.preset = "hopper"}));
  }
}

TEST_CASE("cuBLASLt takes a query with a bias for each output that torch allows", "[cuda]") {
  const Device gpu = cuda::present_device();
  if (gpu.capability < 89 || gpu.cublaslt.empty()) {
    WARN("not tested: it needs FP8 and cuBLASLt");
    return;
  }
  const Format out = GENERATE(Format::e4m3, Format::fp16, Format::bf16);
  CHECK(cuda::ask_cublaslt({16, 32, 512}, {1 << 20, {.out = out, .bias = true}}, 0));
}

TEST_CASE("the tile follows the shape, the batch, the split and the GPU's shared memory",
          "[cuda]") {
  const auto tile = [](std::int64_t m, std::int64_t n, int splits, int shared_kib,
                       int members = 1) {
    return cuda::kernel_for(cuda::Engine::tiled, hopper_plan({m, n, 4096}, splits),
                            {.sm_count = 100, .shared_per_block = shared_kib << 10}, members)
        .rows;
  };
  CHECK(std::vector{tile(2048, 4096, 1, 99), tile(2048, 4096, 2, 227), tile(2048, 4096, 2, 99),
                    tile(2048, 4096, 2, 48)} == std::vector{128, 128, 64, 8});
  CHECK(std::vector{tile(64, 12288, 1, 227), tile(16, 12288, 1, 227), tile(128, 128, 1, 227),
                    tile(128, 128, 1, 227, 50)} == std::vector{64, 8, 8, 128});
  CHECK_THAT(refusal<BackendUnavailableError>([&] { tile(8, 8, 1, 4); }),
             Contains("shared memory"));
}

TEST_CASE("under a watchdog, a long K takes a smaller tile, and at last is refused", "[cuda]") {
  const auto tile = [](std::int64_t k, bool has_watchdog) {
    const GpuReport gpu{.sm_count = 20, .shared_per_block = 99 << 10, .has_watchdog = has_watchdog};
    return cuda::kernel_for(cuda::Engine::tiled, hopper_plan({4096, 4096, k}), gpu).rows;
  };
  CHECK(std::vector{tile(1 << 15, true), tile(1 << 17, true), tile(1 << 24, false)} ==
        std::vector{128, 8, 128});
  CHECK_THAT(refusal<BackendUnavailableError>([&] { tile(1 << 18, true); }), Contains("watchdog"));
}
