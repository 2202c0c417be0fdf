#include "weft/serialization/arrays/npy_header.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <set>

#include "weft/tensor/text.h"

namespace weft {
namespace {

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t length_position = 8;  // After the magic and two bytes of version.
constexpr size_t alignment = 64;

struct ElementType {
  std::string_view code;
  DType dtype;
};

constexpr std::array<ElementType, 12> element_types = {{{"b1", boolean},
                                                        {"i1", i8},
                                                        {"i2", i16},
                                                        {"i4", i32},
                                                        {"i8", i64},
                                                        {"u1", u8},
                                                        {"u2", u16},
                                                        {"u4", u32},
                                                        {"u8", u64},
                                                        {"f2", f16},
                                                        {"f4", f32},
                                                        {"f8", f64}}};

// Reads the Python literal `{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }`.
class DictionaryParser {
 public:
  explicit DictionaryParser(std::string_view literal) : rest_(literal) {}

  NpyHeader parse() {
    std::set<std::string_view> keys;
    sequence("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      value_of(key);
      keys.insert(key);
    });
    skip_spaces();
    if (!rest_.empty()) reject("its end");
    if (keys.size() != 3) fail("its header needs the keys descr, fortran_order and shape, but has only {}", keys);
    return header_;
  }

 private:
  void value_of(std::string_view key) {
    if (key == "descr") {
      element_type();
    } else if (key == "fortran_order") {
      header_.is_column_major = accept("True");
      if (!header_.is_column_major) expect("False");
    } else if (key == "shape") {
      header_.shape.clear();
      sequence("(", ")", [&] { header_.shape.push_back(size()); });
    } else {
      fail("its header has the unknown key {:?}", key.substr(0, max_quoted));
    }
  }

  void element_type() {
    if (accept("[")) fail("its elements are records: save each field as an array of its own");
    const std::string_view description = string();
    const std::string_view code = description.substr(description.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto type = std::ranges::find(element_types, code, &ElementType::code);
    if (type == element_types.end()) {
      fail("its element type {:?} is not bool, an integer, or a float of 16 to 64 bits",
           description.substr(0, max_quoted));
    }
    header_.dtype = type->dtype;
    header_.is_big_endian = description.starts_with('>');
  }

  int64_t size() {
    if (header_.shape.size() == max_rank) fail("it has more axes than the limit of {}", max_rank);
    skip_spaces();
    int64_t number = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), number);
    if (error != std::errc() || number < 0) reject("a size below 2^63");
    rest_.remove_prefix(static_cast<size_t>(end - rest_.data()));
    accept("L");  // As Python 2 wrote long integers.
    return number;
  }

  std::string_view string() {
    skip_spaces();
    const size_t end = rest_.find_first_of("'\"") == 0 ? rest_.find(rest_[0], 1) : std::string_view::npos;
    if (end == std::string_view::npos) reject("a string");
    const std::string_view contents = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return contents;
  }

  // Items with commas between them, and perhaps one after the last.
  template <class Item>
  void sequence(std::string_view open, std::string_view close, const Item& item) {
    expect(open);
    while (!accept(close)) {
      item();
      if (!accept(",")) return expect(close);
    }
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    const bool is_next = rest_.starts_with(token);
    if (is_next) rest_.remove_prefix(token.size());
    return is_next;
  }

  void expect(std::string_view token) {
    if (!accept(token)) reject(token);
  }

  [[noreturn]] void reject(std::string_view expected) const {
    fail("its header is damaged: expected {} at {:?}", expected, rest_.substr(0, max_quoted));
  }

  static constexpr size_t max_quoted = 24;
  std::string_view rest_;
  NpyHeader header_;
};

}  // namespace

NpyHeader parse_npy_header(std::string_view bytes) {
  const auto part = [&](size_t position, size_t size) {
    if (position + size > bytes.size()) fail("it is cut short, at {} bytes", bytes.size());
    return bytes.substr(position, size);
  };
  if (bytes.starts_with("PK\x03\x04")) fail("it is a zip archive, such as .npz, not a .npy file");
  if (!magic.starts_with(bytes.substr(0, magic.size()))) fail("it is not a .npy file");
  const int major = static_cast<uint8_t>(part(magic.size(), 2)[0]);
  const int minor = static_cast<uint8_t>(part(magic.size(), 2)[1]);
  if (major < 1 || major > 3 || minor != 0) fail("it has .npy version {}.{}, not 1.0, 2.0 or 3.0", major, minor);

  const size_t length_size = major == 1 ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, part(length_position, length_size).data(), length_size);
  NpyHeader header = DictionaryParser(part(length_position + length_size, length)).parse();
  header.size = length_position + length_size + length;
  return header;
}

std::string make_npy_header(DType dtype, const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += text("{}{}", sizes.empty() ? "" : ", ", size);
  std::string dictionary =
      text("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}", size_of(dtype) == 1 ? "|" : "<",
           std::ranges::find(element_types, dtype, &ElementType::dtype)->code, sizes, shape.size() == 1 ? "," : "");
  while ((length_position + 2 + dictionary.size() + 1) % alignment != 0) dictionary += ' ';
  dictionary += '\n';
  const std::string version_and_length = {1, 0, static_cast<char>(dictionary.size() % 256),
                                          static_cast<char>(dictionary.size() / 256)};
  return std::string(magic) + version_and_length + dictionary;
}

}  // namespace weft
