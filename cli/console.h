#pragma once

// Internal: results go to standard output, and all else to standard error.

#include <string>
#include <string_view>

#include "weft/training/runs/training_run.h"

namespace weft::cli {

// A line of a result.
void print_line(std::string_view line);
// "weft: NOTE".
void print_note(std::string_view note);

// As in "loss 0.2411  accuracy 91.23%".
std::string figures_text(const Figures& figures);

// A bar that is drawn over and over on a terminal, and a plain line now and then elsewhere.
class ProgressDisplay final : public RunObserver {
 public:
  ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;
  ~ProgressDisplay() override;

  void note(const std::string& message) override;
  double seconds_between_reports() const override;
  void steps_done(const StepReport& report) override;
  void epoch_done(const EpochReport& report) override;

 private:
  void erase_bar();

  bool is_terminal_;
  bool shows_bar_ = false;
};

}  // namespace weft::cli
