#include "cuda/shim.h"

#include <ucontext.h>

#include <array>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/common_interface_defs.h>
#endif

#include "cuda/kernels/counter.h"
#include "cuda/kernels/list.h"
#include "cuda/machine.h"

namespace shim {
namespace {

constexpr std::size_t stack_bytes = 32 << 10;

enum class State { ready, at_barrier, at_mma, finished };

struct Fiber {
  ucontext_t context;
  std::array<std::byte, stack_bytes> stack;
  State state;
  float* d;  ///< these three are its part in an mma
  const unsigned* a;
  const unsigned* b;
};

struct Grid {
  const std::function<void()>* body;
  unsigned block;
  unsigned thread;
  void* shared;
  ucontext_t scheduler;
  const void* scheduler_stack;
  std::size_t scheduler_stack_bytes;
  std::vector<std::unique_ptr<Fiber>> fibers;
};

Grid grid;  // The driver's double launches one kernel at a time.

[[noreturn]] void fault(const char* what) {
  std::fprintf(stderr, "the kernel %s\n", what);
  std::abort();
}

void leave_stack([[maybe_unused]] void** saved, [[maybe_unused]] const void* to,
                 [[maybe_unused]] std::size_t bytes) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_start_switch_fiber(saved, to, bytes);
#endif
}

void enter_stack([[maybe_unused]] void* saved, [[maybe_unused]] bool is_fiber) {
#ifdef __SANITIZE_ADDRESS__
  __sanitizer_finish_switch_fiber(saved, is_fiber ? &grid.scheduler_stack : nullptr,
                                  is_fiber ? &grid.scheduler_stack_bytes : nullptr);
#endif
}

void wait_as(State state) {
  Fiber& fiber = *grid.fibers[grid.thread];
  fiber.state = state;
  void* saved = nullptr;
  leave_stack(state == State::finished ? nullptr : &saved, grid.scheduler_stack,
              grid.scheduler_stack_bytes);
  swapcontext(&fiber.context, &grid.scheduler);
  enter_stack(saved, true);
}

void start_fiber() {
  enter_stack(nullptr, true);
  (*grid.body)();
  wait_as(State::finished);
}

void resume(unsigned thread) {
  Fiber& fiber = *grid.fibers[thread];
  grid.thread = thread;
  void* saved = nullptr;
  leave_stack(&saved, fiber.stack.data(), stack_bytes);
  swapcontext(&grid.scheduler, &fiber.context);
  enter_stack(saved, false);
}

/// By the layout of mma.m16n8k16 in the PTX manual: lane 4g + t has rows g and g + 8 of A and D,
/// column g of B, and k = 2t, 2t + 1, 2t + 8 and 2t + 9. The sum is cut, as tensor cores cut it.
void run_mma(unsigned first_thread) {
  const auto lane = [&](int g, int t) -> Fiber& { return *grid.fibers[first_thread + 4 * g + t]; };
  const auto half = [](unsigned word, int k) -> double {
    return std::bit_cast<float>(word >> (k % 2 * 16) << 16);
  };
  for (int row = 0; row < 16; ++row) {
    for (int column = 0; column < 8; ++column) {
      float& d = lane(row % 8, column / 2).d[row / 8 * 2 + column % 2];
      double sum = d;
      for (int k = 0; k < 16; ++k) {
        sum += half(lane(row % 8, k % 8 / 2).a[row / 8 + k / 8 * 2], k) *
               half(lane(column, k % 8 / 2).b[k / 8], k);
      }
      d = static_cast<float>(std::bit_cast<double>(std::bit_cast<std::uint64_t>(sum) >> 29 << 29));
    }
  }
}

/// Until the warp is at a barrier, or has finished.
State run_warp(unsigned first_thread, bool backwards) {
  for (;;) {
    for (unsigned lane = 0; lane < 32; ++lane)
      resume(first_thread + (backwards ? 31 - lane : lane));
    const State state = grid.fibers[first_thread]->state;
    for (unsigned lane = 0; lane < 32; ++lane) {
      if (grid.fibers[first_thread + lane]->state != state)
        fault("has a warp that diverges at a barrier or an mma");
    }
    if (state != State::at_mma) return state;
    run_mma(first_thread);
  }
}

void run_block(unsigned threads) {
  while (grid.fibers.size() < threads)
    getcontext(&grid.fibers.emplace_back(std::make_unique<Fiber>())->context);
  for (unsigned thread = 0; thread < threads; ++thread) {
    Fiber& fiber = *grid.fibers[thread];
    fiber.context.uc_stack = {.ss_sp = fiber.stack.data(), .ss_size = stack_bytes};
    makecontext(&fiber.context, start_fiber, 0);
    // Otherwise ASan would forget the stack's red zones at each switch.
    fiber.context.uc_stack = {};
  }
  const bool backwards = grid.block % 2 == 1;
  for (unsigned finished = 0; finished < threads;) {
    for (unsigned first = 0; first < threads; first += 32) {
      if (run_warp(backwards ? threads - 32 - first : first, backwards) == State::finished)
        finished += 32;
    }
    if (finished != 0 && finished != threads) fault("has a barrier that some threads never reach");
  }
}

/// Rounded to nearest, and a number with the sign of that less the exact result.
std::pair<float, double> fma_with_excess(float a, float b, float c) {
  // The product is exact in a double, and `lost` is exactly what the addition loses.
  const double product = static_cast<double>(a) * b;
  const double sum = product + c;
  const double lost = (product - (sum - (sum - product))) + (c - (sum - product));
  const auto nearest = static_cast<float>(sum);
  return {nearest, nearest == sum ? -lost : nearest - sum};
}

template <class Parameter, void (*Kernel)(const Parameter&)>
void call(void* parameter) {
  Kernel(*static_cast<const Parameter*>(parameter));
}

}  // namespace

void run_grid(unsigned blocks, unsigned threads, unsigned shared_bytes,
              const std::function<void()>& body) {
  grid.body = &body;
  for (grid.block = 0; grid.block < blocks; ++grid.block) {
    // As on a GPU, it starts as rubbish. A kernel that has none has no use for barriers either.
    std::vector<std::byte> shared(shared_bytes, std::byte{0xFE});
    grid.shared = shared.data();
    if (shared_bytes > 0) {
      run_block(threads);
    } else {
      for (grid.thread = 0; grid.thread < threads; ++grid.thread) body();
    }
  }
  grid.body = nullptr;
  grid.shared = nullptr;
}

KernelFunction find_kernel(const std::string& source) {
  using namespace mmaemu::kernels;
#define MMAEMU_FIND(Parameter, ...) \
  if (source.find(" " #__VA_ARGS__ "(") != std::string::npos) return call<Parameter, __VA_ARGS__>
  MMAEMU_FIND(Counting, count);
  MMAEMU_FIND(Arguments, plain);
#define MMAEMU_FIND_TUNED(engine, ...) MMAEMU_FIND(Arguments, run_tile<__VA_ARGS__>);
  MMAEMU_TUNED_KERNELS(MMAEMU_FIND_TUNED)
  return nullptr;
}

}  // namespace shim

namespace mmaemu::kernels {

unsigned thread_index() { return shim::grid.thread; }
unsigned block_index() { return shim::grid.block; }
void barrier() { shim::wait_as(shim::State::at_barrier); }
void* shared_memory() { return shim::grid.shared; }
int population(unsigned bits) { return std::popcount(bits); }
int leading_zeros(unsigned long long bits) { return std::countl_zero(bits); }
unsigned add_system_wide(unsigned* counter, unsigned amount) {
  return (*counter += amount) - amount;
}

float fma_toward_zero(float a, float b, float c) {
  const auto [nearest, excess] = shim::fma_with_excess(a, b, c);
  return excess * nearest > 0 ? float_of(bits_of(nearest) - 1) : nearest;
}

float fma_down(float a, float b, float c) {
  const auto [nearest, excess] = shim::fma_with_excess(a, b, c);
  // Rounding down, terms that cancel give -0.
  if (nearest == 0 && excess == 0) return -(-a * b - c);
  return excess > 0 ? std::nextafter(nearest, -HUGE_VALF) : nearest;
}

float add_toward_zero(float a, float b) {
  static const bool is_broken = doubles::has_fault("no-directed-rounding");
  return is_broken ? a + b : fma_toward_zero(a, 1, b);
}

unsigned dot_bytes(unsigned a, unsigned b) {
  unsigned sum = 0;
  for (int place = 0; place < 32; place += 8) sum += (a >> place & 0xFF) * (b >> place & 0xFF);
  return sum;
}

int dot_signed_bytes(unsigned a, unsigned b, int sum) {
  for (int place = 0; place < 32; place += 8)
    sum += static_cast<std::int8_t>(a >> place) * static_cast<std::int8_t>(b >> place);
  return sum;
}

unsigned low_halves(unsigned first, unsigned second) { return (first & 0xFFFF) | second << 16; }

unsigned shift_in(unsigned word, unsigned from, int count) {
  return word << count | from >> (32 - count);
}

unsigned add_and_max_halves(unsigned a, unsigned b, unsigned most) {
  const unsigned low = (a & 0xFFFF) + (b & 0xFFFF);
  const unsigned high = (a >> 16) + (b >> 16);
  if (low >= 0x7C00 || high >= 0x7C00) shim::fault("adds halves past fp16's finite numbers");
  return kernels::most(low, most & 0xFFFF) | kernels::most(high, most >> 16) << 16;
}

void load_four_words(const unsigned char* from, unsigned* words) {
  if (reinterpret_cast<std::uintptr_t>(from) % 16 != 0)
    shim::fault("loads from a misaligned address");
  std::memcpy(words, from, 16);
}

void mma_bf16(float* d, const unsigned* a, const unsigned* b) {
  shim::Fiber& fiber = *shim::grid.fibers[shim::grid.thread];
  fiber.d = d;
  fiber.a = a;
  fiber.b = b;
  shim::wait_as(shim::State::at_mma);
}

}  // namespace mmaemu::kernels
