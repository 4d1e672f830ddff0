// Times loading the shipped tables beside zstd alone, and lookups beside a binary search of the
// same rows in one sorted array.
#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "mmaemu/table.h"
#include "splitk/container.h"
#include "splitk/rows.h"
#include "splitk/shipped.h"
#include "support/random.h"
#include "timing.h"

namespace mmaemu::bench {
namespace {

constexpr int rounds = 10;
constexpr std::size_t lookups = 200'000;

/// Gives the best time of each, from runs that alternate.
template <class Ours, class Yardstick>
std::pair<double, double> best_of(Ours ours, Yardstick yardstick) {
  std::pair best{1e9, 1e9};
  for (int round = 0; round < rounds; ++round) {
    best = {std::min(best.first, seconds_of(ours)), std::min(best.second, seconds_of(yardstick))};
  }
  return best;
}

std::pair<double, double> time_lookups(const Table& table) {
  std::vector<detail::Row> rows;
  for (const Setting& setting : table.settings()) {
    table.for_each_row(setting, [&](const Shape& shape, const Heuristic& heuristic) {
      rows.push_back({setting, shape, heuristic});
    });
  }
  detail::Random random(0);
  std::vector<detail::Row> wanted(lookups);
  for (detail::Row& row : wanted) row = rows[random.next() % rows.size()];

  const auto look_up_all = [&](auto find) {
    return [&wanted, find] {
      for (const detail::Row& row : wanted) {
        if (find(row) != row.heuristic) throw std::runtime_error("a lookup gave a wrong decision");
      }
    };
  };
  return best_of(
      look_up_all([&](const auto& row) { return table.find(row.shape, row.setting); }),
      look_up_all([&](const auto& row) {
        return std::ranges::lower_bound(rows, key_of(row), {}, detail::key_of)->heuristic;
      }));
}

void report(std::string_view id) {
  const auto file = detail::shipped_file(id);
  const double before = peak_mebibytes();
  const double first = seconds_of([&] { Table{file}; });
  const double growth = peak_mebibytes() - before;
  const auto [load, unpack] = best_of([&] { Table{file}; }, [&] { detail::unpack_frame(file); });
  const auto [lookup, search] = time_lookups(Table(file));
  fmt::print("{}: {} bytes\n", id, file.size());
  fmt::print("  first load {:.2f} ms and {:.1f} MiB; best {:.2f} ms, {:.1f} times zstd alone\n",
             1e3 * first, growth, 1e3 * load, load / unpack);
  fmt::print("  lookup of a random row {:.0f} ns, {:.2f} of a binary search's time\n",
             1e9 * lookup / lookups, lookup / search);
}

}  // namespace
}  // namespace mmaemu::bench

int main() {
  // A process for each, so that each has a first load and a peak of its own.
  for (const auto& table : mmaemu::detail::shipped_tables) {
    if (fork() == 0) {
      try {
        mmaemu::bench::report(table.id);
        return 0;
      } catch (const std::exception& error) {
        std::fprintf(stderr, "mmaemu_bench_tables: %s\n", error.what());
        return 1;
      }
    }
    int status = 0;
    if (wait(&status) < 0 || status != 0) return 1;
  }
  return 0;
}
