// Unaligned little-endian elements, and aligned buffers.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>

namespace mmaemu::detail {

static_assert(std::endian::native == std::endian::little);

template <class T>
T load(const void* base, std::int64_t index) {
  T value;
  std::memcpy(&value, static_cast<const std::byte*>(base) + index * std::int64_t{sizeof(T)},
              sizeof(T));
  return value;
}

template <class T>
void store(void* base, std::int64_t index, T value) {
  std::memcpy(static_cast<std::byte*>(base) + index * std::int64_t{sizeof(T)}, &value, sizeof(T));
}

/// Codes have 1, 2 or 4 bytes.
inline std::uint32_t load_code(const void* base, std::int64_t index, int bytes) {
  if (bytes == 1) return load<std::uint8_t>(base, index);
  return bytes == 2 ? load<std::uint16_t>(base, index) : load<std::uint32_t>(base, index);
}

inline void store_code(void* base, std::int64_t index, int bytes, std::uint32_t code) {
  if (bytes == 1) {
    store(base, index, static_cast<std::uint8_t>(code));
  } else if (bytes == 2) {
    store(base, index, static_cast<std::uint16_t>(code));
  } else {
    store(base, index, code);
  }
}

constexpr std::int64_t divide_up(std::int64_t count, std::int64_t step) {
  return (count + step - 1) / step;
}

constexpr std::int64_t round_up(std::int64_t count, std::int64_t step) {
  return divide_up(count, step) * step;
}

/// Uninitialised and aligned to a cache line.
std::shared_ptr<std::byte> allocate(std::size_t bytes);

}  // namespace mmaemu::detail
