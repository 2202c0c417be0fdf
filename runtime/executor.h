#pragma once

#include <cstdint>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

#include "weft/runtime/program.h"
#include "weft/tensor/error.h"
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

// What a cancelled run throws. It has changed no Parameter, and its executor can run again.
class Cancelled : public Error {
 public:
  Cancelled() : Error("the run was cancelled") {}
};

// The results of a run that may not be over. Any threads may share it, and it may outlive its executor.
class PendingRun {
 public:
  struct State;
  explicit PendingRun(std::shared_ptr<State> state) : state_(std::move(state)) {}

  // Blocks until the run ends, and throws its error if it had one.
  Values wait() const;
  // Blocks for at most that long, and says whether the run has ended.
  bool wait_for(double seconds) const;
  // As the `stop` of `Executor::run`. A run that has not begun ends at once. It does not block.
  void cancel() const;

 private:
  std::shared_ptr<State> state_;
};

// Runs a Program, and owns all that a run changes: arena, scratch and random state. One thread at a time may use
// it, so make one for each. The executors of a Program share its weights, and with equal options the packed ones too.
// While a run updates a Parameter, no other thread may read it or run a Program that does.
class Executor {
 public:
  explicit Executor(Program program, const ExecutorOptions& options = {});
  Executor(Executor&&) noexcept;
  Executor& operator=(Executor&&) noexcept;
  // Cancels its pending runs, and waits for them to stop. The exit of the process does the same.
  ~Executor();

  // Takes a value for each input of the Function, on any device, and gives one for each output, on the Program's. No
  // later run touches a result that is still held. On the CPU the work is done on return, and an error leaves every
  // Parameter unchanged; on a GPU, reading a result waits for it.
  // Any thread may request `stop`. The run then throws Cancelled within 16 kernels, or on a GPU before the next
  // turn of a loop, unless it has begun to write its updates: then it finishes.
  Values run(const Values& inputs, std::stop_token stop = {});

  // Queues a run on the executor's own thread. The inputs must not change until it ends. The members that follow,
  // apart from `program`, and `run` first wait for all queued runs.
  PendingRun run_async(Values inputs);

  // While it is on, each kernel is timed on its own. Turning it on clears the profile.
  void set_profiling(bool on);
  // One entry for each step of the plan that has run since then.
  std::vector<KernelProfile> profile() const;

  // The runs so far. With the seed it is the whole random state, so a checkpoint saves and restores it.
  uint64_t run_count() const;
  void set_run_count(uint64_t count);

  // The one that it was made with.
  const Program& program() const;
  // The memory that it holds for intermediate values and scratch. It grows to what the largest run needs.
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
