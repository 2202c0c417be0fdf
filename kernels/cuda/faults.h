#pragma once

// Internal: errors that kernels find, such as an index out of range, on their way to the wait that throws them.

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/cuda/program.h"

namespace weft::cuda {

// Kernels write their first fault to one record on the device. After each run, a tiny kernel moves that record to host
// memory, so that a fault belongs to its own run and the host never waits to learn of it.
class Faults {
 public:
  // Where an event stands among the runs. A thread hears only of the faults of its own runs.
  struct Mark {
    std::thread::id thread;
    uint64_t epoch = 0;
  };

  // The rest of a message, from the numbers that the kernel reported.
  using Wording = std::function<std::string(int64_t index, int64_t limit)>;
  static std::string index_outside(int64_t index, int64_t limit);

  explicit Faults(Gpu& gpu);

  // What a kernel needs to report a fault: `IndexCheck` in device/prelude.cuh. `subject` starts the message.
  Words check_for(const std::string& subject, const Wording& wording = index_outside);
  // Call after queuing kernels that may report.
  void collect();

  Mark mark();
  // Once the work before `mark` is done: the fault of the runs just before it, or an earlier one not yet told.
  std::optional<std::string> find(const Mark& mark);

 private:
  struct Record {
    int64_t subject;  // 0 for no fault.
    int64_t index;
    int64_t limit;
    int64_t has_arrived;
  };
  struct Report {
    Mark mark;
    volatile Record* record = nullptr;
  };
  struct Fault {
    Mark mark;
    std::string message;
    bool is_told = false;
  };

  void read_arrived_reports();

  Gpu& gpu_;
  std::optional<Program> mover_;
  std::shared_ptr<std::byte> device_record_;
  std::mutex mutex_;
  uint64_t epoch_ = 0;
  std::map<std::string, int64_t> subject_numbers_;
  std::vector<std::pair<std::string, Wording>> subjects_;
  std::vector<volatile Record*> free_records_;
  std::deque<Report> reports_;
  std::deque<Fault> faults_;
};

}  // namespace weft::cuda
