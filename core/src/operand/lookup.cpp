// Lookup-table B. A table is fitted by Lloyd's method, on the histogram of its 512 weights.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "mmaemu/error.h"
#include "numerics/float_mode.h"
#include "numerics/matrices.h"
#include "operand/compressed_elements.h"
#include "support/memory.h"

namespace mmaemu {
namespace {

/// Finite e4m3 values have the ranks 0 to 252, in rising order, with one zero.
constexpr int zero_rank = 0x7E;
using Histogram = std::array<int, 2 * zero_rank + 1>;
using RankTable = std::array<int, lookup_table_size>;

int rank_of_code(std::uint32_t code) {
  const auto magnitude = static_cast<int>(code & 0x7F);
  return zero_rank + (code < 0x80 ? magnitude : -magnitude);
}

std::uint32_t code_of_rank(int rank) {
  return rank < zero_rank ? 0x80 + zero_rank - rank : rank - zero_rank;
}

double value_of_rank(int rank) {
  static const auto values = [] {
    std::array<double, Histogram().size()> all{};
    for (int each = 0; each < std::ssize(all); ++each)
      all[each] = decode(code_of_rank(each), Format::e4m3);
    return all;
  }();
  return values[rank];
}

int nearest_entry(const RankTable& table, int rank) {
  const auto distance = [&](int entry) {
    return std::abs(value_of_rank(entry) - value_of_rank(rank));
  };
  return static_cast<int>(std::ranges::min_element(table, {}, distance) - table.begin());
}

RankTable fit_table(const Histogram& counts) {
  std::vector<int> ranks;
  for (int rank = 0; rank < std::ssize(counts); ++rank) {
    if (counts[rank] > 0) ranks.push_back(rank);
  }
  // Each entry starts where the most error is left, so eight values or fewer get one each.
  RankTable table;
  table.fill(ranks[ranks.size() / 2]);
  for (std::size_t entry = 1; entry < table.size(); ++entry) {
    table[entry] = std::ranges::max(ranks, {}, [&](int rank) {
      const double error = value_of_rank(rank) - value_of_rank(table[nearest_entry(table, rank)]);
      return counts[rank] * error * error;
    });
  }
  for (int round = 0; round < 16; ++round) {
    std::array<double, lookup_table_size> sums{};
    RankTable members{};
    for (const int rank : ranks) {
      const int entry = nearest_entry(table, rank);
      sums[entry] += counts[rank] * value_of_rank(rank);
      members[entry] += counts[rank];
    }
    const RankTable before = table;
    for (std::size_t entry = 0; entry < table.size(); ++entry) {
      if (members[entry] > 0)
        table[entry] = rank_of_code(encode(sums[entry] / members[entry], Format::e4m3));
    }
    if (table == before) break;
  }
  return table;
}

/// Writes the table that starts at [first, k], and the indices that it serves.
void pack_tile(const Matrix& b, std::int64_t first, std::int64_t k, std::byte* indices,
               std::byte* codes) {
  const std::int64_t end = std::min<std::int64_t>(first + lookup_table_lines, b.rows);
  Histogram counts{};
  for (std::int64_t n = first; n < end; ++n) {
    for (std::int64_t i = k; i < k + lookup_table_depth; ++i) {
      const std::uint32_t code = b.code(n, i);
      if ((code & 0x7F) == 0x7F) {
        throw InvalidArgumentError(
            fmt::format("B has a NaN at n = {}, k = {}, so no table can be fitted", n, i));
      }
      ++counts[rank_of_code(code)];
    }
  }
  const RankTable table = fit_table(counts);
  for (const int rank : table) *codes++ = static_cast<std::byte>(code_of_rank(rank));
  Histogram entries{};
  for (int rank = 0; rank < std::ssize(counts); ++rank) {
    if (counts[rank] > 0) entries[rank] = nearest_entry(table, rank);
  }
  for (std::int64_t n = first; n < end; ++n) {
    for (std::int64_t i = k; i < k + lookup_table_depth; i += 8) {
      std::uint32_t word = 0;
      for (int place = 0; place < 8; ++place)
        word |= entries[rank_of_code(b.code(n, i + place))] << (3 * place);
      std::memcpy(indices + (n * b.columns + i) / 8 * 3, &word, 3);
    }
  }
}

}  // namespace

LookupMatrix pack_lookup(const Matrix& b) {
  if (b.format != Format::e4m3) {
    throw InvalidArgumentError(
        fmt::format("a lookup table holds e4m3, and B is {}", name(b.format)),
        {{"quantize", "", "to convert it first"}});
  }
  detail::check_compressible(b.columns, false, true);
  const detail::DefaultFloatMode float_mode;
  const auto indices = detail::allocate_matrix(byte_format, b.rows, b.columns / 8 * 3);
  const auto tables =
      detail::allocate_matrix(Format::e4m3, detail::divide_up(b.rows, lookup_table_lines),
                              b.columns / lookup_table_depth * lookup_table_size);
  std::byte* table = tables.data;
  for (std::int64_t first = 0; first < b.rows && b.columns > 0; first += lookup_table_lines) {
    for (std::int64_t k = 0; k < b.columns; k += lookup_table_depth, table += lookup_table_size) {
      pack_tile(b, first, k, indices.data, table);
      detail::InterruptionScope::check();
    }
  }
  return {indices.matrix, tables.matrix};
}

void detail::check_shape_of_tables(const Matrix& tables, std::int64_t n, std::int64_t k) {
  check_matrix("B's tables", tables, Format::e4m3, "e4m3 [N/8, K/8]",
               divide_up(n, lookup_table_lines), k / lookup_table_depth * lookup_table_size);
}

Matrix decode_lookup(const LookupMatrix& b) {
  constexpr int bytes_for_table = lookup_table_depth / 8 * 3;
  if (info(b.indices.format).bytes != 1 || b.indices.columns % bytes_for_table != 0) {
    throw InvalidArgumentError(
        fmt::format("B's indices must be {} bytes for each 64 of K, not {} in a row",
                    bytes_for_table, b.indices.columns));
  }
  const std::int64_t depth = b.indices.columns / 3 * 8;
  detail::check_shape_of_tables(b.tables, b.indices.rows, depth);
  return detail::build_matrix(Format::e4m3, b.indices.rows, depth,
                              [&](std::int64_t n, std::int64_t k) {
                                return detail::lookup_code(b.indices, b.tables, n, k);
                              });
}

}  // namespace mmaemu
