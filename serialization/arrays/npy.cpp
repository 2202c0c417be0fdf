#include "weft/serialization/arrays/npy.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "weft/serialization/arrays/formats.h"
#include "weft/serialization/arrays/npy_header.h"
#include "weft/serialization/atomic_file.h"
#include "weft/serialization/file_errors.h"
#include "weft/serialization/mapped_file.h"

namespace weft {
namespace {

// A view of the elements as they lie in the file.
Tensor stored_elements(const MappedFile& file, const NpyHeader& header) {
  if (!header.is_column_major) return file.tensor(header.size, header.dtype, header.shape);
  std::vector<int64_t> reversal(header.shape.size());
  std::iota(reversal.rbegin(), reversal.rend(), 0);
  return file.tensor(header.size, header.dtype, {header.shape.rbegin(), header.shape.rend()}).transpose(reversal);
}

Tensor with_bytes_swapped(const Tensor& tensor) {
  Tensor copy = tensor.clone();
  std::byte* const bytes = copy.mutable_bytes();
  const size_t width = size_of(copy.dtype());
  for (size_t start = 0, end = copy.byte_size(); start < end; start += width) {
    std::reverse(bytes + start, bytes + start + width);
  }
  return copy;
}

// In the machine's byte order, and with any strides.
Tensor elements_of(const MappedFile& file) {
  const NpyHeader header = parse_npy_header(file.bytes());
  const Tensor stored = stored_elements(file, header);
  if (const size_t extra = file.bytes().size() - header.size - stored.byte_size(); extra != 0) {
    fail("{} bytes follow its {}{}: it is damaged, or holds several arrays", extra, header.dtype, header.shape);
  }
  return header.is_big_endian ? with_bytes_swapped(stored) : stored;
}

}  // namespace

Tensor read_npy(const MappedFile& file) { return elements_of(file).dense().alias(true); }

Tensor npy_elements(const Tensor& tensor) {
  const Tensor host = tensor.to(Device::cpu()).dense();
  return host.dtype() == bf16 ? host.cast(f32) : host;
}

Tensor load_npy(const std::filesystem::path& path) {
  const MappedFile file(path);
  return naming_file("read", path, [&] { return elements_of(file).clone(); });
}

Tensor map_npy(const std::filesystem::path& path) {
  const MappedFile file(path);
  return naming_file("read", path, [&] { return read_npy(file); });
}

void save_npy(const Tensor& tensor, const std::filesystem::path& path) {
  const Tensor elements = npy_elements(tensor);
  AtomicFile file(path);
  file.write(make_npy_header(elements.dtype(), elements.shape()));
  file.write(bytes_of(elements));
  file.commit();
}

}  // namespace weft
