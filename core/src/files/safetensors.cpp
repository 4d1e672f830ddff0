// Hugging Face's safetensors: a 64-bit length, a JSON header, and the tensors' bytes.
#include "files/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "files/codecs.h"
#include "mmaemu/error.h"
#include "numerics/matrices.h"
#include "support/memory.h"
#include "support/strings.h"

namespace mmaemu {
namespace detail {
namespace {

using nlohmann::json;

constexpr std::size_t length_bytes = 8;

constexpr std::array<std::pair<std::string_view, ElementType>, 19> safetensors_dtypes{{
    {"F8_E4M3", ElementType::e4m3},
    {"F8_E5M2", ElementType::e5m2},
    {"F8_E4M3FNUZ", ElementType::e4m3fnuz},
    {"F8_E5M2FNUZ", ElementType::e5m2fnuz},
    {"F8_E8M0", ElementType::ue8m0},
    {"F4", ElementType::e2m1},
    {"F16", ElementType::fp16},
    {"BF16", ElementType::bf16},
    {"F32", ElementType::fp32},
    {"F64", ElementType::fp64},
    {"U8", ElementType::bits8},
    {"I8", ElementType::int8},
    {"U16", ElementType::bits16},
    {"I16", ElementType::int16},
    {"U32", ElementType::bits32},
    {"I32", ElementType::int32},
    {"I64", ElementType::int64},
    {"U64", ElementType::uint64},
    {"BOOL", ElementType::boolean},
}};

std::optional<std::vector<std::int64_t>> sizes_in(const json& fields, const char* key) {
  const auto list = fields.find(key);
  if (list == fields.end() || !list->is_array()) return std::nullopt;
  const auto is_size = [](const json& item) {
    return item.is_number_unsigned() && item.get<std::int64_t>() >= 0;
  };
  if (!std::all_of(list->begin(), list->end(), is_size)) return std::nullopt;
  return list->get<std::vector<std::int64_t>>();
}

SafetensorsFile::Entry parse_entry(const std::string& name, const json& fields) {
  const auto dtype = fields.find("dtype");
  const auto shape = sizes_in(fields, "shape");
  const auto offsets = sizes_in(fields, "data_offsets");
  if (dtype == fields.end() || !dtype->is_string() || !shape || !offsets || offsets->size() != 2 ||
      offsets->front() > offsets->back()) {
    throw InvalidArgumentError(fmt::format(
        "the header gives tensor {} no valid dtype, shape and data_offsets", quote(name)));
  }
  return {dtype->get<std::string>(), *shape, offsets->front(), offsets->back()};
}

using Extents = std::multiset<std::pair<std::int64_t, std::int64_t>>;

void check_extents(const Extents& extents, std::size_t size) {
  std::int64_t covered = 0;
  for (const auto& [begin, end] : extents) {
    if (begin != covered) {
      throw InvalidArgumentError(fmt::format(
          "the header's data_offsets overlap or leave a gap at byte {} of the data", covered));
    }
    covered = end;
  }
  check_data_length(static_cast<std::uint64_t>(covered), size);
}

}  // namespace

void refuse_tensor_name(std::string_view name, std::vector<std::string> names,
                        const std::function<std::string(const std::string&)>& describe) {
  constexpr std::size_t most = 6;
  if (names.empty()) throw InvalidArgumentError("the file holds no tensor");
  const auto likeness = [&](const std::string& other) {
    const auto front = std::ranges::mismatch(other, name).in1 - other.begin();
    const auto back =
        std::mismatch(other.rbegin(), other.rend(), name.rbegin(), name.rend()).first -
        other.rbegin();
    return front + back + (other.find(name) != std::string::npos ? std::ssize(name) : 0);
  };
  std::string listed;
  for (std::size_t count = 0; count < most && !names.empty(); ++count) {
    const auto nearest = std::ranges::max_element(names, {}, likeness);
    listed += (listed.empty() ? "" : ", ") + quote(*nearest) + describe(*nearest);
    names.erase(nearest);
  }
  if (!names.empty()) listed += fmt::format(" and {} more", names.size());
  if (name.empty()) {
    throw InvalidArgumentError(
        "the file holds several tensors, so name one, as in FILE.safetensors:NAME. It has " +
        listed);
  }
  throw UnknownNameError(
      fmt::format("there is no tensor {}. The file has {}", quote(name), listed));
}

SafetensorsFile::SafetensorsFile(FileBytes file) : data_(std::move(file)) {
  const std::span<const std::byte> bytes = data_.bytes;
  refuse_impostors(bytes);
  if (bytes.size() < length_bytes) {
    throw InvalidArgumentError("the file is truncated inside its header");
  }
  const std::string_view text =
      header_at(bytes, length_bytes, load<std::uint64_t>(bytes.data(), 0));
  const json header = json::parse(text, nullptr, false);
  if (!header.is_object())
    throw InvalidArgumentError("the safetensors header is not a JSON object");

  data_.bytes = bytes.subspan(length_bytes + text.size());
  Extents extents;
  for (const auto& item : header.items()) {
    if (item.key() != "__metadata__") {
      const Entry& entry = entries_[item.key()] = parse_entry(item.key(), item.value());
      extents.emplace(entry.begin, entry.end);
      continue;
    }
    for (const auto& fact : item.value().items()) {
      if (fact.value().is_string()) metadata_[fact.key()] = fact.value().get<std::string>();
    }
  }
  check_extents(extents, data_.bytes.size());
}

std::vector<std::string> SafetensorsFile::names() const {
  std::vector<std::string> all;
  all.reserve(entries_.size());
  for (const auto& entry : entries_) all.push_back(entry.first);
  return all;
}

std::string SafetensorsFile::metadata(const std::string& key) const {
  const auto found = metadata_.find(key);
  return found != metadata_.end() ? found->second : "";
}

Tensor SafetensorsFile::read(std::string_view name) const {
  const auto found = name.empty() && entries_.size() == 1 ? entries_.begin() : entries_.find(name);
  if (found == entries_.end()) {
    refuse_tensor_name(name, names(), [&](const std::string& other) {
      return " " + shape_text(entries_.find(other)->second.shape);
    });
  }
  const auto& [own_name, entry] = *found;
  const auto dtype = std::ranges::find(safetensors_dtypes, entry.dtype,
                                       &decltype(safetensors_dtypes)::value_type::first);
  if (dtype == safetensors_dtypes.end()) {
    throw InvalidArgumentError(fmt::format(
        "the dtype {} of tensor {} is not supported{}", quote(entry.dtype), quote(own_name),
        entry.dtype.starts_with("F6")
            ? ": safetensors does not define its packing. Save FP6 as U8, one code in each byte"
            : ""));
  }
  Tensor tensor{dtype->second, entry.shape, false, data_.bytes.data() + entry.begin, data_.owner};
  const bool is_fp4 = tensor.type == ElementType::e2m1;
  if (is_fp4) {
    if (tensor.columns() % 2 != 0) {
      throw InvalidArgumentError(
          fmt::format("tensor {} is F4 {}, whose rows do not fill whole bytes", quote(own_name),
                      shape_text(entry.shape)));
    }
    tensor.shape.back() /= 2;
  }
  if (std::cmp_not_equal(data_bytes(tensor), entry.end - entry.begin)) {
    throw InvalidArgumentError(fmt::format(
        "tensor {} is {} {}, which takes {} bytes, but the header gives it {}", quote(own_name),
        entry.dtype, shape_text(entry.shape), data_bytes(tensor), entry.end - entry.begin));
  }
  return is_fp4 ? unpack_fp4(tensor) : tensor;
}

void write_safetensors(std::span<const NamedMatrix> tensors, const ByteSink& sink) {
  // With the widest first, every tensor is aligned to its elements.
  std::vector<NamedMatrix> ordered;
  const auto width = [](const NamedMatrix& tensor) { return info(tensor.matrix.format).bytes; };
  for (const int bytes : {4, 2, 1}) {
    for (const NamedMatrix& tensor : tensors) {
      if (width(tensor) == bytes) ordered.push_back(tensor);
    }
  }

  json header = json::object();
  json metadata;
  std::size_t offset = 0;
  for (NamedMatrix& tensor : ordered) {
    if (tensor.name == "__metadata__" || header.contains(tensor.name)) {
      throw InvalidArgumentError(fmt::format("the tensor name {} is taken", quote(tensor.name)));
    }
    const Format format = tensor.matrix.format;
    const bool is_raw = tensor.is_raw || format == Format::e3m2 || format == Format::e2m3;
    if (tensor.recipe) metadata[recipe_key(tensor.name)] = name(*tensor.recipe);
    const auto dtype =
        std::ranges::find(safetensors_dtypes, is_raw ? ElementType::bits8 : element_type(format),
                          &decltype(safetensors_dtypes)::value_type::second);
    if (format == Format::e2m1) tensor.matrix = pack_fp4(tensor).matrix;
    const std::size_t begin = offset;
    offset += checked_bytes(tensor.matrix.rows, tensor.matrix.columns, width(tensor));
    header[tensor.name] = {
        {"dtype", dtype->first}, {"shape", tensor.shape}, {"data_offsets", {begin, offset}}};
  }
  if (!metadata.is_null()) {
    metadata["format"] = "pt";  // Transformers refuses metadata without it.
    header["__metadata__"] = std::move(metadata);
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.append((length_bytes - text.size() % length_bytes) % length_bytes, ' ');

  const std::array<std::uint64_t, 1> length{text.size()};
  sink(std::as_bytes(std::span(length)));
  write_string(text, sink);
  for (const NamedMatrix& tensor : ordered) write_codes(tensor.matrix, sink);
}

}  // namespace detail

std::vector<std::string> safetensors_names(std::span<const std::byte> bytes) {
  return detail::SafetensorsFile({bytes, nullptr}).names();
}

}  // namespace mmaemu
