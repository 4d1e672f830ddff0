// The CUDA driver, and the GPUs that it has. Failures are BackendUnavailableErrors.
#pragma once

#include <cuda.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cuda/shared_library.h"
#include "mmaemu/probe.h"

namespace mmaemu::cuda {

/// What any driver has, so that an old one can say how old it is. Loading it does not start CUDA.
struct DriverLibrary {
  DriverLibrary() { cuDriverGetVersion(&version); }

  SharedLibrary library{"the NVIDIA driver", "MMAEMU_LIBCUDA_PATH", {"libcuda.so.1"}};
  MMAEMU_IMPORT(cuInit);
  MMAEMU_IMPORT(cuDriverGetVersion);
  int version = 0;  ///< 12080 for CUDA 12.8
};

/// A child that is forked after this cannot use CUDA.
struct DriverStart : DriverLibrary {
  DriverStart();

  static inline std::atomic<bool> has_happened = false;
};

struct Driver : DriverStart {
  /// `action` completes "cannot ...".
  void check(CUresult result, std::string_view action) const;

  MMAEMU_IMPORT(cuGetErrorString);
  MMAEMU_IMPORT(cuDeviceGetCount);
  MMAEMU_IMPORT(cuDeviceGet);
  MMAEMU_IMPORT(cuDeviceGetName);
  MMAEMU_IMPORT(cuDeviceGetUuid_v2);
  MMAEMU_IMPORT(cuDeviceGetPCIBusId);
  MMAEMU_IMPORT(cuDeviceTotalMem);
  MMAEMU_IMPORT(cuDeviceGetAttribute);
  MMAEMU_IMPORT(cuDeviceCanAccessPeer);
  MMAEMU_IMPORT(cuDeviceGetP2PAttribute);
  MMAEMU_IMPORT(cuDevicePrimaryCtxRetain);
  MMAEMU_IMPORT(cuDevicePrimaryCtxRelease);
  MMAEMU_IMPORT(cuCtxPushCurrent);
  MMAEMU_IMPORT(cuCtxPopCurrent);
  MMAEMU_IMPORT(cuCtxEnablePeerAccess);
  MMAEMU_IMPORT(cuStreamSynchronize);
  MMAEMU_IMPORT(cuMemAlloc);
  MMAEMU_IMPORT(cuMemFree);
  MMAEMU_IMPORT(cuMemcpyHtoD);
  MMAEMU_IMPORT(cuMemcpyDtoH);
  MMAEMU_IMPORT(cuModuleLoadData);
  MMAEMU_IMPORT(cuModuleUnload);
  MMAEMU_IMPORT(cuModuleGetFunction);
  MMAEMU_IMPORT(cuFuncSetAttribute);
  MMAEMU_IMPORT(cuLaunchKernel);
  MMAEMU_IMPORT(cuOccupancyMaxPotentialClusterSize);
};

inline const Driver& driver() { return loaded<Driver>(); }

/// "12.8", from 12080
std::string cuda_version_text(int version);

/// A library's files for CUDA 12 and 13, with that of the driver's version first.
std::vector<std::string> versioned_files(std::string_view stem);

class PresentGpu {
 public:
  explicit PresentGpu(int place);

  /// Throws NoGpuError if there is none.
  static int count();
  static const PresentGpu& at(int ordinal);

  /// The primary context, which is kept from its first use on.
  [[nodiscard]] CUcontext context() const;

  int ordinal;
  CUdevice device = 0;
  GpuReport facts;  ///< those that need no context and no NVML

 private:
  mutable std::mutex mutex_;
  mutable CUcontext context_ = nullptr;
};

/// Makes a GPU's primary context the thread's, and then the one that it had.
class OnGpu {
 public:
  explicit OnGpu(CUcontext context);
  explicit OnGpu(const PresentGpu& gpu) : OnGpu(gpu.context()) {}
  ~OnGpu();
  OnGpu(const OnGpu&) = delete;
  OnGpu& operator=(const OnGpu&) = delete;

 private:
  const Driver& driver_ = driver();
};

/// Memory of the present context, which must outlive it. Null for no bytes.
std::shared_ptr<std::byte> allocate_on_gpu(std::size_t bytes);
std::shared_ptr<std::byte> copy_to_gpu(const void* from, std::size_t bytes);
/// After the default stream's work.
void copy_from_gpu(void* to, const void* from, std::size_t bytes);
/// The copy is column-major if the matrix is and `may_be_column_major`, and otherwise row-major.
Matrix copy_to_gpu(const Matrix& matrix, bool may_be_column_major = true);
void wait_for_gpu();

}  // namespace mmaemu::cuda
