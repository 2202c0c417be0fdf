#include "weft/training/fit.h"

#include <algorithm>

#include "weft/tensor/text.h"
#include "weft/training/brake.h"
#include "weft/training/exchange.h"
#include "weft/training/runs/fitting.h"
#include "weft/training/runs/run_files.h"

namespace weft {
namespace {

std::string bytes_of(const Variables& parameters) {
  std::string bytes;
  for (const Variable& parameter : parameters) {
    const Tensor value = parameter.value().to(Device::cpu());
    bytes.append(reinterpret_cast<const char*>(value.bytes()), value.byte_size());
  }
  return bytes;
}

void set_from_bytes(const Variables& parameters, std::string_view bytes) {
  for (const Variable& parameter : parameters) {
    const Tensor value = Tensor::empty(parameter.dtype(), parameter.value().shape());
    if (bytes.size() < value.byte_size()) fail("the checkpoint's best epoch is of a smaller model");
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(value.mutable_bytes()), value.byte_size()));
    parameter.set_value(value);
  }
}

// Where the reader cannot say, the first epoch is counted, and stands for all.
int64_t batches_in_epoch(Reader& reader) {
  if (const auto known = reader.batches_per_epoch()) return *known;
  const ReaderPosition position = reader.position();
  reader.seek({});
  int64_t count = 0;
  while (reader.next()) ++count;
  reader.seek(position);
  return count;
}

// The part of an epoch that this process trains.
struct Stretch {
  int64_t first_batch = 0;
  int64_t first_sample = 0;
  Stopwatch stopwatch;

  double samples_per_second(const Scores& scores) const {
    return static_cast<double>(scores.samples - first_sample) / stopwatch.seconds();
  }
};

class Fitting : RunState {
 public:
  explicit Fitting(const RunState& run) : RunState(run) {
    if (options.epochs < 1) fail("fit: expected 1 or more epochs, but got {}", options.epochs);
    if (options.checkpoints.keep < 1) fail("fit: at least 1 checkpoint must be kept");
    if (options.resume && options.folder.empty()) fail("fit: resuming needs a folder");
    if (options.schedule) batches_ = std::max<int64_t>(batches_in_epoch(reader), 1);
    if (leads_ && !options.folder.empty()) files_.emplace(static_cast<const RunState&>(*this));
    const std::filesystem::path checkpoint = from_leader(files_ ? files_->prepare().string() : "");
    if (!checkpoint.empty()) resume(checkpoint);
    // A saved Parameter that has not been used yet would have other bytes.
    for (const Variable& parameter : model.function.parameters()) parameter.value();
    if (files_) files_->start();
  }

  FitResult run() {
    while (reader.position().epoch < options.epochs && !is_out_of_patience()) {
      if (!run_epoch()) return {.epochs = epochs};
    }
    if (epochs.empty()) fail("fit: the reader is already past epoch {}", options.epochs);
    const bool goes_back = options.keep_best && best() + 1 < epochs.size();
    const int64_t model_epoch = (goes_back ? epochs[best()] : epochs.back()).epoch;
    if (leads_ && reader.position().epoch < options.epochs) {
      note(text("stopped early: {} has not improved since epoch {}", options.watch.figure, epochs[best()].epoch));
    }
    if (goes_back) {
      set_from_bytes(model.function.parameters(), past.best_bytes);
      if (leads_) note(text("keeping the model of epoch {}, which has the best {}", model_epoch, options.watch.figure));
    }
    if (files_) files_->finish(model_epoch);
    return {epochs, model_epoch};
  }

 private:
  std::string from_leader(const std::string& bytes) const { return team_ ? team_->broadcast(bytes) : bytes; }
  bool in_any_process(bool holds) const { return team_ ? team_->any(holds) : holds; }

  // The first of equals.
  size_t best() const {
    const std::vector<double> figures = watched(epochs, options.watch);
    return std::ranges::min_element(figures) - figures.begin();
  }

  bool is_out_of_patience() const {
    return options.patience && !epochs.empty() && static_cast<int64_t>(epochs.size() - 1 - best()) >= *options.patience;
  }

  void resume(const std::filesystem::path& checkpoint) {
    past = restore_checkpoint(checkpoint, trainer, reader, options);
    epochs = epochs_in(past.epoch_lines);
    if (leads_) note(text("resuming from {}", checkpoint));
  }

  // False if it was interrupted.
  bool run_epoch() {
    if (reader.position().batch == 0) trainer.reset_scores();
    const double rate =
        first_rate_ * (options.plateau ? options.plateau->factor_after(watched(epochs, options.watch)) : 1);
    const Stretch stretch = {.first_batch = reader.position().batch, .first_sample = trainer.scores().samples};
    const Callbacks& callbacks = options.callbacks;
    if (files_) files_->start_epoch();
    Stopwatch since_progress;
    ReaderPosition position = reader.position();
    for (const Batch& batch : reader) {
      position = reader.position();
      trainer.set_rate(rate * factor_for_this_batch());
      trainer.step(batch);
      if (callbacks.on_step) callbacks.on_step(trainer);
      const RunFiles::Due due = files_ ? files_->due() : RunFiles::Due();
      const bool shows_progress =
          leads_ && callbacks.on_progress && since_progress.seconds() >= callbacks.seconds_between_progress;
      const bool is_asked_to_stop = callbacks.should_interrupt && callbacks.should_interrupt();
      const bool looks = in_any_process(due.log_point || due.checkpoint || shows_progress || is_asked_to_stop);
      if (looks) check_steps(position);
      if (files_) files_->step_done(due);
      if (shows_progress) {
        callbacks.on_progress(progress(stretch));
        since_progress = {};
      }
      if (!looks || !in_any_process(is_asked_to_stop)) continue;
      if (files_) files_->interrupt();
      return false;
    }
    trainer.apply_accumulated();
    check_steps(position);
    end_epoch(stretch, position);
    return true;
  }

  // A GPU tells of a bad step only when it is waited for, and of a bad index only in the process that met it. So all
  // wait here before rank 0 reads or writes what the steps gave.
  void check_steps(const ReaderPosition& after_last_batch) {
    std::optional<int64_t> braked_step;
    std::optional<std::string> fault;
    try {
      trainer.scores();
    } catch (const Braked& braked) {
      braked_step = braked.step();
    } catch (const BrokenExchange&) {
      throw;
    } catch (const Error& error) {
      if (team_ == nullptr) throw;
      fault = error.what();
    }
    if (team_ != nullptr) throw_first_error(*team_, fault);
    if (!braked_step) return;
    // Given that step's batch again, the trainer throws an error that names the node.
    const int64_t batch = after_last_batch.batch - (trainer.step_count() - *braked_step) - 1;
    reader.seek({.epoch = after_last_batch.epoch, .batch = std::max<int64_t>(batch, 0)});
    if (const std::optional<Batch> again = reader.next()) trainer.step(*again);
    throw Braked(*braked_step);
  }

  double factor_for_this_batch() const {
    double factor = 1;
    if (const int64_t step = trainer.step_count() + 1; step < options.warm_up_steps) {
      factor = static_cast<double>(step) / static_cast<double>(options.warm_up_steps);
    }
    if (!options.schedule) return factor;
    const auto [epoch, batches_read] = reader.position();
    const double part = static_cast<double>(std::min(batches_read, batches_) - 1) / static_cast<double>(batches_);
    return factor * options.schedule(static_cast<double>(epoch) + part);
  }

  Progress progress(const Stretch& stretch) const {
    const auto [epoch, batch] = reader.position();
    Progress report = {
        .epoch = epoch + 1, .batches_done = batch, .batches = reader.batches_per_epoch(), .scores = trainer.scores()};
    report.samples_per_second = stretch.samples_per_second(report.scores);
    if (report.batches) {
      const double left = static_cast<double>(options.epochs - epoch) * static_cast<double>(*report.batches) -
                          static_cast<double>(batch);
      report.seconds_left = left * stretch.stopwatch.seconds() / static_cast<double>(batch - stretch.first_batch);
    }
    return report;
  }

  // Through a line of JSON, so that every process, and every resumed run, decides by the same numbers.
  std::string score_epoch(const Stretch& stretch) const {
    const Scores scores = trainer.scores();
    EpochReport report = {.epoch = reader.position().epoch,
                          .steps = trainer.step_count(),
                          .figures = figures_of(scores),
                          .rate = trainer.rate(),
                          .samples_per_second = stretch.samples_per_second(scores),
                          .seconds = stretch.stopwatch.seconds()};
    if (!leads_) return from_leader("");
    if (options.evaluate) std::ranges::move(options.evaluate(), std::back_inserter(report.figures));
    if (options.keep_best || options.patience || options.plateau) watched({report}, options.watch);
    return from_leader(to_json_line(report));
  }

  void end_epoch(const Stretch& stretch, const ReaderPosition& after_last_batch) {
    std::string line;
    try {
      line = score_epoch(stretch);
    } catch (const std::exception&) {
      // The steps were sound, and a resumed run need only score them again.
      reader.seek(after_last_batch);
      if (files_) files_->checkpoint();
      throw;
    }
    past.epoch_lines += line;
    epochs.push_back(epochs_in(line).at(0));
    const bool is_new_best = options.keep_best && best() + 1 == epochs.size();
    if (is_new_best) past.best_bytes = bytes_of(model.function.parameters());
    if (files_) files_->epoch_done(is_new_best);
    if (leads_ && options.callbacks.on_epoch) options.callbacks.on_epoch(epochs.back());
  }

  const Team* team_ = trainer.team();
  bool leads_ = team_ == nullptr || team_->rank() == 0;
  double first_rate_ = trainer.rate();
  int64_t batches_ = 1;  // In an epoch, for the schedule.
  std::optional<RunFiles> files_;
};

}  // namespace

Figures figures_of(const Scores& scores, const std::string& prefix) {
  Figures figures = {{prefix + "loss", scores.loss}};
  for (const auto& [name, value] : scores.metrics) figures.emplace_back(prefix + name, value);
  return figures;
}

FitResult fit(const Model& model, Trainer& trainer, Reader& reader, const FitOptions& options,
              const RunDescription& description) {
  const double first_rate = trainer.rate();
  try {
    FitResult result = Fitting({model, trainer, reader, options, description}).run();
    trainer.set_rate(first_rate);
    return result;
  } catch (...) {
    trainer.set_rate(first_rate);  // Or another call would schedule a rate that is scheduled already.
    throw;
  }
}

FitResult fit(const Model& model, Trainer& trainer, Reader& reader, const FitOptions& options) {
  return fit(model, trainer, reader, options, {});
}

}  // namespace weft
