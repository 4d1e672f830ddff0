// FlashAttention's forward pass, bit for bit. See docs/attention.md.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mmaemu/gemm.h"

namespace mmaemu {

inline constexpr int max_head_size = 256;
inline constexpr int max_key_block = 4096;

/// The builds of FlashAttention, which round differently.
enum class AttentionKernel { torch, fa2, fa3, fa3_vllm };

std::string_view name(AttentionKernel kernel);
/// Throws UnknownNameError.
AttentionKernel parse_attention_kernel(std::string_view text);

/// Q is [batch, heads, queries, size], and K and V are [batch, kv_heads, keys, size].
struct AttentionProblem {
  std::int64_t heads = 1;
  std::int64_t queries = 0;
  std::int64_t keys = 0;
  std::int64_t size = 0;
  Format format = Format::bf16;
  std::int64_t kv_heads = heads;
  std::int64_t batch = 1;

  /// The heads of Q that share one of K and V.
  [[nodiscard]] std::int64_t group() const { return heads / kv_heads; }
  /// Of Q and of the output, whose leading axes are folded.
  [[nodiscard]] std::int64_t rows() const { return batch * heads * queries; }
  [[nodiscard]] Format out_format() const { return is_fp8(format) ? Format::bf16 : format; }
};

/// How many keys a query sees on each side of its own, or -1 for all. The last query's own key is
/// the last.
struct KeyWindow {
  std::int64_t left = -1;
  std::int64_t right = -1;

  bool operator==(const KeyWindow&) const = default;
};

/// At most one of gpu, preset and profile is given. With none, the preset is "hopper".
struct AttentionOptions {
  std::string gpu;
  std::string preset;
  std::string profile;                    ///< for its GPU
  std::optional<AttentionKernel> kernel;  ///< by default torch
  bool causal = false;
  KeyWindow window;
  std::optional<float> scale;  ///< by default 1 / sqrt(size)
  bool paged = false;          ///< K and V lie in small pages, as in vLLM
  /// In place of the build's own choices.
  std::optional<int> key_block;
  std::optional<int> splits;
  std::optional<int> sms;  ///< in place of the GPU's count of SMs, which chooses the splits
  bool strict = false;     ///< refuse where S = 1 would be assumed, and could be wrong
  std::shared_ptr<const Catalog> catalog;
};

/// Everything that decides the bits of attention, and nothing else.
class AttentionPlan {
 public:
  [[nodiscard]] const AttentionProblem& problem() const { return problem_; }
  [[nodiscard]] const Unit& unit() const { return unit_; }
  [[nodiscard]] AttentionKernel kernel() const { return kernel_; }
  /// A causal mask is part of it.
  [[nodiscard]] const KeyWindow& window() const { return window_; }
  [[nodiscard]] float scale() const { return scale_; }
  [[nodiscard]] int key_block() const { return key_block_; }
  [[nodiscard]] int splits() const { return splits_; }
  /// The rows that take the same blocks of keys. They are counted within one head of K and V, by
  /// query and then by head.
  [[nodiscard]] std::int64_t tile_rows() const { return tile_rows_; }

  /// For so many heads of K and V with their groups of Q's, counted through the batch. They get the
  /// bits that they have in the whole.
  [[nodiscard]] AttentionPlan part(std::int64_t kv_heads) const;

 private:
  friend class AttentionPlanner;
  AttentionPlan() = default;

  AttentionProblem problem_;
  Unit unit_;
  AttentionKernel kernel_ = AttentionKernel::torch;
  KeyWindow window_;
  float scale_ = 1;
  int key_block_ = 0;
  int splits_ = 1;
  std::int64_t tile_rows_ = 0;
};

/// Where the count of splits comes from: an option, the build's rule, or nothing but S = 1.
enum class SplitsSource { given, rule, assumed };

std::string_view name(SplitsSource source);

/// A plan, with where it came from and how far it can be trusted.
struct PlannedAttention {
  AttentionPlan plan;
  std::string preset;
  std::optional<int> sms;
  SplitsSource splits_source;
  Maturity maturity;
  std::string evidence;
  std::vector<Warning> warnings;
  std::vector<std::string> notes;
};

/// Throws InvalidArgumentError, UnsupportedFeatureError or SplitKUnknownError.
PlannedAttention plan_attention(const AttentionProblem& problem, const AttentionOptions& options);

/// The contexts, of so many tokens, in which each of two kinds of call cuts its keys in one way.
struct ContextRange {
  std::int64_t from;
  std::int64_t to;
  int decoding;  ///< the splits for the last token alone
  int prefill;   ///< for all of them at once
  int decoding_key_block;
  int prefill_key_block;
  bool differ;  ///< the last token's keys are cut in other places
};

inline constexpr std::int64_t max_swept_context = 1 << 20;

/// Up to the problem's keys, or max_swept_context.
std::vector<ContextRange> splits_by_context(const AttentionProblem& problem,
                                            const AttentionOptions& options);

/// Each matrix has the head size as its columns, and its other axes folded into its rows.
struct AttentionOperands {
  Matrix q;
  Matrix k;
  Matrix v;
  /// For FP8. Each is empty for 1, or has one value, kv_heads, or batch * kv_heads.
  std::vector<float> q_descale;
  std::vector<float> k_descale;
  std::vector<float> v_descale;
};

/// Is added to the scaled scores, as torch's attn_mask is, and -Inf hides a key. A GPU then runs
/// another kernel, for which this stands in. Only the build torch takes one.
struct ScoreMask {
  const float* values = nullptr;  ///< those of one query lie side by side
  /// In elements; 0 broadcasts.
  std::int64_t batch_stride = 0;
  std::int64_t head_stride = 0;
  std::int64_t query_stride = 0;
};

std::size_t output_bytes(const AttentionPlan& plan);

/// Writes the output, row-major as Q is and in the problem's out_format(), and each row's
/// log-sum-exp. It runs on the CPU. Throws UnsupportedFeatureError for NaN, Inf or an overflow.
RunReport run_attention(const AttentionPlan& plan, const AttentionOperands& operands,
                        std::span<std::byte> out, std::span<float> lse,
                        const RunOptions& options = {}, const ScoreMask& mask = {});

}  // namespace mmaemu
