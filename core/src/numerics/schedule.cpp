#include <fmt/format.h>

#include <algorithm>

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

bool is_interleaved(Scheme scheme) {
  return scheme == Scheme::serial || scheme == Scheme::pairwise;
}

}  // namespace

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
  const auto parts = detail::split(text, ',');
  const auto count = detail::parse_integer(parts[0]);
  if (!count || parts.size() > 2) {
    throw InvalidArgumentError(
        fmt::format("split-K {} is not auto, assume, 1 or S,scheme (such as 4,contiguous)",
                    detail::quote(text)));
  }
  const Scheme scheme = parts.size() == 2 ? detail::parse_scheme(parts[1]) : Scheme::none;
  detail::check_splitk(*count, scheme);
  return *count == 1 ? SplitK{} : SplitK{static_cast<int>(*count), scheme};
}

std::string to_string(const SplitK& split) {
  return split.count == 1 ? "1" : fmt::format("{},{}", split.count, name(split.scheme));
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

Schedule detail::make_schedule(std::int64_t k, Format input, const SplitK& split, int chunk) {
  const bool interleaved = is_interleaved(split.scheme);
  Schedule schedule;
  schedule.tile = tile_width(input, split.scheme);
  schedule.chunk = chunk;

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
