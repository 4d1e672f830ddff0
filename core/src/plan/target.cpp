#include "plan/target.h"

#include <fmt/format.h>

#include "plan/extras.h"
#include "plan/recipe_mode.h"
#include "plan/torch_rules.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

constexpr std::string_view default_name = "hopper";  // of a preset and of a profile

/// Whether the call names anything.
bool check_names(const GemmOptions& options) {
  const int count = !options.preset.empty() + !options.profile.empty() + !options.gpu.empty();
  if (count > 1) throw InvalidArgumentError("give only one of a profile, a preset and a GPU");
  return count == 1;
}

const Catalog& or_shipped(const std::shared_ptr<const Catalog>& catalog) {
  static const Catalog shipped;
  return catalog ? *catalog : shipped;
}

Target preset_target(std::string_view text) {
  Target target{parse_preset(text)};
  if (lowercase(trim(text)) == "blackwell") {
    target.warnings.push_back(
        {WarningKind::experimental_preset,
         "blackwell is an alias of b200_mma_sync, which is neither sm_120 nor cuBLAS on a B200; "
         "blackwell_native models those",
         true});
  }
  return target;
}

Target gpu_target(std::string_view text) {
  const Gpu gpu = parse_gpu(text);
  const Architecture* nvidia = find_architecture(gpu.capability);
  Target target{nvidia != nullptr ? preset_of(*nvidia) : parse_preset(gpu.preset())};
  const std::string architecture = gpu.architecture();
  std::string note =
      fmt::format("{} ({}) gets the preset {}", gpu.name.empty() ? architecture : gpu.name,
                  gpu.name.empty() ? gpu.family() : architecture, gpu.preset());
  if (!gpu.name.empty() && !gpu.recorded) note += "; this model itself is not recorded";
  target.notes.push_back(note);
  target.assumes = true;
  target.gpu.emplace();
  target.may_swap_scales = may_swap_scales(gpu.capability);
  return target;
}

/// A table's first profile stands for its GPU.
GpuTables tables_for(const Catalog& catalog, std::string_view gpu, std::string_view preset,
                     Format input) {
  GpuTables found;
  for (const Table& table : catalog.tables_of(preset, input)) {
    const TableDescription& description = table.description();
    const Platform platform{description.profiles.at(0), table, catalog.live_query_source()};
    if (names_device(gpu, description.device.name)) return {platform, platform};
    if (!found.relative) found.relative = platform;
  }
  return found;
}

Target profile_target(const Catalog& catalog, std::string_view name,
                      std::optional<std::int64_t> workspace) {
  const Profile profile = catalog.profile(name, workspace);
  Platform platform{profile, std::nullopt, catalog.live_query_source()};
  if (!profile.table_id.empty()) platform.table = catalog.table(profile.table_id);
  return {.preset = parse_preset(profile.preset),
          .platform = std::move(platform),
          .may_swap_scales =
              profile.device ? may_swap_scales(profile.device->capability, profile.device->cublaslt)
                             : profile.preset == default_name};
}

/// Whether it is a 16-bit call that torch gives to cuBLAS or cuBLASLt as it is.
bool is_plain_16_bit(const Problem& problem, const Inputs& inputs, const GemmOptions& options) {
  return is_16_bit(problem.a_format) && problem.b_format == problem.a_format &&
         inputs.recipe == Recipe::tensorwise && !beyond_torch(inputs, options);
}

std::optional<std::string> rejection_by(const Platform& platform, const Problem& problem,
                                        const Inputs& inputs, const GemmOptions& options) {
  if (platform.has_16_bits() && is_plain_16_bit(problem, inputs, options)) return std::nullopt;
  return rejection(platform.profile, problem, inputs, options);
}

/// Neither torch's rules for a single product nor the tables are about it.
Target batch_target(const GemmOptions& options) {
  Target target =
      !options.gpu.empty() ? gpu_target(options.gpu)
      : !options.preset.empty()
          ? preset_target(options.preset)
          : preset_target(options.profile.empty()
                              ? std::string(default_name)
                              : or_shipped(options.catalog).profile(options.profile).preset);
  if (options.preset.empty()) target.gpu.emplace();
  target.may_swap_scales = false;
  return target;
}

[[noreturn]] void reject(const Profile& profile, const std::string& cause) {
  throw ReferenceRejectsError(
      fmt::format("the platform of the profile {} rejects this call: {}", profile.name, cause),
      {{"preset", profile.preset, "for its arithmetic alone"}});
}

}  // namespace

Target choose_target(const Problem& problem, const Inputs& inputs, const GemmOptions& options) {
  const bool forgives = !check_names(options) && options.forgiving;
  if (options.is_batched) return batch_target(options);
  if (!options.preset.empty() || !options.gpu.empty()) {
    if (options.workspace) {
      throw InvalidArgumentError("a workspace goes with a profile, not with a preset or a GPU");
    }
    if (options.gpu.empty()) return preset_target(options.preset);
    Target target = gpu_target(options.gpu);
    // The tables are of the calls that torch gives to cuBLASLt.
    const bool is_scaled_mm =
        inputs.recipe == Recipe::tensorwise && problem.n % 16 == 0 && problem.k % 16 == 0 &&
        !format_rejection(problem.a_format, problem.b_format) && !beyond_torch(inputs, options);
    if (std::holds_alternative<SplitRule>(options.splitk) &&
        (is_scaled_mm || is_plain_16_bit(problem, inputs, options))) {
      target.gpu = tables_for(or_shipped(options.catalog), options.gpu, target.preset.name,
                              problem.a_format);
    }
    return target;
  }
  Target target =
      profile_target(or_shipped(options.catalog),
                     options.profile.empty() ? default_name : options.profile, options.workspace);
  if (!forgives || !target.platform) return target;

  target.assumes = true;
  if (const auto cause = rejection_by(*target.platform, problem, inputs, options)) {
    target.platform.reset();
    target.may_swap_scales = false;
    target.notes.push_back(
        fmt::format("the preset {} runs this alone, since torch would reject it: {}",
                    target.preset.name, *cause));
  }
  return target;
}

Habits habits_of(const GemmOptions& options) {
  if (!check_names(options) || !options.profile.empty()) return {};
  const Preset preset =
      parse_preset(options.gpu.empty() ? options.preset : parse_gpu(options.gpu).preset());
  return {preset.usual_fp8(), preset.is_amd()};
}

Target choose_unit_target(Format a, Format b, const GemmOptions& options) {
  if (!check_names(options)) return preset_target(default_name);
  if (!options.preset.empty()) return preset_target(options.preset);
  if (!options.gpu.empty()) return gpu_target(options.gpu);
  const Target target = profile_target(or_shipped(options.catalog), options.profile, {});
  const auto cause = format_rejection(a, b);
  if (target.platform && cause && !(is_16_bit(a) && target.platform->has_16_bits()))
    reject(target.platform->profile, *cause);
  return {target.preset};
}

GpuTarget choose_gpu_target(const GemmOptions& options) {
  check_names(options);
  if (!options.gpu.empty()) {
    const Gpu gpu = parse_gpu(options.gpu);
    return {gpu_target(options.gpu), gpu.capability, true, sm_count_of(options.gpu)};
  }
  std::string preset = options.preset.empty() ? std::string(default_name) : options.preset;
  if (!options.profile.empty()) {
    const Profile profile = or_shipped(options.catalog).profile(options.profile);
    if (const auto& device = profile.device)
      return {preset_target(profile.preset), device->capability, true, device->sm_count};
    preset = profile.preset;
  }
  GpuTarget target{preset_target(preset)};
  target.capability = target.preset.is_amd() ? 0 : 90;
  const auto first = std::ranges::find(gpus(), target.preset.name, &Gpu::preset);
  if (first != gpus().end()) target.capability = first->capability;
  return target;
}

void check_accepted(const Target& target, const Problem& problem, const Inputs& inputs,
                    const GemmOptions& options) {
  if (!target.platform) return;
  const Profile& profile = target.platform->profile;
  if (const auto cause = rejection_by(*target.platform, problem, inputs, options))
    reject(profile, *cause);
}

void refuse_unequal_k(const GemmOptions& options, const std::string& cause,
                      const std::vector<Remedy>& remedies) {
  if (options.profile.empty() || options.accumulate) throw InvalidArgumentError(cause, remedies);
  throw ReferenceRejectsError(cause, remedies);
}

SplitQuery split_query(const Target& target, const Problem& problem, const Inputs& inputs,
                       const GemmOptions& options) {
  const auto [m, n, k, a, b] =
      options.column_major_output
          ? Problem{problem.n, problem.m, problem.k, problem.b_format, problem.a_format}
          : problem;
  return {{m, n, k},
          {a, b, options.out_dtype, options.fast && !is_16_bit(a), inputs.bias},
          options.splitk,
          options.strict.value_or(false),
          target.assumes || options.splitk == SplitRequest(SplitRule::assume),
          is_rowwise(inputs.recipe),
          options.padded_operands};
}

std::optional<SplitDecision> predicted_for(const Target& target, const SplitQuery& query) {
  if (query.strict || query.is_rowwise) return std::nullopt;
  if (const Platform* own = target.recordings()) return predicted_by(*own, query);
  if (!target.gpu || !target.gpu->relative) return std::nullopt;
  return predicted_by(*target.gpu->relative, query, true);
}

Maturity maturity_for(const PresetMode& mode, Use use) {
  if (use == Use::gemm) return mode.gemm_maturity;
  return use == Use::dot ? mode.dot_maturity : mode.fp16_dot_maturity;
}

void warn_of_maturity(const Target& target, const PresetMode& mode, Format input, Use use,
                      std::vector<Warning>& warnings) {
  const auto warn = [&](const std::string& message) {
    warnings.push_back({WarningKind::experimental_preset, message});
  };
  const Maturity maturity = maturity_for(mode, use);
  if (maturity == Maturity::custom) {
    warn("a custom preset is not validated against any GPU");
  } else if (maturity == Maturity::experimental) {
    const char* limit = use == Use::gemm ? " for a whole GEMM" : " with an fp16 accumulator";
    warnings.push_back(experimental(
        fmt::format("{} with {} inputs is experimental{}", target.preset.name, name(input),
                    mode.dot_maturity == Maturity::validated ? limit : ""),
        mode.evidence));
  } else if (target.platform && target.platform->profile.maturity != Maturity::validated) {
    warn(fmt::format("the profile {} is experimental: no GPU output backs it as a whole",
                     target.platform->profile.name));
  }
}

}  // namespace mmaemu::detail
