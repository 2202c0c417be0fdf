#include "weft/serialization/weft/container.h"

#include <xxhash.h>

#include <array>
#include <cstring>
#include <memory>
#include <new>
#include <utility>

#include "weft/serialization/atomic_file.h"
#include "weft/serialization/weft/format.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

// As in PNG, the first byte is not text and the rest shows a transfer that changed line ends.
constexpr std::array<char, 8> magic = {'\x89', 'W', 'E', 'F', 'T', '\r', '\n', '\x1a'};
constexpr size_t alignment = 64;

struct Header {
  std::array<char, 8> signature = magic;
  uint64_t version = format_version;
  uint64_t file_bytes = 0;
  uint64_t message_bytes = 0;
};
using Checksum = XXH64_hash_t;

constexpr size_t aligned(size_t position) { return (position + alignment - 1) / alignment * alignment; }

template <class T>
std::string_view bytes_of(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

template <class T>
T read_at(std::string_view bytes, size_t position) {
  T value;
  std::memcpy(&value, bytes.data() + position, sizeof(value));
  return value;
}

class ChecksummedFile {
 public:
  explicit ChecksummedFile(const std::filesystem::path& path) : file_(path) {
    if (!hash_) throw std::bad_alloc();
    XXH3_64bits_reset(hash_.get());
  }

  void write(std::string_view bytes) {
    XXH3_64bits_update(hash_.get(), bytes.data(), bytes.size());
    file_.write(bytes);
    position_ += bytes.size();
  }

  void align() {
    static constexpr std::array<char, alignment> zeros = {};
    write({zeros.data(), aligned(position_) - position_});
  }

  void commit() {
    file_.write(bytes_of(XXH3_64bits_digest(hash_.get())));
    file_.commit();
  }

 private:
  AtomicFile file_;
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> hash_ = {XXH3_createState(), XXH3_freeState};
  size_t position_ = 0;
};

}  // namespace

bool is_weft(std::string_view bytes) { return bytes_of(magic).starts_with(bytes.substr(0, magic.size())); }

void write_container(const std::filesystem::path& path, std::string_view message, const std::vector<Tensor>& blocks) {
  size_t end = sizeof(Header) + message.size();
  for (const Tensor& block : blocks) end = aligned(end) + block.byte_size();

  ChecksummedFile file(path);
  file.write(bytes_of(Header{.file_bytes = end + sizeof(Checksum), .message_bytes = message.size()}));
  file.write(message);
  for (const Tensor& block : blocks) {
    const Tensor host = block.to(Device::cpu()).dense();
    file.align();
    file.write({reinterpret_cast<const char*>(host.bytes()), host.byte_size()});
  }
  file.commit();
}

ContainerReader::ContainerReader(MappedFile file) : file_(std::move(file)) {
  const std::string_view bytes = file_.bytes();
  if (bytes.size() < sizeof(Header) + sizeof(Checksum)) fail("it is cut short, at {} bytes", bytes.size());
  const auto header = read_at<Header>(bytes, 0);
  if (header.version > format_version) {
    fail("it has format version {}, which needs a newer Weft: this one reads up to version {}", header.version,
         format_version);
  }
  if (header.file_bytes != bytes.size()) {
    fail("it is {}: it has {} bytes and should have {}", bytes.size() < header.file_bytes ? "cut short" : "damaged",
         bytes.size(), header.file_bytes);
  }
  if (header.message_bytes > max_message_bytes) {
    fail("its graph takes {} bytes, over the limit of {}", header.message_bytes, max_message_bytes);
  }
  end_ = bytes.size() - sizeof(Checksum);
  if (XXH3_64bits(bytes.data(), end_) != read_at<Checksum>(bytes, end_)) {
    fail("it is damaged: its checksum does not match");
  }
  position_ = sizeof(Header) + header.message_bytes;
  if (header.version == 0 || position_ > end_) fail("its header is not valid");
  message_ = bytes.substr(sizeof(Header), header.message_bytes);
}

Tensor ContainerReader::next_block(DType dtype, const Shape& shape) {
  Tensor block = file_.tensor(aligned(position_), dtype, shape);
  position_ = aligned(position_) + block.byte_size();
  return block;
}

void ContainerReader::expect_end() const {
  if (position_ != end_) fail("its blocks end at byte {}, but its graph accounts for {}", end_, position_);
}

}  // namespace weft
