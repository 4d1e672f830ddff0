// A product is planned once, for its whole shape. JavaScript then has parts of that plan run, in
// bands of rows.
#include <fmt/format.h>

#include <array>

#include "bindings/operations.h"
#include "bindings/product.h"
#include "files/tensors.h"
#include "kernel/cpu_kernels.h"
#include "kernel/gemm_data.h"
#include "mmaemu/exact.h"
#include "plan/extras.h"
#include "plan/planner.h"
#include "plan/sealed.h"
#include "request/batch.h"
#include "support/memory.h"

namespace mmaemu::wasm {
namespace {

using detail::PreparedProduct;
using detail::Side;

struct BandExtra {
  const char* name;
  std::optional<Matrix> Extras::* field;
  bool is_by_row;
};
constexpr auto band_extras = std::to_array<BandExtra>({
    {"rowScales", &Extras::row_scales, true},
    {"blockScaleA", &Extras::block_scales_a, true},
    {"aPositions", &Extras::a_positions, true},
    {"c", &Extras::c, true},
    {"columnScales", &Extras::column_scales, false},
    {"blockScaleB", &Extras::block_scales_b, false},
    {"bTables", &Extras::b_tables, false},
    {"bias", &Extras::bias, false},
});

/// Under "byRow", each has one row for each of A's, so that a band can take its own.
void give_extras(Call& call, Extras extras, std::int64_t m, Json& tensors) {
  if (auto& scales = extras.row_scales; scales && scales->rows != m) scales = scales->transposed();
  if (const auto tiles = extras.block_scales_a; tiles && tiles->rows != m) {
    extras.block_scales_a = detail::build_matrix(
        tiles->format, m, tiles->columns, [&](std::int64_t row, std::int64_t block) {
          return tiles->code(detail::scale_row(*tiles, m, row), block);
        });
  }
  for (const auto& [name, field, is_by_row] : band_extras) {
    if (const auto& matrix = extras.*field)
      tensors[is_by_row ? "byRow" : "shared"][name] = call.give(*matrix);
  }
}

/// What bands.ts needs. `cost` is the time of one product, against that of the tuned kernel.
Json job_json(const detail::GemmShape& shape, ElementType output, int cost, Json pieces) {
  return {{"M", shape.sizes.m},         {"N", shape.sizes.n},          {"K", shape.sizes.k},
          {"shape", shape.output},      {"array", array_name(output)}, {"cost", cost},
          {"pieces", std::move(pieces)}};
}

Matrix band_codes(const Call& call, const std::string& name, std::optional<Format> stated) {
  const Tensor tensor = call.load(call.argument(name).tensor);
  const Format format = stated.value_or(format_of(tensor.type).value_or(Format{}));
  if (info(format).bytes != element_bytes(tensor.type)) {
    throw InvalidArgumentError(name + " was changed during the call");
  }
  return detail::view_of(tensor, format);
}

Extras extras_of_band(const Call& call) {
  Extras extras;
  for (const BandExtra& extra : band_extras) {
    if (call.has(extra.name)) extras.*extra.field = band_codes(call, extra.name, std::nullopt);
  }
  return extras;
}

Tensor exact_operand(Call& call, const std::string& name) {
  return as_values(call.argument(name).tensor, call.format(name + "Format"));
}

void accept_exact_options(Call& call) {
  call.accept({"transposeB", "aFormat", "bFormat", "scaleA", "scaleB", "bias", "threads", "signal",
               "onProgress"});
}

/// The rows of the output that one product gives. Its operands are added to it where they are not
/// the caller's own arrays.
Json piece_json(std::int64_t first_row, std::int64_t rows, Json band_options) {
  return {{"firstRow", first_row}, {"rows", rows}, {"options", std::move(band_options)}};
}

Json band_options_for(const Plan& plan, const std::string& backend, bool b_transposed) {
  return {{"plan", detail::seal(plan)}, {"backend", backend}, {"transposeB", b_transposed}};
}

Json plan_batch(Call& call, detail::Request request) {
  const GemmOptions& options = request.options;
  const auto bytes_in = [](const Tensor& tensor) {
    return static_cast<double>(tensor.size()) * element_bytes(tensor.type);
  };
  const detail::Batch outline(request, camel_case);
  check_fits("the operands and the output of the batch",
             bytes_in(request.a.elements) + bytes_in(request.b.elements) +
                 static_cast<double>(outline.rows()) * static_cast<double>(outline.columns()) *
                     info(options.accumulate ? Format::fp32 : options.out_dtype).bytes);
  const PreparedProduct tallest = outline_of(outline.member(outline.tallest()));
  const Explanation explanation = planned(tallest, request.backend);
  const Plan& plan = detail::plan_in(explanation);

  load_operands(call, request);
  const detail::BoundBatch bound =
      detail::bind_batch({std::move(request), camel_case}, plan, camel_case, nullptr);
  Json pieces = Json::array();
  for (const detail::Gemm& gemm : bound.gemms) {
    Json piece = piece_json(bound.first_rows[pieces.size()], gemm.a.rows,
                            band_options_for(*gemm.plan, explanation.backend, true));
    give_extras(call, gemm.extras, gemm.a.rows, piece);
    piece["byRow"]["a"] = call.give(gemm.a);
    piece["shared"]["b"] = call.give(gemm.b);
    pieces.push_back(std::move(piece));
  }
  const Format format = plan.epilogue().format;
  return {{"plan", describe_plan(tallest, explanation)},
          {"format", name(format)},
          {"job",
           job_json({{outline.rows(), outline.columns(), plan.problem().k}, true, outline.shape()},
                    element_type(format), detail::cost_of(plan, explanation.backend),
                    std::move(pieces))}};
}

}  // namespace

Json plan_product(Call& call) {
  const detail::Request request = product_request(call);
  if (is_batch(request)) return plan_batch(call, request);
  PreparedProduct product = outline_of(request);
  const Explanation explanation = planned(product, request.backend);
  // An operand that already holds its codes stays in JavaScript.
  if (product.is_outline) {
    const auto load = [&](const Tensor& tensor) {
      return detail::is_outline(tensor) ? call.load(tensor) : tensor;
    };
    product = prepare_product(request, camel_case, {load});
  }
  const Plan plan = plan_for(product, detail::plan_in(explanation));
  const Extras& extras = product.options.extras;
  const Matrix& a = product.a.operand.codes;
  const Matrix& b = product.b.operand.codes;
  // Here, a message can name the row of the whole.
  if (extras.a_positions) detail::check_positions(*extras.a_positions);

  const Format format = plan.epilogue().format;
  Json piece = piece_json(
      0, a.rows,
      band_options_for(plan, explanation.backend, product.shape.b_transposed || b.owner));
  give_extras(call, extras, a.rows, piece);
  if (a.owner) piece["byRow"]["a"] = call.give(a);
  if (b.owner) piece["shared"]["b"] = call.give(b.transposed());
  return {{"plan", describe_plan(product, explanation)},
          {"format", name(format)},
          {"job",
           job_json(product.shape, element_type(format), detail::cost_of(plan, explanation.backend),
                    Json::array({std::move(piece)}))}};
}

Json run_band(Call& call) {
  call.accept({"plan", "backend", "transposeB"});
  const Plan whole = detail::unseal(call.text("plan"));
  const Matrix a = band_codes(call, "a", whole.problem().a_format);
  const Matrix stored = band_codes(call, "b", whole.problem().b_format);
  const Matrix b = call.flag("transposeB") ? stored.transposed() : stored;
  const Plan plan = whole.part(a.rows, b.columns);
  const std::size_t size = output_bytes(plan);
  const auto out = detail::allocate(size);
  run_gemm(plan, a, b, extras_of_band(call), {out.get(), size}, {call.text("backend")});
  return call.give({out.get(), size}, "Uint8Array");
}

Json plan_exact(Call& call) {
  accept_exact_options(call);
  const Tensor a = exact_operand(call, "a");
  const Tensor b = exact_operand(call, "b");
  const auto orientation =
      detail::orientation_of(call.argument("b").rows_along_k, call.flag("transposeB"));
  const detail::GemmShape shape = detail::gemm_shape(a, b, orientation, {}, camel_case);
  check_product_fits(shape.sizes, a, b, sizeof(double));
  detail::Request request = read_options(call, detail::Taker::gemm);
  request.a.scale = call.stored("a").scale;
  request.b.scale = call.stored("b").scale;
  const GemmOptions scales = options_without_operands(request, shape.sizes);
  if (info(scales.recipe.value_or(Recipe::tensorwise)).block != 0)
    throw InvalidArgumentError("an exact product takes block scales only as an operand's own");
  detail::check_shapes({shape.sizes.m, shape.sizes.n}, {}, scales.extras);

  Json options{{"scaleA", detail::json_number(scales.scale_a)},
               {"scaleB", detail::json_number(scales.scale_b)}};
  for (const char* key : {"aFormat", "bFormat"}) {
    if (const auto format = call.format(key)) options[key] = name(*format);
  }
  const bool is_e4m3 = a.type == ElementType::e4m3 && b.type == ElementType::e4m3;
  options["transposeB"] = shape.b_transposed;
  Json piece = piece_json(0, shape.sizes.m, std::move(options));
  give_extras(call, scales.extras, shape.sizes.m, piece);
  return job_json(shape, ElementType::fp64, detail::exact_cost(is_e4m3),
                  Json::array({std::move(piece)}));
}

Json run_exact_band(Call& call) {
  accept_exact_options(call);
  const Tensor a = call.load(exact_operand(call, "a"));
  const Tensor b = call.load(exact_operand(call, "b"));
  std::vector<double> out = exact_product(a, call.flag("transposeB") ? b.transposed() : b);
  const Extras extras = extras_of_band(call);
  const double scale = double{call.scale("scaleA").value_or(1)} * call.scale("scaleB").value_or(1);
  const auto at = [](const std::optional<Matrix>& vector, std::int64_t index) -> double {
    return vector ? detail::element_of(*vector, index) : 1;
  };
  const std::int64_t n = call.flag("transposeB") ? b.rows() : b.columns();
  for (std::int64_t i = 0; i < std::ssize(out); ++i) {
    out[i] *= scale * at(extras.row_scales, i / n) * at(extras.column_scales, i % n);
    if (extras.bias) out[i] += at(extras.bias, i % n);
  }
  return call.give(std::as_bytes(std::span(out)), "Uint8Array");
}

}  // namespace mmaemu::wasm
