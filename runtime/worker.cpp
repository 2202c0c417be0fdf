#include "weft/runtime/worker.h"

#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>

namespace weft {
namespace {

class Worker {
 public:
  Worker() {
    std::thread([this] {
      while (true) take()();
    }).detach();
  }

  void submit(std::function<void()> job) {
    const std::scoped_lock lock(mutex_);
    jobs_.push_back(std::move(job));
    has_job_.notify_one();
  }

 private:
  std::function<void()> take() {
    std::unique_lock lock(mutex_);
    has_job_.wait(lock, [&] { return !jobs_.empty(); });
    std::function<void()> job = std::move(jobs_.front());
    jobs_.pop_front();
    return job;
  }

  std::mutex mutex_;
  std::condition_variable has_job_;
  std::deque<std::function<void()>> jobs_;
};

struct Workers {
  std::mutex mutex;
  std::map<std::string, Worker> by_device;
};

}  // namespace

void submit_to_worker(Device device, std::function<void()> job) {
  // Never destroyed, since an executor in a static may still use its worker while the process exits.
  static auto* const workers = new Workers;
  const std::scoped_lock lock(workers->mutex);
  workers->by_device[to_string(device)].submit(std::move(job));
}

}  // namespace weft
