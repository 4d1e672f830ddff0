#include "cli/grammar.h"

#include "cli/console.h"

namespace mmaemu::cli {
namespace {

using detail::Taker;

/// Its flag, with any other spellings.
std::string names_of(const detail::Option& option, unsigned call) {
  if (option.name == "c" && call == Taker::dot) return "C";
  std::string flag = flag_of(option.name);
  if (option.name == "out_dtype" && call == Taker::explain) return flag + ",--out";
  if (option.name == "a_format" || option.name == "b_format") return flag + ",--" + option.name[0];
  if (option.name == "alibi_slopes") return flag + ",--alibi";
  // A flag that a variable can set needs a way to be unset.
  if (option.type == detail::OptionType::flag && *option.variable != '\0')
    return flag + ",!--no-" + flag.substr(2);
  return flag;
}

void add_option(CLI::App& command, const detail::Option& option, const std::string& names,
                CallArguments& arguments) {
  const auto store_number = [&](auto number) { arguments.options[option.name].number = number; };
  std::string help = option.help;
  if (*option.variable != '\0') help += std::string(". Its variable is ") + option.variable;
  if (option.type == detail::OptionType::flag) {
    command.add_flag_function(
               names, [=](std::int64_t sign) { store_number(sign > 0); }, help)
        ->take_last();
    return;
  }
  const std::string placeholder = help.substr(0, help.find(':'));
  help.erase(0, placeholder.size() + 2);
  CLI::Option* added = option.type == detail::OptionType::integer
                           ? command.add_option_function<int>(names, store_number, help)
                           : add_text_function(command, names, help, [&](const std::string& text) {
                               arguments.options[option.name].text = text;
                             });
  added->type_name(placeholder);
}

using Helps = std::initializer_list<std::pair<const char*, const char*>>;

/// The table's options for one call. Those in `own_helps` mean something else in this command.
void add_options(CLI::App& command, unsigned call, CallArguments& arguments, Helps own_helps = {}) {
  for (const detail::Option& option : detail::call_options()) {
    if (option.is_for(Taker::command, call))
      add_option(command, option, names_of(option, call), arguments);
  }
  for (const auto& [names, help] : own_helps) command.get_option(names)->description(help);
  add_text_file_options(command, arguments.text);
  add_json(command, arguments.json);
}

CLI::App* add_record(CLI::App& tables, RecordArguments& arguments) {
  CLI::App& command = *tables.add_subcommand(
      "record",
      "Ask cuBLASLt on this GPU how it splits K, and make a table; run it again to resume");
  add_text(command, "NAME", arguments.name, "NAME", "Of the table and its profile")->required();
  add_text(command, "-o,--output", arguments.output, "FILE", "The .zst file to write")->required();
  command
      .add_option("--model", arguments.models,
                  "Its layers: gpt2, gpt2-xl, llama3-8b, llama3-70b, evo2-1b, evo2-7b, evo2-40b, "
                  "or a config.json")
      ->type_name("NAME")
      ->allow_extra_args(false);
  command
      .add_option("--layer", arguments.layers,
                  "A layer of your own; this and --model can be repeated")
      ->type_name("N,K")
      ->allow_extra_args(false);
  command
      .add_option("--tensor-parallel", arguments.tensor_parallel,
                  "The GPUs that share a config.json's layers")
      ->type_name("N");
  add_text(command, "--m", arguments.batches, "SIZES",
           "The batch sizes of those layers, as in 1:256,512,1024 (default: 1:512)");
  add_text(command, "--shapes", arguments.shapes, "FILE", "Single shapes: each row is M, N and K");
  add_text_file_options(command, arguments.text);
  add_text(command, "--workspace", arguments.workspace, "BYTES", "The caller's (default: torch's)");
  command
      .add_option("--alignment", arguments.alignment,
                  "256 notes that the caller is Transformer Engine; it changes no answer")
      ->check(CLI::IsMember({0, 256}));
  add_json(command, arguments.json);
  command.footer(
      "Example:\n  mmaemu tables record my-h200 --model llama3-8b --m 1:256 -o my-h200.zst");
  return &command;
}

}  // namespace

CLI::App* add_gemm(CLI::App& app, GemmArguments& arguments) {
  CLI::App& command = *app.add_subcommand("gemm", "Multiply two matrices as a GPU does");
  add_text(command, "A", arguments.a, "FILE", "[..., K]; without files, a seeded problem runs");
  add_text(command, "B", arguments.b, "FILE", "[K, N], or [..., K, N] for a batch");
  add_text(command, "-o,--output", arguments.output, "FILE", "Write the result to this file");
  add_options(command, Taker::gemm, arguments);
  add_text(command, "--save-operands", arguments.save_operands, "FILE",
           "Keep the codes and scales in a .safetensors file, to repeat the call on a GPU");
  add_text(command, "--random", arguments.random, "M,N,K",
           "The size of the seeded problem (default: 512,1024,1920)");
  add_text(command, "--seed", arguments.seed, "N", "Its seed (default: 0)");
  command.add_flag("--revealing", arguments.revealing,
                   "Seed it with operands that expose a kernel's bugs, for `identify`");
  command.footer(
      std::string(files_help) +
      "Example:\n"
      "  mmaemu gemm x.npy model.safetensors:fc.weight --transpose-b --quantize -o y.npy");
  return &command;
}

CLI::App* add_attention(CLI::App& app, AttentionArguments& arguments) {
  CLI::App& command = *app.add_subcommand("attention", "Attend as FlashAttention does on a GPU");
  add_text(command, "Q", arguments.a, "FILE",
           "[..., heads, length, size], or [length, size]; without files, a seeded problem runs");
  add_text(command, "K", arguments.b, "FILE", "Likewise; it can have fewer heads");
  add_text(command, "V", arguments.v, "FILE", "As K");
  add_text(command, "-o,--output", arguments.output, "FILE", "Write the result to this file");
  add_text(command, "--lse", arguments.lse, "FILE", "Write each row's log-sum-exp to this one");
  add_options(
      command, Taker::attention, arguments,
      {{"--gpu", "Such as a100, h100-sxm or rtx4090. Its name gives the SMs where it fixes them"},
       {"--profile", "The GPU of a profile, such as this-gpu. Its variable is MMAEMU_PROFILE"},
       {"--preset",
        "A tensor core's arithmetic alone: hopper (default), ampere, or another in "
        "`mmaemu info`"},
       {"--quantize", "Scale each operand's values into e4m3's range, and make that its descale"},
       {"--backend",
        "auto (default), cpu, reference, or another of the CPU's in `mmaemu info`. Its "
        "variable is MMAEMU_BACKEND"}});
  add_text(command, "--random", arguments.random, "HEADS,QUERIES,KEYS,SIZE",
           "The size of the seeded problem (default: 4,512,512,128)");
  command.add_option("--kv-heads", arguments.kv_heads, "Its heads of K and V (default: as many)")
      ->type_name("N");
  command.add_option("--batch", arguments.batch, "Its batch size")->type_name("N");
  command
      .add_option("--v-mean", arguments.v_mean,
                  "Added to its V, since a model's is not centred (default: 0)")
      ->type_name("X");
  add_text(command, "--seed", arguments.seed, "N", "Its seed (default: 0)");
  add_text(command, "--save-operands", arguments.save_operands, "FILE",
           "Keep its q, k and v in a .safetensors file");
  CLI::Option* explain = command.add_flag(
      "--explain", arguments.explain,
      "Show the plan, and where decoding and prefill split differently; run nothing");
  CLI::Option* identify = add_text(
      command, "--identify", arguments.identify, "FILE",
      "Find the build, key block and splits that give this output; exit with 1 if it is wrong");
  for (CLI::Option* mode : {explain, identify})
    mode->excludes("--output", "--lse", "--save-operands");
  explain->excludes(identify);
  command.footer(std::string(files_help) +
                 "Example:\n  mmaemu attention q.npy k.npy v.npy --gpu a100 --causal -o out.npy");
  return &command;
}

CLI::App* add_compile(CLI::App& app, CompileArguments& arguments) {
  CLI::App& command =
      *app.add_subcommand("compile", "Compile the CUDA kernels into the cache; no GPU is needed");
  add_text(command, "GPU", arguments.gpu, "NAME", "Such as rtx4090 or sm_89")->required();
  add_text(command, "--backend", arguments.backend, "NAME",
           "Only the kernels of one, such as cuda:wide");
  add_json(command, arguments.json);
  command.footer("Example:\n  mmaemu compile rtx4090 --backend cuda:plain");
  return &command;
}

CLI::App* add_dot(CLI::App& app, CallArguments& arguments) {
  CLI::App& command = *app.add_subcommand("dot", "Run one chain of instructions on each row");
  add_text(command, "A", arguments.a, "FILE", "[rows, K]")->required();
  add_text(command, "B", arguments.b, "FILE", "[rows, K]")->required();
  add_text(command, "-o,--output", arguments.output, "FILE", "Write the result to this file");
  add_options(command, Taker::dot, arguments,
              {{"C", "[rows]: where each chain starts (default: 0)"}});
  command.footer(std::string(files_help) +
                 "Example:\n  mmaemu dot a.csv b.csv c.csv --preset ada --a e5m2 --b e5m2 --trace");
  return &command;
}

CLI::App* add_explain(CLI::App& app, ExplainArguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "explain", "Show gemm's plan and how its split-K is found, without running it");
  add_text(command, "M", arguments.m, "SIZE", "Rows of A: the batch size");
  add_text(command, "N", arguments.n, "SIZE", "Columns of B");
  add_text(command, "K", arguments.k, "SIZE", "The length of each sum");
  add_text(command, "--sweep-m", arguments.sweep_m, "FROM:TO",
           "List the batch sizes at which the split changes, and how many outputs change with it");
  add_text(command, "--model", arguments.model, "FILE",
           "A Hugging Face config.json, or its folder, in place of M, N and K: sweep each of its "
           "layers (default: 1:512)");
  command
      .add_option("--tensor-parallel", arguments.tensor_parallel,
                  "The GPUs that share each of that model's layers")
      ->type_name("N")
      ->needs("--model");
  add_options(command, Taker::explain, arguments);
  command.footer("Example:\n  mmaemu explain 16 1024 8192 --profile hopper --fast --sweep-m 1:256");
  return &command;
}

CLI::App* add_identify(CLI::App& app, IdentifyArguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "identify",
      "Judge an output, and find the hardware, mode and split that give it; exit with 1 if it is "
      "wrong, and 3 if the data cannot tell");
  add_text(command, "A", arguments.a, "FILE", "[..., K]")->required();
  add_text(command, "B", arguments.b, "FILE", "[K, N] or [N, K]")->required();
  add_text(command, "OUT", arguments.out, "FILE", "What the GPU returned")->required();
  add_options(
      command, Taker::identify, arguments,
      {{"--preset",
        "The kernel ran on this preset: search it alone, and judge by its noise (default: all)"},
       {"--gpu", "The same for a GPU's preset"},
       {"--profile", "The same for a profile's"},
       {"--fast", "The kernel's accumulation is fast (default: either)"},
       {"--splitk", "The kernel's split: 1, or S,scheme (default: any of up to 32)"},
       {"--merge", "The kernel's merge: wide, narrow or in-place (default: any)"},
       {"--k-order", "The kernel's order of K (default: any)"},
       {"--accumulator", "The kernel's accumulator: fp32 or fp16 (default: either)"},
       {"--out-dtype",
        "OUT's format (default: its file's type, or one of 16 bits that many values show)"},
       {"--accumulate", "OUT is the raw fp32 accumulator"}});
  command.footer(std::string(files_help) +
                 "Example:\n  mmaemu identify a.npy b.npy from_gpu.npy --gpu h100 --slow");
  return &command;
}

CLI::App* add_distinguish(CLI::App& app, DistinguishArguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "distinguish", "Make an input on which two presets disagree; exit with 1 if they agree");
  add_text(command, "FIRST", arguments.first, "PRESET", "One preset")->required();
  add_text(command, "SECOND", arguments.second, "PRESET", "The other")->required();
  add_text(command, "--format", arguments.format, "FORMAT",
           "Of both operands (default: the narrowest of FP8, bf16 and fp16 that both have)");
  add_text(command, "-o,--output", arguments.output, "FILE",
           "A .safetensors file for a, b and the two outputs");
  add_json(command, arguments.json);
  command.footer("Example:\n  mmaemu distinguish rubin rubin_k64 -o probe.safetensors");
  return &command;
}

CLI::App* add_quantize(CLI::App& app, QuantizeArguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "quantize", "Write values as a recipe's codes and scales, as a checkpoint has them");
  add_text(command, "VALUES", arguments.input, "FILE", "[..., K]: A, or a weight as [N, K]")
      ->required();
  add_text(command, "-o,--output", arguments.output, "FILE",
           "FILE.safetensors:NAME (default name: weight)")
      ->required();
  add_text(command, "--recipe", arguments.recipe, "NAME",
           "tensorwise (default), rowwise, blockwise, mx, nvfp4, mxf4 or mxf4-16");
  add_text(command, "--format", arguments.format, "FORMAT",
           "Of the codes (default: e4m3, or e2m1 for the last three)");
  command.add_flag("--tiles", arguments.tiles,
                   "Block-wise scales for each 128 x 128, as weights have");
  command.add_flag("--sparse", arguments.sparse,
                   "Keep the two largest of each four, with their positions");
  command.add_flag("--lookup", arguments.lookup,
                   "Pack as Rubin's lookup-table B, fitting each table to its weights");
  add_text_file_options(command, arguments.text);
  add_json(command, arguments.json);
  command.footer(std::string(files_help) +
                 "Example:\n  mmaemu quantize w.npy --recipe nvfp4 -o w.safetensors");
  return &command;
}

CLI::App* add_dequantize(CLI::App& app, QuantizeArguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "dequantize", "Decode a checkpoint's tensor, with its scales and tables, to fp32");
  add_text(command, "CODES", arguments.input, "FILE", "FILE.safetensors:NAME")->required();
  add_text(command, "-o,--output", arguments.output, "FILE", "The file to write")->required();
  add_text(command, "--recipe", arguments.recipe, "NAME",
           "By default, the one that the scales select");
  add_text(command, "--format", arguments.format, "FORMAT",
           "Of the codes, if they are stored as integers");
  add_text_file_options(command, arguments.text);
  add_json(command, arguments.json);
  command.footer(std::string(files_help) +
                 "Example:\n  mmaemu dequantize w.safetensors:weight -o w.npy");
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
      *app.add_subcommand("tables", "List, show, verify, score, import and record split-K tables");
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

  CLI::App* score =
      add("score", "Measure how well a table predicts shapes that are left out of it", "score ada");
  add_text(*score, "TABLE", arguments.table, "NAME", "An id, a profile or a .zst file")->required();

  CLI::App* import = add("import", "Make a table from a description and rows",
                         "import mine.json mine.csv -o mine.zst");
  add_text(*import, "DESCRIPTION", arguments.description, "FILE",
           "JSON: the platform and its profiles")
      ->required();
  add_text(*import, "ROWS", arguments.rows, "FILE",
           "CSV: M,N,K,a,b,out,fast,workspace,S,custom_option, and optionally bias,merge,k_order")
      ->required();
  add_text(*import, "-o,--output", arguments.output, "FILE", "The .zst file to write")->required();
  return {&tables, show, verify, import, add_record(tables, record), score};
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

}  // namespace mmaemu::cli
