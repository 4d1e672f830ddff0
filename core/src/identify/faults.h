// Common bugs, found by how they would change the nearest configuration's outputs. Each function
// gives the bug in words, or nothing. `is_wrong` says that the errors are past a limit already.
#pragma once

#include <string>

#include "identify/residuals.h"
#include "identify/survey.h"

namespace mmaemu::detail {

/// Products that are lost, doubled or stale, or that have another block's scale.
std::string product_fault(const Residuals& residuals, const Noise& noise, bool is_wrong);

/// A scale or the bias that is applied twice, not at all, or in the wrong order.
std::string epilogue_fault(const Residuals& residuals, bool is_wrong);

/// The same for the bias of a few columns, which are added to `places`.
std::string column_bias_fault(const Subject& subject, const Survey& survey, const Noise& noise,
                              bool is_wrong, std::vector<Region>& places);

std::string cast_fault(const Sample& sample, const Noise& noise);

/// A way to keep sums, or else the scaled operands, in 16 bits.
struct NarrowSums {
  Format format;
  std::int64_t length;  ///< products in each part that is added
  std::int64_t parts;
  bool rounds_parts;
  bool rounds_total;
  bool rounds_operands;
  double level;  ///< of the errors that it makes, as Noise has it

  [[nodiscard]] std::string text() const;
};

struct NarrowSearch {
  std::optional<NarrowSums> found;  ///< it makes the very errors that the outputs have
  std::vector<NarrowSums> tried;
};

NarrowSearch search_narrow_sums(const Sample& sample);

}  // namespace mmaemu::detail
