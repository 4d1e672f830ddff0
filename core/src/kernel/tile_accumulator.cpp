// A pass packs as many slabs of the tile's rows of A as fit in the L2 cache. Then each panel of B
// is packed, a slab at a time, into some 20 KiB (on AVX2) of L1 cache and multiplied with all those
// rows. Many rows give passes of one slab. Few rows give deep ones, so that a weight matrix is read
// along its rows.
#include "kernel/tile_accumulator.h"

#include <algorithm>

#include "kernel/non_finite.h"

namespace mmaemu::detail {
namespace {

/// Sparse A is packed with its gaps, so everything along K is twice as long.
Schedule schedule_with_gaps(const Plan& plan) {
  Schedule schedule = plan.schedule();
  if (!plan.inputs().sparse_a) return schedule;
  schedule.tile *= 2;
  schedule.chunk = static_cast<int>(2 * std::min<std::int64_t>(schedule.chunk, plan.depth()));
  for (Split& split : schedule.splits) split.size *= 2;
  return schedule;
}

}  // namespace

TileAccumulator::TileAccumulator(const Gemm& gemm, const MicroKernel& kernel,
                                 const PanelledTile& largest)
    : gemm_(gemm),
      kernel_(kernel),
      unit_(gemm.plan->unit()),
      schedule_(schedule_with_gaps(*gemm.plan)),
      is_blockwise_(info(gemm.plan->inputs().recipe).stage == ScaleStage::chain),
      sorts_chains_(is_blockwise_ || ((gemm.extras.c || unit_.is_amd()) && schedule_.chunk != 0)),
      tile_(largest) {
  if (gemm.extras.a_positions) unit_.block *= 2;
  unit_.floor = floor_of(*gemm.plan);
  slab_size_ = slab_depth / unit_.block * unit_.block;
  const std::int64_t fitting = gemm.b.column_stride == 1 ? best_tile.rows / largest.rows : 1;
  slabs_per_pass_ = static_cast<int>(
      std::max<std::int64_t>(1, std::min(fitting, divide_up(gemm.plan->problem().k, slab_size_))));

  packed_a_ =
      scratch_.reserve<std::byte>(static_cast<std::size_t>(slabs_per_pass_) * packed_slab_bytes());
  packed_b_ = scratch_.reserve<std::byte>(kernel.packed_panel_bytes);
  chains_ =
      scratch_.reserve<float>(schedule_.chunk > slab_size_ ? tile_.floats() : tile_.panel_floats());
  row_scales_ = scratch_.reserve<float>(static_cast<std::size_t>(slabs_per_pass_) *
                                        static_cast<std::size_t>(largest.rows));
  column_scales_ = scratch_.reserve<float>(static_cast<std::size_t>(kernel.panel_width));
}

std::size_t TileAccumulator::packed_slab_bytes() const {
  return static_cast<std::size_t>(tile_.rows) * kernel_.packed_row_bytes;
}

Slab TileAccumulator::slab_at(const Split& split, std::int64_t begin) const {
  std::int64_t size = std::min<std::int64_t>(slab_size_, split.size - begin);
  if (schedule_.chunk != 0) size = std::min(size, schedule_.chunk - begin % schedule_.chunk);
  if (const std::int64_t remainder = schedule_.remainder_of(split); begin < remainder)
    size = std::min(size, remainder - begin);
  Slab slab{{}, static_cast<int>(size), begin};
  for (std::size_t strip = 0; strip < slab.k.size(); ++strip) {
    slab.k[strip] =
        schedule_.k_of(split, begin - slab.skew() + static_cast<std::int64_t>(strip) * strip_depth);
  }
  return slab;
}

void TileAccumulator::start(const PanelledTile& tile) {
  tile_ = tile;
  non_finite_rows_.assign(static_cast<std::size_t>(tile.rows), false);
  non_finite_panels_.assign(static_cast<std::size_t>(tile_.panels()), false);
}

void TileAccumulator::start_sums(float* sums) const {
  std::fill_n(sums, tile_.floats(), 0.0F);
  const bool is_in_order = sorts_chains_ || kernel_.place_of == nullptr;
  for (int index = 0; gemm_.extras.c && index < tile_.panels(); ++index) {
    const auto [first, columns] = tile_.panel(index);
    float* row_sums = tile_.panel_in(sums, index);
    for (int row = 0; row < tile_.rows; ++row, row_sums += kernel_.panel_width) {
      for (int column = 0; column < columns; ++column)
        row_sums[is_in_order ? column : kernel_.place_of(column)] =
            gemm_.start(tile_.row + row, first + column);
    }
  }
}

void TileAccumulator::sum_split(int index, float* sums, const Heartbeat& heartbeat) {
  const Split& split = schedule_.splits[index];
  if (split.size == 0 || sorts_chains_ || gemm_.extras.c) start_sums(sums);
  add_split(split, gemm_.extras.c.has_value(), sums, heartbeat);
}

void TileAccumulator::run_chain(std::int64_t depth, bool restarts, float* sums,
                                const Heartbeat& heartbeat) {
  add_split({.size = depth}, !restarts, sums, heartbeat);
}

void TileAccumulator::add_split(const Split& split, bool goes_on, float* sums,
                                const Heartbeat& heartbeat) {
  for (std::int64_t done = 0; done < split.size;) {
    const std::int64_t pass_begin = done;
    pass_.clear();
    while (done < split.size && std::ssize(pass_) < slabs_per_pass_) {
      done += pass_.emplace_back(slab_at(split, done)).size;
    }
    for (Slab& slab : pass_) slab.is_in_only_pass = done - pass_begin == gemm_.b.columns;
    pack_a();
    // Packing is exact, so the mode need only change where sums are added.
    std::optional<RoundTowardZero> rounding;
    for (int each = 0; each < tile_.panels(); ++each)
      multiply_panel(each, split, goes_on, tile_.panel_in(sums, each), rounding);
    rounding.reset();
    heartbeat((done - pass_begin) / (gemm_.extras.a_positions ? 2 : 1) * tile_.rows *
              tile_.columns);
  }
}

void TileAccumulator::pack_a() {
  const std::ptrdiff_t ahead = 8 * gemm_.a.row_stride;
  std::byte* packed = packed_a_;
  float* scales = row_scales_;
  for (const Slab& slab : pass_) {
    for (int row = 0; row < tile_.rows; ++row, packed += kernel_.packed_row_bytes) {
      if (kernel_.pack_a(gemm_, unit_, tile_.row + row, slab, ahead, packed)) {
        non_finite_rows_[static_cast<std::size_t>(row)] = true;
      }
      if (is_blockwise_) *scales++ = gemm_.block_scale(Side::a, tile_.row + row, slab.begin);
    }
  }
}

void TileAccumulator::multiply_panel(int panel_index, const Split& split, bool goes_on, float* sums,
                                     std::optional<RoundTowardZero>& rounding) {
  const std::int64_t chunk = schedule_.chunk != 0 ? schedule_.chunk : split.size;
  for (std::size_t index = 0; index < pass_.size(); ++index) {
    const Slab& slab = pass_[index];
    const bool last = index + 1 == pass_.size();
    const std::ptrdiff_t to_next_slab =
        (pass_[last ? 0 : index + 1].k[0] - slab.k[0]) * gemm_.b.column_stride +
        (last ? kernel_.panel_width * gemm_.b.row_stride : 0);
    if (kernel_.pack_b(gemm_, unit_, tile_.panel(panel_index), slab, to_next_slab, packed_b_)) {
      non_finite_panels_[static_cast<std::size_t>(panel_index)] = true;
    }

    // A first chain that is added to +0 can as well run in the sums.
    const bool in_sums = slab.begin < chunk && !sorts_chains_;
    float* chains =
        in_sums ? sums : tile_.panel_in(chains_, schedule_.chunk > slab_size_ ? panel_index : 0);
    const bool restart = slab.begin % chunk == 0 && !(in_sums && goes_on);
    if (!unit_.late_c && !rounding) rounding.emplace();
    kernel_.multiply(unit_, packed_a_ + index * packed_slab_bytes(), packed_b_,
                     {gemm_, tile_.row, tile_.rows, tile_.panel(panel_index), slab}, restart,
                     chains);
    const std::int64_t end = slab.begin + slab.size;
    if (in_sums || (end % chunk != 0 && end != split.size)) continue;
    rounding.reset();
    if (sorts_chains_) sort_and_complete(panel_index, chains, slab.begin / chunk * chunk, end);
    if (is_blockwise_) {
      add_scaled_chains(panel_index, index, chains, sums);
    } else {
      kernel_.add(sums, chains, tile_.panel_floats());
    }
  }
}

void TileAccumulator::add_scaled_chains(int panel_index, std::size_t slab_index,
                                        const float* chains, float* sums) {
  const auto [first, columns] = tile_.panel(panel_index);
  for (int column = 0; column < columns; ++column) {
    column_scales_[column] = gemm_.block_scale(Side::b, first + column, pass_[slab_index].begin);
  }
  kernel_.add_scaled(
      sums, chains,
      {tile_.rows, columns, kernel_.panel_width,
       row_scales_ + slab_index * static_cast<std::size_t>(tile_.rows), column_scales_},
      gemm_.plan->inputs().recipe == Recipe::blockwise_cutlass);
}

void TileAccumulator::sort_and_complete(int panel_index, float* sums, std::int64_t begin,
                                        std::int64_t end) {
  const auto [first_column, columns] = tile_.panel(panel_index);
  const std::ptrdiff_t width = kernel_.panel_width;
  if (kernel_.sort_columns != nullptr) kernel_.sort_columns(sums, tile_.rows);
  for (int row = 0; row < tile_.rows; ++row) {
    if (!non_finite_rows_[static_cast<std::size_t>(row)]) continue;
    add_non_finite_products(gemm_.a, tile_.row + row, gemm_.b, first_column, columns, {begin, end},
                            sums + row * width, 1);
  }
  if (!non_finite_panels_[static_cast<std::size_t>(panel_index)]) return;
  for (int column = 0; column < columns; ++column) {
    add_non_finite_products(gemm_.b, first_column + column, gemm_.a, tile_.row, tile_.rows,
                            {begin, end}, sums + column, width);
  }
}

void TileAccumulator::complete(int panel_index, float* sums) {
  if (!sorts_chains_) sort_and_complete(panel_index, sums, 0, gemm_.a.columns);
}

}  // namespace mmaemu::detail
