#include <emscripten/bind.h>
#include <emscripten/heap.h>

#include "bindings/operations.h"

namespace mmaemu::wasm {
namespace {

Json answer(Json (*operation)(Call&), const std::string& options, const std::string& tensors,
            const emscripten::val& host) {
  std::optional<Call> call;
  const auto failure = [&](const Error& error) -> Json {
    return {{"error", call ? call->describe(error)
                           : Json{{"name", error.name()}, {"detail", error.what()}}}};
  };
  try {
    return {{"result", operation(call.emplace(options, tensors, host))}};
  } catch (const TableNeeded& needed) {
    return {{"needs_table", needed.id}};
  } catch (const Error& error) {
    return failure(error);
  } catch (const std::bad_alloc&) {
    return failure(InvalidArgumentError("the problem does not fit in WebAssembly's memory"));
  }
}

/// No exception crosses into JavaScript, where it would leave the module's stack unwound halfway.
template <Json (*Operation)(Call&)>
std::string bound(const std::string& options, const std::string& tensors,
                  const emscripten::val& host) {
  try {
    return answer(Operation, options, tensors, host)
        .dump(-1, ' ', false, Json::error_handler_t::replace);
  } catch (const std::exception&) {
    return R"({"error": {"name": "InvalidArgumentError",
                         "detail": "the result does not fit in WebAssembly's memory"}})";
  }
}

Json memory_bytes(Call& /*call*/) { return emscripten_get_heap_size(); }

}  // namespace

EMSCRIPTEN_BINDINGS(mmaemu) {
  using emscripten::function;
  function("addTable", bound<add_table>);
  function("attentionErrors", bound<attention_errors_call>);
  function("backends", bound<list_backends>);
  function("compress", bound<compress_call>);
  function("decode", bound<decode_call>);
  function("dequantize", bound<dequantize_call>);
  function("deviation", bound<deviation_call>);
  function("diff", bound<diff_call>);
  function("distinguish", bound<distinguish_call>);
  function("dot", bound<dot_call>);
  function("encode", bound<encode_call>);
  function("errorReport", bound<report_error>);
  function("explain", bound<explain_call>);
  function("explainAttention", bound<explain_attention_call>);
  function("explainModel", bound<explain_model_call>);
  function("identify", bound<identify_call>);
  function("identifyAttention", bound<identify_attention_call>);
  function("library", bound<describe_library>);
  function("memoryBytes", bound<memory_bytes>);
  function("outline", bound<outline_call>);
  function("plan", bound<plan_call>);
  function("planAttention", bound<plan_attention_call>);
  function("planExact", bound<plan_exact>);
  function("planProduct", bound<plan_product>);
  function("prepare", bound<prepare_call>);
  function("preset", bound<describe_preset>);
  function("profiles", bound<list_profiles>);
  function("quantize", bound<quantize_call>);
  function("random", bound<random_call>);
  function("readOperand", bound<read_operand>);
  function("readQuantized", bound<read_quantized>);
  function("readTensor", bound<read_file>);
  function("runAttentionBand", bound<run_attention_band>);
  function("runBand", bound<run_band>);
  function("runExactBand", bound<run_exact_band>);
  function("supplyTable", bound<supply_table>);
  function("sweepM", bound<sweep_call>);
  function("tables", bound<list_tables>);
  function("tensorNames", bound<list_file>);
  function("traceAttention", bound<trace_attention_call>);
  function("traceOutput", bound<trace_call>);
  function("writeQuantized", bound<write_quantized>);
  function("writeTensors", bound<write_file>);
}

}  // namespace mmaemu::wasm
