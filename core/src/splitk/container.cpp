#include "splitk/container.h"

#include <fmt/format.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "files/codecs.h"
#include "mmaemu/error.h"
#include "mmaemu/table.h"
#include "support/memory.h"

namespace mmaemu::detail {
namespace {

constexpr std::string_view signature = "MMAEMUTB";
constexpr std::size_t header_bytes = 16;  // the signature, the version, the description's length

// RFC 8878, 3.1.1
constexpr std::string_view zstd_signature = "\x28\xB5\x2F\xFD";
constexpr std::byte checksum_flag{4};

void check_unpacked_size(std::uint64_t bytes) {
  if (bytes <= max_table_bytes) return;
  throw InvalidArgumentError(fmt::format("the table has {} bytes; the limit is 1 GiB", bytes));
}

[[noreturn]] void throw_zstd_error(std::size_t result) {
  if (ZSTD_getErrorCode(result) == ZSTD_error_srcSize_wrong) {
    throw InvalidArgumentError("the table is truncated or damaged: it ends inside its zstd frame");
  }
  throw InvalidArgumentError(
      fmt::format("the table is damaged (zstd: {})", ZSTD_getErrorName(result)));
}

}  // namespace

TableParts split_contents(std::string_view contents) {
  if (!contents.starts_with(signature) || contents.size() < header_bytes) {
    throw InvalidArgumentError("this is a zstd file, but not a split-K table");
  }
  const auto version = load<std::uint32_t>(contents.data(), 2);
  if (version == 0) throw InvalidArgumentError("the table is damaged: its format version is 0");
  if (version > table_format_version) {
    throw InvalidArgumentError(fmt::format(
        "the table has format version {}, and this release reads up to {}; upgrade libmmaemu",
        version, table_format_version));
  }
  const auto length = load<std::uint32_t>(contents.data(), 3);
  contents.remove_prefix(header_bytes);
  if (length > contents.size()) {
    throw InvalidArgumentError("the table is damaged: its description runs past its end");
  }
  return {contents.substr(0, length), contents.substr(length), version};
}

std::string join_contents(const TableParts& parts) {
  check_unpacked_size(std::uint64_t{header_bytes} + parts.description.size() + parts.rows.size());
  std::string contents(signature);
  contents.resize(header_bytes);
  store(contents.data(), 2, parts.version);
  store(contents.data(), 3, static_cast<std::uint32_t>(parts.description.size()));
  return contents.append(parts.description).append(parts.rows);
}

Unpacked unpack_frame(std::span<const std::byte> file) {
  if (file.empty()) throw InvalidArgumentError("the file is empty");
  if (!zstd_signature.starts_with(as_text(file).substr(0, zstd_signature.size()))) {
    throw InvalidArgumentError("this is not a split-K table: it does not start as a zstd file");
  }
  const std::uint64_t size = ZSTD_getFrameContentSize(file.data(), file.size());
  if (size < ZSTD_CONTENTSIZE_ERROR) check_unpacked_size(size);
  const std::size_t frame = ZSTD_findFrameCompressedSize(file.data(), file.size());
  if (ZSTD_isError(frame) != 0) throw_zstd_error(frame);
  if (frame != file.size()) {
    throw InvalidArgumentError("the table is damaged: there are bytes after its zstd frame");
  }
  if (size >= ZSTD_CONTENTSIZE_ERROR || (file[4] & checksum_flag) == std::byte{}) {
    throw InvalidArgumentError(
        "this is not a split-K table: its zstd frame lacks its size or its checksum");
  }
  const auto buffer = allocate(size);
  const std::size_t result = ZSTD_decompress(buffer.get(), size, file.data(), file.size());
  if (ZSTD_isError(result) != 0) throw_zstd_error(result);
  return {as_text({buffer.get(), result}), buffer};
}

std::vector<std::byte> pack_frame(std::string_view contents) {
  const std::unique_ptr<ZSTD_CCtx, std::size_t (*)(ZSTD_CCtx*)> context(ZSTD_createCCtx(),
                                                                        ZSTD_freeCCtx);
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, 19);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::vector<std::byte> file(ZSTD_compressBound(contents.size()));
  const std::size_t size =
      ZSTD_compress2(context.get(), file.data(), file.size(), contents.data(), contents.size());
  if (ZSTD_isError(size) != 0) {
    throw InvalidArgumentError(fmt::format("cannot compress: {}", ZSTD_getErrorName(size)));
  }
  file.resize(size);
  return file;
}

}  // namespace mmaemu::detail
