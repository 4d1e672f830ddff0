#include "plan/target.h"

#include <fmt/format.h>

#include "plan/extras.h"
#include "plan/recipe_mode.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

constexpr std::string_view default_name = "hopper";  // of a preset and of a profile

/// Whether the call names anything.
template <class Options>
bool check_names(const Options& options) {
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

/// With cuBLAS 12.9 and later, sm_90's row-wise calls go to cuBLASLt, whose order is not published.
bool may_swap_scales(int capability, std::string_view cublaslt = "12.8") {
  if (capability != 90) return capability >= 100 && capability <= 110;
  const auto version = split(cublaslt, '.');
  return version.size() >= 2 &&
         std::pair(parse_integer(version[0]), parse_integer(version[1])) <
             std::pair(std::optional<std::int64_t>(12), std::optional<std::int64_t>(9));
}

Target gpu_target(std::string_view text, Format a, Format b) {
  const Gpu gpu = parse_gpu(text);
  const Architecture& architecture = *find_architecture(gpu.capability);
  Target target = preset_target(architecture.preset);
  const std::string capability = fmt::format("sm_{}", gpu.capability);
  std::string note =
      fmt::format("{} ({}) gets the preset {}", gpu.name.empty() ? capability : gpu.name,
                  gpu.name.empty() ? architecture.family : capability, architecture.preset);
  if (const PresetMode* mode = find_mode(target.preset, a, b)) {
    note += ". Evidence: " + mode->evidence;
    if (!gpu.name.empty() && !gpu.recorded) note += "; this model itself is not recorded";
  }
  target.notes.push_back(note);
  target.assumes = true;
  target.gpu.emplace();
  target.may_swap_scales = may_swap_scales(gpu.capability);
  return target;
}

/// A table's first profile stands for its GPU.
GpuTables tables_for(const Catalog& catalog, std::string_view gpu, std::string_view preset) {
  GpuTables found;
  for (const Table& table : catalog.tables_of(preset)) {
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

std::optional<std::string> format_rejection(Format a, Format b) {
  if (is_fp8(a) && is_fp8(b)) return std::nullopt;
  return fmt::format("the operands are {} x {}, not FP8", name(a), name(b));
}

std::optional<std::string> bias_rejection(const Matrix& bias, std::int64_t n, Format output) {
  if (size_of(bias) != n)
    return fmt::format("the bias has {} elements, not N = {}", size_of(bias), n);
  if (info(bias.format).bytes != 2)
    return fmt::format("the bias is {}, not bf16 or fp16", name(bias.format));
  if (output == Format::fp32) return "a bias needs an output of 8 or 16 bits, not fp32";
  if (is_fp8(output) || bias.format == output) return std::nullopt;
  return fmt::format("the bias is {}, and the output is {}", name(bias.format), name(output));
}

std::optional<std::string> rowwise_rejection(const Problem& problem, const GemmOptions& options) {
  const Extras& extras = options.extras;
  for (const auto& [scales, size] :
       {std::pair{&extras.row_scales, problem.m}, {&extras.column_scales, problem.n}}) {
    // A plan may be asked for with no scales at hand.
    if (!extras.row_scales && !extras.column_scales) break;
    const Matrix given = scales->value_or(Matrix{nullptr, Format::fp32, 1, 1});
    if (given.format != Format::fp32)
      return fmt::format("the scales are {}, not fp32", name(given.format));
    if (size_of(given) != size) {
      return fmt::format("the scales are neither one element each, nor M = {} and N = {}",
                         problem.m, problem.n);
    }
  }
  if (options.out_dtype == Format::bf16 || problem.m == 0 || problem.n == 0 || problem.k == 0)
    return std::nullopt;
  return fmt::format("row-wise scales need bf16 output, not {}", name(options.out_dtype));
}

/// What torch 2.7.1 or cuBLAS refuses.
std::optional<std::string> rejection(const Profile& profile, const Problem& problem,
                                     const Inputs& inputs, const GemmOptions& options) {
  const auto [m, n, k, a, b] = problem;
  if (auto cause = format_rejection(a, b)) return cause;
  if (const auto what = beyond_torch(inputs, options)) return "torch 2.7.1 has no " + *what;
  if (options.accumulate) return std::nullopt;
  if (options.scale_format != Format::fp32)
    return fmt::format("a scale is {}, not fp32", name(options.scale_format));
  if (k % 16 != 0) return fmt::format("K = {} is not a multiple of 16", k);
  if (n % 16 != 0) return fmt::format("N = {} is not a multiple of 16", n);
  if (a == Format::e5m2 && b == Format::e5m2) return "both operands are e5m2";
  if (const auto& bias = options.extras.bias) {
    if (auto cause = bias_rejection(*bias, n, options.out_dtype)) return cause;
  }
  if (is_rowwise(inputs.recipe)) return rowwise_rejection(problem, options);
  if (m != 0 && n != 0 && k != 0 && !profile.table_id.empty() && a == Format::e4m3 &&
      b == Format::e4m3 && options.out_dtype == Format::e5m2) {
    return "cuBLASLt has no kernel for e4m3 x e4m3 -> e5m2";
  }
  return std::nullopt;
}

[[noreturn]] void reject(const Profile& profile, const std::string& cause) {
  throw ReferenceRejectsError(
      fmt::format("the platform of the profile {} rejects this call: {}", profile.name, cause),
      {{"preset", profile.preset, "for its arithmetic alone"}});
}

}  // namespace

Target choose_target(const Problem& problem, const Inputs& inputs, const GemmOptions& options) {
  const bool forgives = !check_names(options) && options.forgiving;
  if (!options.preset.empty() || !options.gpu.empty()) {
    if (options.workspace) {
      throw InvalidArgumentError("a workspace goes with a profile, not with a preset or a GPU");
    }
    if (options.gpu.empty()) return preset_target(options.preset);
    Target target = gpu_target(options.gpu, problem.a_format, problem.b_format);
    // The tables are of the calls that torch gives to cuBLASLt.
    if (std::holds_alternative<SplitRule>(options.splitk) && inputs.recipe == Recipe::tensorwise &&
        problem.n % 16 == 0 && problem.k % 16 == 0 &&
        !format_rejection(problem.a_format, problem.b_format) && !beyond_torch(inputs, options)) {
      target.gpu = tables_for(or_shipped(options.catalog), options.gpu, target.preset.name);
    }
    return target;
  }
  Target target =
      profile_target(or_shipped(options.catalog),
                     options.profile.empty() ? default_name : options.profile, options.workspace);
  if (!forgives || !target.platform) return target;

  target.assumes = true;
  if (const auto cause = rejection(target.platform->profile, problem, inputs, options)) {
    target.platform.reset();
    target.may_swap_scales = false;
    target.notes.push_back(
        fmt::format("the preset {} runs this alone, since torch would reject it: {}",
                    target.preset.name, *cause));
  }
  return target;
}

Target choose_target(Format a, Format b, const DotOptions& options) {
  if (!check_names(options)) return preset_target(default_name);
  if (!options.preset.empty()) return preset_target(options.preset);
  if (!options.gpu.empty()) return gpu_target(options.gpu, a, b);
  const Profile profile = or_shipped(options.catalog).profile(options.profile);
  if (const auto cause = format_rejection(a, b)) reject(profile, *cause);
  return preset_target(profile.preset);
}

// The order of these tests is that of PyTorch's RowwiseScaledMM.cu.
bool swaps_scales(std::int64_t m, std::int64_t n) {
  m = round_up(m, 64);
  n = round_up(n, 64);
  if ((m == 64 && n >= 3072) || (n == 192 && m >= 4096)) return false;
  if ((n == 64 && m >= 3072) || (m == 192 && n >= 4096)) return true;
  const bool m_is_even = m % 256 == 0;
  const bool n_is_even = n % 256 == 0;
  if (m_is_even != n_is_even && m * n <= std::int64_t{4096} * 4096) return n_is_even;
  if (!m_is_even && !n_is_even) return (m <= n) != (m * n <= std::int64_t{1024} * 1024);
  return m < n || std::min(m, n) < 4096;
}

void check_accepted(const Target& target, const Problem& problem, const Inputs& inputs,
                    const GemmOptions& options) {
  if (!target.platform) return;
  const Profile& profile = target.platform->profile;
  if (const auto cause = rejection(profile, problem, inputs, options)) reject(profile, *cause);
}

void refuse_unequal_k(const GemmOptions& options, const std::string& cause,
                      const std::vector<Remedy>& remedies) {
  if (options.profile.empty() || options.accumulate) throw InvalidArgumentError(cause, remedies);
  throw ReferenceRejectsError(cause, remedies);
}

SplitQuery split_query(const Target& target, const Problem& problem, const Inputs& inputs,
                       const GemmOptions& options) {
  const bool assumes = target.assumes && std::holds_alternative<SplitRule>(options.splitk);
  const auto [m, n, k, a, b] =
      options.column_major_output
          ? Problem{problem.n, problem.m, problem.k, problem.b_format, problem.a_format}
          : problem;
  return {{m, n, k},
          {a, b, options.out_dtype, options.fast},
          assumes ? SplitRule::assume : options.splitk,
          options.strict.value_or(false),
          inputs.bias,
          is_rowwise(inputs.recipe),
          options.padded_operands};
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
    warn(fmt::format("{} with {} inputs is experimental{}. Evidence: {}", target.preset.name,
                     name(input), mode.dot_maturity == Maturity::validated ? limit : "",
                     mode.evidence));
  } else if (target.platform && target.platform->profile.maturity != Maturity::validated) {
    warn(fmt::format("the profile {} is experimental: no GPU output backs it as a whole",
                     target.platform->profile.name));
  }
}

}  // namespace mmaemu::detail
