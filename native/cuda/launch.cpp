#include "cuda/launch.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <map>

#include "cuda/compiler.h"
#include "cuda/kernel_arguments.h"
#include "support/memory.h"

namespace mmaemu::cuda {
namespace {

using kernels::Series;

std::int64_t distance(const unsigned char* from, const unsigned char* to) {
  return std::bit_cast<std::intptr_t>(to) - std::bit_cast<std::intptr_t>(from);
}

/// Gathers members into one grid of blocks for as long as a kernel's parameters can describe them.
class Grid {
 public:
  Grid(const PresentGpu& gpu, const Kernel& kernel, const detail::Gemm& first, CUstream stream,
       Tf32Rounding rounding)
      : kernel_(kernel),
        stream_(stream),
        function_(load_function(gpu, kernel)),
        shared_bytes_(kernel.shared_bytes_for(*first.plan)),
        most_blocks_(kernel.most_blocks(*first.plan, gpu.facts)),
        arguments_(arguments_for(*first.plan, rounding)) {}

  void add(const Member& member) {
    const std::int64_t blocks = detail::divide_up(member.series.rows, kernel_.rows) *
                                detail::divide_up(arguments_.columns, kernel_.columns);
    if (blocks == 0) return;
    if (blocks > max_dimension) throw BackendUnavailableError("the output has too many tiles");
    if (blocks_ + blocks > max_dimension || !std::ranges::equal(member.layouts, arguments_.layouts))
      run();
    if (series_ == 0 || !extend(arguments_.series[series_ - 1], member.series)) {
      if (series_ == kernels::Arguments::most_series) run();
      std::ranges::copy(member.layouts, arguments_.layouts);
      arguments_.series[series_++] = member.series;
      last_length_ = 0;
    }
    ++last_length_;
    arguments_.series[series_ - 1].blocks += blocks;
    blocks_ += blocks;
  }

  /// In as many launches as keep each one short. The grid is then empty.
  void run() {
    void* parameter = &arguments_;
    for (std::int64_t first = 0; first < blocks_; first += most_blocks_) {
      arguments_.first_block = first;
      cuda_.check(
          cuda_.cuLaunchKernel(function_, std::min(most_blocks_, blocks_ - first), 1, 1,
                               kernel_.threads, 1, 1, shared_bytes_, stream_, &parameter, nullptr),
          fmt::format("launch {}", name(kernel_.engine)));
    }
    blocks_ = series_ = 0;
  }

 private:
  /// Whether `next` follows the others. The second member sets their spacing.
  bool extend(Series& series, const Series& next) const {
    const auto numbers = [](const Series& each) {
      return std::array{each.rows, detail::bits_of(each.scale_a), detail::bits_of(each.scale_b),
                        detail::bits_of(each.result_scale)};
    };
    if (numbers(series) != numbers(next)) return false;
    for (int slot = 0; slot < kernels::Slot::count; ++slot) {
      const std::int64_t bytes = distance(series.data[slot], next.data[slot]);
      if (last_length_ == 1) series.spacing[slot] = bytes;
      if (bytes != last_length_ * series.spacing[slot]) return false;
    }
    return true;
  }

  const Driver& cuda_ = driver();
  const Kernel& kernel_;
  CUstream stream_;
  CUfunction function_;
  int shared_bytes_;
  std::int64_t most_blocks_;
  kernels::Arguments arguments_;
  int series_ = 0;
  std::int64_t last_length_ = 0;  ///< the members of the last series
  std::int64_t blocks_ = 0;
};

}  // namespace

CUfunction load_function(const PresentGpu& gpu, const std::string& source, int most_shared_bytes) {
  static std::mutex mutex;
  static std::map<std::pair<int, std::string>, CUfunction> functions;
  const std::scoped_lock lock(mutex);
  CUfunction& kept = functions[{gpu.ordinal, source}];
  if (kept != nullptr) return kept;

  const Driver& cuda = driver();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  cuda.check(cuda.cuModuleLoadData(&module, compile(source, gpu.facts.capability).c_str()),
             fmt::format("load what NVRTC {} compiled, with a driver for CUDA {}", nvrtc_version(),
                         cuda_version_text(cuda.version)));
  cuda.check(cuda.cuModuleGetFunction(&function, module, "kernel"), "find the kernel");
  // Once, so that no thread lowers the limit under another's launch.
  constexpr int without_opt_in = 48 << 10;
  if (most_shared_bytes > without_opt_in) {
    cuda.check(cuda.cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                       most_shared_bytes),
               "give the kernel its shared memory");
  }
  return kept = function;
}

CUfunction load_function(const PresentGpu& gpu, const Kernel& kernel) {
  return load_function(
      gpu, kernel.source,
      std::min<int>(kernel.shared_bytes + kernel.split_bytes, gpu.facts.shared_per_block));
}

detail::Gemm copy_to_gpu(detail::Gemm gemm, std::optional<detail::Side> side) {
  for (const detail::Side each : {detail::Side::a, detail::Side::b}) {
    if (side.value_or(each) == each)
      for_each_input(gemm, each, [](Matrix& input) { input = copy_to_gpu(input); });
  }
  return gemm;
}

void launch(const PresentGpu& gpu, const Kernel& kernel, std::span<const detail::Gemm> members,
            CUstream stream, Tf32Rounding rounding) {
  Grid grid(gpu, kernel, members.front(), stream, rounding);
  for (const detail::Gemm& member : members) grid.add(Member(member));
  grid.run();
}

}  // namespace mmaemu::cuda
