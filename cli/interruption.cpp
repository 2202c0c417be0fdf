#include "weft/cli/interruption.h"

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <ctime>
#include <initializer_list>

namespace weft::cli {
namespace {

std::atomic<int> noted_signal = 0;
std::atomic<std::time_t> noted_at = 0;

// Launchers such as `timeout` send one signal twice, to the process and to its group.
void note_signal(int number) {
  const std::time_t now = std::time(nullptr);
  if (noted_at == 0) noted_at = now;
  noted_signal = number;
  if (now - noted_at < 2) return;
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void defer_interruptions() {
  for (const int number : {SIGINT, SIGTERM}) {
    // A shell ignores SIGINT for a job in the background.
    if (std::signal(number, note_signal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

bool is_interrupted() { return noted_signal != 0; }

void end_by_interruption() {
  std::signal(noted_signal, SIG_DFL);
  std::raise(noted_signal);
  std::_Exit(EXIT_FAILURE);
}

}  // namespace weft::cli
