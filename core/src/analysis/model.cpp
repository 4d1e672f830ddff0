#include "mmaemu/model.h"

#include <fmt/format.h>

#include <algorithm>

#include "files/cells.h"
#include "files/codecs.h"
#include "support/json_field.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

using detail::JsonField;

/// The keys under which model families have one size, the usual one first.
using SizeKeys = std::initializer_list<const char*>;

constexpr std::int64_t largest_size = 1 << 24;

/// Families whose MLP has no gate. Most have biases.
constexpr auto ungated_families = std::to_array<std::string_view>(
    {"bart",        "bert",    "bloom",      "codegen", "distilbert", "falcon",   "gpt2",
     "gpt_bigcode", "gpt_neo", "gpt_neox",   "gptj",    "mpt",        "nemotron", "opt",
     "phi",         "roberta", "starcoder2", "t5",      "vit",        "whisper",  "xlm-roberta"});
constexpr auto unbiased_families =
    std::to_array<std::string_view>({"falcon", "mpt", "nemotron", "t5"});

class ModelReader {
 public:
  ModelReader(const JsonField& root, int ranks) : root_(root), ranks_(ranks) {
    // A multimodal model keeps its language model's sizes apart.
    for (const char* key : {"text_config", "llm_config", "language_config"}) {
      if (const auto inner = root.find(key)) root_ = *inner;
    }
    if (const auto type = root_.find("model_type")) model_.type = detail::printable(type->text());
    const auto kind = root_.find("feed_forward_proj");
    is_gated_ = std::ranges::count(ungated_families, model_.type) == 0 ||
                (kind && kind->text().starts_with("gated"));
    has_biases_ = !is_gated_ && std::ranges::count(unbiased_families, model_.type) == 0;
    hidden_ = size({"hidden_size", "n_embd", "d_model", "n_embed", "dim"});
  }

  Model read() && {
    add_attention();
    add_feed_forward();
    if (const auto words = find_size({"vocab_size", "padded_vocab_size"}))
      add("lm_head", ranks_ == 1 ? *words : detail::divide_up(detail::round_up(*words, 64), ranks_),
          hidden_, false);
    return std::move(model_);
  }

 private:
  /// Nothing for 0 either, which is how some say that they lack a part.
  [[nodiscard]] std::optional<std::int64_t> find_size(SizeKeys keys) const {
    for (const char* key : keys) {
      const auto field = root_.find(key);
      if (const std::int64_t value = field ? field->integer(0, largest_size) : 0; value > 0)
        return value;
    }
    return std::nullopt;
  }

  [[nodiscard]] std::int64_t size(SizeKeys keys) const {
    if (const auto found = find_size(keys)) return *found;
    throw InvalidArgumentError(
        fmt::format("the configuration lacks {}. A transformer's config.json has hidden_size, "
                    "num_attention_heads "
                    "and intermediate_size, or its family's names for them, such as {}",
                    std::string_view(*keys.begin()),
                    std::string_view(*std::next(keys.begin(), keys.size() > 1 ? 1 : 0))));
  }

  [[nodiscard]] bool flag(const char* key, bool otherwise = false) const {
    const auto field = root_.find(key);
    return field ? field->boolean() : otherwise;
  }

  /// One rank's part.
  [[nodiscard]] std::int64_t shard(std::int64_t whole, std::string_view what) const {
    if (whole % ranks_ == 0) return whole / ranks_;
    throw InvalidArgumentError(fmt::format(
        "the tensor-parallel size must divide the {} {}, and {} does not", whole, what, ranks_));
  }

  void add(const std::string& name, std::int64_t n, std::int64_t k, bool has_bias) {
    if (n > max_dimension || k > max_dimension)
      throw InvalidArgumentError(
          fmt::format("{} would be [{}, {}]; sizes are below 2^31", name, n, k));
    model_.layers.push_back({name, n, k, has_bias});
  }

  void add_attention() {
    const std::int64_t all_heads =
        size({"num_attention_heads", "n_head", "n_heads", "num_heads", "decoder_attention_heads"});
    const std::int64_t heads = shard(all_heads, "attention heads");
    if (const auto rank = find_size({"kv_lora_rank"})) return add_latent_attention(heads, *rank);
    const std::int64_t width = find_size({"head_dim", "d_kv", "kv_channels"})
                                   .value_or(std::max<std::int64_t>(hidden_ / all_heads, 1));
    const bool has_one = flag("multi_query") && !flag("new_decoder_architecture");
    const std::int64_t all_shared =
        has_one ? 1
                : find_size({"num_key_value_heads", "num_kv_heads", "multi_query_group_num"})
                      .value_or(all_heads);
    // With fewer key heads than ranks, each rank has a copy of one.
    const std::int64_t shared =
        ranks_ % all_shared == 0 ? 1 : shard(all_shared, "key and value heads");
    const bool has_bias = flag("attention_bias", has_biases_);
    const bool has_own_bias = has_bias || model_.type.starts_with("qwen2");
    add("q_proj", heads * width, hidden_, has_own_bias);
    add("k_proj", shared * width, hidden_, has_own_bias);
    add("v_proj", shared * width, hidden_, has_own_bias);
    add("qkv_proj", (heads + 2 * shared) * width, hidden_, has_own_bias);
    add("o_proj", hidden_, heads * width, has_bias);
  }

  /// DeepSeek's. Each rank has the whole of the two projections down.
  void add_latent_attention(std::int64_t heads, std::int64_t rank) {
    const std::int64_t plain = size({"qk_nope_head_dim"});
    const std::int64_t rotary = size({"qk_rope_head_dim"});
    const std::int64_t value = size({"v_head_dim"});
    const auto query_rank = find_size({"q_lora_rank"});
    if (query_rank) add("q_a_proj", *query_rank, hidden_, false);
    add(query_rank ? "q_b_proj" : "q_proj", heads * (plain + rotary), query_rank.value_or(hidden_),
        false);
    add("kv_a_proj_with_mqa", rank + rotary, hidden_, false);
    add("kv_b_proj", heads * (plain + value), rank, false);
    add("o_proj", hidden_, heads * value, false);
  }

  void add_mlp(const std::string& prefix, std::int64_t whole_width) {
    const std::int64_t width = shard(whole_width, "columns of an MLP");
    const bool has_bias = flag("mlp_bias", has_biases_);
    if (is_gated_) add(prefix + "gate_proj", width, hidden_, has_bias);
    add(prefix + "up_proj", width, hidden_, has_bias);
    if (is_gated_) add(prefix + "gate_up_proj", 2 * width, hidden_, has_bias);
    add(prefix + "down_proj", hidden_, width, has_bias);
  }

  void add_feed_forward() {
    const SizeKeys keys{"intermediate_size", "n_inner",         "ffn_dim",   "d_ff",
                        "decoder_ffn_dim",   "ffn_hidden_size", "hidden_dim"};
    const auto experts = find_size({"num_experts", "num_local_experts", "n_routed_experts"});
    if (!experts)
      return add_mlp("", is_gated_ ? size(keys) : find_size(keys).value_or(4 * hidden_));

    const auto own_width = find_size({"moe_intermediate_size"});
    const std::int64_t width = own_width ? *own_width : size(keys);
    const auto dense_blocks = root_.find("mlp_only_layers");
    if (const auto dense = find_size({"intermediate_size_mlp"})) {
      add_mlp("", *dense);
    } else if (find_size({"first_k_dense_replace"}) || find_size({"decoder_sparse_step"}) > 1 ||
               (dense_blocks && !dense_blocks->items().empty())) {
      add_mlp("", size(keys));
    }
    add("router", *experts, hidden_, false);
    add_mlp("experts.", width);
    const std::int64_t shared = find_size({"shared_expert_intermediate_size"})
                                    .value_or(width * find_size({"n_shared_experts"}).value_or(0));
    if (shared > 0) add_mlp("shared_experts.", shared);
    model_.notes.emplace_back(
        "an expert's M is the number of tokens that are routed to it. These are single products; "
        "no table has a grouped kernel's split");
  }

  JsonField root_;
  int ranks_;
  Model model_;
  bool is_gated_ = true;
  bool has_biases_ = false;
  std::int64_t hidden_ = 0;
};

}  // namespace

Model read_model(std::span<const std::byte> configuration, int tensor_parallel) {
  if (tensor_parallel < 1)
    throw InvalidArgumentError(
        fmt::format("the tensor-parallel size is 1 or more, not {}", tensor_parallel));
  if (configuration.size() > max_configuration_bytes)
    throw InvalidArgumentError(
        "the configuration is larger than the limit of 16 MiB; give the model's config.json");
  const std::string text = detail::plain_text(detail::as_text(configuration));
  return ModelReader(JsonField::parse(text, "the configuration"), tensor_parallel).read();
}

std::vector<LayerSweep> sweep_model(const Model& model, Format a, Format b,
                                    const GemmOptions& options, std::int64_t from,
                                    std::int64_t to) {
  std::vector<LayerSweep> sweeps;
  for (ModelLayer layer : model.layers) {
    layer.has_bias = layer.has_bias && is_16_bit(a);
    const auto same = std::ranges::find_if(
        sweeps, [&](const LayerSweep& other) { return other.layer.is_like(layer); });
    LayerSweep sweep = same != sweeps.end() ? *same : LayerSweep{};
    sweep.layer = layer;
    GemmOptions own = options;
    if (layer.has_bias) own.extras.bias = Matrix{nullptr, a, 1, layer.n};
    try {
      if (same == sweeps.end())
        sweep.ranges = sweep_m({from, layer.n, layer.k, a, b}, own, from, to);
    } catch (const ReferenceRejectsError& error) {
      sweep.refusal = error;
    }
    sweeps.push_back(std::move(sweep));
  }
  return sweeps;
}

}  // namespace mmaemu
