#include "request/stack.h"

#include <algorithm>

#include "files/shards.h"
#include "files/tensors.h"
#include "numerics/float_mode.h"
#include "operand/choose_operand.h"
#include "request/stored.h"

namespace mmaemu::detail {

Stack stack_of(Tensor values, const Tensor& codes, std::optional<std::int64_t> subscript,
               bool is_of_tiles) {
  std::vector<std::int64_t>& shape = values.shape;
  // ModelOpt keeps the axes of its tiles.
  if (codes.shape.size() == 2 && shape.size() == 4 && shape[1] == 1 && shape[3] == 1)
    shape = {shape[0], shape[2]};
  auto leading = std::span(codes.shape).first(std::max<std::size_t>(codes.shape.size(), 2) - 2);
  if (!leading.empty() && !shape.empty() && shape.size() <= 2 && shape[0] == codes.rows()) {
    shape[0] = codes.shape[leading.size()];
    shape.insert(shape.begin(), leading.begin(), leading.end());
  } else if (shape.size() < leading.size() ||
             !std::equal(leading.begin(), leading.end(), shape.begin()) ||
             (shape.size() == 2 && is_of_tiles)) {
    leading = {};
  }
  if (subscript && !leading.empty()) {
    values = subscripted(values, *subscript);
    leading = leading.subspan(1);
  } else if (subscript && values.size() != 1) {
    refuse_tensor(values, "it has no part for each matrix of a stack");
  }
  Stack stack{values, 1, shape.size() >= leading.size() + 2};
  for (const std::int64_t size : leading) stack.count *= std::max<std::int64_t>(size, 1);
  if (!stack.are_matrices) stack.values.shape = {values.size(), 1};
  stack.values.shape = {stack.values.rows(), stack.values.columns()};
  return stack;
}

Stack widened(Stack stack, bool divides) {
  const Matrix floats = fp32_of(stack.values, "scales");
  const DefaultFloatMode float_mode;
  const auto inverse = [&](std::int64_t row, std::int64_t column) {
    return encode(1 / floats.value(row, column), Format::fp32);
  };
  const std::string label = stack.values.label;
  stack.values = tensor_of(
      divides ? build_matrix(Format::fp32, floats.rows, floats.columns, inverse) : floats);
  stack.values.label = label;
  return stack;
}

}  // namespace mmaemu::detail
