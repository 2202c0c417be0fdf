#pragma once

// Internal: the files of a run.

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace weft {

namespace run_file {
constexpr std::string_view model = "model.weft";
constexpr std::string_view best = "best.weft";
constexpr std::string_view checkpoints = "checkpoints";
constexpr std::string_view epochs = "log.jsonl";
constexpr std::string_view steps = "steps.jsonl";
constexpr std::string_view events = "tensorboard";
constexpr std::string_view report = "report.html";
}  // namespace run_file

// With those above it. Errors name the path.
void make_folder(const std::filesystem::path& path);

class RunFolder {
 public:
  // Makes the folder, and holds it for this run: one that another live run holds is an error.
  explicit RunFolder(std::filesystem::path path);
  RunFolder(const RunFolder&) = delete;
  RunFolder& operator=(const RunFolder&) = delete;
  ~RunFolder();

  // Moves an earlier run's files, and no others, into a new subfolder, and gives that.
  std::optional<std::filesystem::path> move_earlier_run_aside() const;

  // The newest first.
  std::vector<std::filesystem::path> checkpoints() const;
  // Where to write the checkpoint of that step.
  std::filesystem::path new_checkpoint(int64_t step) const;
  // Of the checkpoints up to that step, leaves the newest `kept`.
  void prune_checkpoints(int64_t step, int64_t kept) const;
  // Removes the files that a killed run left unfinished.
  void remove_half_written() const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace weft
