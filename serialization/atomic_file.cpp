#include "weft/serialization/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>
#include <utility>

#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr size_t buffer_bytes = size_t{64} << 10;

// Makes a rename in `folder` last through a power cut. The file is in place by now, so a folder that cannot be opened
// or synced, as on some network file systems, is no reason to report a failed write.
void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  ::fsync(descriptor);
  ::close(descriptor);
}

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code error;
  target_ = std::filesystem::absolute(path_, error);
  if (!error) target_ = std::filesystem::weakly_canonical(target_, error);
  if (error) fail("cannot write {}: {}", path_, error.message());

  struct stat earlier = {};
  const bool replaces = ::stat(target_.c_str(), &earlier) == 0;
  if (replaces && !S_ISREG(earlier.st_mode)) {
    fail("cannot write {}: it is {}", path_, S_ISDIR(earlier.st_mode) ? "a folder" : "not a regular file");
  }

  std::random_device random;
  temporary_ = target_.parent_path() / text(".weft-{:08x}{:08x}.partial", random(), random());
  descriptor_ = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
  if (descriptor_ < 0 && errno == ENOENT) fail("cannot write {}: there is no folder {}", path_, target_.parent_path());
  check(descriptor_ >= 0);
  // File systems without permissions refuse this, and lose nothing by it.
  if (replaces) ::fchmod(descriptor_, earlier.st_mode & ACCESSPERMS);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  if (buffer_.size() + bytes.size() > buffer_bytes) write_through(std::exchange(buffer_, {}));
  if (bytes.size() > buffer_bytes) return write_through(bytes);
  buffer_ += bytes;
}

void AtomicFile::write_through(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    check(written >= 0);
    bytes.remove_prefix(static_cast<size_t>(written));
  }
}

void AtomicFile::commit() {
  write_through(buffer_);
  check(::fsync(descriptor_) == 0);
  check(::close(std::exchange(descriptor_, -1)) == 0);
  check(std::rename(temporary_.c_str(), target_.c_str()) == 0);
  temporary_.clear();
  sync_folder(target_.parent_path());
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) fail("cannot write {}: {}", path_, std::generic_category().message(errno));
}

void write_file(const std::filesystem::path& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  file.commit();
}

}  // namespace weft
