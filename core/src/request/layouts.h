// The names under which checkpoints keep what goes with a tensor. docs/checkpoints.md lists them.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "files/shards.h"

namespace mmaemu::detail {

enum class Role {
  scales,        ///< one, one for each row, or block scales
  saved_scales,  ///< one, or a vector that lies as its operand does in the product
  tensor_scale,  ///< beside block scales
  input_scale,
  positions,
  tables,
  marker,
  unrelated,  ///< belongs to the layer, but not to its product
};

/// How a tensor differs from the others in its role.
enum class Trait { none, tiles, divides };

struct Companion {
  std::string name;
  Role role;
  Trait trait;
};

/// What the names around a tensor say of it.
struct Family {
  std::vector<Companion> companions;   ///< at most one in each role but the last
  std::vector<std::string> strangers;  ///< of its layer, with no role that is known and free
  std::string layer;                   ///< L, for L.weight and its like
  std::string lacks;  ///< a part that other layers have, and that may be in a missing shard
  bool needs_scales = false;
  bool is_packed = false;       ///< bytes with a scale for each 16 are FP4
  bool has_block_axis = false;  ///< its last two axes are the blocks of K, and each one's bytes
  bool is_described = false;    ///< only the header says whether scales in bytes are swizzled

  /// Null if there is none.
  [[nodiscard]] const Companion* find(Role role) const;
};

/// Most layouts are for codes of up to 8 bits and for integers, which `is_narrow` says it holds.
Family family_of(const Shards& shards, const std::string& name, bool is_narrow);

}  // namespace mmaemu::detail
