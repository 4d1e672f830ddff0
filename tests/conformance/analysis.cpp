// Operands from values, seeded data, diff and the error report.
#include <cmath>

#include "analysis/exact_sum.h"
#include "files/tensors.h"
#include "mmaemu/diff.h"
#include "mmaemu/error_report.h"
#include "mmaemu/exact.h"
#include "mmaemu/generate.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

template <class T>
Tensor tensor_of(ElementType type, const std::vector<T>& values) {
  const auto copy = std::make_shared<std::vector<T>>(values);
  return {type, {1, std::ssize(values)}, false, copy->data(), copy, "x.npy"};
}

Tensor doubles(const std::vector<double>& values) { return tensor_of(ElementType::fp64, values); }

ErrorReport report_for(const Operand& a, const Operand& b, GemmOptions options) {
  options.scale_a = a.scale.value_or(options.scale_a);
  const Codes out = multiply(a.codes, b.codes, options, "reference");
  return error_report(a, b.transposed(), options, matrix_of(options.out_dtype, 1, 1, out),
                      plan_for(a.codes, b.codes, options));
}

}  // namespace

TEST_CASE("values that a format holds are converted, and others are named") {
  const Operand exact = to_operand(doubles({1, -0.0, 448, NAN}));
  CHECK(all_codes(exact.codes) == Codes{0x38, 0x80, 0x7E, 0x7F});
  CHECK(exact.format_assumed);
  CHECK_THAT(refusal([] { to_operand(doubles({1, 2, 0.1, 0.2})); }),
             Contains("x.npy") && Contains("0.1 at [0, 2]") && Contains("`round`") &&
                 Contains("`quantize`"));
  CHECK_THAT(refusal([] { to_operand(doubles({HUGE_VAL})); }), Contains("inf"));
  const Tensor beyond_double = tensor_of<std::int64_t>(ElementType::int64, {-(1LL << 60) - 1});
  CHECK_THROWS_AS(to_operand(beyond_double, {Format::bf16}), InvalidArgumentError);
}

TEST_CASE("rounding goes to nearest even, saturates, and counts") {
  const Operand rounded = to_operand(doubles({17, 19, 2, -1e9, HUGE_VAL}), {{}, Conversion::round});
  CHECK(all_codes(rounded.codes) == all_codes(row_of(Format::e4m3, {16, 20, 2, -448, 448})));
  CHECK(rounded.changed == 4);
}

TEST_CASE("quantising maps amax to the largest value") {
  const auto quantize = [](const std::vector<double>& values, Format format = Format::e4m3) {
    return to_operand(doubles(values), {format, Conversion::quantize});
  };
  const Operand operand = quantize({-3, 1.5, 1, 0});
  CHECK(operand.scale == 3.0F / 448);
  CHECK(all_codes(operand.codes) == all_codes(row_of(Format::e4m3, {-448, 224, 144, 0})));
  CHECK(quantize({7}, Format::e5m2).scale == 0x1p-13F);
  CHECK(quantize({0, 0}).scale == 1.0F);
  // The quotient is rounded to fp32 first, which here makes it a tie.
  CHECK(quantize({448, 17 + 0x1p-30}).codes.value(0, 1) == 16);
  CHECK_THAT(refusal([&] { quantize({1, NAN}); }), Contains("nan at [0, 1]"));
  CHECK_THAT(refusal([&] { quantize({1e-60}); }), Contains("no fp32 scale"));
}

TEST_CASE("raw bit patterns take a format of their width, and are shared") {
  const Tensor bytes = tensor_of<std::uint8_t>(ElementType::bits8, {0x3C});
  CHECK_THAT(refusal([&] { to_operand(bytes); }), Contains("need a stated format"));
  CHECK(to_operand(bytes, {Format::e4m3}).codes.value(0, 0) == 1.5);
  CHECK(to_operand(bytes, {Format::e5m2}).codes.value(0, 0) == 1);
  CHECK(to_operand(bytes, {Format::e4m3, Conversion::quantize}).codes.data == bytes.data);
  CHECK_THAT(refusal([&] { to_scale(bytes); }), Contains("values or raw bit patterns"));
  CHECK_THAT(refusal([&] { to_operand(bytes, {Format::fp16}); }), Contains("cannot be fp16"));

  const Tensor words = tensor_of<std::uint16_t>(ElementType::bits16, {0x3C00});
  CHECK(to_operand(words, {Format::fp16}).codes.value(0, 0) == 1);
  CHECK_THAT(refusal([&] { to_operand(words); }), Contains("need a stated format"));

  const Tensor wide = tensor_of<std::uint32_t>(ElementType::bits32, {bits(2), bits(2) + 1});
  CHECK(to_operand(wide, {Format::tf32}).codes.value(0, 1) == 2);
  CHECK_THAT(refusal([&] { to_operand(wide, {{}, Conversion::round}); }),
             Contains("stated format"));
}

TEST_CASE("signed integers are values, unless a format of their width is stated") {
  const Tensor bytes = tensor_of<std::int8_t>(ElementType::int8, {1, -2, 3});
  CHECK(all_codes(to_operand(bytes).codes) == Codes{0x38, 0xC0, 0x44});
  CHECK(all_codes(to_operand(bytes, {Format::e4m3}).codes) == Codes{0x01, 0xFE, 0x03});
  CHECK(to_operand(bytes, {Format::bf16}).codes.value(0, 1) == -2);
  const Tensor words = tensor_of<std::int16_t>(ElementType::int16, {0x3C00});
  CHECK(to_operand(words, {Format::fp16}).codes.value(0, 0) == 1);
  CHECK(to_operand(words, {Format::tf32}).codes.value(0, 0) == 0x3C00);
  CHECK(to_scale(words) == 0x3C00);
}

TEST_CASE("fp32 becomes tf32 in each of three ways") {
  // A tie above an even value, a tie above an odd one, just under a tie, and the largest float.
  const Tensor values = tensor_of<std::uint32_t>(
      ElementType::fp32,
      {bits(1024.5F), bits(-1025.5F), bits(1024.5F) - 1, 0x7F7FFFFF, 0x7FFFFFFF});
  const auto rounded = [&](Tf32Rounding rounding) {
    return all_codes(to_operand(values, {.format = Format::tf32, .tf32_rounding = rounding}).codes);
  };
  constexpr std::uint32_t nan = 0x7FFFE000;
  CHECK(rounded(Tf32Rounding::away) == Codes{bits(1025), bits(-1026), bits(1024), 0x7F800000, nan});
  CHECK(rounded(Tf32Rounding::even) == Codes{bits(1024), bits(-1026), bits(1024), 0x7F800000, nan});
  CHECK(rounded(Tf32Rounding::cut) == Codes{bits(1024), bits(-1025), bits(1024), 0x7F7FE000, nan});
}

TEST_CASE("a typed tensor keeps its type unless it is converted or quantised") {
  const Tensor half = tensor_of<std::uint16_t>(ElementType::bf16, {0x4000});
  CHECK(to_operand(half).codes.format == Format::bf16);
  CHECK_FALSE(to_operand(half).format_assumed);
  CHECK(to_operand(half, {Format::fp16}).codes.code(0, 0) == 0x4000);
  CHECK(to_operand(half, {Format::e5m2}).codes.code(0, 0) == 0x40);
  CHECK(to_operand(half, {{}, Conversion::quantize}).codes.code(0, 0) == 0x7E);
  CHECK(to_scale(half) == 2);
  CHECK_THAT(refusal([] { to_scale(doubles({1, 2})); }), Contains("one number"));
}

TEST_CASE("seeded data never changes") {
  CHECK(all_codes(random_matrix(2, 4, Format::e4m3, 0)) ==
        Codes{0xB6, 0x81, 0xA4, 0x36, 0x38, 0x2D, 0x3A, 0xA4});
  CHECK(all_codes(random_matrix(1, 3, Format::fp32, 7, 1)) ==
        Codes{0x3FB03500, 0x3FBA3600, 0x3EA29000});
}

TEST_CASE("diff tells the kinds of mismatch apart") {
  const Matrix x = matrix_of(Format::fp16, 2, 3, {0x0000, 0x7FFF, 0x3C00, 0x0001, 0x7E00, 0x1234});
  const Matrix y = matrix_of(Format::fp16, 2, 3, {0x8000, 0x7E00, 0x3C03, 0x8004, 0x0000, 0x1234});
  const Diff result = diff(x, column_major(y), 4);
  CHECK(result.mismatches() == 5);
  CHECK(result.zero_sign == 1);
  CHECK(result.nan_payload == 1);
  CHECK(result.value == 3);
  CHECK(result.one_nan == 1);
  CHECK(result.max_ulps == 5);
  CHECK(result.mean_ulps == 4);
  REQUIRE(result.first.size() == 4);
  CHECK(result.first[2].index == 2);
  CHECK(result.first[2].ulps == 3U);
  CHECK(diff(x, x).mismatches() == 0);
  CHECK_THROWS_AS(diff(x, y.transposed()), InvalidArgumentError);
}

TEST_CASE("the exact sum loses nothing") {
  detail::ExactSum sum;
  sum.add(1e300);
  sum.add_product(1 + 0x1p-52, 1 - 0x1p-52);
  sum.add(-1e300);
  sum.add(-1);
  CHECK(sum.value() == -0x1p-104);
}

TEST_CASE("the error report blames the stage that lost the bits") {
  const auto errors = [](const ErrorReport& report) {
    return std::vector{report.quantizing, report.accumulating, report.casting, report.total};
  };
  const Operand ones = to_operand(doubles({1, 1}));
  const Operand rounded = to_operand(doubles({17, -1}), {{}, Conversion::round});
  CHECK(errors(report_for(rounded, ones, {.scale_b = 4})) == std::vector{0.0625, 0.0, 0.0, 0.0625});

  const Operand quantized = to_operand(doubles({896, 128}), {{}, Conversion::quantize});
  CHECK(errors(report_for(quantized, ones, {})) == std::vector{0.0, 0.0, 0.0, 0.0});

  const double cut = 0x1p-9 / (256 + 0x1p-9);
  CHECK(errors(report_for(to_operand(doubles({256, 0x1p-9})), ones, {})) ==
        std::vector{0.0, cut, 0.0, cut});
  CHECK(errors(report_for(to_operand(doubles({256, 1})), ones, {.out_dtype = Format::bf16})) ==
        std::vector{0.0, 0.0, 1.0 / 257, 1.0 / 257});

  const ErrorReport with_nan = report_for(to_operand(doubles({NAN, 1})), ones, {});
  CHECK(with_nan.samples == 0);
  CHECK(with_nan.non_finite == 1);
}

TEST_CASE("the exact product is the double nearest to each sum") {
  const auto product = [](std::vector<double> a, std::vector<double> b) {
    const Tensor row{ElementType::fp64, {1, std::ssize(a)}, false, a.data()};
    const Tensor column{ElementType::fp64, {std::ssize(b), 1}, false, b.data()};
    return std::bit_cast<std::uint64_t>(exact_product(row, column).at(0));
  };
  const auto bits_of = [](double value) { return std::bit_cast<std::uint64_t>(value); };
  const double inf = std::numeric_limits<double>::infinity();
  CHECK(product({0x1p30, 0x1p-32, -0x1p30}, {1, 1, 1}) == bits_of(0x1p-32));
  CHECK(product({1 + 0x1p-30, -1}, {1 - 0x1p-30, 1}) == bits_of(-0x1p-60));
  // A tie goes to even, unless any smaller term breaks it.
  CHECK(product({1, 0x1p-53}, {1, 1}) == bits_of(1));
  CHECK(product({1, 0x1p-53, 0x1p-200}, {1, 1, 1}) == bits_of(1 + 0x1p-52));
  CHECK(product({1 + 0x1p-52, 0x1p-53, -0x1p-200}, {1, 1, 1}) == bits_of(1 + 0x1p-52));
  CHECK(product({inf, 1}, {0.1, 1}) == bits_of(inf));
  CHECK(product({-0.0}, {1}) == bits_of(0));
  CHECK(product({}, {}) == bits_of(0));
  CHECK_THAT(refusal([&] { product({1}, {1, 2}); }), Catch::Contains("K = 1"));
}

TEST_CASE("the exact product of FP8 codes is that of wide integers") {
  Dice dice(21);
  for (const Format format : {Format::e4m3, Format::e5m2}) {
    const Matrix a = dice.matrix(format, 5, 67);
    const Matrix b = dice.matrix(format, 300, 67);
    const ElementType type = element_type(format);
    const std::vector<double> out = exact_product(
        {type, {5, 67}, false, a.data}, Tensor{type, {300, 67}, false, b.data}.transposed());
    for (int i = 0; i < 5 * 300; ++i) {
      __int128 sum = 0;  // in units of 2^-32
      for (int k = 0; k < 67; ++k) {
        sum += static_cast<__int128>(a.value(i / 300, k) * b.value(i % 300, k) * 0x1p32);
      }
      REQUIRE(out[i] == static_cast<double>(sum) * 0x1p-32);
    }
  }
}
