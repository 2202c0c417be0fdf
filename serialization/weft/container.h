#pragma once

// Internal: the envelope of a .weft file: a header, a message, aligned blocks of elements, and a checksum.

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string_view>
#include <vector>

#include "weft/serialization/mapped_file.h"
#include "weft/tensor/tensor.h"

namespace weft {

inline constexpr uint64_t format_version = 1;
// Parsing can take fifty times a message's size in memory.
inline constexpr size_t max_message_bytes = size_t{64} << 20;

// The blocks may have any strides and device.
void write_container(const std::filesystem::path& path, std::string_view message, const std::vector<Tensor>& blocks);

class ContainerReader {
 public:
  // Checks the version, the sizes and the checksum.
  explicit ContainerReader(MappedFile file);

  std::string_view message() const { return message_; }
  // A read-only view of the file. Blocks have no stored offsets, so no two can overlap.
  Tensor next_block(DType dtype, const Shape& shape);
  void expect_end() const;

 private:
  MappedFile file_;
  std::string_view message_;
  size_t position_ = 0;
  size_t end_ = 0;  // Where the checksum starts.
};

}  // namespace weft
