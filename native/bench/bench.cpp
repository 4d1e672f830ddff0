// Times whole GEMM calls beside OpenBLAS SGEMM of the same shape on as many threads, or SGEMV.
// Timings swing, so every round runs every case and its yardstick in turn, and the best runs are
// compared.
#include <cblas.h>
#include <fmt/format.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <stdexcept>

#include "kernel/reference.h"
#include "mmaemu/mmaemu.h"
#include "operand/awkward.h"
#include "support/random.h"
#include "support/strings.h"
#include "timing.h"

namespace mmaemu::bench {
namespace {

struct Case {
  std::string name;
  Problem problem{2048, 5760, 1920};
  std::string preset = "hopper";
  bool fast = true;
  SplitK split;
  bool b_is_kn = false;
  int threads = 1;
  std::string versus;  ///< the case whose rate this one's is compared with
  Recipe recipe = Recipe::tensorwise;
  bool has_bias = false;

  [[nodiscard]] double gigamacs() const {
    return static_cast<double>(problem.m * problem.n * problem.k) / 1e9;
  }
};

std::vector<Case> all_cases() {
  std::vector<Case> cases;
  for (const std::string preset : {"hopper", "ada"}) {
    const auto add = [&](const std::string& what, Case variant) {
      variant.name = fmt::format("{} {}", preset, what);
      variant.preset = preset;
      variant.versus = preset;
      cases.push_back(variant);
    };
    cases.push_back({.name = preset, .preset = preset});
    add("slow", {.fast = false});
    add("split-K 4", {.split = {4, preset == "ada" ? Scheme::pairwise : Scheme::contiguous}});
    add("e4m3 x e5m2", {.problem = {2048, 5760, 1920, Format::e4m3, Format::e5m2}});
    add("B as [K, N]", {.b_is_kn = true});
    add("2 threads", {.threads = 2});
    add("M = 1", {.problem = {1, 12288, 4096}});
    add("M = 16", {.problem = {16, 12288, 4096}});
  }
  cases.push_back({.name = "hopper N = 16", .problem = {12288, 16, 4096}, .versus = "hopper"});
  cases.push_back({.name = "small", .problem = {512, 1024, 1920}, .versus = "hopper"});
  cases.push_back({.name = "scaling", .problem = {200, 5760, 1920}});
  cases.push_back({.name = "scaling M x 10", .problem = {2000, 5760, 1920}, .versus = "scaling"});
  cases.push_back({.name = "scaling K x 10", .problem = {200, 5760, 19200}, .versus = "scaling"});
  const auto add = [&](const char* name, const char* preset, Format format,
                       Recipe recipe = Recipe::tensorwise) {
    cases.push_back({.name = name,
                     .problem = {1024, 4096, 4096, format, format},
                     .preset = preset,
                     .fast = false,
                     .recipe = recipe});
  };
  add("bf16", "hopper", Format::bf16);
  add("fp16", "hopper", Format::fp16);
  add("tf32", "hopper", Format::tf32);
  add("bf16 ampere", "ampere", Format::bf16);
  add("fp16 volta", "volta", Format::fp16);
  add("25-bit FP8", "blackwell_native", Format::e4m3);
  add("rowwise", "hopper", Format::e4m3, Recipe::rowwise);
  add("blockwise", "hopper", Format::e4m3, Recipe::blockwise);
  add("MXFP8", "blackwell_native", Format::e4m3, Recipe::mx);
  add("NVFP4", "blackwell_native", Format::e2m1, Recipe::nvfp4);
  add("cdna3 FP8", "cdna3", Format::e4m3fnuz);
  add("cdna3 bf16", "cdna3", Format::bf16);
  add("cdna3 fp16", "cdna3", Format::fp16);
  add("cdna3 tf32", "cdna3", Format::tf32);
  add("rdna4 FP8", "rdna4", Format::e4m3);
  add("rdna4 bf16", "rdna4", Format::bf16);
  add("rdna4 fp16", "rdna4", Format::fp16);
  add("rdna3 bf16", "rdna3", Format::bf16);
  add("cdna2 bf16", "cdna2", Format::bf16);
  add("cdna2 legacy bf16", "cdna2_legacy_bf16", Format::bf16);
  add("cdna1 fp16", "cdna1", Format::fp16);
  add("cdna1 bf16", "cdna1", Format::bf16);
  const auto add_rows = [&](const std::string& like, int m, bool b_is_kn) {
    Case few = *std::ranges::find(cases, like, &Case::name);
    const std::string name = fmt::format("{} M = {}", like, m);
    few.name = name + (b_is_kn ? " [K, N]" : "");
    few.versus = b_is_kn ? name : "";
    few.problem = {m, 12288, 4096, few.problem.a_format, few.problem.b_format};
    few.b_is_kn = b_is_kn;
    cases.push_back(few);
  };
  add_rows("hopper", 1, true);
  for (const char* like : {"bf16", "fp16", "25-bit FP8", "MXFP8", "NVFP4"}) {
    for (const bool b_is_kn : {false, true}) add_rows(like, 1, b_is_kn);
  }
  for (const char* like : {"cdna3 FP8", "cdna3 bf16"}) add_rows(like, 1, false);
  for (const int m : {2, 4, 8, 16, 64}) {
    for (const bool b_is_kn : {false, true}) add_rows("bf16", m, b_is_kn);
  }
  cases.push_back({.name = "hopper N = 1, bias",
                   .problem = {12288, 1, 4096},
                   .versus = "hopper M = 1",
                   .has_bias = true});
  return cases;
}

Extras scales_for(const Case& what) {
  detail::Random random(0);
  Extras extras =
      detail::awkward_extras(what.recipe, what.problem.m, what.problem.n, what.problem.k, random);
  extras.c.reset();
  if (!what.has_bias) extras.bias.reset();
  return extras;
}

/// A case with its data.
class Emulation {
 public:
  explicit Emulation(const Case& what)
      : extras_(scales_for(what)),
        plan_(plan_gemm(what.problem, {.preset = what.preset,
                                       .fast = what.fast,
                                       .splitk = what.split,
                                       .out_dtype = Format::bf16,
                                       .scale_a = extras_.row_scales ? 1 : 0.3F,
                                       .extras = extras_})
                  .plan),
        a_(random_matrix(what.problem.m, what.problem.k, what.problem.a_format, 0, 0)),
        b_(what.b_is_kn ? random_matrix(what.problem.k, what.problem.n, what.problem.b_format, 0, 1)
                        : random_matrix(what.problem.n, what.problem.k, what.problem.b_format, 0, 1)
                              .transposed()),
        options_(run_options({.threads = what.threads})),
        out_(output_bytes(plan_)) {}

  RunReport run() { return run_gemm(plan_, a_, b_, extras_, out_, options_); }

  void check_against_reference() const {
    const detail::Gemm gemm = detail::bind_operands(plan_, a_, b_, extras_);
    const Matrix out = Matrix::row_major(out_.data(), Format::bf16, a_.rows, b_.columns);
    detail::Random random(0);
    for (int sample = 0; sample < 500; ++sample) {
      const auto row = static_cast<std::int64_t>(random.next() >> 1) % out.rows;
      const auto column = static_cast<std::int64_t>(random.next() >> 1) % out.columns;
      if (out.code(row, column) != reference_output(gemm, row, column)) {
        throw std::runtime_error(
            fmt::format("output ({}, {}) is not the reference's", row, column));
      }
    }
  }

 private:
  Extras extras_;
  Plan plan_;
  Matrix a_;
  Matrix b_;
  RunOptions options_;
  std::vector<std::byte> out_;
};

/// SGEMM's speed does not depend on its values, so all shapes share these buffers.
class Yardstick {
 public:
  double seconds(const Case& what) {
    const auto m = static_cast<int>(what.problem.m);
    const auto n = static_cast<int>(what.problem.n);
    const auto k = static_cast<int>(what.problem.k);
    const float* a = at_least(a_, m, k);
    const float* b = at_least(b_, n, k);
    float* c = at_least(c_, m, n);
    if (m == 1 || n == 1) {
      // The yardstick of both layouts reads [N, K].
      return seconds_of([&] {
        cblas_sgemv(CblasRowMajor, CblasNoTrans, m * n, k, 1, m == 1 ? b : a, k, m == 1 ? a : b, 1,
                    0, c, 1);
      });
    }
    // Each thread gets a band of rows. OpenBLAS's own threads would spin on into the next case.
    const int band = m / what.threads;
    const auto multiply_band = [&](std::ptrdiff_t index) {
      cblas_sgemm(CblasRowMajor, CblasNoTrans, what.b_is_kn ? CblasNoTrans : CblasTrans, band, n, k,
                  1, a + index * band * k, k, b, what.b_is_kn ? n : k, 0, c + index * band * n, n);
    };
    return seconds_of([&] { run_options().executor(what.threads, multiply_band); });
  }

 private:
  static float* at_least(std::vector<float>& buffer, std::size_t rows, std::size_t columns) {
    buffer.resize(std::max(buffer.size(), rows * columns), 0.5F);
    return buffer.data();
  }

  std::vector<float> a_;
  std::vector<float> b_;
  std::vector<float> c_;
};

void report_speed(const std::vector<Case>& cases, std::int64_t rounds) {
  std::vector<Emulation> emulations(cases.begin(), cases.end());
  Yardstick yardstick;
  std::map<std::string, double> ours;
  std::map<std::string, double> theirs;
  const auto shape_of = [](const Case& what) {
    return fmt::format("{} x {} x {}", what.problem.m, what.problem.n, what.problem.k);
  };
  std::string backend;
  for (std::int64_t round = 0; round < rounds; ++round) {
    fmt::print(stderr, "round {} of {}\n", round + 1, rounds);
    for (std::size_t i = 0; i < cases.size(); ++i) {
      const Case& what = cases[i];
      const double seconds = seconds_of([&] { backend = emulations[i].run().backend; });
      ours[what.name] = std::max(ours[what.name], what.gigamacs() / seconds);
      double& best = theirs[what.name];
      best = std::max(best, what.gigamacs() / yardstick.seconds(what));
    }
  }
  for (const Emulation& emulation : emulations) emulation.check_against_reference();

  fmt::print("{} beside OpenBLAS's {} kernel; GMAC/s, best of {} rounds\n", backend,
             openblas_get_corename(), rounds);
  fmt::print("{:<26}{:>21}{:>8}{:>8}{:>8}\n", "case", "M x N x K", "ours", "BLAS", "share");
  for (const Case& what : cases) {
    const double rate = ours[what.name];
    const double sgemm = theirs[what.name];
    fmt::print("{:<26}{:>21}{:>8.2f}{:>8.2f}{:>8.2f}", what.name, shape_of(what), rate, sgemm,
               rate / sgemm);
    if (ours.contains(what.versus))
      fmt::print("   {:.2f} of {}", rate / ours[what.versus], what.versus);
    fmt::print("\n");
  }
  fmt::print("500 sampled outputs of each case have the reference's bits\n");
}

/// Must run first, while the peak is that of the operands and the output.
void report_memory() {
  Emulation emulation({.problem = {2048, 24576, 8192},
                       .preset = "ada",
                       .fast = false,
                       .split = {4, Scheme::pairwise},
                       .threads = 2});
  const double before = peak_mebibytes();
  emulation.run();
  const double growth = peak_mebibytes() - before;
  emulation.check_against_reference();
  fmt::print(
      "memory beyond operands and output at 2048 x 24576 x 8192 (ada, slow, split-K 4, "
      "2 threads): {:.1f} MiB\n",
      growth);
}

int run(const std::vector<std::string>& arguments) {
  const auto rounds = arguments.empty() ? 5 : detail::parse_integer(arguments[0]).value_or(0);
  const auto wanted = [&](const std::string& name) {
    return arguments.size() < 2 || std::count(arguments.begin() + 1, arguments.end(), name) != 0;
  };
  std::vector<Case> cases = all_cases();
  std::erase_if(cases, [&](const Case& what) { return !wanted(what.name); });
  if (rounds < 1 || (cases.empty() && !wanted("memory"))) {
    fmt::print(stderr, "Usage: mmaemu_bench [ROUNDS [CASE...]]\nCases: memory, {}\n",
               detail::join(all_cases(), [](const Case& what) { return what.name; }));
    return 2;
  }
  openblas_set_num_threads(1);
  if (wanted("memory")) report_memory();
  if (!cases.empty()) report_speed(cases, rounds);
  return 0;
}

}  // namespace
}  // namespace mmaemu::bench

int main(int argc, char** argv) {
  try {
    return mmaemu::bench::run({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mmaemu_bench: %s\n", error.what());
    return 1;
  }
}
