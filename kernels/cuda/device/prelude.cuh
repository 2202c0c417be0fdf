#pragma once

// What every kernel starts with. It includes no header of the toolkit, which keeps compiling fast and self-contained.

#ifdef __CUDACC_RTC__
#define DEVICE __device__ __forceinline__
#define WEFT_ENTRY(name) \
  extern "C" __global__ void __launch_bounds__(block_size) name(const __grid_constant__ Parameters p) { run(p); }

DEVICE float half_to_float(unsigned short bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

DEVICE unsigned short float_to_half(float value) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}
#endif

#include "scalar.cuh"

constexpr int block_size = 256;
constexpr int warp_size = 32;

template <class Index, class Visit>
DEVICE void for_each_index(int64 count, const Visit& visit) {
  const Index step = Index(gridDim.x) * block_size;
  for (Index i = Index(blockIdx.x) * block_size + Index(threadIdx.x); i < Index(count); i += step) visit(i);
}

// Splits the last coordinate off a row-major position. Unsigned division is the cheaper one.
template <class Index>
DEVICE Index take_coordinate(Index& position, int64 size) {
  const Index rest = Index(Wrapping<Index>(position) / Wrapping<Index>(size));
  const Index coordinate = position - rest * Index(size);
  position = rest;
  return coordinate;
}

// Adjacent elements that one instruction loads or stores.
template <class T, int count>
struct alignas(sizeof(T) * count < 16 ? sizeof(T) * count : 16) Lanes {
  T lane[count];

  DEVICE T& operator[](int i) { return lane[i]; }
  DEVICE const T& operator[](int i) const { return lane[i]; }
};

template <int count, class T>
DEVICE bool is_aligned(const T* address) {
  return uint64(address) % alignof(Lanes<T, count>) == 0;
}

// These two take any address of an element.
template <int count, class T>
DEVICE Lanes<T, count> load_lanes(const T* address) {
  if (is_aligned<count>(address)) return *reinterpret_cast<const Lanes<T, count>*>(address);
  Lanes<T, count> values;
  for (int i = 0; i < count; ++i) values[i] = address[i];
  return values;
}

template <int count, class T>
DEVICE void store_lanes(T* address, const Lanes<T, count>& values) {
  if (is_aligned<count>(address)) {
    *reinterpret_cast<Lanes<T, count>*>(address) = values;
  } else {
    for (int i = 0; i < count; ++i) address[i] = values[i];
  }
}

template <class T>
DEVICE T shuffle_xor(T value, int mask) {
  using Carrier = Either<(sizeof(T) < 4), int32, T>;
  return T(__shfl_xor_sync(~0U, Carrier(value), mask));
}

// Combines a value from each thread of a team, in a fixed order, and gives all of them the result. A team is `size`
// threads that lie `spacing` apart, both powers of two. The whole block must call this.
template <class Reducer, class T>
DEVICE T team_reduce(T value, int size, int spacing = 1) {
  const int end = size * spacing;
  int mask = spacing;
  for (; mask < end && mask < warp_size; mask *= 2) value = Reducer::combine(value, shuffle_xor(value, mask));
  if (mask >= end) return value;

  __shared__ T values[block_size];
  values[threadIdx.x] = value;
  __syncthreads();
  const int first = threadIdx.x & ~(end - mask);
  value = values[first];
  for (int offset = mask; offset < end; offset += mask) value = Reducer::combine(value, values[first + offset]);
  __syncthreads();
  return value;
}

// The first index out of range that a run met.
struct Fault {
  uint64 subject;  // 0 for none.
  int64 index;
  int64 limit;
  int64 has_arrived;
};

struct IndexCheck {
  Fault* fault;
  uint64 subject;

  // Whether `index` is in [0, limit). If not, the run fails at its wait.
  DEVICE bool operator()(int64 index, int64 limit) const {
    if (index >= 0 && index < limit) return true;
    if (atomicCAS(&fault->subject, uint64(0), subject) == 0) {
      fault->index = index;
      fault->limit = limit;
    }
    return false;
  }
};
