// The families of 16-bit algorithms are as Meta's cublas_match measured them (arXiv 2609.11356).
#include "cublaslt/algorithms.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace mmaemu::cuda {
namespace {

constexpr std::array without_tensor_cores{11, 13, 14, 16};
constexpr std::array of_cutlass{12, 21, 23, 24};
constexpr int of_nvjet = 66;

/// cublasLtReductionScheme_t. Splits with none are added in place.
constexpr int in_place = 1;
constexpr int in_compute_type = 2;
constexpr int in_output_type = 4;

/// cublasLtMatmulStages_t names a tile of K: 13 to 18 have 64, and 19 to 24 have 128.
KOrder remainder_order_of(int stages) {
  if (stages >= 13 && stages <= 18) return KOrder::remainder_first;
  return stages >= 19 && stages <= 24 ? KOrder::remainder_first_128 : KOrder::remainder_first_32;
}

[[noreturn]] void refuse_algorithm(const Shape& shape, const std::string& how) {
  throw UnsupportedFeatureError(
      fmt::format("cuBLASLt runs {} {}, which is not modelled", to_string(shape), how),
      {{"splitk", "1", "for the bits of an unsplit product on tensor cores"}});
}

}  // namespace

Heuristic modelled_answer(const Algorithm& algorithm, const Shape& shape, const CallKind& kind) {
  Heuristic answer = algorithm.heuristic;
  const bool has_16_bits = is_16_bit(kind.a);
  if (has_16_bits && std::ranges::count(without_tensor_cores, algorithm.id) != 0)
    refuse_algorithm(shape, fmt::format("with no tensor core (algorithm {})", algorithm.id));
  // With whole tiles of 64, a remainder first changes nothing.
  if (has_16_bits && std::ranges::count(of_cutlass, algorithm.id) != 0 && shape.k % 64 != 0)
    answer.k_order = remainder_order_of(algorithm.stages_id);

  const int scheme = algorithm.reduction_scheme;
  if (answer.splits <= 1 || scheme == in_compute_type || (has_16_bits && algorithm.id == of_nvjet))
    return answer;
  if (!has_16_bits || (scheme > in_place && scheme != in_output_type))
    refuse_algorithm(shape, fmt::format("with the reduction scheme {}", scheme));
  answer.merge = scheme == in_output_type ? Merge::narrow : Merge::in_place;
  return answer;
}

bool has_known_order(const Algorithm& algorithm) {
  return algorithm.id == of_nvjet || std::ranges::count(of_cutlass, algorithm.id) != 0;
}

}  // namespace mmaemu::cuda
