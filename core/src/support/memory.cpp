#include "support/memory.h"

#include <fmt/format.h>

#include <new>

#include "mmaemu/error.h"

namespace mmaemu::detail {

std::shared_ptr<std::byte> allocate(std::size_t bytes) {
  static constexpr std::align_val_t cache_line{64};
  void* memory = ::operator new(bytes, cache_line, std::nothrow);
  if (memory == nullptr) {
    throw InvalidArgumentError(fmt::format("{} bytes do not fit in memory", bytes));
  }
  return {static_cast<std::byte*>(memory),
          [](std::byte* block) { ::operator delete(block, cache_line); }};
}

}  // namespace mmaemu::detail
