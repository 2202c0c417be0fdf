#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>

#include "weft/runtime/executor.h"
#include "weft/serialization/model_file.h"
#include "weft/training/batch.h"
#include "weft/training/optimizers.h"
#include "weft/training/scorer.h"

namespace weft {

// Gives the gradients that the optimizer sees, of the same types. It is called once, to build a part of the graph, and
// may keep state from step to step through `with_update`.
using GradientTransform = std::function<Variables(const Variables& parameters, const Variables& gradients)>;

struct TrainerOptions {
  ScoreOptions scores;
  Device device;
  ExecutorOptions executor;
  std::optional<Variables> parameters;  // Those to train; by default every trainable one that the loss needs.
  GradientTransform transform_gradients;
};

// The forward pass in training mode, the gradients and the optimizer, compiled once into one Program.
class Trainer {
 public:
  // `loss` is a floating-point scalar: the mean over a batch. Having no Parameter to train is an error.
  Trainer(const Operand& loss, const Optimizer& optimizer, const TrainerOptions& options = {});
  Trainer(Trainer&&) noexcept;
  Trainer& operator=(Trainer&&) noexcept;
  ~Trainer();

  // Updates the Parameters, and gives the batch's loss from before that. On a GPU it does not wait, though reading the
  // loss does. A batch that lacks an Input is an error. So is a loss that is not finite: at once on the CPU, and in
  // `scores` on a GPU.
  Tensor step(const Batch& batch);
  int64_t step_count() const;

  // Over the steps since the last reset. It waits for the device.
  Scores scores() const;
  void reset_scores();

  // The learning rate of the next steps. Changing it compiles nothing; a negative one is an error.
  double rate() const;
  void set_rate(double rate);

  // Writes all that later steps depend on, atomically, to a .weft file: the Parameters, the optimizer's state, the
  // rate, the scores so far and the random counter. Once the loss has not been finite, this is an error.
  void save_state(const std::filesystem::path& path, Metadata metadata = {}) const;
  // Restores that, and gives the metadata. The state of another model or optimizer is an error that changes nothing.
  Metadata load_state(const std::filesystem::path& path);

  // What runs the steps, for its profile and its plan.
  Executor& executor();

 private:
  struct Implementation;
  std::unique_ptr<Implementation> implementation_;
};

}  // namespace weft
