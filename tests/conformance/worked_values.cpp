// Single values that GPUs returned or papers published. docs/numerics.md lists them.
#include "mmaemu/dot.h"
#include "support/checks.h"
#include "support/wide_model.h"

using namespace mmaemu;
using namespace testing;

TEST_CASE("one input tells the generations apart") {
  const auto [preset, format, expected] =
      GENERATE(table<std::string, Format, float>({{"volta", Format::fp16, 0.0F},
                                                  {"ampere", Format::fp16, -0.5F},
                                                  {"ada", Format::fp16, -0.5F},
                                                  {"hopper", Format::fp16, -0.75F},
                                                  {"blackwell_native", Format::fp16, -0.75F},
                                                  {"ada", Format::e5m2, 0.0F},
                                                  {"hopper", Format::e5m2, 0.0F},
                                                  {"blackwell_native", Format::e5m2, -0.75F},
                                                  {"cdna1", Format::fp16, -0.875F},
                                                  {"cdna1", Format::bf16, -0.875F},
                                                  {"cdna2", Format::fp16, 0.0F},
                                                  {"cdna2", Format::bf16, 0.0F},
                                                  {"cdna2_legacy_bf16", Format::bf16, -0.375F},
                                                  {"cdna3", Format::fp16, -0.5F},
                                                  {"cdna3", Format::bf16, -0.5F},
                                                  {"cdna3", Format::e5m2fnuz, -1.0F},
                                                  {"rdna3", Format::fp16, -1.875F},
                                                  {"rdna3", Format::bf16, -1.875F},
                                                  {"rdna4", Format::fp16, -1.0F},
                                                  {"rdna4", Format::bf16, -1.0F},
                                                  {"rdna4", Format::e5m2, -1.5F}}));
  const Matrix a = row_of(format, {-0x1p13, -0.5, -0.25, -0.125});
  const Matrix b = row_of(format, {0x1p10, 1, 1, 1});
  CAPTURE(preset, named(format));
  CHECK(dot(a, b, row_of(Format::fp32, {0x1p23}), {preset}).d.code(0, 0) == bits(expected));
  CHECK(model::chain(model::unit_of(preset, named(format), named(format)), row_codes(a, 0),
                     row_codes(b, 0), bits(0x1p23F)) == bits(expected));
}

TEST_CASE("RDNA 3 gets small integers wrong") {
  require_from_every_backend(row_of(Format::fp16, {3, 8}), row_of(Format::fp16, {8, 4}),
                             {.preset = "rdna3", .extras = {.c = row_of(Format::fp32, {-1})}},
                             {0x425C0001});
}

TEST_CASE("one H100 bf16 case fixes the floor") {
  const Codes a{0x9b94, 0x19f3, 0x9a2e, 0x1a67, 0x9a25, 0x9b4e, 0x9b29, 0x9a33,
                0x99e0, 0x1a14, 0x9914, 0x99d1, 0x9ae9, 0x1b1a, 0x9a9c, 0x1b3a};
  const Codes b{0x9aaf, 0x99f3, 0x9acc, 0x1b7c, 0x19ed, 0x1b25, 0x9a1b, 0x9a20,
                0x9af7, 0x9a48, 0x1ae1, 0x1b32, 0x1b12, 0x1b0e, 0x9a68, 0x1735};
  const auto result = [&](const std::string& preset) {
    return dot(matrix_of(Format::bf16, 1, 16, a), matrix_of(Format::bf16, 1, 16, b), {}, {preset})
        .d.code(0, 0);
  };
  CHECK(result("hopper") == 0x0000000B);
  CHECK(result("block=16,term=25,result=23,floor=-200") != 0x0000000B);
  CHECK(model::chain(model::unit_of("hopper", "bf16", "bf16"), a, b, 0) == 0x0000000B);
}

TEST_CASE("the epilogue gives the H100's outputs") {
  using Row = std::tuple<double, double, float, float, Codes>;
  const auto [x, y, scale_a, scale_b, expected] = GENERATE(values<Row>({
      {0, 0, -1.0F, 1.0F, {0x00000000, 0x0000, 0x0000}},
      {0x1p-9, -0x1p-9, 0x1p-60F, 0x1p-60F, {0x80000800, 0x8000, 0x8000}},
      {1, -1, 0x1p-70F, 0x1p-60F, {0x80080000, 0x8008, 0x8000}},
      {1.5, -2, 0x1p-75F, 0x1p-75F, {0x00000000, 0x0000, 0x0000}},
      {0x1p-9, -0x1p-9, 0x1p-70F, 0x1p-70F, {0x80000000, 0x8000, 0x8000}},
      {1.5, 2, 0x1p-13F, 0x1p-13F, {0x33400000, 0x3340, 0x0001}},
      {448, 448, 0x1p50F, 0x1p50F, {0x7A440000, 0x7A44, 0x7C00}},
      {1, 0, 0x1p80F, 0x1p80F, {0x7FFFFFFF, 0x7FFF, 0x7FFF}},
      {1, 1, 0x1p80F, 0x1p80F, {0x7F800000, 0x7F80, 0x7C00}},
  }));
  std::vector<double> a(32);
  std::vector<double> b(32);
  a[0] = x;
  b[0] = y;
  const bool fast = GENERATE(false, true);
  auto wanted = expected.begin();
  for (const Format output : {Format::fp32, Format::bf16, Format::fp16}) {
    require_from_every_backend(row_of(Format::e4m3, a), row_of(Format::e4m3, b),
                               {"hopper", fast, {}, output, scale_a, scale_b}, {*wanted});
    // The model gets the accumulator, in which a zero is +0.
    CHECK(model::epilogue(bits(static_cast<float>(x * y)), bits(scale_a), bits(scale_b), bits(1),
                          named(output)) == *wanted++);
  }
}

TEST_CASE("a sum of ones stalls in fast accumulation, and not in slow") {
  const Matrix ones = row_of(Format::e4m3, std::vector<double>(20000, 1));
  const std::string preset = GENERATE("ada", "hopper");
  require_from_every_backend(ones, ones, {preset, true}, {bits(16384)});
  require_from_every_backend(ones, ones, {preset, false}, {bits(20000)});
}

TEST_CASE("a bf16 sum that reaches 2^128 is Inf, and stays so") {
  std::vector<double> a(32);
  a[0] = a[1] = 0x1p127;
  a[16] = -0x1p127;
  const Matrix ones = row_of(Format::bf16, std::vector<double>(32, 1));
  CHECK(dot(row_of(Format::bf16, a), ones, {}, {"hopper"}).d.code(0, 0) == 0x7F800000);
}
