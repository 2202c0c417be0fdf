#include "weft/kernels/cpu/parallel.h"

#include <omp.h>

namespace weft::cpu {

ThreadBudget::ThreadBudget(int threads) : previous_(omp_get_max_threads()) { omp_set_num_threads(threads); }
ThreadBudget::~ThreadBudget() { omp_set_num_threads(previous_); }

// Always the whole team: libgomp ends the threads that a smaller team leaves out, and must start them again.
void run_parts(int parts, void (*call)(const void* body, int part), const void* body) {
#pragma omp parallel
  for (int part = omp_get_thread_num(); part < parts; part += omp_get_num_threads()) call(body, part);
}

}  // namespace weft::cpu
