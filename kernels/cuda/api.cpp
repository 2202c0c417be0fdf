#include "weft/kernels/cuda/api.h"

#include "weft/tensor/text.h"

namespace weft::cuda {

void check(CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) return;
  const char* reason = nullptr;
  if (cuGetErrorString(result, &reason) != CUDA_SUCCESS) reason = "unknown error";
  fail("cannot {}: {} (CUDA error {})", action, reason, static_cast<int>(result));
}

OwnedEvent record_event(CUstream stream) {
  CUevent handle = nullptr;
  check(cuEventCreate(&handle, CU_EVENT_DISABLE_TIMING), "create an event");
  OwnedEvent event(handle);
  check(cuEventRecord(handle, stream), "record an event");
  return event;
}

void wait_in_stream(CUstream stream, CUevent event) {
  check(cuStreamWaitEvent(stream, event, CU_EVENT_WAIT_DEFAULT), "order two streams");
}

std::byte* allocate_pinned(size_t bytes) {
  void* memory = nullptr;
  check(cuMemHostAlloc(&memory, bytes, CU_MEMHOSTALLOC_DEVICEMAP), text("allocate {} bytes of pinned memory", bytes));
  return static_cast<std::byte*>(memory);
}

}  // namespace weft::cuda
