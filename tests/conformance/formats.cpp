#include <cmath>

#include "support/checks.h"
#include "support/wide_model.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

TEST_CASE("landmark codes have their published values") {
  CHECK(decode(0x01, Format::e4m3) == 0x1p-9);
  CHECK(decode(0x08, Format::e4m3) == 0x1p-6);
  CHECK(decode(0x78, Format::e4m3) == 256);
  CHECK(decode(0xFE, Format::e4m3) == -448);
  CHECK(std::isnan(decode(0xFF, Format::e4m3)));
  CHECK(decode(0x01, Format::e5m2) == 0x1p-16);
  CHECK(decode(0x7B, Format::e5m2) == 57344);
  CHECK(decode(0xFC, Format::e5m2) == -HUGE_VAL);
  CHECK(std::isnan(decode(0x7D, Format::e5m2)));
  CHECK(decode(0x7BFF, Format::fp16) == 65504);
  CHECK(decode(0x0001, Format::bf16) == 0x1p-133);
  CHECK(decode(0x3F801FFF, Format::tf32) == 1);
  CHECK(decode(0x7F801FFF, Format::tf32) == HUGE_VAL);
  CHECK(decode(0x00000001, Format::fp32) == 0x1p-149);
  CHECK(decode(0x1F, Format::e3m2) == 28);
  CHECK(decode(0x01, Format::e3m2) == 0.0625);
  CHECK(decode(0x3F, Format::e2m3) == -7.5);
  CHECK(decode(0x01, Format::e2m1) == 0.5);
  CHECK(decode(0x0F, Format::e2m1) == -6);
  CHECK(decode(0x00, Format::ue8m0) == 0x1p-127);
  CHECK(decode(0xFE, Format::ue8m0) == 0x1p127);
  CHECK(std::isnan(decode(0xFF, Format::ue8m0)));
  CHECK(decode(0x01, Format::e4m3fnuz) == 0x1p-10);
  CHECK(decode(0xFF, Format::e4m3fnuz) == -240);
  CHECK(decode(0x01, Format::e5m2fnuz) == 0x1p-17);
  CHECK(decode(0x7F, Format::e5m2fnuz) == 57344);
  CHECK(std::isnan(decode(0x80, Format::e5m2fnuz)));
  CHECK(std::signbit(decode(0x80, Format::e4m3)));
}

TEST_CASE("every code of up to 16 bits survives decoding and encoding") {
  const Format format =
      GENERATE(Format::e4m3, Format::e5m2, Format::fp16, Format::bf16, Format::e3m2, Format::e2m3,
               Format::e2m1, Format::e4m3fnuz, Format::e5m2fnuz);
  Codes expected;
  Codes actual;
  for (std::uint32_t code = 0; code < 2 * info(format).sign_bit(); ++code) {
    const double value = decode(code, format);
    expected.push_back(std::isnan(value) ? info(format).nan_code : code);
    actual.push_back(encode(value, format));
  }
  require_same_bits(actual, expected);
}

TEST_CASE("encoding rounds as the model does, at and around every tie") {
  const Format format =
      GENERATE(Format::e4m3, Format::e5m2, Format::fp16, Format::bf16, Format::e3m2, Format::e2m3,
               Format::e2m1, Format::e4m3fnuz, Format::e5m2fnuz);
  const bool is_fp8 = info(format).bytes == 1;
  Codes expected;
  Codes actual;
  for (std::uint32_t code = 0; code < info(format).largest_code; code += is_fp8 ? 1 : 37) {
    const auto tie = static_cast<float>((decode(code, format) + decode(code + 1, format)) / 2);
    for (const std::uint32_t near : {bits(tie) - 1, bits(tie), bits(tie) + 1, bits(-tie)}) {
      expected.push_back(model::cast(near, named(format)));
      actual.push_back(encode(std::bit_cast<float>(near), format));
    }
  }
  require_same_bits(actual, expected);
}

TEST_CASE("a double is rounded once, not by way of fp32") {
  CHECK(encode(1.0625 + 0x1p-40, Format::e4m3) == 0x39);
  CHECK(encode(1.0625, Format::e4m3) == 0x38);
  CHECK(encode(1 + 0x1p-11 + 0x1p-50, Format::tf32) == 0x3F802000);
  CHECK(encode(-5e-324, Format::fp32) == 0x80000000);
}

TEST_CASE("overflow gives infinity or saturates") {
  CHECK(encode(464, Format::e4m3) == 0x7E);
  CHECK(encode(465, Format::e4m3) == 0x7F);
  CHECK(encode(-1e300, Format::e4m3, Overflow::saturate) == 0xFE);
  CHECK(encode(HUGE_VAL, Format::e4m3, Overflow::saturate) == 0x7E);
  CHECK(encode(-247, Format::e4m3fnuz) == 0xFF);
  CHECK(encode(-248, Format::e4m3fnuz) == 0x80);
  CHECK(encode(HUGE_VAL, Format::e5m2fnuz, Overflow::saturate) == 0x7F);
  CHECK(encode(65519, Format::fp16) == 0x7BFF);
  CHECK(encode(65520, Format::fp16) == 0x7C00);
  CHECK(encode(1e6, Format::e5m2, Overflow::saturate) == 0x7B);
  CHECK(encode(HUGE_VAL, Format::e5m2, Overflow::saturate) == 0x7C);
  CHECK(encode(-1e39, Format::tf32) == 0xFF800000);
}

TEST_CASE("format names are taken in any case and in torch's spelling") {
  for (const FormatInfo& format : formats()) CHECK(parse_format(format.name) == format.format);
  CHECK(parse_format("E5M2") == Format::e5m2);
  CHECK(parse_format("torch.float8_e4m3fn") == Format::e4m3);
  CHECK(parse_format("BFloat16") == Format::bf16);
  CHECK(parse_format("float8_e4m3fnuz") == Format::e4m3fnuz);
  // It has yet another bias, and must not be taken for either.
  CHECK_THAT(refusal<UnknownNameError>([] { parse_format("float8_e4m3b11fnuz"); }),
             Contains("float8_e4m3b11fnuz") && Contains("e5m2"));
}
