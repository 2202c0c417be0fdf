#include "weft/training/trainer.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "weft/graph/gradients.h"
#include "weft/graph/passes/specialize.h"
#include "weft/graph/slot.h"
#include "weft/tensor/text.h"
#include "weft/training/batch_program.h"
#include "weft/training/state.h"
#include "weft/training/tally.h"

namespace weft {
namespace {

constexpr std::string_view steps_key = "trainer.steps";

Variables parameters_to_train(const Operand& loss, const TrainerOptions& options) {
  const CallSite site("Trainer", loss);
  Variables parameters;
  if (options.parameters) {
    parameters = *options.parameters;
  } else {
    parameters = leaves_of({loss}, Variable::Kind::parameter);
    std::erase_if(parameters, [](const Variable& parameter) { return !parameter.is_trainable(); });
  }
  if (parameters.empty()) CallSite::reject("there is no Parameter to train");
  for (const Variable& parameter : parameters) {
    if (parameter.kind() != Variable::Kind::parameter) {
      CallSite::reject(text("only Parameters can be trained, but got {}", describe(parameter.node())));
    }
  }
  return parameters;
}

Variables transformed(const Variables& parameters, const Variables& gradients, const GradientTransform& transform) {
  if (!transform) return gradients;
  Variables result = transform(parameters, gradients);
  if (!std::ranges::equal(result, gradients, {}, &Variable::type, &Variable::type)) {
    fail("transform_gradients must give one gradient for each Parameter, of that Parameter's type");
  }
  return result;
}

// No CallSite spans this function, since it would hide the user's lines in the nodes of the model and its gradients.
Graph step_graph(const Operand& loss, const Tally& tally, const Optimizer& optimizer, const Variable& rate,
                 const TrainerOptions& options) {
  Graph graph = specialize({.outputs = {loss}, .updates = tally.updates()}, Mode::training);
  const Operand objective(graph.outputs.front(), loss.location());
  const Variables parameters = parameters_to_train(objective, options);
  const Variables descents = transformed(parameters, gradients(objective, parameters), options.transform_gradients);
  if (!optimizer.updates) fail("the optimizer has no `updates` function");
  std::ranges::move(optimizer.updates(parameters, descents, rate), std::back_inserter(graph.updates));
  return graph;
}

Variables state_of(const Graph& graph, const Variable& rate) {
  Variables roots = graph.roots();
  roots.push_back(rate);
  for (const Update& update : graph.updates) roots.push_back(update.state);
  return leaves_of(roots, Variable::Kind::parameter);
}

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

[[noreturn]] void fail_diverged(double loss, std::string_view when, int64_t step) {
  fail("the loss became {} {} step {}; the learning rate may be too high, or the data may hold NaN or infinity",
       std::isnan(loss) ? "NaN" : "infinite", when, step);
}

}  // namespace

struct Trainer::Implementation {
  Implementation(const Operand& loss, const Optimizer& optimizer, const TrainerOptions& options)
      : tally(loss, options.scores),
        graph(step_graph(loss, tally, optimizer, rate, options)),
        program(graph, Mode::training, options.device, options.executor) {}

  Variable rate = scalar_state("rate");
  Tensor host_rate = Tensor::scalar(0.0);  // Reading `rate` could wait for the device.
  Tally tally;
  Graph graph;
  BatchProgram program;
};

Trainer::Trainer(const Operand& loss, const Optimizer& optimizer, const TrainerOptions& options)
    : implementation_(std::make_unique<Implementation>(loss, optimizer, options)) {
  set_rate(optimizer.rate);
}
Trainer::Trainer(Trainer&&) noexcept = default;
Trainer& Trainer::operator=(Trainer&&) noexcept = default;
Trainer::~Trainer() = default;

Tensor Trainer::step(const Batch& batch) {
  Tensor loss = implementation_->program.run(batch).front().data();
  if (loss.device().is_cpu() && !std::isfinite(loss.item())) fail_diverged(loss.item(), "at", step_count());
  return loss;
}

int64_t Trainer::step_count() const { return static_cast<int64_t>(implementation_->program.executor().run_count()); }

Scores Trainer::scores() const {
  Scores scores = implementation_->tally.read();
  if (scores.samples > 0 && !std::isfinite(scores.loss)) fail_diverged(scores.loss, "at or before", step_count());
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

void Trainer::save_state(const std::filesystem::path& path, Metadata metadata) const {
  scores();  // Refuses the state of a run that has diverged.
  metadata[std::string(steps_key)] = std::to_string(step_count());
  save(Model{Function({}, state_of(implementation_->graph, implementation_->rate)), std::move(metadata)}, path);
}

Metadata Trainer::load_state(const std::filesystem::path& path) {
  Model saved = load_model(path);
  const int64_t steps = saved_count(saved.metadata, steps_key, path);
  const Variables own = state_of(implementation_->graph, implementation_->rate);
  check_same_state(saved.function.outputs(), own, path);
  for (size_t i = 0; i < own.size(); ++i) own[i].set_value(saved.function.outputs()[i].value());
  implementation_->host_rate.copy_from(implementation_->rate.value());
  executor().set_run_count(static_cast<uint64_t>(steps));
  saved.metadata.erase(std::string(steps_key));
  return std::move(saved.metadata);
}

Executor& Trainer::executor() { return implementation_->program.executor(); }

}  // namespace weft
