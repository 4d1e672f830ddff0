#include "mmaemu/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "files/cells.h"
#include "files/codecs.h"
#include "mmaemu/error.h"
#include "splitk/container.h"
#include "splitk/predict.h"
#include "splitk/resolve.h"
#include "splitk/text_forms.h"
#include "support/strings.h"

namespace mmaemu {

struct detail::TableData {
  std::vector<std::byte> file;
  TableDescription description;
  Rows rows;
  std::vector<Setting> refuted;  ///< ascending
};

namespace {

bool splits_above(const Envelope& envelope, const detail::Rows& rows, const Setting& setting) {
  const auto cells = rows.cells_of(setting);
  for (std::size_t layer = 0; layer < cells.size(); ++layer) {
    if (cells[layer].grid == 0) continue;
    const detail::Grid& grid = rows.grid_of(cells[layer]);
    std::int64_t largest_m = 0;
    for (const detail::Run& run : rows.pattern_of(cells[layer])) {
      if (run.heuristic.splits > 1)
        largest_m = grid[std::min<std::size_t>(run.end, grid.size()) - 1];
    }
    if (largest_m == 0) continue;
    const auto bound = envelope.bound(setting.kind, rows.layers[layer].k);
    if (bound && largest_m * rows.layers[layer].n > *bound) return true;
  }
  return false;
}

std::uint32_t least_format_of(const TableDescription& description, const detail::Rows& rows) {
  using detail::needs_format_2;
  const auto has_new_bounds = [](const Envelope& envelope) {
    return std::ranges::any_of(envelope.bounds,
                               [](const auto& each) { return needs_format_2(each.first); });
  };
  const bool is_new =
      std::ranges::any_of(rows.settings, needs_format_2, &Setting::kind) ||
      std::ranges::any_of(description.verified, needs_format_2, &VerifiedSplit::kind) ||
      std::ranges::any_of(description.envelopes, has_new_bounds) ||
      std::ranges::any_of(description.profiles,
                          [](const Profile& each) { return !!each.mm_workspace; });
  return is_new ? 2 : 1;
}

std::vector<std::byte> file_of(const TableDescription& description,
                               std::span<const detail::Row> sorted) {
  using namespace detail;
  const Rows rows = pack_rows(sorted);
  const std::uint32_t version = least_format_of(description, rows);
  return pack_frame(
      join_contents({write_description(description, -1), encode_rows(rows, version), version}));
}

}  // namespace

std::string to_string(const CallKind& kind) {
  const char* mode = kind.fast ? ", fast" : ", slow";
  return fmt::format("{} x {} -> {}{}{}", name(kind.a), name(kind.b), name(kind.out),
                     is_fp8(kind.a) ? mode : "", kind.bias ? ", with a bias" : "");
}

std::string to_string(const Setting& setting) {
  return fmt::format("{}, {} of workspace", to_string(setting.kind),
                     detail::size_text(setting.workspace));
}

std::optional<std::int64_t> Envelope::bound(const CallKind& kind, std::int64_t k) const {
  const auto found = bounds.find(kind);
  const auto grid_k = std::ranges::lower_bound(k_grid, k);
  if (found == bounds.end() || k < k_min || grid_k == k_grid.end()) return std::nullopt;
  return found->second.at(grid_k - k_grid.begin());
}

SplitK TableDescription::split_of(const CallKind& kind, const Heuristic& heuristic) const {
  if (heuristic.splits <= 1) return {.k_order = heuristic.k_order};
  if (!is_fp8(kind.a))
    return {heuristic.splits, Scheme::contiguous, heuristic.merge, heuristic.k_order};
  const auto listed = schemes.find(heuristic.custom_option);
  return {heuristic.splits, listed != schemes.end() ? listed->second : other_scheme};
}

const Envelope* TableDescription::envelope(std::int64_t workspace) const {
  const auto found = std::ranges::find(envelopes, workspace, &Envelope::workspace);
  return found != envelopes.end() ? &*found : nullptr;
}

Table::Table(std::span<const std::byte> file) {
  const detail::Unpacked unpacked = detail::unpack_frame(file);
  const detail::TableParts parts = detail::split_contents(unpacked.contents);
  detail::TableData data{{file.begin(), file.end()},
                         detail::parse_description(parts.description),
                         detail::decode_rows(parts.rows, parts.version)};
  for (const Setting& setting : data.rows.settings) {
    const Envelope* envelope = data.description.envelope(setting.workspace);
    if (envelope && splits_above(*envelope, data.rows, setting)) data.refuted.push_back(setting);
  }
  data_ = std::make_shared<detail::TableData>(std::move(data));
}

const TableDescription& Table::description() const { return data_->description; }
std::span<const std::byte> Table::file() const { return data_->file; }
std::span<const Setting> Table::settings() const { return data_->rows.settings; }

std::optional<Heuristic> Table::find(const Shape& shape, const Setting& setting) const {
  return data_->rows.find(shape, setting);
}

std::optional<Prediction> Table::predict(const Shape& shape, const Setting& setting) const {
  return detail::Predictor(data_->description, data_->rows, setting)(shape);
}

bool Table::has_inputs_like(Format input) const {
  return std::ranges::any_of(settings(), [&](const Setting& each) {
    return info(each.kind.a).bytes == info(input).bytes;
  });
}

PredictionScore score_predictions(const Table& table) {
  return detail::score_of(table.data_->description, table.data_->rows);
}

bool Table::refutes_envelope(const Setting& setting) const {
  return std::ranges::binary_search(data_->refuted, setting);
}

Coverage Table::coverage(const Setting& setting) const {
  const detail::Rows& rows = data_->rows;
  const auto cells = rows.cells_of(setting);
  Coverage result;
  for (std::size_t layer = 0; layer < cells.size(); ++layer) {
    if (cells[layer].grid == 0) continue;
    const detail::Grid& grid = rows.grid_of(cells[layer]);
    const std::int64_t n = rows.layers[layer].n;
    const std::int64_t k = rows.layers[layer].k;
    auto& [total, split_rows, least, most] = result;
    if (total == 0) least = {grid.front(), n, k};
    least = {std::min<std::int64_t>(least.m, grid.front()), std::min(least.n, n), least.k};
    most = {std::max<std::int64_t>(most.m, grid.back()), std::max(most.n, n), k};
    total += std::ssize(grid);
    std::uint32_t begin = 0;
    for (const detail::Run& run : rows.pattern_of(cells[layer])) {
      if (run.heuristic.splits > 1)
        split_rows += std::min<std::size_t>(run.end, grid.size()) - begin;
      begin = run.end;
    }
  }
  return result;
}

void Table::for_each_row(const Setting& setting, const RowVisitor& visit, std::int64_t k_from,
                         std::int64_t k_to) const {
  const detail::Rows& rows = data_->rows;
  const auto cells = rows.cells_of(setting);
  for (std::size_t layer = 0; layer < cells.size(); ++layer) {
    const auto [k, n] = rows.layers[layer];
    if (cells[layer].grid == 0 || k < k_from || k > k_to) continue;
    const detail::Grid& grid = rows.grid_of(cells[layer]);
    auto run = rows.pattern_of(cells[layer]).begin();
    for (std::size_t place = 0; place < grid.size(); ++place) {
      if (place == run->end) ++run;
      visit({grid[place], n, k}, run->heuristic);
    }
  }
}

std::vector<std::byte> import_table(std::span<const std::byte> description,
                                    std::span<const std::byte> rows) {
  using namespace detail;
  check_description_size(description.size());
  // With its defaults filled in, it must still be within the limits.
  const TableDescription whole =
      parse_description(write_description(parse_description(plain_text(as_text(description))), -1));
  return file_of(whole, parse_rows(as_text(rows)));
}

Table detail::table_of(const TableDescription& description, std::vector<Row> rows) {
  std::ranges::sort(rows, {}, [](const Row& row) { return key_of(row); });
  return Table(file_of(description, rows));
}

void export_description(const Table& table, const ByteSink& sink) {
  detail::write_string(detail::write_description(table.description(), 2) + "\n", sink);
}

TableAudit audit(const Table& table) {
  constexpr std::size_t most_problems = 10;
  const TableDescription& description = table.description();
  TableAudit result;
  for (const Setting& setting : table.settings()) {
    const Envelope* envelope = description.envelope(setting.workspace);
    table.for_each_row(setting, [&](const Shape& shape, const Heuristic& heuristic) {
      ++result.rows;
      if (heuristic.splits == 1) return;
      ++result.split_rows;
      if (detail::doubt_about(description, setting.kind, shape.k, heuristic)) {
        ++result.unverified_split_rows;
      }
      const auto bound = envelope ? envelope->bound(setting.kind, shape.k) : std::nullopt;
      const bool refutes_envelope = bound && shape.m * shape.n > *bound;
      if ((refutes_envelope || (setting.workspace == 0 && is_fp8(setting.kind.a))) &&
          result.problems.size() < most_problems) {
        result.problems.push_back(fmt::format(
            "{} ({}) splits, {}", to_string(shape), to_string(setting),
            refutes_envelope ? fmt::format("though M*N is above the envelope's bound of {}", *bound)
                             : "though no call without workspace is split"));
      }
    });
  }
  return result;
}

std::string to_string(const Shape& shape) {
  return fmt::format("{} x {} x {}", shape.m, shape.n, shape.k);
}

}  // namespace mmaemu
