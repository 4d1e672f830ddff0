#include "identify/words.h"
#include "report/json.h"

namespace mmaemu::detail {
namespace {

Json configuration_json(const Configuration& each, bool b_transposed) {
  return around_split(
      {{"preset", each.preset}, {"fast", each.fast}}, each.split,
      {{"accumulator", name(each.accumulator)},
       {"restart", each.restart ? Json(*each.restart) : Json()},
       {"recipe", name(each.recipe)},
       {"scale_order", each.scale_order ? Json(name(*each.scale_order)) : Json()},
       {"bias_order", name(each.bias_order)},
       {"out_dtype", name(each.out_dtype)},
       {"tf32_rounding", each.tf32_rounding ? Json(name(*each.tf32_rounding)) : Json()},
       {"transpose_b", each.b_transposed != b_transposed}});
}

Json places_json(const Places& places) {
  Json places_found{{"count", places.count}};
  for (const auto& [key, ranges] :
       {std::pair{"rows", &places.rows}, {"columns", &places.columns}}) {
    Json& list = places_found[key] = Json::array();
    for (const auto& [from, to] : *ranges) list.push_back({from, to});
  }
  return places_found;
}

}  // namespace

Json to_json(const Identification& result, bool b_transposed) {
  Json json{{"verdict", name(result.verdict)},
            {"outputs", result.outputs},
            {"configurations", result.configurations}};
  for (const auto& [key, configurations] :
       {std::pair{"matches", &result.matches}, {"unconfirmed", &result.unconfirmed}}) {
    Json& list = json[key] = Json::array();
    for (const Configuration& each : *configurations)
      list.push_back(configuration_json(each, b_transposed));
  }
  json["nearest"] = result.nearest ? configuration_json(*result.nearest, b_transposed) : Json();
  json["mismatches"] = places_json(result.mismatches);
  json["bound"] = result.nearest ? Json(result.bound) : Json();
  json["outliers"] = places_json(result.outliers);
  json["first_outliers"] = Json::array();
  for (const auto& [row, column, value, expected, tolerance] : result.first_outliers) {
    json["first_outliers"].push_back({{"row", row},
                                      {"column", column},
                                      {"value", json_number(value)},
                                      {"expected", json_number(expected)},
                                      {"tolerance", json_number(tolerance)}});
  }
  json["faults"] = result.faults;
  json["places"] = Json::array();
  for (const auto& [rows, columns] : result.places) {
    json["places"].push_back(
        {{"rows", {rows.from, rows.to}}, {"columns", {columns.from, columns.to}}});
  }
  json["sharpness"] = Json();
  if (const auto& sharpness = result.sharpness) {
    json["sharpness"] = {
        {"overall", sharpness->overall}, {"part", sharpness->part}, {"output", sharpness->output}};
  }
  json["notes"] = result.notes;
  json["warnings"] = to_json_list(result.warnings);
  for (const auto& [label, text] : report_lines(result))
    json["report"].push_back({{"label", label}, {"text", text}});
  return json;
}

Json to_json(const IdentifyRecord& record) {
  Json json = to_json(record.result, record.product.shape.b_transposed);
  json["a"] = to_json(record.product.a);
  json["b"] = to_json(record.product.b);
  json["out"] = to_json(record.out);
  return json;
}

}  // namespace mmaemu::detail
