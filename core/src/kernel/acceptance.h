// What a tuned kernel takes, as a list of values for every field of a plan. All else goes to
// another kernel, and at last to the reference.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "mmaemu/plan.h"

namespace mmaemu::detail {

/// Some values of one field. It has no default, so that no kernel can leave a field out.
class Values {
 public:
  static constexpr Values range(std::int64_t least, std::int64_t most, std::int64_t step = 1) {
    return {least, most, step, 0};
  }
  /// Enumerators, truth values, or numbers below 64.
  template <class... Each>
  static constexpr Values among(Each... each) {
    return {0, 63, 1, ~((std::uint64_t{1} << static_cast<int>(each)) | ...)};
  }

  [[nodiscard]] constexpr bool has(std::int64_t value) const {
    return least_ <= value && value <= most_ && value % step_ == 0 &&
           (gaps_ >> (value & 63) & 1) == 0;
  }

 private:
  constexpr Values(std::int64_t least, std::int64_t most, std::int64_t step, std::uint64_t gaps)
      : least_(least), most_(most), step_(step), gaps_(gaps) {}

  std::int64_t least_;
  std::int64_t most_;
  std::int64_t step_;
  std::uint64_t gaps_;
};

/// For a size, a scale, or what a GEMM does not read. An enumeration always gets a list.
inline constexpr Values any = Values::range(std::numeric_limits<std::int64_t>::min(),
                                            std::numeric_limits<std::int64_t>::max());
inline constexpr Values never = Values::among(false);
inline constexpr Values either = Values::among(false, true);
inline constexpr Values only_fp32 = Values::among(Format::fp32);
inline constexpr Values only_nvidia = Values::among(UnitFamily::nvidia);
inline constexpr Values input_formats =
    Values::among(Format::e4m3, Format::e5m2, Format::e3m2, Format::e2m3, Format::e2m1,
                  Format::fp16, Format::bf16, Format::tf32, Format::e4m3fnuz, Format::e5m2fnuz);
/// What numerics/merge.h rounds to.
inline constexpr Values merge_formats = Values::among(Format::fp32, Format::bf16, Format::fp16);

/// Each member has the fields of the plan's struct of that name. A list counts as its length, and
/// an optional value as whether it is there.
struct Acceptance {
  struct {
    Values m, n, k, a_format, b_format;
  } problem;
  struct {
    Values block, term_bits, result_bits, floor, fp16_floor, late_c, two_fp16_steps, group, family;
  } unit;
  struct {
    Values tile, chunk, splits, order, remainder_tile, accumulator, addend_format, total_format;
  } schedule;
  struct {
    Values first_tile, tile_stride, size;
  } split;
  struct {
    Values split, paired_split;
  } addend;
  struct Ending {
    Values alpha, result_scale, format, scale_a, scale_b, scale_order, bias_order, is_cast_alone,
        is_amd;
  } epilogue;
  struct {
    Values recipe, bias, row_scales, column_scales, c, sparse_a, lookup_b;
  } inputs;
  /// What it lacks among the combinations of those values; null if nothing.
  const char* (*lacks_combination)(const Plan& plan);
};

/// numerics/epilogue.h, which every kernel ends with.
inline constexpr Acceptance::Ending shared_epilogue{
    .alpha = any,
    .result_scale = any,
    .format = Values::among(Format::fp32, Format::bf16, Format::fp16, Format::e4m3, Format::e5m2,
                            Format::e4m3fnuz, Format::e5m2fnuz),
    .scale_a = any,
    .scale_b = any,
    .scale_order = Values::among(ScaleOrder::product, ScaleOrder::a_first, ScaleOrder::b_first),
    .bias_order = Values::among(BiasOrder::fused, BiasOrder::after_scaling, BiasOrder::after_cast),
    .is_cast_alone = either,
    .is_amd = either};

/// The first thing in the plan that the kernel does not take, such as "blocks of 129".
std::optional<std::string> lack_of(const Acceptance& kernel, const Plan& plan);

}  // namespace mmaemu::detail
