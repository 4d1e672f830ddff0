#include "kernel/acceptance.h"

#include <fmt/format.h>

#include <type_traits>

#include "plan/fields.h"

namespace mmaemu::detail {
namespace {

class FirstLack {
 public:
  std::optional<std::string> found;

  /// Each of `words` tells of one field, with {} for its value.
  template <class Taken, class Fields, std::size_t Count>
  void check(const Taken& taken, const Fields& fields, const char* const (&words)[Count]) {
    static_assert(std::tuple_size_v<Fields> == Count);
    [&]<std::size_t... Index>(std::index_sequence<Index...>) {
      (check_field(std::get<Index>(taken), std::get<Index>(fields), words[Index]), ...);
    }(std::make_index_sequence<Count>());
  }

 private:
  template <class Field>
  void check_field(const Values& taken, const Field& field, const char* words) {
    if constexpr (std::is_enum_v<Field>) {
      check_value(taken, static_cast<int>(field), words, name(field));
    } else if constexpr (std::is_integral_v<Field>) {
      check_value(taken, field, words);
    } else if constexpr (requires { field.size(); }) {
      check_value(taken, std::ssize(field), words);
    } else {
      check_value(taken, static_cast<bool>(field), words);
    }
  }

  void check_value(const Values& taken, std::int64_t value, const char* words,
                   std::string_view value_name = {}) {
    if (found || taken.has(value)) return;
    found = fmt::format(fmt::runtime(words),
                        value_name.empty() ? fmt::to_string(value) : std::string(value_name));
  }
};

}  // namespace

std::optional<std::string> lack_of(const Acceptance& kernel, const Plan& plan) {
  FirstLack lack;
  lack.check(problem_fields(kernel.problem), problem_fields(plan.problem()),
             {"M = {}", "N = {}", "K = {}", "{} inputs", "{} inputs"});
  lack.check(inputs_fields(kernel.inputs), inputs_fields(plan.inputs()),
             {"the recipe {}", "a bias", "row-wise scales", "row-wise scales",
              "a starting accumulator", "sparse A", "lookup-table B"});
  lack.check(unit_fields(kernel.unit), unit_fields(plan.unit()),
             {"blocks of {}", "terms of {} bits", "results of {} bits", "a floor of {}",
              "a floor for fp16", "units that add c late", "two fp16 steps", "groups of {}",
              "the step of {}"});
  lack.check(schedule_fields(kernel.schedule), schedule_fields(plan.schedule()),
             {"tiles of {}", "chunks of {}", "{} splits", "{} addends", "a remainder first",
              "an {} accumulator", "partial sums in {}", "a total in {}"});
  for (const Split& split : plan.schedule().splits) {
    lack.check(split_fields(kernel.split), split_fields(split),
               {"a split from tile {}", "tiles {} apart", "a split of {}"});
  }
  for (const Addend& addend : plan.schedule().order)
    lack.check(addend_fields(kernel.addend), addend_fields(addend), {"split {}", "paired splits"});
  lack.check(epilogue_fields(kernel.epilogue), epilogue_fields(plan.epilogue()),
             {"scales", "a scale of the result", "{} output", "scales", "scales",
              "the scale order {}", "the bias order {}", "a cast alone", "AMD's epilogue"});
  if (lack.found || kernel.lacks_combination == nullptr) return lack.found;
  const char* combination = kernel.lacks_combination(plan);
  return combination != nullptr ? std::optional(combination) : std::nullopt;
}

}  // namespace mmaemu::detail
