#include "weft/kernels/cuda/gpu.h"

#include <algorithm>
#include <array>
#include <limits>

#include "weft/tensor/text.h"

namespace weft::cuda {
namespace {

constexpr int oldest_architecture = 75;  // That CUDA 13 compiles for.

int attribute_of(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  check(cuDeviceGetAttribute(&value, attribute, device), "query the GPU");
  return value;
}

CUdevice handle_of(int index) {
  const int count = gpu_count();
  if (index < 0 || index >= count) fail("there is no GPU {}: the driver sees {}", Device::cuda(index), count);
  CUdevice device = 0;
  check(cuDeviceGet(&device, index), "open the GPU");
  return device;
}

// It keeps freed memory for reuse, where the default pool would return it at each wait.
CUmemoryPool make_pool(int index) {
  CUmemPoolProps properties{};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = index;
  CUmemoryPool pool = nullptr;
  check(cuMemPoolCreate(&pool, &properties), "create a memory pool");
  cuuint64_t keep = std::numeric_limits<cuuint64_t>::max();
  check(cuMemPoolSetAttribute(pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep), "configure the memory pool");
  return pool;
}

}  // namespace

int gpu_count() {
  const CUresult started = cuInit(0);
  if (started == CUDA_ERROR_NO_DEVICE) fail("the NVIDIA driver sees no GPU");
  if (started == CUDA_ERROR_STUB_LIBRARY) fail("no NVIDIA driver is installed (libcuda.so.1 is the toolkit's stub)");
  check(started, "start the NVIDIA driver");
  int version = 0;
  check(cuDriverGetVersion(&version), "query the NVIDIA driver");
  if (version / 1000 < CUDA_VERSION / 1000) {
    fail("the NVIDIA driver supports CUDA {}.{}, but CUDA {} is needed", version / 1000, version % 1000 / 10,
         CUDA_VERSION / 1000);
  }
  int count = 0;
  check(cuDeviceGetCount(&count), "count the GPUs");
  return count;
}

Properties properties_of(int index) {
  const CUdevice device = handle_of(index);
  std::array<char, 256> name{};
  check(cuDeviceGetName(name.data(), static_cast<int>(name.size()), device), "query the GPU");
  Properties result{.name = name.data(),
                    .architecture = 10 * attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                                    attribute_of(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
                    .multiprocessors = attribute_of(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
  check(cuDeviceTotalMem(&result.memory_bytes, device), "query the GPU");
  if (result.architecture < oldest_architecture) {
    result.problem = text("{} is older than compute capability 7.5", result.name);
  } else if (attribute_of(device, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) {
    result.problem = text("{} has no stream-ordered memory pools", result.name);
  }
  return result;
}

Gpu& Gpu::at(int index) {
  static std::mutex mutex;
  static auto& gpus = *new std::map<int, Gpu*>;
  const std::lock_guard lock(mutex);
  if (!gpus.contains(index)) gpus.emplace(index, new Gpu(index));
  return *gpus.at(index);
}

Gpu::Gpu(int index) : index_(index), properties_(properties_of(index)) {
  if (!properties_.problem.empty()) throw Error(properties_.problem);
  check(cuDevicePrimaryCtxRetain(&context_, handle_of(index)), "create a context on the GPU");
  const Scope scope(*this);
  stream_ = make_stream();
  pool_ = make_pool(index);
}

Gpu::Scope::~Scope() {
  CUcontext popped = nullptr;
  if (is_pushed_) cuCtxPopCurrent(&popped);
}

CUstream Gpu::make_stream() {
  CUstream stream = nullptr;
  check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  return stream;
}

void Gpu::drain() const {
  const Scope scope(*this);
  cuStreamSynchronize(stream_);
}

std::shared_ptr<std::byte> Gpu::allocate(size_t bytes) {
  const Scope scope(*this);
  CUdeviceptr address = 0;
  const CUresult result = bytes > properties_.memory_bytes
                              ? CUDA_ERROR_OUT_OF_MEMORY
                              : cuMemAllocFromPoolAsync(&address, std::max<size_t>(bytes, 1), pool_, stream_);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    fail("out of memory on {}: asked for {} bytes while holding {} of its {}", device(), bytes, bytes_held_.load(),
         properties_.memory_bytes);
  }
  check(result, "allocate on the GPU");
  bytes_held_ += bytes;
  const auto release = [this, bytes](std::byte* memory) {
    const Scope release_scope(*this);
    cuMemFreeAsync(device_address(memory), stream_);
    bytes_held_ -= bytes;
  };
  return {reinterpret_cast<std::byte*>(address), release};
}

}  // namespace weft::cuda
