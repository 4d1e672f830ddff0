// Rows as a sequence of LEB128 numbers. docs/tables.md gives the layout, which is released.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

#include "mmaemu/error.h"
#include "splitk/rows.h"

namespace mmaemu::detail {
namespace {

constexpr std::array format_codes{Format::e4m3, Format::e5m2, Format::fp16, Format::bf16,
                                  Format::fp32};

class Writer {
 public:
  void number(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
  }
  std::string bytes() && { return std::move(bytes_); }

 private:
  std::string bytes_;
};

[[noreturn]] void fail(std::string_view cause) {
  throw InvalidArgumentError(fmt::format("the table is damaged: {}", cause));
}

class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  std::int64_t number(const char* what, std::int64_t least, std::int64_t most) {
    std::int64_t value = 0;
    for (int shift = 0; shift < 56; shift += 7) {
      if (rest_.empty()) fail("its rows end early");
      const auto byte = static_cast<unsigned char>(rest_.front());
      rest_.remove_prefix(1);
      value |= std::int64_t{byte & 0x7F} << shift;
      if (byte >= 0x80) continue;
      if (value >= least && value <= most) return value;
      break;
    }
    fail(fmt::format("{} is out of range", what));
  }

  /// Of items that are still to come, and take a byte or more each.
  std::int64_t count(const char* what, std::int64_t least = 0) {
    return number(what, least, std::min<std::int64_t>(left(), max_table_rows));
  }

  /// A value above `last`, stored as the difference.
  std::int32_t next_size(const char* what, std::int32_t last, int least_step = 1) {
    return static_cast<std::int32_t>(last + number(what, least_step, max_dimension - last));
  }

  [[nodiscard]] std::int64_t left() const { return std::ssize(rest_); }

 private:
  std::string_view rest_;
};

std::vector<Setting> read_settings(Reader& in, bool is_format_2) {
  const int last_input = is_format_2 ? 3 : 1;
  std::vector<Setting> settings;
  for (std::int64_t left = in.count("the number of settings"); left > 0; --left) {
    const Setting setting{in.number("a workspace", 0, max_workspace),
                          {format_codes.at(in.number("A's format", 0, last_input)),
                           format_codes.at(in.number("B's format", 0, last_input)),
                           format_codes.at(in.number("an output format", 0, 4)),
                           in.number("a mode of accumulation", 0, 1) == 1,
                           is_format_2 && in.number("a bias", 0, 1) == 1}};
    if (const char* misfit = misfit_of(setting.kind)) fail(misfit);
    if (!settings.empty() && setting <= settings.back()) fail("its settings are out of order");
    settings.push_back(setting);
  }
  return settings;
}

std::vector<Layer> read_layers(Reader& in) {
  std::vector<Layer> layers;
  Layer last{0, 0};
  for (std::int64_t left = in.count("the number of layers"); left > 0; --left) {
    const std::int32_t k = in.next_size("a K", last.k, layers.empty() ? 1 : 0);
    last = {k, in.next_size("an N", k == last.k ? last.n : 0)};
    layers.push_back(last);
  }
  return layers;
}

/// Every stored M and every run serves a row, so the limit on rows bounds their memory too.
class Budget {
 public:
  void spend(std::int64_t rows) {
    left_ -= rows;
    if (left_ >= 0) return;
    throw InvalidArgumentError(fmt::format("the table has more than {} rows", max_table_rows));
  }

 private:
  std::int64_t left_ = max_table_rows;
};

std::vector<Grid> read_grids(Reader& in) {
  std::vector<Grid> grids;
  Budget budget;
  for (std::int64_t left = in.count("the number of grids"); left > 0; --left) {
    const std::int64_t length = in.count("a grid's length", 1);
    budget.spend(length);
    std::int32_t last = 0;
    for (std::int32_t& m : grids.emplace_back(length)) m = last = in.next_size("an M", last);
  }
  return grids;
}

std::vector<Pattern> read_patterns(Reader& in, bool is_format_2) {
  std::vector<Pattern> patterns;
  Budget budget;
  for (std::int64_t left = in.count("the number of patterns"); left > 0; --left) {
    Pattern& pattern = patterns.emplace_back();
    for (std::uint32_t end = 0; end != Run::to_the_last;) {
      budget.spend(1);
      Heuristic heuristic{static_cast<int>(in.number("an S", 1, max_splits))};
      if (heuristic.splits > 1) {
        heuristic.custom_option = in.number("a customOption", 0, max_custom_option);
        if (is_format_2) heuristic.merge = static_cast<Merge>(in.number("a merge", 0, 2));
      }
      if (is_format_2) heuristic.k_order = static_cast<KOrder>(in.number("an order of K", 0, 4));
      const std::int64_t length = in.number("a run's length", 0, max_table_rows - end);
      end = length == 0 ? Run::to_the_last : end + length;
      pattern.push_back({end, heuristic});
    }
  }
  return patterns;
}

/// A number from 1 is stored as one more, but as 1 on its first use, which is in order. 0 stays 0.
class References {
 public:
  void write(Writer& out, std::uint32_t number) {
    out.number(number > used_ ? 1 : number + (number == 0 ? 0 : 1));
    used_ = std::max(used_, number);
  }

  std::uint32_t read(Reader& in, int least, std::size_t items) {
    const std::int64_t code = in.number("a reference", least, used_ + 1);
    if (code != 1) return code == 0 ? 0 : code - 1;
    if (used_ == items) fail("a reference is out of range");
    return ++used_;
  }

 private:
  std::uint32_t used_ = 0;
};

void check_answers_fit(const Rows& rows) {
  for (const Setting& setting : rows.settings) {
    for (const Cell& cell : rows.cells_of(setting)) {
      if (cell.grid == 0) continue;
      for (const Run& run : rows.pattern_of(cell)) {
        if (const char* misfit = misfit_of(setting.kind, run.heuristic)) fail(misfit);
      }
    }
  }
}

std::vector<Cell> read_cells(Reader& in, const Rows& rows) {
  const std::int64_t count = std::int64_t{std::ssize(rows.settings)} * std::ssize(rows.layers);
  if (count > std::min(in.left(), max_table_rows)) fail("its rows end early");
  std::vector<Cell> cells(count);
  References grids;
  for (Cell& cell : cells) cell.grid = grids.read(in, 0, rows.grids.size());
  References patterns;
  Budget budget;
  for (Cell& cell : cells) {
    if (cell.grid == 0) continue;
    cell.pattern = patterns.read(in, 1, rows.patterns.size());
    const Pattern& runs = rows.pattern_of(cell);
    const Grid& grid = rows.grid_of(cell);
    if (runs.size() > 1 && runs[runs.size() - 2].end >= grid.size()) {
      fail("a pattern is longer than its grid");
    }
    budget.spend(std::ssize(grid));
  }
  return cells;
}

}  // namespace

std::string encode_rows(const Rows& rows, std::uint32_t version) {
  const bool is_format_2 = version >= 2;
  Writer out;
  out.number(rows.settings.size());
  for (const auto& [workspace, kind] : rows.settings) {
    out.number(workspace);
    for (const Format format : {kind.a, kind.b, kind.out}) {
      out.number(std::ranges::find(format_codes, format) - format_codes.begin());
    }
    out.number(kind.fast ? 1 : 0);
    if (is_format_2) out.number(kind.bias ? 1 : 0);
  }

  out.number(rows.layers.size());
  Layer last{0, 0};
  for (const Layer& layer : rows.layers) {
    out.number(layer.k - last.k);
    out.number(layer.n - (layer.k == last.k ? last.n : 0));
    last = layer;
  }

  out.number(rows.grids.size());
  for (const Grid& grid : rows.grids) {
    out.number(grid.size());
    std::int32_t last_m = 0;
    for (const std::int32_t m : grid) out.number(m - std::exchange(last_m, m));
  }

  out.number(rows.patterns.size());
  for (const Pattern& pattern : rows.patterns) {
    std::uint32_t begin = 0;
    for (const auto& [end, heuristic] : pattern) {
      out.number(heuristic.splits);
      if (heuristic.splits > 1) out.number(heuristic.custom_option);
      if (is_format_2 && heuristic.splits > 1) out.number(static_cast<int>(heuristic.merge));
      if (is_format_2) out.number(static_cast<int>(heuristic.k_order));
      out.number(end == Run::to_the_last ? 0 : end - std::exchange(begin, end));
    }
  }

  References grids;
  for (const Cell& cell : rows.cells) grids.write(out, cell.grid);
  References patterns;
  for (const Cell& cell : rows.cells) {
    if (cell.grid != 0) patterns.write(out, cell.pattern);
  }
  return std::move(out).bytes();
}

Rows decode_rows(std::string_view bytes, std::uint32_t version) {
  const bool is_format_2 = version >= 2;
  Reader in(bytes);
  Rows rows;
  rows.settings = read_settings(in, is_format_2);
  rows.layers = read_layers(in);
  rows.grids = read_grids(in);
  rows.patterns = read_patterns(in, is_format_2);
  rows.cells = read_cells(in, rows);
  if (is_format_2) check_answers_fit(rows);
  if (in.left() != 0) fail("there are bytes after its rows");
  return rows;
}

}  // namespace mmaemu::detail
