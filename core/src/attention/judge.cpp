// A right kernel rounds its weights and its output, and may err as the nearest configuration does.
// The sum of those three is a row's *noise*, and the limits are multiples of it.
#include "attention/judge.h"

#include <fmt/format.h>

#include <numeric>

#include "attention/exact_row.h"
#include "attention/keys.h"
#include "support/interruption.h"

namespace mmaemu::detail {
namespace {

/// For one row. Over a sample of rows, the errors must stay within the noise itself.
constexpr double row_limit = 2;
/// An output that errs more than this is not called plausible, whatever its excuse.
constexpr double most_plausible_error = 0.05;

double distance_between(Doubles x, const Doubles& y) {
  add_scaled(x, -1, y);
  const double distance = std::sqrt(dot_of(x, x));
  return std::isnan(distance) ? HUGE_VAL : distance;
}

Doubles values_in(const Matrix& matrix, std::int64_t row) {
  Doubles values(matrix.columns);
  for (std::int64_t i = 0; i < matrix.columns; ++i) values[i] = matrix.value(row, i);
  return values;
}

/// One row of the output, beside what it should be and what it might have been.
class JudgedRow {
 public:
  JudgedRow(const AttentionPlan& plan, const DecodedRows& reader, const Matrix& own,
            const Matrix& out, std::int64_t row)
      : plan_(plan),
        problem_(plan.problem()),
        reader_(reader),
        place_(RowPlace::of(problem_, row)),
        visible_(visible_keys(plan, place_.query(problem_))),
        given_(values_in(out, row)) {
    reader.read(Qkv::q, row, query_);
    const ExactRow exact = exact_of(place_.kv_head, 1);
    const Doubles expected = exact.times(descale(place_.kv_head));
    length = std::sqrt(dot_of(expected, expected));
    error = distance_between(given_, expected);
    own_error = distance_between(values_in(own, row), expected);
    noise = own_error + rounding_of(exact, expected, place_.kv_head);
  }

  double length;  ///< of the exact output
  double error;
  double own_error;
  double noise;

  /// Empty unless some other call gives this row.
  [[nodiscard]] std::string cause() const {
    if (!std::isfinite(error)) return "it has NaN or Inf";
    if (dot_of(given_, given_) == 0) return "it is zero";
    for (const bool from_left : {true, false}) {
      if (const auto keys = other_keys(from_left)) {
        return fmt::format("it is right for the keys {} to {}, where the mask leaves {}",
                           keys->begin, keys->end - 1,
                           visible_.size() > 0
                               ? fmt::format("{} to {}", visible_.begin, visible_.end - 1)
                               : "none");
      }
    }
    const std::int64_t first = place_.kv_head - place_.kv_head % problem_.kv_heads;
    for (std::int64_t head = first; head < first + problem_.kv_heads; ++head) {
      if (head != place_.kv_head && misfit(exact_of(head, 1), head) <= 1) {
        return fmt::format("it is right for head {} of K and V, where its own is {}", head - first,
                           place_.kv_head - first);
      }
    }
    if (const auto factor = other_scale())
      return fmt::format("it is right for a scale of about {:.3g}, not {:.3g}",
                         *factor * plan_.scale(), plan_.scale());
    return "";
  }

 private:
  [[nodiscard]] double descale(std::int64_t kv_head) const {
    return descale_of(reader_.operands().v_descale, kv_head);
  }

  [[nodiscard]] double rounding_of(const ExactRow& exact, const Doubles& expected,
                                   std::int64_t kv_head) const {
    const auto half_step = [](Format format) {
      return std::ldexp(1, -info(format).fraction_bits - 1);
    };
    const double least_normal = std::ldexp(1, info(problem_.out_format()).min_exponent());
    return half_step(problem_.format) * exact.spread() * descale(kv_head) +
           half_step(problem_.out_format()) *
               std::sqrt(dot_of(expected, expected) +
                         static_cast<double>(problem_.size) * least_normal * least_normal);
  }

  /// At most 1 if rounding alone could make the given row of that one.
  [[nodiscard]] double misfit(const ExactRow& exact, std::int64_t kv_head) const {
    const Doubles expected = exact.times(descale(kv_head));
    return distance_between(given_, expected) / rounding_of(exact, expected, kv_head);
  }

  void add_key(ExactRow& exact, std::int64_t kv_head, std::int64_t key, double factor) const {
    allow_interruption(key);
    reader_.read(Qkv::k, kv_head * problem_.keys + key, key_);
    reader_.read(Qkv::v, kv_head * problem_.keys + key, value_);
    exact.add(factor * reader_.scale_of(plan_, kv_head) * dot_of(query_, key_), value_);
  }

  /// With the scale multiplied by `factor`.
  [[nodiscard]] ExactRow exact_of(std::int64_t kv_head, double factor) const {
    ExactRow exact(problem_.size);
    for (std::int64_t key = visible_.begin; key < visible_.end; ++key)
      add_key(exact, kv_head, key, factor);
    return exact;
  }

  /// The range that fits best, among those that keep the mask's left end, or its right one.
  [[nodiscard]] std::optional<KeyRange> other_keys(bool from_left) const {
    std::optional<KeyRange> best;
    double least = 1;
    ExactRow exact(problem_.size);
    for (std::int64_t key = from_left ? visible_.begin : visible_.end - 1;
         key >= 0 && key < problem_.keys; key += from_left ? 1 : -1) {
      add_key(exact, place_.kv_head, key, 1);
      if (const double own = misfit(exact, place_.kv_head); own < least) {
        least = own;
        best = from_left ? KeyRange{visible_.begin, key + 1} : KeyRange{key, visible_.end};
      }
    }
    return best;
  }

  /// The factor, from about 1/32 to 32.
  [[nodiscard]] std::optional<double> other_scale() const {
    double best = 1;
    double least = HUGE_VAL;
    const auto consider = [&](double factor) {
      const Doubles expected = exact_of(place_.kv_head, factor).times(descale(place_.kv_head));
      if (const double own = distance_between(given_, expected); own < least) {
        least = own;
        best = factor;
      }
    };
    for (int power = -4; power <= 4; ++power) consider(std::ldexp(1, power));
    double step = 2;
    for (int round = 0; round < 10; ++round) {
      step = std::sqrt(step);
      for (const double factor : {best * step, best / step}) consider(factor);
    }
    const bool fits = misfit(exact_of(place_.kv_head, best), place_.kv_head) <= 1;
    return fits ? std::optional(best) : std::nullopt;
  }

  const AttentionPlan& plan_;
  const AttentionProblem& problem_;
  const DecodedRows& reader_;
  RowPlace place_;
  KeyRange visible_;
  Doubles given_;
  Doubles query_;
  mutable Doubles key_;
  mutable Doubles value_;
};

/// Those that are furthest from the nearest configuration, as many as take some 2^25 elements of K.
std::vector<std::int64_t> furthest_rows(const AttentionProblem& problem, const Matrix& own,
                                        const Matrix& out) {
  std::vector<std::pair<double, std::int64_t>> rows;
  for (std::int64_t row = 0; row < problem.rows(); ++row) {
    allow_interruption(row);
    const Doubles expected = values_in(own, row);
    if (const double distance = distance_between(values_in(out, row), expected); distance > 0)
      rows.emplace_back(-distance / std::sqrt(dot_of(expected, expected)), row);
  }
  std::ranges::sort(rows);
  std::vector<std::int64_t> furthest(std::min<std::int64_t>(
      std::ssize(rows), std::max<std::int64_t>((1 << 25) / (problem.keys * problem.size + 1), 8)));
  for (std::size_t i = 0; i < furthest.size(); ++i) furthest[i] = rows[i].second;
  return furthest;
}

}  // namespace

void judge_attention(const AttentionPlan& plan, const AttentionOperands& operands,
                     const Matrix& own, const Matrix& out, AttentionIdentification& result) {
  const DecodedRows reader(operands);
  RelativeError error;
  RelativeError own_error;
  RelativeError noise;
  for (const std::int64_t row : sampled_rows(plan.problem(), 128)) {
    const JudgedRow judged(plan, reader, own, out, row);
    error.add(judged.error, judged.length);
    own_error.add(judged.own_error, judged.length);
    noise.add(judged.noise, judged.length);
  }
  result.error = error.value();
  result.nearest_error = own_error.value();

  double worst = row_limit;
  for (const std::int64_t row : furthest_rows(plan.problem(), own, out)) {
    const JudgedRow judged(plan, reader, own, out, row);
    if (judged.error / judged.noise <= worst) continue;
    worst = judged.error / judged.noise;
    result.worst_row = row;
  }
  if (result.worst_row) result.cause = JudgedRow(plan, reader, own, out, *result.worst_row).cause();
  if (result.worst_row || result.error > noise.value()) {
    result.verdict = Verdict::wrong;
  } else {
    result.verdict =
        result.error > most_plausible_error ? Verdict::inconclusive : Verdict::plausible;
  }
}

}  // namespace mmaemu::detail
