// Times attention on one thread, beside the bf16 GEMM that has as many rows for each pass over its
// operands. Every round runs each case and its yardstick in turn, and the best runs are compared.
#include "mmaemu/attention.h"

#include <fmt/format.h>

#include <cstdio>

#include "mmaemu/generate.h"
#include "support/strings.h"
#include "timing.h"

namespace mmaemu::bench {
namespace {

struct Case {
  const char* name;
  AttentionProblem problem;
  AttentionOptions options;
};

class Attending {
 public:
  explicit Attending(const Case& what)
      : plan_(plan_attention(what.problem, what.options).plan),
        operands_{operand(what.problem.rows(), 0),
                  operand(what.problem.kv_heads * what.problem.keys, 1),
                  operand(what.problem.kv_heads * what.problem.keys, 2)},
        out_(output_bytes(plan_)),
        lse_(what.problem.rows()) {}

  double seconds() {
    return seconds_of([&] { run_attention(plan_, operands_, out_, lse_); });
  }

 private:
  [[nodiscard]] Matrix operand(std::int64_t rows, std::uint32_t stream) const {
    return random_matrix(rows, plan_.problem().size, plan_.problem().format, 0, stream);
  }

  AttentionPlan plan_;
  AttentionOperands operands_;
  std::vector<std::byte> out_;
  std::vector<float> lse_;
};

class Multiplying {
 public:
  Multiplying(std::int64_t m, std::int64_t n, std::int64_t k)
      : plan_(plan_gemm({m, n, k, Format::bf16, Format::bf16},
                        {.preset = "hopper", .out_dtype = Format::bf16})
                  .plan),
        a_(random_matrix(m, k, Format::bf16, 0, 0)),
        b_(random_matrix(n, k, Format::bf16, 0, 1).transposed()),
        out_(output_bytes(plan_)) {}

  double rate() {
    return static_cast<double>(a_.rows * a_.columns * b_.columns) / 1e9 /
           seconds_of([&] { run_gemm(plan_, a_, b_, out_); });
  }

 private:
  Plan plan_;
  Matrix a_;
  Matrix b_;
  std::vector<std::byte> out_;
};

/// Must run first, while the peak is that of the operands and the output.
void report_memory() {
  Attending attending({"", {1, 512, 32768, 256}, {.splits = 128}});
  const double before = peak_mebibytes();
  attending.seconds();
  fmt::print("memory beyond operands and output at 512 x 32768 x 256, in 128 splits: {:.1f} MiB\n",
             peak_mebibytes() - before);
}

void report_speed(std::int64_t rounds) {
  using enum AttentionKernel;
  const std::vector<Case> cases{
      {"torch", {4, 2048, 2048, 128}, {}},
      {"fa2", {4, 2048, 2048, 128}, {.kernel = fa2}},
      {"fa3", {4, 2048, 2048, 128}, {.kernel = fa3}},
      {"torch, causal", {4, 2048, 2048, 128}, {.causal = true}},
      {"torch, size 64", {4, 2048, 2048, 64}, {}},
      {"fa3, e4m3", {4, 2048, 2048, 128, Format::e4m3}, {.kernel = fa3}},
      {"fa3-vllm, e4m3", {4, 2048, 2048, 128, Format::e4m3}, {.kernel = fa3_vllm}},
      {"decoding", {1, 1, 32768, 128}, {}},
      {"decoding, split", {1, 1, 32768, 128}, {.sms = 132}},
      {"scaling", {1, 128, 3277, 128}, {}},
      {"scaling, keys x 10", {1, 128, 32770, 128}, {}}};
  std::vector<Attending> attendings(cases.begin(), cases.end());
  Multiplying many_rows(1024, 2048, 2048);
  Multiplying one_row(1, 12288, 4096);
  std::vector<double> least(cases.size(), HUGE_VAL);
  std::vector<double> yardsticks(cases.size());
  for (std::int64_t round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < cases.size(); ++i) {
      least[i] = std::min(least[i], attendings[i].seconds());
      yardsticks[i] =
          std::max(yardsticks[i], (cases[i].problem.queries > 1 ? many_rows : one_row).rate());
    }
  }

  fmt::print("attention, in GMAC/s of the keys that are seen; best of {} rounds\n", rounds);
  fmt::print("{:<20}{:>26}{:>9}{:>8}{:>8}{:>8}\n", "case", "heads x Q x K x size", "ms", "ours",
             "GEMM", "share");
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const auto& [name, problem, options] = cases[i];
    const double rate = static_cast<double>(problem.rows() * problem.keys * problem.size) *
                        (options.causal ? 1 : 2) / 1e9 / least[i];
    fmt::print("{:<20}{:>26}{:>9.1f}{:>8.2f}{:>8.2f}{:>8.2f}\n", name,
               fmt::format("{} x {} x {} x {}", problem.heads, problem.queries, problem.keys,
                           problem.size),
               1000 * least[i], rate, yardsticks[i], rate / yardsticks[i]);
  }
}

}  // namespace
}  // namespace mmaemu::bench

int main(int argc, char** argv) try {
  mmaemu::bench::report_memory();
  mmaemu::bench::report_speed(argc > 1 ? mmaemu::detail::parse_integer(argv[1]).value_or(1) : 5);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "mmaemu_bench_attention: %s\n", error.what());
  return 1;
}
