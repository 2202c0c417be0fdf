#pragma once

// Internal: what the runtime asks of a device.

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weft/graph/node.h"
#include "weft/graph/passes/graph.h"
#include "weft/graph/symbol.h"
#include "weft/tensor/tensor.h"

namespace weft {

// A node with its sizes bound. Inputs are dense unless `Backend::reads_strided` allows otherwise, and outputs are
// dense except for those of `fused` that are not reduced. Inputs may be empty, but some output never is. Addresses are
// aligned to their element only, and an output of `fused` may be the very memory of an input of the same layout.
struct Signature {
  const Node& node;
  const Bindings& bindings;
  std::vector<Layout> inputs;
  std::vector<Layout> outputs;
};

// The addresses of first elements, on the device.
struct Arguments {
  std::byte* const* inputs = nullptr;
  std::byte* const* outputs = nullptr;
  std::byte* scratch = nullptr;  // `Kernel::scratch_bytes()` of them, aligned to 256.

  template <class T>
  const T* input(size_t index) const {
    return reinterpret_cast<const T*>(inputs[index]);
  }
  template <class T>
  T* output(size_t index = 0) const {
    return reinterpret_cast<T*>(outputs[index]);
  }
};

// The code for one Signature. It belongs to the Context that made it.
class Kernel {
 public:
  virtual ~Kernel() = default;
  // Says which implementation this is, for plans and profiles.
  virtual std::string name() const = 0;
  virtual size_t scratch_bytes() const { return 0; }
  // Queues the work, or does it.
  virtual void run(const Arguments& arguments) = 0;
};

struct Launch {
  Kernel* kernel = nullptr;
  const Node* node = nullptr;  // For errors; it also gives the counts of the arguments.
  Arguments arguments;
};

// One executor's share of a device: its threads or streams, and its caches. Used by one thread at a time.
class Context {
 public:
  virtual ~Context() = default;

  virtual std::unique_ptr<Kernel> make_kernel(const Signature& signature) = 0;

  // Runs the launches in order, after earlier work of the device's Driver and before later work. An error names the
  // node, and is thrown here or by the next wait.
  virtual void run(std::span<const Launch> launches) = 0;

  // Calls `work(0)` to `work(count - 1)`, each on one of its threads if it has several. They must not throw.
  virtual void run_side_by_side(size_t count, const std::function<void(size_t)>& work) {
    for (size_t index = 0; index < count; ++index) work(index);
  }
};

struct ContextOptions {
  int threads = 1;
  bool allow_tf32 = false;
  bool deterministic = false;
};

// Stateless and shared. Every backend has kernels for `fused` and for each primitive that is not a leaf, a view,
// `concat`, `reduce` or elementwise.
class Backend {
 public:
  virtual ~Backend() = default;

  // Whether a composite has its own kernel. If not, it is decomposed.
  virtual bool has_kernel(const Node& composite) const = 0;

  // Whether it has instructions that multiply this 16-bit float, and whether a float32 matmul or convolution would be
  // faster with them.
  virtual bool has_arithmetic(DType /*half*/) const { return false; }
  virtual bool gains_from_16_bits(const Node& /*product*/) const { return true; }

  // The backend's own rewrites, such as epilogues and weight packing, which may bring operators of its own. It sees the
  // simplified graph, before elementwise operations are fused.
  virtual Graph lower(const Graph& graph) const = 0;

  // Whether the kernel of `node` takes that input as it is, a view with gaps or in another order. If not, it is copied.
  // `fused` takes any.
  virtual bool reads_strided(const Node& node, size_t input) const = 0;

  virtual std::unique_ptr<Context> make_context(const ContextOptions& options) const = 0;
};

// A device that cannot be used is an error that says why. Backends live until the process ends.
const Backend& backend_of(Device device);

}  // namespace weft
