#include "identify/candidates.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "numerics/make_schedule.h"
#include "numerics/matrices.h"
#include "plan/extras.h"
#include "plan/planner.h"
#include "plan/recipe_mode.h"
#include "plan/sealed.h"
#include "plan/target.h"
#include "plan/torch_rules.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

constexpr std::array searched_restarts{32, 64, 128, 256, 512, 1024};

struct Hardware {
  std::string preset;
  Recipe recipe;
  PresetMode mode;
};

/// Scales of one shape and type can be those of two recipes.
std::vector<Recipe> searched_recipes(const Problem& problem, Recipe recipe) {
  if (recipe == Recipe::rowwise_swapped) return {Recipe::rowwise};
  if (recipe == Recipe::blockwise) return {recipe, Recipe::blockwise_cutlass};
  if (recipe == Recipe::blockwise_cutlass) return {recipe, Recipe::blockwise};
  if (problem.a_format == Format::e2m1 && problem.b_format == Format::e2m1 &&
      info(recipe).block == 32) {
    return {Recipe::mxf4, Recipe::mx};
  }
  return {recipe};
}

std::vector<Hardware> searched_hardware(const Problem& problem, const GemmOptions& given,
                                        Format output) {
  const auto [m, n, k, a, b] = problem;
  const Inputs stated = choose_inputs(problem, given);
  std::vector<Preset> searched = presets();
  if (!given.preset.empty() || !given.gpu.empty() || !given.profile.empty()) {
    searched = {choose_unit_target(a, b, given).preset};
    mode_for(searched[0], a, b, stated);
    check_output(searched[0], output);
  }
  std::vector<Hardware> found;
  for (const Maturity maturity : {Maturity::validated, Maturity::experimental, Maturity::custom}) {
    for (const Preset& preset : searched) {
      for (const Recipe recipe : searched_recipes(problem, stated.recipe)) {
        Inputs inputs = stated;
        inputs.recipe = recipe;
        try {
          const PresetMode mode = mode_for(preset, a, b, inputs);
          check_output(preset, output);
          if (mode.gemm_maturity == maturity) found.push_back({preset.name, recipe, mode});
        } catch (const UnsupportedFeatureError&) {
          continue;
        }
      }
    }
  }
  if (found.empty()) {
    // It has every instruction for these formats, so its refusal is that of all.
    const Preset fullest = parse_preset(is_fnuz(a) ? "cdna3" : "rubin");
    mode_for(fullest, a, b, stated);
    check_output(fullest, output);
  }
  return found;
}

std::vector<Configuration> accumulations(const Hardware& hardware, const Plan& plan,
                                         const Contract& contract, bool with_restarts) {
  const std::int64_t depth = plan.depth();
  const PresetMode& mode = hardware.mode;
  const Configuration slow{.preset = hardware.preset, .recipe = hardware.recipe};
  const bool has_own_chains = info(hardware.recipe).stage == ScaleStage::chain;
  std::vector<Configuration> found;
  if (contract.fast || contract.restart) {
    if (with_restarts) return found;
    found.emplace_back(slow).fast = contract.fast.value_or(false);
    found.back().restart = contract.restart;
    return found;
  }
  if (!with_restarts) {
    if (mode.slow_chunk || has_own_chains) found.push_back(slow);
    found.emplace_back(slow).fast = true;
  }
  if (!with_restarts || has_own_chains) return found;
  for (const int restart : searched_restarts) {
    if (restart < depth && restart % mode.unit.block == 0 && restart != mode.slow_chunk)
      found.emplace_back(slow).restart = restart;
  }
  // One chain that is added to c is not the chain that starts from c. Any longer interval is alike.
  const std::int64_t whole = round_up(std::max<std::int64_t>(depth, 1), mode.unit.block);
  if (plan.inputs().c && whole > mode.slow_chunk.value_or(0) && whole <= max_dimension)
    found.emplace_back(slow).restart = static_cast<int>(whole);
  return found;
}

/// The way that is stated, or else all of them where they can be.
template <class Way>
std::vector<Way> searched_ways(std::optional<Way> stated, bool can_vary, std::vector<Way> all) {
  if (stated) return {*stated};
  if (!can_vary) all.resize(1);
  return all;
}

/// The configuration with each split, merge and order of K, and each format that a merge rounds to.
std::vector<Configuration> with_each_split(const Configuration& configuration,
                                           const PresetMode& mode, const Problem& problem,
                                           const Contract& contract,
                                           const std::set<Format>& outputs) {
  const bool is_one_chain = configuration.accumulator == Format::fp16;
  std::vector<SplitK> splits{contract.split.value_or(SplitK{})};
  for (const Scheme scheme : mode.schemes) {
    for (int count = 2; count <= most_identified_splits && !contract.split && !is_one_chain;
         ++count)
      splits.push_back({count, scheme});
  }
  const bool is_cublas =
      is_16_bit(problem.a_format) && !configuration.restart && !is_one_chain && !mode.unit.is_amd();
  using enum KOrder;
  std::vector orders{plain, sliced};
  // With whole tiles, a remainder changes nothing.
  if (problem.k % 64 != 0)
    orders.insert(orders.end(), {remainder_first, remainder_first_32, remainder_first_128});

  std::vector<Configuration> found;
  for (const KOrder order : searched_ways(contract.k_order, is_cublas, orders)) {
    for (const Merge merge :
         searched_ways(contract.merge, is_cublas, {Merge::wide, Merge::narrow, Merge::in_place})) {
      for (const auto& [count, scheme, unused_merge, unused_order] : splits) {
        const bool is_stated = contract.merge || contract.split;
        if (merge == Merge::in_place && !is_stated &&
            divide_up(problem.k, count) <= most_accumulator_step)
          continue;
        Configuration each = configuration;
        each.split = normalized({count, scheme, merge, order});
        if (each.split.merge == Merge::wide) {
          if (merge == Merge::wide || contract.merge) found.push_back(each);
          continue;
        }
        for (const Format output : outputs) {
          each.out_dtype = output;
          if (is_16_bit(output) || contract.merge) found.push_back(each);
        }
      }
    }
  }
  return found;
}

/// Equal for plans that add the same chains in the same order. An empty split adds +0 to a sum that
/// is not -0.
std::vector<std::int64_t> arithmetic_of(const Plan& plan, bool b_transposed) {
  const Schedule& schedule = plan.schedule();
  Unit unit = plan.unit();
  unit.fp16_floor.reset();
  unit.floor = floor_of(plan);
  std::vector<std::int64_t> key = words_of(unit);
  key.insert(key.end(), {static_cast<int>(plan.inputs().recipe), b_transposed ? 1 : 0,
                         plan.inputs().c && schedule.chunk != 0 ? 1 : 0});
  const Split& longest = schedule.splits[0];
  // A remainder of whole blocks changes nothing.
  for (const Split& split : schedule.splits) {
    if (const std::int64_t first = schedule.remainder_of(split);
        first % unit.block != 0 && first != split.size)
      key.insert(key.end(), {-2, split.first_tile, first});
  }
  for (const Format format : {schedule.accumulator, schedule.addend_format, schedule.total_format})
    key.push_back(static_cast<int>(format));
  const bool has_chunks = schedule.chunk != 0 && schedule.chunk < longest.size;
  if (longest.size == plan.depth() || (longest.tile_stride == 1 && !has_chunks)) {
    // Chains of one length, added in order.
    key.push_back(has_chunks ? schedule.chunk : longest.size);
    return key;
  }
  key.insert(key.end(), {-1, has_chunks ? schedule.chunk : 0, schedule.tile});
  for (const auto& [first, paired] : schedule.order) {
    const std::size_t before = key.size();
    for (const int index : {first, paired.value_or(-1)}) {
      if (index < 0 || schedule.splits[index].size == 0) continue;
      const Split& split = schedule.splits[index];
      key.insert(key.end(), {split.first_tile, split.size > schedule.tile ? split.tile_stride : 1,
                             split.size});
    }
    if (key.size() > before) key.push_back(-1);
  }
  return key;
}

std::optional<Matrix> narrowed(const Matrix& out, Format format) {
  const NewMatrix narrow = allocate_matrix(format, out.rows, out.columns);
  for (std::int64_t row = 0; row < out.rows; ++row) {
    for (std::int64_t column = 0; column < out.columns; ++column) {
      const double value = out.value(row, column);
      const std::uint32_t code = encode(value, format);
      if (decode(code, format) != value && !std::isnan(value)) return std::nullopt;
      store_code(narrow.data, row * out.columns + column, info(format).bytes, code);
    }
  }
  return narrow.matrix;
}

/// Whether too many outputs fit their narrower format for that to be chance. Only those count whose
/// exact value does not fit it, and only one for each significand: 8,640 for 8,648 may be a lost
/// tail.
bool was_rounded(Subject& subject, const Ending& in_fp32, Format narrow) {
  constexpr std::size_t enough = 8;
  const Gemm& data = subject.gemm(false);
  const Window window = subject.sample(48, 128);
  const Matrix unrounded =
      subject.finish(subject.accumulators(data, *data.plan, window), window, in_fp32);
  std::set<double> significands;
  for (std::int64_t i = 0; i < unrounded.rows; ++i) {
    for (std::int64_t j = 0; j < unrounded.columns; ++j) {
      const double value = std::abs(in_fp32.out.value(window.row(i), window.column(j)));
      const double exact = unrounded.value(i, j);
      if (std::isnormal(value) && decode(encode(exact, narrow), narrow) != exact)
        significands.insert(std::scalbn(value, -std::ilogb(value)));
    }
  }
  return significands.size() >= enough;
}

/// The vendor's own comes first.
std::vector<BiasOrder> searched_bias_orders(const GemmOptions& options, const Contract& contract,
                                            bool is_amd) {
  if (contract.bias_order) return {*contract.bias_order};
  if (options.accumulate || !options.extras.bias) return {BiasOrder::fused};
  std::vector orders{usual_bias_order(is_amd), usual_bias_order(!is_amd)};
  if (is_16_bit(options.out_dtype)) orders.push_back(BiasOrder::after_cast);
  return orders;
}

void list_endings(Subject& subject, const Contract& contract, const Matrix& out,
                  bool may_be_widened, const std::set<bool>& are_amd, Candidates& candidates) {
  GemmOptions options = subject.options;
  Inputs inputs = subject.inputs;
  inputs.recipe = searched_recipes(subject.problem, inputs.recipe)[0];
  std::vector<std::optional<ScaleOrder>> scale_orders{std::nullopt};
  if (!options.accumulate &&
      (is_rowwise(inputs.recipe) || (options.scale_a != 1 && options.scale_b != 1))) {
    scale_orders.insert(scale_orders.end(),
                        {ScaleOrder::b_first,
                         is_rowwise(inputs.recipe) ? ScaleOrder::product : ScaleOrder::a_first});
  }
  if (contract.scale_order) scale_orders = {contract.scale_order};

  std::vector<Ending>& endings = candidates.endings;
  const auto add_endings = [&](const Matrix& output) {
    options.out_dtype = output.format;
    for (const bool is_amd : are_amd) {
      for (const auto& scale_order : scale_orders) {
        for (const BiasOrder bias_order : searched_bias_orders(options, contract, is_amd)) {
          options.scale_order = scale_order;
          options.bias_order = bias_order;
          endings.push_back(
              {scale_order, bias_order,
               constants_of(choose_epilogue(subject.problem, inputs, options, is_amd)), output,
               is_amd});
        }
      }
    }
  };
  add_endings(out);
  for (const Format format : {Format::bf16, Format::fp16}) {
    if (!may_be_widened || out.format != Format::fp32 || options.accumulate) break;
    const auto narrow = narrowed(out, format);
    if (narrow && was_rounded(subject, endings[0], format)) {
      add_endings(*narrow);
    } else if (narrow && !candidates.untried_format) {
      candidates.untried_format = format;
    }
  }
}

}  // namespace

bool Summation::takes(const Ending& ending) const {
  const Schedule& schedule = plan.schedule();
  return ending.is_amd == plan.unit().is_amd() &&
         std::ranges::all_of(
             std::array{schedule.addend_format, schedule.total_format},
             [&](Format format) { return format == Format::fp32 || format == ending.out.format; });
}

bool rounds_sums(const Plan& plan) {
  const Schedule& schedule = plan.schedule();
  return is_16_bit(schedule.accumulator) || is_16_bit(schedule.addend_format) ||
         is_16_bit(schedule.total_format);
}

Contract::Contract(const GemmOptions& given, const IdentifyOptions& search)
    : restart(given.restart),
      merge(given.merge),
      k_order(given.k_order),
      scale_order(given.scale_order) {
  if (given.fast && search.slow)
    throw InvalidArgumentError("accumulation is fast or slow; give one of the two");
  if (given.fast || search.slow) fast = given.fast;
  if (const auto* stated = std::get_if<SplitK>(&given.splitk)) {
    split = *stated;
    if (!merge && stated->merge != Merge::wide) merge = stated->merge;
    if (!k_order && stated->k_order != KOrder::plain) k_order = stated->k_order;
  }
  if (given.accumulator != Format::fp32 || search.fp32_accumulator) accumulator = given.accumulator;
  bias_order = search.fused_bias ? given.bias_order.value_or(BiasOrder::fused) : given.bias_order;
}

void check_searchable(const Problem& problem, const GemmOptions& given) {
  searched_hardware(problem, given, given.out_dtype);
}

Candidates list_candidates(Subject& subject, const GemmOptions& given, const Contract& contract,
                           const Matrix& out, bool may_be_widened) {
  if (given.accumulate && out.format != Format::fp32)
    throw InvalidArgumentError("a raw accumulator is fp32, and the output is not");
  const std::vector<Hardware> searched = searched_hardware(subject.problem, given, out.format);
  Candidates candidates;
  std::set<bool> are_amd;
  for (const Hardware& hardware : searched) are_amd.insert(hardware.mode.unit.is_amd());
  list_endings(subject, contract, out, may_be_widened, are_amd, candidates);
  std::map<std::vector<std::int64_t>, std::size_t> places;
  const auto add = [&](Configuration configuration) {
    GemmOptions options = configured(subject.options, configuration);
    options.accumulate = true;
    const Plan plan = plan_gemm(subject.problem, options).plan;
    for (const bool transposed : {false, true}) {
      if (transposed && !subject.has_other_orientation()) continue;
      const auto [place, is_new] =
          places.try_emplace(arithmetic_of(plan, transposed), places.size());
      if (is_new)
        candidates.summations.push_back(
            {plan,
             transposed,
             {},
             !rounds_sums(plan) || contract.merge || contract.accumulator == Format::fp16});
      configuration.b_transposed = transposed;
      candidates.summations[place->second].names.push_back(configuration);
    }
  };
  std::set<Format> outputs;
  for (const Ending& ending : candidates.endings) outputs.insert(ending.out.format);
  std::exception_ptr refusal;
  const auto add_each_split = [&](const Hardware& hardware, const Configuration& configuration) {
    for (const Configuration& each :
         with_each_split(configuration, hardware.mode, subject.problem, contract, outputs)) {
      try {
        add(each);
      } catch (const UnsupportedFeatureError&) {
        // Other hardware may be able to keep the contract.
        if (!refusal) refusal = std::current_exception();
      }
    }
  };
  for (const bool with_restarts : {false, true}) {
    for (const Hardware& hardware : searched) {
      if (contract.accumulator.value_or(Format::fp32) != Format::fp32) break;
      for (const Configuration& configuration :
           accumulations(hardware, *subject.gemm(false).plan, contract, with_restarts))
        add_each_split(hardware, configuration);
    }
  }
  // An fp16 accumulator is one long chain, so a promise of shorter ones excludes it.
  const bool may_be_one_chain = !contract.restart && contract.fast.value_or(true);
  for (const Hardware& hardware : searched) {
    if (contract.accumulator ? contract.accumulator == Format::fp32 : !may_be_one_chain) break;
    add_each_split(hardware, {.preset = hardware.preset,
                              .fast = true,
                              .recipe = hardware.recipe,
                              .accumulator = contract.accumulator.value_or(Format::fp16)});
  }
  if (candidates.summations.empty()) std::rethrow_exception(refusal);
  return candidates;
}

Configuration with_ending(Configuration configuration, const Ending& ending) {
  configuration.scale_order = ending.scale_order;
  configuration.bias_order = ending.bias_order;
  configuration.out_dtype = ending.out.format;
  if (configuration.recipe == Recipe::rowwise && ending.scale_order == ScaleOrder::b_first) {
    configuration.recipe = Recipe::rowwise_swapped;
    configuration.scale_order.reset();
  }
  return configuration;
}

}  // namespace mmaemu::detail
