#include "weft/training/trainer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "weft/graph/slot.h"
#include "weft/tensor/philox.h"
#include "weft/tensor/text.h"
#include "weft/training/batch_program.h"
#include "weft/training/divergence.h"
#include "weft/training/shared_step.h"
#include "weft/training/state.h"
#include "weft/training/step_graphs.h"

namespace weft {
namespace {

constexpr std::string_view steps_key = "trainer.steps";
constexpr std::string_view pending_key = "trainer.pending";
constexpr std::string_view likely_causes = "the learning rate may be too high, or the data may hold NaN or infinity";

void check_same_state(const Variables& saved, const Variables& own, const std::filesystem::path& path) {
  const auto description_at = [](const Variables& state, size_t index) {
    return index < state.size() ? text("\"{}\" {}", state[index].name(), state[index].type()) : "nothing more";
  };
  for (size_t i = 0; i < std::max(saved.size(), own.size()); ++i) {
    if (description_at(saved, i) == description_at(own, i)) continue;
    fail("{} is of another model or optimizer: it has {} where this one has {}", path, description_at(saved, i),
         description_at(own, i));
  }
}

// Minus infinity is left alone, since an imported mask may be a Parameter.
template <class Number>
bool has_overflowed(const Tensor& numbers) {
  return !std::ranges::all_of(std::span(numbers.data<const Number>(), numbers.size()),
                              [](Number number) { return number < std::numeric_limits<Number>::infinity(); });
}

bool has_diverged(const Variable& state) {
  const Tensor value = state.value().to(Device::cpu());
  if (value.dtype() == f64) return has_overflowed<double>(value);
  return is_floating(value.dtype()) && has_overflowed<float>(value.dtype() == f32 ? value : value.cast(f32));
}

TrainerOptions checked(TrainerOptions options) {
  if (options.accumulate < 1) fail("accumulate must be at least 1, but is {}", options.accumulate);
  if (options.team != nullptr && options.team->size() == 1) options.team = nullptr;
  // Or all processes would drop out the same elements of their shares.
  if (options.team != nullptr) options.executor.seed = derive_seed(options.executor.seed, options.team->rank());
  return options;
}

// Null for a process on its own.
std::unique_ptr<SharedStep> shared_step_for(const StepGraphs& graphs, const TrainerOptions& options) {
  if (options.team == nullptr || options.team->size() == 1) return nullptr;
  return std::make_unique<SharedStep>(graphs, options, make_exchange(*options.team, options.device));
}

}  // namespace

struct Trainer::Implementation {
  Implementation(const Operand& loss, const Optimizer& optimizer, const TrainerOptions& given)
      : options(checked(given)),
        tally(loss, options.scores),
        graphs(loss, tally, optimizer, rate, options, options.accumulate > 1 || options.team != nullptr),
        shared(shared_step_for(graphs, given)),
        program(graphs.braked(shared ? shared->graph() : graphs.batch), Mode::training, options.device,
                options.executor, options.precision) {
    if (options.accumulate == 1) return;
    updater.emplace(graphs.braked(*graphs.update), Mode::training, options.device, given.executor);
  }

  int64_t steps() { return static_cast<int64_t>(program.executor().run_count()); }

  Tensor run(const Batch& batch) {
    try {
      return program.run(batch).front().data();
    } catch (const Error&) {
      if (!graphs.brake) throw_if_diverges(graphs.batch.outputs.front(), batch, options, steps() + 1);
      throw;
    }
  }

  // The Brake has kept the state that the step began with.
  [[noreturn]] void explain(int64_t step, const Batch& batch) {
    const auto examine = [&](const Batch& own) { throw_if_diverges(graphs.batch.outputs.front(), own, options, step); };
    shared ? shared->sum_shares(batch, examine) : examine(batch);
    fail("the loss was not finite at step {}, but a second run of this batch names no node; {}", step, likely_causes);
  }

  Tensor run_share(const Batch& batch) {
    const int64_t done = steps();
    std::optional<Tensor> loss;
    shared->sum_shares(batch, [&](const Batch& share) {
      loss = run(share);
      program.executor().set_run_count(done);  // Another process may yet fail.
    });
    program.executor().set_run_count(done + 1);
    shared->apply_sums(done + 1);
    return loss ? *loss : Tensor::zeros(graphs.batch.outputs.front().dtype(), {});
  }

  std::vector<Update> updates() const {
    std::vector<Update> all = graphs.batch.updates;
    if (graphs.update) all.insert(all.end(), graphs.update->updates.begin(), graphs.update->updates.end());
    std::erase_if(all, [&](const Update& update) { return unused.contains(update.state); });
    return all;
  }

  Variables state() const {
    Variables roots = {graphs.batch.outputs.front(), rate};
    for (const Update& update : updates()) roots.insert(roots.end(), {update.state, update.next});
    Variables leaves = leaves_of(roots, Variable::Kind::parameter);
    std::erase_if(leaves, [&](const Variable& leaf) { return unused.contains(leaf); });
    return leaves;
  }

  TrainerOptions options;
  Variable rate = scalar_state("rate");
  Tensor host_rate = Tensor::scalar(0.0);  // Reading `rate` could wait for the device.
  Tally tally;
  StepGraphs graphs;
  // A Team that does not accumulate bypasses the sums, so its checkpoints are those of a single process.
  std::unordered_set<Variable> unused = {options.accumulate == 1 ? graphs.sums.begin() : graphs.sums.end(),
                                         graphs.sums.end()};
  std::unique_ptr<SharedStep> shared;
  BatchProgram program;
  std::optional<BatchProgram> updater;
  int64_t pending = 0;                 // The batches whose gradients wait for the updater.
  std::optional<int64_t> braked_step;  // Once `scores` has found it.
};

Trainer::Trainer(const Operand& loss, const Optimizer& optimizer, const TrainerOptions& options)
    : implementation_(std::make_unique<Implementation>(loss, optimizer, options)) {
  set_rate(optimizer.rate);
}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

Tensor Trainer::step(const Batch& batch) {
  Implementation& self = *implementation_;
  if (!self.shared && batch.contains(share_key)) fail("the batch is one process's share, but the Trainer has no Team");
  if (self.braked_step) self.explain(*self.braked_step, batch);
  Tensor loss = self.shared ? self.run_share(batch) : self.run(batch);
  if (self.updater && ++self.pending >= self.options.accumulate) apply_accumulated();
  return loss;
}

void Trainer::apply_accumulated() {
  Implementation& self = *implementation_;
  if (self.pending == 0 || !self.updater) return;
  self.updater->executor().set_run_count(self.steps());
  self.updater->run({});
  self.pending = 0;
}

int64_t Trainer::step_count() const { return implementation_->steps(); }

Scores Trainer::scores() const {
  Implementation& self = *implementation_;
  if (self.shared) self.shared->exchange().check();
  if (const int64_t discarded = self.graphs.brake ? self.graphs.brake->discarded_steps() : 0; discarded > 0) {
    throw Braked(self.braked_step.emplace(self.steps() - discarded + 1));
  }
  Scores scores = self.tally.read();
  if (scores.samples > 0 && !std::isfinite(scores.loss)) {
    fail("the mean loss up to step {} is {}; {}", step_count(), scores.loss, likely_causes);
  }
  return scores;
}

void Trainer::reset_scores() { implementation_->tally.reset(); }

double Trainer::rate() const { return implementation_->host_rate.item(); }

void Trainer::set_rate(double rate) {
  if (!std::isfinite(rate) || rate < 0) fail("the learning rate must be at least 0, but is {}", rate);
  if (rate == this->rate()) return;
  *implementation_->host_rate.data<double>() = rate;
  // In place, since a schedule may do this before every step.
  implementation_->rate.node().slot->write(executor().program().device()).copy_from(implementation_->host_rate);
}

double Trainer::loss_scale() const {
  const Variable& scale = implementation_->graphs.loss_scale;
  return scale ? scale.value().to(Device::cpu()).item() : 1;
}

Function Trainer::averaged(const Function& model) const {
  const Replacements& pairs = implementation_->graphs.averages;
  const std::unordered_map<Variable, Variable> averages(pairs.begin(), pairs.end());
  const auto rule = [&](const std::shared_ptr<const Node>& node, const Variables& /*inputs*/) {
    const auto entry = averages.find(Variable(node));
    return entry == averages.end() ? std::nullopt : std::optional(Variables{entry->second});
  };
  return {model.inputs(), rewrite(model.outputs(), rule)};
}

void Trainer::save_state(const std::filesystem::path& path, Metadata metadata) const {
  scores();  // Refuses the state of a run that has diverged.
  const StepGraphs& graphs = implementation_->graphs;
  for (const Update& update : implementation_->updates()) {
    // A scaled sum overflows in the normal course of things, and its update is then skipped.
    if (graphs.loss_scale && std::ranges::count(graphs.sums, update.state) > 0) continue;
    const bool is_score = std::ranges::count(implementation_->tally.updates(), update.state, &Update::state) > 0;
    if (is_score || !has_diverged(update.state)) continue;
    fail("\"{}\" is not finite after step {}; its gradient was not, or the learning rate is too high",
         update.state.name(), step_count());
  }
  metadata[std::string(steps_key)] = std::to_string(step_count());
  metadata[std::string(pending_key)] = std::to_string(implementation_->pending);
  save(Model{Function({}, implementation_->state()), std::move(metadata)}, path);
}

Metadata Trainer::load_state(const std::filesystem::path& path) {
  Model saved = load_model(path);
  const int64_t steps = saved_count(saved.metadata, steps_key, path);
  const int64_t pending = saved_count(saved.metadata, pending_key, path);
  const Variables own = implementation_->state();
  check_same_state(saved.function.outputs(), own, path);
  for (size_t i = 0; i < own.size(); ++i) own[i].set_value(saved.function.outputs()[i].value());
  implementation_->host_rate.copy_from(implementation_->rate.value());
  implementation_->pending = pending;
  if (implementation_->graphs.brake) implementation_->graphs.brake->release();
  implementation_->braked_step.reset();
  executor().set_run_count(static_cast<uint64_t>(steps));
  for (const std::string_view key : {steps_key, pending_key}) saved.metadata.erase(std::string(key));
  return std::move(saved.metadata);
}

Executor& Trainer::executor() { return implementation_->program.executor(); }

const Team* Trainer::team() const { return implementation_->options.team; }

}  // namespace weft
