// The reader and writer of each kind of file, and what they share. Errors do not name the file.
#pragma once

#include "mmaemu/error.h"
#include "mmaemu/files.h"

namespace mmaemu::detail {

struct Location {
  std::string path;
  std::string tensor;  ///< empty unless it is FILE.safetensors:NAME, or the same for an index
};

inline constexpr std::string_view shard_ending = ".safetensors";
inline constexpr std::string_view index_ending = ".index.json";

Location parse_location(const std::string& text);

Tensor read_npy(std::span<const std::byte> bytes, const std::shared_ptr<const void>& owner);
TensorFile read_text(std::span<const std::byte> bytes, const TextOptions& options);

/// Throws for an empty file, and for those that are often given a tensor's name by mistake.
void refuse_impostors(std::span<const std::byte> bytes);

void write_npy(const NamedMatrix& tensor, const ByteSink& sink);
void write_safetensors(std::span<const NamedMatrix> tensors, const ByteSink& sink);
void write_text(const Matrix& matrix, char separator, const ByteSink& sink);

/// The size of a tensor's data. Throws unless its shape is within the limits.
std::size_t data_bytes(const Tensor& tensor);

/// The `length` bytes at `offset`. Throws if they are past the limit or the end of the file.
std::string_view header_at(std::span<const std::byte> bytes, std::size_t offset,
                           std::uint64_t length);

/// Throws unless the data that a header promises is exactly what the file holds.
void check_data_length(std::uint64_t promised, std::size_t present);

/// Raw bytes of FP4, two to a byte along the rows, as e2m1 with twice the columns.
Tensor unpack_fp4(const Tensor& packed, bool is_high_first = false);
/// The reverse: raw bytes with half the last dimension, which must be even.
NamedMatrix pack_fp4(const NamedMatrix& tensor);

/// The codes in row-major order.
void write_codes(const Matrix& matrix, const ByteSink& sink);

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

inline void write_string(std::string_view text, const ByteSink& sink) {
  sink(std::as_bytes(std::span(text)));
}

}  // namespace mmaemu::detail
