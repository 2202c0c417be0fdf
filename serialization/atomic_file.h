#pragma once

// Internal: writing a file so that it appears whole or not at all.

#include <filesystem>
#include <string>
#include <string_view>

namespace weft {

// Writes to a hidden sibling of `path`, which `commit` syncs and renames. Without a commit, `path` stays as it was.
// A symbolic link is followed, and a file that is replaced keeps its permissions. Errors name `path`.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(std::string_view bytes);
  void commit();

 private:
  void write_through(std::string_view bytes);
  void check(bool succeeded) const;

  std::filesystem::path path_;
  std::filesystem::path target_;     // `path_` with links resolved.
  std::filesystem::path temporary_;  // Empty once committed.
  int descriptor_ = -1;
  std::string buffer_;
};

void write_file(const std::filesystem::path& path, std::string_view bytes);

}  // namespace weft
