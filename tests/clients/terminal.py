"""A program's full-screen interface, driven through a tmux server of its own."""

import subprocess
import time


class Terminal:
    def __init__(self, command, folder, environment, socket):
        self.socket, self.environment = socket, environment
        # The pane outlives the program, so that a failure can show its last words.
        keep = ["set-option", "-g", "remain-on-exit", "on"]
        self.tmux(
            "start-server", ";", *keep, ";", "new-session", "-d", "-x", "160", "-y", "100", "-c", folder, *command
        )

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self.socket, *arguments]
        return subprocess.run(command, env=self.environment, check=True, capture_output=True, text=True).stdout

    @property
    def screen(self):
        return self.tmux("capture-pane", "-p", "-J").rstrip()

    @property
    def foot(self):
        return "\n".join([line for line in self.screen.splitlines() if line.strip()][-4:])

    @property
    def running(self):
        return self.tmux("display-message", "-p", "#{pane_dead}").strip() == "0"

    def wait(self, condition, what, seconds=120):
        deadline = time.monotonic() + seconds
        while not (result := condition()):
            # The client's exit, just after the look, may be the very thing that is waited for.
            alive = self.running or condition()
            assert time.monotonic() < deadline and alive, f"no sign of {what}:\n{self.screen}"
            time.sleep(0.2)
        return result

    def see(self, text):
        self.wait(lambda: text in self.screen, repr(text))

    def press(self, key):
        self.tmux("send-keys", key)

    def enter(self, line):
        before = self.screen.count(line[-12:])
        self.tmux("send-keys", "-l", line)
        self.wait(lambda: self.screen.count(line[-12:]) > before, "the typed line")
        # An Enter on the heels of the text is taken for part of a paste.
        time.sleep(1)
        self.press("Enter")

    def close(self):
        self.tmux("kill-server")
