// The records are TFRecords of `Event` messages. Only a few fields of event.proto and summary.proto are needed, so they
// are set by number.

#include "weft/training/runs/event_file.h"

#include <absl/crc/crc32c.h>
#include <google/protobuf/unknown_field_set.h>

#include <bit>
#include <chrono>

#include "weft/tensor/text.h"

namespace weft {
namespace {

using Message = google::protobuf::UnknownFieldSet;

namespace field {
constexpr int wall_time = 1, step = 2, file_version = 3, summary = 5, session_log = 7;  // Of an Event.
constexpr int value = 1;                                                                // Of a Summary.
constexpr int tag = 1, simple_value = 2;                                                // Of its Value.
constexpr int status = 1;                                                               // Of a SessionLog.
}  // namespace field

constexpr int session_start = 1;

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string serialized(const Message& message) {
  std::string bytes;
  if (!message.SerializeToString(&bytes)) fail("an event for TensorBoard is too large");
  return bytes;
}

template <class Integer>
std::string little_endian(Integer number) {
  static_assert(std::endian::native == std::endian::little);
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

std::string with_checksum(const std::string& bytes) {
  return bytes + little_endian(std::rotr(static_cast<uint32_t>(absl::ComputeCrc32c(bytes)), 15) + 0xA282EAD8U);
}

std::string record(int64_t step, int content_field, const std::string& content) {
  Message event;
  event.AddFixed64(field::wall_time, std::bit_cast<uint64_t>(seconds_since_1970()));
  event.AddVarint(field::step, step);
  event.AddLengthDelimited(content_field, content);
  const std::string bytes = serialized(event);
  return with_checksum(little_endian<uint64_t>(bytes.size())) + with_checksum(bytes);
}

}  // namespace

std::string event_file_name() { return text("events.out.tfevents.{:.6f}.weft", seconds_since_1970()); }

std::string opening_events(int64_t first_step) {
  Message session;
  session.AddVarint(field::status, session_start);
  return record(0, field::file_version, "brain.Event:2") + record(first_step, field::session_log, serialized(session));
}

std::string scalars_event(int64_t step, const Figures& scalars) {
  Message summary;
  for (const auto& [name, number] : scalars) {
    Message value;
    value.AddLengthDelimited(field::tag, name);
    value.AddFixed32(field::simple_value, std::bit_cast<uint32_t>(static_cast<float>(number)));
    summary.AddLengthDelimited(field::value, serialized(value));
  }
  return record(step, field::summary, serialized(summary));
}

}  // namespace weft
