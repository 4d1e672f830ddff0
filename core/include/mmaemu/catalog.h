// The platforms that planning can choose from, and its link to a present GPU.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "mmaemu/table.h"

namespace mmaemu {

/// The profile, and the table, that are made at run time from the present GPU.
inline constexpr std::string_view present_gpu = "this-gpu";

/// Asks cuBLASLt on the present GPU.
struct LiveQuery {
  Device device;
  /// Nothing if the query fails. It throws UnsupportedFeatureError for a kernel that is not
  /// modelled. A negative number of splits is stream-K.
  std::function<std::optional<Heuristic>(const Shape&, const Setting&, int alignment)> ask;
  /// Gives a table with no rows, which defines the profile "this-gpu", or throws why there is none.
  std::function<Table()> own_table;
};

/// Finds the present GPU, which is slow, or throws BackendUnavailableError. Of a GPU that is not
/// the one that is wanted, the SM count and the version of cuBLASLt may be left out.
using LiveQuerySource = std::function<LiveQuery(const Device& wanted)>;

/// Starts with the shipped tables, which are unpacked on first use. Threads may share a const one.
class Catalog {
 public:
  /// Adds a table's profiles. Throws InvalidArgumentError if its id or one of their names is
  /// taken, unless by the very same table.
  void add(const Table& table);
  /// It is called whenever no table answers, and not before.
  void set_live_query_source(LiveQuerySource source) { source_ = std::move(source); }

  /// Another workspace gives a derived profile, such as "hopper-ws4194304", whose name is also
  /// accepted. Throws UnknownNameError, and BackendUnavailableError for "this-gpu" with no GPU.
  [[nodiscard]] Profile profile(std::string_view name,
                                std::optional<std::int64_t> workspace = std::nullopt) const;
  [[nodiscard]] std::vector<Profile> profiles() const;

  /// Throws UnknownNameError.
  [[nodiscard]] Table table(std::string_view id) const;
  [[nodiscard]] std::vector<Table> tables() const;
  /// Those of one generation of GPUs with operands as wide as `input`, the shipped one first.
  [[nodiscard]] std::vector<Table> tables_of(std::string_view preset,
                                             Format input = Format::e4m3) const;

  /// With none set, it gives one that finds no GPU.
  [[nodiscard]] LiveQuerySource live_query_source() const;

 private:
  [[nodiscard]] std::vector<std::string> table_ids() const;
  [[nodiscard]] std::vector<std::string> profile_names() const;
  [[nodiscard]] std::optional<Profile> find_profile(std::string_view name) const;
  [[nodiscard]] Profile with_workspace(Profile profile, std::int64_t workspace) const;

  std::vector<Table> added_;
  LiveQuerySource source_;
};

}  // namespace mmaemu
