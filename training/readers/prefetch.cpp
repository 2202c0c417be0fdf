#include <condition_variable>
#include <deque>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

#include "weft/tensor/text.h"
#include "weft/training/readers/reader.h"

namespace weft {
namespace {

class Prefetcher final : public BatchSource {
 public:
  Prefetcher(Reader reader, size_t depth)
      : reader_(std::move(reader)), depth_(depth), batches_per_epoch_(reader_.batches_per_epoch()) {}
  Prefetcher(const Prefetcher&) = delete;
  Prefetcher& operator=(const Prefetcher&) = delete;
  ~Prefetcher() override { stop(); }

  void seek(const ReaderPosition& position) override {
    if (due_ == position) return;
    stop();
    queue_.clear();
    error_ = nullptr;
    stopping_ = false;
    reader_.seek(position);
    worker_ = std::thread([this] { read_ahead(); });
    due_ = position;
  }

  std::optional<Batch> next() override {
    std::unique_lock lock(mutex_);
    has_result_.wait(lock, [&] { return !queue_.empty() || error_; });
    if (queue_.empty()) {
      due_.reset();
      std::rethrow_exception(error_);
    }
    Result result = std::move(queue_.front());
    queue_.pop_front();
    due_ = result.following;
    if (is_running_low()) has_room_.notify_one();
    return std::move(result.batch);
  }

  std::optional<int64_t> batches_per_epoch() const override { return batches_per_epoch_; }

 private:
  struct Result {
    std::optional<Batch> batch;
    ReaderPosition following;
  };

  // Waking takes a core from the kernels' threads, so the worker refills in bursts, not after every batch.
  bool is_running_low() const { return queue_.size() <= depth_ / 2; }

  void read_ahead() {
    try {
      while (true) {
        std::optional<Batch> batch = reader_.next();
        std::unique_lock lock(mutex_);
        queue_.push_back({std::move(batch), reader_.position()});
        has_result_.notify_one();
        if (queue_.size() >= depth_) has_room_.wait(lock, [&] { return is_running_low() || stopping_; });
        if (stopping_) return;
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      error_ = std::current_exception();
      has_result_.notify_one();
    }
  }

  void stop() {
    if (!worker_.joinable()) return;
    {
      const std::scoped_lock lock(mutex_);
      stopping_ = true;
    }
    has_room_.notify_one();
    worker_.join();
    due_.reset();
  }

  Reader reader_;  // The worker's, while there is one.
  size_t depth_;
  std::optional<int64_t> batches_per_epoch_;
  std::optional<ReaderPosition> due_;  // Where the front of the queue stands.
  std::thread worker_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable has_result_;
  std::condition_variable has_room_;
  std::deque<Result> queue_;
  std::exception_ptr error_;
  bool stopping_ = false;
};

}  // namespace

Reader prefetch(Reader reader, int64_t depth) {
  if (depth < 1) fail("prefetch: the depth must be at least 1, but is {}", depth);
  const ReaderPosition position = reader.position();
  Reader result(std::make_unique<Prefetcher>(std::move(reader), static_cast<size_t>(depth)));
  result.seek(position);
  return result;
}

}  // namespace weft
