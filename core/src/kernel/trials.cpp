#include "kernel/trials.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernel/reference.h"
#include "mmaemu/generate.h"
#include "numerics/float_mode.h"
#include "operand/awkward.h"
#include "plan/extras.h"
#include "plan/recipe_mode.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

/// Over one tile, and not whole blocks.
constexpr int trial_depth = 140;
/// For units that have no split, and whose reference is slow.
constexpr int short_trial_depth = 35;

void add_units(std::vector<Trial>& trials) {
  std::vector<const PresetMode*> tried;
  for (const Preset& preset : presets()) {
    for (const PresetMode& mode : preset.modes) {
      const auto is_like = [&](const PresetMode* other) {
        return other->unit == mode.unit && other->inputs == mode.inputs &&
               other->schemes == mode.schemes;
      };
      if (std::ranges::any_of(tried, is_like)) continue;
      tried.push_back(&mode);
      for (std::size_t i = 0; i < std::max<std::size_t>(mode.schemes.size(), 1); ++i) {
        const SplitK split = mode.schemes.empty() ? SplitK{} : SplitK{3, mode.schemes[i]};
        trials.push_back({mode.unit.is_amd() ? short_trial_depth : trial_depth,
                          mode.inputs.front(),
                          mode.inputs.back(),
                          {preset.name, !mode.slow_chunk, split},
                          trials.size() % 2 == 0});
      }
    }
  }
}

void add_summations(std::vector<Trial>& trials) {
  for (const GemmOptions& options : std::initializer_list<GemmOptions>{
           {"hopper", false, SplitK{2, Scheme::contiguous, Merge::narrow, KOrder::sliced},
            Format::fp16},
           {"ampere", false,
            SplitK{3, Scheme::contiguous, Merge::in_place, KOrder::remainder_first}, Format::bf16},
           {.preset = "hopper", .accumulator = Format::fp16}})
    trials.push_back({.k = trial_depth,
                      .a = Format::fp16,
                      .b = Format::fp16,
                      .options = options,
                      .is_bell_curve = true});
}

/// On the first preset that has the instruction.
void add_first(std::vector<Trial>& trials, const Inputs& inputs) {
  const Format format = info(inputs.recipe).element_format;
  for (const Preset& preset : presets()) {
    if (preset.find_mode(format, format) == nullptr) continue;
    try {
      mode_for(preset, format, format, inputs);
    } catch (const UnsupportedFeatureError&) {
      continue;
    }
    trials.push_back({.k = inputs.lookup_b ? 2 * lookup_table_depth : trial_depth,
                      .a = format,
                      .b = format,
                      .options = {.preset = preset.name,
                                  .recipe = inputs.recipe,
                                  .sparse_a = inputs.sparse_a,
                                  .lookup_b = inputs.lookup_b},
                      .has_c = true});
    return;
  }
}

Gemm awkward_data(const Trial& trial, std::int64_t m, std::int64_t n, Random& random) {
  const GemmOptions& options = trial.options;
  const auto operand = [&](Format format, std::int64_t lines, bool k_major, bool with_non_finite) {
    if (!trial.is_bell_curve)
      return awkward_operand(format, lines, trial.k, k_major, random, with_non_finite);
    return k_major ? random_matrix(lines, trial.k, format, random.next())
                   : random_matrix(trial.k, lines, format, random.next()).transposed();
  };
  // Without NaN and Inf in B, the quick loops run too.
  Gemm gemm{nullptr, operand(trial.a, m, true, true),
            operand(trial.b, n, trial.is_b_k_major, trial.b != Format::fp16)};
  Extras& extras = gemm.extras;
  if (options.recipe) extras = awkward_extras(*options.recipe, m, n, trial.k, random);
  if (!trial.has_c) extras.c.reset();
  if (options.sparse_a) {
    const SparseMatrix sparse = compress_sparse(gemm.a, true);
    gemm.a = sparse.values;
    extras.a_positions = sparse.positions;
  }
  if (options.lookup_b) {
    // Any bytes are indices.
    extras.b_tables = awkward_operand(Format::e4m3, divide_up(n, lookup_table_lines), trial.k / 8,
                                      true, random, false);
    gemm.b.columns = trial.k / 8 * 3;
  }
  return gemm;
}

Plan plan_trial(GemmOptions options, const Gemm& data) {
  options.extras = data.extras;
  return plan_gemm(problem_of(data.a, data.b.transposed(), data.extras), options).plan;
}

}  // namespace

const std::vector<Trial>& preset_trials() {
  static const std::vector<Trial> all = [] {
    std::vector<Trial> trials;
    add_units(trials);
    for (const RecipeInfo& rule : recipes()) add_first(trials, {.recipe = rule.recipe});
    add_summations(trials);
    add_first(trials, {.sparse_a = true});
    add_first(trials, {.lookup_b = true});
    return trials;
  }();
  return all;
}

TrialProduct::TrialProduct(const Trial& trial, std::int64_t m, std::int64_t n, Random& random)
    : gemm_(awkward_data(trial, m, n, random)), plan_(plan_trial(trial.options, gemm_)) {
  gemm_.plan = &plan_;
}

std::optional<std::string> TrialProduct::first_fault(const Matrix& out) const {
  const DefaultFloatMode float_mode;
  for (std::int64_t row = 0; row < out.rows; ++row) {
    for (std::int64_t column = 0; column < out.columns; ++column) {
      const std::uint32_t expected = reference_output(gemm_, row, column);
      if (out.code(row, column) == expected) continue;
      return fmt::format("{} in blocks of {}, output ({}, {}) of [{}, {}] is {:#x}, not {:#x}",
                         name(gemm_.a.format), plan_.unit().block, row, column, out.rows,
                         out.columns, out.code(row, column), expected);
    }
  }
  return std::nullopt;
}

}  // namespace mmaemu::detail
