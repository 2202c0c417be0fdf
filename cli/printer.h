#pragma once

// Internal: the results of the verbs, and the two ways of printing them.

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weft/kernels/devices.h"
#include "weft/serialization/model_file.h"
#include "weft/training/runs/benchmark.h"
#include "weft/training/runs/predictions.h"
#include "weft/training/runs/training_run.h"

namespace weft::cli {

struct RunOutput {
  std::string name;
  Tensor value;                                 // Sequences are padded.
  std::optional<std::vector<int64_t>> lengths;  // Of sequences.
  std::optional<std::filesystem::path> file;    // Where it was written, if it was.
};

struct Inspection {
  Model model;
  int64_t parameters = 0;       // Trainable numbers.
  std::optional<double> flops;  // Of a run in which each symbol of the inputs is 1, if that is possible.
  std::optional<std::string> plan;
  std::optional<std::string> dot;
};

class Printer {
 public:
  virtual ~Printer() = default;

  virtual void trained(const RunResult& result) = 0;
  virtual void evaluated(const Evaluation& evaluation) = 0;
  virtual void ran(const std::vector<RunOutput>& outputs) = 0;
  virtual void predicted(const std::string& file, const Prediction& prediction) = 0;
  virtual void timed_training(const TrainingTiming& result) = 0;
  virtual void timed_model(const Timing& timing, double first_result_ms) = 0;
  virtual void inspected(const Inspection& inspection) = 0;
  // `kind` is "model" or "config".
  virtual void wrote(const char* kind, const std::filesystem::path& path) = 0;
  virtual void listed(const std::vector<DeviceReport>& devices) = 0;
};

std::unique_ptr<Printer> text_printer();
std::unique_ptr<Printer> json_printer();

}  // namespace weft::cli
