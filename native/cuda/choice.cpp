#include "cuda/choice.h"

#include <fmt/format.h>

#include "cuda/gate.h"
#include "cuda/launch.h"
#include "io/machine.h"
#include "support/strings.h"

namespace mmaemu::cuda {
namespace {

/// Where cuda:tensor has been validated on real hardware.
constexpr std::array<int, 0> tensor_capabilities{};

std::optional<std::string> why_unsuited(Engine engine, const Plan& plan, int capability) {
  const auto lack = why_not_offered(engine, capability);
  return lack ? lack : engine_lacks(engine, plan);
}

Engine fastest_engine(const Plan& plan, int capability) {
  std::optional<std::string> lack;
  for (const Engine engine : fastest_first) {
    lack = why_unsuited(engine, plan, capability);
    if (!lack) return engine;
  }
  throw BackendUnavailableError(lack.value_or(""));
}

}  // namespace

std::optional<Engine> parse_engine(const std::string& asked) {
  // The names of the Python package mmaemu.
  constexpr std::array<std::pair<Engine, std::string_view>, 6> aliases{
      {{Engine::plain, "cuda:v1"},
       {Engine::plain, "cuda:h1"},
       {Engine::tiled, "cuda:v4"},
       {Engine::tiled, "cuda:h4"},
       {Engine::tensor, "cuda:v9"},
       {Engine::tensor, "cuda:tc3"}}};
  const std::string key = detail::lowercase(detail::trim(asked));
  if (key == "auto" || key == "cuda") return std::nullopt;
  for (const Engine engine : fastest_first) {
    if (key == name(engine)) return engine;
  }
  for (const auto& [engine, alias] : aliases) {
    if (key == alias) return engine;
  }
  throw UnknownNameError(fmt::format(
      "unknown CUDA backend {}; there are cuda, cuda:plain, cuda:wide, cuda:tiled and cuda:tensor",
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

Chosen choose_kernel(const std::string& asked, const Plan& plan, int device, std::int64_t members) {
  const std::optional<Engine> named = parse_engine(asked);
  const PresentGpu& gpu = PresentGpu::at(device);
  std::string failure;
  std::string unsuited;
  for (const Engine engine : fastest_first) {
    if (named && engine != named) continue;
    if (const auto lack = why_unsuited(engine, plan, gpu.facts.capability)) {
      unsuited = *lack;
      continue;
    }
    try {
      const Kernel& kernel = kernel_for(engine, plan, gpu.facts, members);
      pass_gate(gpu, kernel);
      const OnGpu context(gpu);
      load_function(gpu, kernel);
      return {gpu, kernel, {std::string(name(engine)), failure}};
    } catch (const BackendUnavailableError& error) {
      if (failure.empty()) failure = error.cause();
    }
  }
  throw BackendUnavailableError(failure.empty() ? unsuited : failure);
}

Choice choose_backend(const std::string& asked, const Plan& plan, int device,
                      std::int64_t members) {
  return choose_kernel(asked, plan, device, members).choice;
}

std::string likely_backend(const Plan& plan) {
  int capability = 0;
  for (const Device& gpu : listed_gpus()) capability = std::max(capability, gpu.capability);
  if (capability == 0) {
    for (int device = 0; device < PresentGpu::count(); ++device)
      capability = std::max(capability, PresentGpu::at(device).facts.capability);
  }
  const Engine engine = fastest_engine(plan, capability);
  nvrtc_version();  // Without it no kernel can run.
  return std::string(name(engine));
}

std::string expected_kernel(const GpuReport& gpu, Format format) {
  const Plan plan = plan_gemm({4096, 4096, 4096, format, format}, {.preset = "hopper"}).plan;
  const Kernel& kernel = kernel_for(fastest_engine(plan, gpu.capability), plan, gpu);
  return fmt::format("{} with tiles of {} x {}", name(kernel.engine), kernel.rows, kernel.columns);
}

}  // namespace mmaemu::cuda
