#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "weft/c/handles.h"
#include "weft/graph/leaves.h"
#include "weft/graph/ops/reductions.h"
#include "weft/training/batch_program.h"
#include "weft/training/brake.h"
#include "weft/training/config/optimization.h"
#include "weft/training/config/setting_tree.h"
#include "weft/training/config/targets.h"

using namespace weft;
using namespace weft::c;

static_assert(WEFT_BOOL == static_cast<int>(boolean) && WEFT_UINT8 == static_cast<int>(u8) &&
              WEFT_FLOAT16 == static_cast<int>(f16) && WEFT_FLOAT64 == static_cast<int>(f64));

struct WeftSession {
  // The caller may change the offsets between runs, so each run checks them anew.
  struct Array {
    Tensor data;
    std::optional<Tensor> offsets;
  };

  std::shared_ptr<SharedModel> shared;
  Device device;
  ExecutorOptions options;
  std::map<std::string, Array, std::less<>> bound;
  std::optional<Executor> executor;
  std::vector<Array> outputs;
  std::optional<Trainer> trainer;
  Variables training_inputs;

  const Function& function() const { return shared->model().function; }
};

namespace {

constexpr std::string_view label_name = "label";

WeftSession::Array view_of(const WeftArray& array) {
  if (array.dtype < WEFT_BOOL || array.dtype > WEFT_FLOAT64) throw WrongCall(text("there is no dtype {}", array.dtype));
  if (array.rank < 0 || static_cast<size_t>(array.rank) > max_rank) {
    throw WrongCall(text("expected a rank of 0 to {}, but got {}", max_rank, array.rank));
  }
  if (array.rank > 0) required(array.shape, "shape");
  const Shape shape(array.shape, array.shape + array.rank);
  if (element_count(shape) > 0) required(array.data, "data");
  WeftSession::Array view = {
      Tensor::wrap(array.data, {static_cast<DType>(array.dtype), shape, dense_strides(shape)}, Device::cpu(), true)};
  if (array.offsets == nullptr) return view;
  if (array.sequences < 0 || array.sequences == std::numeric_limits<int64_t>::max()) {
    throw WrongCall(text("there cannot be {} sequences", array.sequences));
  }
  view.offsets = Tensor::wrap(array.offsets, Layout{i64, {array.sequences + 1}, {1}}, Device::cpu(), true);
  return view;
}

Value bound_value(const WeftSession& session, const Variable& input) {
  const auto entry = session.bound.find(input.name());
  if (entry == session.bound.end()) throw WrongCall(text("the input \"{}\" is not bound", input.name()));
  const auto& [data, offsets] = entry->second;
  return offsets ? Value::packed(data, *offsets) : Value(data);
}

std::vector<std::string> names_of(const Variables& variables) {
  std::vector<std::string> names;
  for (const Variable& variable : variables) names.push_back(variable.name());
  return names;
}

Variable loss_of(const Function& model, const Setting& settings) {
  if (const Setting name = settings["loss_output"]) {
    if (settings["loss"]) name.reject("this key takes the place of `loss`");
    const std::vector<std::string> names = names_of(model.outputs());
    return model.outputs()[name.one_of({names.begin(), names.end()})];
  }
  if (model.outputs().empty() || model.outputs()[0].rank() == 0) {
    fail("the model needs a first output with axes to compare with labels; `loss_output` names a loss of its own");
  }
  const Config config = {.settings = settings, .loss = read_loss(settings["loss"])};
  const Variable& output = model.outputs()[0];
  const Type classes = {i64, {output.dims().begin(), output.dims().end() - 1}};
  const Variable labels = input(std::string(label_name), config.loss.takes_classes ? classes : output.type());
  return mean(Comparison(config, output, {labels}).plain_losses());
}

// On a GPU, `step` alone never fails for a loss that is not finite.
double checked_step(Trainer& trainer, const Batch& batch) {
  const double loss = trainer.step(batch).item();
  try {
    if (!std::isfinite(loss)) trainer.scores();
  } catch (const Braked&) {
    trainer.step(batch);  // Throws an error that names the node.
    throw;
  }
  return loss;
}

}  // namespace

WeftStatus weft_session_create(const WeftModel* model, const char* device, int32_t threads, WeftSession** session) {
  return guarded(__func__, [&] {
    *required(session, "session") = nullptr;
    if (threads < 0) throw WrongCall(text("expected 0 or more threads, but got {}", threads));
    const Device parsed = parse_device(required(device, "device"));
    Tensor::empty(u8, {1}, parsed);  // A device that cannot be used fails here, and not in the first run.
    *session = new WeftSession{required(model, "model")->shared, parsed, {.threads = threads}};
  });
}

void weft_session_free(WeftSession* session) { delete session; }

WeftStatus weft_session_bind(WeftSession* session, const char* name, const WeftArray* array) {
  return guarded(__func__, [&] {
    const Variables& inputs = required(session, "session")->function().inputs();
    const std::string key = required(name, "name");
    if (key != label_name && std::ranges::count(inputs, key, &Variable::name) == 0) {
      throw WrongCall(text("there is no input \"{}\" among {}", key, names_of(inputs)));
    }
    session->bound.insert_or_assign(key, view_of(*required(array, "array")));
  });
}

WeftStatus weft_session_run(WeftSession* session) {
  return guarded(__func__, [&] {
    Values inputs;
    for (const Variable& input : required(session, "session")->function().inputs()) {
      inputs.push_back(bound_value(*session, input));
    }
    if (!session->executor) session->executor.emplace(session->shared->program(session->device), session->options);
    // The last outputs stay until the run is over, since one of them may be bound as an input.
    std::vector<WeftSession::Array> outputs;
    for (const Value& value : session->executor->run(inputs)) {
      outputs.push_back({value.data().to(Device::cpu()).dense()});
      outputs.back().data.bytes();  // Waits, so that a GPU's error is this call's.
      if (value.is_sequence()) outputs.back().offsets = value.offsets().clone();
    }
    session->outputs = std::move(outputs);
  });
}

WeftStatus weft_session_output(const WeftSession* session, size_t index, WeftArray* array) {
  return guarded(__func__, [&] {
    if (index >= required(session, "session")->outputs.size()) {
      throw WrongCall(text("there is no output {} among the {} of the last run", index, session->outputs.size()));
    }
    const auto& [data, offsets] = session->outputs[index];
    *required(array, "array") = {.dtype = static_cast<int32_t>(data.dtype()),
                                 .rank = static_cast<int32_t>(data.rank()),
                                 .shape = data.shape().data(),
                                 .data = data.bytes(),
                                 .offsets = offsets ? offsets->data<const int64_t>() : nullptr,
                                 .sequences = offsets ? offsets->size() - 1 : 0};
  });
}

WeftStatus weft_session_prepare_training(WeftSession* session, const char* const* settings, size_t count) {
  return guarded(__func__, [&] {
    std::vector<std::string> assignments;
    assignments.reserve(count);
    for (size_t i = 0; i < count; ++i) assignments.emplace_back(required(required(settings, "settings")[i], "setting"));
    const Setting root = settings_from(assignments);
    root.allow({"loss", "loss_output", "optimizer"});
    const Variable loss = loss_of(required(session, "session")->function(), root);
    Trainer trainer(loss, read_optimizer(root["optimizer"]),
                    {.device = session->device,
                     .executor = session->options,
                     .transform_gradients = read_clipping(root["optimizer"])});
    session->training_inputs = leaves_of({loss}, Variable::Kind::input);
    session->trainer = std::move(trainer);
  });
}

WeftStatus weft_session_train_step(WeftSession* session, double* loss) {
  return guarded(__func__, [&] {
    if (!required(session, "session")->trainer) throw WrongCall("call `weft_session_prepare_training` first");
    Batch batch;
    for (const Variable& input : session->training_inputs) batch[input.name()] = bound_value(*session, input);
    const double value = checked_step(*session->trainer, batch);
    if (loss != nullptr) *loss = value;
  });
}
