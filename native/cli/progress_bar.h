#pragma once

#include <chrono>

#include "mmaemu/gemm.h"

namespace mmaemu::cli {

/// Shows on stderr how far a long run is: a bar on a terminal, and a rare line in a log.
class ProgressBar {
 public:
  ProgressBar();
  /// Erases the bar.
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  /// It never cancels.
  [[nodiscard]] Progress as_progress() {
    return [this](double fraction) {
      update(fraction);
      return true;
    };
  }

  void update(double fraction);

 private:
  bool on_terminal_;
  bool drawn_ = false;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  double next_second_;
};

}  // namespace mmaemu::cli
