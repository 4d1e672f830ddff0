// Replays what real GPUs returned, from the folder that MMAEMU_RECORDINGS names.
#include "support/recordings.h"

#include <map>

#include "files/cells.h"
#include "mmaemu/dot.h"
#include "mmaemu/files.h"
#include "mmaemu/identify.h"
#include "mmaemu/operand.h"
#include "support/checks.h"
#include "support/wide_model.h"

using namespace mmaemu;
using namespace testing;
using nlohmann::json;

namespace {

Matrix read_codes(const std::string& path, Format format) {
  const auto file = read_file(path);
  return to_operand(read_tensor(FileKind::npy, std::as_bytes(std::span(*file)), file).tensor,
                    {format})
      .codes;
}

float scale_of(const json& call, const char* key) {
  return std::bit_cast<float>(
      static_cast<std::uint32_t>(std::stoul(call.value(key, "0x3F800000"), nullptr, 16)));
}

GemmOptions options_of(const json& call, const TensorArchive& tensors) {
  const auto extra = [&](const char* key) {
    return call.contains(key) ? std::optional(tensors.at(call[key])) : std::nullopt;
  };
  return {.preset = call["preset"],
          .fast = call["fast"],
          .splitk = parse_splitk(call["splitk"].get<std::string>()),
          .out_dtype = tensors.at(call["d"]).format,
          .scale_a = scale_of(call, "scale_a"),
          .scale_b = scale_of(call, "scale_b"),
          .scale_result = scale_of(call, "scale_result"),
          .extras = {extra("bias"), extra("row_scales"), extra("column_scales")}};
}

using Record = std::map<std::string, std::string>;

std::vector<Record> read_records(const std::string& path) {
  std::vector<Record> records;
  const std::string text = detail::plain_text(*read_file(path));
  detail::Cells heading;
  detail::for_each_line(text, [&](std::string_view line) {
    const detail::Cells cells = detail::split_cells(line, ',');
    if (heading.empty()) return void(heading = cells);
    Record& record = records.emplace_back();
    for (std::size_t i = 0; i < cells.size(); ++i) {
      record.emplace(heading.at(i), detail::unquote(cells[i]));
    }
  });
  return records;
}

Problem problem_of(const Record& row) {
  return {std::stoll(row.at("M")), std::stoll(row.at("N")), std::stoll(row.at("K")),
          parse_format(row.at("a")), parse_format(row.at("b"))};
}

GemmOptions options_of(const Record& row, const std::string& profile) {
  return {
      .fast = row.at("fast") == "1", .out_dtype = parse_format(row.at("out")), .profile = profile};
}

/// With one call in `step`, and one in `match_step` of each one's matches.
void require_identified(int step, int match_step) {
  const auto folder = recordings_folder();
  if (!folder) return;
  const TensorArchive tensors(*folder + "/gemm/tensors.safetensors");
  std::vector<json> lines = read_json_lines(*folder + "/gemm/rtx4060.jsonl");
  std::ranges::move(read_json_lines(*folder + "/gemm/h100.jsonl"), std::back_inserter(lines));
  int calls = 0;
  int identified = 0;
  std::int64_t matches = 0;
  for (const json& call : lines) {
    if (calls++ % step != 0) continue;
    INFO(call);
    const auto [a, b, d] =
        std::array{tensors.at(call["a"]), tensors.at(call["b"]), tensors.at(call["d"])};
    GemmOptions options = options_of(call, tensors);
    const Configuration recorded{.preset = std::exchange(options.preset, ""),
                                 .fast = std::exchange(options.fast, false),
                                 .split = split_of(options),
                                 .out_dtype = d.format};
    options.splitk = SplitRule::automatic;
    const Identification result = identify(a, b.transposed(), d, options);
    REQUIRE(std::ranges::count(result.matches, recorded) == 1);
    ++identified;
    for (std::size_t i = 0; i < result.matches.size(); i += match_step, ++matches) {
      const Configuration& match = result.matches[i];
      require_same_bits(multiply(a, match.b_transposed ? b.transposed() : b,
                                 configured(options, match), usable_backends()[0]),
                        all_codes(d));
    }
  }
  WARN(identified << " of " << calls << " calls identified; " << matches
                  << " listed configurations replayed, 0 mismatches");
}

}  // namespace

TEST_CASE("identify lists the configuration of sampled calls", "[recordings][no-gemm]") {
  require_identified(59 * sample_step(), 59 * sample_step());
}

TEST_CASE("identify lists that of every call", "[.][identify-calls][no-gemm]") {
  require_identified(1, 31);
}

// Some minutes: three million configurations are replayed.
TEST_CASE("identify lists none that misses an output", "[.][identify-all][no-gemm]") {
  require_identified(1, 1);
}

TEST_CASE("every instruction set is reproduced", "[recordings][no-gemm]") {
  const auto folder = recordings_folder();
  if (!folder) return;
  const json sets = json::parse(*read_file(*folder + "/instruction/index.json"));
  REQUIRE(sets.size() >= 58);
  std::int64_t products = 0;
  for (const json& set : sets) {
    INFO(set.dump());
    const std::string path = *folder + "/instruction/" + set["name"].get<std::string>();
    const auto format = [&](const char* key) { return parse_format(set[key].get<std::string>()); };
    const Matrix a = read_codes(path + "/a.npy", format("a_format"));
    const Matrix b = read_codes(path + "/b.npy", format("b_format"));
    const Matrix c = read_codes(path + "/c.npy", format("accumulator"));
    const Codes d = all_codes(read_codes(path + "/d.npy", format("accumulator")));
    require_same_bits(all_codes(dot(a, b, c, {set["preset"], c.format}).d), d);
    products += a.rows;

    // The recordings outrank the model too.
    const model::Unit unit =
        model::unit_of(set["preset"], set["a_format"], set["b_format"], set["accumulator"]);
    Codes modelled = d;
    for (std::int64_t row = 0; row < a.rows; row += sample_step()) {
      modelled[row] = model::chain(unit, row_codes(a, row), row_codes(b, row), c.code(0, row));
    }
    require_same_bits(modelled, d);
  }
  WARN(sets.size() << " sets with " << products << " dot products: 0 mismatches");
}

TEST_CASE("every result of AMD's GPUs is reproduced, as a dot product and by every backend",
          "[recordings]") {
  const auto folder = recordings_folder();
  if (!folder) return;
  std::int64_t results = 0;
  for (const json& set : json::parse(*read_file(*folder + "/amd/index.json"))) {
    INFO(set.dump());
    const std::string path = *folder + "/amd/" + set["name"].get<std::string>();
    const Matrix a = read_codes(path + "/a.npy", parse_format(set["a_format"].get<std::string>()));
    const Matrix b = read_codes(path + "/b.npy", parse_format(set["b_format"].get<std::string>()));
    const Matrix c = read_codes(path + "/c.npy", Format::fp32);
    const Codes d = all_codes(read_codes(path + "/d.npy", Format::fp32));
    require_same_bits(all_codes(dot(a, b, c, {set["preset"]}).d), d);
    results += a.rows;

    const model::Unit unit = model::unit_of(set["preset"], set["a_format"], set["b_format"]);
    for (std::int64_t row = 0; row < a.rows; row += sample_step()) {
      CAPTURE(row);
      const auto [x, y] = std::pair(row_codes(a, row), row_codes(b, row));
      REQUIRE(model::chain(unit, x, y, c.code(0, row)) == d[row]);
      require_from_every_backend(matrix_of(a.format, 1, a.columns, x),
                                 matrix_of(b.format, 1, b.columns, y),
                                 {.preset = set["preset"],
                                  .accumulate = true,
                                  .extras = {.c = matrix_of(Format::fp32, 1, 1, {c.code(0, row)})}},
                                 {d[row]});
    }
  }
  REQUIRE(results >= 2508);
  WARN(results << " results of AMD's GPUs: 0 mismatches");
}

TEST_CASE("every result of the B200 is reproduced, as a dot product and by every backend",
          "[recordings]") {
  const auto folder = recordings_folder();
  if (!folder) return;
  std::int64_t results = 0;
  for (const json& set : json::parse(*read_file(*folder + "/b200/index.json"))) {
    INFO(set.dump());
    const std::string path = *folder + "/b200/" + set["name"].get<std::string>();
    const auto read = [&](const char* stem, const char* key) {
      const auto file = read_file(path + "/" + stem + ".npy");
      const Tensor tensor =
          read_tensor(FileKind::npy, std::as_bytes(std::span(*file)), file).tensor;
      const Format format =
          set[key] == "ue4m3" ? Format::e4m3 : parse_format(set[key].get<std::string>());
      return Matrix{tensor.data,      format, tensor.rows(), tensor.columns(),
                    tensor.columns(), 1,      file};
    };
    const auto [a, b] = std::pair(read("a", "a_format"), read("b", "b_format"));
    const auto [c, d] = std::pair(read("c", "accumulator").transposed(), read("d", "accumulator"));
    DotOptions options{set["preset"]};
    if (set.contains("recipe")) {
      options.block_scales_a = read("scale_a", "scale_format");
      options.block_scales_b = read("scale_b", "scale_format");
      options.recipe = parse_recipe(set["recipe"].get<std::string>());
    }
    require_same_bits(all_codes(dot(a, b, c, options).d), all_codes(d));
    for (std::int64_t row = 0; row < a.rows; ++row, ++results) {
      const auto own = [&](const Matrix& matrix) {
        return matrix_of(matrix.format, 1, matrix.columns, row_codes(matrix, row));
      };
      GemmOptions product{
          .preset = options.preset, .fast = true, .accumulate = true, .recipe = options.recipe};
      product.extras.c = own(c);
      if (options.block_scales_a && options.block_scales_b) {
        product.extras.block_scales_a = own(*options.block_scales_a);
        product.extras.block_scales_b = own(*options.block_scales_b);
      }
      require_from_every_backend(own(a), own(b), product, {d.code(0, row)});
    }
  }
  REQUIRE(results >= 49);
  WARN(results << " results of the B200: 0 mismatches");
}

TEST_CASE("every cuBLASLt call is reproduced by every backend", "[recordings]") {
  const auto [file, least] = GENERATE(
      table<std::string, int>({{"rtx4060.jsonl", 2272}, {"h100.jsonl", 90}, {"recipes.jsonl", 6}}));
  const auto folder = recordings_folder();
  if (!folder) return;
  const TensorArchive tensors(*folder + "/gemm/tensors.safetensors");
  const std::vector<json> lines = read_json_lines(*folder + "/gemm/" + file);
  int calls = 0;
  int replayed = 0;
  for (const json& call : lines) {
    if (calls++ % (sample_step() | 1) != 0 && least > 6) continue;
    INFO(call);
    require_from_every_backend(tensors.at(call["a"]), tensors.at(call["b"]),
                               options_of(call, tensors), all_codes(tensors.at(call["d"])));
    ++replayed;
  }
  REQUIRE(calls >= least);
  WARN(file << ": " << replayed << " of " << calls << " calls replayed, 0 mismatches");
}

TEST_CASE("every reference decision is reproduced, refusals included", "[recordings][no-gemm]") {
  const auto folder = recordings_folder();
  if (!folder) return;
  const std::vector<Record> records = read_records(*folder + "/splitk/decisions.csv");
  REQUIRE(records.size() >= 6000);
  for (const Record& row : records) {
    INFO(json(row).dump());
    GemmOptions options = options_of(row, row.at("profile"));
    options.splitk = parse_splitk(row.at("splitk"));
    options.strict = row.at("strict") == "1";
    if (row.at("source") == "unknown") {
      REQUIRE_THROWS_AS(plan_gemm(problem_of(row), options), SplitKUnknownError);
      continue;
    }
    const SplitDecision decision = plan_gemm(problem_of(row), options).decision;
    REQUIRE(std::to_string(decision.split.count) == row.at("S"));
    REQUIRE(name(decision.split.scheme) == row.at("scheme"));
    REQUIRE(name(decision.source) == row.at("source"));
    REQUIRE(decision.verified == (row.at("verified") == "1"));
  }
  WARN(records.size() << " decisions: 0 mismatches");
}

TEST_CASE("the profile ada accepts the calls that the RTX 4060 did", "[recordings][no-gemm]") {
  const auto folder = recordings_folder();
  if (!folder) return;
  const std::vector<Record> records = read_records(*folder + "/gemm/accepted.csv");
  REQUIRE(records.size() >= 9800);
  int unknown = 0;
  for (const Record& row : records) {
    INFO(json(row).dump());
    bool accepted = true;
    try {
      plan_gemm(problem_of(row), options_of(row, "ada"));
    } catch (const ReferenceRejectsError&) {
      accepted = false;
    } catch (const SplitKUnknownError&) {
      ++unknown;
    }
    REQUIRE(accepted == (row.at("accepted") == "1"));
  }
  WARN(records.size() << " calls: 0 mismatches; " << unknown << " accepted with an unknown split");
}

TEST_CASE("the H100's calls resolve to their recorded split, or to none", "[recordings][no-gemm]") {
  const auto folder = recordings_folder();
  if (!folder) return;
  const TensorArchive tensors(*folder + "/gemm/tensors.safetensors");
  const std::vector<json> lines = read_json_lines(*folder + "/gemm/h100.jsonl");
  int resolved = 0;
  int unknown = 0;
  for (const json& call : lines) {
    INFO(call);
    if (!call.contains("profile") || call["profile"].is_null()) continue;
    const json& shape = call["shape"];
    try {
      const CallPlan plan = plan_gemm({shape[0], shape[1], shape[2], tensors.at(call["a"]).format,
                                       tensors.at(call["b"]).format},
                                      {.fast = call["fast"],
                                       .out_dtype = tensors.at(call["d"]).format,
                                       .profile = call["profile"]});
      REQUIRE(to_string(plan.split) == call["splitk"].get<std::string>());
      ++resolved;
    } catch (const SplitKUnknownError&) {
      ++unknown;
    }
  }
  CHECK(std::pair(resolved, unknown) == std::pair(81, 8));
}
