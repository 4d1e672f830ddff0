#include "mmaemu/torch_ops.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <vector>

#include "numerics/epilogue.h"
#include "numerics/float_mode.h"
#include "numerics/halving.h"
#include "numerics/special_functions.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

constexpr std::int64_t warp_size = 32;

std::int64_t rows_of(std::size_t values, std::int64_t columns) {
  const auto count = static_cast<std::int64_t>(values);
  if (columns < 1 || count % columns != 0)
    throw InvalidArgumentError(fmt::format("{} values are no rows of {}", count, columns));
  return count / columns;
}

void silu(std::span<float> values) {
  std::array<float, 1024> buffer{};
  for (std::size_t first = 0; first < values.size(); first += buffer.size()) {
    const std::span x = values.subspan(first, std::min(buffer.size(), values.size() - first));
    const std::span powers = std::span(buffer).first(x.size());
    std::ranges::transform(x, powers.begin(), std::negate());
    special(Special::expf, powers, powers);
    for (std::size_t i = 0; i < x.size(); ++i) x[i] /= 1 + powers[i];
  }
}

/// Without fast math, a subnormal is scaled into the unit's range.
float cuda_rsqrtf(float x) {
  return detail::flushed(x) == 0 ? detail::rsq(x * 0x1p24F) * 0x1p12F : detail::rsq(x);
}

/// The threads that share one row in torch's reduction: `layers` groups of `lanes`.
class RowReduction {
 public:
  RowReduction(std::int64_t rows, const RowLayout& layout)
      : columns_(layout.columns), run_(16 / layout.element_bytes) {
    constexpr std::int64_t most_threads = 512;
    const auto threads_for = [&](std::int64_t count) {
      return static_cast<std::int64_t>(std::bit_floor(
          static_cast<std::uint64_t>(std::clamp<std::int64_t>(count, 1, most_threads))));
    };
    const std::int64_t across = threads_for(columns_ / run_);
    const std::int64_t height =
        std::min(threads_for(rows), most_threads / std::min(across, warp_size));
    lanes_ = std::min(across, most_threads / height);
    if (detail::divide_up(columns_, lanes_) >= std::min(16 * height, long_share)) layers_ = height;
  }

  [[nodiscard]] bool is_modelled() const {
    return columns_ >= 128 && detail::divide_up(columns_, lanes_ * layers_) < long_share;
  }

  /// `skew` elements lie between an aligned address and the row.
  float sum(std::span<const float> row, std::int64_t skew) {
    // Each thread has an accumulator for each element of a run.
    const std::int64_t slots = lanes_ * layers_ * run_;
    slots_.assign(slots, 0);
    skew %= run_;
    const std::int64_t head = (run_ - skew) % run_;
    const std::int64_t tail = columns_ - (columns_ - head) % run_;
    for (std::int64_t i = 0; i < head; ++i) slots_[(skew + i) * run_] += row[i];
    for (std::int64_t first = head; first < tail; first += slots) {
      for (std::int64_t i = 0; i < std::min(slots, tail - first); ++i) slots_[i] += row[first + i];
    }
    for (std::int64_t i = tail; i < columns_; ++i) slots_[(i - tail) * run_] += row[i];

    for (std::int64_t thread = 0; thread < lanes_ * layers_; ++thread) {
      float own = slots_[thread * run_];
      for (std::int64_t i = 1; i < run_; ++i) own += slots_[thread * run_ + i];
      slots_[thread] = own;
    }
    const std::span threads(slots_);
    for (std::int64_t layer = 0; layer < layers_; ++layer)
      slots_[layer] = detail::halve(threads.subspan(layer * lanes_, lanes_));
    return detail::halve(threads.first(layers_));
  }

 private:
  /// With so many elements for each thread, torch looks for more threads.
  static constexpr std::int64_t long_share = 256;

  std::int64_t columns_;
  std::int64_t run_;
  std::int64_t lanes_ = 1;
  std::int64_t layers_ = 1;
  std::vector<float> slots_;
};

}  // namespace

Pointwise parse_pointwise(std::string_view text) {
  constexpr std::array<std::string_view, 5> names{"exp", "rsqrt", "silu", "plus", "over"};
  return static_cast<Pointwise>(detail::index_of_name("pointwise function", names, text));
}

void pointwise(Pointwise function, std::span<float> values, double number) {
  const detail::DefaultFloatMode float_mode;
  const auto apply = [&](auto each) { std::ranges::transform(values, values.begin(), each); };
  switch (function) {
    case Pointwise::exp:
      return special(Special::expf, values, values);
    case Pointwise::rsqrt:
      return apply(cuda_rsqrtf);
    case Pointwise::silu:
      return silu(values);
    case Pointwise::plus:
      return apply([addend = static_cast<float>(number)](float x) { return x + addend; });
    case Pointwise::over:
      return apply([factor = static_cast<float>(1 / number)](float x) { return x * factor; });
  }
}

bool sum_rows(std::span<const float> values, const RowLayout& layout, bool is_mean,
              std::span<float> sums) {
  const std::int64_t rows = rows_of(values.size(), layout.columns);
  if (std::ssize(sums) != rows)
    throw InvalidArgumentError(fmt::format("{} rows have {} sums", rows, sums.size()));
  if ((layout.element_bytes != 2 && layout.element_bytes != 4) || layout.first < 0 ||
      layout.step < 0)
    throw InvalidArgumentError("rows have elements of 2 or 4 bytes, and no negative offset");
  RowReduction reduction(rows, layout);
  if (!reduction.is_modelled()) return false;
  const detail::DefaultFloatMode float_mode;
  const float factor = is_mean ? static_cast<float>(rows) / static_cast<float>(values.size()) : 1;
  for (std::int64_t row = 0; row < rows; ++row) {
    sums[row] = factor * reduction.sum(values.subspan(row * layout.columns, layout.columns),
                                       layout.first + row * layout.step);
  }
  return true;
}

bool softmax_rows(std::span<float> values, std::int64_t columns) {
  const std::int64_t rows = rows_of(values.size(), columns);
  if (columns > 1024) return false;
  const detail::DefaultFloatMode float_mode;
  for (std::int64_t index = 0; index < rows; ++index) {
    const std::span row = values.subspan(index * columns, columns);
    const float largest = std::ranges::max(row);
    for (float& each : row) each -= largest;
    special(Special::expf, row, row);
    // A short row has fewer lanes, which is the same as adding zeros.
    std::array<float, warp_size> lanes{};
    for (std::int64_t i = 0; i < columns; ++i) lanes[i % warp_size] += row[i];
    const float sum = detail::halve(lanes);
    for (float& each : row) each /= sum;
  }
  return true;
}

void scale_and_add(std::span<float> accumulators, float alpha, std::span<const float> c,
                   float beta) {
  if (!c.empty() && c.size() != accumulators.size()) {
    throw InvalidArgumentError(
        fmt::format("c has {} values, and the product {}", c.size(), accumulators.size()));
  }
  const detail::DefaultFloatMode float_mode;
  for (std::size_t i = 0; i < accumulators.size(); ++i)
    accumulators[i] = detail::fused(alpha, accumulators[i], c.empty() ? 0 : beta * c[i]);
}

}  // namespace mmaemu
