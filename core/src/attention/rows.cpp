// A row is computed whole by one worker, so its bits cannot depend on how many there are.
#include "attention/rows.h"

#include <fmt/format.h>

#include <cmath>

#include "attention/band.h"
#include "attention/reference.h"
#include "kernel/cpu_kernels.h"
#include "kernel/workers.h"
#include "numerics/matrices.h"
#include "support/strings.h"

namespace mmaemu {
namespace detail {
namespace {

/// The tiles of the heads that have a wanted row, each cut into bands.
class Bands {
 public:
  explicit Bands(const AttentionRows& rows)
      : rows_(rows),
        problem_(rows.plan.problem()),
        in_head_(problem_.group() * problem_.queries),
        tile_rows_(std::min(rows.plan.tile_rows(), in_head_)),
        tiles_(divide_up(in_head_, tile_rows_)),
        first_head_(rows.first / in_head_),
        heads_((rows.first + rows.count - 1) / in_head_ + 1 - first_head_) {}

  /// With those of the keys that a tile takes for only some of its rows.
  [[nodiscard]] double products() const {
    double keys = 0;
    for (std::int64_t tile = 0; tile < tiles_; ++tile) {
      const std::int64_t rows = std::min(tile_rows_, in_head_ - tile * tile_rows_);
      for (int split = 0; split < rows_.plan.splits(); ++split)
        keys += static_cast<double>(rows * keys_of_split(rows_.plan, tile, split).size());
    }
    return keys / static_cast<double>(in_head_) *
           static_cast<double>(2 * rows_.count * problem_.size);
  }

  /// Short enough for the workers to end together, and for the rows' splits to take some MiB.
  void cut_for(int workers) {
    const std::int64_t most = std::clamp<std::int64_t>(
        (1 << 19) / (rows_.plan.splits() * problem_.size), 1, best_tile.rows);
    const std::int64_t for_workers = workers == 1 ? 1 : divide_up(4 * workers, heads_ * tiles_);
    const std::int64_t parts =
        std::max(divide_up(tile_rows_, most), std::min(for_workers, divide_up(tile_rows_, 8)));
    band_rows_ = divide_up(tile_rows_, parts);
  }

  [[nodiscard]] int most_rows() const {
    return static_cast<int>(std::min(band_rows_, rows_.count));
  }
  [[nodiscard]] std::int64_t count() const { return heads_ * tiles_ * parts(); }

  /// Its wanted rows. Late queries come first, since a causal mask leaves them the most keys.
  [[nodiscard]] std::vector<RowPlace> band(std::int64_t index) const {
    const std::int64_t tile = tiles_ - 1 - index / parts() % tiles_;
    const std::int64_t begin = tile * tile_rows_ + index % parts() * band_rows_;
    const std::int64_t end = std::min({begin + band_rows_, (tile + 1) * tile_rows_, in_head_});
    std::vector<RowPlace> places;
    for (RowPlace place{first_head_ + index / parts() / tiles_, begin}; place.index < end;
         ++place.index) {
      const std::int64_t row = place.row(problem_);
      if (row >= rows_.first && row < rows_.first + rows_.count) places.push_back(place);
    }
    return places;
  }

 private:
  [[nodiscard]] std::int64_t parts() const { return divide_up(tile_rows_, band_rows_); }

  const AttentionRows& rows_;
  const AttentionProblem& problem_;
  std::int64_t in_head_;  ///< the rows of one head of K and V
  std::int64_t tile_rows_;
  std::int64_t tiles_;
  std::int64_t first_head_;
  std::int64_t heads_;
  std::int64_t band_rows_ = 1;
};

AttentionProducts products_on(const AttentionPlan& plan, const std::string& backend) {
  if (lowercase(trim(backend)).starts_with("cuda")) {
    throw BackendUnavailableError("attention has no CUDA kernel",
                                  {{"backend", "auto", "to get the same bits on the CPU"}});
  }
  return {plan, backend};
}

}  // namespace

void AttentionRows::add_mask(const Softmax& softmax, std::int64_t row, const KeyRange& keys,
                             float* scores) const {
  if (mask.values == nullptr) return;
  const AttentionProblem& problem = plan.problem();
  const std::int64_t head = row / problem.queries;
  const float* own = mask.values + head / problem.heads * mask.batch_stride +
                     head % problem.heads * mask.head_stride +
                     row % problem.queries * mask.query_stride + keys.begin;
  for (std::int64_t i = 0; i < keys.size(); ++i) scores[i] = softmax.masked(scores[i], own[i]);
}

void AttentionRows::finish(const Softmax& softmax, std::int64_t row, std::span<float> parts,
                           std::span<float> lses) const {
  const AttentionProblem& problem = plan.problem();
  const std::span<float> sums = parts.first(problem.size);
  float whole = lses[0];
  if (lses.size() > 1) {
    whole = softmax.share_splits(lses);
    for (std::size_t split = 0; split < lses.size(); ++split) {
      for (std::size_t i = 0; i < sums.size(); ++i) {
        sums[i] = softmax.multiply_add(lses[split], parts[split * sums.size() + i],
                                       split > 0 ? sums[i] : 0);
      }
    }
  }
  if (!std::ranges::all_of(sums, [](float each) { return std::isfinite(each); })) {
    throw UnsupportedFeatureError(fmt::format(
        "a sum overflows in query {} of a head, and attention with NaN or Inf is not modelled",
        row % problem.queries));
  }
  lse[row - first] = whole;
  const EpilogueConstants cast = constants_of({.format = problem.out_format()});
  store_outputs(sums.data(), static_cast<int>(sums.size()), cast,
                reinterpret_cast<unsigned char*>(out) + (row - first) * problem.size * cast.bytes);
}

int attention_cost(const AttentionPlan& plan, const std::string& backend) {
  return cost_of(products_on(plan, backend).values, backend);
}

RunReport attention_backend(const AttentionPlan& plan, const std::string& asked) {
  const BackendChoice choice = products_on(plan, asked).for_values;
  return {choice.name, 1, choice.warnings};
}

RunReport run_rows(const AttentionRows& rows, const RunOptions& options) {
  const AttentionProducts products = products_on(rows.plan, options.backend);
  const BackendChoice& choice = products.for_values;
  if (rows.count == 0) return {choice.name, workers_for(0, options), choice.warnings};
  Bands bands(rows);
  const double total = bands.products();
  int workers = workers_for(total * cost_of(products.values, choice.name), options);
  bands.cut_for(workers);
  workers = static_cast<int>(std::min<std::int64_t>(workers, bands.count()));
  share_tasks(workers, total, options, [&](const NextTask& next, const Heartbeat& heartbeat) {
    std::optional<BandDriver> driver;
    if (choice.kernel != nullptr) driver.emplace(rows, products, bands.most_rows());
    for (std::int64_t index = next(); index < bands.count(); index = next()) {
      const std::vector<RowPlace> band = bands.band(index);
      if (!driver) {
        for (const RowPlace& place : band) run_reference_row(rows, place, heartbeat);
      } else if (!band.empty()) {
        driver->run(band, heartbeat);
      }
    }
  });
  return {choice.name, workers, choice.warnings};
}

}  // namespace detail

std::size_t output_bytes(const AttentionPlan& plan) {
  const AttentionProblem& problem = plan.problem();
  return detail::checked_bytes(problem.rows(), problem.size, info(problem.out_format()).bytes);
}

RunReport run_attention(const AttentionPlan& plan, const AttentionOperands& operands,
                        std::span<std::byte> out, std::span<float> lse, const RunOptions& options,
                        const ScoreMask& mask) {
  const AttentionProblem& problem = plan.problem();
  const std::size_t bytes = output_bytes(plan);
  if (out.size() != bytes || std::ssize(lse) != problem.rows()) {
    throw InvalidArgumentError(
        fmt::format("the output has {} bytes and the log-sum-exp {} values, but the plan needs {} "
                    "and {}",
                    out.size(), lse.size(), bytes, problem.rows()));
  }
  if (mask.values != nullptr && plan.kernel() != AttentionKernel::torch) {
    throw UnsupportedFeatureError(fmt::format("the build {} takes no mask", name(plan.kernel())),
                                  {{"kernel", "torch", "for a stand-in"}});
  }
  detail::check_operands(plan, operands);
  return detail::run_rows({plan, operands, 0, problem.rows(), out.data(), lse.data(), {}, mask},
                          options);
}

}  // namespace mmaemu
