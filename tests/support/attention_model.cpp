#include "support/attention_model.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <stdexcept>

namespace model {
namespace {

using Floats = std::vector<float>;

constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();
constexpr float ln2 = std::numbers::ln2_v<float>;
constexpr float log2e = std::numbers::log2e_v<float>;

float real(std::uint32_t x) { return std::bit_cast<float>(x); }
/// Every float leaves through here, since a NaN's bits depend on the host.
std::uint32_t code(float x) { return std::isnan(x) ? 0x7FFFFFFF : std::bit_cast<std::uint32_t>(x); }
float flushed(float x) { return std::abs(x) < 0x1p-126F ? std::copysign(0.0F, x) : x; }
/// Not std::fma, which on some hosts is only as exact as their C library.
float fused(float x, float y, float z) { return real(multiply_add(code(x), code(y), code(z))); }
int ceil_div(int x, int y) { return (x + y - 1) / y; }

std::int64_t parabola(const std::array<std::int64_t, 3>& row, int t) {
  std::int64_t square = 0;
  for (int j = 0; t >> j != 0; ++j) {
    for (int i = std::max(0, 18 - j); i <= j; ++i) {
      const int place = i == j ? 2 * i : i + j + 1;
      if (place >= 19) square += (t >> i & t >> j & 1) << (place - 19);
    }
  }
  return row[0] + row[1] * t + row[2] * square;
}

/// magnitude * 2^exponent, toward zero and without subnormals.
float cut(std::uint64_t magnitude, int exponent) {
  const int excess = std::max(0, 40 - std::countl_zero(magnitude));
  const double value = std::ldexp(static_cast<double>(magnitude >> excess), exponent + excess);
  return value < 0x1p-126 ? 0 : value >= 0x1p128 ? inf : static_cast<float>(value);
}

/// One instruction of the special-function unit.
float mufu(const Parabolas& rows, const std::string& name, float x) {
  const auto& table = rows.at(name);
  const auto y = [&](int row, int t) { return parabola(table.at(row), t % (1 << 17)); };
  if (std::isnan(x)) return x;
  x = flushed(x);
  if (name == "ex2") {
    if (std::abs(x) > 200) return x < 0 ? 0 : inf;
    int u = static_cast<int>(std::abs(x) * 0x1p23);
    if (x < 0) u = u % (1 << 23) == 0 ? -u : -u - 1;
    const int f = u & 0x7FFFFF;
    return cut(y(f >> 17, f), (u >> 23) - 40);
  }
  const int e = static_cast<int>(code(x) >> 23 & 0xFF) - 127;
  const int m = static_cast<int>(code(x) & 0x7FFFFF);
  if (name == "rcp") {
    return std::copysign(x == 0 ? inf : std::isinf(x) ? 0 : cut(y(m >> 16, 2 * m), -e - 41), x);
  }
  if (x < 0) return not_a_number;
  if (name == "rsq") {
    if (x == 0 || x == inf) return 1 / x;
    if (m == 0 && e % 2 == 0) return cut(1, -e / 2);
    return cut(y(64 * (e & 1) + (m >> 17), m), -(e >> 1) - 41);
  }
  if (x == 0) return -inf;
  if (x == 1 || x == inf) return x - 1;
  const std::int64_t z = e * (std::int64_t{1} << 36) + (y(m >> 17, m) >> 4);
  return z < 0 ? -cut(-z - 1, -36) : cut(z, -36);
}

float cuda_exp2(const Parabolas& rows, float x) {
  const float y = mufu(rows, "ex2", x < -126 ? x / 2 : x);
  return x < -126 ? y * y : y;
}

float cuda_exp(const Parabolas& rows, float x) {
  if (std::isnan(x)) return x;
  const double share = std::clamp(fused(x, real(0x3BBB989D), 0.5F), 0.0F, 1.0F);
  const int n = static_cast<int>(252 * share) - 126;
  const float rest = fused(x, real(0x32A57060), fused(x, log2e, static_cast<float>(-n)));
  return cut(1, n) * mufu(rows, "ex2", rest);
}

float cuda_log(float x) {
  const int n = static_cast<std::int32_t>(code(x) - 0x3F2AAAAB) >> 23;
  const float f = std::ldexp(x, -n) - 1;
  float r = real(0xBE055027);
  for (const std::uint32_t next : Codes{0x3E1039F6, 0xBDF8CDCC, 0x3E0F2955, 0xBE2AD8B9, 0x3E4CED0B,
                                        0xBE7FFF22, 0x3EAAAA78, 0xBF000000}) {
    r = fused(r, f, real(next));
  }
  return fused(static_cast<float>(n), ln2, fused(f, f * r, f));
}

/// The head size for which a kernel is compiled.
int padded(int size) {
  for (const int compiled : {32, 64, 96, 128, 192, 256}) {
    if (size <= compiled) return compiled;
  }
  throw std::logic_error("no kernel has a head size above 256");
}

/// A result in fp32. Without keys, lse is -Inf in every build.
struct Part {
  Floats out;
  float lse = -inf;
};

/// One build's arithmetic. Only torch keeps subnormals.
struct Kernel {
  const Parabolas& rows;
  const Attention& call;
  bool torch = call.build == "torch";
  bool fa3 = call.build.starts_with("fa3");
  bool vllm = call.build == "fa3-vllm";
  bool fp8 = call.format == "e4m3";
  Unit unit = unit_of(call.preset, call.format, call.format);

  float ftz(float x) const { return torch ? x : flushed(x); }
  float add(float x, float y) const { return ftz(ftz(x) + ftz(y)); }
  float mul(float x, float y) const { return ftz(ftz(x) * ftz(y)); }
  float mad(float x, float y, float z) const { return ftz(fused(ftz(x), ftz(y), ftz(z))); }
  float two_to(float x) const { return torch ? cuda_exp2(rows, x) : mufu(rows, "ex2", x); }
  float e_to(float x) const { return torch ? cuda_exp(rows, x) : two_to(mul(x, log2e)); }

  /// Adds upper halves onto lower ones. There must be a power of two of lanes.
  float fold(Floats lanes) const {
    for (std::size_t half = lanes.size() / 2; half > 0; half /= 2) {
      for (std::size_t t = 0; t < half; ++t) lanes[t] = add(lanes[t], lanes[t + half]);
    }
    return lanes[0];
  }

  /// The online softmax over `blocks` blocks from key `begin`. `scores` covers all of them.
  Part run(const Floats& scores, const Codes& v, int begin, int blocks) const {
    auto c = static_cast<float>(call.scale * std::numbers::log2e);
    if (fp8) c = mul(c, mul(call.q_descale, call.k_descale));
    float m = -inf;
    Floats sums(4);
    Floats o(call.size);
    for (int block = blocks - 1; block >= 0; --block) {
      const int first = begin + block * call.key_block;
      float top = m;
      for (int j = 0; j < call.key_block; ++j) top = std::max(top, scores.at(first + j));
      const float r = top == -inf ? 0 : two_to(mul(add(m, -top), c));
      const float b = top == -inf ? 0 : fp8 ? mad(top, c, -8) : mul(top, c);
      m = top;

      Codes weights;
      for (int j = 0; j < call.key_block; ++j) {
        const float s = scores[first + j];
        const float p = two_to(torch ? add(mul(s, c), -b) : mad(s, c, -b));
        float& sum = sums[j % 8 / 2];
        sum = j < 8 && j % 2 == 0 ? mad(sum, r, p) : add(sum, p);
        weights.push_back(cast(code(p), call.format));
      }
      for (int d = 0; d < call.size; ++d) {
        Codes column(call.key_block);
        for (int j = 0; j < std::min(call.key_block, call.keys - first); ++j) {
          column[j] = v.at((first + j) * call.size + d);
        }
        const float kept = mul(o[d], r);
        o[d] = fp8 && vllm ? add(kept, real(chain(unit, weights, column, 0)))
                           : real(chain(unit, weights, column, code(kept)));
      }
    }
    if (m == -inf) return {Floats(call.size)};

    const float l = fold(sums);
    float inverse = torch ? 1 / l : mufu(rows, "rcp", l);
    if (fp8) inverse = mul(inverse, call.v_descale);
    for (float& x : o) x = mul(x, inverse);
    const float log_l = mul(mufu(rows, "lg2", fp8 ? mul(l, 0x1p-8F) : l), ln2);
    return {o, mad(m, fa3 ? mul(c, ln2) : call.scale, log_l)};
  }

  Part merge(const std::vector<Part>& parts) const {
    Part whole{Floats(call.size)};
    const float top = std::ranges::max(parts, {}, &Part::lse).lse;
    if (top == -inf) return whole;

    const int size = padded(call.size);
    const std::size_t most = size % 128 == 0 ? 32 : size % 64 == 0 ? 16 : 8;
    Floats lanes(fa3 ? (size <= 64 ? 16 : 32) : std::min(std::bit_ceil(parts.size()), most));
    for (std::size_t s = 0; s < parts.size(); ++s) {
      float& lane = lanes[s % lanes.size()];
      lane = add(lane, e_to(add(parts[s].lse, -top)));
    }
    const float total = fold(lanes);
    whole.lse = torch ? add(cuda_log(total), top) : mad(mufu(rows, "lg2", total), ln2, top);

    for (const Part& part : parts) {
      const float weight = fa3 ? mul(e_to(add(part.lse, -top)), mufu(rows, "rcp", total))
                               : e_to(add(part.lse, -whole.lse));
      for (int d = 0; d < call.size; ++d) whole.out[d] = mad(weight, part.out[d], whole.out[d]);
    }
    return whole;
  }
};

/// The first key that a query sees.
int seen_begin(const Attention& call, int query) {
  return call.left < 0 ? 0 : std::max(0, query + call.keys - call.queries - call.left);
}

/// One past the last key that a query sees.
int seen_end(const Attention& call, int query) {
  if (call.right < 0) return call.keys;
  return std::clamp(query + call.keys - call.queries + call.right + 1, 0, call.keys);
}

}  // namespace

std::uint32_t special(const Parabolas& rows, const std::string& name, std::uint32_t x) {
  if (name == "exp2f") return code(cuda_exp2(rows, real(x)));
  if (name == "expf") return code(cuda_exp(rows, real(x)));
  if (name == "logf") return code(cuda_log(real(x)));
  return code(mufu(rows, name, real(x)));
}

AttentionRow attend(const Parabolas& rows, const Attention& call, int query, const Codes& q,
                    const Codes& k, const Codes& v, int tile_first, int tile_last) {
  const Kernel kernel{rows, call};
  Floats scores(call.keys + call.key_block, -inf);
  for (int key = seen_begin(call, query); key < seen_end(call, query); ++key) {
    const auto own = k.begin() + key * call.size;
    scores[key] = real(chain(kernel.unit, q, {own, own + call.size}, 0));
  }

  int begin = kernel.fa3 ? seen_begin(call, tile_first) : 0;
  if (!kernel.vllm) begin -= begin % call.key_block;
  const int end = kernel.fa3 ? seen_end(call, tile_last) : call.keys;
  const int blocks = ceil_div(end - begin, call.key_block);
  const int each = ceil_div(blocks, call.splits);
  std::vector<Part> parts(call.splits);
  for (int s = 0; s < call.splits; ++s) {
    const int own = std::clamp(blocks - s * each, 0, each);
    parts[s] = kernel.run(scores, v, begin + s * each * call.key_block, own);
  }

  const Part whole = call.splits == 1 ? parts[0] : kernel.merge(parts);
  AttentionRow row{{}, code(whole.lse == -inf && !kernel.fa3 ? inf : whole.lse)};
  for (const float x : whole.out) {
    row.out.push_back(cast(code(x), kernel.fp8 ? "bf16" : call.format));
  }
  return row;
}

int key_block_of(const std::string& build, const std::string& format, int size, int capability,
                 bool causal, bool windowed, bool paged, bool split, int rows_in_group) {
  const auto by_size = [&](const std::array<int, 5>& blocks) {
    return blocks.at(size <= 64 ? 0 : size <= 96 ? 1 : size <= 128 ? 2 : size <= 192 ? 3 : 4);
  };
  const bool c = causal && !windowed;
  const bool wp = windowed || paged;
  const bool few = rows_in_group <= 64 && !windowed;
  if (!build.starts_with("fa3")) {
    if (split) return by_size({256, 128, 128, 64, 64});
    const bool small = capability >= 86 && capability <= 89 && !c && !paged;
    return by_size({128, 64, small ? 32 : 64, 64, 64});
  }
  if (format == "e4m3") {
    const int last = windowed ? 64 : 128;
    if (build == "fa3-vllm") return by_size({128, 128, few ? 96 : 192, 96, last});
    return by_size({160, 128, paged ? 160 : 224, windowed && paged ? 128 : 160, last});
  }
  const int last = windowed ? 64 : 80;
  if (build == "fa3-vllm") {
    const int first = few ? 192 : c ? 128 : wp ? 160 : 192;
    return by_size({first, wp ? 128 : 144, c || wp ? 128 : few ? 176 : 160, 96, last});
  }
  return by_size({c || wp ? 128 : 192, wp ? 128 : 144, c || wp ? 128 : 176, wp ? 96 : 112, last});
}

int splits_of(int batch, int heads, int kv_heads, int queries, int keys, int size, bool windowed,
              int sms) {
  const int tiles = batch * (queries == 1 && !windowed ? kv_heads * ceil_div(heads / kv_heads, 64)
                                                       : heads * ceil_div(queries, 64));
  const auto waves = [&](int s) { return static_cast<float>(tiles * s) / (2.0F * sms); };
  if (waves(1) >= 0.8F) return 1;
  const int blocks =
      ceil_div(keys, key_block_of("fa2", "fp16", size, 80, false, windowed, false, true, 0));
  std::map<int, float> use;
  float best = 0;
  for (int s = 1; s <= std::min({128, 2 * sms, blocks}); ++s) {
    if (s > 1 && ceil_div(blocks, s) == ceil_div(blocks, s - 1)) continue;
    use[s] = waves(s) / std::ceil(waves(s));
    best = std::max(best, use[s]);
  }
  for (const auto& [s, share] : use) {
    if (share >= 0.85 * best) return s;
  }
  return 1;
}

}  // namespace model
