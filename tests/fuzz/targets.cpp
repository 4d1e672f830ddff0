#include "fuzz/targets.h"

#include <algorithm>
#include <stdexcept>

#include "files/codecs.h"
#include "mmaemu/explain.h"
#include "mmaemu/generate.h"
#include "mmaemu/model.h"
#include "mmaemu/operand.h"
#include "plan/sealed.h"
#include "plan/torch_rules.h"
#include "request/attention_request.h"
#include "request/checkpoint.h"
#include "splitk/container.h"
#include "support/strings.h"

namespace testing {
namespace {

using namespace mmaemu;
using Bytes = std::span<const std::byte>;

void require(bool holds, const char* what) {
  if (!holds) throw std::logic_error(what);
}

void use_tensor(FileKind kind, Bytes input, std::string_view name = {},
                const TextOptions& text = {}) {
  const Tensor tensor = read_tensor(kind, input, nullptr, name, text).tensor;
  OperandOptions options{.conversion = Conversion::round};
  if (tensor.type == ElementType::bits8) options.format = Format::e4m3;
  const Matrix codes = to_operand(tensor, options).codes;
  if (codes.rows * codes.columns == 0) return;
  std::vector<std::byte> file;
  write_tensors(FileKind::npy, std::array{NamedMatrix{"", codes, {codes.rows, codes.columns}}},
                [&](Bytes piece) { file.insert(file.end(), piece.begin(), piece.end()); });
  require(file.size() > static_cast<std::size_t>(codes.rows * codes.columns), "codes were lost");
}

/// The input is a window, and then the numbers of a call, with spaces between. A small one is run.
void use_attention(Bytes input) {
  const std::vector<std::string_view> words = detail::split(detail::as_text(input), ' ');
  std::array<int, 9> numbers{};
  for (std::size_t i = 1; i < std::min(words.size(), numbers.size() + 1); ++i)
    numbers.at(i - 1) = static_cast<int>(detail::parse_integer(words[i]).value_or(0));
  const auto [heads, kv_heads, queries, keys, size, key_block, splits, sms, flags] = numbers;
  const auto unless_zero = [](int number) {
    return number != 0 ? std::optional(number) : std::nullopt;
  };
  const AttentionProblem problem{
      heads, queries, keys, size, (flags & 4) != 0 ? Format::e4m3 : Format::bf16, kv_heads};
  const AttentionOptions options{.kernel = static_cast<AttentionKernel>(flags & 3),
                                 .causal = (flags & 8) != 0,
                                 .window = detail::parse_window(words[0]),
                                 .paged = (flags & 16) != 0,
                                 .key_block = unless_zero(key_block),
                                 .splits = unless_zero(splits),
                                 .sms = unless_zero(sms)};
  try {
    const AttentionPlan plan = plan_attention(problem, options).plan;
    if ((problem.rows() + kv_heads) * (problem.keys + 1) > (1 << 16) / size) return;
    const Matrix k = random_matrix(problem.kv_heads * keys, size, problem.format, 0);
    const AttentionOperands operands{random_matrix(problem.rows(), size, problem.format, 1), k, k};
    const auto output_of = [&](const char* backend) {
      std::vector<std::byte> out(output_bytes(plan));
      std::vector<float> lse(problem.rows());
      run_attention(plan, operands, out, lse, {backend});
      return out;
    };
    require(output_of("auto") == output_of("reference"), "the backends differ");
  } catch (const UnsupportedFeatureError& error) {
    throw InvalidArgumentError(error.what());
  }
}

/// The input is an index, a form feed, and the one shard that it may name.
void use_checkpoint(Bytes input) {
  constexpr std::int64_t most_elements = 1 << 16;
  const std::size_t feed = std::min(detail::as_text(input).find('\f'), input.size());
  const std::vector<std::string> files{"m-1-of-1.safetensors", "m.safetensors.index.json"};
  const detail::Folder folder{
      [&] { return std::vector(files.begin(), files.end() - (feed == 0 ? 1 : 0)); },
      [&](const std::string& file) {
        return detail::FileBytes{
            file == files[1] ? input.first(feed) : input.subspan(std::min(feed + 1, input.size()))};
      }};
  detail::Shards shards(folder, "");
  bool is_read = false;
  for (const std::string& name : shards.names_from("")) {
    for (const std::string& wanted : {name, name + "[1]"}) {
      try {
        const detail::StoredOperand operand = read_stored(shards, wanted, wanted, {}).operand;
        if (operand.elements.rows() > most_elements || !operand.has_companions()) continue;
        require(dequantize(settle(operand, {})).rows() == operand.elements.rows(),
                "rows were lost");
        is_read = true;
      } catch (const InvalidArgumentError&) {
        continue;
      }
    }
  }
  if (!is_read) throw InvalidArgumentError("no tensor has scales");
}

void use_table(const Table& table) {
  constexpr std::int64_t most_rows = 20'000;
  std::int64_t rows = 0;
  for (const Setting& setting : table.settings()) rows += table.coverage(setting).rows;
  if (rows > most_rows) return;
  require(audit(table).rows == rows, "the coverage is not that of the rows");
  for (const Setting& setting : table.settings()) {
    table.for_each_row(setting, [&](const Shape& shape, const Heuristic& heuristic) {
      require(table.find(shape, setting) == heuristic, "a row is not found");
    });
    require(table.predict({3, 48, 640}, setting).has_value() == (table.coverage(setting).rows > 0),
            "rows predict nothing");
  }
  const auto catalog = std::make_shared<Catalog>();
  catalog->add(table);
  for (const std::int64_t m : {1, 4, 100'000}) {
    explain({m, 32, 512},
            {.fast = true,
             .splitk = SplitRule::assume,
             .profile = table.description().profiles[0].name,
             .catalog = catalog},
            "reference");
  }
}

/// The input is a description, a form feed, and rows.
void use_import(Bytes input) {
  const std::size_t feed = std::min(detail::as_text(input).find('\f'), input.size());
  const std::vector<std::byte> file =
      import_table(input.first(feed), input.subspan(std::min(feed + 1, input.size())));
  std::array<std::vector<std::byte>, 2> texts;
  const auto into = [](std::vector<std::byte>& text) {
    return [&text](Bytes piece) { text.insert(text.end(), piece.begin(), piece.end()); };
  };
  try {
    export_description(Table(file), into(texts[0]));
    export_rows(Table(file), into(texts[1]));
    require(import_table(texts[0], texts[1]) == file, "the export gives another table");
  } catch (const InvalidArgumentError& error) {
    throw std::logic_error(std::string("what was imported is refused: ") + error.what());
  }
  use_table(Table(file));
}

}  // namespace

bool fuzz(std::string_view target, Bytes input) {
  try {
    if (target == "npy") {
      use_tensor(FileKind::npy, input);
    } else if (target == "safetensors") {
      for (const std::string& name : safetensors_names(input)) {
        use_tensor(FileKind::safetensors, input, name);
      }
    } else if (target == "text") {
      // Its length chooses among the options.
      constexpr std::array<std::optional<bool>, 3> answers{std::nullopt, true, false};
      try {
        use_tensor(FileKind::csv, input, {},
                   {answers.at(input.size() % 3), answers.at(input.size() / 3 % 3)});
      } catch (const InvalidArgumentError&) {
        use_tensor(FileKind::csv, input);
      }
    } else if (target == "attention") {
      use_attention(input);
    } else if (target == "checkpoint") {
      use_checkpoint(input);
    } else if (target == "model") {
      for (const ModelLayer& layer : read_model(input, 1 << input.size() % 3).layers)
        require(std::min(layer.n, layer.k) >= 1 && std::max(layer.n, layer.k) <= max_dimension,
                "a layer has no size");
    } else if (target == "gpu") {
      try {
        const Gpu gpu = parse_gpu(detail::as_text(input));
        require(parse_gpu(gpu.architecture()).preset() == parse_preset(gpu.preset()).name,
                "a GPU's architecture has another preset");
      } catch (const UnsupportedFeatureError&) {
        return false;
      }
    } else if (target == "plan") {
      detail::unseal(detail::as_text(input));
    } else if (target == "workspace") {
      const auto bytes = detail::parse_workspace_config(detail::as_text(input));
      require(!bytes || (*bytes >= 0 && *bytes <= max_workspace && *bytes % 1024 == 0),
              "a workspace has no such size");
      return bytes.has_value();
    } else if (target == "table") {
      use_table(Table(input));
    } else if (target == "contents") {
      // Behind a sound checksum, which would otherwise stop nearly every input.
      use_table(Table(detail::pack_frame(detail::as_text(input))));
    } else {
      require(target == "import", "there is no such target");
      use_import(input);
    }
  } catch (const InvalidArgumentError&) {
    return false;
  }
  return true;
}

}  // namespace testing
