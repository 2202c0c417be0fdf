#include "weft/cli/commands.h"

#include <strings.h>

#include "weft/cli/console.h"
#include "weft/cli/dot.h"
#include "weft/cli/model_call.h"
#include "weft/cli/model_loading.h"
#include "weft/models/registry.h"
#include "weft/serialization/arrays/npy.h"
#include "weft/tensor/text.h"
#include "weft/training/runs/model_size.h"
#include "weft/training/runs/stopwatch.h"

namespace weft::cli {
namespace {

Device chosen_device(const Options& options) {
  if (options.device != "auto") return parse_device(options.device);
  const Device device = best_device();
  print_note(text("using the device {}", device));
  return device;
}

Config config_of(const Options& options) {
  Config config = read_config(options.file, options.overrides);
  config.device = chosen_device(options);
  config.executor.threads = options.threads;
  return config;
}

Executor executor_for(const Function& model, Device device, const Options& options) {
  return Executor(Program(model, {.device = device}), {.threads = options.threads});
}

void bench_config(const Options& options, Printer& printer) {
  if (!options.inputs.empty() || !options.lengths.empty() || !options.shapes.empty() || !options.params.empty()) {
    throw UsageError("--input is for a model, as are --lengths, --shape and --params, but a .toml file is a config");
  }
  printer.timed_training(benchmark_config(config_of(options), ready_models(), options.benchmark));
}

void bench_model(const Options& options, Printer& printer) {
  if (!options.overrides.empty()) throw UsageError("--set is for a config, whose name must end in .toml");
  const Device device = chosen_device(options);
  const Stopwatch since_loading;
  const ModelCall call = prepare_call(model_of(options).function, options);
  Executor executor = executor_for(call.function, device, options);
  wait_for(executor.run(call.inputs));
  const double first_result_ms = 1e3 * since_loading.seconds();
  printer.timed_model(benchmark_runs(executor, call.inputs, options.benchmark), first_result_ms);
}

}  // namespace

void train(const Options& options, Printer& printer) {
  ProgressDisplay display;
  printer.trained(train_config(config_of(options), ready_models(), options.resume, display));
}

void eval(const Options& options, Printer& printer) { printer.evaluated(evaluate_config(config_of(options))); }

void run(const Options& options, Printer& printer) {
  const ModelCall call = prepare_call(model_of(options).function, options);
  const Values results = executor_for(call.function, chosen_device(options), options).run(call.inputs);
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
  if (options.plan) inspection.plan = to_string(Program(function, {.device = chosen_device(options)}));
  if (options.dot) inspection.dot = to_dot(function);
  printer.inspected(inspection);
}

void convert(const Options& options, Printer& printer) {
  save(model_of(options), options.target);
  printer.converted(options.target);
}

void devices(const Options& /*options*/, Printer& printer) { printer.listed(list_devices()); }

}  // namespace weft::cli
