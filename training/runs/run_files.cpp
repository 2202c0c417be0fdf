#include "weft/training/runs/run_files.h"

#include <algorithm>

#include "weft/serialization/atomic_file.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

bool is_due(int64_t step, int64_t every) { return every > 0 && step % every == 0; }

double total_loss(const Scores& scores) {
  return scores.samples > 0 ? scores.loss * static_cast<double>(scores.samples) : 0;
}

}  // namespace

std::filesystem::path RunFiles::prepare() const {
  folder_.remove_half_written();
  if (run_.options.resume) {
    std::filesystem::path path = newest_checkpoint(folder_, [&](const std::string& message) { run_.note(message); });
    if (!path.empty()) return path;
    run_.note(text("there is no checkpoint in {}, so the run starts afresh", run_.options.folder));
  }
  if (const auto aside = folder_.move_earlier_run_aside()) run_.note(text("moved the earlier run to {}", *aside));
  return {};
}

void RunFiles::start() {
  log_.emplace(run_.options.folder, run_.trainer.step_count(), run_.past.epoch_lines);
  report();
}

void RunFiles::start_epoch() {
  at_last_point_ = run_.trainer.scores();
  since_point_ = {};
}

RunFiles::Due RunFiles::due() const {
  const int64_t step = run_.trainer.step_count();
  const CheckpointOptions& checkpoints = run_.options.checkpoints;
  const bool is_late = checkpoints.every_seconds > 0 && since_checkpoint_.seconds() >= checkpoints.every_seconds;
  return {.log_point = is_due(step, run_.options.log_every_steps),
          .checkpoint = is_late || is_due(step, checkpoints.every_steps)};
}

void RunFiles::step_done(Due due) {
  if (due.log_point) log_point();
  if (due.checkpoint) checkpoint();
  if (since_report_.seconds() >= seconds_between_reports) report();
}

void RunFiles::epoch_done(bool is_new_best) {
  log_->add(run_.epochs.back());
  if (is_new_best) save(run_.model, run_.options.folder / run_file::best);
  checkpoint();
  if (run_.epochs.size() == 1) report();
}

void RunFiles::interrupt() {
  checkpoint();
  report(text("Interrupted after step {}", run_.trainer.step_count()));
}

void RunFiles::finish(int64_t model_epoch) {
  save(run_.model, run_.options.folder / run_file::model);
  remove(run_.options.folder / run_file::best);
  if (run_.description.on_final_model) run_.description.on_final_model(model_epoch);
  report(text("Finished, with the model of epoch {}", model_epoch));
}

void RunFiles::log_point() {
  const Scores scores = run_.trainer.scores();
  const auto samples = static_cast<double>(scores.samples - at_last_point_.samples);
  log_->add(StepPoint{.steps = run_.trainer.step_count(),
                      .loss = (total_loss(scores) - total_loss(at_last_point_)) / samples,
                      .rate = run_.trainer.rate(),
                      .samples_per_second = samples / since_point_.seconds()});
  at_last_point_ = scores;
  since_point_ = {};
}

void RunFiles::checkpoint() {
  save_checkpoint(folder_, run_.trainer, run_.reader, run_.past, run_.options);
  since_checkpoint_ = {};
}

void RunFiles::report(std::string_view status) {
  const std::string running =
      text("Step {}, in epoch {} of {}", run_.trainer.step_count(),
           std::min(run_.reader.position().epoch + 1, run_.options.epochs), run_.options.epochs);
  const Report report = {.title = absolute(run_.options.folder / "").lexically_normal().parent_path().filename(),
                         .status = status.empty() ? running : std::string(status),
                         .is_live = status.empty(),
                         .model = run_.model.function,
                         .epochs = run_.epochs,
                         .points = log_->points(),
                         .description = run_.description};
  write_file(run_.options.folder / run_file::report, to_html(report));
  since_report_ = {};
}

}  // namespace weft
