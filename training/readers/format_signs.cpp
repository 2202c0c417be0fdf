#include "weft/training/readers/format_signs.h"

#include <fstream>

#include "weft/training/readers/words.h"

namespace weft {

std::string extension_of(const std::filesystem::path& path) { return lowered(path.extension().string()); }

std::string first_bytes(const std::filesystem::path& path, size_t count) {
  if (!is_regular_file(path)) return {};
  std::string bytes(count, '\0');
  std::ifstream file(path, std::ios::binary);
  bytes.resize(file.read(bytes.data(), std::ssize(bytes)).gcount());
  return bytes;
}

}  // namespace weft
