#include "mmaemu/tensor.h"

#include <array>
#include <functional>
#include <numeric>

#include "files/tensors.h"
#include "support/memory.h"

namespace mmaemu {
namespace {

struct TypeInfo {
  std::string_view name;
  int bytes;
  std::optional<Format> format;
};

// In the order of the enumeration.
constexpr std::array<TypeInfo, 21> types{{{"e4m3", 1, Format::e4m3},
                                          {"e5m2", 1, Format::e5m2},
                                          {"fp16", 2, Format::fp16},
                                          {"bf16", 2, Format::bf16},
                                          {"fp32", 4, Format::fp32},
                                          {"fp64", 8, {}},
                                          {"int32", 4, {}},
                                          {"int64", 8, {}},
                                          {"uint64", 8, {}},
                                          {"bool", 1, {}},
                                          {"8-bit patterns", 1, {}},
                                          {"16-bit patterns", 2, {}},
                                          {"32-bit patterns", 4, {}},
                                          {"e3m2", 1, Format::e3m2},
                                          {"e2m3", 1, Format::e2m3},
                                          {"e2m1", 1, Format::e2m1},
                                          {"ue8m0", 1, Format::ue8m0},
                                          {"int8", 1, {}},
                                          {"int16", 2, {}},
                                          {"e4m3fnuz", 1, Format::e4m3fnuz},
                                          {"e5m2fnuz", 1, Format::e5m2fnuz}}};

const TypeInfo& type_info(ElementType type) { return types.at(static_cast<std::size_t>(type)); }

/// Keeps a sticky bit for what a double cannot hold, so that the integer is not taken for a value
/// of a narrower format, and still rounds to the right one.
double sticky_double(std::uint64_t magnitude) {
  constexpr std::uint64_t dropped = 0x7FF;
  if (magnitude >> 53 != 0 && (magnitude & dropped) != 0) {
    magnitude = (magnitude & ~dropped) | (dropped + 1);
  }
  return static_cast<double>(magnitude);
}

}  // namespace

int element_bytes(ElementType type) { return type_info(type).bytes; }
std::string_view name(ElementType type) { return type_info(type).name; }
std::optional<Format> format_of(ElementType type) { return type_info(type).format; }

ElementType element_type(Format format) {
  for (std::size_t index = 0; index < types.size(); ++index) {
    if (types[index].format == format) return static_cast<ElementType>(index);
  }
  return ElementType::fp32;
}

std::int64_t Tensor::rows() const {
  if (shape.empty()) return 1;
  return std::accumulate(shape.begin(), shape.end() - 1, std::int64_t{1}, std::multiplies());
}

std::array<std::int64_t, 2> Tensor::steps() const {
  if (strides) return *strides;
  if (column_major) return {1, rows()};
  return {columns(), 1};
}

Tensor Tensor::transposed() const {
  Tensor result{type, {columns(), rows()}, !column_major, data, owner, label, is_unpacked};
  if (strides) result.strides = {(*strides)[1], (*strides)[0]};
  return result;
}

double Tensor::value(std::int64_t row, std::int64_t column) const {
  using detail::load;
  const auto [down, across] = steps();
  const std::int64_t index = row * down + column * across;
  switch (type) {
    case ElementType::e4m3:
    case ElementType::bits8:
      return decode(load<std::uint8_t>(data, index), Format::e4m3);
    case ElementType::e5m2:
    case ElementType::e3m2:
    case ElementType::e2m3:
    case ElementType::e2m1:
    case ElementType::ue8m0:
    case ElementType::e4m3fnuz:
    case ElementType::e5m2fnuz:
      return decode(load<std::uint8_t>(data, index), format_of(type).value_or(Format::e5m2));
    case ElementType::fp16:
      return decode(load<std::uint16_t>(data, index), Format::fp16);
    case ElementType::bf16:
    case ElementType::bits16:
      return decode(load<std::uint16_t>(data, index), Format::bf16);
    case ElementType::fp32:
    case ElementType::bits32:
      return load<float>(data, index);
    case ElementType::fp64:
      return load<double>(data, index);
    case ElementType::int8:
      return load<std::int8_t>(data, index);
    case ElementType::int16:
      return load<std::int16_t>(data, index);
    case ElementType::int32:
      return load<std::int32_t>(data, index);
    case ElementType::int64: {
      const auto bits = load<std::uint64_t>(data, index);
      return bits >> 63 != 0 ? -sticky_double(-bits) : sticky_double(bits);
    }
    case ElementType::uint64:
      return sticky_double(load<std::uint64_t>(data, index));
    case ElementType::boolean:
      break;
  }
  return load<std::uint8_t>(data, index) != 0 ? 1 : 0;
}

Matrix detail::view_of(const Tensor& tensor, Format format) {
  const auto [down, across] = tensor.steps();
  return {tensor.data, format, tensor.rows(), tensor.columns(), down, across, tensor.owner};
}

Tensor detail::tensor_of(const Matrix& matrix) {
  return {.type = element_type(matrix.format),
          .shape = {matrix.rows, matrix.columns},
          .data = matrix.data,
          .owner = matrix.owner,
          .strides = std::array{matrix.row_stride, matrix.column_stride}};
}

}  // namespace mmaemu
