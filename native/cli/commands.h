// Each command's arguments, as they were typed, and the function that runs it. Each returns the
// exit code, or throws an Error.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/run.h"
#include "mmaemu/error.h"
#include "mmaemu/files.h"
#include "mmaemu/identify.h"
#include "request/options.h"

namespace mmaemu::cli {

using Text = std::optional<std::string>;

/// An error's message, with its remedies written as the command's flags.
using Speller = std::function<std::string(const Error&)>;

/// What gemm, dot, explain, identify and attention have in common.
struct CallArguments {
  /// By the names of their rows. A size or a tensor is still the text that was typed.
  std::map<std::string_view, detail::OptionValue> options;
  Text a;
  Text b;
  Text output;
  TextOptions text;
  bool json = false;
};

struct GemmArguments : CallArguments {
  Text random;
  Text seed;
  bool revealing = false;
  Text save_operands;
};

struct IdentifyArguments : CallArguments {
  std::string out;
};

/// `a` and `b` are Q and K.
struct AttentionArguments : CallArguments {
  Text v;
  Text lse;
  Text random;
  Text seed;
  std::optional<int> kv_heads;
  std::optional<int> batch;
  std::optional<double> v_mean;
  Text save_operands;
  bool explain = false;
  Text identify;
};

struct DistinguishArguments {
  std::string first;
  std::string second;
  Text format;
  Text output;
  bool json = false;
};

/// Also dequantize's.
struct QuantizeArguments {
  std::string input;
  std::string output;
  Text format;
  Text recipe;
  bool tiles = false;
  bool sparse = false;
  bool lookup = false;
  TextOptions text;
  bool json = false;
};

struct ExplainArguments : CallArguments {
  Text m;
  Text n;
  Text k;
  Text model;
  std::optional<int> tensor_parallel;
  Text sweep_m;
};

struct TablesArguments {
  std::string table;                ///< show, score
  Text export_prefix;               ///< show
  std::vector<std::string> tables;  ///< verify
  bool on_device = false;           ///< verify
  std::string description;          ///< import
  std::string rows;                 ///< import
  std::string output;               ///< import
  bool json = false;
};

struct RecordArguments {
  std::string name;
  std::string output;
  std::vector<std::string> models;
  int tensor_parallel = 1;
  std::vector<std::string> layers;
  std::string batches = "1:512";
  Text shapes;
  Text workspace;
  int alignment = 0;
  TextOptions text;
  bool json = false;
};

struct CompileArguments {
  std::string gpu;
  std::string backend = "cuda";
  bool json = false;
};

struct ProbeArguments {
  bool refresh = false;
  bool atomics = false;
  int seconds = 20;
  std::vector<int> peer_test;  ///< as the child of --atomics: the two GPUs
  bool json = false;
};

struct DiffArguments {
  std::string x;
  std::string y;
  Text format;
  bool round = false;
  int places = 10;
  TextOptions text;
  bool json = false;
};

inline ExitCode exit_code_of(Verdict verdict) {
  if (verdict == Verdict::inconclusive) return undecided;
  return verdict == Verdict::wrong ? refused : fine;
}

ExitCode gemm_command(const GemmArguments& arguments);
ExitCode attention_command(const AttentionArguments& arguments);
ExitCode dot_command(const CallArguments& arguments);
ExitCode diff_command(const DiffArguments& arguments);
ExitCode explain_command(const ExplainArguments& arguments, const Speller& spell);
ExitCode identify_command(const IdentifyArguments& arguments);
ExitCode distinguish_command(const DistinguishArguments& arguments);
ExitCode quantize_command(const QuantizeArguments& arguments);
ExitCode dequantize_command(const QuantizeArguments& arguments);
ExitCode info_command(bool json);
ExitCode compile_command(const CompileArguments& arguments);
ExitCode selftest_command(bool json);
ExitCode probe_command(const ProbeArguments& arguments);
ExitCode tables_record_command(const RecordArguments& arguments);
ExitCode tables_replay_command(const TablesArguments& arguments);
ExitCode tables_list_command(const TablesArguments& arguments);
ExitCode tables_show_command(const TablesArguments& arguments);
ExitCode tables_score_command(const TablesArguments& arguments);
ExitCode tables_verify_command(const TablesArguments& arguments);
ExitCode tables_import_command(const TablesArguments& arguments);

}  // namespace mmaemu::cli
