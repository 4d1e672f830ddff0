// The driver's double. It refuses what the driver would, and runs kernels on the shim.
#include <cuda.h>
#include <unistd.h>

#include <cstring>
#include <list>
#include <mutex>
#include <vector>

#include "cuda/kernels/arguments.h"
#include "cuda/machine.h"
#include "cuda/shim.h"

using namespace doubles;

// NOLINTBEGIN(readability-identifier-naming, performance-no-int-to-ptr): the names are CUDA's
struct CUctx_st {
  int device;
};
struct CUfunc_st {
  std::string source;
  int device;
  int shared_limit = 48 << 10;
  bool has_large_clusters = false;
};

namespace {

std::recursive_mutex device_mutex;
/// Each one's size and GPU.
std::map<const char*, std::pair<std::size_t, int>, std::greater<>> allocations;
std::list<CUfunc_st> functions;
thread_local std::vector<CUcontext> contexts;

CUresult require(bool condition) { return condition ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE; }

template <class Value>
CUresult answer(Value* out, Value value) {
  *out = value;
  return CUDA_SUCCESS;
}

using mmaemu::kernels::Arguments, mmaemu::kernels::Slot;

/// Of the first member.
bool has_device_pointers(const Arguments& gemm) {
  const auto& first = gemm.series[0];
  for (int slot = 0; slot < Slot::count && gemm.walk.k != 0; ++slot) {
    if (gemm.has(static_cast<Slot::Name>(slot)) && !is_on_device(first.data[slot], 1)) return false;
  }
  return is_on_device(first.data[Slot::out], 1UL * first.rows * gemm.columns * gemm.epilogue.bytes);
}

}  // namespace

int doubles::current_gpu() { return contexts.empty() ? -1 : contexts.back()->device; }

bool doubles::is_on_device(const void* start, std::size_t bytes) {
  const std::scoped_lock lock(device_mutex);
  const char* first = static_cast<const char*>(start);
  const auto found = allocations.lower_bound(first);
  return found != allocations.end() && found->second.second == current_gpu() &&
         first + bytes <= found->first + found->second.first;
}

CUresult cuInit(unsigned /*flags*/) {
  log_call("init");
  if (has_fault("stub")) return CUDA_ERROR_STUB_LIBRARY;
  if (has_fault("no-device")) return CUDA_ERROR_NO_DEVICE;
  return has_fault("mismatch") ? CUDA_ERROR_SYSTEM_DRIVER_MISMATCH : CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
  return answer(version, has_fault("old-driver") ? 11080 : 12080);
}
CUresult cuGetErrorString(CUresult error, const char** text) {
  return answer(text, error == CUDA_ERROR_OUT_OF_MEMORY ? +"out of memory" : +"invalid argument");
}
CUresult cuDeviceGetCount(int* count) { return answer(count, machine().gpus); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) { return answer(device, ordinal); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice /*device*/) {
  return answer(bytes, size_t{machine().is_mig ? 10U : 80U} << 30);
}
CUresult cuDeviceGetName(char* name, int size, CUdevice device) {
  return require(std::snprintf(name, size, "%s", machine(device).name) < size);
}
CUresult cuDeviceGetPCIBusId(char* id, int size, CUdevice device) {
  return require(std::snprintf(id, size, "0000:%02X:00.0", pci_bus(device)) < size);
}

CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) {
  std::memset(uuid->bytes, machine().sm_count, sizeof uuid->bytes);
  uuid->bytes[15] = static_cast<char>(device);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute which, CUdevice device) {
  const Machine& gpu = machine(device);
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_KERNEL_EXEC_TIMEOUT:
      return answer(value, gpu.has_watchdog ? 1 : 0);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return answer(value, gpu.capability / 10);
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return answer(value, gpu.capability % 10);
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return answer(value, gpu.sm_count);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return answer(value, gpu.shared_kib << 10);
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return answer(value, (gpu.shared_kib + 1) << 10);
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
      return answer(value, gpu.capability >= 90 ? 1 : 0);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

/// Over PCIe, all but from the last GPU to the first.
CUresult cuDeviceCanAccessPeer(int* can, CUdevice from, CUdevice to) {
  return answer(can, from != to && (machine().has_nvswitch || from != 3 || to != 0) ? 1 : 0);
}

CUresult cuDeviceGetP2PAttribute(int* value, CUdevice_P2PAttribute which, CUdevice from,
                                 CUdevice to) {
  *value = machine().has_nvswitch ? 1 : 0;
  return require(which == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED && from != to);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  static std::map<int, CUctx_st> primaries;
  const std::scoped_lock lock(device_mutex);
  log_call("context " + std::to_string(device));
  return answer(context, &(primaries[device] = {device}));
}

CUresult cuDevicePrimaryCtxRelease(CUdevice /*device*/) {
  log_call("release");
  return CUDA_SUCCESS;
}
CUresult cuModuleUnload(CUmodule /*module*/) { return require(!contexts.empty()); }

CUresult cuCtxPushCurrent(CUcontext context) {
  return require(contexts.emplace_back(context) != nullptr);
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  *context = contexts.back();
  contexts.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned /*flags*/) {
  return require(contexts.back() != peer);
}

CUresult cuStreamSynchronize(CUstream /*stream*/) {
  log_call("wait");
  return require(!contexts.empty());
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  const std::scoped_lock lock(device_mutex);
  log_call("allocate");
  if (has_fault("full") || (has_fault("nearly-full") && bytes > 50'000))
    return CUDA_ERROR_OUT_OF_MEMORY;
  if (bytes == 0 || contexts.empty()) return CUDA_ERROR_INVALID_VALUE;
  char* memory = new char[bytes];
  std::memset(memory, 0xDD, bytes);
  allocations[memory] = {bytes, current_gpu()};
  return answer(address, reinterpret_cast<CUdeviceptr>(memory));
}

CUresult cuMemFree(CUdeviceptr address) {
  const std::scoped_lock lock(device_mutex);
  log_call("free");
  const char* memory = reinterpret_cast<const char*>(address);
  if (contexts.empty() || allocations.erase(memory) == 0) std::abort();
  delete[] memory;
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  if (!is_on_device(reinterpret_cast<void*>(to), bytes)) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(reinterpret_cast<void*>(to), from, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) {
  log_call("wait");
  if (!is_on_device(reinterpret_cast<void*>(from), bytes)) return CUDA_ERROR_INVALID_VALUE;
  std::memcpy(to, reinterpret_cast<void*>(from), bytes);
  return CUDA_SUCCESS;
}

/// The image is what NVRTC's double made: the architecture, and the source.
CUresult cuModuleLoadData(CUmodule* module, const void* image) {
  const std::scoped_lock lock(device_mutex);
  const std::string text = static_cast<const char*>(image);
  const bool suits =
      text.starts_with("compute_") ||
      text.starts_with("sm_" + std::to_string(machine(current_gpu()).capability) + "\n");
  if (contexts.empty() || !suits || shim::find_kernel(text) == nullptr)
    return CUDA_ERROR_INVALID_IMAGE;
  return answer(
      module, reinterpret_cast<CUmodule>(&functions.emplace_back(CUfunc_st{text, current_gpu()})));
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  *function = reinterpret_cast<CUfunction>(module);
  return require((*function)->source.find(std::string(" ") + name + "(") != std::string::npos);
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute which, int value) {
  const std::scoped_lock lock(device_mutex);
  if (which == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED)
    return answer(&function->has_large_clusters, value != 0);
  function->shared_limit = value;
  return require(which == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
                 value <= machine(function->device).shared_kib << 10);
}

CUresult cuOccupancyMaxPotentialClusterSize(int* size, CUfunction function,
                                            const CUlaunchConfig* /*launch*/) {
  return answer(size, function->has_large_clusters && machine().capability == 90 ? 16 : 8);
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned /*y*/, unsigned /*z*/,
                        unsigned threads, unsigned /*y*/, unsigned /*z*/, unsigned shared_bytes,
                        CUstream stream, void** parameters, void** /*extra*/) {
  const std::scoped_lock lock(device_mutex);
  const std::string& source = function->source;
  const std::size_t call = source.rfind("  ") + 2;
  const std::string name = source.substr(call, source.find('(', call) - call);
  log_call("launch " + name + " in " + std::to_string(blocks) + " blocks on stream " +
           std::to_string(reinterpret_cast<std::uintptr_t>(stream)));
  auto* gemm = name == "count" ? nullptr : static_cast<Arguments*>(parameters[0]);
  if (function->device != current_gpu() || blocks == 0 ||
      static_cast<int>(shared_bytes) > function->shared_limit ||
      (gemm && !has_device_pointers(*gemm))) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (has_fault("peer-adds") && !gemm && contexts.size() > 1) {
    // Toward GPU 0, each other GPU has a trouble of its own.
    const int from = contexts.front()->device == 0 ? contexts.back()->device : 0;
    if (from == 1) return CUDA_SUCCESS;
    if (from == 2) pause();
  }
  if (has_fault("peer-adds") && !gemm && contexts.front()->device == 1 &&
      contexts.back()->device == 0)
    usleep(300'000);
  // For a product that would take the shim too long. No gate has so long a K.
  if (has_fault("idle") && gemm && gemm->walk.k > 1000) return CUDA_SUCCESS;
  const shim::KernelFunction kernel = shim::find_kernel(source);
  shim::run_grid(blocks, threads, shared_bytes, [&] { kernel(parameters[0]); });
  if (gemm && has_fault("wrong-bit") && name.starts_with("run_tile<Tiled"))
    gemm->series[0].data[Slot::out][0] ^= 1;
  return CUDA_SUCCESS;
}
// NOLINTEND(readability-identifier-naming, performance-no-int-to-ptr)
