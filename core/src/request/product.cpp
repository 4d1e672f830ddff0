#include "request/product.h"

#include <fmt/format.h>

#include "analysis/choose_operand.h"
#include "kernel/gemm_data.h"
#include "plan/extras.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

bool has_k_last(const ProductRequest& request, Side side) {
  return side == Side::a || request.transpose_b || request.b.elements.shape.size() == 1;
}

const StoredOperand& stored_on(const ProductRequest& request, Side side) {
  return side == Side::a ? request.a : request.b;
}

std::optional<Format> format_on(const ProductRequest& request, Side side) {
  const StoredOperand& operand = stored_on(request, side);
  const auto format = implied_format(operand, request.options.recipe, has_k_last(request, side));
  if (!format && operand.is_from_checkpoint && !operand.tables &&
      operand.elements.type == ElementType::bits8) {
    refuse_tensor(
        operand.elements,
        "it has scales, but its file does not say its codes' format, and int8 is not modelled",
        {{side == Side::a ? "a_format" : "b_format", "e4m3", "(or another) to state it"}});
  }
  return format;
}

/// With the shape that it would have as one code in each element.
Tensor as_if_dense(const ProductRequest& request, Side side) {
  const StoredOperand& operand = stored_on(request, side);
  if (side == Side::a ? operand.tables : operand.positions) {
    refuse_tensor(operand.elements, "only A can be sparse, and only B can have lookup tables");
  }
  Tensor tensor = operand.elements;
  if (tensor.shape.empty()) return tensor;
  std::int64_t& k = has_k_last(request, side) ? tensor.shape.back() : tensor.shape.front();
  if (operand.tables && k % 24 != 0) {
    refuse_tensor(
        tensor,
        fmt::format("lookup-table B has 24 bytes for each 64 of K, and this has {} along K", k),
        {{"transpose_b", "", "if it is [N, 3K/8]"}});
  }
  const std::int64_t stored = k;
  if (is_packed_fp4(tensor, format_on(request, side))) k *= 2;
  if (operand.positions) k *= 2;
  if (operand.tables) k = k / 3 * 8;
  if (k != stored) tensor.label += ", unpacked,";
  return tensor;
}

Recipe recipe_of(const ProductRequest& request, std::int64_t k) {
  if (request.options.recipe) return *request.options.recipe;
  if (const auto& scales = request.b.block_scales ? request.b.block_scales : request.a.block_scales)
    return implied_recipe(*scales, k);
  return request.a.line_scales || request.b.line_scales ? Recipe::rowwise : Recipe::tensorwise;
}

/// Prepares one operand, with its rows along K, and adds its companions to the options.
class OperandPreparer {
 public:
  OperandPreparer(const ProductRequest& request, Side side, SpellOption spell, GemmOptions& options)
      : request_(request),
        stored_(stored_on(request, side)),
        is_a_(side == Side::a),
        k_is_last_(has_k_last(request, side)),
        format_(format_on(request, side)),
        spell_(spell),
        options_(options) {}

  Input prepare(std::int64_t k, const LoadTensor& load) {
    Input input = read(load);
    adopt_scales(input, k);
    compress(input.operand, k);
    return input;
  }

 private:
  [[nodiscard]] std::string option(const char* stem) const {
    return fmt::format("{}_{}", stem, is_a_ ? 'a' : 'b');
  }
  [[nodiscard]] Recipe recipe() const { return options_.recipe.value_or(Recipe::tensorwise); }
  [[nodiscard]] bool compresses() const {
    return is_a_ ? options_.sparse_a && !stored_.positions : options_.lookup_b && !stored_.tables;
  }

  Input read(const LoadTensor& load) const {
    const OperandOptions how{format_, request_.conversion, is_a_ ? "a_format" : "b_format",
                             recipe(), !is_a_};
    const OperandChoice choice = choose_operand(stored_.elements, how);
    // Codes of under 8 bits are checked.
    const bool reads =
        compresses() || stored_.tables || !choice.is_view || info(choice.format).sign_bit() < 0x80;
    const Tensor tensor = load && reads ? load(stored_.elements) : stored_.elements;
    // Otherwise it is read as it is stored, so that a message gives an index that its owner knows.
    const bool turns_first =
        !k_is_last_ &&
        (is_packed_fp4(tensor, format_) ||
         (request_.conversion == Conversion::quantize && recipe() != Recipe::tensorwise));
    Input input = stored_.tables ? Input(tensor.label, bytes_in(tensor))
                                 : Input(turns_first ? tensor.transposed() : tensor, how);
    input.shape = tensor.shape;
    if (!k_is_last_ && (!turns_first || stored_.tables)) input.operand = input.operand.transposed();
    return input;
  }

  void adopt_scales(const Input& input, std::int64_t k) const {
    const Operand& operand = input.operand;
    Extras& extras = options_.extras;
    if ((operand.scale || operand.scales) &&
        (stored_.scale || stored_.line_scales || stored_.block_scales)) {
      throw InvalidArgumentError(
          fmt::format("{} finds the scale of {}, so {} cannot be given as well", spell_("quantize"),
                      input.label, spell_(option(stored_.block_scales ? "block_scale" : "scale"))));
    }
    (is_a_ ? options_.scale_a : options_.scale_b) =
        operand.scale.value_or(stored_.scale.value_or(1));
    auto& of_lines = is_a_ ? extras.row_scales : extras.column_scales;
    auto& of_blocks = is_a_ ? extras.block_scales_a : extras.block_scales_b;
    const bool has_blocks = info(recipe()).block != 0;
    (has_blocks ? of_blocks : of_lines) = operand.scales;
    if (stored_.line_scales) of_lines = line_scales_of(*stored_.line_scales);
    if (stored_.block_scales) of_blocks = block_scales_of(*stored_.block_scales, recipe(), k);
    if (has_blocks && !of_blocks) {
      throw InvalidArgumentError(
          fmt::format("the recipe {} needs block scales for {}", name(recipe()), input.label),
          {{option("block_scale"), "", "to give them"},
           {"quantize", "", "to find them, if it holds values"}});
    }
  }

  void compress(Operand& operand, std::int64_t k) const {
    Extras& extras = options_.extras;
    if (stored_.positions) extras.a_positions = positions_of(*stored_.positions, k / 2);
    if (stored_.tables) extras.b_tables = tables_of(*stored_.tables, k);
    if (!compresses()) return;
    if (!operand.original) operand.original = tensor_of(operand.codes);
    if (is_a_) {
      const SparseMatrix sparse = compress_sparse(operand.codes, request_.prune);
      operand.codes = sparse.values;
      extras.a_positions = sparse.positions;
    } else {
      const LookupMatrix packed = pack_lookup(operand.codes);
      operand.codes = packed.indices;
      extras.b_tables = packed.tables;
    }
  }

  const ProductRequest& request_;
  const StoredOperand& stored_;
  bool is_a_;
  bool k_is_last_;
  std::optional<Format> format_;
  SpellOption spell_;
  GemmOptions& options_;
};

Input read_output(const Tensor& out, std::optional<Format> format) {
  if (!format && !is_bit_pattern(out.type)) format = format_of(out.type).value_or(Format::fp32);
  // Text has only as many digits as tell its floats apart.
  const bool rounds = out.type == ElementType::fp64 && format == Format::fp32;
  try {
    Input input(out, {format, rounds ? Conversion::round : Conversion::exact, "out_dtype"});
    input.operand.changed = 0;
    return input;
  } catch (const InvalidArgumentError& error) {
    throw is_bit_pattern(out.type) ? error : InvalidArgumentError(error.cause());
  }
}

IdentifyRecord identify_as(const ProductRequest& request, const Input& output,
                           const IdentifyOptions& search, SpellOption spell) {
  PreparedProduct product = prepare_product(request, spell);
  const auto [m, n, k] = product.shape.sizes;
  Matrix codes = output.operand.codes;
  if (codes.rows != m && std::min(m, n) == 1) codes = codes.transposed();
  if (codes.rows != m || codes.columns != n) {
    throw InvalidArgumentError(fmt::format("{} is {}, but the product is {}", output.label,
                                           shape_text(output.shape),
                                           shape_text(product.shape.output)));
  }
  Identification result =
      identify(product.a.operand.codes, product.b.operand.codes, codes, product.options, search);
  return {std::move(product), output, std::move(result)};
}

}  // namespace

GemmShape product_shape(const ProductRequest& request, SpellOption spell) {
  if (request.b.rows_along_k && !has_k_last(request, Side::b)) {
    refuse_tensor(request.b.elements, "it has scales or tables, so its rows run along K",
                  {{"transpose_b", "", "to say that it is [N, K]"}});
  }
  return gemm_shape(as_if_dense(request, Side::a), as_if_dense(request, Side::b),
                    request.transpose_b, request.options, spell);
}

PreparedProduct prepare_product(const ProductRequest& request, SpellOption spell,
                                const LoadTensor& load) {
  const GemmShape shape = product_shape(request, spell);
  GemmOptions options = request.options;
  options.extras = {};
  options.recipe = recipe_of(request, shape.sizes.k);
  options.sparse_a = options.sparse_a || request.prune;
  Input a = OperandPreparer(request, Side::a, spell, options).prepare(shape.sizes.k, load);
  Input b = OperandPreparer(request, Side::b, spell, options).prepare(shape.sizes.k, load);
  b.operand = b.operand.transposed();
  if (request.bias) options.extras.bias = bias_of(*request.bias, options.out_dtype);
  if (request.c) options.extras.c = start_of(*request.c, shape.sizes.m);
  return {shape, std::move(a), std::move(b), std::move(options)};
}

GemmOptions with_epilogue_inputs(GemmOptions options, const StoredOperand& a,
                                 const StoredOperand& b, const std::optional<Tensor>& bias) {
  options.scale_a = a.scale.value_or(1);
  options.scale_b = b.scale.value_or(1);
  if (a.line_scales) options.extras.row_scales = line_scales_of(*a.line_scales);
  if (b.line_scales) options.extras.column_scales = line_scales_of(*b.line_scales);
  if (bias) options.extras.bias = bias_of(*bias, options.out_dtype);
  return options;
}

IdentifyRecord run_identify(ProductRequest request, const Tensor& out, std::optional<Format> format,
                            IdentifyOptions search, SpellOption spell) {
  const Input output = read_output(out, format);
  request.options.out_dtype = output.operand.codes.format;
  request.transpose_b = request.transpose_b || request.b.rows_along_k || request.b.tables;
  search.may_be_widened = !format;
  search.either_orientation = !request.transpose_b;
  if (request.transpose_b || request.b.elements.shape.size() != 2)
    return identify_as(request, output, search, spell);

  ProductRequest turned = request;
  turned.transpose_b = true;
  const std::int64_t k = as_if_dense(turned, Side::a).columns();
  if (as_if_dense(turned, Side::b).columns() != k)
    return identify_as(request, output, search, spell);
  // Packing, scales and tables all run along K, so with them the two ways have other codes.
  const bool has_own_codes =
      request.options.lookup_b ||
      (request.conversion == Conversion::quantize && recipe_of(request, k) != Recipe::tensorwise);
  const bool fits_both = as_if_dense(request, Side::b).rows() == k;
  if (fits_both && !has_own_codes) return identify_as(request, output, search, spell);
  search.either_orientation = false;
  IdentifyRecord as_weight = identify_as(turned, output, search, spell);
  if (!fits_both || as_weight.result.verdict == Verdict::exact) return as_weight;
  IdentifyRecord as_given = identify_as(request, output, search, spell);
  return as_given.result.verdict < as_weight.result.verdict ? as_given : as_weight;
}

}  // namespace mmaemu::detail
