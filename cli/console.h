#pragma once

// Internal: results go to standard output, and all else to standard error.

#include <string>
#include <string_view>

#include "weft/training/fit.h"

namespace weft::cli {

// A line of a result.
void print_line(std::string_view line);
// "weft: NOTE".
void print_note(std::string_view note);

// As in "loss 0.2411  accuracy 91.23%".
std::string figures_text(const Figures& figures);

// A bar that is drawn over and over on a terminal, and a plain line now and then elsewhere.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(int64_t epochs);
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay();

  // They refer to this display.
  Callbacks callbacks();

 private:
  void show(const Progress& report);
  void show(const EpochReport& report);
  void erase_bar();

  int64_t epochs_;
  bool is_terminal_;
  bool shows_bar_ = false;
};

}  // namespace weft::cli
