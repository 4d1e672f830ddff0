// Text as people, spreadsheets, NumPy, pandas and R write it.
#include <array>
#include <cmath>

#include "mmaemu/files.h"
#include "support/checks.h"
#include "support/operands.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

TensorFile read(const std::string& text, const TextOptions& options = {}) {
  return read_tensor(FileKind::csv, std::as_bytes(std::span(text)), nullptr, {}, options);
}

std::vector<double> values_of(const Tensor& tensor) {
  std::vector<double> values;
  for (std::int64_t row = 0; row < tensor.rows(); ++row) {
    for (std::int64_t k = 0; k < tensor.columns(); ++k) values.push_back(tensor.value(row, k));
  }
  return values;
}

std::string utf16(const std::string& ascii, bool big_endian) {
  std::string text = big_endian ? "\xFE\xFF" : "\xFF\xFE";
  for (const char letter : ascii)
    text += big_endian ? std::string{0, letter} : std::string{letter, 0};
  return text;
}

}  // namespace

TEST_CASE("every way of saving one matrix gives the same values") {
  const std::string text = GENERATE(values<std::string>({
      "1.5,-2\n3,4\n",
      "1.5,-2\r\n3,4",
      "1.5,-2\r3,4\r",
      "\xEF\xBB\xBF\x31.5, -2\n\n3, +4.\n\n\x1A",
      "1.5\t-2\n3\t4\n",
      "  1.5   -2\n  3      4  \n",
      "1.5,\t-2\n3,\t4\n",
      "1.5|-2\n3|4\n",
      "1,5;-2\n3;4\n",
      "1,5\t-2\n3\t4\n",
      "sep=;\n1,5;-2\n3;4\n",
      "\"1,5\",\"-2\"\n\"3\",\"4\"\n",
      "# weights, 2 by 2\n1.500000000000000000e+00 -2.0E0\n3 4 # last\n# end\n",
      "1.5,\u00A0\u22122\n3,4\n",
      utf16("1.5\t-2\r\n3\t4\r\n", false),
      utf16("1.5\t-2\r\n3\t4\r\n", true),
  }));
  CAPTURE(text);
  const TensorFile file = read(text);
  CHECK(file.tensor.shape == std::vector<std::int64_t>{2, 2});
  CHECK(values_of(file.tensor) == std::vector<double>{1.5, -2, 3, 4});
  CHECK(file.notes.empty());
}

TEST_CASE("headings, row labels, and rows and columns of empty cells are left out, with a note") {
  const std::string text = GENERATE(values<std::string>({
      "x,y\n1.5,-2\n3,4\n",
      "Weights of layer 7\n\nx;y\n1,5;-2\n3;4\n",
      ",0,1\n0,1.5,-2\n1,3,4\n",
      "\"\",\"V1\",\"V2\"\n\"1\",1.5,-2\n\"2\",3,4\n",
      "\"V1\" \"V2\"\n\"1\" 1.5 -2\n\"2\" 3 4\n",
      "1.5,-2\n,\n\"\"\n3,4\n",
      "1.5,-2\n3,4\n,\n",
      "1.5\t-2\n3\t4\n\t\n",
      ",\n1.5,-2\n3,4\n",
      "1.5,-2,\n3,4,\n",
      ",1.5,-2\n,3,4\n",
      "Weights\n\"1,5\",-2\n3,4\n",
      ",x,y\nfirst,1.5,-2\nsecond,3,4\n",
  }));
  CAPTURE(text);
  const TensorFile file = read(text);
  CHECK(file.tensor.shape == std::vector<std::int64_t>{2, 2});
  CHECK(values_of(file.tensor) == std::vector<double>{1.5, -2, 3, 4});
  CHECK(file.notes.size() == 1);
}

TEST_CASE("what may be pandas' heading or index is refused, until an option settles it") {
  using Values = std::vector<double>;
  const auto [text, as_labels, as_data, data] =
      GENERATE(table<std::string, TextOptions, TextOptions, Values>({
          {"0,1\n1.5,-2\n3,4\n", {.header = true}, {.header = false}, {0, 1, 1.5, -2, 3, 4}},
          {"0,1.5,-2\n1,3,4\n", {.index = true}, {.index = false}, {0, 1.5, -2, 1, 3, 4}},
          {"id,x,y\n0,1.5,-2\n1,3,4\n", {.index = true}, {.index = false}, {0, 1.5, -2, 1, 3, 4}},
          {"id,0,1\n7,1.5,-2\n9,3,4\n", {.index = true}, {true, false}, {7, 1.5, -2, 9, 3, 4}},
          {"id,0,1\n7,1.5,-2\n9,3,4\n", {true, true}, {true, false}, {7, 1.5, -2, 9, 3, 4}},
          {"0\n1.5\n-2\n3\n4\n", {.header = true}, {.header = false}, {0, 1.5, -2, 3, 4}},
      }));
  const std::string contents = text;
  CAPTURE(contents);
  CHECK_THAT(refusal([&] { read(contents); }), Contains("may be"));
  CHECK(values_of(read(contents, as_labels).tensor) == Values{1.5, -2, 3, 4});
  CHECK(values_of(read(contents, as_data).tensor) == data);
}

TEST_CASE("the options hold for any labels, and one row alone has none") {
  CHECK(values_of(read("10,20\n1,2\n", {.header = true}).tensor) == std::vector<double>{1, 2});
  CHECK(values_of(read("a,1,2\nb,3,4\n", {.index = true}).tensor) ==
        std::vector<double>{1, 2, 3, 4});
  CHECK_THAT(refusal([] { read("a,0,1\nb,1,0\n", {.index = true}); }),
             Contains("may be a heading"));
  CHECK_THAT(refusal([] { read("x,y\n1,2\n", {.header = false}); }),
             Contains("'x' is not a number"));
  CHECK_THAT(refusal([] { read("Weights\n0,1\n1.5,2\n"); }), Contains("may be a heading"));
  CHECK(read("Weights\n0,1\n1.5,2\n", {.header = true}).tensor.rows() == 1);
  CHECK(read("Weights\n0,1\n1.5,2\n", {.header = false}).tensor.rows() == 2);
  CHECK_THAT(refusal([] { read("x\n1\n", {.header = false}); }), Contains("not a number"));
  CHECK(values_of(read("Weights\n,0,1\n0,1.5,2\n").tensor) == std::vector<double>{1.5, 2});
  CHECK_THAT(refusal([] { read(",,x\n3,4,1.5\n"); }), Contains("two levels"));
  CHECK(read("0,1,2\n").tensor.columns() == 3);
}

TEST_CASE("written text that counts from 0 reads back with no option") {
  const Matrix counting = row_of(Format::fp32, {0, 1, 1, 5});
  std::string text;
  write_tensors(
      FileKind::csv,
      std::array{NamedMatrix{"", Matrix::row_major(counting.data, Format::fp32, 2, 2), {2, 2}}},
      [&](std::span<const std::byte> piece) {
        for (const std::byte letter : piece) text += static_cast<char>(letter);
      });
  CHECK(values_of(read(text).tensor) == std::vector<double>{0, 1, 1, 5});
}

TEST_CASE("special values") {
  const std::vector<double> values = values_of(read("inf,-Infinity,NaN,-0\n").tensor);
  CHECK(values[0] == HUGE_VAL);
  CHECK(values[1] == -HUGE_VAL);
  CHECK(std::isnan(values[2]));
  CHECK(std::signbit(values[3]));
}

TEST_CASE("text that is broken or has two readings is refused, with its place") {
  const auto [text, cause] = GENERATE(table<std::string, std::string>({
      {"1,2\n3\n", "line 2 has 1 column"},
      {"1,2\n3,4,5\n", "line 1 has 2"},
      {"1,,2\n", "line 1, column 2: the cell is empty"},
      {",2\n3,4\n", "line 1, column 1: the cell is empty"},
      {"1,2\n3,4x\n", "line 2, column 2: '4x' is not a number"},
      {"l,2\n3,4\n", "line 1, column 1: 'l' is not a number"},
      {"a,1,2\nb,3,4\n", "line 1, column 1: 'a' is not a number"},
      {"NA,NA\n3,4\n", "'NA' is not a number"},
      {"1,2\n#DIV/0!,4\n", "'#DIV/0!' is not a number"},
      {"1,2\nTotal,4\n", "'Total' is not a number"},
      {"[[1, 2], [3, 4]]\n", "'[[1' is not a number"},
      {"1\n2,5\n", "'2,5' is not a number"},
      {"1,250;2\n", "decimal comma or a thousands separator"},
      {"1.5;2,5\n", "both points and commas"},
      {"1e999\n", "beyond the range"},
      {"0e5,1e-400\n", "column 2: '1e-400' is beyond the range"},
      {"1,2\n####,1\n", "'####' is not a number"},
      {"1;2\n#NV;1\n", "'#NV' is not a number"},
      {"x,y\n", "no numbers"},
      {std::string("1\0,\0", 4), "NUL"},
      {std::string("\xFF\xFE\x00\xD8\x31\x00", 6), "not valid UTF-16"},
  }));
  const std::string contents = text;
  CHECK_THAT(refusal([&] { read(contents); }), Contains(cause));
}

TEST_CASE("a scale is rounded once, to fp32") {
  // As a double this is a tie between two floats, which would then round down.
  CHECK(parse_float("1.00000005960464477539062500000000001") == 0x1.000002p0F);
  CHECK(parse_float("-inf") == -HUGE_VALF);
  CHECK(parse_float("1e39") == HUGE_VALF);
  CHECK(parse_float("1e-60") == 0.0F);
  CHECK_FALSE(parse_float("1.npy").has_value());
  CHECK_FALSE(parse_float("").has_value());
}
