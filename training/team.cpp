#include "weft/training/team.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <exception>

#include "weft/tensor/text.h"

namespace weft {
namespace {

// Open MPI 3 to 5. Loading it on demand spares every other run its start-up time.
constexpr const char* library_name = "libmpi.so.40";
constexpr int thread_funneled = 1;
constexpr int64_t bucket_elements = int64_t{1} << 24;

using Handle = void*;

void* open_library() {
  void* library = dlopen(library_name, RTLD_NOW | RTLD_GLOBAL);
  if (library == nullptr) fail("this process was started by mpirun, but cannot load Open MPI: {}", dlerror());
  return library;
}

}  // namespace

// An error in any of these ends the job, by MPI's default handler.
struct Team::Mpi {
  template <class Pointer>
  Pointer find(const char* name) const {
    void* symbol = dlsym(library, name);
    if (symbol == nullptr) fail("{} has no {}", library_name, name);
    return reinterpret_cast<Pointer>(symbol);
  }

  void* library = open_library();
  int (*start)(int*, char***, int, int*) = find<decltype(start)>("MPI_Init_thread");
  int (*finish)() = find<decltype(finish)>("MPI_Finalize");
  int (*rank_in)(Handle, int*) = find<decltype(rank_in)>("MPI_Comm_rank");
  int (*size_of)(Handle, int*) = find<decltype(size_of)>("MPI_Comm_size");
  int (*all_reduce)(const void*, void*, int, Handle, Handle, Handle) = find<decltype(all_reduce)>("MPI_Allreduce");
  int (*broadcast)(void*, int, Handle, int, Handle) = find<decltype(broadcast)>("MPI_Bcast");
  Handle world = find<Handle>("ompi_mpi_comm_world");
  Handle sum = find<Handle>("ompi_mpi_op_sum");
  Handle byte = find<Handle>("ompi_mpi_byte");
  Handle float32 = find<Handle>("ompi_mpi_float");
  Handle float64 = find<Handle>("ompi_mpi_double");
  const void* in_place = reinterpret_cast<const void*>(1);
};

Team::Team() {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) return;
  mpi_ = std::make_unique<Mpi>();
  int provided = 0;
  mpi_->start(nullptr, nullptr, thread_funneled, &provided);
  mpi_->rank_in(mpi_->world, &rank_);
  mpi_->size_of(mpi_->world, &size_);
}

Team::~Team() {
  if (mpi_ && std::uncaught_exceptions() == 0) mpi_->finish();
}

void Team::sum(const Tensor& numbers) const {
  if (!numbers.is_dense() || !numbers.device().is_cpu() || (numbers.dtype() != f32 && numbers.dtype() != f64)) {
    fail("a Team sums dense host tensors of float32 or float64, but got {} on {}", numbers.dtype(), numbers.device());
  }
  for (int64_t done = 0; size_ > 1 && done < numbers.size(); done += bucket_elements) {
    mpi_->all_reduce(mpi_->in_place, numbers.mutable_bytes() + done * size_of(numbers.dtype()),
                     static_cast<int>(std::min(bucket_elements, numbers.size() - done)),
                     numbers.dtype() == f32 ? mpi_->float32 : mpi_->float64, mpi_->sum, mpi_->world);
  }
}

bool Team::any(bool holds) const {
  double count = holds ? 1 : 0;
  sum(Tensor::wrap(&count, {}));
  return count > 0;
}

std::string Team::broadcast(std::string bytes) const {
  if (size_ == 1) return bytes;
  int64_t length = std::ssize(bytes);
  mpi_->broadcast(&length, sizeof length, mpi_->byte, 0, mpi_->world);
  bytes.resize(length);
  for (int64_t done = 0; done < length; done += bucket_elements) {
    mpi_->broadcast(bytes.data() + done, static_cast<int>(std::min(bucket_elements, length - done)), mpi_->byte, 0,
                    mpi_->world);
  }
  return bytes;
}

}  // namespace weft
