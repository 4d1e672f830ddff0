#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "mmaemu/error.h"
#include "numerics/make_schedule.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

std::vector<Addend> pairwise_order(int count) {
  const int half = (count + 1) / 2;
  std::vector<Addend> order{{count - 1, std::nullopt}};
  for (int i = 0; i < half; ++i) {
    order.push_back({i, i + half < count - 1 ? std::optional(i + half) : std::nullopt});
  }
  return order;
}

constexpr std::array<std::string_view, 3> merge_names{"wide", "narrow", "in-place"};
constexpr std::array<std::string_view, 5> k_order_names{
    "plain", "remainder-first", "sliced", "remainder-first-32", "remainder-first-128"};
constexpr std::array remainder_tiles{0, 64, 0, 32, 128};
using detail::slice_length;

bool is_interleaved(Scheme scheme) {
  return scheme == Scheme::serial || scheme == Scheme::pairwise;
}

/// Makes two of each contiguous split, which are one addend.
void slice(Schedule& schedule) {
  const std::vector<Split> wholes = std::exchange(schedule.splits, {});
  for (Addend& addend : schedule.order) {
    const auto [first_tile, tile_stride, size] = wholes[addend.split];
    const std::int64_t first = first_tile * schedule.tile / slice_length;
    const std::int64_t pair = 2 * std::int64_t{slice_length};
    const std::int64_t own =
        size / pair * slice_length + std::min<std::int64_t>(size % pair, slice_length);
    schedule.splits.insert(schedule.splits.end(), {{first, 2, own}, {first + 1, 2, size - own}});
    addend = {2 * addend.split, 2 * addend.split + 1};
  }
  schedule.tile = slice_length;
}

}  // namespace

std::string_view name(Merge merge) { return merge_names.at(static_cast<std::size_t>(merge)); }
std::string_view name(KOrder order) { return k_order_names.at(static_cast<std::size_t>(order)); }

Merge parse_merge(std::string_view text) {
  return static_cast<Merge>(detail::index_of_name("merge", merge_names, text));
}

KOrder parse_k_order(std::string_view text) {
  return static_cast<KOrder>(detail::index_of_name("order of K", k_order_names, text));
}

std::string_view name(Scheme scheme) {
  constexpr std::array names{"none", "serial", "pairwise", "contiguous"};
  return names.at(static_cast<std::size_t>(scheme));
}

Scheme detail::parse_scheme(std::string_view text) {
  for (const Scheme scheme : {Scheme::none, Scheme::serial, Scheme::pairwise, Scheme::contiguous}) {
    if (detail::lowercase(text) == name(scheme)) return scheme;
  }
  throw InvalidArgumentError(
      fmt::format("unknown split-K scheme {}; the schemes are serial, pairwise and contiguous",
                  detail::quote(text)));
}

SplitRequest parse_splitk(std::string_view text) {
  const std::string key = detail::lowercase(detail::trim(text));
  if (key == "auto") return SplitRule::automatic;
  if (key == "assume") return SplitRule::assume;
  if (key == "predict") return SplitRule::predict;
  std::vector<std::string_view> parts = detail::split(key, ',');
  const auto ends_in = [&](std::span<const std::string_view> names) {
    return parts.size() > 1 && std::ranges::count(names, parts.back()) != 0;
  };
  SplitK split;
  if (parts.size() == 4 || ends_in(k_order_names)) {
    split.k_order = parse_k_order(parts.back());
    parts.pop_back();
  }
  if (parts.size() == 3 || ends_in(merge_names)) {
    split.merge = parse_merge(parts.back());
    parts.pop_back();
  }
  const auto count = detail::parse_integer(parts[0]);
  if (!count || parts.size() > 2) {
    throw InvalidArgumentError(
        fmt::format("split-K {} is not auto, assume, predict, 1 or S,scheme (such as 4,contiguous)",
                    detail::quote(text)));
  }
  if (parts.size() == 2) split.scheme = detail::parse_scheme(parts[1]);
  detail::check_splitk(*count, split.scheme);
  split.count = static_cast<int>(*count);
  return detail::normalized(split);
}

std::string to_string(const SplitK& split) {
  std::string text = split.count == 1 ? "1" : fmt::format("{},{}", split.count, name(split.scheme));
  if (split.merge != Merge::wide) text += fmt::format(",{}", name(split.merge));
  if (split.k_order != KOrder::plain) text += fmt::format(",{}", name(split.k_order));
  return text;
}

void detail::check_splitk(std::int64_t count, Scheme scheme) {
  if (count < 1 || count > max_splits) {
    throw InvalidArgumentError(
        fmt::format("split-K has S = {}; it must be from 1 to {}", count, max_splits));
  }
  if (count > 1 && scheme == Scheme::none) {
    throw InvalidArgumentError(
        fmt::format("split-K with S = {} needs a scheme", count),
        {{"splitk", fmt::format("{},contiguous", count), "for hopper"},
         {"splitk", fmt::format("{},serial", count), "(or pairwise) for ada"}});
  }
}

int detail::tile_width(Format input, Scheme scheme) {
  return is_interleaved(scheme) || info(input).bytes > 1 ? 64 : 128;
}

Schedule detail::make_schedule(std::int64_t k, Format input, const SplitK& split, int chunk,
                               Format output, Format accumulator) {
  const bool interleaved = is_interleaved(split.scheme);
  Schedule schedule;
  schedule.tile = tile_width(input, split.scheme);
  schedule.chunk = chunk;
  schedule.remainder_tile = remainder_tiles.at(static_cast<std::size_t>(split.k_order));
  // CUTLASS splits at whole cache lines if it can, and otherwise at 16 bytes.
  if (schedule.remainder_tile != 0 && k % schedule.tile != 0) schedule.tile = 8;
  schedule.accumulator = accumulator;
  if (split.merge == Merge::narrow) schedule.addend_format = output;
  if (split.merge == Merge::in_place) schedule.total_format = output;

  const std::int64_t tile = schedule.tile;
  const std::int64_t run = divide_up(divide_up(k, tile), split.count);
  for (int s = 0; s < split.count; ++s) {
    if (interleaved) {
      const std::int64_t round = tile * split.count;
      const std::int64_t rest = std::clamp<std::int64_t>(k % round - s * tile, 0, tile);
      schedule.splits.push_back({s, split.count, k / round * tile + rest});
    } else {
      schedule.splits.push_back(
          {s * run, 1, std::clamp<std::int64_t>(k - s * run * tile, 0, run * tile)});
    }
    schedule.order.push_back({s, std::nullopt});
  }
  if (split.scheme == Scheme::pairwise) schedule.order = pairwise_order(split.count);
  if (split.k_order == KOrder::sliced) slice(schedule);
  return schedule;
}

std::int64_t detail::count_k_ranges(const Schedule& schedule, const Split& split) {
  const std::int64_t tiles = divide_up(split.size, schedule.tile);
  return split.tile_stride == 1 ? std::min<std::int64_t>(tiles, 1) : tiles;
}

std::array<std::int64_t, 2> detail::k_range(const Schedule& schedule, const Split& split,
                                            std::int64_t index) {
  const std::int64_t length = split.tile_stride == 1 ? split.size : schedule.tile;
  const std::int64_t begin = schedule.k_of(split, index * length);
  return {begin, begin + std::min(length, split.size - index * length)};
}

}  // namespace mmaemu
