#pragma once

// Internal: where a Parameter or Constant keeps its value. Safe to use from several threads.

#include <atomic>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "weft/graph/initializer.h"
#include "weft/graph/variable.h"

namespace weft {

class Slot {
 public:
  Slot(Type type, Initializer initializer, uint64_t seed);
  explicit Slot(const Tensor& value);

  const Initializer& initializer() const { return initializer_; }
  uint64_t seed() const { return seed_; }
  bool is_initialized() const;
  // Grows whenever the value changes or moves.
  uint64_t version() const { return version_; }

  // Dense and read-only: on the device where the value lives, or on `device`, through a copy kept until it changes.
  Tensor read();
  Tensor read(Device device);
  // Moves the value to `device` for the caller to change in place. Whoever still holds the old value keeps it.
  Tensor write(Device device);
  void assign(const Tensor& value);

 private:
  Tensor& initialized(Device device);

  Type type_;
  Initializer initializer_;
  uint64_t seed_ = 0;
  mutable std::mutex mutex_;
  std::optional<Tensor> value_;
  std::vector<Tensor> mirrors_;
  std::atomic<uint64_t> version_ = 1;
};

}  // namespace weft
