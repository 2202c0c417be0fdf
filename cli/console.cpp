#include "weft/cli/console.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "weft/tensor/text.h"

namespace weft::cli {
namespace {

constexpr size_t bar_width = 20;
constexpr std::string_view erase_line = "\r\x1b[K";

void write(std::FILE* stream, std::string_view bytes) { std::fwrite(bytes.data(), 1, bytes.size(), stream); }

// A line that wrapped could not be drawn over.
size_t terminal_width() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

std::string clock_text(double seconds) {
  const int64_t whole = std::llround(std::min(seconds, 1e15));
  if (whole < 3600) return text("{}:{:02}", whole / 60, whole % 60);
  return text("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string bar_text(int64_t done, int64_t total) {
  const size_t filled = bar_width * static_cast<size_t>(done) / static_cast<size_t>(total);
  return text("[{:.<{}}]", std::string(filled, '#'), bar_width);
}

std::string place_text(const StepReport& report, bool as_bar) {
  if (!report.batches) return text("batch {}", report.batches_done);
  if (as_bar) return bar_text(report.batches_done, *report.batches);
  return text("batch {}/{}", report.batches_done, *report.batches);
}

}  // namespace

void print_line(std::string_view line) { write(stdout, text("{}\n", line)); }

void print_note(std::string_view note) { write(stderr, text("weft: {}\n", note)); }

std::string figures_text(const Figures& figures) {
  std::string line;
  for (const auto& [name, value] : figures) {
    if (!line.empty()) line += "  ";
    line += name.ends_with("accuracy") ? text("{} {:.2f}%", name, 100 * value) : text("{} {:#.4g}", name, value);
  }
  return line;
}

ProgressDisplay::ProgressDisplay() : is_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressDisplay::~ProgressDisplay() { erase_bar(); }

void ProgressDisplay::erase_bar() {
  if (std::exchange(shows_bar_, false)) write(stderr, erase_line);
}

void ProgressDisplay::note(const std::string& message) {
  erase_bar();
  print_note(message);
}

double ProgressDisplay::seconds_between_reports() const { return is_terminal_ ? 0.2 : 10; }

void ProgressDisplay::steps_done(const StepReport& report) {
  std::string line =
      text("epoch {}/{}  {}  {}  {:.0f} samples/s", report.epoch, report.epochs, place_text(report, is_terminal_),
           figures_text({{"loss", report.scores.loss}}), report.samples_per_second);
  if (report.seconds_left) line += text("  {} left", clock_text(*report.seconds_left));
  write(stderr, is_terminal_ ? text("{}{}", erase_line, line.substr(0, terminal_width() - 1)) : line + "\n");
  shows_bar_ = is_terminal_;
}

void ProgressDisplay::epoch_done(const EpochReport& report) {
  erase_bar();
  write(stderr, text("epoch {}/{}  {}  {:.0f} samples/s  {:.1f} s\n", report.epoch, report.epochs,
                     figures_text(figures_of(report)), report.samples_per_second, report.seconds));
}

}  // namespace weft::cli
