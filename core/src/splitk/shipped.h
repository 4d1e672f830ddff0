// The tables under tables/, which are of FP8 calls.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>

namespace mmaemu::detail {

struct ShippedTable {
  std::string_view id;
  /// So that finding a profile unpacks no other table. A test holds them against the files. The
  /// first is named after the table's preset.
  std::array<std::string_view, 3> profiles;
};

inline constexpr std::array<ShippedTable, 2> shipped_tables{{
    {"heur_h100pcie_lt12.8.3.14", {"hopper", "hopper-te", "hopper-ws0"}},
    {"heur_rtx4060_lt12.8.3.14", {"ada", "ada-te", "ada-ws0"}},
}};

/// The bytes of tables/ID.zst. The build generates its definition from shipped_files.cpp.in.
std::span<const std::byte> shipped_file(std::string_view id);

}  // namespace mmaemu::detail
