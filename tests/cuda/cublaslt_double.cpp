// cuBLASLt's double. It takes only torch's descriptor, splits K by a rule of its own, and
// multiplies with the tests' second model. It ignores row-wise scales, and an FP8 product's bias.
#include <cublasLt.h>

#include <array>
#include <bit>
#include <csignal>
#include <cstring>

#include "cuda/machine.h"
#include "support/wide_model.h"

// NOLINTBEGIN(readability-identifier-naming): the names are cuBLASLt's
namespace {

constexpr int cutlass = 21;
constexpr int sliced = 6;

struct Layout {
  cudaDataType type;
  std::int64_t rows;
  std::int64_t columns;
};

/// Each one's value, and its size.
using Attributes = std::map<int, std::pair<std::uint64_t, std::size_t>>;

template <class Made, class Handle>
Made& behind(Handle handle) {
  return *reinterpret_cast<Made*>(handle);
}

template <class Made, class Handle>
cublasStatus_t create(Handle* handle, Made made) {
  *handle = reinterpret_cast<Handle>(new Made(std::move(made)));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Made, class Handle>
cublasStatus_t destroy(Handle handle) {
  delete &behind<Made>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set_attribute(Attributes& attributes, int which, const void* value,
                             std::size_t size) {
  attributes[which].second = size;
  std::memcpy(&attributes[which].first, value, size);
  return CUBLAS_STATUS_SUCCESS;
}

std::pair<std::string, int> name_and_bytes(cudaDataType type) {
  static const std::map<cudaDataType, std::pair<std::string, int>> types{
      {CUDA_R_8F_E4M3, {"e4m3", 1}},
      {CUDA_R_8F_E5M2, {"e5m2", 1}},
      {CUDA_R_16F, {"fp16", 2}},
      {CUDA_R_16BF, {"bf16", 2}},
      {CUDA_R_32F, {"fp32", 4}}};
  return types.at(type);
}

std::uint32_t scale_at(const Attributes::mapped_type& pointer) {
  std::uint32_t bits = 0x3F800000;
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  if (pointer.first != 0) std::memcpy(&bits, reinterpret_cast<const void*>(pointer.first), 4);
  return bits;
}

}  // namespace

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) { return "the double refuses"; }

cublasStatus_t cublasLtGetProperty(libraryPropertyType part, int* value) {
  const int minor = doubles::has_fault("updated-cublaslt") ? 9 : 8;
  *value = part == MAJOR_VERSION ? 12 : (part == MINOR_VERSION ? minor : 3);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  // A handle belongs to the GPU on which it was made.
  static std::array gpus{0, 1, 2, 3, 4, 5, 6, 7};
  *handle = reinterpret_cast<cublasLtHandle_t>(&gpus.at(doubles::current_gpu()));
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* made, cublasComputeType_t compute,
                                        cudaDataType_t scale) {
  return compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F ? create(made, Attributes())
                                                              : CUBLAS_STATUS_INVALID_VALUE;
}
cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t made) {
  return destroy<Attributes>(made);
}
cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t made,
                                              cublasLtMatmulDescAttributes_t which,
                                              const void* value, size_t size) {
  return set_attribute(behind<Attributes>(made), which, value, size);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* made, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
  const Layout layout{type, static_cast<std::int64_t>(rows), static_cast<std::int64_t>(columns)};
  return leading == layout.rows ? create(made, layout) : CUBLAS_STATUS_INVALID_VALUE;
}
cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t made) {
  return destroy<Layout>(made);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* made) {
  return create(made, Attributes());
}
cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t made) {
  return destroy<Attributes>(made);
}
cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t made,
                                                    cublasLtMatmulPreferenceAttributes_t which,
                                                    const void* value, size_t size) {
  return set_attribute(behind<Attributes>(made), which, value, size);
}

/// With a workspace, K of 512 or more and up to 4 rows, S is the number of rows plus 1. For 12 rows
/// it reduces in the output type, for 13 it is stream-K, and for 14 there is no algorithm.
/// In 16 bits, one row takes no tensor core, two a CUTLASS kernel that reduces in the output type
/// unless there is a bias, and five a sliced kernel. Others take nvjet's, which names that
/// reduction too.
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t handle, cublasLtMatmulDesc_t description, cublasLtMatrixLayout_t a_layout,
    cublasLtMatrixLayout_t b_layout, cublasLtMatrixLayout_t c_layout,
    cublasLtMatrixLayout_t d_layout, cublasLtMatmulPreference_t preference, int wanted,
    cublasLtMatmulHeuristicResult_t* results, int* found) {
  static int queries = 0;
  if (doubles::has_fault("interrupt") && ++queries == 40) std::raise(SIGKILL);
  auto& set = behind<Attributes>(description);
  auto& preferred = behind<Attributes>(preference);
  const auto [a, b, c, d] = std::array{behind<Layout>(a_layout), behind<Layout>(b_layout),
                                       behind<Layout>(c_layout), behind<Layout>(d_layout)};
  const auto [workspace, workspace_size] = preferred[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES];
  const auto has_scale = [&](int which) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return doubles::is_on_device(reinterpret_cast<void*>(set[which].first), 4);
  };
  const bool is_scaled = has_scale(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER) &&
                         has_scale(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER) &&
                         set[CUBLASLT_MATMUL_DESC_FAST_ACCUM].second == 1;
  // torch gives a scaled product's C the type of its bias.
  const auto [bias_type, has_bias] = set[CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE];
  cudaDataType c_type = name_and_bytes(d.type).second == 1 ? CUDA_R_16F : d.type;
  if (is_scaled && has_bias != 0) c_type = static_cast<cudaDataType>(bias_type);
  if (behind<int>(handle) != doubles::current_gpu() || wanted != 1 || workspace_size != 8 ||
      set[CUBLASLT_MATMUL_DESC_TRANSA].first != CUBLAS_OP_T || a.rows != b.rows ||
      d.rows != a.columns || d.columns != b.columns || c.rows != d.rows || c.columns != d.columns ||
      c.type != c_type || is_scaled != (name_and_bytes(a.type).second == 1)) {
    return CUBLAS_STATUS_INTERNAL_ERROR;
  }
  const std::int64_t m = b.columns;
  doubles::log_call("query " + std::to_string(m) + " " + std::to_string(a.columns) + " " +
                    std::to_string(a.rows) + " " + name_and_bytes(b.type).first + " " +
                    name_and_bytes(a.type).first + " " + name_and_bytes(d.type).first + " " +
                    std::to_string(set[CUBLASLT_MATMUL_DESC_FAST_ACCUM].first) + " " +
                    std::to_string(workspace) + " " +
                    std::to_string(preferred[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES].first));
  if (m == 14) return CUBLAS_STATUS_NOT_SUPPORTED;
  *found = 1;
  results->algo.data[0] = m == 13 ? -2 : (workspace > 0 && a.rows >= 512 && m <= 4 ? m + 1 : 1);
  results->algo.data[1] =
      m == 12 ? CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE : CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  if (m == 12 || doubles::has_fault("always-splits")) results->algo.data[0] = 2;
  results->algo.data[2] = 0;
  if (is_scaled) return CUBLAS_STATUS_SUCCESS;
  const std::map<std::int64_t, int> algorithms{{1, 13}, {2, cutlass}, {5, sliced}};
  results->algo.data[2] = algorithms.contains(m) ? algorithms.at(m) : 66;
  if (set[CUBLASLT_MATMUL_DESC_EPILOGUE].first != CUBLASLT_EPILOGUE_BIAS)
    results->algo.data[1] = CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t which,
                                                    void* value, size_t size, size_t* written) {
  if (size != 4) return CUBLAS_STATUS_INVALID_VALUE;
  // No table lists the customOption 7.
  std::uint64_t answer = doubles::machine().sm_count == 132 ? 7 : 1;
  if (which == CUBLASLT_ALGO_CONFIG_SPLITK_NUM) answer = algorithm->data[0];
  if (which == CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME) answer = algorithm->data[1];
  if (which == CUBLASLT_ALGO_CONFIG_ID) answer = algorithm->data[2];
  if (which == CUBLASLT_ALGO_CONFIG_STAGES_ID) answer = CUBLASLT_MATMUL_STAGES_64x3;
  std::memcpy(value, &answer, size);
  *written = size;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                              const void* /*alpha*/, const void* weight,
                              cublasLtMatrixLayout_t weight_layout, const void* input,
                              cublasLtMatrixLayout_t input_layout, const void* /*beta*/,
                              const void* /*c*/, cublasLtMatrixLayout_t /*c_layout*/, void* out,
                              cublasLtMatrixLayout_t out_layout,
                              const cublasLtMatmulAlgo_t* algorithm, void* workspace,
                              size_t workspace_bytes, cudaStream_t /*stream*/) {
  auto& set = behind<Attributes>(description);
  const Layout& a = behind<Layout>(input_layout);
  const Layout& b = behind<Layout>(weight_layout);
  const auto [out_format, out_bytes] = name_and_bytes(behind<Layout>(out_layout).type);
  if (!doubles::is_on_device(out, a.columns * b.columns * out_bytes) ||
      (workspace_bytes > 0 && !doubles::is_on_device(workspace, workspace_bytes))) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const auto line = [](const void* data, const Layout& layout, std::int64_t index) {
    const int bytes = name_and_bytes(layout.type).second;
    model::Codes codes(layout.rows);
    for (std::int64_t k = 0; k < layout.rows; ++k)
      std::memcpy(&codes[k], static_cast<const char*>(data) + (index * layout.rows + k) * bytes,
                  bytes);
    return codes;
  };
  const bool is_ada = doubles::machine().capability == 89;
  const model::Unit unit = model::unit_of(is_ada ? "ada" : "hopper", name_and_bytes(a.type).first,
                                          name_and_bytes(b.type).first);
  const int chunk =
      unit.term_bits == 13 && set[CUBLASLT_MATMUL_DESC_FAST_ACCUM].first == 0 ? 128 : 0;
  auto splits = static_cast<int>(algorithm->data[0]);
  if (doubles::has_fault("splits-otherwise") && splits == 3) splits = 4;
  for (std::int64_t i = 0; i < a.columns * b.columns; ++i) {
    if (name_and_bytes(a.type).second == 2) {
      const auto [scheme, id] = std::pair(algorithm->data[1], algorithm->data[2]);
      const bool is_narrow = id == cutlass && scheme == CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE;
      const char* order = id == cutlass ? "remainder-first" : "plain";
      std::uint32_t sum =
          model::merged(unit, line(input, a, i / b.columns), line(weight, b, i % b.columns), splits,
                        is_narrow ? "narrow" : "wide", id == sliced ? "sliced" : order, out_format);
      const std::uint64_t address = set[CUBLASLT_MATMUL_DESC_BIAS_POINTER].first;
      if (const auto* bias = std::bit_cast<const std::uint16_t*>(address))
        sum =
            model::multiply_add(sum, scale_at({}), model::widened(bias[i % b.columns], out_format));
      const std::uint32_t code = model::cast(sum, out_format);
      std::memcpy(static_cast<char*>(out) + i * out_bytes, &code, out_bytes);
      continue;
    }
    const std::uint32_t sum = model::accumulate(
        unit, line(input, a, i / b.columns), line(weight, b, i % b.columns), chunk, splits,
        splits == 1 ? "none" : (is_ada ? "pairwise" : "contiguous"));
    const std::uint32_t code = model::epilogue(
        sum, scale_at(set[CUBLASLT_MATMUL_DESC_B_SCALE_POINTER]),
        scale_at(set[CUBLASLT_MATMUL_DESC_A_SCALE_POINTER]), scale_at({}), out_format);
    std::memcpy(static_cast<char*>(out) + i * out_bytes, &code, out_bytes);
  }
  return CUBLAS_STATUS_SUCCESS;
}
// NOLINTEND(readability-identifier-naming)
