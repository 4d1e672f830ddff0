// cuBLASLt, asked and run with torch's descriptors.
#include <cublasLt.h>
#include <fmt/format.h>

#include <chrono>
#include <map>

#include "cuda/driver.h"
#include "cuda/services.h"
#include "numerics/matrices.h"

namespace mmaemu::cuda {
namespace {

struct CublasLt {
  void check(cublasStatus_t status, std::string_view action) const {
    if (status == CUBLAS_STATUS_SUCCESS) return;
    throw BackendUnavailableError(
        fmt::format("cuBLASLt cannot {}: {}", action, cublasLtGetStatusString(status)));
  }

  SharedLibrary library{"cuBLASLt", "MMAEMU_CUBLASLT_PATH", versioned_files("libcublasLt"),
                        "cublas"};
  MMAEMU_IMPORT(cublasLtGetStatusString);
  MMAEMU_IMPORT(cublasLtGetProperty);
  MMAEMU_IMPORT(cublasLtCreate);
  MMAEMU_IMPORT(cublasLtMatmulDescCreate);
  MMAEMU_IMPORT(cublasLtMatmulDescDestroy);
  MMAEMU_IMPORT(cublasLtMatmulDescSetAttribute);
  MMAEMU_IMPORT(cublasLtMatrixLayoutCreate);
  MMAEMU_IMPORT(cublasLtMatrixLayoutDestroy);
  MMAEMU_IMPORT(cublasLtMatmulPreferenceCreate);
  MMAEMU_IMPORT(cublasLtMatmulPreferenceDestroy);
  MMAEMU_IMPORT(cublasLtMatmulPreferenceSetAttribute);
  MMAEMU_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  MMAEMU_IMPORT(cublasLtMatmulAlgoConfigGetAttribute);
  MMAEMU_IMPORT(cublasLtMatmul);
};

/// A GPU's, for the life of the process: the driver may be gone by the time that it ends.
struct Session {
  cublasLtHandle_t handle = nullptr;
  std::shared_ptr<std::byte> one;  ///< a scale of 1 on the device
};

/// Needs that GPU's context. One that failed to open is tried again.
const Session& session_on(int device) {
  static std::mutex mutex;
  static auto* const sessions = new std::map<int, Session>;
  const std::scoped_lock lock(mutex);
  Session& session = (*sessions)[device];
  const float one = 1;
  if (!session.one) session.one = copy_to_gpu(&one, sizeof one);
  if (session.handle == nullptr)
    loaded<CublasLt>().check(loaded<CublasLt>().cublasLtCreate(&session.handle), "start");
  return session;
}

cudaDataType_t data_type(Format format) {
  switch (format) {
    case Format::e4m3:
      return CUDA_R_8F_E4M3;
    case Format::e5m2:
      return CUDA_R_8F_E5M2;
    case Format::fp16:
      return CUDA_R_16F;
    case Format::bf16:
      return CUDA_R_16BF;
    default:
      return CUDA_R_32F;
  }
}

/// cuBLAS is column-major, so the operands trade places: its A is the weight, and its D is N x M.
class Matmul {
 public:
  /// A query does not read the bias, which by default is in 16 bits.
  Matmul(const Shape& shape, const Setting& setting, int alignment, int device,
         const std::optional<Matrix>& bias = {})
      : session_(session_on(device)) {
    const auto [m, n, k] = shape;
    const auto [a, b, out, fast, has_bias] = setting.kind;
    const void* one = session_.one.get();
    cublasLtMatmulDesc_t description = nullptr;
    describe(lt_.cublasLtMatmulDescCreate(&description, CUBLAS_COMPUTE_32F, CUDA_R_32F));
    description_.reset(description, lt_.cublasLtMatmulDescDestroy);
    set(CUBLASLT_MATMUL_DESC_TRANSA, std::int32_t{CUBLAS_OP_T});
    set(CUBLASLT_MATMUL_DESC_TRANSB, std::int32_t{CUBLAS_OP_N});
    if (info(a).bytes == 1) {
      set_scales(one, one);
      set(CUBLASLT_MATMUL_DESC_FAST_ACCUM, static_cast<std::int8_t>(fast));
    }
    Format c = is_fp8(out) ? Format::fp16 : out;
    if (has_bias || bias) {
      const Format format = bias ? bias->format : (is_16_bit(out) ? out : Format::bf16);
      set_bias(bias ? bias->data : one, format);
      if (is_fp8(a)) c = format;
    }
    weight_ = layout(b, k, n);
    input_ = layout(a, k, m);
    c_ = layout(c, n, m);
    d_ = layout(out, n, m);

    cublasLtMatmulPreference_t preference = nullptr;
    describe(lt_.cublasLtMatmulPreferenceCreate(&preference));
    preference_.reset(preference, lt_.cublasLtMatmulPreferenceDestroy);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t which, auto value) {
      describe(lt_.cublasLtMatmulPreferenceSetAttribute(preference, which, &value, sizeof value));
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<std::uint64_t>(setting.workspace));
    for (const auto which :
         {CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
          CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES}) {
      if (alignment > 0) prefer(which, static_cast<std::uint32_t>(alignment));
    }
  }

  template <class Value>
  void set(cublasLtMatmulDescAttributes_t which, Value value) {
    describe(lt_.cublasLtMatmulDescSetAttribute(description_.get(), which,
                                                static_cast<const void*>(&value), sizeof(Value)));
  }

  void set_scales(const void* of_a, const void* of_b) {
    set(CUBLASLT_MATMUL_DESC_A_SCALE_POINTER, of_b);
    set(CUBLASLT_MATMUL_DESC_B_SCALE_POINTER, of_a);
  }

  std::optional<Algorithm> choose() {
    int found = 0;
    const cublasStatus_t status = lt_.cublasLtMatmulAlgoGetHeuristic(
        session_.handle, description_.get(), weight_.get(), input_.get(), c_.get(), d_.get(),
        preference_.get(), 1, &chosen_, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE)
      return std::nullopt;
    lt_.check(status, "choose an algorithm");
    if (found == 0) return std::nullopt;
    const auto read = [&](cublasLtMatmulAlgoConfigAttributes_t which) {
      std::int32_t value = 0;
      std::size_t written = 0;
      lt_.check(lt_.cublasLtMatmulAlgoConfigGetAttribute(&chosen_.algo, which, &value, sizeof value,
                                                         &written),
                "describe its algorithm");
      return value;
    };
    const int splits = read(CUBLASLT_ALGO_CONFIG_SPLITK_NUM);
    return Algorithm{{splits == 0 ? 1 : splits, read(CUBLASLT_ALGO_CONFIG_CUSTOM_OPTION)},
                     read(CUBLASLT_ALGO_CONFIG_ID),
                     read(CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME),
                     read(CUBLASLT_ALGO_CONFIG_TILE_ID),
                     read(CUBLASLT_ALGO_CONFIG_STAGES_ID)};
  }

  /// With the algorithm that choose() found.
  void run(const void* a, const void* b, void* out, std::span<std::byte> workspace) const {
    const float alpha = 1;
    const float beta = 0;
    // C is not read, since beta is 0.
    lt_.check(lt_.cublasLtMatmul(session_.handle, description_.get(), &alpha, b, weight_.get(), a,
                                 input_.get(), &beta, nullptr, c_.get(), out, d_.get(),
                                 &chosen_.algo, workspace.data(), workspace.size(), nullptr),
              "multiply");
  }

 private:
  template <class Handle>
  using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

  void describe(cublasStatus_t status) const { lt_.check(status, "describe the product"); }

  void set_bias(const void* data, Format format) {
    set(CUBLASLT_MATMUL_DESC_EPILOGUE, std::uint32_t{CUBLASLT_EPILOGUE_BIAS});
    set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, data);
    set(CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE, static_cast<std::int32_t>(data_type(format)));
  }

  [[nodiscard]] Owned<cublasLtMatrixLayout_t> layout(Format format, std::int64_t rows,
                                                     std::int64_t columns) const {
    cublasLtMatrixLayout_t made = nullptr;
    describe(lt_.cublasLtMatrixLayoutCreate(&made, data_type(format), rows, columns, rows));
    return {made, lt_.cublasLtMatrixLayoutDestroy};
  }

  const CublasLt& lt_ = loaded<CublasLt>();
  const Session& session_;
  Owned<cublasLtMatmulDesc_t> description_;
  Owned<cublasLtMatrixLayout_t> weight_, input_, c_, d_;
  Owned<cublasLtMatmulPreference_t> preference_;
  cublasLtMatmulHeuristicResult_t chosen_{};
};

void ask_for_row_scales([[maybe_unused]] Matmul& matmul) {
#if CUBLAS_VERSION >= 120900
  for (const auto which : {CUBLASLT_MATMUL_DESC_A_SCALE_MODE, CUBLASLT_MATMUL_DESC_B_SCALE_MODE}) {
    matmul.set(which, std::int32_t{CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F});
  }
#else
  throw BackendUnavailableError("row-wise scales need a build with the headers of cuBLAS 12.9");
#endif
}

}  // namespace

std::string cublaslt_version() {
  const CublasLt& lt = loaded<CublasLt>();
  std::string text;
  for (const libraryPropertyType part : {MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL}) {
    int number = 0;
    lt.check(lt.cublasLtGetProperty(part, &number), "tell its version");
    text += fmt::format("{}{}", text.empty() ? "" : ".", number);
  }
  return text;
}

std::string cublaslt_version_if_any() {
  try {
    return cublaslt_version();
  } catch (const BackendUnavailableError&) {
    return "";
  }
}

Device present_device(int device, bool with_cublaslt) {
  const GpuReport& gpu = PresentGpu::at(device).facts;
  return {gpu.name, gpu.capability, gpu.sm_count, with_cublaslt ? cublaslt_version_if_any() : ""};
}

std::optional<Algorithm> ask_cublaslt(const Shape& shape, const Setting& setting, int alignment,
                                      int device) {
  const OnGpu context(PresentGpu::at(device));
  return Matmul(shape, setting, alignment, device).choose();
}

CublasResult run_cublaslt(const CublasCall& call) {
  const OnGpu context(PresentGpu::at(0));
  const Shape shape{call.a.rows, call.b.rows, call.a.columns};
  const auto bias = call.bias ? std::optional(copy_to_gpu(*call.bias)) : std::nullopt;
  Matmul matmul(shape, call.setting, call.alignment, 0, bias);
  const auto scales_a = copy_to_gpu(call.scales_a.data(), call.scales_a.size() * sizeof(float));
  const auto scales_b = copy_to_gpu(call.scales_b.data(), call.scales_b.size() * sizeof(float));
  if (info(call.a.format).bytes == 1) matmul.set_scales(scales_a.get(), scales_b.get());
  if (call.scales_b.size() > 1) ask_for_row_scales(matmul);
  const std::optional<Algorithm> algorithm = matmul.choose();
  if (!algorithm) {
    throw BackendUnavailableError(fmt::format("cuBLASLt has no algorithm for {} ({})",
                                              to_string(shape), to_string(call.setting)));
  }

  const Matrix a = copy_to_gpu(call.a, false);
  const Matrix b = copy_to_gpu(call.b, false);
  const Format format = call.setting.kind.out;
  const std::size_t bytes = detail::checked_bytes(shape.m, shape.n, info(format).bytes);
  const auto out = allocate_on_gpu(bytes);
  const auto workspace_bytes = static_cast<std::size_t>(call.setting.workspace);
  const auto workspace = allocate_on_gpu(workspace_bytes);
  double best = 0;
  for (int run = 0; run <= call.timed_runs; ++run) {
    const auto start = std::chrono::steady_clock::now();
    matmul.run(a.data, b.data, out.get(), {workspace.get(), workspace_bytes});
    wait_for_gpu();
    const double seconds =
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    if (run == 1 || seconds < best) best = seconds;
  }
  const detail::NewMatrix result = detail::allocate_matrix(format, shape.m, shape.n);
  copy_from_gpu(result.data, out.get(), bytes);
  return {*algorithm, result.matrix, best};
}

}  // namespace mmaemu::cuda
