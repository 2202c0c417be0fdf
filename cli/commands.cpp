#include "weft/cli/commands.h"

#include <strings.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "weft/cli/console.h"
#include "weft/cli/dot.h"
#include "weft/cli/interruption.h"
#include "weft/cli/model_call.h"
#include "weft/cli/model_loading.h"
#include "weft/models/registry.h"
#include "weft/serialization/arrays/npy.h"
#include "weft/tensor/text.h"
#include "weft/training/config/first_config.h"
#include "weft/training/runs/model_size.h"
#include "weft/training/runs/stopwatch.h"

namespace weft::cli {
namespace {

Device chosen_device(const Options& options, bool says_so = true) {
  if (options.device != "auto") return parse_device(options.device);
  const Device device = best_device();
  if (says_so) print_note(text("using the device {}", device));
  return device;
}

void note_unless_faster(Device device, DType precision) {
  if (can_compute_in(device, precision)) return;
  print_note(
      text("{} cannot help on {}, where Weft has no instructions for it; computing in float32", precision, device));
}

CompileOptions compiling_for(const Options& options) {
  const CompileOptions compiling = {.device = chosen_device(options),
                                    .precision = options.precision.empty() ? f32 : parse_dtype(options.precision)};
  note_unless_faster(compiling.device, compiling.precision);
  return compiling;
}

Config config_of(const Options& options, bool says_device = true) {
  std::vector<std::string> overrides = options.overrides;
  if (!options.precision.empty()) overrides.push_back("execution.precision=" + options.precision);
  Config config = read_config(options.file, overrides);
  config.device = chosen_device(options, says_device);
  if (says_device) note_unless_faster(config.device, config.precision);
  config.executor.threads = options.threads;
  config.fit.callbacks.on_note = print_note;
  return config;
}

Executor executor_for(const Function& model, const CompileOptions& compiling, const Options& options) {
  return Executor(Program(model, compiling), {.threads = options.threads});
}

void bench_config(const Options& options, Printer& printer) {
  if (!options.inputs.empty() || !options.lengths.empty() || !options.shapes.empty() || !options.params.empty() ||
      !options.cuts.empty()) {
    throw UsageError(
        "--input is for a model, as are --lengths, --shape, --params and --cut, but a .toml file is a config");
  }
  printer.timed_training(benchmark_config(config_of(options), ready_models(), options.benchmark));
}

void bench_model(const Options& options, Printer& printer) {
  if (!options.overrides.empty()) throw UsageError("--set is for a config, whose name must end in .toml");
  const CompileOptions compiling = compiling_for(options);
  const Stopwatch since_loading;
  const ModelCall call = prepare_call(model_of(options).function, options);
  Executor executor = executor_for(call.function, compiling, options);
  wait_for(executor.run(call.inputs));
  const double first_result_ms = 1e3 * since_loading.seconds();
  printer.timed_model(benchmark_runs(executor, call.inputs, options.benchmark), first_result_ms);
}

// Whether an argument of --input is a path, and not of a .npy file.
bool is_data_file(const std::string& argument) {
  constexpr std::string_view npy_start = "\x93NUMPY";
  std::string start(npy_start.size(), ' ');
  std::ifstream(argument, std::ios::binary).read(start.data(), std::ssize(start));
  return std::filesystem::exists(argument) && start != npy_start;
}

void predict(const Model& model, const Options& options, Printer& printer) {
  if (!options.outputs.empty() || !options.lengths.empty()) {
    throw UsageError("--output and --lengths are for .npy inputs; predictions for other files are printed");
  }
  Predictor predictor(model, compiling_for(options), {.threads = options.threads});
  for (const std::string& file : options.inputs) {
    predictor.predict(file, [&](const Prediction& prediction) { printer.predicted(file, prediction); });
  }
}

}  // namespace

void start_config(const Options& options, Printer& printer) {
  const std::filesystem::path name = std::filesystem::weakly_canonical(std::filesystem::absolute(options.file)).stem();
  const std::string config = options.target.empty() ? name.string() + ".toml" : options.target;
  write_first_config(options.file, config, {options.label, options.decimal_mark});
  printer.wrote("config", config);
}

void train(const Options& options, Printer& printer) {
  const Team team(print_note);
  Config config = config_of(options, team.rank() == 0);
  ProgressDisplay display(config.fit.epochs);
  config.team = &team;
  if (options.threads == 0) config.executor.threads = team.threads();
  if (team.size() > 1 && !config.device.is_cpu() && options.device.find(':') == std::string::npos) {
    config.device = team.gpu();
  }
  config.fit.resume = options.resume;
  config.fit.callbacks = display.callbacks();
  config.fit.callbacks.should_interrupt = is_interrupted;
  // Before the first step there is nothing to lose, and a signal may as well end the process.
  config.fit.callbacks.on_step = [is_first = true](Trainer& /*trainer*/) mutable {
    if (std::exchange(is_first, false)) defer_interruptions();
  };
  const RunResult result = train_config(config, ready_models());
  if (result.fit.model_epoch == 0) {
    team.any(true);  // A process that ended sooner would take rank 0 with it, before the checkpoint.
    if (team.rank() == 0)
      config.fit.callbacks.on_note("interrupted; a checkpoint is written, and --resume goes on from it");
    end_by_interruption();
  }
  if (team.rank() == 0) printer.trained(result);
}

void eval(const Options& options, Printer& printer) { printer.evaluated(evaluate_config(config_of(options))); }

void run(const Options& options, Printer& printer) {
  const Model model = model_of(options);
  if (model.metadata.contains("trainer.steps")) {
    fail("{} is a checkpoint, not a model; `weft train --resume` goes on from it to model.weft", options.file);
  }
  if (Predictor::takes_files(model) && std::ranges::any_of(options.inputs, is_data_file)) {
    return predict(model, options, printer);
  }
  const ModelCall call = prepare_call(model.function, options);
  const Values results = executor_for(call.function, compiling_for(options), options).run(call.inputs);
  std::vector<RunOutput> outputs = call.outputs;
  for (size_t i = 0; i < results.size(); ++i) {
    RunOutput& output = outputs[i];
    output.value = results[i].is_sequence() ? results[i].unpack() : results[i].data();
    if (results[i].is_sequence()) output.lengths = results[i].lengths();
    if (output.file) save_npy(output.value, *output.file);
  }
  printer.ran(outputs);
}

void bench(const Options& options, Printer& printer) {
  const bool is_config = strcasecmp(std::filesystem::path(options.file).extension().c_str(), ".toml") == 0;
  (is_config ? bench_config : bench_model)(options, printer);
}

void inspect(const Options& options, Printer& printer) {
  Inspection inspection = {.model = model_of(options)};
  const Function& function = inspection.model.function;
  inspection.parameters = trainable_count(function);
  inspection.flops = smallest_run_flops(function);
  if (options.plan) inspection.plan = to_string(Program(function, compiling_for(options)));
  if (options.dot) inspection.dot = to_dot(function);
  printer.inspected(inspection);
}

void convert(const Options& options, Printer& printer) {
  save(model_of(options), options.target);
  printer.wrote("model", options.target);
}

void devices(const Options& /*options*/, Printer& printer) { printer.listed(list_devices()); }

}  // namespace weft::cli
