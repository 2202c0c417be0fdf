#pragma once

// Internal: what all calls to NVIDIA's libraries share. Their C functions are the module's one seam: the tests link a
// double that defines the same symbols.

#include <cuda.h>

#include <cstddef>
#include <memory>
#include <string_view>
#include <type_traits>

namespace weft::cuda {

// Throws "cannot `action`" with the driver's reason.
void check(CUresult result, std::string_view action);

// Owns a library's handle. Destroying ignores errors: the driver may have shut down already.
template <auto destroy>
struct Destroyer {
  void operator()(auto* handle) const { destroy(handle); }
};
template <class Handle, auto destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<destroy>>;

using OwnedEvent = Owned<CUevent, cuEventDestroy>;

// A new event after the work that is now in `stream`.
OwnedEvent record_event(CUstream stream);
void wait_in_stream(CUstream stream, CUevent event);

// Page-locked host memory that kernels can address too. It is never freed.
std::byte* allocate_pinned(size_t bytes);

inline CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

// The largest power of two up to 16 that divides the address.
inline size_t alignment_of(const void* pointer) {
  const CUdeviceptr bits = device_address(pointer) | 16U;
  return bits & (~bits + 1);
}

}  // namespace weft::cuda
