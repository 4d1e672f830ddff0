#include "plan/sealed.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "plan/fields.h"
#include "support/random.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

/// Fields as a list of numbers. One walk over them either writes that list or reads it.
class Words {
 public:
  std::vector<std::int64_t> list;
  bool reads = false;

  template <class... Field>
  void pass(const std::tuple<Field&...>& fields) {
    std::apply([&](auto&... each) { (pass_field(each), ...); }, fields);
  }

  void pass(Problem& problem, Unit& unit, Schedule& schedule, Epilogue& epilogue, Inputs& inputs) {
    pass(problem_fields(problem));
    pass(unit_fields(unit));
    pass(schedule_fields(schedule));
    pass(epilogue_fields(epilogue));
    pass(inputs_fields(inputs));
  }

 private:
  std::int64_t exchange(std::int64_t word) {
    if (!reads) return list.emplace_back(word);
    return next_ < list.size() ? list[next_++] : 0;
  }

  template <class Field>
  void pass_field(Field& field) {
    field = static_cast<Field>(exchange(static_cast<std::int64_t>(field)));
  }
  void pass_field(float& field) {
    field = std::bit_cast<float>(
        static_cast<std::uint32_t>(exchange(std::bit_cast<std::uint32_t>(field))));
  }
  void pass_field(std::optional<int>& field) {
    const bool is_there = exchange(field ? 1 : 0) != 0;
    const auto value = static_cast<int>(exchange(field.value_or(0)));
    field = is_there ? std::optional(value) : std::nullopt;
  }
  void pass_field(Split& split) { pass(split_fields(split)); }
  void pass_field(Addend& addend) { pass(addend_fields(addend)); }
  template <class Item>
  void pass_field(std::vector<Item>& items) {
    items.resize(std::clamp<std::int64_t>(exchange(std::ssize(items)), 0, 2 * max_splits));
    for (Item& item : items) pass_field(item);
  }

  std::size_t next_ = 0;
};

}  // namespace

std::string seal(const Plan& plan) {
  auto fields =
      std::tuple(plan.problem(), plan.unit(), plan.schedule(), plan.epilogue(), plan.inputs());
  Words words;
  std::apply([&](auto&... each) { words.pass(each...); }, fields);
  std::string text;
  std::uint64_t check = 0;
  for (const std::int64_t word : words.list) {
    text += fmt::format("{},", word);
    check = Random(check ^ static_cast<std::uint64_t>(word)).next();
  }
  return text + fmt::to_string(check >> 1);
}

Plan unseal(std::string_view text) {
  Words words;
  words.reads = true;
  for (const std::string_view word : split(text, ','))
    words.list.push_back(parse_integer(word).value_or(0));
  std::tuple<Problem, Unit, Schedule, Epilogue, Inputs> fields;
  std::apply([&](auto&... each) { words.pass(each...); }, fields);
  Plan plan = std::apply(make_plan, fields);
  if (seal(plan) == text) return plan;
  throw InvalidArgumentError(
      "the plan is damaged, or is from another version of libmmaemu; explain the product again");
}

std::vector<std::int64_t> words_of(Unit unit) {
  Words words;
  words.pass(unit_fields(unit));
  return words.list;
}

}  // namespace mmaemu::detail
