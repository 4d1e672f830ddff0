#include "request/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>

#include "files/codecs.h"
#include "operand/choose_operand.h"
#include "plan/extras.h"
#include "request/markers.h"
#include "request/scales.h"
#include "request/stack.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

bool is_narrow(const Tensor& codes) {
  return element_bytes(codes.type) == 1 || is_bit_pattern(codes.type) ||
         is_signed_integer(codes.type);
}

/// As fp16 codes do that `quantize` wrote before it recorded a recipe.
bool fills_its_range(const Tensor& halves) {
  const FormatInfo& format = info(Format::fp16);
  std::uint32_t largest = 0;
  for (std::int64_t i = 0; i < halves.size(); ++i)
    largest = std::max(largest, load<std::uint16_t>(halves.data, i) & (format.sign_bit() - 1));
  return largest == format.largest_code || largest == 0;
}

class LayerReader {
 public:
  LayerReader(Shards& shards, const std::string& name, const StoredOptions& options)
      : shards_(shards), options_(options), operand_(result_.operand) {
    wanted_ = shards.find(name);
    whole_ = shards.read({wanted_.name});
    if (is_narrow(whole_)) shards.include_other_shards();
    family_ = family_of(shards, wanted_.name, is_narrow(whole_));
    marking_ = marking_of(shards, wanted_.name, family_);
  }

  StoredTensor read(const std::string& label) && {
    read_codes();
    std::optional<InvalidArgumentError> doubt;
    try {
      read_companions();
      check_nothing_is_missed();
    } catch (const InvalidArgumentError& error) {
      doubt = error;
    }
    if (doubt && options_.has_own_scales) {
      result_.notes.push_back(doubt->cause() + "; the scales that are given are used");
      operand_.rows_along_k = operand_.rows_along_k || is_narrow(whole_);
    } else if (doubt) {
      std::vector<Remedy> remedies = doubt->remedies();
      if (remedies.empty() && !options_.scale_option.empty())
        remedies.push_back({options_.scale_option, "",
                            "to give the whole tensor's scale yourself, which may be 1"});
      throw InvalidArgumentError(doubt->cause(), remedies);
    }
    operand_.elements.label = label;
    return std::move(result_);
  }

 private:
  void read_codes() {
    if (family_.has_block_axis && whole_.shape.size() >= 3) {
      const std::int64_t bytes = whole_.shape.back();
      whole_.shape.pop_back();
      whole_.shape.back() *= bytes;
      data_bytes(whole_);
    }
    Tensor& codes = operand_.elements;
    codes = wanted_.subscript ? subscripted(whole_, *wanted_.subscript) : whole_;
    if (marking_.is_high_first) {
      if (!holds_bytes(codes)) refuse_tensor(codes, "it is marked as packed FP4, but is not bytes");
      codes = unpack_fp4(codes, true);
    }
    operand_.format = options_.format || !holds_bytes(codes) ? options_.format : marking_.format;
    operand_.recipe = marking_.recipe;
  }

  void read_companions() {
    if (const Companion* positions = family_.find(Role::positions)) {
      const Tensor whole = read_whole(*positions);
      operand_.positions = wanted_.subscript ? subscripted(whole, *wanted_.subscript) : whole;
    }
    if (const Companion* tables = family_.find(Role::tables)) operand_.tables = read_whole(*tables);
    if (const Companion* saved = family_.find(Role::saved_scales)) read_saved_call(*saved);
    if (const Companion* scales = family_.find(Role::scales)) read_scales(*scales);
    if (const Companion* scale = family_.find(Role::tensor_scale);
        scale && operand_.block_scales && !operand_.scale)
      assign_to_lines(read_floats(*scale));
    if (const Companion* scale = family_.find(Role::input_scale); scale && operand_.has_scales()) {
      if (const Stack scales = read_floats(*scale); scales.count == 1) {
        operand_.input_scale = to_scale(scales.values);
      } else {
        operand_.input_scales = scales.values;
      }
    }
    if (const Companion* marker = family_.find(Role::marker))
      result_.companions.push_back(marker->name);
    operand_.rows_along_k = operand_.rows_along_k || operand_.has_scales() || operand_.tables;
  }

  Tensor read_whole(const Companion& companion) {
    result_.companions.push_back(companion.name);
    return shards_.read({companion.name});
  }

  Stack read_stack(const Companion& companion) {
    return stack_of(read_whole(companion), whole_, wanted_.subscript,
                    companion.trait == Trait::tiles);
  }

  Stack read_floats(const Companion& companion) {
    return widened(read_stack(companion), companion.trait == Trait::divides);
  }

  [[nodiscard]] std::int64_t lines_of(const Stack& stack) const {
    return operand_.elements.rows() / stack.count;
  }

  /// One for each matrix, or for each row.
  void assign_to_lines(const Stack& scales) {
    const std::int64_t lines = lines_of(scales);
    const bool is_per_row =
        scales.rows() == lines &&
        (lines != 1 || is_rowwise(operand_.recipe.value_or(Recipe::tensorwise)));
    if (scales.values.columns() != 1 || (scales.rows() != 1 && !is_per_row)) refuse_shape(scales);
    if (is_per_row) {
      operand_.line_scales = scales.values;
    } else if (scales.count == 1) {
      operand_.scale = scales.values;
    } else {
      operand_.line_scales = with_row_for_each_line(scales.values, lines,
                                                    std::max<std::int64_t>(lines, 1), scales.count);
      operand_.has_scales_by_matrix = true;
    }
  }

  void read_scales(const Companion& companion) {
    Stack scales = read_stack(companion);
    check_codes_are_scaled(scales.values);
    const bool are_bytes = element_bytes(scales.values.type) == 1;
    if (!are_bytes) scales = widened(scales, false);
    if (are_bytes && family_.is_described && !marking_.is_marked && !marking_.recipe) {
      throw InvalidArgumentError(
          fmt::format("{} may or may not be swizzled, and the header lacks torchao's description",
                      quote(companion.name)));
    }
    // The format and the recipe that they would give it, if they are block scales.
    StoredOperand in_blocks = operand_;
    in_blocks.block_scales = scales.values;
    in_blocks.is_swizzled = marking_.is_swizzled;
    operand_.format = format_for(in_blocks);
    const std::int64_t k = depth_of(operand_, operand_.format, operand_.elements.columns());
    const std::int64_t lines = lines_of(scales);

    const Recipe named = options_.recipe.value_or(operand_.recipe.value_or(Recipe::tensorwise));
    const bool may_be_one_block = scales.are_matrices && k <= info(Recipe::blockwise).block &&
                                  (companion.trait == Trait::tiles || info(named).block != 0) &&
                                  (scales.rows() == lines || lines <= lines_in_scale_tile);
    if (!are_bytes && !may_be_one_block && scales.values.columns() == 1 &&
        (scales.rows() == 1 || scales.rows() == lines)) {
      assign_to_lines(scales);
      return;
    }
    const int block = info(own_recipe(in_blocks, operand_.format, k)).block;
    if (block == 0) refuse_shape(scales);
    operand_.block_scales =
        marking_.is_swizzled ? unswizzled(scales.values, lines, divide_up(k, block), scales.count)
                             : plain_blocks(scales, block, k);
  }

  /// Tiles are square. A product takes those of 128 as they are, if no two matrices share them.
  [[nodiscard]] Tensor plain_blocks(const Stack& scales, int block, std::int64_t k) const {
    const std::int64_t lines = lines_of(scales);
    if (scales.values.columns() != divide_up(k, block)) refuse_shape(scales);
    if (scales.rows() == lines) return scales.values;
    if (scales.rows() != divide_up(lines, block)) refuse_shape(scales);
    if (block == lines_in_scale_tile && scales.count == 1) return scales.values;
    return with_row_for_each_line(scales.values, lines, block, scales.count);
  }

  [[noreturn]] void refuse_shape(const Stack& scales) const {
    throw InvalidArgumentError(
        fmt::format("{} has [{}, {}] scales for {} {}, which is not one, one for each row, or one "
                    "for each block or tile of 16, 32 or 128",
                    quote(scales.values.label), scales.rows(), scales.values.columns(),
                    quote(wanted_.name), shape_text(operand_.elements.shape)));
  }

  /// A model that is calibrated, but not yet compressed, keeps its scales beside the plain values.
  void check_codes_are_scaled(const Tensor& scales) const {
    const bool is_from_quantize = marking_.recipe || operand_.positions ||
                                  family_.find(Role::saved_scales) != nullptr ||
                                  (whole_.type == ElementType::fp16 &&
                                   (element_bytes(scales.type) == 1 || fills_its_range(whole_)));
    if (is_narrow(whole_) || is_from_quantize) return;
    throw InvalidArgumentError(
        fmt::format("{} is {}, so it may or may not be divided by {} already", quote(wanted_.name),
                    name(whole_.type), quote(scales.label)));
  }

  /// Nothing if the codes' own type is their format.
  [[nodiscard]] std::optional<Format> format_for(const StoredOperand& scaled) const {
    const Tensor& codes = scaled.elements;
    const auto& scales = scaled.block_scales;
    if (!scaled.format && family_.is_packed && holds_bytes(codes) && scales &&
        element_bytes(scales->type) == 1 && codes.columns() == 16 * scales->columns()) {
      return Format::e2m1;
    }
    const auto format =
        implied_format(scaled, options_.recipe ? options_.recipe : scaled.recipe, true);
    if (format || scaled.tables || format_of(codes.type) || codes.type == ElementType::fp64)
      return format;
    throw InvalidArgumentError(
        fmt::format("{} has scales, but its file does not say its codes' format, and products of "
                    "integers such as int8 are not modelled",
                    quote(wanted_.name)),
        {{options_.format_option, "e4m3",
          "(or another, such as e2m1) if its bytes are such codes"}});
  }

  void read_saved_call(const Companion& companion) {
    operand_.rows_along_k = true;
    const auto if_not_one = [&](const Tensor& scale) {
      const bool is_one = scale.size() == 1 && to_scale(scale) == 1;
      if (!is_one) result_.companions.push_back(scale.label);
      return is_one ? std::nullopt : std::optional(scale);
    };
    if (const auto scales = if_not_one(shards_.read({companion.name})))
      (scales->size() == 1 ? operand_.scale : operand_.line_scales) = scales;
    if (!shards_.has("scale_result")) return;
    SavedCall& saved = operand_.saved;
    if (marking_.recipe != Recipe::tensorwise) saved.recipe = marking_.recipe;
    if (wanted_.name == "a" && shards_.has("c")) saved.c = read_whole({"c"});
    if (wanted_.name != "b") return;
    if (shards_.has("bias")) saved.bias = read_whole({"bias"});
    saved.scale_result = if_not_one(shards_.read({"scale_result"}));
  }

  /// A scale that was not found never becomes 1.
  void check_nothing_is_missed() {
    std::vector<std::string> unread = family_.strangers;
    for (const auto& [name, role, trait] : family_.companions) {
      const bool is_bias = name.ends_with("bias");
      if (is_bias)
        result_.notes.push_back(
            fmt::format("{} is not added unless it is given as the bias", name));
      const bool is_spare =
          role == Role::saved_scales || (role == Role::unrelated && operand_.has_scales());
      if (!is_bias && !is_spare && std::ranges::count(result_.companions, name) == 0)
        unread.push_back(name);
    }
    const std::string name = quote(wanted_.name);
    if (!unread.empty()) {
      throw InvalidArgumentError(fmt::format(
          "{} has {} beside it, which no known layout explains and which may change its values",
          name, join(unread, quote)));
    }
    const bool lacks_scale = !operand_.has_scales() && is_narrow(whole_);
    if ((lacks_scale || !family_.lacks.empty()) && !shards_.missing_shard().empty()) {
      throw InvalidArgumentError(fmt::format("{} has no {} here, and the shard {} is missing", name,
                                             lacks_scale ? "scale" : quote(family_.lacks),
                                             quote(shards_.missing_shard())));
    }
    if (!operand_.has_scales() && (family_.needs_scales || marking_.is_marked))
      throw InvalidArgumentError(name + " is quantised, but its scales are not in the file");
    const auto& blocks = operand_.block_scales;
    const bool is_nvfp4 =
        blocks && (blocks->type == ElementType::e4m3 || marking_.recipe == Recipe::nvfp4);
    if (is_nvfp4 && !operand_.scale && !operand_.line_scales && !marking_.may_lack_tensor_scale &&
        family_.find(Role::saved_scales) == nullptr) {
      throw InvalidArgumentError(name +
                                 " is NVFP4, but its scale for the whole tensor, such as "
                                 "weight_scale_2, is not in the file");
    }
  }

  Shards& shards_;
  const StoredOptions& options_;
  StoredTensor result_;
  StoredOperand& operand_;
  TensorName wanted_;
  Tensor whole_;  ///< the codes, before any subscript
  Family family_;
  Marking marking_;
};

}  // namespace

StoredTensor read_stored(Shards& shards, const std::string& name, const std::string& label,
                         const StoredOptions& options) {
  return LayerReader(shards, name, options).read(label);
}

}  // namespace mmaemu::detail
