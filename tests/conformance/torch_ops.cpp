// The operations between a model's products, each against a plain second model.
#include "mmaemu/torch_ops.h"

#include <numeric>

#include "support/attending.h"

using namespace mmaemu;
using namespace testing;
using Catch::Contains;

namespace {

using Floats = std::vector<float>;

Floats bell_floats(Dice& dice, std::int64_t count) {
  Floats values;
  for (const std::uint32_t code : all_codes(dice.bell(Format::fp32, 1, count)))
    values.push_back(std::bit_cast<float>(code ^ (dice.word() & 0xFFFF)));
  return values;
}

Codes bits_in(const Floats& values) {
  return all_codes(Matrix::row_major(values.data(), Format::fp32, 1, std::ssize(values)));
}

float one_special(Special function, float x) {
  special(function, {&x, 1}, {&x, 1}, "reference");
  return x;
}

float one_pointwise(Pointwise function, float x, double number = 0) {
  pointwise(function, {&x, 1}, number);
  return x;
}

/// What lane 0 holds after each has added its partner's, from the farthest to the nearest.
float shuffled_sum(Floats lanes) {
  for (std::size_t distance = lanes.size() / 2; distance > 0; distance /= 2) {
    const Floats before = lanes;
    for (std::size_t i = 0; i < lanes.size(); ++i) lanes[i] = before[i] + before[i ^ distance];
  }
  return lanes[0];
}

struct SumCase {
  int rows;
  int columns;
  int element_bytes;
  int lanes;  ///< these two are worked out by hand from torch's rule
  int layers;
};

/// One thread after another, as the GPU's program has it.
float threaded_sum(const float* row, const SumCase& shape, int skew) {
  const int run = 16 / shape.element_bytes;
  const int head = skew == 0 ? 0 : run - skew;
  const int runs = (shape.columns - head) / run;
  Floats layers;
  for (int layer = 0; layer < shape.layers; ++layer) {
    Floats lanes;
    for (int lane = 0; lane < shape.lanes; ++lane) {
      Floats own(run);
      if (layer == 0 && skew != 0 && lane >= skew && lane < run) own[0] = row[lane - skew];
      for (int at = layer * shape.lanes + lane; at < runs; at += shape.lanes * shape.layers) {
        for (int i = 0; i < run; ++i) own[i] += row[head + at * run + i];
      }
      if (const int last = head + runs * run + lane; layer == 0 && last < shape.columns)
        own[0] += row[last];
      lanes.push_back(std::accumulate(own.begin() + 1, own.end(), own[0]));
    }
    layers.push_back(shuffled_sum(lanes));
  }
  return shuffled_sum(layers);
}

}  // namespace

TEST_CASE("a row is summed in the order of torch's threads") {
  Dice dice(31);
  for (const SumCase& shape : std::vector<SumCase>{{1, 128, 4, 32, 1},
                                                   {1, 576, 4, 128, 1},
                                                   {1, 4099, 4, 512, 1},
                                                   {7, 577, 4, 128, 1},
                                                   {15, 576, 4, 64, 1},
                                                   {16, 576, 4, 32, 1},
                                                   {3, 131, 2, 16, 1},
                                                   {40, 2561, 2, 32, 1},
                                                   {2, 9001, 4, 256, 2},
                                                   {17, 8192, 4, 32, 16}}) {
    INFO(shape.rows << " x " << shape.columns);
    const Floats values = bell_floats(dice, std::int64_t{shape.rows} * shape.columns);
    const int first = dice.between(0, 9);
    Floats sums(shape.rows);
    Floats means(shape.rows);
    const RowLayout layout{shape.columns, shape.element_bytes, first};
    REQUIRE(sum_rows(values, layout, false, sums));
    REQUIRE(sum_rows(values, layout, true, means));
    Floats expected;
    for (std::ptrdiff_t at = 0; at < std::ssize(values); at += shape.columns) {
      const auto skew = static_cast<int>((first + at) % (16 / shape.element_bytes));
      expected.push_back(threaded_sum(&values[at], shape, skew));
    }
    require_same_bits(bits_in(sums), bits_in(expected));
    for (float& each : expected) each *= 1 / static_cast<float>(shape.columns);
    require_same_bits(bits_in(means), bits_in(expected));
  }
}

TEST_CASE("rows whose order is not modelled are left as they are") {
  Floats sums{7};
  REQUIRE(!sum_rows(Floats(127), {127}, false, sums));
  REQUIRE(!sum_rows(Floats(1 << 17), {1 << 17}, false, sums));
  Floats wide(1025, 7);
  REQUIRE(!softmax_rows(wide, 1025));
  REQUIRE((sums[0] == 7 && wide[0] == 7));
  REQUIRE_THAT(refusal([&] { return softmax_rows(wide, 2); }), Contains("no rows of 2"));
  REQUIRE_THAT(refusal([&] { return sum_rows(wide, {205}, false, sums); }), Contains("5 rows"));
}

TEST_CASE("softmax sums by lanes, and divides") {
  Dice dice(32);
  for (const int columns : {1, 5, 8, 33, 256, 1000, 1024}) {
    Floats row = bell_floats(dice, columns);
    if (columns > 1) row[1] = -HUGE_VALF;
    Floats expected;
    Floats lanes(std::min(32U, std::bit_ceil(static_cast<unsigned>(columns))));
    for (int i = 0; i < columns; ++i) {
      expected.push_back(one_special(Special::expf, row[i] - std::ranges::max(row)));
      lanes[i % lanes.size()] += expected.back();
    }
    for (float& each : expected) each /= shuffled_sum(lanes);
    REQUIRE(softmax_rows(row, columns));
    require_same_bits(bits_in(row), bits_in(expected));
  }
}

TEST_CASE("pointwise functions have CUDA's roundings") {
  Dice dice(33);
  const Floats x = bell_floats(dice, 2100);
  const auto require_each = [&](Pointwise function, double number, auto model) {
    Floats found = x;
    Floats expected;
    for (float& each : found) each = function == Pointwise::rsqrt ? std::abs(each) : each;
    std::ranges::transform(found, std::back_inserter(expected), model);
    pointwise(function, found, number);
    require_same_bits(bits_in(found), bits_in(expected));
  };
  require_each(Pointwise::exp, 0, [](float v) { return one_special(Special::expf, v); });
  require_each(Pointwise::rsqrt, 0, [](float v) { return one_special(Special::rsq, v); });
  require_each(Pointwise::silu, 0,
               [](float v) { return v / (1 + one_special(Special::expf, -v)); });
  require_each(Pointwise::plus, 0.1, [](float v) { return v + 0.1F; });
  REQUIRE(one_pointwise(Pointwise::over, 5, 3) == 0x1.aaaaacp0F);  // 5 / 3 is 0x1.aaaaaap0.
  REQUIRE(one_pointwise(Pointwise::rsqrt, 0x1p-140F) == 0x1p70F);
  REQUIRE(one_pointwise(Pointwise::rsqrt, -0.0F) == -HUGE_VALF);
}

TEST_CASE("the general epilogue rounds beta's term, and fuses alpha's") {
  const float near_one = 1 + 0x1p-12F;
  Floats sums{near_one, -1};
  scale_and_add(sums, near_one, Floats{-near_one, near_one}, near_one);
  REQUIRE(sums == Floats{0x1p-24F, 0x1p-12F});
}

TEST_CASE("a portable product is summed in doubles, on every backend and in any layout") {
  Dice dice(34);
  for (const auto& [m, n, k] : std::vector<std::array<std::int64_t, 3>>{
           {1, 1, 0}, {1, 50, 130}, {1, 391, 21}, {129, 9, 17}, {5, 400, 7}, {131, 25, 65}}) {
    const Floats a = bell_floats(dice, m * k);
    const Floats b = bell_floats(dice, k * n);
    const Floats c = bell_floats(dice, n);
    const auto matrix = [&](const Floats& values, std::int64_t rows, std::int64_t columns) {
      return dice.one_in(2)
                 ? Matrix::row_major(values.data(), Format::fp32, rows, columns)
                 : Matrix::row_major(values.data(), Format::fp32, columns, rows).transposed();
    };
    for (const std::string& backend : usable_backends()) {
      Floats found(m * n);
      const PortableProduct product{matrix(a, m, k),
                                    matrix(b, k, n),
                                    found,
                                    Matrix{c.data(), Format::fp32, m, n, 0, 1},
                                    0.3,
                                    -1.7};
      run_portable({&product, 1}, {.backend = backend});
      Floats expected;
      for (std::int64_t at = 0; at < m * n; ++at) {
        double sum = 0;
        for (std::int64_t i = 0; i < k; ++i)
          sum += product.a.value(at / n, i) * product.b.value(i, at % n);
        expected.push_back(static_cast<float>(0.3 * sum + -1.7 * c[at % n]));
      }
      INFO(backend << ": " << m << " x " << n << " x " << k);
      require_same_bits(bits_in(found), bits_in(expected));
    }
  }
}

TEST_CASE("a mask is added to attention's scores") {
  Dice dice(35);
  const AttentionProblem problem{4, 21, 21, 16, Format::bf16, 2, 2};
  const AttentionOperands operands = bell_operands(dice, problem);
  const auto plan = [&](bool causal, AttentionKernel kernel = AttentionKernel::torch) {
    return plan_attention(problem, {.kernel = kernel, .causal = causal, .scale = 1, .key_block = 8})
        .plan;
  };
  const ScoreMask by_query{nullptr, 0, 0, 21};
  const auto masked = [&](const Floats& values, ScoreMask mask, const std::string& backend) {
    mask.values = values.data();
    return attend(plan(false), operands, {.backend = backend}, mask);
  };
  const Floats noise = bell_floats(dice, problem.rows() * problem.keys);
  const ScoreMask whole{nullptr, std::int64_t{4} * 21 * 21, std::int64_t{21} * 21, 21};
  for (const std::string& backend : usable_backends()) {
    for (const float hidden : {-HUGE_VALF, std::numeric_limits<float>::lowest()}) {
      Floats triangle;
      for (int at = 0; at < 21 * 21; ++at) triangle.push_back(at % 21 <= at / 21 ? 0 : hidden);
      require_same_bits(masked(triangle, by_query, backend), attend(plan(true), operands));
    }
    require_same_bits(masked(noise, whole, backend), masked(noise, whole, "reference"));
  }

  // Each row keeps one key of its own, and so gives that row of V.
  Floats one_key(noise.size(), -1e4F);
  Codes expected;
  for (std::int64_t row = 0; row < problem.rows(); ++row) {
    const int key = dice.between(0, 20);
    one_key[row * 21 + key] = 0;
    std::ranges::copy(row_codes(operands.v, row / 42 * 21 + key), std::back_inserter(expected));
  }
  require_same_bits(masked(one_key, whole, "auto").out, expected);
  REQUIRE_THAT(refusal<UnsupportedFeatureError>([&] {
                 attend(plan(false, AttentionKernel::fa2), operands, {}, {noise.data()});
               }),
               Contains("takes no mask"));
}
