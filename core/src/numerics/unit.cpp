#include "mmaemu/unit.h"

#include <algorithm>
#include <array>

namespace mmaemu {

std::string_view name(UnitFamily family) {
  constexpr std::array names{"nvidia",    "cdna1", "cdna2", "cdna3",
                             "cdna3_fp8", "rdna3", "rdna4", "rdna4_fp8"};
  return names.at(static_cast<std::size_t>(family));
}

std::string_view summary_of(UnitFamily family) {
  constexpr std::array summaries{"cut toward zero together with c",
                                 "added exactly with c, and rounded once",
                                 "added in pairs in fp32, with subnormals flushed",
                                 "cut to 24 bits, floored with c, and rounded",
                                 "even and odd k cut apart to 24 bits, floored with c, and rounded",
                                 "cut to 24 bits, a place off where signs differ, and rounded",
                                 "each half floored to 24 bits, floored with c, and rounded"};
  return summaries.at(static_cast<std::size_t>(std::min(family, UnitFamily::rdna4)));
}

std::string_view name(Rounding rounding) {
  constexpr std::array names{"none", "cut", "floor", "nearest", "flush"};
  return names.at(static_cast<std::size_t>(rounding));
}

}  // namespace mmaemu
