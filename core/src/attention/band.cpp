#include "attention/band.h"

#include <cstring>

#include "numerics/make_schedule.h"

namespace mmaemu::detail {
namespace {

Plan chain_plan(const AttentionPlan& plan, std::int64_t columns, std::int64_t depth, bool has_c) {
  const Format format = plan.problem().format;
  return make_plan({plan.problem().rows(), columns, depth, format, format}, plan.unit(),
                   make_schedule(depth, format, {}, 0, Format::fp32, Format::fp32), {},
                   {.c = has_c});
}

}  // namespace

AttentionProducts::AttentionProducts(const AttentionPlan& plan, const std::string& backend)
    : scores(chain_plan(plan, plan.problem().keys, plan.problem().size, false)),
      values(chain_plan(plan, plan.problem().size, plan.key_block(), !has_two_levels(plan))),
      for_scores(Backends::built_in().choose(backend, scores)),
      for_values(Backends::built_in().choose(backend, values)) {}

BandDriver::BandDriver(const AttentionRows& rows, const AttentionProducts& products, int most_rows)
    : rows_(rows),
      plan_(rows.plan),
      kernels_(*products.for_scores.target),
      size_(static_cast<int>(plan_.problem().size)),
      bytes_(info(plan_.problem().format).bytes),
      // So many repay packing Q again, and their scores stay in the L2 cache.
      most_keys_(static_cast<int>(round_up(512, plan_.key_block()))),
      padded_block_(static_cast<int>(round_up(plan_.key_block(), most_lanes))),
      queries_(scratch_.reserve<std::byte>(std::size_t{1} * most_rows * size_ * bytes_)),
      codes_(scratch_.reserve<unsigned char>(std::size_t{1} * most_rows * padded_block_ * bytes_)),
      of_scores_{&products.scores,
                 Matrix::row_major(queries_, plan_.problem().format, most_rows, size_),
                 rows.operands.k},
      of_values_{&products.values,
                 Matrix::row_major(codes_, plan_.problem().format, most_rows, padded_block_),
                 rows.operands.v.transposed()},
      scores_tile_{{0, 0, most_rows, most_keys_}, products.for_scores.kernel->panel_width},
      values_tile_{{0, 0, most_rows, size_}, products.for_values.kernel->panel_width},
      scorer_(of_scores_, *products.for_scores.kernel, scores_tile_),
      adder_(of_values_, *products.for_values.kernel, values_tile_),
      scores_(scratch_.reserve<float>(scores_tile_.floats())),
      accumulators_(scratch_.reserve<float>(values_tile_.floats())),
      chains_(scratch_.reserve<float>(values_tile_.floats())),
      row_scores_(padded_block_),
      weights_(padded_block_),
      parts_(std::size_t{1} * most_rows * plan_.splits() * size_),
      lses_(std::size_t{1} * most_rows * plan_.splits()) {}

void BandDriver::run(std::span<const RowPlace> band, const Heartbeat& heartbeat) {
  band_ = band;
  scores_tile_.rows = values_tile_.rows = static_cast<int>(band.size());
  adder_.start(values_tile_);
  gather_queries();
  const Softmax softmax(plan_, rows_.operands, band[0].kv_head);
  const std::size_t splits = plan_.splits();
  const std::size_t size = size_;
  for (std::size_t split = 0; split < splits; ++split) {
    sum_split(softmax, static_cast<int>(split), heartbeat);
    unpack(accumulators_, &parts_[split * size], static_cast<std::ptrdiff_t>(splits * size));
    for (std::size_t row = 0; row < band.size(); ++row) {
      const auto [factor, lse] = softmax.normalizing(sums_[row]);
      lses_[row * splits + split] = lse;
      softmax.multiply_all({&parts_[(row * splits + split) * size], size}, factor);
    }
  }
  for (std::size_t row = 0; row < band.size(); ++row) {
    rows_.finish(softmax, band[row].row(plan_.problem()),
                 {&parts_[row * splits * size], splits * size}, {&lses_[row * splits], splits});
  }
}

void BandDriver::gather_queries() {
  const Matrix& q = rows_.operands.q;
  std::int64_t index = 0;
  for (const RowPlace& place : band_) {
    const std::int64_t first = place.row(plan_.problem()) * q.row_stride;
    for (int i = 0; i < size_; ++i)
      store_code(queries_, index++, bytes_, load_code(q.data, first + i * q.column_stride, bytes_));
  }
}

void BandDriver::sum_split(const Softmax& softmax, int split, const Heartbeat& heartbeat) {
  sums_.assign(band_.size(), {});
  std::fill_n(accumulators_, values_tile_.floats(), 0.0F);
  KeyRange keys = keys_of_split(plan_, band_[0].index / plan_.tile_rows(), split);
  while (keys.size() > 0) {
    const KeyRange scored = last_block(keys, most_keys_);
    find_scores(scored, heartbeat);
    while (keys.end > scored.begin) {
      const KeyRange block = last_block(keys, plan_.key_block());
      add_block(softmax, split, block, heartbeat);
      keys.end = block.begin;
    }
  }
}

void BandDriver::find_scores(const KeyRange& keys, const Heartbeat& heartbeat) {
  scores_tile_.column = band_[0].kv_head * plan_.problem().keys + keys.begin;
  scores_tile_.columns = static_cast<int>(keys.size());
  scorer_.start(scores_tile_);
  scorer_.sum_split(0, scores_, heartbeat);
  for (int panel = 0; panel < scores_tile_.panels(); ++panel)
    scorer_.complete(panel, scores_tile_.panel_in(scores_, panel));
}

Rescaling BandDriver::weigh_row(const Softmax& softmax, int row, const KeyRange& block) {
  const AttentionProblem& problem = plan_.problem();
  const std::size_t count = round_up(block.size(), most_lanes);
  const KeyRange visible = block.within(visible_keys(plan_, band_[row].query(problem)));
  if (visible.size() != static_cast<std::int64_t>(count))
    std::fill_n(row_scores_.begin(), count, hidden_score);
  if (visible.size() > 0) {
    const std::int64_t column = band_[0].kv_head * problem.keys + visible.begin;
    scores_tile_.copy_row(scores_, row, static_cast<int>(column - scores_tile_.column),
                          static_cast<int>(visible.size()),
                          &row_scores_[visible.begin - block.begin]);
  }
  rows_.add_mask(softmax, band_[row].row(problem), block, row_scores_.data());
  const Rescaling rescaling =
      softmax.open_block(sums_[row], kernels_.largest(row_scores_.data(), count));
  kernels_.weigh(row_scores_.data(), count, softmax.weighing(rescaling), weights_.data(),
                 codes_ + std::ptrdiff_t{row} * padded_block_ * bytes_);
  softmax.add_weights(sums_[row], rescaling, {weights_.data(), count});
  return rescaling;
}

void BandDriver::add_block(const Softmax& softmax, int split, const KeyRange& block,
                           const Heartbeat& heartbeat) {
  const std::size_t width = values_tile_.width;
  float factor = 0;
  for (int row = 0; row < values_tile_.rows; ++row) {
    factor = weigh_row(softmax, row, block).factor;
    for (int panel = 0; panel < values_tile_.panels(); ++panel)
      softmax.multiply_all({values_tile_.panel_in(accumulators_, panel) + row * width, width},
                           factor);
  }

  const std::int64_t first = band_[0].kv_head * plan_.problem().keys + block.begin;
  const Matrix& v = rows_.operands.v;
  of_values_.b.data = static_cast<const std::byte*>(v.data) + first * v.row_stride * bytes_;
  of_values_.a.columns = of_values_.b.columns = block.size();
  if (has_two_levels(plan_)) {
    adder_.run_chain(block.size(), true, chains_, heartbeat);
    for (std::size_t i = 0; i < values_tile_.floats(); ++i)
      accumulators_[i] = softmax.add(accumulators_[i], chains_[i]);
  } else {
    adder_.run_chain(block.size(), false, accumulators_, heartbeat);
  }

  if (!rows_.observe) return;
  std::vector<float> in_order(size_);
  std::copy_n(accumulators_, values_tile_.floats(), chains_);
  unpack(chains_, in_order.data(), 0);
  rows_.observe({split, block, row_scores_, weights_, sums_[0], factor, in_order});
}

void BandDriver::unpack(float* accumulators, float* to, std::ptrdiff_t row_stride) {
  for (int panel = 0; panel < values_tile_.panels(); ++panel)
    adder_.complete(panel, values_tile_.panel_in(accumulators, panel));
  for (int row = 0; row < values_tile_.rows; ++row)
    values_tile_.copy_row(accumulators, row, 0, size_, to + row * row_stride);
}

}  // namespace mmaemu::detail
