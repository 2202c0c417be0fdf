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

std::string place_text(const Progress& report, bool as_bar) {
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

ProgressDisplay::ProgressDisplay(int64_t epochs) : epochs_(epochs), is_terminal_(isatty(STDERR_FILENO) != 0) {}

ProgressDisplay::~ProgressDisplay() { erase_bar(); }

void ProgressDisplay::erase_bar() {
  if (std::exchange(shows_bar_, false)) write(stderr, erase_line);
}

Callbacks ProgressDisplay::callbacks() {
  return {.on_progress = [this](const Progress& report) { show(report); },
          .seconds_between_progress = is_terminal_ ? 0.2 : 10,
          .on_epoch = [this](const EpochReport& report) { show(report); },
          .on_note =
              [this](const std::string& message) {
                erase_bar();
                print_note(message);
              }};
}

void ProgressDisplay::show(const Progress& report) {
  std::string line =
      text("epoch {}/{}  {}  {}  {:.0f} samples/s", report.epoch, epochs_, place_text(report, is_terminal_),
           figures_text({{"loss", report.scores.loss}}), report.samples_per_second);
  if (report.seconds_left) line += text("  {} left", clock_text(*report.seconds_left));
  write(stderr, is_terminal_ ? text("{}{}", erase_line, line.substr(0, terminal_width() - 1)) : line + "\n");
  shows_bar_ = is_terminal_;
}

void ProgressDisplay::show(const EpochReport& report) {
  erase_bar();
  write(stderr, text("epoch {}/{}  {}  {:.0f} samples/s  {:.1f} s\n", report.epoch, epochs_,
                     figures_text(report.figures), report.samples_per_second, report.seconds));
}

}  // namespace weft::cli
