// Running attention in tests.
#pragma once

#include "mmaemu/attention.h"
#include "support/checks.h"

namespace testing {

struct Attended {
  Codes out;
  Codes lse;

  bool operator==(const Attended&) const = default;
};

/// Asserts that a backend which is named is the one that ran.
inline Attended attend(const mmaemu::AttentionPlan& plan, const mmaemu::AttentionOperands& operands,
                       const mmaemu::RunOptions& running = {}, const mmaemu::ScoreMask& mask = {}) {
  const mmaemu::AttentionProblem& problem = plan.problem();
  std::vector<std::byte> out(output_bytes(plan), std::byte{0xAB});
  std::vector<float> lse(problem.rows(), NAN);
  const std::string ran = run_attention(plan, operands, out, lse, running, mask).backend;
  REQUIRE((running.backend == "auto" || ran == running.backend));
  using mmaemu::Matrix;
  return {
      all_codes(Matrix::row_major(out.data(), problem.out_format(), problem.rows(), problem.size)),
      all_codes(Matrix::row_major(lse.data(), mmaemu::Format::fp32, problem.rows(), 1))};
}

inline void require_same_bits(const Attended& actual, const Attended& expected) {
  require_same_bits(actual.out, expected.out);
  INFO("in the log-sum-exp");
  require_same_bits(actual.lse, expected.lse);
}

inline mmaemu::AttentionOperands bell_operands(Dice& dice,
                                               const mmaemu::AttentionProblem& problem) {
  const std::int64_t keys = problem.batch * problem.kv_heads * problem.keys;
  return {dice.bell(problem.format, problem.rows(), problem.size),
          dice.bell(problem.format, keys, problem.size),
          dice.bell(problem.format, keys, problem.size)};
}

}  // namespace testing
