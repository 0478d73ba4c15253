#include "models/io/progress.h"

#include <unistd.h>

#include <algorithm>
#include <indicators/progress_bar.hpp>
#include <iostream>

#include "base/log.h"
#include "base/units.h"

namespace hearth::models {

using namespace std::chrono_literals;

Progress::Progress(std::string label, uint64_t total, uint64_t done)
    : label_(std::move(label)),
      total_(total),
      done_at_start_(done),
      done_(done),
      on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (!bar_) return;
  show();
  std::cerr << '\n';
}

void Progress::set(uint64_t done) {
  done_ = done;
  done_at_start_ = std::min(done_at_start_, done);
  if (Clock::now() - shown_ >= (on_terminal_ ? 200ms : 10s)) show();
}

void Progress::show() {
  shown_ = Clock::now();
  const double rate = (done_ - done_at_start_) / std::chrono::duration<double>(shown_ - started_).count();
  const uint64_t left = (total_ - done_) / std::max(rate, 1.0);
  const uint64_t percent = 100 * done_ / std::max<uint64_t>(total_, 1);
  const std::string status = fmt::format("{}% of {}, {}/s, {}:{:02} left", percent, format_size(total_),
                                         format_size(rate), left / 60, left % 60);
  if (!on_terminal_) {
    log::info("{}: {}", label_, status);
    return;
  }
  namespace option = indicators::option;
  // The maximum is out of reach because the bar would end its own line there.
  if (!bar_) {
    bar_ = std::make_unique<indicators::ProgressBar>(option::BarWidth(20), option::MaxProgress(101),
                                                     option::PrefixText(label_ + " "), option::Stream(std::cerr));
  }
  bar_->set_option(option::PostfixText(status));
  bar_->set_progress(percent);
}

}  // namespace hearth::models
