#pragma once

// Internal: SIGINT and SIGTERM as a request to write a checkpoint and stop.

namespace weft::cli {

// From now on the first of those signals is only noted. Another, two seconds later, ends the process.
void defer_interruptions();
bool is_interrupted();

// Ends the process by the signal that was noted, so that a shell or a scheduler sees it.
[[noreturn]] void end_by_interruption();

}  // namespace weft::cli
