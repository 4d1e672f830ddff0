#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "files/codecs.h"
#include "files/safetensors.h"
#include "files/tensors.h"
#include "mmaemu/error.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace {

constexpr std::size_t max_rank = 64;

constexpr std::array<std::pair<std::string_view, FileKind>, 5> extensions{{
    {".npy", FileKind::npy},
    {".safetensors", FileKind::safetensors},
    {".csv", FileKind::csv},
    {".tsv", FileKind::tsv},
    {".txt", FileKind::txt},
}};

void check_stored_shape(const NamedMatrix& tensor) {
  const Matrix& matrix = tensor.matrix;
  const int bytes = info(matrix.format).bytes;
  if (detail::data_bytes({.type = element_type(matrix.format), .shape = tensor.shape}) !=
      detail::checked_bytes(matrix.rows, matrix.columns, bytes)) {
    throw InvalidArgumentError(fmt::format("a matrix of [{}, {}] cannot be stored as {}",
                                           matrix.rows, matrix.columns,
                                           detail::shape_text(tensor.shape)));
  }
}

}  // namespace

FileKind file_kind(std::string_view path) {
  const std::string lower = detail::lowercase(path);
  for (const auto& [extension, kind] : extensions) {
    if (lower.ends_with(extension)) return kind;
  }
  if (lower.ends_with(".pt") || lower.ends_with(".pth")) {
    throw InvalidArgumentError(
        "PyTorch's pickles are not supported, since reading one can run code. Save the tensor as "
        "safetensors: import torch, safetensors.torch; "
        "safetensors.torch.save_file({'x': torch.load('x.pt').contiguous()}, 'x.safetensors')");
  }
  if (lower.ends_with(".npz")) {
    throw InvalidArgumentError("archives are not supported; save each array with numpy.save");
  }
  throw InvalidArgumentError(
      "the name must end in one of " +
      detail::join(extensions, [](const auto& extension) { return extension.first; }));
}

TensorFile read_tensor(FileKind kind, std::span<const std::byte> bytes,
                       const std::shared_ptr<const void>& owner, std::string_view name,
                       const TextOptions& text) {
  if (kind == FileKind::safetensors)
    return {detail::SafetensorsFile({bytes, owner}).read(name), {}};
  detail::refuse_impostors(bytes);
  if (kind == FileKind::npy) return {detail::read_npy(bytes, owner), {}};
  return detail::read_text(bytes, text);
}

void write_tensors(FileKind kind, std::span<const NamedMatrix> tensors, const ByteSink& sink) {
  std::ranges::for_each(tensors, check_stored_shape);
  if (kind == FileKind::safetensors) {
    detail::write_safetensors(tensors, sink);
  } else if (tensors.size() != 1) {
    throw InvalidArgumentError("only a .safetensors file holds several tensors");
  } else if (kind == FileKind::npy) {
    detail::write_npy(
        tensors[0].matrix.format == Format::e2m1 ? detail::pack_fp4(tensors[0]) : tensors[0], sink);
  } else {
    const char blank = kind == FileKind::tsv ? '\t' : ' ';
    detail::write_text(tensors[0].matrix, kind == FileKind::csv ? ',' : blank, sink);
  }
}

namespace detail {

Location parse_location(const std::string& text) {
  for (const std::string_view ending : {shard_ending, index_ending}) {
    const std::size_t at = lowercase(text).find(std::string(ending) + ':');
    if (at != std::string::npos)
      return {text.substr(0, at + ending.size()), text.substr(at + ending.size() + 1)};
  }
  return {text, {}};
}

void refuse_impostors(std::span<const std::byte> bytes) {
  const std::string_view contents = as_text(bytes);
  if (contents.empty()) throw InvalidArgumentError("the file is empty");
  if (contents.starts_with("version https://git-lfs")) {
    throw InvalidArgumentError("this is a Git LFS pointer, not the data; run `git lfs pull`");
  }
  if (contents.starts_with("PK\3\4")) {
    throw InvalidArgumentError(
        "this is a zip archive (.npz, .pt or a spreadsheet); save one array as .npy or .csv");
  }
}

std::size_t data_bytes(const Tensor& tensor) {
  if (tensor.shape.size() > max_rank) {
    throw InvalidArgumentError(
        fmt::format("the shape has {} dimensions; the limit is {}", tensor.shape.size(), max_rank));
  }
  std::int64_t rows = 1;
  for (std::size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    check_dimension("a dimension", tensor.shape[axis]);
    if (axis + 1 == tensor.shape.size()) break;
    rows *= tensor.shape[axis];
    check_dimension("the product of the leading dimensions", rows);
  }
  return checked_bytes(rows, tensor.columns(), element_bytes(tensor.type));
}

std::string_view header_at(std::span<const std::byte> bytes, std::size_t offset,
                           std::uint64_t length) {
  if (length >= max_header_bytes) {
    throw InvalidArgumentError(fmt::format(
        "the header claims {} bytes, and the limit is 100 MB; is this the right kind of file?",
        length));
  }
  if (offset + length > bytes.size()) {
    throw InvalidArgumentError(
        fmt::format("the file is truncated: its header claims {} bytes, but the file has only {}",
                    length, bytes.size()));
  }
  return as_text(bytes.subspan(offset, static_cast<std::size_t>(length)));
}

void check_data_length(std::uint64_t promised, std::size_t present) {
  if (promised == present) return;
  throw InvalidArgumentError(fmt::format(
      "the file is {}: its header promises {} bytes of data, and there are {}",
      promised > present ? "truncated" : "longer than it should be", promised, present));
}

Tensor unpack_fp4(const Tensor& packed, bool is_high_first) {
  Tensor codes{ElementType::e2m1,
               packed.shape.empty() ? std::vector<std::int64_t>{1} : packed.shape};
  codes.shape.back() *= 2;
  data_bytes(codes);
  const Matrix bytes = view_of(packed, Format::e4m3);
  const Matrix matrix = build_from(packed, Format::e2m1, codes.rows(), codes.columns(),
                                   [&](std::int64_t row, std::int64_t k) {
                                     const bool is_high = (k % 2 == 1) != is_high_first;
                                     return (bytes.code(row, k / 2) >> (is_high ? 4 : 0)) & 0xF;
                                   });
  return {codes.type, codes.shape, false, matrix.data, matrix.owner, packed.label};
}

NamedMatrix pack_fp4(const NamedMatrix& tensor) {
  const Matrix& codes = tensor.matrix;
  if (tensor.shape.empty() || tensor.shape.back() != codes.columns || codes.columns % 2 != 0) {
    throw InvalidArgumentError(
        fmt::format("FP4 is stored two to a byte, so the last dimension of {} must be even",
                    shape_text(tensor.shape)));
  }
  NamedMatrix packed{tensor.name,
                     build_matrix(Format::e4m3, codes.rows, codes.columns / 2,
                                  [&](std::int64_t row, std::int64_t i) {
                                    return (codes.code(row, 2 * i) & 0xF) |
                                           codes.code(row, 2 * i + 1) << 4;
                                  }),
                     tensor.shape, true};
  packed.shape.back() /= 2;
  return packed;
}

void write_codes(const Matrix& matrix, const ByteSink& sink) {
  const FormatInfo& format = info(matrix.format);
  const std::size_t size = checked_bytes(matrix.rows, matrix.columns, format.bytes);
  if (size == 0) return;
  if (matrix.column_stride == 1 && matrix.row_stride == matrix.columns &&
      format.ignored_bits == 0) {
    sink({static_cast<const std::byte*>(matrix.data), size});
    return;
  }
  // tf32 is stored as fp32, where the bits that it ignores would count.
  const std::uint32_t mask = ~0U << format.ignored_bits;
  std::vector<std::byte> piece(std::min<std::size_t>(size, 1 << 16));
  std::size_t used = 0;
  for (std::int64_t row = 0; row < matrix.rows; ++row) {
    for (std::int64_t column = 0; column < matrix.columns; ++column) {
      store_code(&piece[used], 0, format.bytes, matrix.code(row, column) & mask);
      used = (used + static_cast<std::size_t>(format.bytes)) % piece.size();
      if (used == 0) sink(piece);
    }
  }
  if (used != 0) sink({piece.data(), used});
}

}  // namespace detail
}  // namespace mmaemu
