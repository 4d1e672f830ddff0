#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "numerics/make_schedule.h"
#include "splitk/text_forms.h"
#include "support/json_field.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

constexpr std::size_t most_profiles = 256;
constexpr std::size_t most_envelopes = 256;

/// Names reach command lines and file names, and are looked up in lower case.
std::string parse_name(const JsonField& field) {
  constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz0123456789._-";
  std::string name = lowercase(field.text());
  if (name.empty() || name.size() > 64 || name.find_first_not_of(letters) != std::string::npos ||
      name.find_first_of("._-") == 0) {
    field.fail(
        quote(name) +
        " must be 1 to 64 letters, digits, '.', '_' and '-', and start with a letter or digit");
  }
  return name;
}

Maturity parse_maturity(const std::optional<JsonField>& field) {
  if (!field || field->text() == "experimental") return Maturity::experimental;
  if (field->text() != "validated") field->fail("it must be validated or experimental");
  return Maturity::validated;
}

int parse_capability(std::string_view text) {
  const auto number = text.starts_with("sm_") ? parse_integer(text.substr(3)) : std::nullopt;
  if (number && *number >= 10 && *number <= 999) return static_cast<int>(*number);
  throw InvalidArgumentError(quote(text) + " is not a capability such as sm_90");
}

std::string parse_version(std::string_view text) {
  const auto parts = split(text, '.');
  const auto is_number = [](std::string_view part) {
    return parse_integer(part).value_or(-1) >= 0;
  };
  if (parts.size() < 3 || parts.size() > 4 || !std::ranges::all_of(parts, is_number)) {
    throw InvalidArgumentError(quote(text) + " is not a version such as 12.8.3 or 12.8.3.14");
  }
  return std::string(text);
}

Device parse_device(const JsonField& field) {
  field.allow({"gpu", "capability", "sm_count", "cublaslt", "torch"});
  const auto torch = field.find("torch");
  return {field.at("gpu").text(), field.at("capability").parse(parse_capability),
          static_cast<int>(field.at("sm_count").integer(1, 1'000'000)),
          field.at("cublaslt").parse(parse_version), torch ? torch->text() : ""};
}

/// Its first mode is that of FP8, if it has one.
Preset parse_table_preset(std::string_view text) {
  Preset preset = parse_preset(text);
  if (preset.modes[0].gemm_maturity != Maturity::custom && !preset.modes[0].schemes.empty())
    return preset;
  throw InvalidArgumentError(fmt::format("{} is not a built-in preset with split-K", preset.name));
}

class DescriptionReader {
 public:
  TableDescription read(const JsonField& root) && {
    root.allow(
        {"id", "platform", "preset", "profiles", "schemes", "envelopes", "verified", "provenance"});
    table_.id = parse_name(root.at("id"));
    table_.device = parse_device(root.at("platform"));
    read_preset(root);
    for (const JsonField& item : root.at("profiles").items(most_profiles)) read_profile(item);
    if (table_.profiles.empty()) root.at("profiles").fail("a table needs at least one profile");
    read_schemes(root.find("schemes"));
    if (const auto list = root.find("envelopes")) {
      for (const JsonField& item : list->items(most_envelopes)) read_envelope(item);
    }
    if (const auto list = root.find("verified")) read_verified(*list);
    if (const auto provenance = root.find("provenance")) {
      for (const auto& [key, value] : provenance->members()) table_.provenance[key] = value.text();
    }
    return std::move(table_);
  }

 private:
  void read_preset(const JsonField& root) {
    const Architecture* architecture = find_architecture(table_.device.capability);
    const Preset preset = root.find("preset") || architecture == nullptr
                              ? root.at("preset").parse(parse_table_preset)
                              : parse_preset(architecture->preset);
    table_.preset = preset.name;
    schemes_ = preset.modes[0].schemes;
    const bool is_own = architecture != nullptr && architecture->preset == preset.name;
    table_.other_scheme = is_own ? preset_of(*architecture).modes[0].schemes[0] : schemes_[0];
  }

  void read_profile(const JsonField& field) {
    field.allow(
        {"name", "caller", "workspace", "mm_workspace", "alignment", "maturity", "split_maturity"});
    const auto caller = field.find("caller");
    const auto alignment = field.find("alignment");
    Profile profile{parse_name(field.at("name")),
                    table_.preset,
                    parse_maturity(field.find("maturity")),
                    table_.id,
                    table_.device,
                    parse_maturity(field.find("split_maturity")),
                    caller ? caller->text() : "torch._scaled_mm",
                    field.at("workspace").integer(0, max_workspace),
                    alignment ? static_cast<int>(alignment->integer(0, 1 << 20)) : 0};
    if (const auto bytes = field.find("mm_workspace"))
      profile.mm_workspace = bytes->integer(0, max_workspace);
    if (std::ranges::count(table_.profiles, profile.name, &Profile::name) != 0) {
      field.at("name").fail(quote(profile.name) + " is given twice");
    }
    table_.profiles.push_back(std::move(profile));
  }

  [[nodiscard]] Scheme checked(const JsonField& field, Scheme scheme) const {
    if (std::ranges::count(schemes_, scheme) != 0) return scheme;
    field.fail(fmt::format("the preset {} has no scheme {}; it has {}", table_.preset, name(scheme),
                           join(schemes_, [](Scheme own) { return name(own); })));
  }

  void read_schemes(const std::optional<JsonField>& field) {
    if (!field) {
      // As on the two recorded GPUs.
      using enum Scheme;
      table_.schemes = {{0, contiguous}, {1, contiguous}, {2, contiguous}, {3, contiguous}};
      if (table_.other_scheme == serial) table_.schemes = {{0, serial}, {1, pairwise}, {2, serial}};
      return;
    }
    table_.other_scheme = checked(field->at("other"), field->at("other").parse(parse_scheme));
    for (const auto& [key, value] : field->members()) {
      if (key == "other") continue;
      const auto option = parse_integer(key);
      if (!option || *option < 0 || *option > max_custom_option || std::to_string(*option) != key) {
        value.fail("the key must be a customOption or \"other\"");
      }
      table_.schemes[static_cast<int>(*option)] = checked(value, value.parse(parse_scheme));
    }
  }

  static CallKind read_kind(const JsonField& field, std::string_view further_key) {
    field.allow({"a", "b", "out", "fast", "bias", further_key});
    const auto bias = field.find("bias");
    const CallKind kind{field.at("a").parse(parse_operand_format),
                        field.at("b").parse(parse_operand_format),
                        field.at("out").parse(parse_output_format), field.at("fast").boolean(),
                        bias && bias->boolean()};
    if (const char* misfit = misfit_of(kind)) field.fail(misfit);
    return kind;
  }

  void read_envelope(const JsonField& field) {
    field.allow({"workspace", "verified", "evidence", "k_min", "k_grid", "bounds"});
    Envelope envelope{field.at("workspace").integer(0, max_workspace),
                      field.at("verified").boolean(), field.at("evidence").text(),
                      field.at("k_min").integer(1, max_dimension)};
    if (table_.envelope(envelope.workspace) != nullptr) field.fail("its workspace is given twice");
    for (const JsonField& k : field.at("k_grid").items()) {
      const auto& grid = envelope.k_grid;
      envelope.k_grid.push_back(
          k.integer(grid.empty() ? envelope.k_min : grid.back() + 1, max_dimension));
    }
    if (envelope.k_grid.empty()) field.at("k_grid").fail("it needs at least one K");

    for (const JsonField& item : field.at("bounds").items()) {
      const auto [entry, is_new] = envelope.bounds.try_emplace(read_kind(item, "above"));
      if (!is_new) item.fail("its setting is given twice");
      for (const JsonField& bound : item.at("above").items()) {
        entry->second.push_back(
            bound.is_null() ? std::nullopt
                            : std::optional(bound.integer(0, max_dimension * max_dimension)));
      }
      if (entry->second.size() != envelope.k_grid.size()) {
        item.at("above").fail("it needs one bound, or null, for each K of k_grid");
      }
    }
    auto& all = table_.envelopes;
    all.insert(std::ranges::upper_bound(all, envelope.workspace, {}, &Envelope::workspace),
               envelope);
  }

  void read_verified(const JsonField& list) {
    std::vector<VerifiedSplit>& all = table_.verified;
    for (const JsonField& item : list.items()) {
      const CallKind kind = read_kind(item, "splits");
      for (const JsonField& text : item.at("splits").items()) {
        const SplitRequest request = text.parse(parse_splitk);
        const auto* split = std::get_if<SplitK>(&request);
        if (split == nullptr || (split->count == 1 && is_fp8(kind.a)))
          text.fail("it must be S,scheme with S above 1, or 1 for 16 bits");
        if (is_fp8(kind.a)) std::ignore = checked(text, split->scheme);
        all.push_back({kind, *split});
      }
    }
    std::ranges::sort(all);
    all.erase(std::ranges::unique(all).begin(), all.end());
  }

  TableDescription table_;
  std::vector<Scheme> schemes_;
};

using OrderedJson = nlohmann::ordered_json;

OrderedJson to_json(const CallKind& kind) {
  OrderedJson json{
      {"a", name(kind.a)}, {"b", name(kind.b)}, {"out", name(kind.out)}, {"fast", kind.fast}};
  if (kind.bias) json["bias"] = true;
  return json;
}

OrderedJson to_json(const Envelope& envelope) {
  OrderedJson bounds = OrderedJson::array();
  for (const auto& [kind, products] : envelope.bounds) {
    OrderedJson& above = bounds.emplace_back(to_json(kind))["above"];
    for (const auto& product : products)
      above.push_back(product ? OrderedJson(*product) : OrderedJson());
  }
  return {{"workspace", envelope.workspace}, {"verified", envelope.verified},
          {"evidence", envelope.evidence},   {"k_min", envelope.k_min},
          {"k_grid", envelope.k_grid},       {"bounds", bounds}};
}

}  // namespace

void check_description_size(std::size_t bytes) {
  if (bytes <= max_description_bytes) return;
  throw InvalidArgumentError("the description is larger than the limit of 16 MiB");
}

TableDescription parse_description(std::string_view json) {
  check_description_size(json.size());
  return DescriptionReader().read(JsonField::parse(json, "the description"));
}

std::string write_description(const TableDescription& description, int indent) {
  const Device& device = description.device;
  OrderedJson json{{"id", description.id},
                   {"platform",
                    {{"gpu", device.name},
                     {"capability", fmt::format("sm_{}", device.capability)},
                     {"sm_count", device.sm_count},
                     {"cublaslt", device.cublaslt},
                     {"torch", device.torch}}},
                   {"preset", description.preset},
                   {"provenance", description.provenance}};
  for (const Profile& profile : description.profiles) {
    json["profiles"].push_back(
        {{"name", profile.name},
         {"caller", profile.caller},
         {"workspace", profile.workspace.value_or(0)},
         {"alignment", profile.alignment},
         {"maturity", name(profile.maturity)},
         {"split_maturity", name(profile.split_maturity.value_or(Maturity::experimental))}});
    if (profile.mm_workspace) json["profiles"].back()["mm_workspace"] = *profile.mm_workspace;
  }
  for (const auto& [option, scheme] : description.schemes) {
    json["schemes"][std::to_string(option)] = name(scheme);
  }
  json["schemes"]["other"] = name(description.other_scheme);

  json["envelopes"] = OrderedJson::array();
  for (const Envelope& envelope : description.envelopes) {
    json["envelopes"].push_back(to_json(envelope));
  }
  OrderedJson& verified = json["verified"] = OrderedJson::array();
  std::optional<CallKind> last;
  for (const auto& [kind, split] : description.verified) {
    if (std::exchange(last, kind) != kind) verified.push_back(to_json(kind));
    verified.back()["splits"].push_back(to_string(split));
  }
  return json.dump(indent);
}

}  // namespace mmaemu::detail
