#include "request/product.h"

#include <fmt/format.h>

#include "files/tensors.h"
#include "operand/choose_operand.h"
#include "plan/extras.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

bool has_k_last(const ProductRequest& request, Side side) {
  return side == Side::a || request.transpose_b || request.b.rows_along_k ||
         request.b.elements.shape.size() == 1;
}

const StoredOperand& stored_on(const ProductRequest& request, Side side) {
  return side == Side::a ? request.a : request.b;
}

/// With no recipe yet.
OperandOptions options_on(const ProductRequest& request, Side side) {
  return {.format = implied_format(stored_on(request, side), request.options.recipe,
                                   has_k_last(request, side)),
          .conversion = request.conversion,
          .format_option = side == Side::a ? "a_format" : "b_format",
          .in_tiles = side == Side::b,
          .tf32_rounding = request.tf32_rounding.value_or(Tf32Rounding::away)};
}

/// Gives the operands the scales of the options, and the options what a file saved of its call.
ProductRequest completed(ProductRequest request, const Shape& sizes) {
  for (const SavedCall* saved : {&request.b.saved, &request.a.saved}) {
    if (!request.bias) request.bias = saved->bias;
    if (!request.c) request.c = saved->c;
    if (!request.scale_result) request.scale_result = saved->scale_result;
  }
  assign_scales({&request.a, &request.b}, request.scales, sizes, request.options.recipe);
  return request;
}

/// A profile's platform is told of a float that is not fp32.
float single_scale(const Tensor& scale, const LoadTensor& load, GemmOptions& options) {
  if (const auto format = format_of(scale.type); format && format != Format::fp32)
    options.scale_format = *format;
  return to_scale(load ? load(scale) : scale);
}

/// With what the epilogue takes, as far as it is given.
GemmOptions epilogue_options(const ProductRequest& request, const LoadTensor& load) {
  GemmOptions options = request.options;
  Extras& extras = options.extras = {};
  const auto number = [&](const std::optional<Tensor>& scale) {
    return scale ? single_scale(*scale, load, options) : 1;
  };
  options.scale_a = number(request.a.scale);
  options.scale_b = number(request.b.scale);
  options.scale_result = number(request.scale_result);
  if (request.a.line_scales) extras.row_scales = line_scales_of(*request.a.line_scales, load);
  if (request.b.line_scales) extras.column_scales = line_scales_of(*request.b.line_scales, load);
  if (request.bias) extras.bias = bias_of(*request.bias, options.out_dtype, load);
  return options;
}

/// Prepares one operand, with its rows along K, and adds its companions to the options.
class OperandPreparer {
 public:
  OperandPreparer(const ProductRequest& request, Side side, Recipe recipe, SpellOption spell,
                  GemmOptions& options)
      : request_(request),
        stored_(stored_on(request, side)),
        is_a_(side == Side::a),
        k_is_last_(has_k_last(request, side)),
        how_(options_on(request, side)),
        spell_(spell),
        options_(options) {
    how_.recipe = recipe;
    // A power of two for each block leaves a static scale nothing to do.
    if (is_a_ && info(recipe).scale_format != Format::ue8m0)
      how_.static_scale = request.b.input_scale;
  }

  Input prepare(std::int64_t k, const LoadTensor& load_elements, const LoadTensor& load) {
    Input input = read(load_elements);
    adopt_scales(input, k, load);
    compress(input, k);
    return input;
  }

 private:
  [[nodiscard]] std::string option(const char* stem) const {
    return fmt::format("{}_{}", stem, is_a_ ? 'a' : 'b');
  }
  [[nodiscard]] bool compresses() const {
    return is_a_ ? options_.sparse_a && !stored_.positions : options_.lookup_b && !stored_.tables;
  }

  [[nodiscard]] Input read(const LoadTensor& load) const {
    const Tensor& given = stored_.elements;
    bool reads = true;
    if (!stored_.tables && !compresses()) {
      const OperandChoice choice = choose_operand(given, how_);
      if (choice.is_view && request_.are_codes_checked) {
        const Matrix codes = view_of(given, choice.format);
        return {given, k_is_last_ ? codes : codes.transposed()};
      }
      // Codes of under 8 bits are checked.
      reads = !choice.is_view || info(choice.format).sign_bit() < 0x80;
    }
    const Tensor tensor = load && reads ? load(given) : given;
    // Otherwise it is read as it is stored, so that a message gives an index that its owner knows.
    const bool turns_first =
        !k_is_last_ && !stored_.tables &&
        (is_packed_fp4(tensor, how_.format) ||
         (request_.conversion == Conversion::quantize && how_.recipe != Recipe::tensorwise));
    Input input = stored_.tables ? Input(tensor, bytes_in(tensor))
                                 : Input(turns_first ? tensor.transposed() : tensor, how_);
    input.shape = tensor.shape;
    if (!k_is_last_ && !turns_first) input.operand = input.operand.transposed();
    return input;
  }

  void adopt_scales(const Input& input, std::int64_t k, const LoadTensor& load) const {
    const Operand& operand = input.operand;
    Extras& extras = options_.extras;
    float& scale = is_a_ ? options_.scale_a : options_.scale_b;
    if ((operand.scale || operand.scales) &&
        (scale != 1 || stored_.line_scales || stored_.block_scales)) {
      throw InvalidArgumentError(
          fmt::format("{} finds the scale of {}, so {} cannot be given as well", spell_("quantize"),
                      input.label, spell_(option(stored_.block_scales ? "block_scale" : "scale"))));
    }
    const RecipeInfo& rule = info(how_.recipe);
    auto& of_lines = is_a_ ? extras.row_scales : extras.column_scales;
    auto& of_blocks = is_a_ ? extras.block_scales_a : extras.block_scales_b;
    if (operand.scale) scale = *operand.scale;
    if (operand.scales) (rule.block != 0 ? of_blocks : of_lines) = operand.scales;
    if (auto scales = stored_.block_scales) {
      if (stored_.is_swizzled && rule.block != 0)
        scales = unswizzled(load ? load(*scales) : *scales, operand.codes.rows,
                            divide_up(k, rule.block));
      of_blocks = block_scales_of(*scales, rule.recipe, k, load);
    }
    if (rule.block != 0 && !of_blocks) {
      throw InvalidArgumentError(
          fmt::format("the recipe {} needs block scales for {}{}", rule.name, input.label,
                      of_lines
                          ? fmt::format(": [{}, {}]", operand.codes.rows, divide_up(k, rule.block))
                          : ""),
          {{option("block_scale"), "", "to give them"},
           {"quantize", "", "to find them, if it holds values"}});
    }
  }

  void compress(Input& input, std::int64_t k) const {
    Extras& extras = options_.extras;
    if (stored_.positions) extras.a_positions = positions_of(*stored_.positions, k / 2);
    if (stored_.tables) extras.b_tables = tables_of(*stored_.tables, k);
    if (!compresses()) return;
    Operand& operand = input.operand;
    const std::int64_t lines = operand.codes.rows;
    const bool has_codes = !is_outline(tensor_of(operand.codes));
    if (!operand.original) operand.original = tensor_of(operand.codes);
    if (is_a_) {
      const SparseMatrix sparse =
          has_codes ? compress_sparse(operand.codes, request_.prune)
                    : SparseMatrix{operand.codes, {nullptr, byte_format, lines, k / 2}};
      operand.codes = sparse.values;
      extras.a_positions = sparse.positions;
    } else {
      const LookupMatrix packed =
          has_codes ? pack_lookup(operand.codes)
                    : LookupMatrix{operand.codes,
                                   {nullptr, Format::e4m3, divide_up(lines, lookup_table_lines),
                                    k / lookup_table_depth * lookup_table_size}};
      operand.codes = packed.indices;
      extras.b_tables = packed.tables;
    }
  }

  const ProductRequest& request_;
  const StoredOperand& stored_;
  bool is_a_;
  bool k_is_last_;
  OperandOptions how_;
  SpellOption spell_;
  GemmOptions& options_;
};

PreparedProduct prepare(const ProductRequest& given, SpellOption spell,
                        const LoadTensor& load_elements, const LoadTensor& load) {
  const GemmShape shape = product_shape(given, spell);
  const auto [m, n, k] = shape.sizes;
  const ProductRequest request = completed(given, shape.sizes);
  GemmOptions options = epilogue_options(request, load);
  options.sparse_a = options.sparse_a || request.prune;

  const Recipe of_a = own_recipe(request.a, options_on(request, Side::a).format, k);
  const Recipe of_b = own_recipe(request.b, options_on(request, Side::b).format, k);
  std::optional<Recipe> found =
      request.b.saved.recipe ? request.b.saved.recipe : request.a.saved.recipe;
  if (!found) found = recipe_of_pair(of_a, of_b);
  const bool has_lines = is_rowwise(of_a) || is_rowwise(of_b);
  const Recipe recipe =
      options.recipe.value_or(found.value_or(has_lines ? Recipe::rowwise : Recipe::tensorwise));
  Input a =
      OperandPreparer(request, Side::a, recipe, spell, options).prepare(k, load_elements, load);
  Input b =
      OperandPreparer(request, Side::b, recipe, spell, options).prepare(k, load_elements, load);
  b.operand = b.operand.transposed();
  if (found && !options.recipe)
    options.recipe = recipe_for_formats(*found, a.operand.codes.format, b.operand.codes.format);
  if (request.c) options.extras.c = start_of(*request.c, m, load);
  return {shape, std::move(a), std::move(b), std::move(options)};
}

}  // namespace

Tensor as_if_dense(const ProductRequest& request, Side side) {
  const StoredOperand& operand = stored_on(request, side);
  if (side == Side::a ? operand.tables : operand.positions) {
    refuse_tensor(operand.elements, "only A can be sparse, and only B can have lookup tables");
  }
  Tensor tensor = operand.elements;
  const OperandOptions how = options_on(request, side);
  // Bytes with no format may be packed, so that comes before any complaint about K.
  if (!operand.tables && is_bit_pattern(tensor.type)) choose_operand(tensor, how);
  if (tensor.shape.empty()) return tensor;
  std::int64_t& k = has_k_last(request, side) ? tensor.shape.back() : tensor.shape.front();
  if (operand.tables && k % 24 != 0) {
    refuse_tensor(
        tensor,
        fmt::format("lookup-table B has 24 bytes for each 64 of K, and this has {} along K", k),
        {{"transpose_b", "", "if it is [N, 3K/8]"}});
  }
  const std::int64_t stored = std::exchange(k, depth_of(operand, how.format, k));
  if (k != stored) tensor.label += ", unpacked,";
  return tensor;
}

GemmShape product_shape(const ProductRequest& request, SpellOption spell) {
  const Orientation orientation = orientation_of(request.b.rows_along_k, request.transpose_b);
  const Tensor a = as_if_dense(request, Side::a);
  return gemm_shape(a, as_if_dense(request, Side::b), orientation, request.options, spell);
}

PreparedProduct prepare_product(const ProductRequest& request, SpellOption spell,
                                const LoadTensor& load) {
  return prepare(request, spell, load, load);
}

PreparedProduct outline_product(const ProductRequest& request, SpellOption spell,
                                const LoadTensor& load) {
  bool is_cut_short = false;
  const auto leave_out = [&](Tensor elements) {
    is_cut_short = true;
    elements.data = nullptr;
    return elements;
  };
  PreparedProduct product = prepare(request, spell, leave_out, load);
  product.is_outline = is_cut_short;
  return product;
}

GemmOptions options_without_operands(const ProductRequest& given, const Shape& sizes) {
  const ProductRequest request = completed(given, sizes);
  GemmOptions options = epilogue_options(request, {});
  for (const StoredOperand* operand : {&request.b, &request.a}) {
    if (operand->block_scales && !options.recipe)
      options.recipe = own_recipe(*operand, operand->format, sizes.k);
  }
  return options;
}

}  // namespace mmaemu::detail
