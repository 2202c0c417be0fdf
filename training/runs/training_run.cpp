#include "weft/training/runs/training_run.h"

#include <cmath>

#include "weft/tensor/text.h"
#include "weft/training/runs/checkpoints.h"
#include "weft/training/runs/experiment.h"
#include "weft/training/runs/model_size.h"
#include "weft/training/runs/run_folder.h"
#include "weft/training/runs/stopwatch.h"

namespace weft {
namespace {

class TestSet {
 public:
  TestSet(Dataset data, const Objective& objective) : data_(std::move(data)), scorer_(objective.scorer()) {
    objective.check(data_);
  }

  Scores score() {
    Scores scores = scorer_.score(data_.reader);
    if (!std::isfinite(scores.loss)) {
      data_.setting.reject(text("the loss on it is {}; the data or the weights may hold NaN or infinity", scores.loss));
    }
    return scores;
  }

 private:
  Dataset data_;
  Scorer scorer_;
};

std::optional<TestSet> optional_test_set(const Config& config, const Experiment& experiment) {
  if (!config.settings["data"]["test"]) return std::nullopt;
  return TestSet(open_dataset(config, Split::test, experiment.train.metadata), experiment.objective);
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

class TrainingRun {
 public:
  // The folder comes last, so that a config with a mistake leaves it as it was.
  TrainingRun(const Config& config, const ModelRegistry& registry, RunObserver& observer)
      : config_(config),
        observer_(observer),
        experiment_(config, registry),
        test_(optional_test_set(config, experiment_)),
        folder_(config.output) {}

  void start(bool resume) {
    if (resume && restore_checkpoint(config_, experiment_, folder_, observer_)) return;
    if (resume) observer_.note(text("there is no checkpoint in {}, so the run starts afresh", config_.output));
    if (const auto aside = folder_.move_earlier_run_aside())
      observer_.note(text("moved the earlier run to {}", *aside));
  }

  RunResult finish() {
    std::optional<EpochReport> last;
    while (reader().position().epoch < config_.epochs) last = run_epoch();
    RunResult result = {.last_epoch = last ? *last : report_epoch({.first_sample = trainer().scores().samples}),
                        .parameters = trainable_count(experiment_.model),
                        .model = model_path_in(config_.output)};
    save(Model{experiment_.model, experiment_.train.metadata}, result.model);
    return result;
  }

 private:
  Reader& reader() { return experiment_.train.reader; }
  Trainer& trainer() { return experiment_.trainer; }

  EpochReport run_epoch() {
    // Not at the end of an epoch: its checkpoint keeps the scores, for a resumed run that has nothing left to do.
    if (reader().position().batch == 0) trainer().reset_scores();
    const Stretch stretch = {.first_batch = reader().position().batch, .first_sample = trainer().scores().samples};
    Stopwatch since_report;
    for (const Batch& batch : reader()) {
      trainer().set_rate(config_.optimizer.rate * config_.schedule(epochs_before_this_batch()));
      trainer().step(batch);
      if (config_.checkpoint_every_steps > 0 && trainer().step_count() % config_.checkpoint_every_steps == 0) {
        save_checkpoint(config_, experiment_, folder_);
      }
      if (since_report.seconds() >= observer_.seconds_between_reports()) {
        observer_.steps_done(report_steps(stretch));
        since_report = {};
      }
    }
    EpochReport report = report_epoch(stretch);
    folder_.log(report);
    save_checkpoint(config_, experiment_, folder_);
    observer_.epoch_done(report);
    return report;
  }

  double epochs_before_this_batch() {
    const auto [epoch, batches_read] = reader().position();
    const std::optional<int64_t> batches = reader().batches_per_epoch();
    const double part = batches ? static_cast<double>(batches_read - 1) / static_cast<double>(*batches) : 0;
    return static_cast<double>(epoch) + part;
  }

  StepReport report_steps(const Stretch& stretch) {
    const auto [epoch, batch] = reader().position();
    StepReport report = {.epoch = epoch + 1,
                         .epochs = config_.epochs,
                         .batches_done = batch,
                         .batches = reader().batches_per_epoch(),
                         .scores = trainer().scores()};
    report.samples_per_second = stretch.samples_per_second(report.scores);
    if (report.batches) {
      const double left = static_cast<double>(config_.epochs - epoch) * static_cast<double>(*report.batches) -
                          static_cast<double>(batch);
      report.seconds_left = left * stretch.stopwatch.seconds() / static_cast<double>(batch - stretch.first_batch);
    }
    return report;
  }

  EpochReport report_epoch(const Stretch& stretch) {
    EpochReport report = {.epoch = reader().position().epoch,
                          .epochs = config_.epochs,
                          .steps = trainer().step_count(),
                          .train = trainer().scores(),
                          .rate = trainer().rate()};
    report.samples_per_second = stretch.samples_per_second(report.train);
    report.seconds = stretch.stopwatch.seconds();
    if (test_) report.test = test_->score();
    return report;
  }

  const Config& config_;
  RunObserver& observer_;
  Experiment experiment_;
  std::optional<TestSet> test_;
  RunFolder folder_;
};

}  // namespace

Figures figures_of(const Scores& scores, const std::string& prefix) {
  Figures figures = {{prefix + "loss", scores.loss}};
  for (const auto& [name, value] : scores.metrics) figures.emplace_back(prefix + name, value);
  return figures;
}

Figures figures_of(const EpochReport& report) {
  Figures figures = figures_of(report.train);
  if (report.test) {
    for (auto& figure : figures_of(*report.test, "test_")) figures.push_back(std::move(figure));
  }
  return figures;
}

RunResult train_config(const Config& config, const ModelRegistry& registry, bool resume, RunObserver& observer) {
  TrainingRun run(config, registry, observer);
  run.start(resume);
  return run.finish();
}

Scores evaluate_config(const Config& config) {
  const std::filesystem::path path = model_path_in(config.output);
  if (!std::filesystem::exists(path)) fail("there is no {}; `weft train` writes it", path);
  Dataset data = open_dataset(config, Split::test, load_model(path).metadata);
  const Objective objective(config, load_model_for(path, request_for(data)), data);
  return TestSet(std::move(data), objective).score();
}

}  // namespace weft
