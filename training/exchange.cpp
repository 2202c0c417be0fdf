#include "weft/training/exchange.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

#include "weft/kernels/communicator.h"
#include "weft/tensor/driver.h"
#include "weft/tensor/text.h"

namespace weft {

// MPI moves data only inside its calls, so a thread stays in them while the caller computes.
class MpiExchange final : public Exchange {
 public:
  MpiExchange(const Team& team, const std::string& note) : team_(team) {
    if (!note.empty() && team.rank() == 0 && team.on_note_) team.on_note_(note);
  }
  MpiExchange(const MpiExchange&) = delete;
  MpiExchange& operator=(const MpiExchange&) = delete;
  ~MpiExchange() override {
    change([&] { is_stopping_ = true; });
  }

  void start(const Tensor& numbers) override {
    const Tensor host = on_host(numbers);
    change([&] { queue_.push_back(host); });
  }

  void finish(std::span<const Tensor> last) override {
    std::unique_lock lock(mutex_);
    is_awaited_ = true;
    if (!queue_.empty()) changed_.notify_all();
    changed_.wait(lock, [&] { return queue_.empty(); });
    is_awaited_ = false;
    lock.unlock();
    // Here, since nothing is left to overlap with, and waking a thread takes longer than a small sum.
    for (const Tensor& numbers : last) team_.sum(on_host(numbers));
    for (const Tensor& numbers : std::exchange(staged_, {})) copy(numbers, host_copies_.at(numbers.address()));
    if (fault_) std::rethrow_exception(std::exchange(fault_, nullptr));
  }

 private:
  static constexpr std::chrono::microseconds between_looks{200};

  // Thrown to leave a meeting that the others may never come to.
  struct Stopped {};

  template <class Change>
  void change(const Change& apply) {
    {
      const std::scoped_lock lock(mutex_);
      apply();
    }
    changed_.notify_all();
  }

  static void copy(const Tensor& target, const Tensor& source) {
    driver_of(target.device().is_cpu() ? source.device() : target.device())
        .copy(target.address(), target.device(), source.address(), source.device(), source.byte_size());
  }

  Tensor on_host(const Tensor& numbers) {
    if (numbers.device().is_cpu()) return numbers;
    Tensor& host = host_copies_[numbers.address()];
    if (host.layout() != numbers.layout()) host = Tensor::empty(numbers.dtype(), numbers.shape());
    try {
      copy(host, numbers);
    } catch (const Error&) {
      // The wait has met a fault of an earlier kernel. The other processes still need this one in each sum.
      if (!fault_) fault_ = std::current_exception();
      std::fill_n(host.mutable_bytes(), host.byte_size(), std::byte{0});
    }
    staged_.push_back(numbers);
    return host;
  }

  // A sum spins until the slowest process joins it, on a CPU that the kernels need. So the thread sleeps until all are
  // there.
  void pause() {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, between_looks, [&] { return is_awaited_ || is_stopping_; });
    if (is_stopping_) throw Stopped();
  }

  void work() {
    try {
      while (true) {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return !queue_.empty() || is_stopping_; });
        if (is_stopping_) return;
        const Tensor numbers = queue_.front();
        lock.unlock();
        team_.meet([&] { pause(); });
        team_.sum(numbers);
        change([&] { queue_.pop_front(); });
      }
    } catch (const Stopped&) {
      return;
    }
  }

  const Team& team_;
  std::map<const std::byte*, Tensor> host_copies_;  // By the address on the GPU.
  std::vector<Tensor> staged_;                      // The GPU's tensors that wait for their sums.
  std::exception_ptr fault_;

  std::mutex mutex_;  // Guards the rest.
  std::condition_variable changed_;
  std::deque<Tensor> queue_;  // The first is being summed.
  bool is_awaited_ = false;
  bool is_stopping_ = false;
  std::jthread worker_{[this] { work(); }};
};

namespace {

class NcclExchange final : public Exchange {
 public:
  explicit NcclExchange(std::unique_ptr<Communicator> communicator) : communicator_(std::move(communicator)) {}

  void start(const Tensor& numbers) override {
    or_break([&] { communicator_->start_sum(numbers.address(), numbers.dtype(), numbers.size()); });
  }

  void finish(std::span<const Tensor> last) override {
    for (const Tensor& numbers : last) start(numbers);
    or_break([&] { communicator_->join(); });
  }

  void check() override {
    or_break([&] { communicator_->wait(); });
  }

 private:
  template <class Call>
  void or_break(const Call& call) {
    try {
      call();
    } catch (const Error& error) {
      if (cause_.empty()) cause_ = error.what();
      throw BrokenExchange(cause_);
    }
  }

  std::unique_ptr<Communicator> communicator_;
  std::string cause_;  // Of the first failure. Every later call fails too, and would hide it.
};

// Why `attempt` fails in this process or another; empty if it works in all.
template <class Attempt>
std::string problem_with(const Team& team, const Attempt& attempt) {
  std::string problem;
  try {
    attempt();
  } catch (const Error& error) {
    problem = error.what();
  }
  return team.any(!problem.empty()) && problem.empty() ? "another process cannot use NCCL" : problem;
}

}  // namespace

std::unique_ptr<Exchange> make_exchange(const Team& team, Device device) {
  const bool has_cpus = team.any(device.is_cpu());
  if (!team.any(!device.is_cpu())) return std::make_unique<MpiExchange>(team, "");
  // Their updates would round differently, and the weights drift apart.
  if (has_cpus) fail("some processes use a GPU and others the CPU; all must use one kind of device");

  // Each makes an id, since one without NCCL would leave the others waiting for it to join.
  std::string id;
  std::string problem = problem_with(team, [&] { id = new_communicator_id(); });
  std::unique_ptr<Communicator> communicator;
  if (problem.empty()) {
    id = team.broadcast(id);
    problem = problem_with(team, [&] { communicator = make_communicator(device, id, team.rank(), team.size()); });
  }
  if (problem.empty()) return std::make_unique<NcclExchange>(std::move(communicator));
  return std::make_unique<MpiExchange>(team, "summing gradients through host memory, which is slower: " + problem);
}

void throw_first_error(const Team& team, const std::optional<std::string>& own) {
  if (!team.any(own.has_value())) return;
  int first = 0;
  while (!team.any(own && team.rank() == first)) ++first;
  fail("{} (in the process of rank {})", team.broadcast(own.value_or(""), first), first);
}

}  // namespace weft
