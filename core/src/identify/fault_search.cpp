#include "identify/fault_search.h"

#include <fmt/format.h>

#include <algorithm>

#include "identify/words.h"

namespace mmaemu::detail {
namespace {

std::string errors_text(const std::string& where, double noises) {
  return fmt::format("the errors {}are {} times the noise", where, rough_text(noises));
}

/// Outputs that were never written, or that overflowed.
std::string value_fault(const Sample& sample) {
  const Cast& cast = sample.examiner.cast;
  bool are_zero = true;
  bool any_differs = false;
  bool any_is_no_number = false;
  bool could_be_fp16 = true;
  bool any_passes_fp16 = false;
  for (const Sampled& output : sample.summable) {
    const bool passes_fp16 = std::abs((output.exact - output.bias) / output.scale) > 70000;
    are_zero = are_zero && output.value == 0;
    any_differs = any_differs || output.nearest != 0;
    any_is_no_number =
        any_is_no_number || (!std::isfinite(output.value) && cast.holds(output.nearest));
    any_passes_fp16 = any_passes_fp16 || (passes_fp16 && std::isinf(output.value));
    could_be_fp16 = could_be_fp16 && !(passes_fp16 && std::isfinite(output.value));
  }
  if (!any_is_no_number) return are_zero && any_differs ? "the outputs are zero" : "";
  return std::string("outputs are NaN or Inf where they should be numbers") +
         (could_be_fp16 && any_passes_fp16
              ? ", as the overflow of an fp16 accumulator would make them"
              : "");
}

std::string cause_in(const Sample& sample, const Noise& noise, bool is_wrong) {
  if (std::string cause = is_wrong ? value_fault(sample) : ""; !cause.empty()) return cause;
  const Residuals residuals(sample, noise);
  const std::string cause = epilogue_fault(residuals, is_wrong);
  return cause.empty() ? product_fault(residuals, noise, is_wrong) : cause;
}

/// The sample without these regions' outputs.
Sample outside(Sample sample, const std::vector<Region>& regions) {
  const auto is_inside = [&](const Sampled& output) {
    return std::ranges::any_of(regions, [&](const Region& each) {
      return each.has(sample.window.row(output.i), sample.window.column(output.j));
    });
  };
  std::erase_if(sample.outputs, is_inside);
  std::erase_if(sample.summable, is_inside);
  return sample;
}

Region furthest_from_nearest(const Parts& parts) {
  return parts.region(std::ranges::max_element(parts.sums, {}, &PartSums::miss) -
                      parts.sums.begin());
}

/// Looks first at all outputs, and then at a part.
class FaultSearch {
 public:
  FaultSearch(const Sample& sample, const Noise& noise, const Survey& survey, const Limits& limits,
              Identification& result)
      : sample_(sample),
        noise_(noise),
        survey_(survey),
        limits_(limits),
        result_(result),
        is_wrong_(!limits.pass(result.outliers)) {}

  std::string run() {
    std::vector<Region>& places = result_.places;
    if (is_wrong_) places = limits_.places(result_.outliers);
    // A fault of all outputs can stand out in some, but it shows in the others too.
    std::string cause = cause_in(outside(sample_, places), noise_, is_wrong_);
    if (cause.empty()) cause = cast_fault(sample_, noise_);
    if (!cause.empty()) {
      places.clear();
      return cause;
    }
    if (cause = in_columns(); !cause.empty()) return cause;
    if (!places.empty()) return in_places();
    // A fault within the noise still draws its part away from the nearest configuration.
    for (const Parts& parts : survey_.parts) {
      if (parts.sums.size() == 1 || !limits_.pass_overall()) continue;
      const Region region = furthest_from_nearest(parts);
      cause = product_fault(Residuals(Sample(sample_.examiner, region), noise_), noise_, false);
      if (cause.empty()) continue;
      places = {region};
      return cause + ", in " + regions_text(places, survey_.whole.whole);
    }
    return "";
  }

 private:
  /// A bias that some columns lack, unless there is more to explain.
  std::string in_columns() {
    // Rows that repeat each other shift a column together.
    const bool rows_differ = std::ssize(sample_.summable) >= 4 * sample_.window.columns.count;
    std::vector<Region>& places = result_.places;
    if (is_wrong_ ? places.empty() && !limits_.pass_overall() : !rows_differ) return "";
    std::vector<Region> columns;
    const std::string cause =
        column_bias_fault(sample_.examiner.subject, survey_, noise_, is_wrong_, columns);
    const auto is_covered = [&](const Region& place) {
      return std::ranges::any_of(columns, [&](const Region& each) {
        return each.has(0, place.columns.from) && each.has(0, place.columns.to);
      });
    };
    if (cause.empty() || !std::ranges::all_of(places, is_covered)) return "";
    places = columns;
    return cause + ", in " + regions_text(places, survey_.whole.whole);
  }

  [[nodiscard]] std::string in_places() const {
    const Sample sample(sample_.examiner, result_.places[0]);
    const std::string where = "in " + regions_text(result_.places, survey_.whole.whole);
    const std::string cause = cause_in(sample, noise_, true);
    if (!cause.empty()) return cause + ", " + where;
    if (sample.outputs.empty())
      return "outputs are saturated, NaN or Inf wrongly, or fail to be, " + where;
    return errors_text(where + " ", limits_.level_in(sample));
  }

  const Sample& sample_;
  const Noise& noise_;
  const Survey& survey_;
  const Limits& limits_;
  Identification& result_;
  bool is_wrong_;
};

}  // namespace

std::string find_fault(const Sample& sample, const Noise& noise, const Survey& survey,
                       const Limits& limits, Identification& result) {
  return FaultSearch(sample, noise, survey, limits, result).run();
}

std::string describe_errors(const Limits& limits, const Noise& noise, const Noise& loosest,
                            const NarrowSearch& narrow) {
  std::string text = limits.pass_overall() ? "the errors are past the noise here and there"
                                           : errors_text("", limits.overall());
  const double level = limits.overall() * noise.level;
  if (loosest.level > 1.3 * noise.level && level < 1.3 * loosest.level)
    return text + ", as those of " + describe_summation(loosest.summation->names[0]) + " would be";
  for (const Format format : {Format::bf16, Format::fp16}) {
    for (const NarrowSums& way : narrow.tried) {
      if (way.format == format && way.level < 1.5 * level && level < 1.2 * way.level)
        return fmt::format("{}, which is about what rounding sums or operands to {} gives", text,
                           name(format));
    }
  }
  return text;
}

}  // namespace mmaemu::detail
