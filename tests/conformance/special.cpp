// The special functions, against the second model and on every backend.
#include "mmaemu/special.h"

#include <numeric>

#include "support/checks.h"
#include "support/parabolas.h"

using namespace mmaemu;
using namespace testing;

namespace {

constexpr std::array special_names{"ex2", "lg2", "rcp", "rsq", "exp2f", "expf", "logf"};

Codes special_codes(const std::string& function, const Codes& inputs, const std::string& backend) {
  std::vector<float> values(inputs.size());
  std::memcpy(values.data(), inputs.data(), 4 * inputs.size());
  special(parse_special(function), values, values, backend);
  Codes codes(inputs.size());
  std::memcpy(codes.data(), values.data(), 4 * codes.size());
  return codes;
}

void require_reference_from_vectors(const std::string& function, const Codes& inputs) {
  const Codes expected = special_codes(function, inputs, "reference");
  for (const std::string& backend : usable_backends()) {
    if (backend == "reference") continue;
    const Codes found = special_codes(function, inputs, backend);
    INFO(function << " on " << backend << ", from 0x" << std::hex << inputs[0]);
    if (found != expected) require_same_bits(found, expected);
  }
}

/// Each sign and exponent, with the ends of the rows and seeded fractions.
Codes awkward_inputs(int seeded) {
  Dice dice(1);
  Codes inputs;
  for (std::uint32_t binade = 0; binade < 512; ++binade) {
    for (const std::uint32_t fraction :
         {0, 1, 0xFFFF, 0x10000, 0x1FFFF, 0x20000, 0x2AAAAA, 0x2AAAAB, 0x400000, 0x7C0000, 0x7C0001,
          0x7E0000, 0x7FFFFF})
      inputs.push_back(binade << 23 | fraction);
    for (int i = 0; i < seeded; ++i) inputs.push_back(binade << 23 | dice.word() >> 9);
  }
  return inputs;
}

void require_every_input(std::uint32_t sign) {
  Codes inputs(1 << 16);
  for (const std::string function : special_names) {
    for (std::uint32_t first = 0; first < 1U << 31; first += inputs.size()) {
      std::iota(inputs.begin(), inputs.end(), sign | first);
      require_reference_from_vectors(function, inputs);
    }
  }
  SUCCEED();
}

}  // namespace

TEST_CASE("the special functions agree with the second model") {
  for (const std::string function : special_names) {
    Codes inputs = awkward_inputs(8 / sample_step());
    if (function == "logf")
      std::erase_if(inputs, [](std::uint32_t x) { return x < 1U << 23 || x >= 0x7F800000; });
    Codes expected;
    for (const std::uint32_t x : inputs)
      expected.push_back(model::special(parabolas(), function, x));
    INFO(function);
    require_same_bits(special_codes(function, inputs, "reference"), expected);
  }
}

TEST_CASE("the vectorised special functions have the reference's bits") {
  Codes inputs = awkward_inputs(512 / sample_step());
  // Some are then left over from whole vectors.
  inputs.resize(inputs.size() + 7, bits(1.5F));
  for (const std::string function : special_names) require_reference_from_vectors(function, inputs);
  CHECK(special_codes("logf", {0, bits(-1), bits(HUGE_VALF), 1}, "auto") ==
        Codes{bits(-HUGE_VALF), 0x7FFFFFFF, bits(HUGE_VALF), bits(-103.27893F)});
}

TEST_CASE("a special function refuses what it cannot do") {
  std::vector<float> two(2);
  CHECK_THAT(refusal([&] { special(Special::ex2, two, std::span(two).first(1)); }),
             Catch::Contains("x has 2 values, and y 1"));
  CHECK_THAT(refusal([] { parse_special("tanh"); }), Catch::Contains("ex2"));
}

TEST_CASE("they do on every positive input", "[.][every-positive]") { require_every_input(0); }
TEST_CASE("they do on every negative input", "[.][every-negative]") {
  require_every_input(1U << 31);
}
