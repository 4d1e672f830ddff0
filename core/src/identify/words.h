// An identification in words, the same for every front end.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "mmaemu/identify.h"

namespace mmaemu::detail {

/// "0-15, 32, 40-47 and 3 more"
std::string ranges_text(std::span<const IndexRange> ranges);

/// "row 5", "columns 3, 8-15", or "rows 32-47 of columns 16-31, and 2 more places"
std::string regions_text(std::span<const Region> regions, const Region& whole);

/// With two significant digits: "0.0042", "3.1", "840".
std::string rough_text(double value);

/// "hopper, slow, restarting every 64"
std::string describe_summation(const Configuration& configuration);

/// One line for those that differ only in their split: "hopper, fast: S = 1; contiguous S = 15-32"
std::vector<std::string> describe_configurations(std::span<const Configuration> configurations);

/// What several matches differ in. Those that `are_alike` do the same arithmetic on any data.
std::string ambiguity_note(std::span<const Configuration> configurations, bool are_alike);

struct ReportLine {
  std::string label;  ///< empty where the last one's text goes on
  std::string text;
};

/// The verdict and its grounds, without the warnings.
std::vector<ReportLine> report_lines(const Identification& result);

}  // namespace mmaemu::detail
