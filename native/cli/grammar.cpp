#include "cli/grammar.h"

namespace mmaemu::cli {
namespace {

void add_format_options(CLI::App& command, UnitArguments& arguments) {
  add_text(command, "--a-format,--a", arguments.a_format, "FORMAT",
           "A's format (default: its file's type if that has up to 16 bits, else e4m3)");
  add_text(command, "--b-format,--b", arguments.b_format, "FORMAT", "B's format, likewise");
  add_text(command, "--recipe", arguments.recipe, "NAME",
           "tensorwise, rowwise, rowwise-swapped, blockwise, blockwise-cutlass, mx, nvfp4, mxf4; "
           "or auto (default), for the one that a file records or the scales select");
  add_text(command, "--tf32-rounding", arguments.tf32_rounding, "HOW",
           "How fp32 values become tf32: away (a GEMM's default, as in cuBLAS), even, or cut (the "
           "default of dot)");
  add_text_file_options(command, arguments.text);
  add_json(command, arguments.json);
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
           "A GPU, with the best that is known of its split-K: h100, a100, l40s, rtx4090, b200, "
           "sm_120 and so on");
  add_format_options(command, arguments);
}

void add_file_options(CLI::App& command, FileArguments& arguments) {
  command.add_flag("--round", arguments.round,
                   "Round values that a format cannot hold: to nearest even, saturating");
  add_text(command, "--block-scale-a", arguments.block_scale_a, "FILE",
           "A's scales for each block of K: [M, blocks]");
  add_text(command, "--block-scale-b", arguments.block_scale_b, "FILE",
           "B's: [N, blocks]; or [N/128, blocks] for blockwise");
}

void add_scale_options(CLI::App& command, PlanArguments& arguments) {
  add_text(command, "--scale-a", arguments.scale_a, "X",
           "A's scale: a number, or a file with one value or M");
  add_text(command, "--scale-b", arguments.scale_b, "X", "B's scale: one value or N");
  add_text(command, "--scale-result", arguments.scale_result, "X", "The scale of an FP8 output");
  add_text(command, "--bias", arguments.bias, "FILE", "N values, added after the scales");
  command.add_flag("--sparse-a", arguments.sparse_a,
                   "Run A, which has two zeros in each four, as 2:4 sparse");
  command.add_flag("--lookup-b", arguments.lookup_b,
                   "Run B from Rubin's lookup tables, which are fitted to it");
}

void add_operand_options(CLI::App& command, ProductArguments& arguments) {
  command.add_flag("--transpose-b", arguments.transpose_b,
                   "B is [N, K], as a linear layer's weight is. One with scales always is");
  command.add_flag(
      "--quantize", arguments.quantize,
      "Find the recipe's scales for each operand, then round; codes of up to 8 bits are kept");
  add_file_options(command, arguments);
  add_text(command, "--c", arguments.c, "FILE", "[M, N]: where the fp32 accumulators start");
  command.add_flag("--prune", arguments.prune,
                   "Keep the two largest of each four in A, and run it as sparse");
  add_text(command, "--a-positions", arguments.a_positions, "FILE",
           "A is sparse [M, K/2], and these are its positions");
  add_text(command, "--b-tables", arguments.b_tables, "FILE",
           "B is packed 3-bit indices, and these are its tables");
  command.add_option("--threads", arguments.threads, "Threads (default: the usable cores)");
}

void add_order_options(CLI::App& command, PlanArguments& arguments) {
  command.add_option(
      "--restart", arguments.restart,
      "Slow accumulation starts a new chain after so many elements, in place of the preset's 128");
  add_text(command, "--scale-order", arguments.scale_order, "ORDER",
           "Of the two scales: product, a-first or b-first. A GEMM's default is its recipe's");
  add_text(command, "--bias-order", arguments.bias_order, "ORDER",
           "Of the bias: fused, after-scaling or after-cast. A GEMM's default is fused");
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
  add_scale_options(command, arguments);
  add_order_options(command, arguments);
  command.add_flag("--accumulate", arguments.accumulate,
                   "Give the raw fp32 accumulator; --out-dtype then only selects the split");
  add_text(
      command, "--backend", arguments.backend, "NAME",
      "auto (default), cpu, cuda, reference, or another in `mmaemu info`; all give the same bits");
}

}  // namespace

CLI::App* add_gemm(CLI::App& app, GemmArguments& arguments) {
  CLI::App& command = *app.add_subcommand("gemm", "Multiply two matrices as a GPU does");
  add_text(command, "A", arguments.a, "FILE", "[..., K]; without files, a seeded problem runs");
  add_text(command, "B", arguments.b, "FILE", "[K, N]");
  add_text(command, "-o,--output", arguments.output, "FILE", "Write the result to this file");
  add_operand_options(command, arguments);
  add_plan_options(command, arguments, "--out-dtype");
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

CLI::App* add_dot(CLI::App& app, DotArguments& arguments) {
  CLI::App& command = *app.add_subcommand("dot", "Run one chain of instructions on each row");
  add_text(command, "A", arguments.a, "FILE", "[rows, K]")->required();
  add_text(command, "B", arguments.b, "FILE", "[rows, K]")->required();
  add_text(command, "C", arguments.c, "FILE", "[rows]: where each chain starts (default: 0)");
  add_text(command, "-o,--output", arguments.output, "FILE", "Write the result to this file");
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

CLI::App* add_identify(CLI::App& app, IdentifyArguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "identify",
      "Judge an output, and find the hardware, mode and split that give it; exit with 1 if it is "
      "wrong, and 3 if the data cannot tell");
  add_text(command, "A", arguments.a, "FILE", "[..., K]")->required();
  add_text(command, "B", arguments.b, "FILE", "[K, N] or [N, K]")->required();
  add_text(command, "OUT", arguments.out, "FILE", "What the GPU returned")->required();
  add_text(command, "--preset", arguments.preset, "NAME",
           "The kernel ran on this preset: search it alone, and judge by its noise (default: all)");
  add_text(command, "--gpu", arguments.gpu, "NAME", "The same for a GPU's preset");
  add_text(command, "--profile", arguments.profile, "NAME", "The same for a profile's");
  command.add_flag("--fast", arguments.fast, "The kernel's accumulation is fast (default: either)");
  command.add_flag("--slow", arguments.slow, "It is slow, so the errors of a fast one are wrong");
  add_text(command, "--splitk", arguments.splitk, "SPLIT",
           "The kernel's split: 1, or S,scheme (default: any of up to 32)");
  add_order_options(command, arguments);
  add_format_options(command, arguments);
  add_text(command, "--out-dtype", arguments.out_dtype, "FORMAT",
           "OUT's format (default: its file's type, or one of 16 bits that many values show)");
  command.add_flag("--accumulate", arguments.accumulate, "OUT is the raw fp32 accumulator");
  add_scale_options(command, arguments);
  add_operand_options(command, arguments);
  command.add_flag("--exhaustive", arguments.exhaustive,
                   "Confirm every match on all outputs, however long that takes");
  command.footer(std::string(files_help) +
                 "Example:\n  mmaemu identify a.npy b.npy from_gpu.npy --gpu h100 --slow");
  return &command;
}

CLI::App* add_distinguish(CLI::App& app, DistinguishArguments& arguments) {
  CLI::App& command = *app.add_subcommand(
      "distinguish", "Make an input on which two presets disagree; exit with 1 if they agree");
  add_text(command, "FIRST", arguments.first, "PRESET", "One preset")->required();
  add_text(command, "SECOND", arguments.second, "PRESET", "The other")->required();
  add_text(command, "--format", arguments.format, "FORMAT", "Of both operands (default: e4m3)");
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
           "tensorwise (default), rowwise, blockwise, mx, nvfp4 or mxf4");
  add_text(command, "--format", arguments.format, "FORMAT",
           "Of the codes (default: e4m3, or e2m1 for the last two)");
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

}  // namespace mmaemu::cli
