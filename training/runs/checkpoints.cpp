#include "weft/training/runs/checkpoints.h"

#include "weft/tensor/text.h"
#include "weft/training/readers/sequences.h"
#include "weft/training/state.h"

namespace weft {
namespace {

// What the reader's position and the sums of the scores mean nothing without. The trainer compares its own state.
Metadata identity_of(const Config& config, const Dataset& data) {
  std::vector<Type> types;
  for (const Variable& input : data.inputs) types.push_back(input.type());
  return {{"seed", text("{}", config.seed)},
          {"train.batch_size", text("{}", config.batch_size)},
          {"train.batch_tokens", text("{}", config.batch_tokens.value_or(0))},
          {"data.window_bytes",
           text("{}", config.settings["data"]["window_bytes"].integer_or(SequenceBatchOptions().window_bytes, 1))},
          {"train.loss", std::string(config.loss.name)},
          {"data.shuffle", text("{}", config.settings["data"]["shuffle"].flag_or(true))},
          {"type of input", text("{}", types)},
          {"number of samples", text("{}", data.samples)}};
}

void check_same_run(Metadata saved, const Metadata& identity, const std::filesystem::path& path) {
  for (const auto& [key, value] : identity) {
    if (saved[key] != value)
      fail("{} is of another run: its {} is {}, but this run's is {}", path, key, saved[key], value);
  }
}

std::optional<Metadata> readable_metadata(const std::filesystem::path& path, RunObserver& observer) {
  try {
    return load_model(path).metadata;
  } catch (const Error& error) {
    observer.note(text("passing over a damaged checkpoint: {}", error.what()));
    return std::nullopt;
  }
}

}  // namespace

void save_checkpoint(const Config& config, const Experiment& experiment, const RunFolder& folder) {
  Metadata metadata = identity_of(config, experiment.train);
  metadata["reader.epoch"] = std::to_string(experiment.train.reader.position().epoch);
  metadata["reader.batch"] = std::to_string(experiment.train.reader.position().batch);
  const int64_t step = experiment.trainer.step_count();
  experiment.trainer.save_state(folder.new_checkpoint(step), metadata);
  folder.prune_checkpoints(step, config.checkpoints_kept);
}

bool restore_checkpoint(const Config& config, Experiment& experiment, const RunFolder& folder, RunObserver& observer) {
  const auto paths = folder.checkpoints();
  if (paths.empty()) return false;
  for (const std::filesystem::path& path : paths) {
    const std::optional<Metadata> metadata = readable_metadata(path, observer);
    if (!metadata) continue;
    check_same_run(*metadata, identity_of(config, experiment.train), path);
    const ReaderPosition position = {.epoch = saved_count(*metadata, "reader.epoch", path),
                                     .batch = saved_count(*metadata, "reader.batch", path)};
    if (position.epoch > config.epochs || (position.epoch == config.epochs && position.batch > 0)) {
      fail("{} has trained for longer than train.epochs, which is {}", path, config.epochs);
    }
    experiment.trainer.load_state(path);
    experiment.train.reader.seek(position);
    observer.note(text("resuming from {}", path));
    return true;
  }
  fail("every checkpoint in {} is damaged; without --resume, the run starts afresh", paths.front().parent_path());
}

}  // namespace weft
