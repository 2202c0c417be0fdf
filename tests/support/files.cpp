#include "weft/tests/support/files.h"

#include <cstdlib>
#include <fstream>
#include <system_error>

#include "weft/serialization/mapped_file.h"
#include "weft/tensor/text.h"

namespace weft::test {

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "weft-test-XXXXXX";
  if (::mkdtemp(pattern.data()) == nullptr) fail("cannot make the folder {}", pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::filesystem::path TemporaryFolder::write(const std::filesystem::path& name, std::string_view bytes) const {
  std::filesystem::path path = path_ / name;
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);
  if (!(std::ofstream(path, std::ios::binary) << bytes << std::flush)) fail("cannot write {}", path);
  return path;
}

std::string contents_of(const std::filesystem::path& path) { return std::string(MappedFile(path).bytes()); }

}  // namespace weft::test
