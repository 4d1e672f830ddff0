#include "mmaemu/catalog.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "mmaemu/error.h"
#include "splitk/shipped.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

using detail::shipped_tables;

constexpr std::string_view workspace_mark = "-ws";

std::vector<Profile> profiles_without_table() {
  return {{"hopper-experimental", "hopper"}, {"b200-mma-sync-experimental", "b200_mma_sync"}};
}

Table shipped_table(std::size_t index) {
  static std::mutex mutex;
  static std::array<std::optional<Table>, shipped_tables.size()> unpacked;
  const std::scoped_lock lock(mutex);
  std::optional<Table>& table = unpacked.at(index);
  return table ? *table : table.emplace(detail::shipped_file(shipped_tables.at(index).id));
}

/// For a name that the Python package mmaemu once used.
std::optional<std::string> present_name(std::string_view name) {
  for (const std::string_view platform : {"hopper-h100pcie-", "ada-rtx4060-"}) {
    if (!name.starts_with(platform)) continue;
    const std::string_view preset = platform.substr(0, platform.find('-'));
    const std::string_view caller = name.substr(platform.size());
    if (caller == "torch") return std::string(preset);
    if (caller == "te" || caller == "ws0") return fmt::format("{}-{}", preset, caller);
  }
  return std::nullopt;
}

/// "hopper-ws0" gives "hopper" and 0; "hopper-te" gives itself and nothing.
std::pair<std::string_view, std::optional<std::int64_t>> split_name(std::string_view name) {
  const std::size_t mark = name.rfind(workspace_mark);
  if (mark == std::string_view::npos) return {name, std::nullopt};
  const auto bytes = detail::parse_integer(name.substr(mark + workspace_mark.size()));
  return {bytes ? name.substr(0, mark) : name, bytes};
}

std::string listed(const std::vector<std::string>& names) {
  return detail::join(names, std::identity{});
}

}  // namespace

bool Profile::matches(const Device& present) const {
  if (!device || device->name != present.name || device->sm_count != present.sm_count) return false;
  const auto ours = detail::split(device->cublaslt, '.');
  const auto theirs = detail::split(present.cublaslt, '.');
  const auto shared = std::min(std::ssize(ours), std::ssize(theirs));
  return shared >= 3 && std::equal(ours.begin(), ours.begin() + shared, theirs.begin());
}

void Catalog::add(const Table& table) {
  const TableDescription& description = table.description();
  if (std::ranges::count(table_ids(), description.id) != 0) {
    if (std::ranges::equal(this->table(description.id).file(), table.file())) return;
    throw InvalidArgumentError(fmt::format(
        "the table id {} is taken; import or record the table under another", description.id));
  }
  const std::vector<std::string> taken = profile_names();
  for (const Profile& profile : description.profiles) {
    if (std::ranges::count(taken, profile.name) != 0 ||
        std::ranges::count(taken, split_name(profile.name).first) != 0 ||
        present_name(profile.name) || profile.name == present_gpu) {
      throw InvalidArgumentError(fmt::format(
          "the profile name {} is taken; import or record the table under another", profile.name));
    }
  }
  added_.push_back(table);
}

Profile Catalog::profile(std::string_view name, std::optional<std::int64_t> workspace) const {
  const std::string key = detail::lowercase(detail::trim(name));
  if (auto found = find_profile(key)) {
    return workspace ? with_workspace(std::move(*found), *workspace) : *found;
  }
  if (const auto [base, bytes] = split_name(key); bytes) {
    if (auto found = find_profile(base)) {
      return with_workspace(std::move(*found), workspace.value_or(*bytes));
    }
  }
  if (const auto present = present_name(key)) {
    throw UnknownNameError(fmt::format("the profile {} is now called {}", key, *present),
                           {{"profile", *present, "instead"}});
  }
  std::vector<Remedy> remedies;
  if (std::ranges::count(presets(), key, &Preset::name) != 0) {
    remedies.push_back({"preset", key, "for the arithmetic alone"});
  } else if (std::ranges::count(gpus(), key, &Gpu::name) != 0) {
    remedies.push_back({"gpu", key, "for that GPU's arithmetic"});
  } else if (key.find("blackwell") != std::string::npos || key == "sm_120") {
    remedies.push_back({"preset", "blackwell_native", "for the arithmetic alone"});
  }
  throw UnknownNameError(fmt::format("unknown profile {}; the profiles are {}", detail::quote(name),
                                     listed(profile_names())),
                         remedies);
}

std::vector<Profile> Catalog::profiles() const {
  std::vector<Profile> all;
  for (const std::string& name : profile_names()) all.push_back(profile(name));
  return all;
}

LiveQuerySource Catalog::live_query_source() const {
  if (source_) return source_;
  return
      [](const Device&) -> LiveQuery { throw BackendUnavailableError("there is no GPU to ask"); };
}

Table Catalog::table(std::string_view id) const {
  for (std::size_t index = 0; index < shipped_tables.size(); ++index) {
    if (shipped_tables.at(index).id == id) return shipped_table(index);
  }
  for (const Table& table : added_) {
    if (table.description().id == id) return table;
  }
  if (id == present_gpu) {
    if (const LiveQuery query = live_query_source()({}); query.own_table) return query.own_table();
  }
  throw UnknownNameError(
      fmt::format("unknown table {}; the tables are {}", detail::quote(id), listed(table_ids())));
}

std::vector<Table> Catalog::tables() const {
  std::vector<Table> all;
  for (const std::string& id : table_ids()) all.push_back(table(id));
  return all;
}

std::vector<Table> Catalog::tables_of(std::string_view preset, Format input) const {
  std::vector<Table> found;
  for (const detail::ShippedTable& shipped : shipped_tables) {
    if (shipped.profiles[0] == preset && is_fp8(input)) found.push_back(table(shipped.id));
  }
  for (const Table& table : added_) {
    if (table.description().preset == preset && table.has_inputs_like(input))
      found.push_back(table);
  }
  return found;
}

std::vector<std::string> Catalog::table_ids() const {
  std::vector<std::string> ids;
  ids.reserve(shipped_tables.size() + added_.size());
  for (const detail::ShippedTable& shipped : shipped_tables) ids.emplace_back(shipped.id);
  for (const Table& table : added_) ids.push_back(table.description().id);
  return ids;
}

std::vector<std::string> Catalog::profile_names() const {
  std::vector<std::string> names;
  for (const detail::ShippedTable& shipped : shipped_tables) {
    names.insert(names.end(), shipped.profiles.begin(), shipped.profiles.end());
  }
  for (const Profile& profile : profiles_without_table()) names.push_back(profile.name);
  for (const Table& table : added_) {
    for (const Profile& profile : table.description().profiles) names.push_back(profile.name);
  }
  return names;
}

std::optional<Profile> Catalog::find_profile(std::string_view name) const {
  std::vector<Table> candidates = added_;
  if (name == present_gpu) candidates = {table(present_gpu)};
  for (const detail::ShippedTable& shipped : shipped_tables) {
    if (std::ranges::count(shipped.profiles, name) != 0) candidates = {table(shipped.id)};
  }
  for (const Table& table : candidates) {
    for (const Profile& profile : table.description().profiles) {
      if (profile.name == name) return profile;
    }
  }
  for (const Profile& profile : profiles_without_table()) {
    if (profile.name == name) return profile;
  }
  return std::nullopt;
}

Profile Catalog::with_workspace(Profile profile, std::int64_t workspace) const {
  if (workspace < 0 || workspace > max_workspace) {
    throw InvalidArgumentError(
        fmt::format("the workspace is {} bytes; it must be from 0 to 2^40", workspace));
  }
  if (profile.table_id.empty()) {
    throw InvalidArgumentError(
        fmt::format("{} has no table, so it takes no workspace", profile.name),
        {{"splitk", "1", "to run unsplit"}});
  }
  profile.mm_workspace.reset();
  if (profile.workspace == workspace) return profile;
  const Table own_table = table(profile.table_id);
  for (const Profile& sibling : own_table.description().profiles) {
    if (sibling.workspace == workspace && sibling.caller == profile.caller &&
        sibling.alignment == profile.alignment && !sibling.mm_workspace) {
      return sibling;
    }
  }
  profile.name = fmt::format("{}{}{}", split_name(profile.name).first, workspace_mark, workspace);
  profile.workspace = workspace;
  profile.split_maturity = Maturity::experimental;
  return profile;
}

}  // namespace mmaemu
