#include "cli/run.h"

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

}  // namespace

int run(int argc, char** argv) {
  CLI::App app("The matrix products of NVIDIA's and AMD's GPUs, bit for bit, on any machine",
               "mmaemu");
  app.set_version_flag("--version", std::string(version()));
  app.require_subcommand(0, 1);
  GemmArguments gemm_arguments;
  AttentionArguments attention_arguments;
  CallArguments dot_arguments;
  ExplainArguments explain_arguments;
  DiffArguments diff_arguments;
  IdentifyArguments identify_arguments;
  DistinguishArguments distinguish_arguments;
  QuantizeArguments quantize_arguments;
  TablesArguments tables_arguments;
  RecordArguments record_arguments;
  ProbeArguments probe_arguments;
  CompileArguments compile_arguments;
  bool info_json = false;
  const CLI::App* gemm = add_gemm(app, gemm_arguments);
  const CLI::App* attention = add_attention(app, attention_arguments);
  const CLI::App* dot = add_dot(app, dot_arguments);
  const CLI::App* explain = add_explain(app, explain_arguments);
  const CLI::App* diff = add_diff(app, diff_arguments);
  const CLI::App* identify = add_identify(app, identify_arguments);
  const CLI::App* distinguish = add_distinguish(app, distinguish_arguments);
  const CLI::App* quantize = add_quantize(app, quantize_arguments);
  const CLI::App* dequantize = add_dequantize(app, quantize_arguments);
  const TablesCommands tables = add_tables(app, tables_arguments, record_arguments);
  const CLI::App* probe = add_probe(app, probe_arguments);
  const CLI::App* compile = add_compile(app, compile_arguments);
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
    if (*attention) return attention_command(attention_arguments);
    if (*dot) return dot_command(dot_arguments);
    if (*diff) return diff_command(diff_arguments);
    if (*explain) return explain_command(explain_arguments, spell);
    if (*identify) return identify_command(identify_arguments);
    if (*distinguish) return distinguish_command(distinguish_arguments);
    if (*quantize) return quantize_command(quantize_arguments);
    if (*dequantize) return dequantize_command(quantize_arguments);
    if (*tables.show) return tables_show_command(tables_arguments);
    if (*tables.score) return tables_score_command(tables_arguments);
    if (*tables.record) return tables_record_command(record_arguments);
    if (tables_arguments.on_device) return tables_replay_command(tables_arguments);
    if (*tables.verify) return tables_verify_command(tables_arguments);
    if (*tables.import) return tables_import_command(tables_arguments);
    if (*tables.any) return tables_list_command(tables_arguments);
    if (*probe) return probe_command(probe_arguments);
    if (*compile) return compile_command(compile_arguments);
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

}  // namespace mmaemu::cli
