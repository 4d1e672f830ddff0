// Copies a slab's codes from where an operand lies, in either layout, into the L1 cache.
#if defined(MMAEMU_GATHER_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef MMAEMU_GATHER_INL_H
#undef MMAEMU_GATHER_INL_H
#else
#define MMAEMU_GATHER_INL_H
#endif

#include <cstring>

#include "kernel/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace mmaemu::detail::HWY_NAMESPACE {

/// A vector whose blocks of 16 bytes lie `stride` apart in memory.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_blocks(Tag tag, const std::uint8_t* from, std::ptrdiff_t stride) {
  constexpr auto blocks = static_cast<std::ptrdiff_t>(hn::MaxLanes(Tag())) / 16;
  if constexpr (blocks == 1) {
    return hn::LoadU(tag, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(tag, load_blocks(half, from + blocks / 2 * stride, stride),
                       load_blocks(half, from, stride));
  }
}

/// Each block of the vectors holds a square, and a few perfect shuffles transpose it.
template <class Tag, int Side>
HWY_INLINE void transpose_blocks(Tag tag, hn::Vec<Tag> (&rows)[Side]) {
  hn::Vec<Tag> shuffled[Side];
#pragma GCC unroll 4
  for (int pass = 1; pass < Side; pass *= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < Side / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveLower(tag, rows[i], rows[i + Side / 2]);
      shuffled[2 * i + 1] = hn::InterleaveUpper(tag, rows[i], rows[i + Side / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < Side; ++i) rows[i] = shuffled[i];
  }
}

/// Transposes the blocks of a vector of each of some rows, `stride` apart.
template <class Code>
HWY_INLINE void transpose_squares(const std::uint8_t* from, std::ptrdiff_t stride,
                                  std::uint8_t* to) {
  constexpr int side = 16 / sizeof(Code);
  const hn::ScalableTag<Code> tag;
  hn::Vec<decltype(tag)> rows[side];
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) rows[i] = hn::BitCast(tag, hn::LoadU(u8, from + i * stride));
  transpose_blocks(tag, rows);
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) hn::Store(hn::BitCast(u8, rows[i]), u8, to + i * panel_width);
}

/// For memcpy(), GCC would use vectors of 16 bytes.
template <class Code>
HWY_INLINE void copy_strip(const std::uint8_t* from, std::uint8_t* to) {
  const hn::CappedTag<std::uint8_t, strip_depth> tag;
#pragma GCC unroll 8
  for (std::size_t i = 0; i < strip_depth * sizeof(Code); i += hn::MaxLanes(tag))
    hn::StoreU(hn::LoadU(tag, from + i), tag, to + i);
}

/// Copies a slab of one row, padded with zeros to `depth` codes.
template <class Code>
HWY_INLINE void gather_row(const Matrix& matrix, std::int64_t row, const Slab& slab, int depth,
                           std::uint8_t* to) {
  constexpr std::ptrdiff_t bytes = sizeof(Code);
  const auto* codes =
      static_cast<const std::uint8_t*>(matrix.data) + row * matrix.row_stride * bytes;
  const std::ptrdiff_t step = matrix.column_stride;
  for (int i = 0; i < slab.size;) {
    const std::uint8_t* from = codes + slab.k_of(i) * step * bytes;
    const int size = slab.run_from(i);
    if (step == 1 && size == strip_depth) {
      copy_strip<Code>(from, to + i * bytes);
    } else {
      for (int k = 0; k < size; ++k) store(to, i + k, load<Code>(from, k * step));
    }
    i += size;
  }
  std::memset(to + slab.size * bytes, 0, (depth - slab.size) * bytes);
}

/// Fetches the slab of a row that lies `ahead` elements further on.
template <class Code>
HWY_INLINE void prefetch_row(const Matrix& matrix, std::int64_t row, const Slab& slab,
                             std::ptrdiff_t ahead) {
  constexpr std::ptrdiff_t bytes = sizeof(Code);
  for (int i = 0; i < slab_depth; i += 64 / bytes)
    prefetch(matrix.data,
             (row * matrix.row_stride + slab.k_of(i) * matrix.column_stride + ahead) * bytes);
}

/// The next slab of a panel, in one part for each k. A processor has few misses in flight, so the
/// parts are fetched one by one, between other work.
struct Upcoming {
  /// In B [N, K], so many parts in turn are of one row.
  static constexpr int parts_in_row = slab_depth / panel_width;

  std::uintptr_t address = 0;
  std::uintptr_t to_next_part = 0;
  std::uintptr_t to_next_row = 0;  ///< from its last part

  /// `count` is of the calls, from any multiple of 8.
  HWY_INLINE void fetch(int count) {
    prefetch(nullptr, static_cast<std::ptrdiff_t>(address));
    address += (count + 1) % parts_in_row == 0 ? to_next_row : to_next_part;
  }
};

/// The fewest elements that share a block scale, and the bytes of a vector's block.
constexpr int run_length = 16;

/// Reads a slab of a panel of b [N, K], padded with zeros to `depth`, a run of K at a time. Each k
/// is as many vectors as a code has bytes, and the same block of these holds 16 columns.
template <class Code>
class PanelReader {
 public:
  static constexpr std::ptrdiff_t bytes = sizeof(Code);
  static constexpr std::ptrdiff_t k_bytes = panel_width * bytes;

  /// The next slab to be read lies `ahead` elements further on.
  HWY_NOINLINE PanelReader(const Matrix& b, const Panel& panel, const Slab& slab, int depth,
                           std::ptrdiff_t ahead)
      : slab_(slab),
        is_along_n_(b.row_stride == 1 && panel.columns == panel_width && slab.size == depth &&
                    slab.skew() % run_length == 0),
        first_(static_cast<const std::uint8_t*>(b.data) + panel.column * b.row_stride * bytes),
        stride_((is_along_n_ ? b.column_stride : b.row_stride) * bytes),
        streams_(slab.is_in_only_pass && b.column_stride == 1 && b.row_stride == b.columns &&
                 b.columns * k_bytes <= most_streamed),
        next_(streams_ ? (b.columns + slab.k_of(0)) * k_bytes
                       : (slab.k_of(0) * b.column_stride + ahead) * bytes) {
    if (is_along_n_) return;
    const bool is_in_one_piece = b.column_stride == 1 && slab.is_whole_and_unbroken();
    for (int first = 0; first < panel_width; first += side) {
      const int columns = std::clamp<int>(panel.columns - first, 0, side);
      if (is_in_one_piece && columns == side) {
        transpose(first_ + first * stride_ + slab.k_of(0) * bytes, stride_, first);
        continue;
      }
      alignas(64) std::uint8_t rows[side][row_bytes];
      for (int i = 0; i < columns; ++i)
        gather_row<Code>(b, panel.column + first + i, slab, slab_depth, rows[i]);
      std::memset(rows + columns, 0, (side - columns) * row_bytes);
      transpose(rows[0], row_bytes, first);
    }
  }

  /// Calls visit(k, vectors) for each k of the run from `first`, counted from 0.
  template <class Visit>
  HWY_INLINE void read(int first, Visit visit) const {
    const std::ptrdiff_t stride = stride_;
    if (is_along_n_) {
      const std::uint8_t* from = first_ + slab_.k_of(first) * stride;
#pragma GCC unroll 8
      for (int k = 0; k < run_length; ++k, from += stride) {
        Bytes vectors[bytes];
#pragma GCC unroll 4
        for (int v = 0; v < bytes; ++v) vectors[v] = load_blocks(u8, from + 16 * v, 16 * bytes);
        visit(k, vectors);
      }
      return;
    }
#pragma GCC unroll 1
    for (int square = 0; square < run_length; square += side) {
      const int byte = (first + square) * bytes;
      const std::uint8_t* from =
          &squares_[0][byte / panel_width * panel_width * side + byte % panel_width];
#pragma GCC unroll 16
      for (int k = 0; k < side; ++k) {
        Bytes vectors[bytes];
#pragma GCC unroll 4
        for (int v = 0; v < bytes; ++v)
          vectors[v] =
              load_blocks(u8, from + v * side * row_bytes + k * panel_width, 16 * row_bytes);
        visit(square + k, vectors);
      }
    }
  }

  [[nodiscard]] HWY_INLINE Upcoming upcoming() const {
    const auto stride = static_cast<std::uintptr_t>(stride_);
    const std::uintptr_t address =
        reinterpret_cast<std::uintptr_t>(first_) + static_cast<std::uintptr_t>(next_);
    if (is_along_n_) return {address, stride, stride};
    if (streams_) return {address, k_bytes, k_bytes};
    // A row that is not aligned has had its first line with the slab before, and needs one more.
    return {address + std::min<std::uintptr_t>(k_bytes, 64) - 1, k_bytes,
            stride - (Upcoming::parts_in_row - 1) * k_bytes};
  }

 private:
  static constexpr int side = 16 / bytes;
  static constexpr std::ptrdiff_t row_bytes = slab_depth * bytes;
  /// So many bytes of this panel and of the next fit the L2 cache together.
  static constexpr std::ptrdiff_t most_streamed = 128 << 10;

  /// Rows a power of two apart evict each other from the cache, so only a few are read together.
  HWY_INLINE void transpose(const std::uint8_t* from, std::ptrdiff_t stride, int first_column) {
#pragma GCC unroll 1
    for (int byte = 0; byte < row_bytes; byte += panel_width)
      transpose_squares<Code>(from + byte, stride, &squares_[first_column / side][byte * side]);
  }

  const Slab& slab_;
  bool is_along_n_;
  const std::uint8_t* first_;  ///< at k = 0
  std::ptrdiff_t stride_;
  bool streams_;  ///< the next panel is short and in one piece, and is fetched from end to end
  std::ptrdiff_t next_;
  alignas(64) std::uint8_t squares_[panel_width / side][side * row_bytes];
};

}  // namespace mmaemu::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
