// Replays FlashAttention's outputs.
#include "support/attending.h"
#include "support/parabolas.h"
#include "support/recordings.h"

using namespace mmaemu;
using namespace testing;
using nlohmann::json;

TEST_CASE("the rows of the special-function unit are the published ones", "[recordings]") {
  const auto folder = recordings_folder();
  if (!folder) return;
  CHECK(json::parse(*read_file(*folder + "/special/coefficients.json")) == json(parabolas()));
}

TEST_CASE("FlashAttention-2's interpreted machine code is reproduced", "[recordings]") {
  const auto folder = recordings_folder();
  if (!folder) return;
  const TensorArchive tensors(*folder + "/attention/tensors.safetensors");
  const std::vector<json> calls = read_json_lines(*folder + "/attention/cases.jsonl");
  REQUIRE(calls.size() == 15);
  for (const json& call : calls) {
    INFO(call);
    const AttentionOperands operands{tensors.at(call["q"]), tensors.at(call["k"]),
                                     tensors.at(call["v"])};
    const AttentionProblem problem{1, operands.q.rows, operands.k.rows, operands.q.columns,
                                   operands.q.format};
    const AttentionPlan plan =
        plan_attention(problem,
                       {.preset = call["preset"],
                        .kernel = parse_attention_kernel(call["kernel"].get<std::string>()),
                        .causal = call["causal"],
                        .splits = call["splits"].get<int>()})
            .plan;
    REQUIRE(plan.key_block() == call["key_block"]);
    for (const std::string& backend : usable_backends()) {
      if (backend == "reference" && sample_step() > 1 && problem.queries > 64) continue;
      INFO(backend);
      require_same_bits(attend(plan, operands, {backend}),
                        {all_codes(tensors.at(call["out"])), all_codes(tensors.at(call["lse"]))});
    }
  }
}
