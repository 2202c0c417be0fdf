#pragma once

#include <memory>
#include <string>

#include "weft/tensor/tensor.h"

namespace weft {

// The processes that Open MPI's `mpirun` started together. Without a launcher it is this process alone, and MPI is not
// loaded. A process may make one, which must outlive the Trainers that use it.
class Team {
 public:
  Team();
  Team(const Team&) = delete;
  Team& operator=(const Team&) = delete;
  // Waits for the others, unless an exception is on its way: the launcher then ends them all.
  ~Team();

  int rank() const { return rank_; }
  int size() const { return size_; }

  // Every process must make these calls, in one order and from the thread that made the Team.

  // In place, for a dense host tensor of float32 or float64. All get the same bits.
  void sum(const Tensor& numbers) const;
  bool any(bool holds) const;
  // What rank 0 passes.
  std::string broadcast(std::string bytes) const;

 private:
  struct Mpi;

  std::unique_ptr<const Mpi> mpi_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace weft
