#include "request/prepare_operand.h"

#include <fmt/format.h>

#include "operand/choose_operand.h"
#include "request/product_shape.h"
#include "support/naming.h"

namespace mmaemu::detail {
namespace {

class OperandPreparer {
 public:
  OperandPreparer(const Request& request, Side side, Recipe recipe, const Habits& habits,
                  SpellOption spell, GemmOptions& options)
      : request_(request),
        stored_(request.operand(side)),
        is_a_(side == Side::a),
        k_is_last_(has_k_last(request, side)),
        how_(options_on(request, side)),
        spell_(spell),
        options_(options) {
    how_.recipe = recipe;
    how_.usual_format = habits.elements_of(recipe);
    how_.tf32_rounding = request.product_rounding(habits);
    // A power of two for each block leaves a static scale nothing to do.
    if (is_a_ && info(recipe).scale_format != Format::ue8m0)
      how_.static_scale = request.b.input_scale;
  }

  Input prepare(std::int64_t k, const LoadTensor& load_elements, const Remote& remote) {
    Input input = read(load_elements, remote.is_on_gpu(stored_.elements));
    adopt_scales(input, k, remote);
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

  [[nodiscard]] Input read(const LoadTensor& load, bool is_on_gpu) const {
    const Tensor& given = stored_.elements;
    bool reads = true;
    if (!stored_.tables && !compresses()) {
      const OperandChoice choice = choose_operand(given, how_);
      const bool kernel_rounds =
          is_on_gpu && choice.format == Format::tf32 && given.type == ElementType::fp32;
      if ((choice.is_view && request_.are_codes_checked) || kernel_rounds) {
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

  void adopt_scales(const Input& input, std::int64_t k, const Remote& remote) const {
    const Operand& operand = input.operand;
    Extras& extras = options_.extras;
    float& scale = is_a_ ? options_.scale_a : options_.scale_b;
    if ((operand.scale || operand.scales) &&
        (scale != 1 || stored_.line_scales || stored_.block_scales)) {
      refuse_subject(spell_(option(stored_.block_scales ? "block_scale" : "scale")),
                     fmt::format("quantising finds the scale of {}, so none can be given as well",
                                 input.label),
                     {{"round", "", "to keep the scale that is given"}});
    }
    const RecipeInfo& rule = info(how_.recipe);
    auto& of_lines = is_a_ ? extras.row_scales : extras.column_scales;
    auto& of_blocks = is_a_ ? extras.block_scales_a : extras.block_scales_b;
    if (operand.scale) scale = *operand.scale;
    if (operand.scales) (rule.block != 0 ? of_blocks : of_lines) = operand.scales;
    if (auto scales = stored_.block_scales) {
      if (stored_.is_swizzled && rule.block != 0)
        scales = unswizzled(*scales, operand.codes.rows, divide_up(k, rule.block), remote);
      of_blocks = block_scales_of(*scales, rule.recipe, k, remote.load);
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

  const Request& request_;
  const StoredOperand& stored_;
  bool is_a_;
  bool k_is_last_;
  OperandOptions how_;
  SpellOption spell_;
  GemmOptions& options_;
};

}  // namespace

Input prepare_operand(const Request& request, Side side, Recipe recipe, const Habits& habits,
                      std::int64_t k, SpellOption spell, const Loaders& load,
                      GemmOptions& options) {
  return OperandPreparer(request, side, recipe, habits, spell, options)
      .prepare(k, load.elements, load.companions);
}

}  // namespace mmaemu::detail
