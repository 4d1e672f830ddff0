// Each command's arguments, as they were typed, and the function that runs it. Each returns the
// exit code, or throws an Error.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "mmaemu/error.h"

namespace mmaemu::cli {

enum ExitCode { fine = 0, refused = 1, bad_usage = 2, nothing_to_test = 4 };

using Text = std::optional<std::string>;

/// An error's message, with its remedies written as the command's flags.
using Speller = std::function<std::string(const Error&)>;

/// What gemm, dot and explain have in common.
struct UnitArguments {
  std::string preset;
  std::string profile;
  std::string gpu;
  Text a_format;
  Text b_format;
  bool json = false;
};

/// What gemm and explain have in common.
struct PlanArguments : UnitArguments {
  bool fast = false;
  bool accumulate = false;
  std::optional<bool> strict;
  Text splitk;
  Text workspace;
  Text out_dtype;
  Text scale_a;
  Text scale_b;
  Text scale_result;
  std::string backend;
};

/// What gemm and dot have in common.
struct FileArguments {
  Text a;
  Text b;
  Text output;
  bool round = false;
};

struct GemmArguments : PlanArguments, FileArguments {
  Text random;
  Text seed;
  bool transpose_b = false;
  bool quantize = false;
  Text save_operands;
  std::optional<int> threads;
};

struct DotArguments : UnitArguments, FileArguments {
  Text c;
  Text accumulator;
  bool trace = false;
  std::optional<std::int64_t> row;
};

struct ExplainArguments : PlanArguments {
  std::string m;
  std::string n;
  std::string k;
  Text sweep_m;
};

struct TablesArguments {
  std::string table;                ///< show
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
  std::vector<std::string> layers;
  std::string batches = "1:512";
  Text shapes;
  Text workspace;
  int alignment = 0;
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
  bool json = false;
};

ExitCode gemm_command(const GemmArguments& arguments);
ExitCode dot_command(const DotArguments& arguments);
ExitCode diff_command(const DiffArguments& arguments);
ExitCode explain_command(const ExplainArguments& arguments, const Speller& spell);
ExitCode info_command(bool json);
ExitCode selftest_command(bool json);
ExitCode probe_command(const ProbeArguments& arguments);
ExitCode tables_record_command(const RecordArguments& arguments);
ExitCode tables_replay_command(const TablesArguments& arguments);
ExitCode tables_list_command(const TablesArguments& arguments);
ExitCode tables_show_command(const TablesArguments& arguments);
ExitCode tables_verify_command(const TablesArguments& arguments);
ExitCode tables_import_command(const TablesArguments& arguments);

}  // namespace mmaemu::cli
