#include "identify/limits.h"

#include <algorithm>
#include <utility>

namespace mmaemu::detail {
namespace {

constexpr double whole_limit = 1.5;
/// A part may have so many times the noise of the noisiest part, or less if its neighbours are
/// quiet.
constexpr double part_limit = 2.5;
constexpr double least_part_limit = 0.5;
constexpr double times_its_neighbours = 6;

/// The noise of the noisiest part. The fewer outputs a part has, the further its level can stray.
double ceiling_of(const Parts& parts, const Noise& noise) {
  double ceiling = noise.level * (0.9 + 2.4 * parts.level(1));
  for (const PartSums& part : parts.sums) ceiling = std::max(ceiling, parts.level(part.noise));
  return ceiling;
}

double median_level(const Parts& parts, double PartSums::* field) {
  std::vector<double> sums;
  sums.reserve(parts.sums.size());
  for (const PartSums& part : parts.sums) sums.push_back(part.*field);
  return parts.level(median(sums));
}

/// The typical part's excess over a right kernel's there. It is 1 where that cannot be told: parts
/// are few or small, the cast hides their noise, or the data gives a few of them far more.
double loudness_of(const Parts& parts, double ceiling) {
  if (parts.sums.size() < 16 || parts.height * parts.width < 16 ||
      median_level(parts, &PartSums::noise_excess) <= ceiling / 3)
    return 1;
  std::vector<double> ratios;
  for (const PartSums& part : parts.sums) {
    if (part.noise_excess > 0) ratios.push_back(part.excess / part.noise_excess);
  }
  return std::sqrt(median(ratios));
}

double area_of(const Region& region) {
  return static_cast<double>(region.rows.size() * region.columns.size());
}

/// Joins the last region to an earlier one, for as long as the two make a rectangle.
void join_last(std::vector<Region>& regions) {
  for (std::size_t i = regions.size() - 1; i-- > 0;) {
    const Region last = regions.back();
    Region& other = regions[i];
    const bool is_beside = other.rows == last.rows && other.columns.to + 1 == last.columns.from;
    const bool is_above = other.columns == last.columns && other.rows.to + 1 == last.rows.from;
    if (!is_beside && !is_above) continue;
    const Region joined{{other.rows.from, last.rows.to}, {other.columns.from, last.columns.to}};
    regions.pop_back();
    regions.erase(regions.begin() + static_cast<std::ptrdiff_t>(i));
    regions.push_back(joined);
    i = regions.size() - 1;
  }
}

/// One way to say where the errors are.
struct Cover {
  std::vector<Region> regions;
  double excess = 0;
  double area = 0;
};

/// The least error that, in every output of a part, takes nine parts in ten past the limit.
double least_failing(const Sample& sample, double limit, std::int64_t part_size) {
  const Cast& cast = sample.examiner.cast;
  Energy typical;
  for (const Sampled& output : sample.outputs) typical.add(output.exact);
  const auto fails = [&](double error) {
    Energy part;
    Energy passing;
    for (const Sampled& output : sample.outputs) {
      part.add(cast.excess_of(output, error * typical.level()));
      if (part.count <
          static_cast<double>(std::min<std::int64_t>(part_size, std::ssize(sample.outputs))))
        continue;
      passing.add(std::exchange(part, {}).level() > limit ? 0 : 1);
    }
    return passing.sum <= passing.count / 10;
  };
  double low = 0x1p-32;
  double high = 0x1p8;
  for (int step = 0; step < 10; ++step) {
    const double middle = std::sqrt(low * high);
    (fails(middle) ? high : low) = middle;
  }
  return high;
}

}  // namespace

Limits::Limits(const Survey& survey, const Noise& noise)
    : survey_(survey), noise_(noise.level), whole_(whole_limit * ceiling_of(survey.whole, noise)) {
  for (std::size_t kind = 0; kind < survey.parts.size(); ++kind) {
    const Parts& parts = survey.parts.at(kind);
    medians_.at(kind) = median_level(parts, &PartSums::excess);
    const double ceiling = ceiling_of(parts, noise);
    of_parts_.at(kind) = ceiling * std::clamp(times_its_neighbours * loudness_of(parts, ceiling),
                                              least_part_limit, part_limit);
  }
}

double Limits::overall() const {
  return survey_.whole.level(survey_.whole.sums[0].excess) / noise_;
}

bool Limits::pass(const Places& outliers) const {
  for (std::size_t kind = 0; kind < of_parts_.size(); ++kind) {
    const Parts& parts = survey_.parts.at(kind);
    for (const PartSums& part : parts.sums) {
      if (parts.level(part.excess) > of_parts_.at(kind)) return false;
    }
  }
  return outliers.count == 0 && pass_overall();
}

std::vector<Region> Limits::places(const Places& outliers) const {
  constexpr std::size_t most_regions = 256;
  std::array<Cover, 4> covers;
  for (std::size_t kind = 0; kind < of_parts_.size(); ++kind) {
    const Parts& parts = survey_.parts.at(kind);
    Cover& cover = covers.at(kind);
    const double typical = parts.sums.size() > 2 ? medians_.at(kind) : 0;
    for (std::int64_t index = 0; index < std::ssize(parts.sums); ++index) {
      const double excess = parts.sums[index].excess;
      if (parts.level(excess) <= std::max(of_parts_.at(kind), 2.5 * typical) ||
          cover.regions.size() > most_regions)
        continue;
      cover.area += area_of(cover.regions.emplace_back(parts.region(index)));
      cover.excess += excess;
      join_last(cover.regions);
    }
  }
  if (outliers.count > 0) {
    const Region box{{outliers.rows.front().from, outliers.rows.back().to},
                     {outliers.columns.front().from, outliers.columns.back().to}};
    // A fault need not show at its very edge, so whole parts come first.
    if (area_of(box) <= 2 * static_cast<double>(outliers.count))
      covers.back() = {{box}, survey_.outliers_excess, 1.5 * area_of(box)};
  }
  double most = 0;
  for (const Cover& cover : covers) most = std::max(most, cover.excess);
  Cover best{.area = 0.8 * area_of(survey_.whole.whole)};
  for (const Cover& cover : covers) {
    if (cover.excess >= 0.8 * most && cover.excess > 0 && cover.area < best.area) best = cover;
  }
  // Either the rest is right, or a small part is far worse.
  const double rest = survey_.whole.sums[0].excess - best.excess;
  const bool is_local = survey_.whole.level(rest) <= whole_ ||
                        (rest < best.excess / 10 && best.area < area_of(survey_.whole.whole) / 8);
  return is_local ? best.regions : std::vector<Region>{};
}

double Limits::level_in(const Sample& sample) const {
  Energy excess;
  for (const Sampled& output : sample.outputs) excess.add(sample.examiner.cast.excess(output));
  return excess.level() / noise_;
}

Sharpness Limits::sharpness(const Sample& sample) const {
  const auto of_part = [&](std::size_t kind) {
    const Parts& parts = survey_.parts.at(kind);
    return least_failing(sample, of_parts_.at(kind), parts.height * parts.width);
  };
  const double overall = least_failing(sample, whole_, INT64_MAX);
  const double single = least_failing(sample, outlier_limit * noise_, 1);
  return {std::min(overall, single),
          std::min(std::max({of_part(0), of_part(1), of_part(2)}), single), single};
}

const char* Limits::blindness(const Sample& sample) const {
  if (sample.outputs.empty()) return "the outputs are NaN, Inf or saturated";
  if (has_one_sign(sample)) {
    return "each sum's products have one sign, so a right kernel's losses add up as a bug's do";
  }
  const double lost_block = std::sqrt(32 / std::max(32.0, static_cast<double>(sample.depth)));
  std::size_t showing = 0;
  for (const Sampled& output : sample.outputs) {
    const double hidden = whole_ * output.size + sample.examiner.cast.ulp(output.value) / 4;
    showing += lost_block * output.norm > hidden ? 1 : 0;
  }
  if (10 * showing >= sample.outputs.size()) return nullptr;
  return "a lost run of 32 products would be smaller than the noise and the output's rounding";
}

}  // namespace mmaemu::detail
