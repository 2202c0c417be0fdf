#pragma once

// Internal: the verbs of the command.

#include <cstdint>
#include <string>
#include <vector>

#include "weft/cli/printer.h"
#include "weft/tensor/error.h"
#include "weft/training/runs/benchmark.h"

namespace weft::cli {

// Ends the command with status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

struct Options {
  std::string file;    // The config, the model or the data.
  std::string target;  // Of `convert` and `init`.
  std::string label;
  std::string decimal_mark;
  std::string device = "auto";
  std::string precision;  // Empty for the config's, or else float32.
  int threads = 0;
  int64_t max_turns = 1'000'000;  // 0 for no limit.
  bool json = false;
  std::vector<std::string> overrides;
  bool resume = false;
  std::string params;
  std::vector<std::string> shapes;
  std::vector<std::string> cuts;
  std::vector<std::string> inputs;
  std::vector<std::string> lengths;
  std::vector<std::string> outputs;
  BenchmarkOptions benchmark;
  bool plan = false;
  bool dot = false;
};

void start_config(const Options& options, Printer& printer);
void train(const Options& options, Printer& printer);
void eval(const Options& options, Printer& printer);
void run(const Options& options, Printer& printer);
void bench(const Options& options, Printer& printer);
void inspect(const Options& options, Printer& printer);
void convert(const Options& options, Printer& printer);
void devices(const Options& options, Printer& printer);

}  // namespace weft::cli
