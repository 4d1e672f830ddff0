#include "request/options.h"

#include <algorithm>
#include <array>

#include "request/attention_request.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

/// WebAssembly has no command, and saves the bytes.
consteval const char* help([[maybe_unused]] const char* text) {
#ifdef __EMSCRIPTEN__
  return "";
#else
  return text;
#endif
}

void convert(Request& request, Conversion conversion) {
  if (request.conversion != Conversion::exact) {
    throw InvalidArgumentError(
        "values are rounded or quantised, not both",
        {{"quantize", "", "alone, which rounds too"}, {"round", "", "alone"}});
  }
  request.conversion = conversion;
}

constexpr std::array<std::string_view, 2> layouts_of_heads{"bhsd", "bshd"};

[[noreturn]] void refuse_variant(const std::string& what) {
  throw UnsupportedFeatureError("attention with " + what + " is not modelled");
}

consteval auto option_table() {
  using enum OptionType;
  using Value = const OptionValue&;
  constexpr unsigned not_python = Taker::command | Taker::javascript;
  constexpr unsigned everywhere = not_python | Taker::python;
  constexpr unsigned run = Taker::gemm | Taker::explain;
  constexpr unsigned with_operands = Taker::gemm | Taker::identify;
  constexpr unsigned planned = run | Taker::identify;
  constexpr unsigned any_call = planned | Taker::dot;
  constexpr unsigned attention = Taker::attention;
  // clang-format off
  return std::to_array<Option>({
    // The hardware, and how it sums
    {"profile", text, everywhere | any_call | attention,
     [](Request& r, Value v) { r.options.profile = v.text; },
     help("NAME: A platform, with its split-K and its rejections: hopper, ada, this-gpu, or another in "
          "`mmaemu info`. With no profile, preset or GPU, it is a forgiving hopper"),
     "MMAEMU_PROFILE"},
    {"preset", text, everywhere | any_call | attention, [](Request& r, Value v) { r.options.preset = v.text; },
     help("NAME: A tensor core's arithmetic alone: hopper, ada, another in `mmaemu info`, or a custom "
          "one such as block=32,term=14,result=13,floor=-132,chunk=128")},
    {"gpu", text, everywhere | any_call | attention, [](Request& r, Value v) { r.options.gpu = v.text; },
     help("NAME: A GPU, with the best that is known of its split-K: h100, a100, l40s, rtx4090, b200, "
          "sm_120, mi300x, rx9070xt, gfx942 and so on")},
    {"forgiving", flag, Taker::javascript | planned,
     [](Request& r, Value v) { r.options.forgiving = v.number; },
     ""},
    {"fast", flag, everywhere | planned,
     [](Request& r, Value v) { r.options.fast = v.number; r.states_slow = !v.number; },
     help("Fast accumulation (default: slow, as in torch)")},
    {"slow", flag, Taker::command | Taker::identify,
     [](Request& r, Value v) { r.states_slow = v.number; },
     help("It is slow, so the errors of a fast one are wrong")},
    {"restart", integer, everywhere | planned,
     [](Request& r, Value v) { r.options.restart = v.number; },
     help("N: Slow accumulation starts a new chain after so many elements, in place of the preset's 128")},
    {"splitk", text, everywhere | planned,
     [](Request& r, Value v) { r.options.splitk = parse_splitk(v.text); },
     help("SPLIT: auto (default): the profile's split; assume: the same, but 1 where it is unknown; "
          "predict: the same, but the likeliest there; 1; or S,scheme with serial or pairwise for "
          "ada's FP8, else contiguous")},
    {"merge", text, everywhere | planned,
     [](Request& r, Value v) { r.options.merge = parse_merge(v.text); },
     help("HOW: How the splits of a 16-bit product are added: wide (default), narrow or in-place")},
    {"k_order", text, everywhere | planned,
     [](Request& r, Value v) { r.options.k_order = parse_k_order(v.text); },
     help("ORDER: Of K in a 16-bit product: plain (default), sliced, or remainder-first, which has "
          "tiles of 64 unless -32 or -128 follows")},
    {"strict", flag, everywhere | run | attention,
     [](Request& r, Value v) { r.options.strict = v.number != 0; },
     help("Neither infer nor assume a split"),
     "MMAEMU_SPLITK_STRICT"},
    {"workspace", bytes, not_python | run,
     [](Request& r, Value v) { r.options.workspace = v.number; },
     help("BYTES: cuBLASLt's workspace, in place of the profile's: 4194304 or 4MiB")},

    // Python tells these from its tensors' strides.
    {"padded_operands", flag, run,
     [](Request& r, Value v) { r.options.padded_operands = v.number; },
     ""},
    {"column_major_output", flag, run,
     [](Request& r, Value v) { r.options.column_major_output = v.number; },
     ""},

    // The operands
    {"a_format", text, not_python | any_call,
     [](Request& r, Value v) { r.a.format = parse_format(v.text); },
     help("FORMAT: A's format (default: its file's type if that has up to 16 bits, else the GPU's FP8)")},
    {"b_format", text, not_python | any_call,
     [](Request& r, Value v) { r.b.format = parse_format(v.text); },
     help("FORMAT: B's format, likewise")},
    {"recipe", text, everywhere | any_call,
     [](Request& r, Value v) { r.options.recipe = recipe_unless_auto(v.text); },
     help("NAME: tensorwise, rowwise, rowwise-swapped, blockwise, blockwise-cutlass, mx, nvfp4, mxf4, "
          "mxf4-16; "
          "or auto (default), for the one that a file records or the scales select")},
    {"tf32_rounding", text, everywhere | any_call,
     [](Request& r, Value v) { r.tf32_rounding = parse_tf32_rounding(v.text); },
     help("HOW: How fp32 values become tf32: away (a GEMM's default, as in cuBLAS), even, or cut (the "
          "default of dot, and on AMD)")},
    {"transpose_b", flag, not_python | with_operands,
     [](Request& r, Value v) { r.transpose_b = v.number; },
     help("B is [N, K], as a linear layer's weight is. One with scales always is")},
    {"round", flag, not_python | with_operands | Taker::dot | attention,
     [](Request& r, Value v) { if (v.number) convert(r, Conversion::round); },
     help("Round values that a format cannot hold: to nearest even, saturating")},
    {"quantize", flag, not_python | with_operands | attention,
     [](Request& r, Value v) { if (v.number) convert(r, Conversion::quantize); },
     help("Find the recipe's scales for each operand, then round; codes of up to 8 bits are kept")},
    {"sparse_a", flag, everywhere | planned,
     [](Request& r, Value v) { r.options.sparse_a = v.number; },
     help("Run A, which has two zeros in each four, as 2:4 sparse")},
    {"prune", flag, everywhere | with_operands, [](Request& r, Value v) { r.prune = v.number; },
     help("Keep the two largest of each four in A, and run it as sparse")},
    {"lookup_b", flag, everywhere | planned,
     [](Request& r, Value v) { r.options.lookup_b = v.number; },
     help("Run B from Rubin's lookup tables, which are fitted to it")},

    // The output
    {"out_dtype", text, everywhere | planned,
     [](Request& r, Value v) { r.options.out_dtype = parse_format(v.text); r.states_out_dtype = true; },
     help("FORMAT: fp32 (default), bf16, fp16, or an FP8 format of the GPU")},
    {"scale_order", text, everywhere | planned,
     [](Request& r, Value v) { r.options.scale_order = parse_scale_order(v.text); },
     help("ORDER: Of the two scales: product, a-first or b-first. A GEMM's default is its recipe's")},
    {"bias_order", text, everywhere | planned,
     [](Request& r, Value v) { r.options.bias_order = parse_bias_order(v.text); },
     help("ORDER: Of the bias: fused, after-scaling or after-cast. A GEMM's default is fused, or on AMD after-scaling")},
    {"accumulate", flag, everywhere | planned,
     [](Request& r, Value v) { r.options.accumulate = v.number; },
     help("Give the raw fp32 accumulator; --out-dtype then only selects the split")},
    {"accumulator", text, everywhere | any_call,
     [](Request& r, Value v) { r.options.accumulator = parse_format(v.text); r.states_accumulator = true; },
     help("FORMAT: fp32 (default) or fp16")},

    // Attention
    {"kernel", text, everywhere | attention,
     [](Request& r, Value v) { r.attention.kernel = parse_attention_kernel(v.text); },
     help("BUILD: Of FlashAttention: torch (default), fa2, fa3 or fa3-vllm")},
    {"format", text, not_python | attention,
     [](Request& r, Value v) { r.a.format = parse_format(v.text); },
     help("FORMAT: Of Q, K and V: bf16, fp16 or e4m3 (default: their files' type if that has up to 16 "
          "bits, else bf16)")},
    {"layout", text, everywhere | attention,
     [](Request& r, Value v) { r.has_tokens_first = index_of_name("layout", layouts_of_heads, v.text) == 1; },
     help("AXES: bhsd (default) is torch's [..., heads, length, size], and bshd is FlashAttention's "
          "[..., length, heads, size]")},
    {"causal", flag, everywhere | attention, [](Request& r, Value v) { r.attention.causal = v.number; },
     help("Hide later keys. The last query's own key is the last")},
    {"window", text, everywhere | attention,
     [](Request& r, Value v) { r.attention.window = parse_window(v.text); },
     help("L,R: A query sees so many keys to the left and right of its own; -1 is all")},
    {"paged", flag, everywhere | attention, [](Request& r, Value v) { r.attention.paged = v.number; },
     help("K and V lie in small pages, as in vLLM, which changes some key blocks")},
    {"key_block", integer, everywhere | attention,
     [](Request& r, Value v) { r.attention.key_block = v.number; },
     help("N: The keys in a block, in place of the build's")},
    {"splits", integer, everywhere | attention,
     [](Request& r, Value v) { r.attention.splits = v.number; },
     help("S: The splits of the keys, in place of the build's choice")},
    {"sms", integer, everywhere | attention, [](Request& r, Value v) { r.attention.sms = v.number; },
     help("N: The GPU's count of SMs, by which torch and fa2 choose the splits")},
    {"softcap", scale, everywhere | attention,
     [](Request&, Value v) { if (to_scale(v.tensor) != 0) refuse_variant("soft-capping (softcap)"); },
     help("X: Not modelled, and so refused")},
    {"dropout", scale, everywhere | attention,
     [](Request&, Value v) { if (to_scale(v.tensor) != 0) refuse_variant("dropout"); },
     help("X: Likewise")},
    {"alibi_slopes", tensor, everywhere | attention, [](Request&, Value) { refuse_variant("ALiBi"); },
     help("FILE: Likewise")},
    {"sinks", tensor, everywhere | attention, [](Request&, Value) { refuse_variant("sinks"); },
     help("FILE: Likewise")},
    {"scale", scale, everywhere | attention,
     [](Request& r, Value v) { r.attention.scale = to_scale(v.tensor); },
     help("X: Of the scores (default: 1 / sqrt(head size))")},

    // How it runs
    {"backend", text, everywhere | run | attention, [](Request& r, Value v) { r.backend = v.text; },
     help("NAME: auto (default), cpu, cuda, reference, or another in `mmaemu info`; all give the same bits"),
     "MMAEMU_BACKEND"},
    {"threads", integer, everywhere | with_operands | attention,
     [](Request& r, Value v) { r.threads = v.number; },
     help("N: Threads (default: the usable cores)"),
     "MMAEMU_NUM_THREADS"},
    {"exhaustive", flag, everywhere | Taker::identify,
     [](Request& r, Value v) { r.exhaustive = v.number; },
     help("Confirm every match on all outputs, however long that takes")},
    {"trace", flag, not_python | Taker::dot, [](Request& r, Value v) { r.trace = v.number; },
     help("Show each alignment, and the bits that it loses")},
    {"row", integer, not_python | Taker::dot, [](Request& r, Value v) { r.traced_row = v.number; },
     help("N: Trace this row alone, counted from 0")},

    // Tensors come last, so that a wrong word is refused before any file is read.
    {"scale_a", scale, everywhere | planned, [](Request& r, Value v) { r.scales[0] = {v.tensor}; },
     help("X: A's scale: a number, or a file with one value or M")},
    {"scale_b", scale, everywhere | planned, [](Request& r, Value v) { r.scales[1] = {v.tensor}; },
     help("X: B's scale: one value or N")},
    {"scale_result", scale, everywhere | planned,
     [](Request& r, Value v) { r.scale_result = v.tensor; },
     help("X: The scale of an FP8 output")},
    {"q_descale", scale, everywhere | attention, [](Request& r, Value v) { r.descales[0] = v.tensor; },
     help("X: The scale of Q in FP8: a number, or a file with one for each head of K")},
    {"k_descale", scale, everywhere | attention, [](Request& r, Value v) { r.descales[1] = v.tensor; },
     help("X: K's")},
    {"v_descale", scale, everywhere | attention, [](Request& r, Value v) { r.descales[2] = v.tensor; },
     help("X: V's")},
    {"bias", tensor, everywhere | planned, [](Request& r, Value v) { r.bias = v.tensor; },
     help("FILE: N values, added after the scales")},
    {"c", tensor, everywhere | with_operands | Taker::dot,
     [](Request& r, Value v) { r.c = v.tensor; },
     help("FILE: [M, N]: where the fp32 accumulators start")},
    {"offsets", tensor, not_python | Taker::gemm, [](Request& r, Value v) { r.offsets = v.tensor; },
     help("FILE: A grouped product: B is [E, K, N], and these E integers end each one's rows of A")},
    {"block_scale_a", tensor, not_python | with_operands | Taker::dot,
     [](Request& r, Value v) { r.a.block_scales = v.tensor; },
     help("FILE: A's scales for each block of K: [M, blocks]")},
    {"block_scale_b", tensor, not_python | with_operands | Taker::dot,
     [](Request& r, Value v) { r.b.block_scales = v.tensor; },
     help("FILE: B's: [N, blocks]; or [N/128, blocks] for blockwise")},
    {"a_positions", tensor, not_python | with_operands,
     [](Request& r, Value v) { r.a.positions = v.tensor; },
     help("FILE: A is sparse [M, K/2], and these are its positions")},
    {"b_tables", tensor, not_python | with_operands,
     [](Request& r, Value v) { r.b.tables = v.tensor; },
     help("FILE: B is packed 3-bit indices, and these are its tables")},
  });
  // clang-format on
}

constexpr auto option_rows = option_table();

}  // namespace

std::optional<Recipe> recipe_unless_auto(std::string_view text) {
  return lowercase(text) != "auto" ? std::optional(parse_recipe(text)) : std::nullopt;
}

std::span<const Option> call_options() { return option_rows; }

const Option* find_option(std::string_view name) {
  const auto found = std::ranges::find(option_rows, name, &Option::name);
  return found != option_rows.end() ? &*found : nullptr;
}

}  // namespace mmaemu::detail
