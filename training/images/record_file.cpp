#include "weft/training/images/record_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

#include "weft/serialization/file_errors.h"
#include "weft/training/images/checks.h"
#include "weft/training/readers/format_signs.h"
#include "weft/training/readers/lines.h"
#include "weft/training/readers/words.h"

namespace weft {
namespace {

constexpr std::string_view magic = "\x0A\x23\xD7\xCE";
constexpr int length_bits = 29;

enum class Part : uint8_t { whole, first, middle, last };

struct Frame {
  Part part = Part::whole;
  int64_t start = 0;  // Of its payload.
  int64_t length = 0;

  bool opens() const { return part == Part::whole || part == Part::first; }
  bool closes() const { return part == Part::whole || part == Part::last; }
  int64_t next() const { return start + (length + 3) / 4 * 4; }
};

std::vector<int64_t> read_index(const std::filesystem::path& path, int64_t file_size) {
  std::vector<int64_t> offsets;
  for (Lines lines(path); !lines.at_end(); lines.advance()) {
    std::string_view rest = lines.line();
    if (take_word(rest).empty()) continue;
    const int64_t offset = parse_number<int64_t>(rest).value_or(-1);
    if (offset < 0 || offset >= file_size) {
      lines.reject(text("expected a key and an offset below {}, but got {}", file_size, excerpt(lines.line())));
    }
    offsets.push_back(offset);
  }
  return offsets;
}

}  // namespace

// The file is not mapped, so that reading all of it does not count as the process's memory.
class RecordFile::Frames {
 public:
  explicit Frames(std::filesystem::path path)
      : path_(std::move(path)),
        size_(static_cast<int64_t>(naming_file("read", path_, [&] { return file_size(path_); }))),
        descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) fail("cannot read {}: {}", path_, std::generic_category().message(errno));
  }
  Frames(const Frames&) = delete;
  Frames& operator=(const Frames&) = delete;
  ~Frames() { close(descriptor_); }

  int64_t size() const { return size_; }

  // Appends up to `most` bytes of the record at `offset`, and gives the offset that follows it.
  int64_t read_record(int64_t offset, size_t most, std::string& record) const {
    for (bool is_first = true;; is_first = false) {
      const Frame frame = frame_at(offset);
      if (frame.opens() != is_first) fail("{}: the part of a record at byte {} is out of order", path_, offset);
      // The writer cut the record wherever it held the magic number, and left that out.
      if (!is_first) record += magic.substr(0, most - record.size());
      append(frame.start, std::min(static_cast<size_t>(frame.length), most - record.size()), record);
      offset = frame.next();
      if (frame.closes()) return offset;
    }
  }

 private:
  Frame frame_at(int64_t offset) const {
    std::string header;
    append(offset, magic.size() + sizeof(uint32_t), header);
    uint32_t word = 0;
    std::memcpy(&word, &header[magic.size()], sizeof(word));
    const Frame frame = {static_cast<Part>(word >> length_bits), offset + std::ssize(header),
                         word % (1U << length_bits)};
    if (!header.starts_with(magic) || frame.part > Part::last) fail("{}: no record starts at byte {}", path_, offset);
    if (frame.length > size_ - frame.start) fail("{} is cut short in the record at byte {}", path_, offset);
    return frame;
  }

  void append(int64_t offset, size_t count, std::string& bytes) const {
    bytes.resize(bytes.size() + count);
    while (count > 0) {
      const ssize_t got = pread(descriptor_, &bytes[bytes.size() - count], count, offset);
      if (got == 0) fail("{} is cut short at byte {}", path_, offset);
      if (got < 0 && errno != EINTR) fail("cannot read {}: {}", path_, std::generic_category().message(errno));
      offset += std::max<ssize_t>(got, 0);
      count -= std::max<ssize_t>(got, 0);
    }
  }

  std::filesystem::path path_;
  int64_t size_;
  int descriptor_;
};

RecordFile::RecordFile(const std::filesystem::path& path) : frames_(std::make_shared<const Frames>(path)) {
  if (const auto index = std::filesystem::path(path).replace_extension(".idx"); index != path && exists(index)) {
    offsets_ = read_index(index, frames_->size());
    return;
  }
  std::string nothing;
  for (int64_t offset = 0; offset < frames_->size(); offset = frames_->read_record(offset, 0, nothing)) {
    offsets_.push_back(offset);
  }
}

std::string RecordFile::read(int64_t index, size_t most) const {
  if (index < 0 || index >= size()) fail("there is no record {} among {}", index, size());
  std::string record;
  frames_->read_record(offsets_[index], most, record);
  return record;
}

LabelledRecord unpack_record(std::string_view record) {
  struct {
    uint32_t label_count;
    float only_label;
    uint64_t id;
    uint64_t second_id;
  } header = {};
  if (record.size() < sizeof(header)) fail("a record of {} bytes is too short for a header", record.size());
  record.remove_prefix(record.copy(reinterpret_cast<char*>(&header), sizeof(header)));
  if (header.label_count == 0) return {{header.only_label}, header.id, record};
  if (header.label_count > record.size() / sizeof(float))
    fail("the record is too short for its {} labels", header.label_count);
  std::vector<float> labels(header.label_count);
  record.remove_prefix(record.copy(reinterpret_cast<char*>(labels.data()), labels.size() * sizeof(float)));
  return {std::move(labels), header.id, record};
}

bool is_record_file(const std::filesystem::path& path) { return first_bytes(path, magic.size()) == magic; }

}  // namespace weft
