#include "weft/serialization/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "weft/tensor/text.h"

namespace weft {
namespace {

static_assert(std::endian::native == std::endian::little, "Files hold little-endian numbers, which are used in place.");

struct OpenFile {
  int descriptor;

  ~OpenFile() {
    if (descriptor >= 0) ::close(descriptor);
  }
};

}  // namespace

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  auto check = [&](bool succeeded) {
    if (!succeeded) fail("cannot read {}: {}", path_, std::generic_category().message(errno));
  };
  // Without O_NONBLOCK, opening a named pipe would wait for a writer.
  const OpenFile file = {::open(path_.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)};
  struct stat status = {};
  check(file.descriptor >= 0 && ::fstat(file.descriptor, &status) == 0);
  if (!S_ISREG(status.st_mode)) {
    fail("cannot read {}: it is {}", path_, S_ISDIR(status.st_mode) ? "a folder" : "not a regular file");
  }
  size_ = static_cast<size_t>(status.st_size);
  if (size_ == 0) return;

  void* address = ::mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.descriptor, 0);
  check(address != MAP_FAILED);
  memory_.reset(static_cast<const char*>(address), [address, size = size_](const char*) { ::munmap(address, size); });
}

Tensor MappedFile::tensor(size_t offset, DType dtype, const Shape& shape) const {
  const auto count = static_cast<size_t>(element_count(shape));
  if (offset > size_ || count > (size_ - offset) / size_of(dtype)) {
    fail("it is cut short: {}{} starts at byte {} and does not fit in its {} bytes", dtype, shape, offset, size_);
  }
  const std::string_view elements = bytes().substr(offset, count * size_of(dtype));
  if (dtype == boolean && std::ranges::any_of(elements, [](char byte) { return byte != 0 && byte != 1; })) {
    fail("the bool array at byte {} has an element that is neither 0 nor 1", offset);
  }
  if (count > 0 && offset % size_of(dtype) == 0) {
    return Tensor::wrap(elements.data(), {dtype, shape, dense_strides(shape)}, Device::cpu(), true, memory_);
  }
  const Tensor copy = Tensor::empty(dtype, shape);
  if (count > 0) std::memcpy(copy.mutable_bytes(), elements.data(), elements.size());
  return copy.alias(true);
}

}  // namespace weft
