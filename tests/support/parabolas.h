// The library's rows of the special-function unit, for the second model. Recordings check the rows.
#pragma once

#include "numerics/special_functions.h"
#include "support/attention_model.h"

namespace testing {

inline const model::Parabolas& parabolas() {
  static const model::Parabolas all = [] {
    using namespace mmaemu::detail;
    model::Parabolas found;
    for (const auto& [name, table, count] : {std::tuple{"ex2", ex2_parabolas, 64},
                                             {"lg2", lg2_parabolas, 64},
                                             {"rcp", rcp_parabolas, 128},
                                             {"rsq", rsq_parabolas, 128}}) {
      for (int row = 0; row < count; ++row) found[name].push_back(table.coefficients(row));
    }
    return found;
  }();
  return all;
}

}  // namespace testing
