// Presets, profiles and tables.
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "bindings/operations.h"
#include "mmaemu/version.h"
#include "splitk/shipped.h"

namespace mmaemu {
namespace wasm {
namespace {

std::map<std::string, std::vector<std::byte>, std::less<>> supplied_files;
const auto own_catalog = std::make_shared<Catalog>();

}  // namespace

std::shared_ptr<const Catalog> catalog() { return own_catalog; }

Json describe_library(Call& /*call*/) {
  return {{"version", version()},
          {"formats", detail::to_json_list(formats())},
          {"presets", detail::to_json_list(presets())},
          {"recipes", detail::to_json_list(recipes())},
          {"options", detail::to_json_list(detail::call_options())},
          {"gpus", detail::gpus_json()}};
}

Json list_backends(Call& /*call*/) { return detail::to_json_list(backends()); }

Json describe_preset(Call& call) {
  call.accept({"preset"});
  return detail::to_json(parse_preset(preset_text(call)));
}

Json list_profiles(Call& /*call*/) { return detail::to_json_list(own_catalog->profiles()); }

Json list_tables(Call& /*call*/) {
  Json list = Json::array();
  for (const Table& table : own_catalog->tables()) list.push_back(detail::table_json(table));
  return list;
}

Json supply_table(Call& call) {
  call.accept({"id"});
  const std::string id = call.text("id");
  const Table table(bytes_of(call.tensor("bytes")));
  const TableDescription& description = table.description();
  const auto shipped = std::ranges::find(detail::shipped_tables, id, &detail::ShippedTable::id);
  if (shipped == detail::shipped_tables.end() || description.id != id ||
      !std::ranges::equal(description.profiles, shipped->profiles, {}, &Profile::name)) {
    throw InvalidArgumentError(fmt::format("it is another table, {}", description.id));
  }
  supplied_files.try_emplace(id, table.file().begin(), table.file().end());
  return {};
}

Json add_table(Call& call) {
  const Table table(bytes_of(call.tensor("bytes")));
  own_catalog->add(table);
  return detail::table_json(table);
}

}  // namespace wasm

// With this defined here, the linker leaves core's own definition and its bytes out of the module.
std::span<const std::byte> detail::shipped_file(std::string_view id) {
  const auto found = wasm::supplied_files.find(id);
  if (found == wasm::supplied_files.end()) throw wasm::TableNeeded{std::string(id)};
  return found->second;
}

}  // namespace mmaemu
