// The product of two floats is an exact double, so fusing it with its addition changes no bit.
#include <fmt/format.h>

#include <algorithm>

#include "kernel/backends.h"
#include "kernel/workers.h"
#include "mmaemu/torch_ops.h"
#include "numerics/matrices.h"

namespace mmaemu {
namespace {

using detail::outer_columns;
using detail::outer_rows;

constexpr std::int64_t portable_rows = 32 * outer_rows;
constexpr std::int64_t portable_columns = 16 * outer_columns;
constexpr std::int64_t portable_depth = 64;

/// Copies some lines of [lines, K], as [groups][depth][Width]. A short group's rest is not written.
template <int Width>
void pack_doubles(const Matrix& matrix, std::int64_t first, std::int64_t lines, std::int64_t k,
                  std::int64_t depth, double* packed) {
  const std::int64_t down = matrix.row_stride;
  const std::int64_t along = matrix.column_stride;
  const auto at = [&, data = matrix.data](std::int64_t index) {
    return detail::load<float>(data, first * down + k * along + index);
  };
  const std::int64_t whole = down == 1 ? lines - lines % Width : 0;
  for (std::int64_t i = 0; i < depth; ++i) {
    for (std::int64_t line = 0; line < whole; line += Width) {
      for (int j = 0; j < Width; ++j)
        packed[line * depth + i * Width + j] = at(i * along + line + j);
    }
  }
  for (std::int64_t line = whole; line < lines; ++line) {
    double* to = packed + (line - line % Width) * depth + line % Width;
    for (std::int64_t i = 0; i < depth; ++i) to[i * Width] = at(line * down + i * along);
  }
}

/// The same sums for one row of A, for which packing B would take most of the time.
void sum_one_row(const PortableProduct& product, const detail::Tile& tile, double* sums) {
  constexpr std::int64_t side = 8;
  const auto& [a, b, out, c, alpha, beta] = product;
  const auto factor = [&](std::int64_t k) -> double {
    return detail::load<float>(a.data, tile.row * a.row_stride + k * a.column_stride);
  };
  const auto weight = [&](std::int64_t at) {
    return detail::load<float>(b.data, tile.column * b.column_stride + at);
  };
  std::int64_t k = 0;
  for (; b.column_stride == 1 && k + side <= b.rows; k += side) {
    std::array<double, side> factors{};
    for (std::int64_t i = 0; i < side; ++i) factors[i] = factor(k + i);
    for (std::int64_t n = 0; n < tile.columns; ++n) {
      double sum = sums[n];
      for (std::int64_t i = 0; i < side; ++i)
        sum += factors[i] * weight((k + i) * b.row_stride + n);
      sums[n] = sum;
    }
  }
  // Some columns take turns, since each sum waits for its last addition.
  for (std::int64_t n = 0; n < tile.columns; n += side) {
    std::array<double, side> own{};
    std::array<std::int64_t, side> starts{};
    std::copy_n(sums + n, side, own.begin());
    for (std::int64_t i = 0; i < side; ++i)
      starts[i] = std::min<std::int64_t>(n + i, tile.columns - 1) * b.column_stride;
    for (std::int64_t at = k; at < b.rows; ++at) {
      const double x = factor(at);
      for (std::int64_t i = 0; i < side; ++i) own[i] += x * weight(starts[i] + at * b.row_stride);
    }
    std::ranges::copy(own, sums + n);
  }
}

class PortableTiles {
 public:
  PortableTiles(detail::AddOuter add_outer, std::int64_t most_rows)
      : add_outer_(add_outer),
        a_(most_rows * portable_depth),
        sums_(most_rows * portable_columns) {}

  void run(const PortableProduct& product, const detail::Tile& tile,
           const detail::Heartbeat& heartbeat) {
    std::ranges::fill(sums_, 0);
    if (tile.rows == 1) {
      sum_one_row(product, tile, sums_.data());
      heartbeat(product.b.rows * tile.columns);
    } else {
      sum_packed(product, tile, heartbeat);
    }
    for (std::int64_t row = 0; row < tile.rows; ++row) finish(product, tile, row);
  }

 private:
  void sum_packed(const PortableProduct& product, const detail::Tile& tile,
                  const detail::Heartbeat& heartbeat) {
    b_.resize(portable_columns * portable_depth);
    const Matrix b = product.b.transposed();
    for (std::int64_t k = 0; k < b.columns; k += portable_depth) {
      const std::int64_t depth = std::min(portable_depth, b.columns - k);
      pack_doubles<outer_rows>(product.a, tile.row, tile.rows, k, depth, a_.data());
      pack_doubles<outer_columns>(b, tile.column, tile.columns, k, depth, b_.data());
      for (std::int64_t column = 0; column < tile.columns; column += outer_columns) {
        for (std::int64_t row = 0; row < tile.rows; row += outer_rows) {
          add_outer_(&a_[row * depth], &b_[column * depth], depth,
                     &sums_[row * portable_columns + column], portable_columns);
        }
      }
      heartbeat(depth * tile.rows * tile.columns);
    }
  }

  void finish(const PortableProduct& product, const detail::Tile& tile, std::int64_t row) {
    const auto& [a, b, out, c, alpha, beta] = product;
    for (std::int64_t i = 0; i < tile.columns; ++i) {
      const std::int64_t m = tile.row + row;
      const std::int64_t n = tile.column + i;
      double value = alpha * sums_[row * portable_columns + i];
      if (c) value += beta * detail::load<float>(c->data, m * c->row_stride + n * c->column_stride);
      out[m * b.columns + n] = static_cast<float>(value);
    }
  }

  detail::AddOuter add_outer_;
  std::vector<double> a_;
  std::vector<double> b_;
  std::vector<double> sums_;
};

void check_portable(const PortableProduct& product) {
  const auto& [a, b, out, c, alpha, beta] = product;
  detail::check_matrix("A", a, Format::fp32, "[M, K]", a.rows, a.columns);
  detail::check_matrix("B", b, Format::fp32, "[K, N]", a.columns, b.columns);
  if (c) detail::check_matrix("c", *c, Format::fp32, "[M, N]", a.rows, b.columns);
  if (std::ssize(out) != a.rows * b.columns) {
    throw InvalidArgumentError(fmt::format("the output has {} values, and the product is [{}, {}]",
                                           out.size(), a.rows, b.columns));
  }
}

}  // namespace

void run_portable(std::span<const PortableProduct> products, const RunOptions& options) {
  std::vector<std::pair<const PortableProduct*, detail::Tile>> tiles;
  std::int64_t most_rows = 0;
  double work = 0;
  for (const PortableProduct& product : products) {
    check_portable(product);
    const std::int64_t m = product.a.rows;
    const std::int64_t n = product.b.columns;
    for (std::int64_t column = 0; column < n; column += portable_columns) {
      for (std::int64_t row = 0; row < m; row += portable_rows) {
        tiles.push_back({&product,
                         {row, column, static_cast<int>(std::min(portable_rows, m - row)),
                          static_cast<int>(std::min(portable_columns, n - column))}});
      }
    }
    most_rows = std::clamp(detail::round_up(m, outer_rows), most_rows, portable_rows);
    work += static_cast<double>(m * n) * static_cast<double>(product.a.columns);
  }

  const detail::Kernels* target = detail::Backends::built_in().choose(options.backend).target;
  // With few rows, the time is that of reading B.
  const double cost = work * (most_rows > outer_rows ? 2 : 8);
  const auto workers = static_cast<int>(
      std::clamp<std::int64_t>(std::ssize(tiles), 1, detail::workers_for(cost, options)));
  detail::share_tasks(workers, work, options,
                      [&](const detail::NextTask& next, const detail::Heartbeat& heartbeat) {
                        PortableTiles own(
                            target != nullptr ? target->add_outer : detail::reference_add_outer,
                            most_rows);
                        for (std::int64_t index = next(); index < std::ssize(tiles); index = next())
                          own.run(*tiles[index].first, tiles[index].second, heartbeat);
                      });
}

}  // namespace mmaemu
