// A pass packs as many slabs of the tile's rows of A as fit in the L2 cache. Then each panel of B
// is packed, a slab at a time, into some 20 KiB (on AVX2) of L1 cache and multiplied with all those
// rows. Many rows give passes of one slab. Few rows give deep ones, so that a weight matrix is read
// along its rows.
#include "kernel/tile_driver.h"

#include <fmt/format.h>

#include <algorithm>

#include "kernel/non_finite.h"
#include "numerics/float_mode.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

Slab slab_at(const Schedule& schedule, const Split& split, std::int64_t begin, int size) {
  Slab slab{{}, static_cast<int>(std::min<std::int64_t>(size, split.size - begin))};
  for (int strip = 0; strip < slab.strips(); ++strip) {
    slab.k[strip] = schedule.k_of(split, begin + std::int64_t{strip} * strip_depth);
  }
  return slab;
}

}  // namespace

std::optional<std::string> tuned_kernel_lacks(const Plan& plan) {
  const Unit& unit = plan.unit();
  const int chunk = plan.schedule().chunk;
  if (info(plan.problem().a_format).bytes != 1) {
    return fmt::format("{} inputs", name(plan.problem().a_format));
  }
  if (unit.late_c || unit.two_fp16_steps) return "units that add c late";
  if (unit.term_bits > 13) return fmt::format("terms of {} bits", unit.term_bits);
  // Otherwise a block of padding would cut the accumulator.
  if (unit.result_bits > unit.term_bits) return "results with more bits than terms";
  if (unit.floor > -32) return "a floor above -32";
  if (unit.block != 16 && unit.block != 32) return fmt::format("blocks of {}", unit.block);
  if (chunk > slab_depth || chunk % strip_depth != 0) return fmt::format("chunks of {}", chunk);
  return std::nullopt;
}

template <class T>
T* TileDriver::reserve(std::size_t count) {
  return reinterpret_cast<T*>(memory_.emplace_back(allocate(count * sizeof(T))).get());
}

TileDriver::TileDriver(const Gemm& gemm, const MicroKernel& kernel, TileShape largest)
    : gemm_(gemm),
      kernel_(kernel),
      tile_{0, 0, largest.rows, largest.columns},
      slab_size_(gemm.plan->schedule().chunk != 0 ? gemm.plan->schedule().chunk : slab_depth) {
  const std::int64_t fitting = gemm.b.column_stride == 1 ? best_tile.rows / largest.rows : 1;
  slabs_per_pass_ = static_cast<int>(
      std::max<std::int64_t>(1, std::min(fitting, divide_up(gemm.a.columns, slab_size_))));

  const std::vector<Addend>& order = gemm.plan->schedule().order;
  const std::size_t tile_floats = static_cast<std::size_t>(panels()) * panel_floats();
  packed_a_ = reserve<std::byte>(static_cast<std::size_t>(slabs_per_pass_) * packed_slab_bytes());
  packed_b_ = reserve<std::byte>(kernel.packed_panel_bytes);
  chains_ = reserve<float>(panel_floats());
  totals_ = reserve<float>(tile_floats);
  if (order.size() > 1) partials_ = reserve<float>(tile_floats);
  if (std::ranges::any_of(order, [](const Addend& addend) { return !!addend.paired_split; })) {
    paired_partials_ = reserve<float>(tile_floats);
  }
}

Panel TileDriver::panel(int index) const {
  const int offset = index * kernel_.panel_width;
  return {tile_.column + offset, std::min(kernel_.panel_width, tile_.columns - offset)};
}

int TileDriver::panels() const {
  return static_cast<int>(divide_up(tile_.columns, kernel_.panel_width));
}

std::size_t TileDriver::packed_slab_bytes() const {
  return static_cast<std::size_t>(tile_.rows) * kernel_.packed_row_bytes;
}

std::size_t TileDriver::panel_floats() const {
  return static_cast<std::size_t>(tile_.rows) * static_cast<std::size_t>(kernel_.panel_width);
}

void TileDriver::run(const Tile& tile, const Heartbeat& heartbeat) {
  tile_ = tile;
  non_finite_rows_.assign(static_cast<std::size_t>(tile.rows), false);
  non_finite_panels_.assign(static_cast<std::size_t>(panels()), false);
  const std::size_t tile_floats = static_cast<std::size_t>(panels()) * panel_floats();

  float* sums = totals_;
  for (const Addend& addend : gemm_.plan->schedule().order) {
    sum_split(addend.split, sums, heartbeat);
    if (addend.paired_split) {
      sum_split(*addend.paired_split, paired_partials_, heartbeat);
      kernel_.add(sums, paired_partials_, tile_floats);
    }
    if (sums != totals_) kernel_.add(totals_, sums, tile_floats);
    sums = partials_;
  }
  for (int index = 0; index < panels(); ++index) {
    finish_panel(index, totals_ + static_cast<std::size_t>(index) * panel_floats());
  }
}

void TileDriver::sum_split(int split_index, float* sums, const Heartbeat& heartbeat) {
  const Schedule& schedule = gemm_.plan->schedule();
  const Split& split = schedule.splits[static_cast<std::size_t>(split_index)];
  if (split.size == 0) std::fill_n(sums, static_cast<std::size_t>(panels()) * panel_floats(), 0.0F);

  for (std::int64_t done = 0; done < split.size;) {
    const std::int64_t pass_begin = done;
    pass_.clear();
    while (done < split.size && std::ssize(pass_) < slabs_per_pass_) {
      done += pass_.emplace_back(slab_at(schedule, split, done, slab_size_)).size;
    }
    pack_a();
    for (int index = 0; index < panels(); ++index) {
      multiply_panel(index, pass_begin == 0,
                     sums + static_cast<std::size_t>(index) * panel_floats());
    }
    heartbeat((done - pass_begin) * tile_.rows * tile_.columns);
  }
}

void TileDriver::pack_a() {
  const std::ptrdiff_t ahead = 8 * gemm_.a.row_stride;
  std::byte* packed = packed_a_;
  for (const Slab& slab : pass_) {
    for (int row = 0; row < tile_.rows; ++row, packed += kernel_.packed_row_bytes) {
      if (kernel_.pack_a(gemm_.a, tile_.row + row, slab, ahead, packed)) {
        non_finite_rows_[static_cast<std::size_t>(row)] = true;
      }
    }
  }
}

void TileDriver::multiply_panel(int panel_index, bool first_pass, float* sums) {
  const bool slow = gemm_.plan->schedule().chunk != 0;
  for (std::size_t index = 0; index < pass_.size(); ++index) {
    const Slab& slab = pass_[index];
    const bool last = index + 1 == pass_.size();
    const std::ptrdiff_t to_next_slab =
        (pass_[last ? 0 : index + 1].k[0] - slab.k[0]) * gemm_.b.column_stride +
        (last ? kernel_.panel_width * gemm_.b.row_stride : 0);
    if (kernel_.pack_b(gemm_.b, panel(panel_index), slab, to_next_slab, packed_b_)) {
      non_finite_panels_[static_cast<std::size_t>(panel_index)] = true;
    }

    const bool first = first_pass && index == 0;
    float* chains = slow && !first ? chains_ : sums;
    {
      [[maybe_unused]] const RoundTowardZero rounding{};
      kernel_.multiply(gemm_.plan->unit(), packed_a_ + index * packed_slab_bytes(), packed_b_,
                       tile_.rows, slab.strips(), slow || first, chains);
    }
    if (chains != sums) kernel_.add(sums, chains, panel_floats());
  }
}

void TileDriver::finish_panel(int panel_index, float* totals) {
  const auto [first_column, columns] = panel(panel_index);
  const std::ptrdiff_t width = kernel_.panel_width;
  kernel_.sort_columns(totals, tile_.rows);

  for (int row = 0; row < tile_.rows; ++row) {
    if (!non_finite_rows_[static_cast<std::size_t>(row)]) continue;
    add_non_finite_products(gemm_.a, tile_.row + row, gemm_.b, first_column, columns,
                            totals + row * width, 1);
  }
  if (non_finite_panels_[static_cast<std::size_t>(panel_index)]) {
    for (int column = 0; column < columns; ++column) {
      add_non_finite_products(gemm_.b, first_column + column, gemm_.a, tile_.row, tile_.rows,
                              totals + column, width);
    }
  }

  const EpilogueConstants epilogue = gemm_.epilogue();
  if (!gemm_.exchanged) {
    kernel_.finish(totals, tile_.rows, columns, epilogue, gemm_.output_at(tile_.row, first_column),
                   gemm_.b.rows * epilogue.bytes);
    return;
  }
  const auto bytes = static_cast<int>(epilogue.bytes);
  auto* codes = reinterpret_cast<unsigned char*>(chains_);
  kernel_.finish(totals, tile_.rows, columns, epilogue, codes, width * bytes);
  for (int column = 0; column < columns; ++column) {
    unsigned char* out = gemm_.output_at(tile_.row, first_column + column);
    for (int row = 0; row < tile_.rows; ++row) {
      store_code(out, row, bytes, load_code(codes, row * width + column, bytes));
    }
  }
}

}  // namespace mmaemu::detail
