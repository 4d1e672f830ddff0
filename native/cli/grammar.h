// The commands' grammars.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"

namespace mmaemu::cli {

inline constexpr const char* files_help =
    "Files: .npy, FILE.safetensors:NAME, MODEL_FOLDER:NAME, .csv, .tsv, .txt\n"
    "Formats: e4m3, e5m2, e4m3fnuz, e5m2fnuz, e3m2, e2m3, e2m1, fp16, bf16,\n"
    "tf32, fp32, or torch's names\n\n";

/// An empty value is refused, since an unset shell variable would otherwise select a default.
inline CLI::Option* add_text_function(CLI::App& command, const std::string& names,
                                      const std::string& help,
                                      const std::function<void(const std::string&)>& store) {
  return command.add_option_function<std::string>(names, store, help)
      ->check([](const std::string& text) { return text.empty() ? "the value is empty" : ""; });
}

template <class Target>
CLI::Option* add_text(CLI::App& command, const char* names, Target& target, const char* type,
                      const char* help) {
  return add_text_function(command, names, help,
                           [&target](const std::string& text) { target = text; })
      ->type_name(type);
}

inline void add_json(CLI::App& command, bool& json) {
  command.add_flag("--json", json, "Print the result as JSON");
}

inline void add_text_file_options(CLI::App& command, TextOptions& text) {
  command.add_flag(
      "--header,!--no-header", text.header,
      "Whether the first row of each text file holds labels, where it could be 0, 1, 2...");
  command.add_flag("--index,!--no-index", text.index, "The same for the first column");
}

/// Each returns its subcommand.
CLI::App* add_gemm(CLI::App& app, GemmArguments& arguments);
CLI::App* add_attention(CLI::App& app, AttentionArguments& arguments);
CLI::App* add_dot(CLI::App& app, CallArguments& arguments);
CLI::App* add_explain(CLI::App& app, ExplainArguments& arguments);
CLI::App* add_identify(CLI::App& app, IdentifyArguments& arguments);
CLI::App* add_distinguish(CLI::App& app, DistinguishArguments& arguments);
CLI::App* add_quantize(CLI::App& app, QuantizeArguments& arguments);
CLI::App* add_dequantize(CLI::App& app, QuantizeArguments& arguments);
CLI::App* add_diff(CLI::App& app, DiffArguments& arguments);
CLI::App* add_compile(CLI::App& app, CompileArguments& arguments);
CLI::App* add_probe(CLI::App& app, ProbeArguments& arguments);

struct TablesCommands {
  const CLI::App* any;
  const CLI::App* show;
  const CLI::App* verify;
  const CLI::App* import;
  const CLI::App* record;
  const CLI::App* score;
};

TablesCommands add_tables(CLI::App& app, TablesArguments& arguments, RecordArguments& record);

}  // namespace mmaemu::cli
