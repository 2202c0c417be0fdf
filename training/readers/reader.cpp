#include "weft/training/readers/reader.h"

#include <utility>

#include "weft/tensor/text.h"

namespace weft {

Reader::Iterator& Reader::Iterator::operator++() {
  batch_.reset();  // First, so that the source can fill the same buffers again.
  batch_ = reader_->next();
  return *this;
}

Reader::Reader(std::unique_ptr<BatchSource> source) : source_(std::move(source)) {
  if (!source_) fail("a Reader needs a source, but got null");
}

std::optional<Batch> Reader::next() {
  // The flag stays false if the source throws, so that another try asks for the same batch.
  if (!std::exchange(source_is_there_, false)) source_->seek(position_);
  std::optional<Batch> batch = source_->next();
  if (batch) {
    ++position_.batch;
    source_is_there_ = true;
  } else {
    position_ = {.epoch = position_.epoch + 1};
  }
  return batch;
}

void Reader::seek(const ReaderPosition& position) {
  if (position.epoch < 0 || position.batch < 0) {
    fail("a Reader cannot seek to batch {} of epoch {}", position.batch, position.epoch);
  }
  position_ = position;
  source_is_there_ = false;
}

}  // namespace weft
