// The binary kinds of file. tests/python checks them against NumPy and safetensors themselves.
#include "mmaemu/files.h"

#include "mmaemu/operand.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

/// From a buffer of the exact size, so that ASan sees any read past it.
Tensor read(FileKind kind, const std::string& contents, const std::string& name = "") {
  const auto copy = std::make_shared<std::vector<char>>(contents.begin(), contents.end());
  return read_tensor(kind, std::as_bytes(std::span(*copy)), copy, name).tensor;
}

std::string written(FileKind kind, const std::vector<NamedMatrix>& tensors) {
  std::string contents;
  write_tensors(kind, tensors, [&](std::span<const std::byte> piece) {
    for (const std::byte byte : piece) contents += static_cast<char>(byte);
  });
  return contents;
}

std::string length_of(const std::string& header, int bytes) {
  std::string length;
  for (int i = 0; i < bytes; ++i)
    length += static_cast<char>(std::uint64_t{header.size()} >> (8 * i));
  return length;
}

std::string npy(const std::string& descr, const std::string& shape, const std::string& data,
                const std::string& fortran = "False") {
  const std::string header =
      "{'descr': " + descr + ", 'fortran_order': " + fortran + ", 'shape': " + shape + ", }\n";
  return std::string("\x93NUMPY\1\0", 8) + length_of(header, 2) + header + data;
}

std::string safetensors(const std::string& header, const std::string& data) {
  return length_of(header, 8) + header + data;
}

}  // namespace

TEST_CASE("every format survives every kind of file") {
  const FileKind kind =
      GENERATE(FileKind::npy, FileKind::safetensors, FileKind::csv, FileKind::tsv, FileKind::txt);
  const Format format =
      GENERATE(Format::e4m3, Format::e5m2, Format::fp16, Format::bf16, Format::fp32);
  Dice dice(13);
  const Matrix matrix = column_major(dice.matrix(format, 130, 131));
  const Tensor tensor = read(kind, written(kind, {{"x", matrix, {130, 131}}}));
  CHECK(tensor.shape == std::vector<std::int64_t>{130, 131});
  require_same_bits(all_codes(to_operand(tensor, {format}).codes), all_codes(matrix));
}

TEST_CASE(".npy in Fortran order and with big-endian bytes") {
  const auto codes = [](const std::string& file, Format format) {
    return all_codes(to_operand(read(FileKind::npy, file), {format}).codes);
  };
  CHECK(codes(npy("'|u1'", "(2, 3)", "\1\4\2\5\3\6", "True"), Format::e4m3) ==
        Codes{1, 2, 3, 4, 5, 6});
  CHECK(codes(npy("'|u1'", "(2, 2, 2)", "\1\5\3\7\2\6\4\10", "True"), Format::e4m3) ==
        Codes{1, 2, 3, 4, 5, 6, 7, 8});
  CHECK(codes(npy("'>f2'", "(2L,)", "\1\2\3\4"), Format::fp16) == Codes{0x0102, 0x0304});
}

TEST_CASE("a damaged .npy is refused with its cause") {
  const auto [file, cause] = GENERATE(table<std::string, std::string>({
      {"", "empty"},
      {"1,2\n3,4\n", "not a .npy file"},
      {"PK\3\4....", "zip archive"},
      {"version https://git-lfs.github.com/spec/v1", "LFS"},
      {npy("'<f4'", "(2, 2)", "1234"), "truncated: its header promises 16 bytes"},
      {npy("'|u1'", "(2,)", "1234"), "longer"},
      {npy("'|u1'", "(-1, 2)", ""), "is -1"},
      {npy("'|u1'", "(2147483648, 0)", ""), "2^31"},
      {npy("'|u1'", "(65536, 65536, 0)", ""), "leading dimensions"},
      {npy("'<f8'", "(2147483647, 2147483647)", ""), "does not fit"},
      {npy("'|u1'", "(99999999999999999999,)", ""), "'shape'"},
      {npy("'|u1'", "7", ""), "'shape'"},
      {npy("'|u1'", "(1,)", "x", "1"), "'fortran_order'"},
      {npy("'<c8'", "(1,)", "12345678"), "'c8' is not supported"},
      {npy("'|O'", "(1,)", "x"), "'O' is not supported"},
      {npy("[('a', '<f4')]", "(1,)", "1234"), "named fields"},
      {std::string("\x93NUMPY\2\0\xFF\xFF\xFF\x7F", 12), "100 MB"},
      {std::string("\x93NUMPY\4\0\0\0\0\0", 12), "version 4"},
  }));
  const std::string contents = file;
  CHECK_THAT(refusal([&] { read(FileKind::npy, contents); }), Contains(cause));
}

TEST_CASE("a damaged safetensors file is refused with its cause") {
  const auto entry = [](const std::string& dtype, const std::string& shape,
                        const std::string& offsets) {
    return R"({"dtype":")" + dtype + R"(","shape":)" + shape + R"(,"data_offsets":)" + offsets +
           "}";
  };
  const auto cause_of = [](const std::string& header, const std::string& name = "") {
    return refusal([&] { read(FileKind::safetensors, safetensors(header, "1234"), name); });
  };
  const std::string good = entry("U8", "[4]", "[0,4]");
  CHECK_THAT(cause_of("{"), Contains("not a JSON object"));
  CHECK_THAT(cause_of(std::string(100000, '[') + std::string(100000, ']')), Contains("not a JSON"));
  CHECK_THAT(cause_of(R"({"x":7})"), Contains("'x' no valid"));
  CHECK_THAT(cause_of(R"({"x":)" + entry("U8", "[-4]", "[0,4]") + "}"), Contains("no valid"));
  CHECK_THAT(cause_of(R"({"x":)" + entry("U8", "[4]", "[4,0]") + "}"), Contains("no valid"));
  CHECK_THAT(cause_of(R"({"x":)" + entry("U8", "[8]", "[0,8]") + "}"), Contains("truncated"));
  CHECK_THAT(cause_of(R"({"x":)" + entry("F32", "[4]", "[0,4]") + "}"), Contains("takes 16 bytes"));
  CHECK_THAT(cause_of(R"({"x":)" + entry("C64", "[4]", "[0,4]") + "}"), Contains("C64"));
  CHECK_THAT(cause_of(R"({"x":)" + good + R"(,"y":)" + good + "}", "x"), Contains("overlap"));
  CHECK_THAT(cause_of(R"({"x":)" + good + "}", "y"), Contains("no tensor 'y'") && Contains("'x'"));
}

TEST_CASE("safetensors keeps several tensors, each with its name and type") {
  const Matrix a = row_of(Format::e5m2, {1, 2, 3});
  const std::string file =
      written(FileKind::safetensors, {{"a\"", a, {3}}, {"s", row_of(Format::fp32, {0.5}), {}}});
  CHECK(read(FileKind::safetensors, file, "a\"").type == ElementType::e5m2);
  CHECK(to_scale(read(FileKind::safetensors, file, "s")) == 0.5F);
  CHECK_THAT(refusal([&] { read(FileKind::safetensors, file); }), Contains("name one"));
  CHECK_THAT(refusal([&] { written(FileKind::npy, {{"a", a, {4}}}); }), Contains("stored as [4]"));
}

TEST_CASE("a file that is cut anywhere is refused, and one with a changed byte never crashes") {
  const FileKind kind = GENERATE(FileKind::npy, FileKind::safetensors);
  const std::string file = written(kind, {{"x", row_of(Format::fp16, {1, 2, 3, 4}), {2, 2}}});
  for (std::size_t size = 0; size < file.size(); ++size) {
    REQUIRE_THROWS_AS(read(kind, file.substr(0, size)), InvalidArgumentError);
  }
  Dice dice(14);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    std::string changed = file;
    changed[dice.word() % file.size()] =
        dice.pick<char>({'9', '0', ',', '-', '\'', '"', '\xFF', 0});
    try {
      to_operand(read(kind, changed), {Format::fp32});
    } catch (const InvalidArgumentError&) {
      ++refused;
    }
  }
  CHECK(refused > 0);
}

TEST_CASE("a file's kind comes from its name") {
  CHECK(file_kind("dir.csv/X.NPY") == FileKind::npy);
  CHECK_THAT(refusal([] { file_kind("x.pt"); }), Contains("safetensors.torch.save_file"));
  CHECK_THAT(refusal([] { file_kind("x.bin"); }), Contains(".tsv"));
}
