// Results as JSON, the same for every front end. The keys are released.
#pragma once

#include <nlohmann/json.hpp>
#include <span>

#include "mmaemu/error_report.h"
#include "mmaemu/explain.h"
#include "mmaemu/gemm.h"
#include "mmaemu/model.h"
#include "mmaemu/trace.h"
#include "request/identify_request.h"
#include "request/options.h"

namespace mmaemu::detail {

// The order of keys is for the command's readers. WebAssembly saves a second kind of JSON.
#ifdef __EMSCRIPTEN__
using Json = nlohmann::json;
#else
using Json = nlohmann::ordered_json;
#endif

/// A number, or "nan", "inf" or "-inf", which JSON lacks.
Json json_number(double value);

/// One object, with a split's fields between those of two others. They are null if there is none.
Json around_split(Json before, const std::optional<SplitK>& split, const Json& after);

Json to_json(const Unit& unit);
Json to_json(const Preset& preset);
Json to_json(const Profile& profile);
Json to_json(const Warning& warning);
Json to_json(const ErrorReport& report);
Json to_json(const SweepRange& range);
Json to_json(const LayerSweep& sweep, const std::function<Json(const Error&)>& describe);
Json to_json(const BackendStatus& backend);
Json to_json(const Option& option);
Json to_json(const Input& input);
Json to_json(const DotRecord& record);  ///< without its values
Json to_json(const DiffRecord& record);
Json to_json(const FormatInfo& format);
Json to_json(const RecipeInfo& recipe);
/// `b_transposed` says that the B which was searched is the transpose of the user's.
Json to_json(const Identification& result, bool b_transposed);
Json to_json(const IdentifyRecord& record);
Json to_json(const OutputTrace& trace, const Plan& plan);
Json gpus_json();

template <class Items>
Json to_json_list(const Items& items) {
  Json list = Json::array();
  for (const auto& item : items) list.push_back(to_json(item));
  return list;
}

/// The call, and what planning decided.
Json plan_json(const Problem& problem, const GemmOptions& options, const Explanation& explanation);

/// The same with the steps, the schedule, the hints, the backend and the warnings. A front end adds
/// "validation", since it spells an error's remedies.
Json explanation_json(const Problem& problem, const GemmOptions& options,
                      const Explanation& explanation);

/// What a table is and, for each setting, how much it has.
Json table_json(const Table& table);

}  // namespace mmaemu::detail
