// The parts of `./dev gpu-check` that the command has no need of.
//   cubins CAPABILITY FOLDER   compiles every kernel that the architecture can run; needs no GPU
//   recipes FOLDER             saves cuBLASLt's outputs for calls that are not modelled yet
//   time M N K                 times each kernel beside cuBLASLt's own FP8; small tiles on 8 rows
#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <map>

#include "bench/timing.h"
#include "cublaslt/live_query.h"
#include "cuda/compiler.h"
#include "cuda/gate.h"
#include "cuda/launch.h"
#include "cuda/services.h"
#include "mmaemu/generate.h"
#include "mmaemu/io.h"
#include "mmaemu/scaled_mm.h"

namespace {

using namespace mmaemu;

void write_cubins(int capability, const std::string& folder) {
  const auto write = [&](const std::string& name, const std::string& source) {
    std::ofstream(folder + "/" + name + ".cubin", std::ios::binary)
        << cuda::compile(source, capability);
  };
  cuda::compile_kernels(capability, run_options({"cuda"}));
  write("count", cuda::counter_source());
  for (const cuda::Kernel& kernel : cuda::all_kernels()) {
    if (!gpu_lacks(kernel.engine, capability)) write(kernel.function, kernel.source);
  }
}

std::vector<float> seeded_scales(std::int64_t count, std::uint32_t stream) {
  const Matrix values = random_matrix(1, count, Format::fp32, 0, stream);
  std::vector<float> scales(count);
  for (std::int64_t i = 0; i < count; ++i)
    scales[i] = static_cast<float>(values.value(0, i) + 5) / 7;
  return scales;
}

void save_call(const std::string& folder, const std::string& title, const cuda::CublasCall& call) {
  const std::string stem = fmt::format("{}-{}x{}x{}-{}", title, call.a.rows, call.b.rows,
                                       call.a.columns, call.setting.kind.fast ? "fast" : "slow");
  try {
    const cuda::CublasResult result = cuda::run_cublaslt(call);
    const auto row = [](const std::vector<float>& values) {
      return Matrix::row_major(values.data(), Format::fp32, 1, std::ssize(values));
    };
    std::vector<std::string> names{"a", "b", "d", "scale_a", "scale_b"};
    std::vector<Matrix> matrices{call.a, call.b, result.out, row(call.scales_a),
                                 row(call.scales_b)};
    if (call.bias) {
      names.emplace_back("bias");
      matrices.push_back(*call.bias);
    }
    std::vector<NamedMatrix> tensors(matrices.size());
    std::ranges::transform(matrices, tensors.begin(), [](const Matrix& each) {
      return NamedMatrix{"", each, {each.rows, each.columns}};
    });
    OutputFile file(folder + "/" + stem + ".safetensors", names);
    file.write(tensors);
    file.commit();
    const auto [heuristic, id, reduction, tile, stages] = result.algorithm;
    fmt::print("{}: S {}, customOption {}, id {}, reduction {}, tile {}, stages {}\n", stem,
               heuristic.splits, heuristic.custom_option, id, reduction, tile, stages);
  } catch (const BackendUnavailableError& error) {
    // cuBLASLt has row-wise scales only from 12.9 on, and not on every GPU.
    if (title != "rowwise") throw;
    fmt::print("{}: SKIPPED: {}\n", stem, error.cause());
  }
}

void save_recipes(const std::string& folder) {
  // The second is a shape that cuBLASLt is likely to split.
  for (const Shape shape : {Shape{16, 32, 512}, Shape{2, 32, 8192}}) {
    for (const bool fast : {false, true}) {
      const auto call_of = [&](Format input, Format out) {
        return cuda::CublasCall{random_matrix(shape.m, shape.k, input, 0, 0),
                                random_matrix(shape.n, shape.k, input, 0, 1),
                                {1 << 20, {input, input, out, fast}}};
      };
      cuda::CublasCall call = call_of(Format::e4m3, Format::bf16);
      call.scales_a = seeded_scales(shape.m, 2);
      call.scales_b = seeded_scales(shape.n, 3);
      save_call(folder, "rowwise", call);
      call.scales_a.resize(1);
      call.scales_b.resize(1);
      call.bias = random_matrix(1, shape.n, Format::bf16, 0, 4);
      save_call(folder, "bias", call);
      save_call(folder, "bias-to-fp8",
                {call.a,
                 call.b,
                 {1 << 20, {.out = Format::e4m3, .fast = fast}},
                 0,
                 {0x1p-6F},
                 {0x1p-6F},
                 call.bias});
      if (!fast) save_call(folder, "bf16", call_of(Format::bf16, Format::fp32));
    }
  }
}

/// Of the first unit of a preset that the kernel takes.
Plan plan_for(const cuda::Kernel& kernel, const Shape& shape) {
  for (const Preset& preset : presets()) {
    for (const PresetMode& mode : preset.modes) {
      if (kernel.group > 1 && !preset.fp4_blocks) continue;
      const Format format = kernel.group > 1 ? Format::e2m1 : mode.inputs[0];
      GemmOptions options{preset.name, true, {}, Format::bf16};
      if (kernel.group > 1) options.recipe = Recipe::nvfp4;
      Plan plan = plan_gemm({shape.m, shape.n, shape.k, format, format}, options).plan;
      if (!engine_lacks(kernel.engine, plan) && kernel.takes(plan)) return plan;
    }
  }
  throw InvalidArgumentError("no preset is for " + kernel.function);
}

void time_kernels(const Shape& shape) {
  constexpr int rounds = 5;
  const cuda::PresentGpu& gpu = cuda::PresentGpu::at(0);
  const cuda::OnGpu context(gpu);
  const auto report = [&](const std::string& name, std::int64_t m, double seconds) {
    fmt::print("{:<48}M = {:<6}{:>10.1f} GMAC/s\n", name, m,
               static_cast<double>(m * shape.n * shape.k) / seconds / 1e9);
    std::fflush(stdout);
  };
  const auto operand = [&](Format format, int stream) {
    return random_matrix(stream == 0 ? shape.m : shape.n, shape.k, format, 0, stream);
  };
  fmt::print("{} on the {}, fast accumulation, bf16 output, best of {}\n", to_string(shape),
             gpu.facts.name, rounds);
  std::map<Format, std::array<Matrix, 2>> operands;
  for (const cuda::Kernel& kernel : cuda::all_kernels()) {
    if (gpu_lacks(kernel.engine, gpu.facts.capability)) continue;
    const std::int64_t m = kernel.rows > 8 ? shape.m : std::min<std::int64_t>(shape.m, 8);
    const Plan plan = plan_for(kernel, {m, shape.n, shape.k});
    const Format format = plan.problem().a_format;
    if (!operands.contains(format))
      operands[format] = {cuda::copy_to_gpu(operand(format, 0)),
                          cuda::copy_to_gpu(operand(format, 1))};
    const auto out = cuda::allocate_on_gpu(output_bytes(plan));
    detail::Gemm gemm{&plan, detail::rows_in(operands[format][0], {0, m}), operands[format][1],
                      out.get()};
    if (kernel.group > 1) {
      gemm.extras.block_scales_a =
          cuda::copy_to_gpu(random_matrix(m, shape.k / 16 + 1, Format::e4m3, 1));
      gemm.extras.block_scales_b =
          cuda::copy_to_gpu(random_matrix(shape.n, shape.k / 16 + 1, Format::e4m3, 2));
    }
    const std::string label = fmt::format("{}, {}", name(kernel.engine), kernel.variant());
    try {
      pass_gate(gpu, kernel);
    } catch (const BackendUnavailableError& error) {
      fmt::print("{:<48}not timed: {}\n", label, error.cause());
      continue;
    }
    double best = HUGE_VAL;
    for (int round = 0; round <= rounds; ++round) {
      best = std::min(best, bench::seconds_of([&] {
                        launch(gpu, kernel, {&gemm, 1});
                        cuda::wait_for_gpu();
                      }));
    }
    report(label, m, best);
  }
  try {
    report("cuBLASLt's own FP8", shape.m,
           cuda::run_cublaslt({.a = operand(Format::e4m3, 0),
                               .b = operand(Format::e4m3, 1),
                               .setting = {1 << 20, {.out = Format::bf16, .fast = true}},
                               .timed_runs = rounds})
               .seconds);
  } catch (const BackendUnavailableError& error) {
    fmt::print("SKIPPED: {}\n", error.cause());
  }
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const auto is = [&](const char* command, std::size_t count) {
    return words.size() == count + 1 && words[0] == command;
  };
  if (is("cubins", 2)) {
    write_cubins(std::stoi(words[1]), words[2]);
  } else if (is("recipes", 1)) {
    save_recipes(words[1]);
  } else if (is("time", 3)) {
    time_kernels({std::stoi(words[1]), std::stoi(words[2]), std::stoi(words[3])});
  } else {
    throw InvalidArgumentError("give cubins CAPABILITY FOLDER, recipes FOLDER or time M N K");
  }
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_check: %s\n", error.what());
  return 1;
}
