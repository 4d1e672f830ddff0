#include "attention/keys.h"

#include "attention/builds.h"

namespace mmaemu::detail {

KeyRange visible_keys(const AttentionPlan& plan, std::int64_t query) {
  const auto [left, right] = plan.window();
  const std::int64_t keys = plan.problem().keys;
  const std::int64_t own = query + keys - plan.problem().queries;
  return KeyRange{left < 0 ? 0 : own - left, right < 0 ? keys : own + right + 1}.within({0, keys});
}

KeyRange keys_of_split(const AttentionPlan& plan, std::int64_t tile, int split) {
  const AttentionProblem& problem = plan.problem();
  const Build& build = build_of(plan.kernel());
  const std::int64_t block = plan.key_block();
  const std::int64_t first_row = tile * plan.tile_rows();
  const std::int64_t first = visible_keys(plan, first_row / problem.group()).begin;
  const std::int64_t end =
      visible_keys(plan, (first_row + plan.tile_rows() - 1) / problem.group()).end;

  const std::int64_t begin = build.shifts_blocks ? first : first / block * block;
  const KeyRange of_tile{
      begin, std::min(begin + round_up(KeyRange{begin, end}.size(), block), problem.keys)};
  const KeyRange shared = build.is_third ? of_tile : KeyRange{0, problem.keys};
  const std::int64_t length = divide_up(divide_up(shared.size(), block), plan.splits()) * block;
  return of_tile.within({shared.begin + split * length, shared.begin + (split + 1) * length});
}

}  // namespace mmaemu::detail
