#include "weft/cli/command_line.h"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <exception>
#include <limits>
#include <map>
#include <new>
#include <optional>

#include "weft/cli/commands.h"
#include "weft/cli/console.h"
#include "weft/runtime/loop_limit.h"
#include "weft/tensor/device.h"
#include "weft/tensor/text.h"
#include "weft/tensor/version.h"

namespace weft::cli {
namespace {

constexpr int failure = 1;
constexpr int wrong_usage = 2;
constexpr int max_threads = 1024;

using Verb = void (*)(const Options&, Printer&);

std::string device_problem(const std::string& name) {
  try {
    if (name != "auto") parse_device(name);
    return "";
  } catch (const Error&) {
    return text("expected auto, cpu, cuda or cuda:N, but got \"{}\"", name);
  }
}

std::string override_problem(const std::string& assignment) {
  const size_t equals = assignment.find('=');
  return equals == 0 || equals == std::string::npos ? text("expected KEY=VALUE, but got \"{}\"", assignment) : "";
}

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", text("weft {}", version()));
    app_.require_subcommand(0, 1);
    add_common(app_);
    add_config_verbs();
    add_model_verbs();
    add_verb("devices", "List devices, instruction sets and library versions", devices);
  }

  int execute(int count, const char* const* words) {
    try {
      app_.parse(count, words);
      // Not left to the parser, which would say this of a misspelt verb too.
      if (app_.get_subcommands().empty()) throw CLI::RequiredError("A verb");
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? 0 : wrong_usage;
    }
    std::optional<LoopLimit> limit;
    if (options_.max_turns > 0)
      limit.emplace(options_.max_turns, "if the model is sound, --max-turns 0 lifts this limit");
    verbs_.at(app_.get_subcommands().front())(options_, *(options_.json ? json_printer() : text_printer()));
    return 0;
  }

 private:
  void add_common(CLI::App& app) {
    app.add_option("--device", options_.device, "auto (the first usable GPU, or else the CPU), cpu, cuda or cuda:N")
        ->type_name("DEVICE")
        ->check(device_problem);
    app.add_option("--threads", options_.threads, "CPU threads; by default, all that this process may use")
        ->check(CLI::Range(1, max_threads));
    app.add_flag("--json", options_.json, "Print the result as one line of JSON");
  }

  CLI::App& add_verb(const std::string& name, const std::string& description, Verb verb) {
    CLI::App* app = app_.add_subcommand(name, description);
    add_common(*app);
    verbs_[app] = verb;
    return *app;
  }

  void add_precision(CLI::App& app) {
    app.add_option("--precision", options_.precision, "Of the operands of matmuls and convolutions")
        ->check(CLI::IsMember({"float32", "bfloat16", "float16"}));
  }

  void add_loop_limit(CLI::App& app) {
    app.add_option("--max-turns", options_.max_turns, "Of a loop in the model; 0 for no limit")
        ->capture_default_str()
        ->check(CLI::Range(int64_t{0}, std::numeric_limits<int64_t>::max(), "NONNEGATIVE"));
  }

  void add_overrides(CLI::App& app) {
    app.add_option("--set", options_.overrides, "Override a key of the config; repeatable")
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false)
        ->check(override_problem);
  }

  void add_loading(CLI::App& app) {
    app.add_option("--shape", options_.shapes,
                   "An input's shape, where the file has none or another: image=batch,3,32,32")
        ->type_name("NAME=SIZES")
        ->allow_extra_args(false);
    app.add_option("--params", options_.params, "An MXNet model's weights")->type_name("FILE");
    app.add_option("--cut", options_.cuts, "Makes this value an output, in place of the model's own; repeatable")
        ->type_name("NAME")
        ->allow_extra_args(false);
  }

  void add_inputs(CLI::App& app) {
    add_loading(app);
    app.add_option("--input", options_.inputs,
                   "A .npy file for each input, by name or in order; for run, also files like the training data")
        ->type_name("[NAME=]FILE");
    app.add_option("--lengths", options_.lengths, "The length of each sequence of a padded input")
        ->type_name("[NAME=]FILE.npy");
  }

  void add_config_verbs() {
    CLI::App& starting = add_verb("init", "Write a first config for your data", start_config);
    starting.add_option("DATA", options_.file, "A CSV, CoNLL or CTF file, or a folder of images")->required();
    starting.add_option("CONFIG", options_.target, "The file to write; by default DATA's name with .toml, here");
    starting.add_option("--label", options_.label, "The column or stream to predict")->type_name("NAME");
    starting.add_option("--decimal", options_.decimal_mark, "A table's decimal mark")->check(CLI::IsMember({".", ","}));

    CLI::App& training = add_verb("train", "Train the model of a config", train);
    training.add_option("CONFIG", options_.file, "A TOML file")->required();
    training.add_flag("--resume", options_.resume, "Go on from the newest checkpoint");
    add_overrides(training);
    add_precision(training);
    add_loop_limit(training);

    CLI::App& scoring = add_verb("eval", "Score the trained model of a config on data.test", eval);
    scoring.add_option("CONFIG", options_.file, "A TOML file")->required();
    add_overrides(scoring);
    add_precision(scoring);
    add_loop_limit(scoring);

    CLI::App& timing = add_verb("bench", "Time a training step of a config, or a run of a model", bench);
    timing.add_option("FILE", options_.file, "A config, whose name ends in .toml, or a model")->required();
    timing.add_flag("--profile", options_.benchmark.profile, "List the kernels with their share, GFLOP/s and GB/s");
    timing.add_option("--trace", options_.benchmark.trace, "Also write that profile as a Chrome trace")
        ->type_name("FILE");
    timing.add_option("--seconds", options_.benchmark.seconds, "How long to time for")
        ->capture_default_str()
        ->check(CLI::Range(0.0, 3600.0));
    add_overrides(timing);
    add_precision(timing);
    add_loop_limit(timing);
    add_inputs(timing);
  }

  void add_model_verbs() {
    CLI::App& running = add_verb("run", "Run a model on arrays, or on files like those that it learned from", run);
    running.add_option("MODEL", options_.file, "A model file")->required();
    add_inputs(running);
    add_precision(running);
    add_loop_limit(running);
    running.add_option("--output", options_.outputs, "Where to write outputs; without it, they are printed")
        ->type_name("[NAME=]FILE.npy");

    CLI::App& inspecting = add_verb("inspect", "Show a model's inputs, outputs, parameters and FLOPs", inspect);
    inspecting.add_option("MODEL", options_.file, "A model file")->required();
    add_loading(inspecting);
    add_precision(inspecting);
    CLI::Option* plan = inspecting.add_flag("--plan", options_.plan, "Also show the steps of the compiled model");
    inspecting.add_flag("--dot", options_.dot, "Print the graph for Graphviz instead")->excludes(plan);

    CLI::App& converting = add_verb("convert", "Write a model in another format", convert);
    converting.add_option("IN", options_.file, "A model file")->required();
    converting.add_option("OUT", options_.target, "The file to write, in the format of its extension")->required();
    add_loading(converting);
  }

  CLI::App app_{"Weft trains and runs neural networks.", "weft"};
  Options options_;
  std::map<const CLI::App*, Verb> verbs_;
};

int report(const char* problem, int status) {
  print_note(text("error: {}", problem));
  return status;
}

}  // namespace
}  // namespace weft::cli

int weft::run_command_line(int count, const char* const* words) {
  using namespace cli;
  try {
    const int status = CommandLine().execute(count, words);
    if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) return report("cannot write to standard output", failure);
    return status;
  } catch (const UsageError& error) {
    return report(error.what(), wrong_usage);
  } catch (const std::bad_alloc&) {
    return report("out of memory", failure);
  } catch (const std::exception& error) {
    return report(error.what(), failure);
  }
}
