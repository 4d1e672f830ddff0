// NumPy's .npy, versions 1 to 3.
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "files/codecs.h"
#include "mmaemu/error.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu::detail {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

// ml_dtypes writes e5m2 as f1, bf16 as V2, and e4m3 and its other small types as V1.
constexpr std::array<std::pair<std::string_view, ElementType>, 15> dtypes{{
    {"f1", ElementType::e5m2},
    {"f2", ElementType::fp16},
    {"f4", ElementType::fp32},
    {"f8", ElementType::fp64},
    {"V1", ElementType::bits8},
    {"V2", ElementType::bf16},
    {"u1", ElementType::bits8},
    {"i1", ElementType::int8},
    {"u2", ElementType::bits16},
    {"i2", ElementType::int16},
    {"u4", ElementType::bits32},
    {"i4", ElementType::int32},
    {"i8", ElementType::int64},
    {"u8", ElementType::uint64},
    {"b1", ElementType::boolean},
}};

[[noreturn]] void refuse_field(std::string_view key) {
  throw InvalidArgumentError(fmt::format("the .npy header has no valid '{}'", key));
}

/// The header is a Python dictionary. This is the text that follows a key and its colon.
std::string_view after_key(std::string_view header, std::string_view key) {
  const std::size_t at = header.find(key);
  const std::size_t colon = header.find(':', at);
  if (colon == std::string_view::npos) refuse_field(key);
  return trim(header.substr(colon + 1));
}

/// What `text` holds between its first character, one of `open`, and the next of `close`.
std::string_view enclosed(std::string_view text, std::string_view open, std::string_view close,
                          std::string_view key) {
  const std::size_t end = text.find_first_of(close, 1);
  if (text.find_first_of(open) != 0 || end == std::string_view::npos) refuse_field(key);
  return text.substr(1, end - 1);
}

std::vector<std::int64_t> parse_shape(std::string_view header) {
  std::vector<std::string_view> sizes =
      split(enclosed(after_key(header, "shape"), "(", ")", "shape"), ',');
  if (sizes.back().empty()) sizes.pop_back();
  std::vector<std::int64_t> shape;
  for (std::string_view text : sizes) {
    if (text.ends_with('L')) text.remove_suffix(1);  // Python 2
    const auto size = parse_integer(text);
    if (!size) refuse_field("shape");
    shape.push_back(*size);
  }
  return shape;
}

ElementType parse_dtype(std::string_view descr) {
  if (descr.find_first_of("<>|=") == 0) descr.remove_prefix(1);
  for (const auto& [code, type] : dtypes) {
    if (descr == code) return type;
  }
  throw InvalidArgumentError(fmt::format(
      "the dtype {} is not supported; save floats of up to 64 bits, or integers", quote(descr)));
}

/// Copies the data into row-major order and little-endian bytes.
void normalise(Tensor& tensor, std::size_t size, bool big_endian) {
  const auto width = static_cast<std::size_t>(element_bytes(tensor.type));
  const std::shared_ptr<std::byte> copy = allocate(size);
  for (std::size_t index = 0; index < size / width; ++index) {
    std::size_t source = index;
    if (tensor.column_major) {
      source = 0;
      std::size_t rest = index;
      for (std::size_t axis = tensor.shape.size(); axis-- > 0;) {
        const auto extent = static_cast<std::size_t>(tensor.shape[axis]);
        source = source * extent + rest % extent;
        rest /= extent;
      }
    }
    std::byte* element = copy.get() + index * width;
    std::copy_n(static_cast<const std::byte*>(tensor.data) + source * width, width, element);
    if (big_endian) std::reverse(element, element + width);
  }
  tensor.column_major = false;
  tensor.data = copy.get();
  tensor.owner = copy;
}

}  // namespace

Tensor read_npy(std::span<const std::byte> bytes, const std::shared_ptr<const void>& owner) {
  if (!as_text(bytes).starts_with(magic.substr(0, bytes.size()))) {
    throw InvalidArgumentError("this is not a .npy file: it does not start with NumPy's signature");
  }
  if (bytes.size() < 12) throw InvalidArgumentError("the file is truncated inside its header");
  const int version = load<std::uint8_t>(bytes.data(), 6);
  if (version < 1 || version > 3) {
    throw InvalidArgumentError(fmt::format(".npy version {} is not supported", version));
  }
  const std::size_t header_start = version == 1 ? 10 : 12;
  const std::string_view header =
      header_at(bytes, header_start, load_code(&bytes[8], 0, version == 1 ? 2 : 4));

  if (after_key(header, "descr").starts_with('[')) {
    throw InvalidArgumentError("arrays with named fields are not supported");
  }
  const std::string_view descr = enclosed(after_key(header, "descr"), "'\"", "'\"", "descr");
  const std::string_view order = after_key(header, "fortran_order");
  if (!order.starts_with("True") && !order.starts_with("False")) refuse_field("fortran_order");

  const auto data = bytes.subspan(header_start + header.size());
  Tensor tensor{parse_dtype(descr), parse_shape(header), order.starts_with("True"), data.data(),
                owner};
  tensor.is_unpacked = descr.ends_with("V1");
  check_data_length(data_bytes(tensor), data.size());
  const bool big_endian = descr.starts_with('>') && element_bytes(tensor.type) > 1;
  if (big_endian || (tensor.column_major && tensor.shape.size() > 2)) {
    normalise(tensor, data.size(), big_endian);
  }
  return tensor;
}

void write_npy(const NamedMatrix& tensor, const ByteSink& sink) {
  // NumPy has no type of its own for bf16 or FP8, so those are written as their codes.
  const Format format = tensor.matrix.format;
  const int bytes = info(format).bytes;
  std::string header =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  bytes == 1 ? '|' : '<', bytes == 1 || format == Format::bf16 ? 'u' : 'f', bytes,
                  join(tensor.shape, [](std::int64_t size) { return std::to_string(size); }),
                  tensor.shape.size() == 1 ? "," : "");
  header.append(63 - (header.size() + 10) % 64, ' ').push_back('\n');

  const std::array<std::uint16_t, 2> version_and_length{1,
                                                        static_cast<std::uint16_t>(header.size())};
  write_string(magic, sink);
  sink(std::as_bytes(std::span(version_and_length)));
  write_string(header, sink);
  write_codes(tensor.matrix, sink);
}

}  // namespace mmaemu::detail
