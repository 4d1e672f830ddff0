#include "cli/plan_report.h"

#include <fmt/format.h>

#include "cli/console.h"
#include "support/strings.h"

namespace mmaemu::cli {
namespace {

void print_profile(const Profile& profile) {
  std::string text = fmt::format("{} ({})", profile.name, name(profile.maturity));
  if (!profile.device) return print_field("profile", text + ": no recorded platform");
  text += fmt::format(": {} with {} of workspace", profile.caller,
                      detail::size_text(profile.workspace.value_or(0)));
  if (profile.mm_workspace && profile.mm_workspace != profile.workspace)
    text +=
        fmt::format(", and {} for 16 bits with no bias", detail::size_text(*profile.mm_workspace));
  if (profile.split_maturity != Maturity::validated) text += "; its splits are experimental";
  print_field("profile", text);
  print_field("", describe(*profile.device));
}

std::string describe_sum(const Plan& plan, const SplitK& split, bool fast) {
  const int chunk = plan.schedule().chunk;
  std::string text = fast && chunk == 0 ? "fast accumulation" : "slow accumulation";
  if (chunk != 0) text += fmt::format(" in chunks of {}", chunk);
  if (chunk == 0 && !fast) text += " (here the same as fast)";
  if (plan.schedule().accumulator == Format::fp16) text = "one chain with an fp16 accumulator";
  if (split == SplitK{}) return text + ", no split-K";
  return fmt::format("{}, split-K {}", text, describe(split));
}

std::string describe_inputs(const Plan& plan) {
  const Inputs& inputs = plan.inputs();
  const Epilogue& epilogue = plan.epilogue();
  std::vector<std::string> parts;
  if (inputs.recipe != Recipe::tensorwise)
    parts.push_back(fmt::format("{} scales", name(inputs.recipe)));
  if (epilogue.scale_order != ScaleOrder::product)
    parts.push_back(fmt::format("scale order {}", name(epilogue.scale_order)));
  if (inputs.bias && !epilogue.is_cast_alone)
    parts.push_back(fmt::format("a bias ({})", name(epilogue.bias_order)));
  if (inputs.c) parts.emplace_back("a starting accumulator");
  if (inputs.sparse_a) parts.emplace_back("2:4 sparse A");
  if (inputs.lookup_b) parts.emplace_back("lookup-table B");
  return detail::join(parts, std::identity{});
}

std::string describe_origin(const SplitDecision& decision) {
  switch (decision.source) {
    case SplitSource::given:
      return "as given";
    case SplitSource::workspace0:
      return "as there is no workspace";
    case SplitSource::table:
      return "recorded in the table " + decision.table_id;
    case SplitSource::live_query:
      return "from cuBLASLt on this GPU";
    case SplitSource::envelope:
      return "inferred from the envelope of " + decision.table_id;
    case SplitSource::assumed:
      return "assumed";
    case SplitSource::predicted:
      return fmt::format("predicted from {} with confidence {:.3g}", decision.table_id,
                         decision.confidence.value_or(0));
    case SplitSource::preset:
      break;
  }
  return "as a preset leaves K whole";
}

}  // namespace

std::string describe(const SplitK& split) {
  std::string text = fmt::format("S = {}", split.count);
  if (split.count > 1) text += fmt::format(", {}", name(split.scheme));
  if (split.merge != Merge::wide) text += fmt::format(", {}", name(split.merge));
  if (split.k_order != KOrder::plain) text += fmt::format(", {}", name(split.k_order));
  return text;
}

std::string describe(const Device& device) {
  return fmt::format("{} (sm_{}, {} SMs), cuBLASLt {}{}{}", device.name, device.capability,
                     device.sm_count, device.cublaslt, device.torch.empty() ? "" : ", torch ",
                     device.torch);
}

void print_plan(const Explanation& explanation, const GemmOptions& options) {
  const auto& decision = explanation.decision;
  print_notes(explanation.notes);
  if (!options.gpu.empty() && explanation.mode) print_field("evidence", explanation.mode->evidence);
  if (explanation.profile) print_profile(*explanation.profile);
  if (const auto& mode = explanation.mode) {
    print_field("plan", fmt::format("{} ({}): {}", explanation.preset, name(mode->gemm_maturity),
                                    describe(mode->unit)));
  }
  if (!decision) return;
  if (const auto& plan = explanation.plan) {
    print_field("", describe_sum(*plan, decision->split, options.fast));
    if (const std::string inputs = describe_inputs(*plan); !inputs.empty()) print_field("", inputs);
  }
  const bool is_callers =
      decision->source == SplitSource::given || decision->source == SplitSource::preset;
  if (!explanation.profile && is_callers) return;
  print_field("split",
              fmt::format("S = {}, {} ({})", decision->split.count, describe_origin(*decision),
                          decision->verified ? "verified" : "not verified"));
}

}  // namespace mmaemu::cli
