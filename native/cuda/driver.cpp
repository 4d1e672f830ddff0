#include "cuda/driver.h"

#include <fmt/format.h>

#include <array>

#include "numerics/matrices.h"
#include "support/strings.h"

namespace mmaemu::cuda {
namespace {

constexpr int oldest_driver = 12000;

struct PresentGpus {
  PresentGpus() {
    int count = 0;
    driver().check(driver().cuDeviceGetCount(&count), "count the GPUs");
    if (count == 0) throw NoGpuError("the NVIDIA driver has no GPU");
    for (int ordinal = 0; ordinal < count; ++ordinal)
      all.push_back(std::make_unique<PresentGpu>(ordinal));
  }

  std::vector<std::unique_ptr<PresentGpu>> all;
};

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

std::string cuda_version_text(int version) {
  return fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

DriverStart::DriverStart() {
  has_happened = true;
  switch (const CUresult result = cuInit(0)) {
    case CUDA_SUCCESS:
      break;
    case CUDA_ERROR_STUB_LIBRARY:
      throw NoGpuError("libcuda is the toolkit's stub, and no driver");
    case CUDA_ERROR_NO_DEVICE:
      throw NoGpuError("the NVIDIA driver finds no GPU, or CUDA_VISIBLE_DEVICES hides them");
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE:
      throw BackendUnavailableError(
          "libcuda and the driver in the kernel are of different versions, as after an update with "
          "no restart");
    default:
      throw BackendUnavailableError(fmt::format("the NVIDIA driver does not start: cuInit gives {}",
                                                static_cast<int>(result)));
  }
  if (version < oldest_driver) {
    throw BackendUnavailableError(
        fmt::format("the NVIDIA driver is for CUDA {}, and {} or later is needed",
                    cuda_version_text(version), cuda_version_text(oldest_driver)));
  }
}

void Driver::check(CUresult result, std::string_view action) const {
  if (result == CUDA_SUCCESS) return;
  const char* text = nullptr;
  cuGetErrorString(result, &text);
  throw BackendUnavailableError(fmt::format("CUDA cannot {}: {} (error {})", action,
                                            text != nullptr ? text : "unknown",
                                            static_cast<int>(result)));
}

std::vector<std::string> versioned_files(std::string_view stem) {
  std::vector<std::string> files{fmt::format("{}.so.13", stem), fmt::format("{}.so.12", stem)};
  try {
    // What CUDA 13 makes, a driver for 12 cannot run.
    if (loaded<DriverLibrary>().version / 1000 == 12) files.erase(files.begin());
  } catch (const BackendUnavailableError&) {
    return files;  // NVRTC works without a driver.
  }
  return files;
}

PresentGpu::PresentGpu(int place) : ordinal(place) {
  const Driver& cuda = driver();
  const auto ask = [&](CUresult result) {
    cuda.check(result, fmt::format("describe GPU {}", ordinal));
  };
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    ask(cuda.cuDeviceGetAttribute(&value, which, device));
    return value;
  };
  ask(cuda.cuDeviceGet(&device, ordinal));
  std::array<char, 256> text{};
  ask(cuda.cuDeviceGetName(text.data(), text.size() - 1, device));
  facts.name = text.data();
  ask(cuda.cuDeviceGetPCIBusId(text.data(), text.size() - 1, device));
  facts.pci_address = detail::lowercase(text.data());
  CUuuid uuid;
  ask(cuda.cuDeviceGetUuid_v2(&uuid, device));
  for (int i = 0; i < 16; ++i) {
    const bool starts_group = i >= 4 && i <= 10 && i % 2 == 0;
    facts.uuid +=
        fmt::format("{}{:02x}", starts_group ? "-" : "", static_cast<unsigned char>(uuid.bytes[i]));
  }
  std::size_t bytes = 0;
  ask(cuda.cuDeviceTotalMem(&bytes, device));
  facts.memory_bytes = static_cast<std::int64_t>(bytes);
  facts.capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  facts.sm_count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  facts.shared_per_block = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  facts.shared_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  facts.has_watchdog = attribute(CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT) != 0;
  facts.largest_cluster = attribute(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) != 0 ? 0 : 1;
}

int PresentGpu::count() { return static_cast<int>(loaded<PresentGpus>().all.size()); }

const PresentGpu& PresentGpu::at(int ordinal) {
  if (ordinal >= 0 && ordinal < count()) return *loaded<PresentGpus>().all[ordinal];
  throw InvalidArgumentError(
      fmt::format("there is no GPU {}: there are {}, counted from 0", ordinal, count()));
}

CUcontext PresentGpu::context() const {
  const std::scoped_lock lock(mutex_);
  if (context_ == nullptr)
    driver().check(driver().cuDevicePrimaryCtxRetain(&context_, device), "open " + facts.name);
  return context_;
}

OnGpu::OnGpu(CUcontext context) { driver_.check(driver_.cuCtxPushCurrent(context), "use the GPU"); }

OnGpu::~OnGpu() {
  CUcontext left = nullptr;
  driver_.cuCtxPopCurrent(&left);
}

std::shared_ptr<std::byte> allocate_on_gpu(std::size_t bytes) {
  if (bytes == 0) return nullptr;
  CUdeviceptr address = 0;
  driver().check(driver().cuMemAlloc(&address, bytes), fmt::format("allocate {} bytes", bytes));
  // NOLINTNEXTLINE(performance-no-int-to-ptr): device addresses are the process's too
  return {reinterpret_cast<std::byte*>(address),
          [free = driver().cuMemFree](std::byte* data) { free(address_of(data)); }};
}

std::shared_ptr<std::byte> copy_to_gpu(const void* from, std::size_t bytes) {
  auto copy = allocate_on_gpu(bytes);
  if (bytes > 0)
    driver().check(driver().cuMemcpyHtoD(address_of(copy.get()), from, bytes), "copy to the GPU");
  return copy;
}

void copy_from_gpu(void* to, const void* from, std::size_t bytes) {
  if (bytes > 0)
    driver().check(driver().cuMemcpyDtoH(to, address_of(from), bytes),
                   "finish the work on the GPU");
}

Matrix copy_to_gpu(const Matrix& matrix, bool may_be_column_major) {
  const auto is_row_major = [](const Matrix& each) {
    return each.column_stride == 1 && each.row_stride == each.columns;
  };
  Matrix copy = matrix;
  if (!is_row_major(matrix) && !(may_be_column_major && is_row_major(matrix.transposed()))) {
    copy = detail::build_matrix(
        matrix.format, matrix.rows, matrix.columns,
        [&](std::int64_t row, std::int64_t column) { return matrix.code(row, column); });
  }
  copy.owner = copy_to_gpu(copy.data,
                           detail::checked_bytes(copy.rows, copy.columns, info(copy.format).bytes));
  copy.data = copy.owner.get();
  return copy;
}

void wait_for_gpu() {
  driver().check(driver().cuStreamSynchronize(nullptr), "finish the work on the GPU");
}

}  // namespace mmaemu::cuda
