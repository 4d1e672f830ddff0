// What a call names, and how its split is found.
#include <numeric>

#include "mmaemu/dot.h"
#include "mmaemu/explain.h"
#include "mmaemu/generate.h"
#include "support/checks.h"
#include "support/tables.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

constexpr std::int64_t mib = 1 << 20;
// On the H100 at 1 MiB, the first is recorded as split three ways. The second is not recorded.
constexpr Problem recorded{16, 1024, 8192};
constexpr Problem unrecorded{32, 272, 5760};

std::vector<WarningKind> kinds_of(const std::vector<Warning>& warnings) {
  std::vector<WarningKind> kinds;
  std::ranges::transform(warnings, std::back_inserter(kinds), &Warning::kind);
  return kinds;
}

GemmOptions lab(const std::shared_ptr<const Catalog>& catalog = lab_catalog()) {
  return {.fast = true, .profile = "lab", .catalog = catalog};
}

}  // namespace

TEST_CASE("there are eight profiles") {
  std::string rows;
  for (const Profile& profile : Catalog().profiles()) {
    std::ostringstream row;
    row << profile.name << ' ' << profile.preset << ' ' << name(profile.maturity);
    if (profile.device) {
      row << ' ' << name(profile.split_maturity.value()) << ' ' << profile.workspace.value() / mib
          << ' ' << profile.alignment << ' ' << profile.caller << ' ' << profile.device->sm_count;
    }
    rows += row.str() + '\n';
  }
  CHECK(rows ==
        "hopper hopper validated validated 1 0 torch._scaled_mm 114\n"
        "hopper-te hopper validated experimental 32 256 Transformer Engine 2.3 114\n"
        "hopper-ws0 hopper validated validated 0 0 torch._scaled_mm 114\n"
        "ada ada validated validated 1 0 torch._scaled_mm 24\n"
        "ada-te ada validated experimental 4 256 Transformer Engine 2.3 24\n"
        "ada-ws0 ada validated validated 0 0 torch._scaled_mm 24\n"
        "hopper-experimental hopper experimental\n"
        "b200-mma-sync-experimental b200_mma_sync experimental\n");
}

TEST_CASE("a wrong profile name points to the right one") {
  const auto [given_name, pointer] = GENERATE(table<std::string, std::string>({
      {"hopper-h100pcie-torch", "now called hopper."},
      {"hopper-h100pcie-ws0", "now called hopper-ws0"},
      {"ada-rtx4060-te", "now called ada-te"},
      {"ampere", "`preset = ampere`"},
      {"h200", "`gpu = h200`"},
      {"sm_120", "blackwell_native"},
      {"hopper-ws", "the profiles are hopper, hopper-te"},
  }));
  const std::string text = given_name;
  CHECK_THAT(refusal<UnknownNameError>([&] { (void)Catalog().profile(text); }), Contains(pointer));
}

TEST_CASE("another workspace derives a profile whose splits are experimental") {
  const Catalog catalog;
  CHECK(catalog.profile(" Hopper", mib).name == "hopper");
  CHECK(catalog.profile("hopper", 0).name == "hopper-ws0");
  CHECK(catalog.profile("hopper-ws0", 4 * mib).name == "hopper-ws4194304");
  CHECK(catalog.profile("hopper", 32 * mib).name == "hopper-ws33554432");
  CHECK(catalog.profile("ada-te-ws0").caller == "Transformer Engine 2.3");
  CHECK_THAT(refusal([&] { (void)catalog.profile("hopper", -1); }), Contains("from 0"));
  CHECK_THAT(refusal([&] { (void)catalog.profile("hopper-experimental", 0); }),
             Contains("no workspace"));
  CHECK_THAT(refusal([] { plan_gemm(recorded, {.preset = "ada", .workspace = 0}); }),
             Contains("goes with a profile"));

  const CallPlan call = plan_gemm(recorded, {.profile = "hopper-ws4194304"});
  CHECK(call.decision.source == SplitSource::table);
  CHECK(call.decision.verified);
  CHECK(kinds_of(call.warnings) == std::vector{WarningKind::unverified_split});
  CHECK_THAT(call.warnings.at(0).message, Contains("experimental") && !Contains("not verified"));
  CHECK_THROWS_AS(plan_gemm(recorded, {.profile = "hopper", .workspace = 2 * mib}),
                  SplitKUnknownError);
}

TEST_CASE("a profile matches a device by name, SM count and cuBLASLt version") {
  const Profile profile = Catalog().profile("hopper");
  CHECK(profile.matches({"NVIDIA H100 PCIe", 90, 114, "12.8.3"}));
  CHECK(profile.matches({"NVIDIA H100 PCIe", 90, 114, "12.8.3.14"}));
  for (const Device& other : std::vector<Device>{{"NVIDIA H100 PCIe", 90, 114, "12.8.3.15"},
                                                 {"NVIDIA H100 PCIe", 90, 114, "12.8.30"},
                                                 {"NVIDIA H100 PCIe", 90, 114, "12.8"},
                                                 {"NVIDIA H100 PCIe", 90, 132, "12.8.3"},
                                                 {"NVIDIA H100 NVL", 90, 114, "12.8.3"}}) {
    CHECK_FALSE(profile.matches(other));
  }
  CHECK_FALSE(Catalog().profile("hopper-experimental").matches(profile.device.value()));
}

TEST_CASE("a GPU gets its preset, and a note that says so") {
  const auto [gpu, preset_name] = GENERATE(table<std::string, std::string>({
      {"Tesla V100-SXM2-16GB", "volta"},
      {"t4", "turing"},
      {"NVIDIA A100 80GB PCIe", "ampere"},
      {"a6000", "ampere"},
      {"L40S", "ada"},
      {"NVIDIA GeForce RTX 4070 Ti SUPER", "ada"},
      {"NVIDIA RTX 5000 Ada Generation", "ada"},
      {"NVIDIA H100 80GB HBM3", "hopper"},
      {"NVIDIA GH200 144G HBM3e", "hopper"},
      {"NVIDIA H100 80GB HBM3 MIG 1g.10gb", "hopper"},
      {"8.9", "ada"},
      {"sm_90a", "hopper"},
      {"gb200", "blackwell_native"},
      {"rtx5070ti", "blackwell_native"},
      {"sm_120", "blackwell_native"},
      {"sm_107", "rubin"},
  }));
  const CallPlan call = plan_gemm({1, 1, 1, Format::fp16, Format::fp16}, {.gpu = gpu});
  CHECK(call.preset == preset_name);
  CHECK_THAT(call.notes.at(0), Contains("gets the preset " + call.preset));
  const Matrix one = row_of(Format::fp16, {1});
  CHECK(dot(one, one, {}, {.gpu = gpu}).preset == preset_name);
}

TEST_CASE("a GPU that has a table takes its split from it, and rejects nothing") {
  const std::string gpu = GENERATE("h100", "NVIDIA H100 PCIe", "H100-PCIE-80GB");
  const CallPlan call = plan_gemm(recorded, {.gpu = gpu});
  CHECK(call.split == plan_gemm(recorded, {.profile = "hopper"}).split);
  CHECK(call.split.count > 1);
  CHECK(call.decision.source == SplitSource::table);
  CHECK_FALSE(call.profile);
  CHECK(plan_gemm({3, 17, 100}, {.gpu = gpu}).decision.source == SplitSource::assumed);
  CHECK(plan_gemm({16, 256, 4096}, {.gpu = "rtx4060"}).split == SplitK{3, Scheme::pairwise});
}

TEST_CASE("any other GPU assumes S = 1, and warns if its generation's table splits the shape") {
  const auto [gpu, problem] = GENERATE(table<std::string, Problem>({
      {"h200", recorded},
      {"NVIDIA H100 80GB HBM3", recorded},
      {"h100 nvl", recorded},
      {"sm_90", recorded},
      {"rtx4090", {16, 256, 4096}},
      {"RTX 4060 Ti", {16, 256, 4096}},
      {"NVIDIA GeForce RTX 4060 Laptop GPU", {16, 256, 4096}},
  }));
  const GemmOptions options{.gpu = gpu};
  const CallPlan call = plan_gemm(problem, options);
  CHECK(call.split == SplitK{});
  CHECK(call.decision.source == SplitSource::assumed);
  CHECK_FALSE(call.decision.verified);
  CHECK(call.warnings.at(0).kind == WarningKind::assumed_split);
  CHECK_THAT(call.warnings.at(0).message, Contains("this shape is split as 3,"));
  CHECK(plan_gemm({4096, 4096, 4096}, options).warnings.empty());
  CHECK(plan_gemm({1, 1, 4096, Format::bf16, Format::bf16}, options).decision.source ==
        SplitSource::assumed);
  CHECK_THROWS_AS(plan_gemm(problem, {.gpu = options.gpu, .strict = true}), SplitKUnknownError);
}

TEST_CASE("a sweep that looks nothing up is unknown, with what a split would change") {
  const GemmOptions options = GENERATE(GemmOptions{.preset = "ada"}, GemmOptions{.gpu = "l20"});
  const auto ranges = sweep_m({1, 2048, 2048, Format::bf16, Format::bf16}, options, 1, 1024);
  REQUIRE(ranges.size() == 1);
  CHECK_FALSE(ranges[0].split);
  REQUIRE(ranges[0].shares_if_split.size() == 3);
  for (const auto& [count, share] : ranges[0].shares_if_split) CHECK(share > 0.5);
  CHECK(sweep_m({1, 2048, 2048}, {.preset = "ada", .splitk = SplitK{}}, 1, 9).at(0).split ==
        SplitK{});
}

TEST_CASE("row-wise scales take torch's order for the shape, unless a recipe is named") {
  const auto [m, n, swapped] = GENERATE(table<std::int64_t, std::int64_t, bool>({
      {1, 3072, false},
      {4096, 192, false},
      {3072, 64, true},
      {192, 4096, true},
      {128, 256, true},
      {256, 128, false},
      {16, 16, false},
      {128, 64, true},
      {1152, 1152, true},
      {1408, 1152, false},
      {4096, 4096, false},
      {4096, 8192, true},
      {256, 256, true},
      {8192, 2176, true},
      {4224, 4224, true},
      {8320, 2176, false},
  }));
  CAPTURE(m, n);
  const Problem problem{m, n, 128};
  const Extras scales{.row_scales = Matrix{nullptr, Format::fp32, m, 1},
                      .column_scales = Matrix{nullptr, Format::fp32, 1, n}};
  const auto recipe = [&](GemmOptions options) {
    options.extras = scales;
    options.out_dtype = Format::bf16;
    return plan_gemm(problem, options).plan.inputs().recipe;
  };
  const Recipe torchs = swapped ? Recipe::rowwise_swapped : Recipe::rowwise;
  CHECK(recipe({.profile = "hopper"}) == torchs);
  CHECK(recipe({.gpu = "h200"}) == torchs);
  CHECK(recipe({.gpu = "b200"}) == torchs);
  for (const GemmOptions& never : {GemmOptions{.profile = "ada"},
                                   {.gpu = "rtx5090"},
                                   {.preset = "hopper"},
                                   {.gpu = "h100", .recipe = Recipe::rowwise}}) {
    CHECK(recipe(never) == Recipe::rowwise);
  }
}

TEST_CASE("an unknown GPU is not guessed") {
  CHECK_THAT(plan_gemm(recorded, {.gpu = "rtx4090"}).notes[0], Contains("not recorded"));
  for (const Gpu& gpu : gpus()) {
    CHECK(parse_gpu(gpu.name).name == gpu.name);
    CHECK(parse_preset(gpu.preset()).is_amd() == (find_architecture(gpu.capability) == nullptr));
  }
  for (const char* unknown : {"sm_130", "sm_61", "rtx5000", "gtx1080", "nvidia", "h1000"}) {
    CHECK_THROWS_AS(parse_gpu(unknown), UnknownNameError);
  }
  CHECK_THAT(refusal([] { plan_gemm(recorded, {.preset = "ada", .gpu = "l4"}); }),
             Contains("only one"));
  CHECK_THROWS_AS(plan_gemm(recorded, {.profile = "ada", .gpu = "l4"}), InvalidArgumentError);
}

TEST_CASE("a profile rejects what its platform does, but not a raw accumulator") {
  const auto cause = [](const Problem& problem, const GemmOptions& options) {
    return refusal<ReferenceRejectsError>([&] { plan_gemm(problem, options); });
  };
  GemmOptions options{.splitk = SplitK{}, .profile = "hopper"};
  CHECK_THAT(cause({1, 16, 24}, options), Contains("K = 24") && Contains("`preset = hopper`"));
  CHECK_THAT(cause({1, 17, 16}, options), Contains("N = 17"));
  CHECK_THAT(cause({1, 16, 16, Format::e5m2, Format::e5m2}, options), Contains("e5m2"));
  options.accumulate = true;
  CHECK_NOTHROW(plan_gemm({1, 17, 24, Format::e5m2, Format::e5m2}, options));
  CHECK_THAT(cause({1, 16, 16, Format::bf16, Format::bf16}, options), Contains("not FP8"));

  options = {.splitk = SplitK{}, .out_dtype = Format::e5m2, .profile = "hopper"};
  CHECK_THAT(cause({1, 16, 16}, options), Contains("e4m3 x e4m3 -> e5m2"));
  options.profile = "hopper-experimental";
  CHECK(kinds_of(plan_gemm({1, 16, 16}, options).warnings) ==
        std::vector{WarningKind::experimental_preset});

  const Matrix fp8 = row_of(Format::e4m3, {1});
  const Matrix fp16 = row_of(Format::fp16, {1});
  CHECK(dot(fp8, fp8, {}, {.profile = "ada-te"}).preset == "ada");
  CHECK_THROWS_AS(dot(fp16, fp16, {}, {.profile = "ada"}), ReferenceRejectsError);
}

TEST_CASE("a call that names nothing takes the H100's split, and forgives") {
  CHECK(plan_gemm(recorded, {}).split == SplitK{3, Scheme::contiguous});
  CHECK(plan_gemm(recorded, {}).warnings.empty());
  CHECK(plan_gemm(recorded, {"hopper"}).decision.source == SplitSource::preset);

  const CallPlan unknown = plan_gemm(unrecorded, {});
  CHECK(unknown.decision.source == SplitSource::assumed);
  CHECK_FALSE(unknown.decision.verified);
  CHECK(kinds_of(unknown.warnings) == std::vector{WarningKind::assumed_split});

  const CallPlan rejected = plan_gemm({1, 50257, 768}, {});
  CHECK_FALSE(rejected.profile);
  CHECK(rejected.warnings.empty());
  CHECK_THAT(rejected.notes.at(0), Contains("N = 50257"));

  CHECK_THROWS_AS(plan_gemm(unrecorded, {.strict = true}), SplitKUnknownError);
  CHECK_THROWS_AS(plan_gemm(unrecorded, {.forgiving = false}), SplitKUnknownError);
  CHECK_THROWS_AS(plan_gemm({1, 50257, 768}, {.forgiving = false}), ReferenceRejectsError);
}

TEST_CASE("an unknown split is refused with the setting and the ways out") {
  CHECK_THAT(refusal<SplitKUnknownError>([] { plan_gemm(unrecorded, {.profile = "hopper"}); }),
             Contains("e4m3 x e4m3 -> fp32, slow, 1 MiB") && Contains("`splitk = 1`") &&
                 Contains("`splitk = S,contiguous`") && Contains("record the shape on the NVIDIA"));
  CHECK_THROWS_AS(plan_gemm({0, 16, 16}, {.profile = "hopper-experimental"}), SplitKUnknownError);
}

TEST_CASE("an assumed split warns with its evidence, unless K fits in one tile") {
  GemmOptions options = lab();
  options.splitk = SplitRule::assume;
  // Of the rows with M = 2, 3, 5 and 6, whose M*N is within a factor of two, three split.
  CHECK_THAT(plan_gemm({4, 32, 512}, options).warnings.at(0).message, Contains("3 of 4 recorded"));
  CHECK_THAT(plan_gemm({4, 32, 80}, options).warnings.at(0).message, Contains("at K = 512"));
  CHECK_THAT(plan_gemm({30, 32, 512}, options).warnings.at(0).message, Contains("no recorded"));
  CHECK(plan_gemm({4, 32, 64}, options).warnings.empty());
  CHECK(plan_gemm({4, 32, 128}, {}).warnings.empty());
  CHECK(plan_gemm({4, 32, 144}, {}).warnings.size() == 1);
  options.strict = true;
  CHECK_THROWS_AS(plan_gemm({4, 32, 64}, options), SplitKUnknownError);
}

TEST_CASE("the envelope claims only what lies above its bound at the next grid K") {
  const GemmOptions options = lab();
  const auto is_inferred = [&](std::int64_t m, std::int64_t k) {
    GemmOptions raw = options;
    raw.accumulate = true;
    return explain({m, 1, k}, raw).decision.has_value();
  };
  CHECK((is_inferred(1001, 64) && is_inferred(1001, 512) && is_inferred(3001, 1025)));
  CHECK_FALSE((is_inferred(1000, 512) || is_inferred(3000, 2048)));
  CHECK_FALSE((is_inferred(9999, 63) || is_inferred(9999, 513) || is_inferred(9999, 2049)));

  const CallPlan call = plan_gemm({500, 4000, 8192}, {.profile = "hopper-te"});
  CHECK_THAT(call.decision.note, Contains("inference"));
  CHECK(kinds_of(call.warnings) == std::vector{WarningKind::unvalidated_envelope});
}

TEST_CASE("an envelope is not used where a row refutes it") {
  for (const int m : {31, 32}) {  // The bound is 1000, and N is 32.
    const auto catalog = std::make_shared<Catalog>();
    catalog->add(Table(lab_file(
        lab_description(), lab_rows + std::to_string(m) + ",32,512,e4m3,e4m3,fp32,1,1024,2,0\n")));
    CHECK(explain({999, 32, 512}, lab(catalog)).decision.has_value() == (m == 31));
  }
}

TEST_CASE("a split is verified only by a listed combination and option, with no empty split") {
  CHECK(plan_gemm({3, 32, 512}, lab()).warnings.empty());
  const CallPlan unlisted = plan_gemm({5, 32, 512}, lab());
  CHECK(unlisted.split == SplitK{2, Scheme::serial});
  CHECK_THAT(unlisted.warnings.at(0).message, Contains("customOption 7"));

  const GemmOptions three{.splitk = SplitK{3, Scheme::contiguous}, .profile = "hopper"};
  CHECK(plan_gemm({1, 16, 384}, three).decision.verified);
  CHECK_THAT(plan_gemm({1, 16, 512}, three).warnings.at(0).message, Contains("no tile"));
}

TEST_CASE("a matching GPU is asked after the table and before the envelope") {
  std::optional<Heuristic> answer = Heuristic{3, 1};
  std::vector<std::tuple<Shape, Setting, int>> asked;
  LiveQuery live{{"Lab GPU", 89, 8, "12.9.1"},
                 [&](const Shape& shape, const Setting& setting, int alignment) {
                   asked.emplace_back(shape, setting, alignment);
                   return answer;
                 }};
  const auto catalog = lab_catalog();
  catalog->set_live_query_source([live](const Device&) { return live; });
  const auto decide = [&](std::int64_t m) {
    return plan_gemm({m, 32, 512}, lab(catalog)).decision;
  };

  CHECK(decide(1).source == SplitSource::table);
  CHECK(decide(0).source == SplitSource::envelope);
  CHECK(asked.empty());
  const SplitDecision decision = decide(999);
  CHECK(decision.source == SplitSource::live_query);
  CHECK(decision.split == SplitK{3, Scheme::pairwise});
  CHECK(decision.verified);
  CHECK((asked == decltype(asked){{{999, 32, 512}, {1024, {.fast = true}}, 256}}));

  answer = Heuristic{0, 0};
  CHECK(decide(999).split == SplitK{});
  answer = Heuristic{-2, 0};
  CHECK_THAT(refusal<UnsupportedFeatureError>([&] { decide(999); }), Contains("stream-K"));
  answer.reset();
  CHECK(decide(999).source == SplitSource::envelope);

  asked.clear();
  live.device.sm_count = 9;
  catalog->set_live_query_source([live](const Device&) { return live; });
  CHECK(decide(999).source == SplitSource::envelope);
  CHECK(asked.empty());
}

TEST_CASE("a table cannot take a name that is in use") {
  const auto catalog = lab_catalog();
  catalog->add(Table(lab_file()));
  catalog->add(Catalog().table("heur_h100pcie_lt12.8.3.14"));
  CHECK(catalog->tables().size() == 3);
  CHECK(catalog->profiles().size() == 9);

  nlohmann::json description = lab_description();
  description["provenance"]["note"] = "changed";
  const auto add = [&] { catalog->add(Table(lab_file(description))); };
  CHECK_THAT(refusal(add), Contains("id lab is taken"));
  description["id"] = "other";
  for (const std::string taken : {"lab", "hopper", "hopper-ws4096", "ada-rtx4060-te", "this-gpu"}) {
    description["profiles"][0]["name"] = taken;
    CHECK_THAT(refusal(add), Contains("name " + taken + " is taken"));
  }
}

TEST_CASE("a filter shows a warning once for each combination, and the alias's every time") {
  WarningFilter filter;
  const auto due = [&](const Problem& problem, const GemmOptions& options) {
    return std::ranges::count_if(plan_gemm(problem, options).warnings,
                                 [&](const Warning& warning) { return filter.is_due(warning); });
  };
  CHECK(due(recorded, {.profile = "hopper-te"}) == 1);
  CHECK(due({32, 1024, 8192}, {.profile = "hopper-te"}) == 0);
  CHECK(due(recorded, {.fast = true, .profile = "hopper-te"}) == 1);
  CHECK(due({500, 4000, 8192}, {.profile = "hopper-te"}) == 1);
  CHECK(due({501, 4016, 8208}, {.profile = "hopper-te"}) == 0);
  CHECK(due(recorded, {"blackwell", true}) == 2);
  CHECK(due(recorded, {"blackwell", true}) == 1);
}

TEST_CASE("explain lists the steps, and keeps a refusal beside what was found") {
  const Explanation unknown = explain({4, 32, 512}, lab());
  CHECK_THROWS_AS(std::rethrow_exception(unknown.refusal), SplitKUnknownError);
  CHECK(unknown.steps.size() == 6);
  CHECK(std::ranges::none_of(unknown.steps, &ResolutionStep::decided));
  REQUIRE(unknown.hints.size() == 1);
  CHECK(unknown.hints[0].shape == Shape{5, 32, 512});
  CHECK(unknown.hints[0].split == SplitK{2, Scheme::serial});

  const Explanation known = explain(recorded, {}, "reference");
  CHECK((known.steps.size() == 3 && known.steps[2].decided && known.hints.empty()));
  CHECK(known.backend == "reference");

  const Explanation foreign = explain(recorded, {.splitk = SplitK{2, Scheme::serial}});
  CHECK_FALSE(foreign.decision.value().verified);
  CHECK_THROWS_AS(std::rethrow_exception(foreign.refusal), UnsupportedFeatureError);
  CHECK_THROWS_AS(explain(recorded, {.profile = "none"}), UnknownNameError);
}

TEST_CASE("a sweep lists each split, and counts the outputs that change with it") {
  const std::vector<SweepRange> ranges = sweep_m({0, 32, 512}, lab(), 1, 40);
  std::string text;
  for (const SweepRange& range : ranges) {
    text += std::to_string(range.from) + "-" + std::to_string(range.to) + ":" +
            (range.split ? to_string(*range.split) : "?") + (range.verified ? "" : "!") +
            (range.samples > 0 ? "* " : " ");
  }
  CHECK(text == "1-2:3,pairwise 3-3:2,serial* 4-4:?! 5-5:2,serial! 6-6:1* 7-31:?! 32-40:1 ");

  const Matrix a = random_matrix(32, 512, Format::e4m3, 0, 0);
  const Matrix b = random_matrix(32, 512, Format::e4m3, 0, 1);
  const Codes before = multiply(a, b, {"ada", true, SplitK{3, Scheme::pairwise}}, "reference");
  const Codes after = multiply(a, b, {"ada", true, SplitK{2, Scheme::serial}}, "reference");
  CHECK(ranges[1].changed == std::inner_product(before.begin(), before.end(), after.begin(), 0,
                                                std::plus{}, std::not_equal_to{}));

  CHECK(sweep_m(recorded, {"hopper"}, 1, 500).size() == 1);
  CHECK(sweep_m(recorded, {}, 95, 97).size() == 3);  // assumed, recorded, assumed; all with S = 1
  CHECK_THROWS_AS(sweep_m({1, 17, 16}, lab(), 1, 2), ReferenceRejectsError);
  for (const auto& [from, to] : {std::pair{0, 5}, {5, 4}, {1, (1 << 20) + 1}}) {
    CHECK_THROWS_AS(sweep_m(recorded, {}, from, to), InvalidArgumentError);
  }
}
