#include "cli/progress_bar.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>

#include "cli/console.h"

namespace mmaemu::cli {

ProgressBar::ProgressBar()
    : on_terminal_(isatty(STDERR_FILENO) != 0), next_second_(on_terminal_ ? 0.5 : 10) {}

ProgressBar::~ProgressBar() {
  if (drawn_) std::fputs("\r\033[K", stderr);
}

void ProgressBar::update(double fraction) {
  const double seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  if (seconds < next_second_ || fraction <= 0) return;
  next_second_ = seconds + (on_terminal_ ? 0.1 : 30);

  const std::string status =
      fmt::format("{:.0f}%, {:.0f} s left", 100 * fraction, seconds / fraction - seconds);
  if (!on_terminal_) {
    say("progress", status);
    return;
  }
  constexpr int width = 40;
  const std::string filled(static_cast<std::size_t>(fraction * width), '#');
  std::fputs(fmt::format("\r[{:.<{}}] {}\033[K", filled, width, status).c_str(), stderr);
  drawn_ = true;
}

}  // namespace mmaemu::cli
