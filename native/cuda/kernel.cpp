#include "cuda/kernel.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cuda/acceptance.h"
#include "cuda/kernels/list.h"
#include "support/memory.h"

namespace mmaemu::cuda {
namespace {

// A display's watchdog ends a launch after 2 seconds or more. Data that a tuned kernel cannot take
// runs at cuda:plain's rate, at which these two limits are some tenths of a second, by estimate.
// cuda:plain itself gets less, since it is always that slow.
constexpr std::int64_t most_products_for_an_sm = 1 << 27;
constexpr std::int64_t most_products_for_a_thread = 1 << 20;

/// Left to choose how many blocks share an SM, the compiler would rather spill.
std::string entry_point(std::string_view header, std::string_view arguments, int threads,
                        std::string_view function) {
  return fmt::format(
      "#include \"cuda/kernels/{}\"\n"
      "using namespace mmaemu::kernels;\n"
      "extern \"C\" __global__ void __launch_bounds__({}, 1) kernel(const __grid_constant__ {} "
      "given) {{\n"
      "  {}(given);\n"
      "}}\n",
      header, threads, arguments, function);
}

template <class Tuned>
std::optional<Format> format_of_kernel() {
  if constexpr (requires { typename Tuned::Codes; }) {
    for (const Format format : {Format::bf16, Format::fp16, Format::tf32}) {
      if (info(format).bytes == Tuned::Codes::bytes && info(format).bias() == Tuned::Codes::bias)
        return format;
    }
  }
  return std::nullopt;
}

template <class Tuned>
Kernel tuned_kernel(Engine engine, std::string_view type) {
  using Tile = typename Tuned::Tile;
  using Memory = kernels::TileMemory<Tuned>;
  const std::string function = fmt::format("run_tile<{}>", type);
  return {engine,
          function,
          entry_point("list.h", "Arguments", Tile::threads, function),
          Tile::rows,
          Tile::columns,
          Tile::threads,
          most_products_for_an_sm,
          Tuned::block,
          Tuned::group,
          Tuned::depth,
          format_of_kernel<Tuned>(),
          sizeof(Memory),
          sizeof(typename Memory::Merging)};
}

bool has_room_for(const Kernel& kernel, const Plan& plan, const GpuReport& gpu) {
  return kernel.takes(plan) && kernel.shared_bytes_for(plan) <= gpu.shared_per_block;
}

bool ends_in_time(const Kernel& kernel, const Plan& plan, const GpuReport& gpu) {
  return !gpu.has_watchdog || plan.depth() * (kernel.rows * kernel.columns / kernel.threads) <=
                                  most_products_for_a_thread;
}

}  // namespace

std::string_view name(Engine engine) {
  constexpr std::array names{"cuda:plain", "cuda:wide", "cuda:tiled", "cuda:tensor"};
  return names.at(static_cast<std::size_t>(engine));
}

std::string Kernel::variant() const {
  if (engine == Engine::plain) return "any unit";
  const std::string_view elements = format ? name(*format) : (group > 1 ? "groups" : "bytes");
  return fmt::format("{}blocks of {}, {} x {}",
                     engine == Engine::wide ? fmt::format("{} in ", elements) : "", block, rows,
                     columns);
}

bool Kernel::takes(const Plan& plan) const {
  const auto takes_format = [&](Format each) {
    return format ? format == each : info(each).bytes == 1;
  };
  return engine == Engine::plain ||
         (block == plan.unit().block && group == plan.unit().group &&
          plan.schedule().chunk % depth == 0 && takes_format(plan.problem().a_format) &&
          takes_format(plan.problem().b_format));
}

bool Kernel::fits(const Plan& plan, const GpuReport& gpu) const {
  return has_room_for(*this, plan, gpu) && ends_in_time(*this, plan, gpu);
}

std::int64_t Kernel::most_blocks(const Plan& plan, const GpuReport& gpu) const {
  const std::int64_t of_block =
      (plan.depth() + 32 * std::ssize(plan.schedule().splits)) * rows * columns;
  return std::max<std::int64_t>((products_for_an_sm + of_block / 2) / of_block, 1) * gpu.sm_count;
}

std::string counter_source() { return entry_point("counter.h", "Counting", 1024, "count"); }

const std::vector<Kernel>& all_kernels() {
  using namespace kernels;
  constexpr int plain_threads = plain_rows * plain_columns;
#define MMAEMU_KERNEL(engine, ...) tuned_kernel<__VA_ARGS__>(Engine::engine, #__VA_ARGS__),
  static const std::vector<Kernel> all{
      {Engine::plain, "plain", entry_point("plain.h", "Arguments", plain_threads, "plain"),
       plain_rows, plain_columns, plain_threads, most_products_for_an_sm / 8},
      MMAEMU_TUNED_KERNELS(MMAEMU_KERNEL)};
  return all;
}

std::optional<std::string> gpu_lacks(Engine engine, int capability) {
  const int oldest = engine <= Engine::wide ? 75 : 80;
  if (capability >= oldest) return std::nullopt;
  return fmt::format("{} needs sm_{} or later, and the GPU is sm_{}", name(engine), oldest,
                     capability);
}

std::optional<std::string> engine_lacks(Engine engine, const Plan& plan) {
  auto lack = lack_of(acceptance_of(engine), plan);
  const auto takes = [&](const Kernel& each) { return each.engine == engine && each.takes(plan); };
  if (!lack && std::ranges::none_of(all_kernels(), takes)) {
    const int chunk = plan.schedule().chunk;
    lack = fmt::format("{} x {} in blocks of {}{}", name(plan.problem().a_format),
                       name(plan.problem().b_format), plan.unit().block,
                       chunk == 0 ? "" : fmt::format(" and chunks of {}", chunk));
  }
  if (lack) return fmt::format("{} has no kernel for {}", name(engine), *lack);
  return std::nullopt;
}

const Kernel& kernel_for(Engine engine, const Plan& plan, const GpuReport& gpu,
                         std::int64_t members) {
  const Problem& problem = plan.problem();
  const Kernel* smallest = nullptr;
  bool has_room = false;
  for (const Kernel& kernel : all_kernels()) {
    if (kernel.engine != engine || !has_room_for(kernel, plan, gpu)) continue;
    has_room = true;
    if (!ends_in_time(kernel, plan, gpu)) continue;
    smallest = &kernel;
    // A tile is worth its size if it is over half full, and there are enough for half of the SMs.
    const std::int64_t tiles = members * detail::divide_up(problem.m, kernel.rows) *
                               detail::divide_up(problem.n, kernel.columns);
    if (2 * problem.m > kernel.rows && 2 * tiles >= gpu.sm_count) break;
  }
  if (smallest != nullptr) return *smallest;
  if (has_room) {
    throw BackendUnavailableError(
        fmt::format("the {} drives a display, whose watchdog could end a launch of {} over K = {}",
                    gpu.name, name(engine), problem.k));
  }
  throw BackendUnavailableError(fmt::format("no tile of {} fits in {} bytes of shared memory",
                                            name(engine), gpu.shared_per_block));
}

}  // namespace mmaemu::cuda
