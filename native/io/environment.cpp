#include "mmaemu/environment.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <mutex>

#include "cublaslt/live_query.h"
#include "io/location.h"
#include "io/machine.h"
#include "mmaemu/io.h"
#include "request/options.h"
#include "support/naming.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

namespace fs = std::filesystem;

constexpr const char* table_path = "MMAEMU_TABLE_PATH";

std::vector<std::string> tables_in(const fs::path& folder) {
  std::vector<std::string> files;
  try {
    if (fs::is_regular_file(folder)) return {folder};
    for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
      const std::string name = detail::lowercase(entry.path().filename().string());
      if (name.ends_with(".zst") && !name.starts_with('.')) files.push_back(entry.path());
    }
  } catch (const fs::filesystem_error& error) {
    throw InvalidArgumentError(fmt::format("{}: cannot list {}: {}", table_path,
                                           detail::quote(folder.string()), error.code().message()));
  }
  std::ranges::sort(files);
  return files;
}

Catalog read_user_tables() {
  Catalog catalog;
  for (const std::string& file : user_table_files()) {
    detail::naming(table_path, [&] {
      const Table table = load_table(file);
      detail::naming(file, [&] { catalog.add(table); });
    });
  }
  return catalog;
}

template <class Options>
void apply_profile(Options& options, int device) {
  if (!options.preset.empty()) return;
  if (!options.catalog) options.catalog = user_catalog(device);
  if (!options.profile.empty() || !options.gpu.empty()) return;
  const char* variable = detail::find_option("profile")->variable;
  options.profile = detail::variable(variable);
  if (options.profile.empty()) return;
  detail::naming(variable, [&] { return options.catalog->profile(options.profile); });
}

}  // namespace

std::vector<std::string> user_table_files() {
  const std::string folders = detail::variable(table_path);
  std::vector<std::string> files;
  for (const std::string_view folder : detail::split(folders, ':')) {
    if (!folder.empty()) std::ranges::move(tables_in(folder), std::back_inserter(files));
  }
  return files;
}

std::shared_ptr<const Catalog> user_catalog(int device) {
  static std::mutex mutex;
  static std::string read_from;
  static Catalog tables;
  static std::map<int, std::shared_ptr<const Catalog>> by_device;
  const std::scoped_lock lock(mutex);
  if (const std::string folders = detail::variable(table_path); folders != read_from) {
    tables = read_user_tables();
    read_from = folders;
    by_device.clear();
  }
  std::shared_ptr<const Catalog>& kept = by_device[device];
  if (kept) return kept;
  const auto catalog = std::make_shared<Catalog>(tables);
  catalog->set_live_query_source(
      [device](const Device& wanted) { return cuda::present_query(wanted, device); });
  return kept = catalog;
}

GemmOptions with_environment(GemmOptions options, int device) {
  apply_profile(options, device);
  if (!options.strict)
    options.strict = detail::is_switched_on(detail::find_option("strict")->variable);
  return options;
}

DotOptions with_environment(DotOptions options) {
  apply_profile(options, 0);
  return options;
}

}  // namespace mmaemu
