#include "weft/training/runs/checkpoints.h"

#include <utility>

#include "weft/tensor/text.h"
#include "weft/training/state.h"

namespace weft {
namespace {

constexpr std::string_view identity_prefix = "run.";
constexpr size_t differences_shown = 3;

// The trainer compares its own state.
Metadata identity_of(const FitOptions& options) {
  Metadata identity;
  for (const auto& [key, value] : options.checkpoints.identity) identity[text("{}{}", identity_prefix, key)] = value;
  if (options.keep_best) identity[text("{}figure for keep_best", identity_prefix)] = options.watch.figure;
  return identity;
}

void check_same_run(Metadata saved, Metadata own, const std::filesystem::path& path) {
  constexpr std::string_view absent = "not set";
  for (const auto& [key, value] : saved) {
    if (key.starts_with(identity_prefix)) own.emplace(key, absent);
  }
  std::string differences;
  size_t count = 0;
  for (const auto& [key, value] : own) {
    const std::string& other = saved.emplace(key, absent).first->second;
    if (other == value || ++count > differences_shown) continue;
    differences += text("{} its {} is {}, but this run's is {}", count > 1 ? ";" : "",
                        key.substr(identity_prefix.size()), other, value);
  }
  if (count > 0) fail("{} is of another run:{}", path, differences);
}

}  // namespace

void save_checkpoint(const RunFolder& folder, const Trainer& trainer, const Reader& reader, const Past& past,
                     const FitOptions& options) {
  Metadata metadata = identity_of(options);
  metadata["reader.epoch"] = std::to_string(reader.position().epoch);
  metadata["reader.batch"] = std::to_string(reader.position().batch);
  metadata["epochs"] = past.epoch_lines;
  metadata["best"] = past.best_bytes;
  trainer.save_state(folder.new_checkpoint(trainer.step_count()), std::move(metadata));
  folder.prune_checkpoints(trainer.step_count(), options.checkpoints.keep);
}

std::filesystem::path newest_checkpoint(const RunFolder& folder, const std::function<void(const std::string&)>& note) {
  const auto paths = folder.checkpoints();
  if (paths.empty()) return {};
  for (const std::filesystem::path& path : paths) {
    try {
      load_model(path);
      return path;
    } catch (const Error& error) {
      note(text("passing over a damaged checkpoint: {}", error.what()));
    }
  }
  fail("every checkpoint in {} is damaged; without --resume, the run starts afresh", paths.front().parent_path());
}

Past restore_checkpoint(const std::filesystem::path& path, Trainer& trainer, Reader& reader,
                        const FitOptions& options) {
  Metadata metadata = load_model(path).metadata;
  check_same_run(metadata, identity_of(options), path);
  const ReaderPosition position = {.epoch = saved_count(metadata, "reader.epoch", path),
                                   .batch = saved_count(metadata, "reader.batch", path)};
  if (position.epoch > options.epochs || (position.epoch == options.epochs && position.batch > 0)) {
    fail("{} has trained for longer than train.epochs, which is {}", path, options.epochs);
  }
  trainer.load_state(path);
  reader.seek(position);
  return {std::move(metadata["epochs"]), std::move(metadata["best"])};
}

}  // namespace weft
