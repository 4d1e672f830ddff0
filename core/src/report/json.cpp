#include "report/json.h"

#include <fmt/format.h>

#include <cmath>

#include "numerics/make_schedule.h"
#include "numerics/matrices.h"
#include "plan/recipe_mode.h"
#include "plan/torch_rules.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

template <class Items>
Json names_of(const Items& items) {
  Json names = Json::array();
  for (const auto& item : items) names.push_back(name(item));
  return names;
}

template <class Value>
Json or_null(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}

Json or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json to_json(const Device& device) {
  return {{"gpu", device.name},
          {"capability", fmt::format("sm_{}", device.capability)},
          {"sm_count", device.sm_count},
          {"cublaslt", device.cublaslt},
          {"torch", or_null(device.torch)}};
}

Json to_json(const SplitDecision& decision) {
  return around_split(Json::object(), decision.split,
                      {{"source", name(decision.source)},
                       {"verified", decision.verified},
                       {"table_id", or_null(decision.table_id)},
                       {"note", decision.note},
                       {"confidence", or_null(decision.confidence)}});
}

Json to_json(const Schedule& schedule) {
  constexpr std::int64_t most_ranges = 1 << 14;
  std::int64_t all_ranges = 0;
  for (const Split& split : schedule.splits) all_ranges += count_k_ranges(schedule, split);

  Json splits = Json::array();
  for (const Split& split : schedule.splits) {
    Json ranges = all_ranges <= most_ranges ? Json::array() : Json();
    for (std::int64_t i = 0; !ranges.is_null() && i < count_k_ranges(schedule, split); ++i) {
      ranges.push_back(k_range(schedule, split, i));
    }
    splits.push_back({{"first_tile", split.first_tile},
                      {"tile_stride", split.tile_stride},
                      {"size", split.size},
                      {"k_ranges", ranges}});
  }
  Json order = Json::array();
  for (const auto& [split, paired] : schedule.order) {
    order.push_back(paired ? Json{split, *paired} : Json{split});
  }
  return {{"tile", schedule.tile}, {"splits", splits}, {"order", order}};
}

Json to_json(const Envelope& envelope, const CallKind& kind) {
  const auto bounds = envelope.bounds.find(kind);
  if (bounds == envelope.bounds.end()) return {};
  Json above = Json::array();
  for (const auto& bound : bounds->second) above.push_back(or_null(bound));
  return above;
}

Json with_value(Json json, const TraceValue& traced) {
  json["value"] = json_number(traced.value);
  json["kept"] = json_number(traced.kept);
  json["rounding"] = name(traced.rounding);
  json["last_place"] = or_null(traced.last_place);
  return json;
}

Json to_json(std::span<const TraceStep> steps, Format accumulator) {
  Json list = Json::array();
  for (const TraceStep& step : steps) {
    Json terms = Json::array();
    for (const TraceTerm& term : step.terms) {
      terms.push_back(with_value({{"k", or_null(term.k)},
                                  {"exponent", or_null(term.exponent)},
                                  {"part", or_null(term.part)}},
                                 term));
    }
    Json parts = Json::array();
    for (const TracePart& part : step.parts)
      parts.push_back(with_value({{"name", part.name}}, part));
    const std::optional<double> late_c = step.late_c;
    list.push_back({{"exponent", or_null(step.exponent)},
                    {"terms", std::move(terms)},
                    {"parts", std::move(parts)},
                    {"sum", json_number(step.sum)},
                    {"result", json_number(step.result)},
                    {"late_c", late_c ? json_number(*late_c) : Json()},
                    {"bits", hex(step.code, accumulator)}});
  }
  return list;
}

/// Where a chain's elements lie in K: each range is the first and the one after the last.
Json chain_ranges(const Schedule& schedule, const Split& split, const ChainTrace& chain) {
  const std::int64_t end = chain.first + chain.size;
  Json ranges = Json::array();
  for (std::int64_t i = chain.first; i < end;) {
    const std::int64_t size =
        split.tile_stride == 1 ? end - i : std::min(end - i, schedule.tile - i % schedule.tile);
    const std::int64_t k = schedule.k_of(split, i);
    ranges.push_back({k, k + size});
    i += size;
  }
  return ranges;
}

}  // namespace

Json around_split(Json before, const std::optional<SplitK>& split, const Json& after) {
  before["S"] = split ? Json(split->count) : Json();
  before["scheme"] = split ? Json(name(split->scheme)) : Json();
  before["merge"] = split ? Json(name(split->merge)) : Json();
  before["k_order"] = split ? Json(name(split->k_order)) : Json();
  before.update(after);
  return before;
}

Json json_number(double value) {
  if (std::isnan(value)) return "nan";
  if (std::isinf(value)) return value < 0 ? "-inf" : "inf";
  return value;
}

Json to_json(const Unit& unit) {
  return {{"block", unit.block},
          {"term", unit.term_bits},
          {"result", unit.result_bits},
          {"floor", unit.floor},
          {"fp16_floor", unit.fp16_floor.value_or(unit.floor)},
          {"late", unit.late_c},
          {"two_fp16_steps", unit.two_fp16_steps},
          {"group", unit.group},
          {"family", name(unit.family)},
          {"summary", summary_of(unit.family)}};
}

Json to_json(const Preset& preset) {
  Json modes = Json::array();
  for (const PresetMode& mode : preset.modes) {
    modes.push_back({{"inputs", names_of(mode.inputs)},
                     {"unit", to_json(mode.unit)},
                     {"dot_maturity", name(mode.dot_maturity)},
                     {"fp16_dot_maturity", name(mode.fp16_dot_maturity)},
                     {"gemm_maturity", name(mode.gemm_maturity)},
                     {"slow_chunk", or_null(mode.slow_chunk)},
                     {"schemes", names_of(mode.schemes)},
                     {"evidence", mode.evidence}});
  }
  return {{"name", preset.name},
          {"vendor", preset.is_amd() ? "AMD" : "NVIDIA"},
          {"modes", modes},
          {"sparse_a", preset.sparse_a},
          {"mx_blocks", preset.mx_blocks},
          {"fp4_blocks", preset.fp4_blocks},
          {"lookup_b", preset.lookup_table_b}};
}

Json to_json(const Profile& profile) {
  return {{"name", profile.name},
          {"preset", profile.preset},
          {"maturity", name(profile.maturity)},
          {"split_maturity", profile.split_maturity ? name(*profile.split_maturity) : "none"},
          {"caller", or_null(profile.caller)},
          {"workspace", or_null(profile.workspace)},
          {"alignment", profile.alignment},
          {"table_id", or_null(profile.table_id)},
          {"device", profile.device ? to_json(*profile.device) : Json()}};
}

Json to_json(const Warning& warning) {
  Json json{{"name", name(warning.kind)}, {"message", warning.message}};
  if (!warning.evidence.empty()) json["evidence"] = warning.evidence;
  return json;
}

Json to_json(const ErrorReport& report) {
  return {{"samples", report.samples},
          {"non_finite", report.non_finite},
          {"total", json_number(report.total)},
          {"quantizing", json_number(report.quantizing)},
          {"accumulating", json_number(report.accumulating)},
          {"casting", json_number(report.casting)}};
}

Json to_json(const SweepRange& range) {
  Json if_split = Json::array();
  for (const auto& [count, share] : range.shares_if_split)
    if_split.push_back({{"S", count}, {"changed_share", share}});
  Json predictions = Json::array();
  for (const auto& [from, to, split, confidence] : range.predictions) {
    predictions.push_back(
        around_split({{"from", from}, {"to", to}}, split, {{"confidence", confidence}}));
  }
  return around_split(
      {{"from", range.from}, {"to", range.to}}, range.split,
      {{"sources", names_of(range.sources)},
       {"verified", range.verified},
       {"samples", range.samples},
       {"changed_share",
        range.samples > 0 ? Json(static_cast<double>(range.changed) / range.samples) : Json()},
       {"if_split", if_split},
       {"confidence", or_null(range.confidence)},
       {"predictions", predictions}});
}

Json to_json(const LayerSweep& sweep, const std::function<Json(const Error&)>& describe) {
  const auto& [layer, ranges, refusal] = sweep;
  Json json{{"name", layer.name},
            {"N", layer.n},
            {"K", layer.k},
            {"bias", layer.has_bias},
            {"sweep", to_json_list(ranges)},
            {"validation", "ok"}};
  if (refusal) json["validation"] = describe(*refusal);
  return json;
}

Json to_json(const Input& input) {
  const auto& [label, shape, raw, operand] = input;
  return {{"source", label},
          {"shape", shape},
          {"format", name(operand.codes.format)},
          {"format_assumed", operand.format_assumed},
          {"raw_bits", raw},
          {"rounded", operand.changed},
          {"quantized", operand.scale || operand.scales}};
}

Json to_json(const DotRecord& record) {
  const DotResult& result = record.result;
  Json json{{"a", to_json(record.a)},
            {"b", to_json(record.b)},
            {"c", record.c ? to_json(*record.c) : Json()},
            {"preset", result.preset},
            {"preset_maturity", name(result.maturity)},
            {"evidence", result.evidence},
            {"unit", detail::to_json(result.unit)},
            {"accumulator", name(result.d.format)},
            {"shape", {result.d.columns}},
            {"notes", result.notes},
            {"warnings", to_json_list(result.warnings)}};
  for (const auto& [row, steps] : record.traces) {
    json["trace"].push_back({{"row", row}, {"steps", to_json(steps, result.d.format)}});
  }
  return json;
}

Json to_json(const DiffRecord& record) {
  const auto& [x, y, result, notes] = record;
  const Format format = x.operand.codes.format;
  Json places = Json::array();
  for (const Mismatch& place : result.first) {
    places.push_back({{"index", unravel(place.index, x.shape)},
                      {"x", json_number(decode(place.x, format))},
                      {"y", json_number(decode(place.y, format))},
                      {"x_bits", hex(place.x, format)},
                      {"y_bits", hex(place.y, format)},
                      {"ulps", place.ulps ? Json(*place.ulps) : Json()}});
  }
  return {{"equal", result.mismatches() == 0},
          {"x", to_json(x)},
          {"y", to_json(y)},
          {"elements", result.elements},
          {"mismatches", result.mismatches()},
          {"zero_sign", result.zero_sign},
          {"nan_payload", result.nan_payload},
          {"value", result.value},
          {"one_nan", result.one_nan},
          {"max_ulps", result.max_ulps},
          {"mean_ulps", result.mean_ulps},
          {"first", places},
          {"notes", notes}};
}

Json to_json(const FormatInfo& format) {
  return {{"name", format.name},
          {"bytes", format.bytes},
          {"exponent_bits", format.exponent_bits},
          {"fraction_bits", format.fraction_bits},
          {"ignored_bits", format.ignored_bits},
          {"bias", format.bias()}};
}

Json to_json(const RecipeInfo& recipe) {
  return {{"name", recipe.name},
          {"block", recipe.block},
          {"scale_format", name(recipe.scale_format)},
          {"element_format", name(recipe.element_format)},
          {"evidence", or_null(std::string(recipe.evidence))}};
}

Json to_json(const OutputTrace& trace, const Plan& plan) {
  const Schedule& schedule = plan.schedule();
  Json splits = Json::array();
  for (const SplitTrace& split : trace.splits) {
    Json chains = Json::array();
    for (const ChainTrace& chain : split.chains) {
      chains.push_back({{"k_ranges", chain_ranges(schedule, schedule.splits[splits.size()], chain)},
                        {"result", json_number(chain.result)},
                        {"sum", json_number(chain.sum)},
                        {"exact", json_number(chain.exact)}});
    }
    splits.push_back({{"chains", std::move(chains)}, {"partial", json_number(split.partial)}});
  }
  Json additions = Json::array();
  for (const auto& [addend, total] : trace.additions) {
    additions.push_back({{"addend", json_number(addend)}, {"total", json_number(total)}});
  }
  const Epilogue& epilogue = plan.epilogue();
  return {{"splits", std::move(splits)},
          {"additions", std::move(additions)},
          {"accumulator", json_number(trace.accumulator)},
          {"alpha", json_number(epilogue.alpha)},
          {"scaled", json_number(trace.scaled)},
          {"value", json_number(decode(trace.code, epilogue.format))},
          {"bits", hex(trace.code, epilogue.format)}};
}

Json gpus_json() {
  Json list = Json::array();
  for (const Gpu& gpu : gpus()) {
    list.push_back(
        {{"name", gpu.name}, {"capability", gpu.architecture()}, {"preset", gpu.preset()}});
  }
  return list;
}

Json to_json(const Option& option) {
  constexpr std::array types{"flag", "integer", "bytes", "text", "scale", "tensor"};
  Json takers = Json::array();
  for (const auto& [taker, taker_name] : {std::pair{Taker::command, "command"},
                                          {Taker::python, "python"},
                                          {Taker::javascript, "javascript"},
                                          {Taker::dot, "dot"},
                                          {Taker::explain, "explain"},
                                          {Taker::gemm, "gemm"},
                                          {Taker::identify, "identify"},
                                          {Taker::attention, "attention"}}) {
    if ((option.takers & taker) != 0) takers.push_back(taker_name);
  }
  return {{"name", option.name},
          {"type", types.at(static_cast<std::size_t>(option.type))},
          {"variable", option.variable},
          {"takers", takers}};
}

Json to_json(const BackendStatus& backend) {
  return {{"name", backend.name}, {"available", backend.available}, {"reason", backend.reason}};
}

Json plan_json(const Problem& problem, const GemmOptions& options, const Explanation& explanation) {
  const auto& profile = explanation.profile;
  const auto& mode = explanation.mode;
  const Inputs& inputs = explanation.inputs;
  const auto& plan = explanation.plan;
  const bool is_amd = mode && mode->unit.is_amd();
  return {
      {"M", problem.m},
      {"N", problem.n},
      {"K", problem.k},
      {"a_format", name(problem.a_format)},
      {"b_format", name(problem.b_format)},
      {"out_dtype", name(options.accumulate ? Format::fp32 : options.out_dtype)},
      {"fast", options.fast},
      {"accumulate", options.accumulate},
      {"scale_a", json_number(options.scale_a)},
      {"scale_b", json_number(options.scale_b)},
      {"scale_result", json_number(options.scale_result)},
      {"recipe", name(inputs.recipe)},
      {"recipe_evidence", or_null(std::string(recipe_evidence(inputs.recipe, is_amd)))},
      {"scale_order", plan ? Json(name(plan->epilogue().scale_order)) : Json()},
      {"bias_order",
       inputs.bias ? Json(name(options.bias_order.value_or(usual_bias_order(is_amd)))) : Json()},
      {"has_c", inputs.c},
      {"sparse_a", inputs.sparse_a},
      {"lookup_b", inputs.lookup_b},
      {"profile", profile ? Json(profile->name) : Json()},
      {"platform", profile ? to_json(*profile) : Json()},
      {"preset", explanation.preset},
      {"preset_maturity", mode ? Json(name(mode->gemm_maturity)) : Json()},
      {"evidence", mode ? Json(mode->evidence) : Json()},
      {"unit", mode ? to_json(mode->unit) : Json()},
      {"accumulator", name(options.accumulator)},
      {"chunk", plan ? Json(plan->schedule().chunk) : Json()},
      {"split", explanation.decision ? to_json(*explanation.decision) : Json()},
      {"conversions", options.conversions},
      {"notes", explanation.notes}};
}

Json explanation_json(const Problem& problem, const GemmOptions& options,
                      const Explanation& explanation) {
  Json json = plan_json(problem, options, explanation);
  json["steps"] = Json::array();
  for (const auto& [source, decided, reason] : explanation.steps) {
    json["steps"].push_back({{"step", name(source)}, {"decided", decided}, {"reason", reason}});
  }
  json["schedule"] = explanation.plan ? to_json(explanation.plan->schedule()) : Json();
  json["hints"] = Json::array();
  for (const auto& [shape, split] : explanation.hints) {
    json["hints"].push_back({{"M", shape.m},
                             {"N", shape.n},
                             {"K", shape.k},
                             {"S", split.count},
                             {"scheme", name(split.scheme)}});
  }
  json["backend"] = or_null(explanation.backend);
  json["warnings"] = to_json_list(explanation.warnings);
  return json;
}

Json table_json(const Table& table) {
  const TableDescription& description = table.description();
  Json settings = Json::array();
  Coverage total;
  for (const Setting& setting : table.settings()) {
    const auto [rows, split_rows, least, most] = table.coverage(setting);
    const Envelope* envelope = description.envelope(setting.workspace);
    total.rows += rows;
    total.split_rows += split_rows;
    settings.push_back({{"workspace", setting.workspace},
                        {"a", name(setting.kind.a)},
                        {"b", name(setting.kind.b)},
                        {"out", name(setting.kind.out)},
                        {"fast", setting.kind.fast},
                        {"bias", setting.kind.bias},
                        {"rows", rows},
                        {"split_rows", split_rows},
                        {"M", {least.m, most.m}},
                        {"N", {least.n, most.n}},
                        {"K", {least.k, most.k}},
                        {"unsplit_above", envelope ? to_json(*envelope, setting.kind) : Json()}});
  }
  Json envelopes = Json::array();
  for (const Envelope& envelope : description.envelopes) {
    envelopes.push_back({{"workspace", envelope.workspace},
                         {"verified", envelope.verified},
                         {"evidence", envelope.evidence},
                         {"k_min", envelope.k_min},
                         {"k_grid", envelope.k_grid}});
  }
  return {{"id", description.id},
          {"platform", to_json(description.device)},
          {"preset", description.preset},
          {"profiles", to_json_list(description.profiles)},
          {"bytes", table.file().size()},
          {"rows", total.rows},
          {"split_rows", total.split_rows},
          {"verified_combinations", description.verified.size()},
          {"provenance", description.provenance},
          {"envelopes", envelopes},
          {"settings", settings}};
}

}  // namespace mmaemu::detail
