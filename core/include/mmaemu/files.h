// Bytes to tensors and back: .npy, safetensors and text. docs/files.md describes each kind.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "mmaemu/matrix.h"
#include "mmaemu/recipe.h"
#include "mmaemu/tensor.h"

namespace mmaemu {

inline constexpr std::size_t max_header_bytes = 100'000'000;

enum class FileKind { npy, safetensors, csv, tsv, txt };

/// From the name's extension, in any letter case. Throws InvalidArgumentError for any other.
FileKind file_kind(std::string_view path);

struct TensorFile {
  Tensor tensor;
  std::vector<std::string> notes;  ///< what was left out in reading, such as a heading
};

/// Whether a text file's first row, and its first column, hold labels. Where one is not given and
/// the text could be read either way, it is refused.
struct TextOptions {
  std::optional<bool> header;
  std::optional<bool> index;
};

/// The tensor may point into `bytes`, and shares `owner`. `name` picks a tensor of a safetensors
/// file that has several. Throws InvalidArgumentError.
TensorFile read_tensor(FileKind kind, std::span<const std::byte> bytes,
                       const std::shared_ptr<const void>& owner = nullptr,
                       std::string_view name = {}, const TextOptions& text = {});

std::vector<std::string> safetensors_names(std::span<const std::byte> bytes);

/// A decimal number, "inf" or "nan", rounded once to fp32. Nothing if `text` is not a number.
std::optional<float> parse_float(std::string_view text);

/// A matrix, with the name and the shape (of as many elements) under which it is stored.
struct NamedMatrix {
  std::string name;
  Matrix matrix;
  std::vector<std::int64_t> shape;
  bool is_raw = false;           ///< its bytes are stored as integers, whatever its format
  std::optional<Recipe> recipe;  ///< of its scales, which a safetensors header records
};

/// Gets consecutive pieces of a file.
using ByteSink = std::function<void(std::span<const std::byte>)>;

/// Only safetensors takes more than one tensor, and keeps names. FP4 is packed two to a byte, the
/// first in the low bits.
void write_tensors(FileKind kind, std::span<const NamedMatrix> tensors, const ByteSink& sink);

}  // namespace mmaemu
