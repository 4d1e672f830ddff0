// The command line's grammar, and how errors end a command.
#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdio>

#include "cli/commands.h"
#include "cli/console.h"
#include "mmaemu/cuda.h"
#include "mmaemu/version.h"

namespace mmaemu::cli {
namespace {

constexpr const char* files_help =
    "Files: .npy, FILE.safetensors:NAME, .csv, .tsv, .txt\n"
    "Formats: e4m3, e5m2, fp16, bf16, tf32, fp32, or torch's names\n\n";

/// An empty value is refused, since an unset shell variable would otherwise select a default.
template <class Target>
CLI::Option* add_text(CLI::App& command, const char* names, Target& target, const char* type,
                      const char* help) {
  return command
      .add_option_function<std::string>(
          names, [&target](const std::string& text) { target = text; }, help)
      ->type_name(type)
      ->check([](const std::string& text) { return text.empty() ? "the value is empty" : ""; });
}

void add_json(CLI::App& command, bool& json) {
  command.add_flag("--json", json, "Print the result as JSON");
}

void add_unit_options(CLI::App& command, UnitArguments& arguments) {
  add_text(command, "--profile", arguments.profile, "NAME",
           "A platform, with its split-K and its rejections: hopper, ada, this-gpu, or another in "
           "`mmaemu "
           "info`. With no profile, preset or GPU, it is MMAEMU_PROFILE, else a forgiving hopper");
  add_text(command, "--preset", arguments.preset, "NAME",
           "A tensor core's arithmetic alone: hopper, ada, another in `mmaemu info`, or a custom "
           "one such as block=32,term=14,result=13,floor=-132,chunk=128");
  add_text(command, "--gpu", arguments.gpu, "NAME",
           "The preset of a GPU: h100, a100, l40s, rtx4090, b200, sm_120 and so on");
  add_text(command, "--a-format,--a", arguments.a_format, "FORMAT",
           "A's format (default: its file's type if that has 8 or 16 bits, else e4m3)");
  add_text(command, "--b-format,--b", arguments.b_format, "FORMAT", "B's format, likewise");
  add_json(command, arguments.json);
}

void add_file_options(CLI::App& command, FileArguments& arguments) {
  add_text(command, "-o,--output", arguments.output, "FILE", "Write the result to this file");
  command.add_flag("--round", arguments.round,
                   "Round values that a format cannot hold: to nearest even, saturating");
}

void add_plan_options(CLI::App& command, PlanArguments& arguments, const char* out_dtype_names) {
  add_unit_options(command, arguments);
  command.add_flag("--fast", arguments.fast, "Fast accumulation (default: slow, as in torch)");
  add_text(
      command, "--splitk", arguments.splitk, "SPLIT",
      "auto (default): the profile's split; assume: the same, but 1 where it is unknown; 1; or "
      "S,scheme with serial or pairwise for ada, contiguous for hopper");
  command.add_flag("--strict,!--no-strict", arguments.strict,
                   "Neither infer nor assume a split (default: MMAEMU_SPLITK_STRICT)");
  add_text(command, "--workspace", arguments.workspace, "BYTES",
           "cuBLASLt's workspace, in place of the profile's: 4194304 or 4MiB");
  add_text(command, out_dtype_names, arguments.out_dtype, "FORMAT",
           "fp32 (default), bf16, fp16, e4m3 or e5m2");
  add_text(command, "--scale-a", arguments.scale_a, "X", "A's scale: a number or a file");
  add_text(command, "--scale-b", arguments.scale_b, "X", "B's scale");
  add_text(command, "--scale-result", arguments.scale_result, "X", "The scale of an FP8 output");
  command.add_flag("--accumulate", arguments.accumulate,
                   "Give the raw fp32 accumulator; --out-dtype then only selects the split");
  add_text(
      command, "--backend", arguments.backend, "NAME",
      "auto (default), cpu, cuda, reference, or another in `mmaemu info`; all give the same bits");
}

CLI::App* add_gemm(CLI::App& app, GemmArguments& arguments) {
  CLI::App& command = *app.add_subcommand("gemm", "Multiply two matrices as a GPU does");
  add_text(command, "A", arguments.a, "FILE", "[..., K]; without files, a seeded problem runs");
  add_text(command, "B", arguments.b, "FILE", "[K, N]");
  add_file_options(command, arguments);
  command.add_flag("--transpose-b", arguments.transpose_b,
                   "B is [N, K], as a linear layer's weight is");
  command.add_flag("--quantize", arguments.quantize,
                   "Scale each operand into its format's range, then round; FP8 codes are kept");
  add_plan_options(command, arguments, "--out-dtype");
  add_text(command, "--save-operands", arguments.save_operands, "FILE",
           "Keep the codes and scales in a .safetensors file, to repeat the call on a GPU");
  add_text(command, "--random", arguments.random, "M,N,K",
           "The size of the seeded problem (default: 512,1024,1920)");
  add_text(command, "--seed", arguments.seed, "N", "Its seed (default: 0)");
  command.add_option("--threads", arguments.threads, "Threads (default: the usable cores)");
  command.footer(
      std::string(files_help) +
      "Example:\n"
      "  mmaemu gemm x.npy model.safetensors:fc.weight --transpose-b --quantize -o y.npy");
  return &command;
}

CLI::App* add_dot(CLI::App& app, DotArguments& arguments) {
  CLI::App& command = *app.add_subcommand("dot", "Run one chain of instructions on each row");
  add_text(command, "A", arguments.a, "FILE", "[rows, K]")->required();
  add_text(command, "B", arguments.b, "FILE", "[rows, K]")->required();
  add_text(command, "C", arguments.c, "FILE", "[rows]: where each chain starts (default: 0)");
  add_file_options(command, arguments);
  add_unit_options(command, arguments);
  add_text(command, "--accumulator", arguments.accumulator, "FORMAT", "fp32 (default) or fp16");
  command.add_flag("--trace", arguments.trace, "Show each alignment, and the bits that it loses");
  command.add_option("--row", arguments.row, "Trace this row alone, counted from 0");
  command.footer(std::string(files_help) +
                 "Example:\n  mmaemu dot a.csv b.csv c.csv --preset ada --a e5m2 --b e5m2 --trace");
  return &command;
}

CLI::App* add_explain(CLI::App& app, ExplainArguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "explain", "Show gemm's plan and how its split-K is found, without running it");
  add_text(command, "M", arguments.m, "SIZE", "Rows of A: the batch size")->required();
  add_text(command, "N", arguments.n, "SIZE", "Columns of B")->required();
  add_text(command, "K", arguments.k, "SIZE", "The length of each sum")->required();
  add_text(command, "--sweep-m", arguments.sweep_m, "FROM:TO",
           "List the batch sizes at which the split changes, and how many outputs change with it");
  add_plan_options(command, arguments, "--out-dtype,--out");
  command.footer("Example:\n  mmaemu explain 16 1024 8192 --profile hopper --fast --sweep-m 1:256");
  return &command;
}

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
  if (json) print_json({{"validation", {{"name", error.name()}, {"message", message}}}});
  return dynamic_cast<const InvalidArgumentError*>(&error) != nullptr ? bad_usage : refused;
}

int run(int argc, char** argv) {
  CLI::App app("NVIDIA tensor-core matrix products, bit for bit, on any machine", "mmaemu");
  app.set_version_flag("--version", std::string(version()));
  app.require_subcommand(0, 1);
  GemmArguments gemm_arguments;
  DotArguments dot_arguments;
  ExplainArguments explain_arguments;
  DiffArguments diff_arguments;
  TablesArguments tables_arguments;
  RecordArguments record_arguments;
  ProbeArguments probe_arguments;
  bool info_json = false;
  const CLI::App* gemm = add_gemm(app, gemm_arguments);
  const CLI::App* dot = add_dot(app, dot_arguments);
  const CLI::App* explain = add_explain(app, explain_arguments);
  const CLI::App* diff = add_diff(app, diff_arguments);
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
    return message_for(error, *app.get_subcommands().front());
  };
  try {
    app.parse(argc, argv);
    if (*gemm) return gemm_command(gemm_arguments);
    if (*dot) return dot_command(dot_arguments);
    if (*diff) return diff_command(diff_arguments);
    if (*explain) return explain_command(explain_arguments, spell);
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
