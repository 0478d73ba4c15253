#include "cli/chat/keyboard.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#ifdef __APPLE__
#include <xlocale.h>
#endif

#include <atomic>
#include <cerrno>
#include <clocale>
#include <csignal>
#include <cwchar>

#include "base/text.h"

namespace hearth::cli {
namespace {

// A signal may go to any thread, so a wait for keys also looks at the flags this often.
constexpr int kWaitMilliseconds = 50;
constexpr int kHistoryLines = 1000;
constexpr char kCtrlD = 4;

std::atomic<bool> got_interrupt = false;
std::atomic<bool> got_end = false;
std::atomic<bool> got_resize = false;
std::atomic<bool> got_continue = false;

void on_signal(int number) {
  if (number == SIGINT) got_interrupt = true;
  if (number == SIGTERM || number == SIGHUP) got_end = true;
  if (number == SIGWINCH) got_resize = true;
  if (number == SIGCONT) got_continue = true;
}

// Messages are UTF-8, even where the locale is plain C.
locale_t utf8_locale() {
  for (const char* name : {"C.UTF-8", "en_US.UTF-8", "UTF-8", ""}) {
    if (const locale_t locale = newlocale(LC_CTYPE_MASK, name, nullptr)) return locale;
  }
  return duplocale(LC_GLOBAL_LOCALE);
}

// While this is on, the terminal marks both ends of pasted text.
void bracket_pastes(bool on) {
  std::fputs(on ? "\x1b[?2004h" : "\x1b[?2004l", stdout);
  std::fflush(stdout);
}

}  // namespace

class Keyboard::State {
 public:
  State() {
    if (isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0) return;
    // For this thread alone, so that a server in this process still classifies bytes as C does.
    locale_ = utf8_locale();
    uselocale(locale_);
    editor_ = el_init("hearth", stdin, stdout, stderr);
    history_ = history_init();
    HistEvent event;
    history(history_, &event, H_SETSIZE, kHistoryLines);
    history(history_, &event, H_SETUNIQUE, 1);
    el_set(editor_, EL_HIST, history, history_);
    el_set(editor_, EL_EDITOR, "emacs");
    el_set(editor_, EL_PROMPT, +[](EditLine* /*editor*/) { return "> "; });
    el_set(editor_, EL_CLIENTDATA, this);
    el_wset(editor_, EL_GETCFN, +[](EditLine* editor, wchar_t* out) { return of(editor).read_character(out); });
    el_set(editor_, EL_BIND, "^R", "em-inc-search-prev", nullptr);
    el_set(editor_, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
    el_set(editor_, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
    el_source(editor_, nullptr);
    el_wset(
        editor_, EL_ADDFN, L"hearth-paste", L"Insert pasted text",
        +[](EditLine* editor, wint_t /*key*/) { return of(editor).paste(); });
    el_set(editor_, EL_BIND, "\\e[200~", "hearth-paste", nullptr);
    bracket_pastes(true);
  }

  State(State&&) = delete;

  ~State() {
    if (!interactive()) return;
    bracket_pastes(false);
    el_end(editor_);
    history_end(history_);
    uselocale(LC_GLOBAL_LOCALE);
    freelocale(locale_);
  }

  bool interactive() const { return editor_ != nullptr; }

  void remember(const std::string& line) {
    HistEvent event;
    if (interactive()) history(history_, &event, H_ENTER, line.c_str());
  }

  std::optional<std::string> edit_line() {
    while (!got_end) {
      got_interrupt = false;
      int length = 0;
      const char* line = el_gets(editor_, &length);
      if (line != nullptr && length > 0) {
        // Keys are neither echoed into the reply, nor held back until a line is whole.
        el_set(editor_, EL_PREP_TERM, 1);
        return line;
      }
      std::fputs(got_interrupt ? "^C  (Ctrl-D leaves)\n" : "\n", stdout);
      if (!got_interrupt) break;
    }
    return std::nullopt;
  }

  std::optional<std::string> plain_line() {
    while (!stopped() && !ended_ && typed_.find('\n') == std::string::npos) take_input(kWaitMilliseconds);
    if (stopped() || typed_.empty()) return std::nullopt;
    std::string line = typed_.substr(0, typed_.find('\n'));
    typed_.erase(0, line.size() + 1);
    return take_utf8(line);
  }

  bool interrupted() {
    if (!interactive()) return stopped();
    mend_terminal();
    take_input(0);
    if (ended_ || typed_.starts_with(kCtrlD)) got_end = true;
    return stopped();
  }

 private:
  static bool stopped() { return got_interrupt || got_end; }

  static State& of(EditLine* editor) {
    void* state = nullptr;
    el_get(editor, EL_CLIENTDATA, &state);
    return *static_cast<State*>(state);
  }

  void take_input(int milliseconds) {
    pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
    if (poll(&input, 1, milliseconds) <= 0) return;
    char bytes[4096];
    const ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
    if (count > 0) typed_.append(bytes, count);
    if (count == 0 || (count < 0 && errno != EINTR && errno != EAGAIN)) ended_ = true;
  }

  // After Ctrl-Z and `fg`, the terminal is as the shell left it. Returns whether that happened.
  bool mend_terminal() {
    if (!got_continue.exchange(false)) return false;
    el_set(editor_, EL_PREP_TERM, 0);
    el_set(editor_, EL_PREP_TERM, 1);
    bracket_pastes(true);
    return true;
  }

  // As libedit wants it: 1 for a character, 0 at the end, and -1 to abandon the line.
  int read_character(wchar_t* out) {
    for (; !stopped(); take_input(kWaitMilliseconds)) {
      if (got_resize.exchange(false)) el_resize(editor_);
      if (mend_terminal()) el_set(editor_, EL_REFRESH);
      std::mbstate_t shift{};
      const size_t length = std::mbrtowc(out, typed_.data(), typed_.size(), &shift);
      const bool invalid = length == static_cast<size_t>(-1);
      if (!typed_.empty() && length != static_cast<size_t>(-2)) {
        if (invalid) *out = L'\uFFFD';
        typed_.erase(0, invalid || length == 0 ? 1 : length);
        return 1;
      }
      if (ended_) return 0;
    }
    return -1;
  }

  unsigned char paste() {
    constexpr std::wstring_view kEnd = L"\x1b[201~";
    std::wstring text;
    for (wchar_t next = 0; !text.ends_with(kEnd);) {
      if (read_character(&next) != 1) return CC_NORM;
      if (next != 0) text += next == L'\r' ? L'\n' : next;
    }
    text.resize(text.size() - kEnd.size());
    el_winsertstr(editor_, text.c_str());
    return CC_REFRESH;
  }

  locale_t locale_ = nullptr;
  EditLine* editor_ = nullptr;
  History* history_ = nullptr;
  std::string typed_;
  bool ended_ = false;
};

Keyboard::Keyboard() {
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGWINCH, SIGCONT}) {
    // As under nohup.
    if (std::signal(number, on_signal) == SIG_IGN && number == SIGHUP) std::signal(number, SIG_IGN);
  }
  state_ = std::make_unique<State>();
}

Keyboard::~Keyboard() {
  state_.reset();
  std::signal(SIGHUP, SIG_IGN);
  for (const int number : {SIGINT, SIGTERM, SIGWINCH, SIGCONT}) std::signal(number, SIG_DFL);
}

bool Keyboard::interactive() const { return state_->interactive(); }

void Keyboard::remember(const std::string& line) { state_->remember(line); }

std::optional<std::string> Keyboard::read_line() { return interactive() ? state_->edit_line() : state_->plain_line(); }

bool Keyboard::interrupted() { return state_->interrupted(); }

}  // namespace hearth::cli
