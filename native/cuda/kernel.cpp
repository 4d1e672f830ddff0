#include "cuda/kernel.h"

#include <fmt/format.h>

#include <array>

#include "cuda/acceptance.h"
#include "cuda/kernels/plain.h"
#include "cuda/kernels/tile.h"
#include "support/memory.h"

namespace mmaemu::cuda {
namespace {

std::string entry_point(std::string_view header, std::string_view arguments,
                        std::string_view bounds, std::string_view function) {
  return fmt::format(
      "#include \"cuda/kernels/{}\"\n"
      "using namespace mmaemu::kernels;\n"
      "extern \"C\" __global__ void __launch_bounds__({}) kernel(const __grid_constant__ {} given) "
      "{{\n"
      "  {}(given);\n"
      "}}\n",
      header, bounds, arguments, function);
}

template <class Tile>
Kernel tiled_kernel(Engine engine, int block, std::string_view tile) {
  return {engine,
          fmt::format("{}<{}, {}>", engine == Engine::tensor ? "tensor" : "tiled", block, tile),
          block,
          Tile::rows,
          Tile::columns,
          Tile::threads,
          sizeof(typename Tile::Shared),
          sizeof(typename Tile::SplitSums)};
}

}  // namespace

std::string_view name(Engine engine) {
  constexpr std::array names{"cuda:plain", "cuda:tiled", "cuda:tensor"};
  return names.at(static_cast<std::size_t>(engine));
}

std::string Kernel::source() const {
  // Left to choose how many blocks share an SM, the compiler would rather spill.
  const bool is_plain = engine == Engine::plain;
  const std::string bounds =
      fmt::format("{}{}", threads, is_plain || rows == kernels::SmallTile::rows ? ", 1" : "");
  return entry_point(is_plain ? "plain.h" : "tiled.h", "Arguments", bounds, function);
}

std::string Kernel::variant() const {
  return block == 0 ? "any unit" : fmt::format("blocks of {}, {} x {}", block, rows, columns);
}

bool Kernel::fits(const Plan& plan, const GpuReport& gpu) const {
  return (block == 0 || block == plan.unit().block) &&
         shared_bytes_for(static_cast<int>(plan.schedule().splits.size())) <= gpu.shared_per_block;
}

std::string counter_source() { return entry_point("counter.h", "Counting", "1024", "count"); }

const std::vector<Kernel>& all_kernels() {
  using namespace kernels;
  static const std::vector<Kernel> all = [] {
    std::vector<Kernel> list{
        {Engine::plain, "plain", 0, plain_rows, plain_columns, plain_rows * plain_columns, 0, 0}};
    for (const Engine engine : {Engine::tiled, Engine::tensor}) {
      for (const int block : {32, 16}) {
        list.push_back(tiled_kernel<LargeTile>(engine, block, "LargeTile"));
        list.push_back(tiled_kernel<MediumTile>(engine, block, "MediumTile"));
        // An mma instruction has 16 rows.
        if (engine == Engine::tiled)
          list.push_back(tiled_kernel<SmallTile>(engine, block, "SmallTile"));
      }
    }
    return list;
  }();
  return all;
}

std::optional<std::string> gpu_lacks(Engine engine, int capability) {
  const int oldest = engine == Engine::plain ? 75 : 80;
  if (capability >= oldest) return std::nullopt;
  return fmt::format("{} needs sm_{} or later, and the GPU is sm_{}", name(engine), oldest,
                     capability);
}

std::optional<std::string> engine_lacks(Engine engine, const Plan& plan) {
  const auto lack = lack_of(acceptance_of(engine), plan);
  if (lack) return fmt::format("{} has no kernel for {}", name(engine), *lack);
  return std::nullopt;
}

const Kernel& kernel_for(Engine engine, const Plan& plan, const GpuReport& gpu) {
  const Problem& problem = plan.problem();
  const Kernel* smallest = nullptr;
  for (const Kernel& kernel : all_kernels()) {
    if (kernel.engine != engine || !kernel.fits(plan, gpu)) continue;
    smallest = &kernel;
    // A tile is worth its size if it is over half full, and there are enough for half of the SMs.
    const std::int64_t tiles =
        detail::divide_up(problem.m, kernel.rows) * detail::divide_up(problem.n, kernel.columns);
    if (2 * problem.m > kernel.rows && 2 * tiles >= gpu.sm_count) break;
  }
  if (smallest != nullptr) return *smallest;
  throw BackendUnavailableError(fmt::format("no tile of {} fits in {} bytes of shared memory",
                                            name(engine), gpu.shared_per_block));
}

}  // namespace mmaemu::cuda
