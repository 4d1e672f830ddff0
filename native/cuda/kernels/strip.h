// How a thread brings consecutive codes of one line from global memory into its registers.
#pragma once

#include "cuda/kernels/product.h"

namespace mmaemu::kernels {

template <int Bytes, int Length>
class Strip {
 public:
  /// Of a tile's row or column. Past the operand's last, it has only zeros.
  Strip(const Product& product, bool of_a, unsigned place)
      : is_a(of_a), line(place + (of_a ? product.first_row : product.first_column)) {
    if (line >= (is_a ? product.rows() : product.gemm.columns)) return;
    start_ = product.address(slot(), line, 0);
    step_ = product.gemm.layouts[slot()].k_stride * Bytes;
  }

  [[nodiscard]] Slot::Name slot() const { return is_a ? Slot::a : Slot::b; }
  [[nodiscard]] Slot::Name scale_slot() const {
    return is_a ? Slot::block_scales_a : Slot::block_scales_b;
  }

  /// Starts the loads of up to `count` codes from k, which zeros follow. Says if there is any.
  bool fetch(unsigned k, int count) {
    if (start_ == nullptr) return false;
    const unsigned char* from = start_ + k * step_;
    if (count >= Length && step_ == Bytes && reinterpret_cast<unsigned long long>(from) % 16 == 0) {
      MMAEMU_UNROLL
      for (int word = 0; word < size; word += 4) load_four_words(from + 4L * word, words + word);
      return true;
    }
    MMAEMU_UNROLL
    for (int i = 0; i < Length; ++i) {
      if (i % per_word == 0) words[i / per_word] = 0;
      if (i < count) words[i / per_word] |= code_at(from + i * step_, Bytes) << place_of(i);
    }
    return count > 0;
  }

  /// In the low bits, under the codes that follow it in its word.
  [[nodiscard]] unsigned from(int index) const {
    return words[index / per_word] >> place_of(index);
  }

  static constexpr int per_word = 4 / Bytes;
  static constexpr int size = Length / per_word;
  static_assert(size % 4 == 0);

  bool is_a;
  unsigned line;
  unsigned words[size] = {};

 private:
  static constexpr int place_of(int index) { return index % per_word * 8 * Bytes; }

  const unsigned char* start_ = nullptr;
  long long step_ = 0;
};

/// The strip of a thread that has one of a tile's lines. Threads past the last get zeros.
template <class Tile, int Bytes, int Length>
Strip<Bytes, Length> strip_at(const Product& product, unsigned place, bool has_line) {
  constexpr unsigned nowhere = 1U << 31;
  const bool is_a = place < Tile::rows;
  return {product, is_a, has_line ? place - (is_a ? 0 : Tile::rows) : nowhere};
}

/// Two threads share each of a tile's lines, and each has half of a stage of it.
template <class Tile, int Bytes, int Depth>
struct HalfStrip : Strip<Bytes, Depth / 2> {
  static constexpr int length = Depth / 2;
  static_assert(2 * Tile::lines <= Tile::threads);

  explicit HalfStrip(const Product& product)
      : Strip<Bytes, length>(strip_at<Tile, Bytes, length>(product, place(), is_busy())) {}

  static bool is_busy() { return half() < 2; }
  static unsigned place() { return thread_index() % Tile::lines; }
  static unsigned half() { return thread_index() / Tile::lines; }
  /// Where this half starts in a stage.
  static unsigned first() { return half() * length; }

  /// Of a stage that has `count` codes from k. Returns how many there are from this half on.
  int fetch_half(unsigned k, unsigned count) {
    const auto left = static_cast<int>(count - first());
    return this->fetch(k + first(), left) ? left : 0;
  }
};

}  // namespace mmaemu::kernels
