// A tensor's values in runs along its rows, for loops that a compiler can vectorise.
#pragma once

#include <algorithm>
#include <array>
#include <span>

#include "files/tensors.h"
#include "numerics/epilogue.h"

namespace mmaemu::detail {

/// Whether a float holds each of its values.
inline bool has_floats(const Tensor& tensor) { return format_of(tensor.type).has_value(); }

template <class Real>
void read_run(const Tensor& tensor, std::int64_t row, std::int64_t first, std::span<Real> values) {
  const auto [down, across] = tensor.steps();
  const auto read = [&, step = across, start = row * down + first * across](auto value_at) {
    Real* __restrict to = values.data();
    // The same loop twice, so that the usual step is a constant.
    if (step == 1) {
      for (std::int64_t i = 0; i < std::ssize(values); ++i) to[i] = value_at(start + i);
    } else {
      for (std::int64_t i = 0; i < std::ssize(values); ++i) to[i] = value_at(start + i * step);
    }
  };
  const void* data = tensor.data;
  if (tensor.type == ElementType::fp32) {
    read([=](std::int64_t i) { return load<float>(data, i); });
  } else if (tensor.type == ElementType::bf16) {
    read([=](std::int64_t i) { return float_of(unsigned{load<std::uint16_t>(data, i)} << 16); });
  } else if (tensor.type == ElementType::fp16) {
    read([=](std::int64_t i) {
      const unsigned code = load<std::uint16_t>(data, i);
      const unsigned magnitude = code & 0x7FFF;
      const unsigned bits =
          magnitude < 0x400 ? bits_of(static_cast<float>(static_cast<int>(magnitude)) * 0x1p-24F)
                            : (magnitude << 13) + (magnitude < 0x7C00 ? 112U << 23 : 224U << 23);
      return float_of(bits | (code ^ magnitude) << 16);
    });
  } else {
    for (std::int64_t i = 0; i < std::ssize(values); ++i)
      values[i] = static_cast<Real>(tensor.value(row, first + i));
  }
}

/// Calls visit(row, first column, values) for runs that cover the tensor. Each starts at a multiple
/// of 256, and a tensor in either order is read along its memory.
template <class Real, class Visit>
void for_each_run(const Tensor& tensor, Visit visit) {
  constexpr std::int64_t length = 256;
  const std::int64_t rows = is_outline(tensor) ? 0 : tensor.rows();
  const std::int64_t columns = tensor.columns();
  const std::int64_t band = tensor.steps()[1] == 1 ? 1 : 16;
  std::array<Real, length> values;
  std::int64_t visits = 0;
  for (std::int64_t top = 0; top < rows && columns > 0; top += band) {
    for (std::int64_t first = 0; first < columns; first += length) {
      const auto run = std::span(values).first(std::min(length, columns - first));
      for (std::int64_t row = top; row < std::min(top + band, rows); ++row) {
        read_run(tensor, row, first, run);
        visit(row, first, std::span<const Real>(run));
      }
      if (++visits % 64 == 0) InterruptionScope::check();
    }
  }
}

}  // namespace mmaemu::detail
