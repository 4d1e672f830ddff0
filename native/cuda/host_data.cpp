// Running products whose data is on the host.
#include "cuda/choice.h"
#include "cuda/launch.h"

namespace mmaemu::cuda {
namespace {

/// Collects bands of rows until they take a fraction of a second or 256 MiB. A call can report and
/// stop only between two such rounds.
class Rounds {
 public:
  Rounds(const Chosen& chosen, const Progress& progress, std::int64_t rows)
      : chosen_(chosen), progress_(progress), rows_(rows) {}

  void add(const detail::Gemm& host) {
    const Plan& plan = *host.plan;
    const std::int64_t n = host.b.rows;
    const std::int64_t k = plan.problem().k;
    const std::int64_t out_bytes = n * info(plan.epilogue().format).bytes;
    const std::int64_t row_bytes =
        k * info(host.a.format).bytes + out_bytes + (plan.inputs().c ? 4 * n : 0);
    const std::int64_t products =
        launches_in_round * chosen_.kernel.products_for_an_sm * chosen_.gpu.facts.sm_count;
    const std::int64_t most_rows = std::min(products / (n * k + 1), most_bytes / (row_bytes + 1));
    const std::int64_t tile = chosen_.kernel.rows;
    const std::int64_t band = std::max(most_rows / tile * tile, tile);

    const detail::Gemm with_b = copy_to_gpu(host, detail::Side::b);
    for (std::int64_t first = 0; first < host.a.rows; first += band) {
      const std::int64_t count = std::min(band, host.a.rows - first);
      outputs_.push_back({host.out + first * out_bytes, allocate_on_gpu(count * out_bytes),
                          static_cast<std::size_t>(count * out_bytes)});
      bands_.push_back(copy_to_gpu(part_of(with_b, {first, count}, {0, n}), detail::Side::a));
      bands_.back().out = outputs_.back().on_gpu.get();
      added_rows_ += count;
      fill_ += static_cast<double>(count) / static_cast<double>(band) +
               static_cast<double>(n * k * info(host.b.format).bytes) / most_bytes;
      if (fill_ >= 1 || added_rows_ == rows_) finish_round();
    }
  }

 private:
  static constexpr std::int64_t launches_in_round = 16;
  static constexpr std::int64_t most_bytes = 256 << 20;

  struct Output {
    std::byte* on_host;
    std::shared_ptr<std::byte> on_gpu;
    std::size_t bytes;
  };

  void finish_round() {
    launch(chosen_.gpu, chosen_.kernel, bands_);
    for (const auto& [on_host, on_gpu, bytes] : outputs_)
      copy_from_gpu(on_host, on_gpu.get(), bytes);
    bands_.clear();
    outputs_.clear();
    fill_ = 0;
    if (progress_ && !progress_(static_cast<double>(added_rows_) / static_cast<double>(rows_)))
      throw CancelledError("the call was cancelled");
  }

  const Chosen& chosen_;
  const Progress& progress_;
  std::int64_t rows_;
  std::int64_t added_rows_ = 0;
  double fill_ = 0;
  std::vector<detail::Gemm> bands_;
  std::vector<Output> outputs_;
};

}  // namespace

RunReport run_from_host(std::span<const detail::Gemm> members, const RunOptions& options) {
  const Chosen chosen =
      choose_kernel(options.backend, tallest_plan(members), options.device, std::ssize(members));
  const std::int64_t rows = rows_of(members);
  if (rows == 0 || members[0].b.rows == 0) return chosen.report();

  const OnGpu context(chosen.gpu);
  Rounds rounds(chosen, options.progress, rows);
  for (const detail::Gemm& member : members) rounds.add(member);
  return chosen.report();
}

}  // namespace mmaemu::cuda
