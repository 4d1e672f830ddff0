// Choosing a CUDA kernel, and running it.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cuda/compiler.h"
#include "cuda/gate.h"
#include "cuda/launch.h"
#include "cuda/services.h"
#include "io/machine.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace cuda {
namespace {

constexpr std::array fastest_first{Engine::tensor, Engine::tiled, Engine::plain};

/// Where cuda:tensor has been validated on real hardware.
constexpr std::array<int, 0> tensor_capabilities{};

/// Nothing for "auto" and "cuda".
std::optional<Engine> parse_engine(const std::string& asked) {
  // The others are the names of the Python package mmaemu.
  constexpr std::array<std::pair<Engine, std::string_view>, 6> aliases{
      {{Engine::plain, "cuda:v1"},
       {Engine::plain, "cuda:h1"},
       {Engine::tiled, "cuda:v4"},
       {Engine::tiled, "cuda:h4"},
       {Engine::tensor, "cuda:v9"},
       {Engine::tensor, "cuda:tc3"}}};
  const std::string key = detail::lowercase(detail::trim(asked));
  if (key == "auto" || key == "cuda") return std::nullopt;
  for (const auto& [engine, alias] : aliases) {
    if (key == name(engine) || key == alias) return engine;
  }
  throw UnknownNameError(
      fmt::format("unknown CUDA backend {}; there are cuda, cuda:plain, cuda:tiled and cuda:tensor",
                  detail::quote(asked)));
}

std::optional<std::string> why_not_offered(Engine engine, int capability) {
  if (auto lack = gpu_lacks(engine, capability)) return lack;
  if (engine != Engine::tensor || std::ranges::count(tensor_capabilities, capability) != 0 ||
      detail::is_switched_on("MMAEMU_ALLOW_GATED_KERNELS")) {
    return std::nullopt;
  }
  return fmt::format(
      "cuda:tensor is not validated on sm_{}; MMAEMU_ALLOW_GATED_KERNELS=1 allows it", capability);
}

struct Chosen {
  const PresentGpu& gpu;
  const Kernel& kernel;
  Choice choice;

  [[nodiscard]] RunReport report() const { return {choice.backend, 1, choice.warnings()}; }
};

Chosen choose_kernel(const std::string& asked, const Plan& plan, int device) {
  const std::optional<Engine> named = parse_engine(asked);
  const PresentGpu& gpu = PresentGpu::at(device);
  std::string failure;
  std::string unsuited;
  for (const Engine engine : fastest_first) {
    if (named && engine != named) continue;
    auto lack = why_not_offered(engine, gpu.facts.capability);
    if (!lack) lack = engine_lacks(engine, plan);
    if (lack) {
      unsuited = *lack;
      continue;
    }
    try {
      const Kernel& kernel = kernel_for(engine, plan, gpu.facts);
      pass_gate(gpu, kernel);
      const OnGpu context(gpu);
      load_function(gpu, kernel.source());
      return {gpu, kernel, {std::string(name(engine)), failure}};
    } catch (const BackendUnavailableError& error) {
      if (failure.empty()) failure = error.cause();
    }
  }
  throw BackendUnavailableError(failure.empty() ? unsuited : failure);
}

/// Whole tiles, for a fraction of a second or 256 MiB: a band's end is when a call can report and
/// stop.
std::int64_t band_rows(const Plan& plan, const Kernel& kernel) {
  const auto [m, n, k, a, b] = plan.problem();
  const std::int64_t products = std::int64_t{1} << (kernel.engine == Engine::plain ? 32 : 38);
  const std::int64_t row_bytes =
      k * info(a).bytes + n * (info(plan.epilogue().format).bytes + (plan.inputs().c ? 4 : 0));
  const std::int64_t rows =
      std::min(products / (n * k + 1), (std::int64_t{256} << 20) / (row_bytes + 1));
  return std::max<std::int64_t>(rows / kernel.rows, 1) * kernel.rows;
}

void check_device_pointer(const char* what, const void* pointer, Format format, bool is_empty) {
  if (is_empty ||
      (pointer != nullptr && reinterpret_cast<std::uintptr_t>(pointer) % info(format).bytes == 0))
    return;
  throw InvalidArgumentError(
      fmt::format("{} is null, or not aligned to its {} elements", what, name(format)));
}

}  // namespace

Choice choose_backend(const std::string& asked, const Plan& plan) {
  return choose_kernel(asked, plan, 0).choice;
}

RunReport run_from_host(const detail::Gemm& host, const std::string& asked,
                        const Progress& progress) {
  const Plan& plan = *host.plan;
  const Chosen chosen = choose_kernel(asked, plan, 0);
  RunReport report = chosen.report();
  const std::int64_t m = host.a.rows;
  if (m == 0 || host.b.rows == 0) return report;

  const OnGpu context(chosen.gpu);
  const std::int64_t rows = std::min(band_rows(plan, chosen.kernel), m);
  const std::size_t row_bytes = host.b.rows * info(plan.epilogue().format).bytes;
  const detail::Gemm with_b = copy_to_gpu(host, detail::Side::b);
  const auto device_out = allocate_on_gpu(rows * row_bytes);
  for (std::int64_t first = 0; first < m; first += rows) {
    const std::int64_t count = std::min(rows, m - first);
    detail::Gemm band =
        copy_to_gpu(part_of(with_b, {first, count}, {0, host.b.rows}), detail::Side::a);
    band.out = device_out.get();
    launch(chosen.gpu, chosen.kernel, band, nullptr);
    copy_from_gpu(host.out + first * row_bytes, device_out.get(), count * row_bytes);
    if (progress && !progress(static_cast<double>(first + count) / static_cast<double>(m))) {
      throw CancelledError("the call was cancelled");
    }
  }
  return report;
}

std::string expected_kernel(const GpuReport& gpu) {
  const Plan plan = plan_gemm({4096, 4096, 4096}, {.preset = "hopper"}).plan;
  for (const Engine engine : fastest_first) {
    if (why_not_offered(engine, gpu.capability)) continue;
    const Kernel& kernel = kernel_for(engine, plan, gpu);
    return fmt::format("{} with tiles of {} x {}", name(engine), kernel.rows, kernel.columns);
  }
  throw BackendUnavailableError(gpu_lacks(Engine::plain, gpu.capability).value_or(""));
}

}  // namespace cuda

RunReport run_gemm_on_device(const Plan& plan, const Matrix& a, const Matrix& b,
                             const Extras& extras, void* out, const DeviceExecution& execution) {
  using namespace cuda;
  detail::Gemm gemm = detail::bind_operands(plan, a, b, extras);
  for (const detail::Side side : {detail::Side::a, detail::Side::b}) {
    for (const std::optional<Matrix>* extra : extras_of(gemm.extras, side)) {
      if (*extra)
        check_device_pointer("an extra input", (*extra)->data, (*extra)->format,
                             (*extra)->rows * (*extra)->columns == 0);
    }
  }
  gemm.out = static_cast<std::byte*>(out);
  check_device_pointer("A", a.data, a.format, a.rows * a.columns == 0);
  check_device_pointer("B", b.data, b.format, b.rows * b.columns == 0);
  check_device_pointer("the output", out, plan.epilogue().format, output_bytes(plan) == 0);
  const Chosen chosen = choose_kernel(execution.backend, plan, execution.device);
  const OnGpu context(chosen.gpu);
  launch(chosen.gpu, chosen.kernel, gemm, static_cast<CUstream>(execution.stream));
  return chosen.report();
}

std::vector<BackendStatus> cuda_backends() {
  using namespace cuda;
  try {
    const int capability = PresentGpu::at(0).facts.capability;
    nvrtc_version();
    std::vector<BackendStatus> all;
    const auto add = [&](std::string_view backend, Engine engine) {
      const auto reason = why_not_offered(engine, capability);
      all.push_back({std::string(backend), !reason, reason.value_or("")});
    };
    add("cuda", Engine::plain);
    for (const Engine engine : fastest_first) add(name(engine), engine);
    return all;
  } catch (const BackendUnavailableError& error) {
    return {{"cuda", false, error.cause()}};
  }
}

std::vector<KernelVerdict> selftest_cuda() {
  using namespace cuda;
  std::vector<KernelVerdict> verdicts;
  for (int device = 0; device < PresentGpu::count(); ++device) {
    const PresentGpu& gpu = PresentGpu::at(device);
    for (const Kernel& kernel : all_kernels()) {
      auto lack = gpu_lacks(kernel.engine, gpu.facts.capability);
      if (kernel.shared_bytes > gpu.facts.shared_per_block)
        lack = "its tile does not fit in shared memory";
      verdicts.push_back({device, std::string(name(kernel.engine)), kernel.variant(),
                          lack ? Outcome::skipped : Outcome::passed, lack.value_or("")});
      try {
        if (!lack) pass_gate(gpu, kernel, true);
      } catch (const BackendUnavailableError& error) {
        verdicts.back().outcome = Outcome::failed;
        verdicts.back().reason = error.cause();
      }
    }
  }
  return verdicts;
}

}  // namespace mmaemu
