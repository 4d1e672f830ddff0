// What JavaScript can ask of the module. types.ts describes each one's options and result.
#pragma once

#include "bindings/options.h"

namespace mmaemu::wasm {

/// Thrown where a shipped table is first needed. JavaScript supplies it, and calls again.
struct TableNeeded {
  std::string id;
};

// platforms.cpp
Json describe_library(Call& call);
Json list_backends(Call& call);
Json describe_preset(Call& call);
Json list_profiles(Call& call);
Json list_tables(Call& call);
Json supply_table(Call& call);
Json add_table(Call& call);

/// The shipped tables and those that were added.
std::shared_ptr<const Catalog> catalog();

// plans.cpp
Json plan_call(Call& call);
Json explain_call(Call& call);
Json sweep_call(Call& call);
Json explain_model_call(Call& call);

// bands.cpp
Json plan_product(Call& call);
Json run_band(Call& call);
Json plan_exact(Call& call);
Json run_exact_band(Call& call);

// attention.cpp
Json plan_attention_call(Call& call);
Json run_attention_band(Call& call);
Json explain_attention_call(Call& call);
Json attention_errors_call(Call& call);
Json trace_attention_call(Call& call);
Json identify_attention_call(Call& call);

// analysis.cpp
Json report_error(Call& call);
Json trace_call(Call& call);
Json identify_call(Call& call);
Json distinguish_call(Call& call);

// quantized.cpp
Json quantize_call(Call& call);
Json compress_call(Call& call);
Json dequantize_call(Call& call);
Json outline_call(Call& call);
Json prepare_call(Call& call);

/// `shape` has its leading dimensions.
Json give_quantized(Call& call, const Quantized& operand, std::vector<std::int64_t> shape);
/// The argument "operand".
Quantized given_quantized(const Call& call);

// files.cpp
Json read_file(Call& call);
Json read_operand(Call& call);
Json read_quantized(Call& call);
Json list_file(Call& call);
Json write_file(Call& call);
Json write_quantized(Call& call);

// tensors.cpp
Json dot_call(Call& call);
Json diff_call(Call& call);
Json deviation_call(Call& call);
Json encode_call(Call& call);
Json decode_call(Call& call);
Json random_call(Call& call);

/// For a call whose result cannot say that a format was assumed: raw bit patterns must have one.
Tensor as_values(Tensor tensor, std::optional<Format> stated = std::nullopt);

}  // namespace mmaemu::wasm
