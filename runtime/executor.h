#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "weft/runtime/program.h"
#include "weft/tensor/value.h"

namespace weft {

struct ExecutorOptions {
  int threads = 0;    // 0 for `available_threads()`.
  uint64_t seed = 0;  // Of the random operators.
  // On a GPU: let float32 matmuls and convolutions round their operands to TF32's 10 bits.
  bool allow_tf32 = false;
  // On a GPU: give the same bits in every run, at some cost in speed. The CPU always does, for one thread count.
  bool deterministic = false;
};

// What one step of the plan cost, summed over the profiled runs.
struct KernelProfile {
  std::string kernel;
  std::string node;
  int64_t calls = 0;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
};

// The results of a run that may not be over.
class PendingRun {
 public:
  struct State;
  explicit PendingRun(std::shared_ptr<State> state) : state_(std::move(state)) {}

  // Blocks until the run ends, and throws its error if it had one.
  Values wait() const;

 private:
  std::shared_ptr<State> state_;
};

// Runs a Program, and owns all that a run changes: arena, scratch and random state. Use one for each thread.
class Executor {
 public:
  explicit Executor(Program program, const ExecutorOptions& options = {});
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  // Waits for its pending runs.
  ~Executor();

  // Takes a value for each input of the Function, on any device, and gives one for each output, on the Program's. No
  // later run touches a result that is still held. On the CPU the work is done on return, and an error leaves every
  // Parameter unchanged; on a GPU, reading a result waits for it.
  Values run(const Values& inputs);

  // Queues a run on the device's worker. The inputs must not change until it ends.
  PendingRun run_async(Values inputs);

  // While it is on, each kernel is timed on its own. Turning it on clears the profile.
  void set_profiling(bool on);
  std::vector<KernelProfile> profile() const;

  // The runs so far. With the seed it is the whole random state, so a checkpoint saves and restores it.
  uint64_t run_count() const;
  void set_run_count(uint64_t count);

  const Program& program() const;
  size_t arena_bytes() const;

 private:
  class Implementation;

  // Once its pending runs are over.
  Implementation& idle() const;

  std::unique_ptr<Implementation> implementation_;
};

// Compiles and runs once, on the CPU in evaluation mode.
Values evaluate(const Function& function, const Values& inputs);
// The same for a variable that needs no input.
Tensor evaluate(const Variable& variable);

}  // namespace weft
