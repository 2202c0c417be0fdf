#include "weft/training/runs/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "weft/tensor/text.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Of one length, so that names sort as steps do.
std::string checkpoint_name(int64_t step) { return text("step-{:010}.weft", step); }

bool is_checkpoint(const fs::path& path) {
  const std::string name = path.filename().string();
  return name.size() == checkpoint_name(0).size() && name.starts_with("step-") && name.ends_with(".weft");
}

// What an AtomicFile leaves when its process is killed.
bool is_half_written(const fs::path& path) {
  return path.filename().string().starts_with(".weft-") && path.extension() == ".partial";
}

}  // namespace

void make_folder(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) fail("cannot make the folder {}: {}", path, error.message());
}

RunFolder::RunFolder(fs::path path) : path_(std::move(path)) {
  make_folder(path_);
  if (access(path_.c_str(), W_OK) == 0) descriptor_ = open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0) fail("cannot write to the folder {}: {}", path_, std::generic_category().message(errno));
  // A file system that has no locks fails in another way, and the run goes on without one.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor_);
    fail("another run is writing to {}; wait for it, or choose another folder with the key output", path_);
  }
}

RunFolder::~RunFolder() { close(descriptor_); }

std::optional<fs::path> RunFolder::move_earlier_run_aside() const {
  std::vector<std::string_view> names = {run_file::checkpoints, run_file::model,  run_file::best,  run_file::epochs,
                                         run_file::steps,       run_file::events, run_file::report};
  std::erase_if(names, [&](std::string_view name) { return !fs::exists(path_ / name); });
  if (names.empty()) return std::nullopt;
  for (int number = 1;; ++number) {
    fs::path aside = path_ / text("earlier-{}", number);
    if (fs::exists(aside)) continue;
    make_folder(aside);
    for (const std::string_view name : names) fs::rename(path_ / name, aside / name);
    return aside;
  }
}

std::vector<fs::path> RunFolder::checkpoints() const {
  std::vector<fs::path> paths;
  if (!fs::exists(path_ / run_file::checkpoints)) return paths;
  for (const auto& entry : fs::directory_iterator(path_ / run_file::checkpoints)) {
    if (is_checkpoint(entry.path())) paths.push_back(entry.path());
  }
  std::ranges::sort(paths, std::greater());
  return paths;
}

fs::path RunFolder::new_checkpoint(int64_t step) const {
  make_folder(path_ / run_file::checkpoints);
  return path_ / run_file::checkpoints / checkpoint_name(step);
}

void RunFolder::prune_checkpoints(int64_t step, int64_t kept) const {
  // Later ones are damaged files that the run resumed from behind. They must not push out good ones.
  for (const fs::path& path : checkpoints()) {
    if (path.filename() <= checkpoint_name(step) && --kept < 0) fs::remove(path);
  }
}

void RunFolder::remove_half_written() const {
  for (const fs::path& folder : {path_, path_ / run_file::checkpoints}) {
    if (!fs::exists(folder)) continue;
    for (const auto& entry : fs::directory_iterator(folder)) {
      if (is_half_written(entry.path())) fs::remove(entry.path());
    }
  }
}

}  // namespace weft
