#include "weft/training/readers/lines.h"

#include <cerrno>
#include <utility>

#include "weft/tensor/text.h"
#include "weft/training/readers/words.h"

namespace weft {

Lines::Lines(std::filesystem::path path, const LinePosition& start) : path_(std::move(path)), next_(start) {
  // A pipe could not be read again for the next epoch.
  if (exists(path_) && !is_regular_file(path_)) fail("cannot read {}: it is not a regular file", path_);
  file_.open(path_, std::ios::binary);
  if (!file_) fail("cannot read {}: {}", path_, std::generic_category().message(errno));
  file_.seekg(start.offset);
  advance();
}

void Lines::advance() {
  position_ = next_;
  line_ = {};
  at_end_ = !std::getline(file_, buffer_);
  if (file_.bad()) reject(text("cannot read it: {}", std::generic_category().message(errno)));
  if (at_end_) return;
  next_ = {.offset = position_.offset + std::ssize(buffer_) + 1, .number = position_.number + 1};
  line_ = buffer_;
  // On any line, since files get joined.
  if (line_.starts_with(byte_order_mark)) line_.remove_prefix(byte_order_mark.size());
  line_ = trimmed(line_);
  if (line_.find('\0') != std::string_view::npos) {
    reject("it has a zero byte, as UTF-16 and compressed files do; save the file as plain UTF-8 text");
  }
  if (line_.find('\r') != std::string_view::npos) reject("it has a carriage return inside; end lines with LF or CRLF");
}

void Lines::reject_at(int64_t number, std::string_view cause) const { fail("{}:{}: {}", path_, number, cause); }

}  // namespace weft
