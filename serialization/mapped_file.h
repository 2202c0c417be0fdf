#pragma once

// Internal: reading a file through memory.

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>
#include <utility>

#include "weft/tensor/tensor.h"

namespace weft {

// A read-only mapping of a whole file, which its copies and its tensors keep alive.
class MappedFile {
 public:
  // Anything but a readable regular file is an error that names `path`.
  explicit MappedFile(std::filesystem::path path);
  // A file that is in memory already, such as an entry of an archive. `memory` is aligned for any dtype.
  MappedFile(std::filesystem::path path, std::shared_ptr<const char> memory, size_t size)
      : path_(std::move(path)), memory_(std::move(memory)), size_(size) {}

  const std::filesystem::path& path() const { return path_; }
  std::string_view bytes() const { return {memory_.get(), size_}; }

  // The dense elements that start at `offset`: a read-only view, or a read-only copy where they are misaligned.
  // Elements beyond the end, and a bool that is neither 0 nor 1, are errors, to which the caller adds the path.
  Tensor tensor(size_t offset, DType dtype, const Shape& shape) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<const char> memory_;
  size_t size_ = 0;
};

}  // namespace weft
