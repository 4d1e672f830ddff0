// A second model of FlashAttention's forward pass, one query at a time. It was written from the
// specification without reading the library, so that the two do not share a mistake.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "support/wide_model.h"

namespace model {

/// The rows [c0, c1, c2] of ex2, lg2, rcp and rsq, by those names.
using Parabolas = std::map<std::string, std::vector<std::array<std::int64_t, 3>>>;

/// ex2, lg2, rcp, rsq, exp2f, expf or logf, in fp32 codes. logf needs a positive normal x.
std::uint32_t special(const Parabolas& rows, const std::string& name, std::uint32_t x);

struct Attention {
  std::string build;   ///< torch, fa2, fa3 or fa3-vllm
  std::string preset;  ///< for unit_of
  std::string format;  ///< bf16, fp16 or e4m3
  int queries, keys, size;
  /// How far a query sees from its own key, or -1 for no limit. The last query owns the last key.
  int left = -1, right = -1;
  float scale;
  int key_block;
  int splits = 1;
  float q_descale = 1, k_descale = 1, v_descale = 1;  ///< e4m3 only
};

struct AttentionRow {
  Codes out;  ///< in the input's format, but bf16 for e4m3
  std::uint32_t lse;
};

/// q is [size]; k and v are [keys * size]. tile_first and tile_last bound the query's tile, which
/// may end past the last query. Only fa3 and fa3-vllm depend on them.
AttentionRow attend(const Parabolas& rows, const Attention& call, int query, const Codes& q,
                    const Codes& k, const Codes& v, int tile_first, int tile_last);

/// For each build's newest version. `capability` is 80, 86 and so on, `split` means more than one,
/// and `rows_in_group` is queries times group size. A causal window counts only as a window.
int key_block_of(const std::string& build, const std::string& format, int size, int capability,
                 bool causal, bool windowed, bool paged, bool split, int rows_in_group);

/// How many splits fa2 and torch choose.
int splits_of(int batch, int heads, int kv_heads, int queries, int keys, int size, bool windowed,
              int sms);

}  // namespace model
