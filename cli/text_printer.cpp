#include <algorithm>
#include <cctype>

#include "weft/cli/console.h"
#include "weft/cli/printer.h"
#include "weft/graph/ops/sequences.h"
#include "weft/tensor/text.h"

namespace weft::cli {
namespace {

constexpr size_t longest_metadata = 80;

// A field that stays one field, and that a spreadsheet does not run as a formula. Names such as -1 and -LRB- are safe.
std::string as_field(std::string name) {
  std::ranges::replace_if(name, [](unsigned char letter) { return letter < ' '; }, ' ');
  const auto is_plain = [](unsigned char letter) { return std::isalnum(letter) || letter == '-' || letter == '.'; };
  if (name.starts_with('"')) return "'" + name;  // It would open a quoted field, which runs on over tabs and lines.
  if (name.size() < 2 || name.find_first_of("=+-@") != 0) return name;
  return name[0] == '=' || !std::all_of(name.begin() + 1, name.end(), is_plain) ? "'" + name : name;
}

void print_variables(std::string_view heading, const Variables& variables) {
  if (variables.empty()) return;
  print_line(heading);
  for (const Variable& variable : variables) {
    const bool is_state = variable.kind() == Variable::Kind::parameter && !variable.is_trainable();
    print_line(text("  {:<32} {}{}{}", variable.name(), variable.type(), is_state ? "  (not trained)" : "",
                    is_sequence(variable) ? "  (sequences)" : ""));
  }
}

void print_timing(const Timing& timing, std::string_view unit) {
  if (!timing.kernels.empty()) print_line("  share        ms   GFLOP/s      GB/s  kernel and node");
  for (const KernelProfile& kernel : timing.kernels) {
    print_line(text("{:6.1f}% {:9.4f} {:9.1f} {:9.1f}  {}  {}", 100 * timing.share_of(kernel), 1e3 * kernel.seconds,
                    kernel.flops / kernel.seconds / 1e9, kernel.bytes / kernel.seconds / 1e9, kernel.kernel,
                    kernel.node));
  }
  if (!timing.kernels.empty()) print_line(text("{:.4g} ms a {} between kernels", timing.between_kernels_ms, unit));
  print_line(text("{:.4g} ms a {} (the median of {} passes of {}; the fastest took {:.4g})", timing.median_ms, unit,
                  timing.passes, timing.steps_per_pass, timing.fastest_ms));
}

class TextPrinter final : public Printer {
 public:
  void trained(const RunResult& result) override {
    print_line(figures_text(result.figures()));
    print_line(text("wrote {}", result.model));
  }

  void evaluated(const Evaluation& evaluation) override {
    const auto& [prefix, scores] = evaluation;
    print_line(text("{}  on {} samples", figures_text(figures_of(scores, prefix)), scores.samples));
  }

  void ran(const std::vector<RunOutput>& outputs) override {
    for (const auto& [name, value, lengths, file] : outputs) {
      print_line(file ? text("{}: wrote {}{} to {}", name, value.dtype(), value.shape(), *file)
                      : text("{}: {}", name, value));
      if (lengths) print_line(text("{}: lengths {}", name, Tensor::from({std::ssize(*lengths)}, *lengths)));
    }
  }

  void predicted(const std::string& file, const Prediction& prediction) override {
    std::string line = text("{}\t{}", as_field(file), prediction.index + 1);
    for (const auto& [label, numbers] : prediction.answers) {
      if (!label.empty()) line += "\t" + as_field(label);
      if (!label.empty() && prediction.is_sequence) continue;
      for (const double number : numbers)
        line += label.empty() ? text("\t{:.7g}", number) : text("\t{:.2f}%", 100 * number);
    }
    print_line(line);
  }

  void timed_training(const TrainingTiming& result) override {
    print_timing(result.timing, "step");
    print_line(text("{} parameters, {:.6g} samples a step, {:.0f} samples/s", result.parameters, result.samples,
                    1e3 * result.samples / result.timing.median_ms));
    print_line(text("{:.4g} ms from the start to the end of the first step", result.first_step_ms));
  }

  void timed_model(const Timing& timing, double first_result_ms) override {
    print_timing(timing, "run");
    print_line(text("{:.4g} ms from loading to the first result", first_result_ms));
  }

  void inspected(const Inspection& inspection) override {
    if (inspection.dot) return print_line(*inspection.dot);
    const auto& [function, metadata] = inspection.model;
    print_variables("inputs", function.inputs());
    print_variables("outputs", function.outputs());
    print_variables("parameters", function.parameters());
    if (!metadata.empty()) print_line("metadata");
    for (const auto& [key, value] : metadata) {
      print_line(text("  {:<32} {}", key,
                      value.size() > longest_metadata || value.find('\n') != std::string::npos
                          ? text("({} bytes)", value.size())
                          : value));
    }
    print_line(text("{} trainable numbers", inspection.parameters));
    if (inspection.flops) print_line(text("{:.0f} FLOPs a run, with each symbolic size at 1", *inspection.flops));
    if (inspection.plan) print_line("plan\n" + *inspection.plan);
  }

  void wrote(const char* /*kind*/, const std::filesystem::path& path) override { print_line(text("wrote {}", path)); }

  void listed(const std::vector<DeviceReport>& devices) override {
    for (const DeviceReport& report : devices) {
      print_line(report.name.empty() ? to_string(report.device) : text("{}  {}", report.device, report.name));
      if (!report.problem.empty()) print_line("  not usable: " + report.problem);
      for (const auto& [key, value] : report.details) print_line(text("  {}: {}", key, value));
    }
  }
};

}  // namespace

std::unique_ptr<Printer> text_printer() { return std::make_unique<TextPrinter>(); }

}  // namespace weft::cli
