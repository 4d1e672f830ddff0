// The layers that a config.json describes. The sizes are those of the published models.
#include "mmaemu/model.h"
#include "support/checks.h"
#include "support/tables.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

constexpr const char* llama_8b =
    R"({"model_type": "llama", "hidden_size": 4096, "intermediate_size": 14336,
    "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 128256, "head_dim": null})";

std::string layers_in(std::string_view configuration, int ranks = 1) {
  std::string text;
  for (const auto& [name, n, k, has_bias] : read_model(bytes_of(configuration), ranks).layers)
    text += name + " " + std::to_string(n) + "x" + std::to_string(k) + (has_bias ? "+b; " : "; ");
  return text;
}

}  // namespace

TEST_CASE("a model's layers, whole and over several GPUs") {
  CHECK(
      layers_in(llama_8b) ==
      "q_proj 4096x4096; k_proj 1024x4096; v_proj 1024x4096; qkv_proj 6144x4096; o_proj 4096x4096; "
      "gate_proj 14336x4096; up_proj 14336x4096; gate_up_proj 28672x4096; down_proj 4096x14336; "
      "lm_head 128256x4096; ");
  CHECK(layers_in(llama_8b, 16) ==
        "q_proj 256x4096; k_proj 128x4096; v_proj 128x4096; qkv_proj 512x4096; o_proj 4096x256; "
        "gate_proj 896x4096; up_proj 896x4096; gate_up_proj 1792x4096; down_proj 4096x896; lm_head "
        "8016x4096; ");
  CHECK(layers_in(std::string("\xEF\xBB\xBF{\"text_config\": ") + llama_8b + "}\r\n") ==
        layers_in(llama_8b));
}

TEST_CASE("families with other names, with experts and with latent attention") {
  CHECK_THAT(
      layers_in(R"({"model_type": "gpt2", "n_embd": 768, "n_head": 12, "n_inner": null})"),
      Contains("qkv_proj 2304x768+b") && Contains("down_proj 768x3072+b") && !Contains("gate"));
  CHECK_THAT(
      layers_in(R"({"model_type": "t5", "d_model": 512, "d_kv": 64, "d_ff": 1024, "num_heads": 6,
      "feed_forward_proj": "gated-gelu"})"),
      Contains("o_proj 512x384; gate_proj 1024x512;"));
  CHECK_THAT(
      layers_in(R"({"model_type": "deepseek_v3", "hidden_size": 7168, "num_attention_heads": 128,
      "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
      "intermediate_size": 18432, "moe_intermediate_size": 2048, "n_routed_experts": 256, "n_shared_experts": 1,
      "first_k_dense_replace": 3})",
                8),
      Contains("q_b_proj 3072x1536") && Contains("kv_a_proj_with_mqa 576x7168") &&
          Contains("kv_b_proj 4096x512") && Contains("; down_proj 7168x2304") &&
          Contains("router 256x7168") && Contains("; experts.gate_up_proj 512x7168"));
}

TEST_CASE("a configuration that lacks its sizes says which it needs") {
  CHECK_THAT(refusal([] { layers_in("{}"); }),
             Contains("lacks hidden_size") && Contains("num_attention_heads"));
  CHECK_THAT(refusal([] { layers_in(R"({"hidden_size": 64, "num_attention_heads": 2})"); }),
             Contains("lacks intermediate_size"));
  CHECK_THAT(refusal([] { layers_in(R"({"hidden_size": "big"})"); }), Contains("hidden_size"));
  CHECK_THAT(refusal([] { layers_in(llama_8b, 3); }), Contains("32 attention heads"));
}

TEST_CASE("a model's sweep is that of each layer, and keeps what the profile rejects") {
  const Model model = read_model(bytes_of(
      R"({"hidden_size": 4096, "intermediate_size": 256, "num_attention_heads": 32, "vocab_size": 1001})"));
  const GemmOptions options{.fast = true, .out_dtype = Format::bf16, .profile = "ada"};
  const std::vector<LayerSweep> sweeps =
      sweep_model(model, Format::e4m3, Format::e4m3, options, 1, 40);
  REQUIRE(sweeps.size() == model.layers.size());
  for (const auto& [layer, ranges, refused] : sweeps) {
    CHECK(refused.has_value() == (layer.name == "lm_head"));
    if (refused) continue;
    CHECK(std::ranges::equal(ranges, sweep_m({1, layer.n, layer.k}, options, 1, 40),
                             [](const SweepRange& x, const SweepRange& y) {
                               return x.to == y.to && x.split == y.split && x.changed == y.changed;
                             }));
  }
}
