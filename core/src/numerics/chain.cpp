#include "numerics/chain.h"

#include <cstdlib>

#include "numerics/step.h"

namespace mmaemu::detail {
namespace {

/// Exact for FP8. It changes the exponent of e4m3's subnormals, which are normal in fp16.
Number as_fp16(const Number& operand) {
  const FormatInfo& fp16 = info(Format::fp16);
  return unpack(round_to_nearest(operand, fp16), fp16);
}

/// Where the products of one of a block's two fp16 steps lie in it: 0, 1, 4, 5... or 2, 3, 6, 7...
std::size_t place_in_block(std::size_t index, std::size_t half) {
  return index / 2 * 4 + half * 2 + index % 2;
}

}  // namespace

Chain::Chain(const Unit& unit, Format a, Format b, Format accumulator,
             std::vector<TraceStep>* trace)
    : unit_(unit),
      a_format_(&info(a)),
      b_format_(&info(b)),
      accumulator_(&info(accumulator)),
      trace_(trace) {}

void Chain::start(std::uint32_t c) {
  block_.clear();
  factors_.clear();
  pushed_ = 0;
  block_start_ = 0;
  c_ = c;
}

void Chain::push(std::uint32_t a, std::uint32_t b, const Number& scale) {
  const Number x = unpack(a, *a_format_);
  const Number y = unpack(b, *b_format_);
  if (unit_.is_amd()) {
    factors_.push_back({x, y});
  } else if (unit_.group > 1) {
    add_to_group(multiply(x, y), scale);
  } else {
    block_.push_back(
        multiply(unit_.two_fp16_steps ? multiply(as_fp16(x), as_fp16(y)) : multiply(x, y), scale));
  }
  if (++pushed_ == unit_.block) run_block();
}

/// The formats are e2m1, whose exponents are at least 0 and which has no NaN or Inf.
void Chain::add_to_group(const Number& product, const Number& scale) {
  if (pushed_ % unit_.group == 0)
    block_.push_back(multiply({.fraction_bits = product.fraction_bits}, scale));
  Number& sum = block_.back();
  const auto signed_units = [](std::uint64_t magnitude, bool negative) {
    return static_cast<std::int64_t>(magnitude) * (negative ? -1 : 1);
  };
  const std::uint64_t added = (product.significand << product.exponent) * scale.significand;
  const std::int64_t total =
      signed_units(sum.significand, sum.negative) + signed_units(added, product.negative);
  sum.significand = static_cast<std::uint64_t>(std::abs(total));
  sum.negative = total < 0;
  sum.keeps_exponent = sum.keeps_exponent || added != 0;
}

std::uint32_t Chain::finish() {
  if (pushed_ != 0) run_block();
  return c_;
}

void Chain::run_block() {
  std::uint32_t result = run_step(unit_.late_c ? 0 : c_, 0);
  if (unit_.two_fp16_steps) result = run_step(result, 1);
  if (unit_.late_c) {
    // Rounding first to a double is harmless: it has over twice the accumulator's precision.
    const Format format = accumulator_->format;
    const double c = decode(c_, format);
    result = encode(decode(result, format) + c, format);
    if (trace_ != nullptr) {
      trace_->back().late_c = c;
      trace_->back().code = result;
    }
  }
  c_ = result;
  block_start_ += unit_.block;
  pushed_ = 0;
  block_.clear();
  factors_.clear();
}

std::uint32_t Chain::run_step(std::uint32_t c, std::size_t half) {
  std::vector<Number> picked;
  if (unit_.two_fp16_steps) {
    for (std::size_t i = 0; place_in_block(i, half) < block_.size(); ++i) {
      picked.push_back(block_[place_in_block(i, half)]);
    }
  }
  TraceStep* traced = trace_ != nullptr ? &trace_->emplace_back() : nullptr;
  std::uint32_t result = 0;
  if (unit_.is_amd()) {
    // A short block is padded with +0, which RDNA 3 does not ignore.
    factors_.resize(unit_.block);
    result = amd_step(unit_.family, factors_, c, traced);
    if (traced != nullptr) traced->terms.resize(1 + pushed_);
  } else {
    result = step(unit_, *accumulator_, unit_.two_fp16_steps ? picked : block_, c, traced);
  }

  for (std::size_t i = 0; traced != nullptr && i + 1 < traced->terms.size(); ++i) {
    const std::size_t place = unit_.two_fp16_steps ? place_in_block(i, half) : i;
    traced->terms[i + 1].k = block_start_ + static_cast<std::int64_t>(place) * unit_.group;
  }
  return result;
}

}  // namespace mmaemu::detail
