// The command line's grammar, and how errors end a command.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/grammar.h"
#include "cli/input_files.h"
#include "cli/outputs.h"
#include "mmaemu/cuda.h"
#include "mmaemu/version.h"

namespace mmaemu::cli {
namespace {

struct TablesCommands {
  const CLI::App* any;
  const CLI::App* show;
  const CLI::App* verify;
  const CLI::App* import;
  const CLI::App* record;
};

CLI::App* add_record(CLI::App& tables, RecordArguments& arguments) {
  CLI::App& command = *tables.add_subcommand(
      "record",
      "Ask cuBLASLt on this GPU how it splits K, and make a table; run it again to resume");
  add_text(command, "NAME", arguments.name, "NAME", "Of the table and its profile")->required();
  add_text(command, "-o,--output", arguments.output, "FILE", "The .zst file to write")->required();
  command
      .add_option("--model", arguments.models,
                  "Its layers: gpt2, gpt2-xl, llama3-8b, llama3-70b, evo2-1b, evo2-7b or evo2-40b")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command
      .add_option("--layer", arguments.layers,
                  "A layer of your own; this and --model can be repeated")
      ->type_name("N,K")
      ->allow_extra_args(false);
  add_text(command, "--m", arguments.batches, "SIZES",
           "The batch sizes of those layers, as in 1:256,512,1024 (default: 1:512)");
  add_text(command, "--shapes", arguments.shapes, "FILE", "Single shapes: each row is M, N and K");
  add_text_file_options(command, arguments.text);
  add_text(command, "--workspace", arguments.workspace, "BYTES", "The caller's (default: 1MiB)");
  command
      .add_option("--alignment", arguments.alignment,
                  "256 for Transformer Engine (default: none, as torch)")
      ->check(CLI::IsMember({0, 256}));
  add_json(command, arguments.json);
  command.footer(
      "Example:\n  mmaemu tables record my-h200 --model llama3-8b --m 1:256 -o my-h200.zst");
  return &command;
}

CLI::App* add_probe(CLI::App& app, ProbeArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("probe", "Report this machine's GPUs and their links, with advice");
  command.add_flag("--refresh", arguments.refresh, "Probe again, though there is a cached report");
  command.add_flag("--atomics", arguments.atomics,
                   "Also try atomics between each pair of GPUs, in a child process");
  command
      .add_option("--timeout", arguments.seconds, "The seconds that each pair gets (default: 20)")
      ->check(CLI::Range(1, 3600));
  command.add_option("--peer-test", arguments.peer_test)->expected(2)->group("");
  add_json(command, arguments.json);
  command.footer("Example:\n  mmaemu probe --atomics");
  return &command;
}

TablesCommands add_tables(CLI::App& app, TablesArguments& arguments, RecordArguments& record) {
  CLI::App& tables =
      *app.add_subcommand("tables", "List, show, verify, import and record split-K tables");
  tables.require_subcommand(0, 1);
  add_json(tables, arguments.json);
  tables.footer(
      "Your own tables are the .zst files in the folders of MMAEMU_TABLE_PATH.\n\n"
      "Example:\n  mmaemu tables show hopper");
  const auto add = [&](const char* name, const char* help, const std::string& example) {
    CLI::App* command = tables.add_subcommand(name, help);
    add_json(*command, arguments.json);
    return command->footer("Example:\n  mmaemu tables " + example);
  };
  add("list", "The shipped tables and your own (the default)", "list");

  CLI::App* show =
      add("show", "A table's coverage, envelopes and provenance", "show ada --export mine");
  add_text(*show, "TABLE", arguments.table, "NAME", "An id, a profile or a .zst file")->required();
  add_text(*show, "--export", arguments.export_prefix, "PREFIX",
           "Write PREFIX.json and PREFIX.csv, which import reads");

  CLI::App* verify =
      add("verify", "Check tables for damage and contradictions; exit with 1 if any fails",
          "verify mine.zst");
  verify->add_option("TABLE", arguments.tables, "Ids, profiles or .zst files (default: all)");
  verify->add_flag(
      "--device", arguments.on_device,
      "Compare one table with real GEMMs on this GPU, and mark the splits that agree in its file");

  CLI::App* import = add("import", "Make a table from a description and rows",
                         "import mine.json mine.csv -o mine.zst");
  add_text(*import, "DESCRIPTION", arguments.description, "FILE",
           "JSON: the platform and its profiles")
      ->required();
  add_text(*import, "ROWS", arguments.rows, "FILE",
           "CSV: M,N,K,a,b,out,fast,workspace,S,custom_option")
      ->required();
  add_text(*import, "-o,--output", arguments.output, "FILE", "The .zst file to write")->required();
  return {&tables, show, verify, import, add_record(tables, record)};
}

CLI::App* add_diff(CLI::App& app, DiffArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("diff", "Compare two results; exit with 1 if a bit differs");
  add_text(command, "X", arguments.x, "FILE", "One result")->required();
  add_text(command, "Y", arguments.y, "FILE", "The other")->required();
  add_text(command, "--format", arguments.format, "FORMAT",
           "Compare in this format (default: the files' own)");
  command.add_flag("--round", arguments.round, "Round values that the format cannot hold");
  add_text_file_options(command, arguments.text);
  command.add_option("--places", arguments.places, "How many mismatches to list (default: 10)")
      ->check(CLI::Range(0, 1'000'000));
  add_json(command, arguments.json);
  command.footer(std::string(files_help) + "Example:\n  mmaemu diff hopper.npy ada.npy");
  return &command;
}

/// The error's message, with those of its remedies that this command has, spelled as flags.
std::string message_for(const Error& error, const CLI::App& command) {
  std::vector<Remedy> remedies = error.remedies();
  std::erase_if(remedies, [&](const Remedy& remedy) {
    return command.get_option_no_throw(flag_of(remedy.option)) == nullptr;
  });
  return InvalidArgumentError(error.cause(), remedies).message([](const Remedy& remedy) {
    return remedy.value.empty() ? flag_of(remedy.option)
                                : flag_of(remedy.option) + " " + remedy.value;
  });
}

ExitCode fail(const Error& error, const std::string& message, bool json) {
  say(error.name(), message);
  if (json) print_json(failure_json(error, message));
  return dynamic_cast<const InvalidArgumentError*>(&error) != nullptr ? bad_usage : refused;
}

int run(int argc, char** argv) {
  CLI::App app("NVIDIA tensor-core matrix products, bit for bit, on any machine", "mmaemu");
  app.set_version_flag("--version", std::string(version()));
  app.require_subcommand(0, 1);
  GemmArguments gemm_arguments;
  CallArguments dot_arguments;
  ExplainArguments explain_arguments;
  DiffArguments diff_arguments;
  IdentifyArguments identify_arguments;
  DistinguishArguments distinguish_arguments;
  QuantizeArguments quantize_arguments;
  TablesArguments tables_arguments;
  RecordArguments record_arguments;
  ProbeArguments probe_arguments;
  bool info_json = false;
  const CLI::App* gemm = add_gemm(app, gemm_arguments);
  const CLI::App* dot = add_dot(app, dot_arguments);
  const CLI::App* explain = add_explain(app, explain_arguments);
  const CLI::App* diff = add_diff(app, diff_arguments);
  const CLI::App* identify = add_identify(app, identify_arguments);
  const CLI::App* distinguish = add_distinguish(app, distinguish_arguments);
  const CLI::App* quantize = add_quantize(app, quantize_arguments);
  const CLI::App* dequantize = add_dequantize(app, quantize_arguments);
  const TablesCommands tables = add_tables(app, tables_arguments, record_arguments);
  const CLI::App* probe = add_probe(app, probe_arguments);
  CLI::App* selftest = app.add_subcommand(
      "selftest", "Run every kernel's gate; exit with 1 if one fails, and 4 with no GPU");
  add_json(*selftest, info_json);
  selftest->footer("Example:\n  mmaemu selftest");
  CLI::App* info = app.add_subcommand("info", "List the version, backends, presets and profiles");
  add_json(*info, info_json);
  info->footer("Example:\n  mmaemu info --json");
  app.footer("Example:\n  mmaemu gemm --profile ada --fast");

  // Read here, since a usage error ends parsing before the flag is stored.
  const bool json = std::find(argv + 1, argv + argc, std::string_view("--json")) != argv + argc;
  const Speller spell = [&](const Error& error) {
    const CLI::App* command = &app;
    while (!command->get_subcommands().empty()) command = command->get_subcommands().front();
    return message_for(error, *command);
  };
  const auto dispatch = [&] {
    if (*gemm) return gemm_command(gemm_arguments);
    if (*dot) return dot_command(dot_arguments);
    if (*diff) return diff_command(diff_arguments);
    if (*explain) return explain_command(explain_arguments, spell);
    if (*identify) return identify_command(identify_arguments);
    if (*distinguish) return distinguish_command(distinguish_arguments);
    if (*quantize) return quantize_command(quantize_arguments);
    if (*dequantize) return dequantize_command(quantize_arguments);
    if (*tables.show) return tables_show_command(tables_arguments);
    if (*tables.record) return tables_record_command(record_arguments);
    if (tables_arguments.on_device) return tables_replay_command(tables_arguments);
    if (*tables.verify) return tables_verify_command(tables_arguments);
    if (*tables.import) return tables_import_command(tables_arguments);
    if (*tables.any) return tables_list_command(tables_arguments);
    if (*probe) return probe_command(probe_arguments);
    if (*selftest) return selftest_command(info_json);
    if (*info) return info_command(info_json);
    std::fputs(app.help().c_str(), stderr);
    return bad_usage;
  };
  try {
    guard_outputs(json);
    app.parse(argc, argv);
    try {
      return dispatch();
    } catch (const Error&) {
      // A changed input explains whatever else went wrong.
      check_inputs_are_unchanged();
      throw;
    }
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    const InvalidArgumentError usage(std::string(error.what()) + " (see --help)");
    return fail(usage, usage.what(), json);
  } catch (const NoGpuError& error) {
    const ExitCode code = fail(error, spell(error), json);
    return *tables.any ? nothing_to_test : code;
  } catch (const Error& error) {
    return fail(error, spell(error), json);
  } catch (const std::bad_alloc&) {
    const InvalidArgumentError error("the problem does not fit in memory");
    return fail(error, error.what(), json);
  }
}

}  // namespace
}  // namespace mmaemu::cli

int main(int argc, char** argv) {
  using namespace mmaemu::cli;
  try {
    const int code = run(argc, argv);
    if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return code;
    std::perror("mmaemu: cannot write to standard output");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "mmaemu: internal error: %s\n", error.what());
  }
  return bad_usage;
}
