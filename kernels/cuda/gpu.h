#pragma once

// Internal: one GPU, with its context, its compute stream and its memory.

#include <atomic>
#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <typeindex>

#include "weft/kernels/cuda/api.h"
#include "weft/tensor/device.h"

namespace weft::cuda {

struct Properties {
  std::string name;
  int architecture = 0;  // 90 for compute capability 9.0.
  int multiprocessors = 0;
  size_t memory_bytes = 0;
  std::string problem;  // Why it cannot be used; empty if it can.
};

// A driver that is too old, or that finds no GPU, is an error. Neither of these makes a context.
int gpu_count();
Properties properties_of(int index);

class Gpu {
 public:
  // A GPU that cannot be used is an error. Each lives until the process ends.
  static Gpu& at(int index);

  // Makes the GPU's primary context, the one that CUDA's runtime uses too, current on this thread for a while.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu) : is_pushed_(cuCtxPushCurrent(gpu.context_) == CUDA_SUCCESS) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    bool is_pushed_;
  };

  Device device() const { return Device::cuda(index_); }
  const Properties& properties() const { return properties_; }

  // All computing, allocating and freeing is ordered by this one stream.
  CUstream stream() const { return stream_; }
  static CUstream make_stream();
  // Blocks until the stream is idle, so that something its work uses can be destroyed. Errors are left for a wait.
  void drain() const;

  std::shared_ptr<std::byte> allocate(size_t bytes);

  // Held while making or queuing kernels, and so while using the libraries' handles and the caches.
  std::recursive_mutex& mutex() { return mutex_; }

  // This GPU's one T, made as `T(gpu)` on first use.
  template <class T>
  T& part() {
    const std::lock_guard lock(parts_mutex_);
    void*& entry = parts_[typeid(T)];
    if (entry == nullptr) {
      const Scope scope(*this);
      entry = new T(*this);
    }
    return *static_cast<T*>(entry);
  }

 private:
  explicit Gpu(int index);

  int index_;
  Properties properties_;
  CUcontext context_ = nullptr;
  CUstream stream_ = nullptr;
  CUmemoryPool pool_ = nullptr;
  std::atomic<size_t> bytes_held_ = 0;
  std::recursive_mutex mutex_;
  std::recursive_mutex parts_mutex_;
  std::map<std::type_index, void*> parts_;
};

}  // namespace weft::cuda
