#include "weft/serialization/cntk/item.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <limits>
#include <memory>
#include <utility>

#include "cntk/cntk.pb.h"
#include "weft/serialization/cntk/format.h"
#include "weft/tensor/text.h"

namespace weft {
namespace {

using namespace std::string_view_literals;

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view large_file_magic = "ktnc";
constexpr std::string_view version_1_magic = "B\0C\0N\0\0\0"sv;

// A version, and an entry that starts with its key. Early ONNX files start alike, but have text in the key's place.
bool starts_as_dictionary(std::string_view bytes) {
  if (!bytes.starts_with("\x08\x01\x12") && !bytes.starts_with("\x08\x02\x12")) return false;
  size_t position = 3;
  while (position < bytes.size() && (bytes[position] & 0x80) != 0) ++position;
  return position + 1 >= bytes.size() || bytes[position + 1] == '\x0a';
}

}  // namespace

bool is_cntk(std::string_view bytes) {
  return bytes.starts_with(large_file_magic) || bytes.starts_with(version_1_magic) || starts_as_dictionary(bytes);
}

namespace cntk {

// It recurses only as deep as protobuf does, which is 100 messages.
class Item::Parser {
 public:
  explicit Parser(const MappedFile& file) : file_(file) {}

  Item parse() {
    const std::string_view bytes = framed_message();
    proto::Dictionary message;
    if (bytes.size() > std::numeric_limits<int32_t>::max() || !message.ParseFromString(bytes)) {
      fail("it starts as a CNTK file, but is cut short or damaged");
    }
    Item root;
    root.value_ = entries(message);
    if (is_large_ && tail_ != file_.bytes().size()) {
      fail("it has {} bytes after its last array", file_.bytes().size() - tail_);
    }
    return root;
  }

 private:
  std::string_view framed_message() {
    const std::string_view bytes = file_.bytes();
    if (bytes.starts_with(version_1_magic)) {
      fail("it is a CNTK v1 model, as BrainScript writes; load and save it with CNTK 2 to get a v2 model");
    }
    is_large_ = bytes.starts_with(large_file_magic);
    if (!is_large_) return bytes;
    uint32_t length = 0;
    const size_t start = large_file_magic.size() + sizeof length;
    if (bytes.size() >= start) std::memcpy(&length, &bytes[large_file_magic.size()], sizeof length);
    tail_ = start + length;
    if (tail_ > bytes.size()) fail("it is cut short: its graph ends at byte {} of {}", tail_, bytes.size());
    return bytes.substr(start, length);
  }

  std::vector<Item> entries(proto::Dictionary& dictionary) {
    std::vector<Item> items;
    bool has_tail = false;
    for (auto& entry : *dictionary.mutable_entries()) {
      const size_t before = tail_;
      items.push_back(item(entry.key(), *entry.mutable_value()));
      // CNTK writes them in the order of a hash table, which the file does not record.
      if (tail_ != before && std::exchange(has_tail, true)) {
        fail(R"(the order of its arrays cannot be told, since "{}" has some and so has a key beside it)", entry.key());
      }
    }
    return items;
  }

  Item item(const std::string& key, proto::Value& value) {
    using Value = proto::Value;
    Item result;
    result.key_ = key;
    auto& slot = result.value_;
    switch (value.payload_case()) {
      case Value::kFlag: slot = int64_t{value.flag()}; break;
      case Value::kSignedInteger: slot = int64_t{value.signed_integer()}; break;
      case Value::kSize: slot = value.size(); break;
      case Value::kSinglePrecision: slot = double{value.single_precision()}; break;
      case Value::kDoublePrecision: slot = value.double_precision(); break;
      case Value::kText: slot = value.text(); break;
      case Value::kShape: slot = Sizes(value.shape().sizes().begin(), value.shape().sizes().end()); break;
      case Value::kAxis: slot = Axis{value.axis().index(), value.axis().name(), value.axis().is_ordered()}; break;
      case Value::kDictionary: slot = entries(*value.mutable_dictionary()); break;
      case Value::kArray: slot = tensor(*value.mutable_array()); break;
      case Value::kVector: {
        std::vector<Item> items;
        for (Value& element : *value.mutable_vector()->mutable_values()) items.push_back(item(key, element));
        slot = std::move(items);
        break;
      }
      case Value::PAYLOAD_NOT_SET: break;
    }
    return result;
  }

  Tensor tensor(proto::Array& array) {
    if (array.storage_format() != 0) fail("it has a sparse array, whose indices CNTK does not save");
    const DType dtype = dtype_of_code(array.data_type());
    const Shape shape(array.shape().sizes().rbegin(), array.shape().sizes().rend());
    if (dtype == i16) return int16s(array, shape);
    const DType stored = arithmetic_type(dtype);
    auto* packed = dtype == i8    ? array.mutable_int8s()
                   : dtype == f64 ? array.mutable_doubles()
                                  : array.mutable_floats();
    const Tensor values = elements(std::move(*packed->mutable_elements()), stored, shape);
    return stored == dtype ? values : values.cast(dtype).alias(true);
  }

  Tensor int16s(const proto::Array& array, const Shape& shape) const {
    const auto& values = array.int16s().elements();
    if (is_large_ && values.empty()) fail("it has an int16 array in the large-file framing, which is unsupported");
    expect_count(values.size(), i16, shape);
    return Tensor::from<int32_t>(shape, {values.begin(), values.end()}).cast(i16).alias(true);
  }

  Tensor elements(std::string bytes, DType dtype, const Shape& shape) {
    if (is_large_ && bytes.empty()) {
      const Tensor values = file_.tensor(tail_, dtype, shape);
      tail_ += values.byte_size();
      return values;
    }
    expect_count(static_cast<int64_t>(bytes.size() / size_of(dtype)), dtype, shape);
    // Beyond the size of a short string, the bytes are on the heap and so aligned.
    bytes.reserve(sizeof(std::string));
    const auto owner = std::make_shared<const std::string>(std::move(bytes));
    return Tensor::wrap(owner->data(), {dtype, shape, dense_strides(shape)}, Device::cpu(), true, owner);
  }

  static void expect_count(int64_t count, DType dtype, const Shape& shape) {
    if (count != element_count(shape)) fail("an array of {}{} has {} elements", dtype, shape, count);
  }

  const MappedFile& file_;
  bool is_large_ = false;
  size_t tail_ = 0;  // In the large-file framing, where the next array's elements are.
};

Item Item::parse(const MappedFile& file) { return Parser(file).parse(); }

template <class T>
const T& Item::as(std::string_view kind) const {
  const T* value = std::get_if<T>(&value_);
  if (value == nullptr) fail("expected {} under \"{}\"", kind, key_);
  return *value;
}

bool Item::flag() const { return as<int64_t>("a flag") != 0; }
int64_t Item::integer() const { return as<int64_t>("an integer"); }
double Item::number() const { return as<double>("a number"); }
const std::string& Item::text() const { return as<std::string>("text"); }
const Sizes& Item::sizes() const { return as<Sizes>("a shape"); }
const Axis& Item::axis() const { return as<Axis>("an axis"); }
const Tensor& Item::tensor() const { return as<Tensor>("an array"); }
const std::vector<Item>& Item::items() const { return as<std::vector<Item>>("a list or a dictionary"); }

const Item* Item::find(std::string_view key) const {
  const auto found = std::ranges::find(items(), key, &Item::key_);
  return found == items().end() ? nullptr : &*found;
}

const Item& Item::operator[](std::string_view key) const {
  const Item* found = find(key);
  if (found == nullptr) fail("\"{}\" is missing{}", key, key_.empty() ? "" : " under \"" + key_ + "\"");
  return *found;
}

Sizes Item::integers() const {
  if (std::holds_alternative<Sizes>(value_)) return sizes();
  Sizes values;
  for (const Item& item : items()) values.push_back(item.integer());
  return values;
}

bool Item::flag_or(std::string_view key, bool absent) const { return integer_or(key, absent ? 1 : 0) != 0; }

int64_t Item::integer_or(std::string_view key, int64_t absent) const {
  const Item* found = find(key);
  return found == nullptr ? absent : found->integer();
}

DType dtype_of_code(int64_t code) {
  switch (code) {
    case 1: return f32;
    case 2: return f64;
    case 4: return f16;
    case 5: return i8;
    case 6: return i16;
    default: fail("the data type {} is unknown", code);
  }
}

}  // namespace cntk
}  // namespace weft
