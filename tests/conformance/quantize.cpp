// Each recipe's quantiser, and the packers of compressed operands.
#include "files/tensors.h"
#include "mmaemu/compressed.h"
#include "mmaemu/generate.h"
#include "mmaemu/operand.h"
#include "support/checks.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

/// Each of these values leads 16 of K, and the rest is zero.
Operand quantized_leads(Recipe recipe, std::int64_t rows, const std::vector<float>& leads,
                        bool in_tiles = false) {
  Codes codes(16 * leads.size());
  for (std::size_t i = 0; i < leads.size(); ++i) codes[16 * i] = bits(leads[i]);
  return to_operand(
      detail::tensor_of(matrix_of(Format::fp32, rows, std::ssize(codes) / rows, codes)),
      {.conversion = Conversion::quantize, .recipe = recipe, .in_tiles = in_tiles});
}

Codes scale_codes(const Operand& operand) { return all_codes(operand.scales.value_or(Matrix{})); }

}  // namespace

TEST_CASE("row-wise and block-wise scales map each part's largest magnitude onto 448") {
  const Operand rows = quantized_leads(Recipe::rowwise, 3, {-896, 2, 0, 0, 7, 14});
  require_same_bits(scale_codes(rows), {bits(2), bits(1), bits(0x1p-5)});
  CHECK(std::vector{rows.codes.value(0, 0), rows.codes.value(0, 16), rows.codes.value(2, 0)} ==
        std::vector<double>{-448, 1, 224});
  CHECK_FALSE(rows.scale);

  std::vector<float> leads(130UL * 9, 448);
  leads[9 * 5 + 8] = 896;
  leads[9UL * 129] = 1792;
  require_same_bits(scale_codes(quantized_leads(Recipe::blockwise, 130, leads, true)),
                    {bits(1), bits(2), bits(4), bits(1)});
  CHECK(scale_codes(quantized_leads(Recipe::blockwise, 130, leads)).size() == 260);
}

TEST_CASE("an MX scale is the least power of two with which nothing saturates") {
  const Operand operand = quantized_leads(Recipe::mx, 1, {448, 1, 449, 0, 0, 0, 0x1p-140F, 0});
  require_same_bits(scale_codes(operand), {127, 128, 127, 0});
  CHECK(operand.codes.value(0, 32) == 224);
  require_same_bits(scale_codes(quantized_leads(Recipe::mxf4, 1, {6, 0, -6.5F, 0})), {127, 128});
}

TEST_CASE("NVFP4's block scales are quantised by one for the whole tensor") {
  const Operand operand = quantized_leads(Recipe::nvfp4, 1, {2 * 6 * 448, -12, 0});
  CHECK(operand.scale == 2);
  require_same_bits(scale_codes(operand), {encode(448, Format::e4m3), encode(1, Format::e4m3), 0});
  CHECK(std::vector{operand.codes.value(0, 0), operand.codes.value(0, 16),
                    operand.codes.value(0, 32)} == std::vector<double>{6, -6, 0});
}

TEST_CASE("indices are three bits each, the first lowest in a little-endian word") {
  // 0xFAC688 is 0 to 7 in octal, from the right.
  Codes indices;
  for (int word = 0; word < 8; ++word) indices.insert(indices.end(), {0x88, 0xC6, 0xFA});
  const Matrix table = row_of(Format::e4m3, {-3, 1, 2, 4, 8, 0.5, 448, 0});
  const Matrix decoded = decode_lookup({matrix_of(byte_format, 1, 24, indices), table});
  REQUIRE(decoded.columns == 64);
  for (int k = 0; k < 64; ++k) REQUIRE(decoded.code(0, k) == table.code(0, k % 8));
}

TEST_CASE("the packer keeps eight values as they are, and fits more better than even steps do") {
  Dice dice(87);
  Codes few;
  for (int i = 0; i < 20 * 128; ++i)
    few.push_back(1 + i / 128 / 8 * 30 + i % 128 / 64 * 9 + dice.between(0, 7) +
                  0x80 * (i / 128 / 16));
  require_same_bits(all_codes(decode_lookup(pack_lookup(matrix_of(Format::e4m3, 20, 128, few)))),
                    few);

  const Matrix weights = random_matrix(16, 128, Format::e4m3, 5);
  const Matrix fitted = decode_lookup(pack_lookup(weights));
  double fitted_error = 0;
  double even_error = 0;
  for (int i = 0; i < 16 * 128; ++i) {
    const double weight = weights.value(i / 128, i % 128);
    fitted_error += std::pow(fitted.value(i / 128, i % 128) - weight, 2);
    even_error += std::pow(std::clamp(std::floor(weight) + 0.5, -3.5, 3.5) - weight, 2);
  }
  CHECK(fitted_error < 0.6 * even_error);
  CHECK_THAT(refusal([] { pack_lookup(random_matrix(8, 96, Format::e4m3, 1)); }),
             Contains("multiple of 64"));
}

TEST_CASE("2:4 keeps the two largest of each four, and drops nothing unasked") {
  const Matrix dense = row_of(Format::fp16, {1, -3, 2, 2, 0, 0, 0, 5});
  const SparseMatrix pruned = compress_sparse(dense, true);
  require_same_bits(all_codes(pruned.positions), {1, 2, 0, 3});
  const Matrix expanded = expand_sparse(pruned);
  require_same_bits(all_codes(expanded),
                    all_codes(row_of(Format::fp16, {0, -3, 2, 0, 0, 0, 0, 5})));
  require_same_bits(all_codes(compress_sparse(expanded).values), all_codes(pruned.values));
  CHECK_THAT(refusal([&] { compress_sparse(dense); }),
             Contains("elements 0 to 3") && Contains("prune"));
  CHECK_THAT(
      refusal([&] { expand_sparse({pruned.values, matrix_of(byte_format, 1, 4, {0, 1, 2, 2})}); }),
      Contains("must rise"));
}
