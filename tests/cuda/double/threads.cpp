#include "weft/tests/cuda/double/threads.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <span>

#include "weft/tests/cuda/double/machine.h"

namespace cuda_double {

Position position;

namespace {

constexpr size_t warp_size = 32;
constexpr size_t stack_bytes = size_t{1} << 20;

// `swapcontext` costs a system call, so it serves only to get onto a new stack.
using Jump = std::array<void*, 5>;

[[gnu::noinline]] void jump_to(Jump& target) { __builtin_longjmp(target.data(), 1); }

// Behind a pointer, or the compiler would assume that it leaves some registers alone.
void (*volatile switch_stacks)(Jump&, Jump&) = [](Jump& from, Jump& to) {
  if (__builtin_setjmp(from.data()) == 0) jump_to(to);
};

enum class State : uint8_t { unborn, at_warp_barrier, at_block_barrier, done };

struct Thread {
  Jump resume{};
  State state = State::unborn;
  unsigned long long offered = 0;
  unsigned long long received = 0;
  int mask = 0;
};

std::array<Thread, 1024> threads;
Jump scheduler;
void (*current_kernel)(const void*) = nullptr;
const void* current_parameters = nullptr;

Thread& current() { return threads[position.thread.x]; }

void pause_as(State state) {
  current().state = state;
  switch_stacks(current().resume, scheduler);
}

void thread_main() {
  for (;;) {
    current_kernel(current_parameters);
    pause_as(State::done);
  }
}

void (*volatile start_current)() = [] {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  context.uc_stack.ss_size = stack_bytes;
  makecontext(&context, thread_main, 0);
  if (__builtin_setjmp(scheduler.data()) == 0) setcontext(&context);
};

State common_state(std::span<const Thread> group) {
  const bool agree = std::ranges::all_of(group, [&](const Thread& thread) { return thread.state == group[0].state; });
  if (!agree) threads = {};  // They are stuck inside a kernel.
  require(agree, "only some threads of a warp or block reach a barrier");
  return group[0].state;
}

void run_warp(std::span<Thread> warp) {
  for (;;) {
    for (Thread& thread : warp) {
      position.thread.x = static_cast<unsigned>(&thread - threads.data());
      thread.state == State::unborn ? start_current() : switch_stacks(scheduler, thread.resume);
    }
    if (common_state(warp) != State::at_warp_barrier) return;
    require(warp.size() == warp_size, "a shuffle needs a whole warp");
    for (size_t lane = 0; lane < warp_size; ++lane) warp[lane].received = warp[lane ^ warp[lane].mask].offered;
  }
}

void run_block(std::span<Thread> block) {
  do {
    for (size_t first = 0; first < block.size(); first += warp_size) {
      run_warp(block.subspan(first, std::min(warp_size, block.size() - first)));
    }
  } while (common_state(block) != State::done);
}

}  // namespace

void synchronize_block() { pause_as(State::at_block_barrier); }

unsigned long long exchange_in_warp(unsigned long long value, int mask) {
  current().offered = value;
  current().mask = mask;
  pause_as(State::at_warp_barrier);
  return current().received;
}

void run_grid(void (*kernel)(const void*), const void* parameters, Dimensions grid, unsigned block_size) {
  current_kernel = kernel;
  current_parameters = parameters;
  position.grid = grid;
  for (unsigned y = grid.y; y-- > 0;) {
    for (unsigned x = grid.x; x-- > 0;) {
      position.block = {x, y};
      run_block(std::span(threads).first(block_size));
    }
  }
}

}  // namespace cuda_double
