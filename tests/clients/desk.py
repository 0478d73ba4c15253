"""One user's machine: a new home folder, a project, a server, and a client in a terminal."""

import os
import re
import subprocess
import time

from hearth_server import BUILD, wait_for

from .agents import NO_TELEMETRY
from .proxy import Step
from .terminal import Terminal

# The two zones are 24 hours apart, so the date moves on by one and no clock has to be set.
TODAY, TOMORROW = "Etc/GMT+12", "Etc/GMT-12"
# Puts Node's clock forward by a day.
NODE_TOMORROW = """
const real = Date.now, now = () => real() + 24 * 3600 * 1000;
Date.now = now;
globalThis.Date = new Proxy(Date, {
  construct: (date, given, target) => Reflect.construct(date, given.length ? given : [now()], target),
});
"""


def client_environment(home):
    """Nothing is inherited, so that a client finds no key, proxy or setting of whoever runs the tests."""
    path = f"{os.environ['HEARTH_CLIENTS']}:/usr/bin:/bin"
    return {"HOME": str(home), "PATH": path, "LANG": "C.UTF-8", "SHELL": "/bin/bash"} | NO_TELEMETRY


class Desk:
    def __init__(self, agent, proxy, folder):
        self.agent, self.proxy, self.folder = agent, proxy, folder
        self.home, self.project = folder / "home", folder / "project"
        self.environment = client_environment(self.home) | {"TZ": TODAY}
        self.terminal = None
        self.home.mkdir()
        self.project.mkdir()
        subprocess.run(["git", "init", "--quiet", self.project], env=self.environment, check=True)
        self.write(agent.settings(self.project))

    def write(self, files):
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)

    def turn_the_date(self):
        if self.agent.stamps_messages:
            (self.folder / "tomorrow.cjs").write_text(NODE_TOMORROW)
            self.environment["NODE_OPTIONS"] = f"--require {self.folder / 'tomorrow.cjs'}"
        else:
            self.environment["TZ"] = TOMORROW

    def command(self, arguments):
        return [BUILD / "hearth", "launch", self.agent.name, "--url", self.proxy.url, "--", *arguments]

    def run(self, *arguments):
        """The client's output, without a terminal."""
        options = {"cwd": self.project, "env": self.environment, "stdin": subprocess.DEVNULL, "timeout": 120}
        output = subprocess.check_output(self.command(arguments), text=True, **options)
        wait_for(self.proxy.idle)
        return output

    def open(self, *arguments):
        socket = self.folder / f"tmux-{len(self.proxy.exchanges)}"
        self.terminal = Terminal(self.command(arguments), self.project, self.environment, socket)
        self.terminal.see(self.agent.ready)
        self.settle()

    def expect(self, step, cue, script, any_request=False):
        self.proxy.steps.append(Step(step, cue, script, any_request))

    def request(self, step):
        return self.terminal.wait(lambda: self.proxy.of(step), f"the request for {step}")[0]

    def settle(self):
        """Pauses as a reader would, until the client's own requests are over. Nothing is expected after that."""
        count = None
        while count != len(self.proxy.exchanges):
            self.terminal.wait(self.proxy.idle, "an idle server")
            count = len(self.proxy.exchanges)
            time.sleep(1.5)
        self.proxy.steps.clear()

    def slash(self, command):
        self.terminal.enter(command)
        self.settle()

    def switch_mode(self, sign):
        """Goes round the modes until the foot of the screen shows the sign."""
        for _ in range(8):
            before = self.terminal.foot
            self.terminal.press(self.agent.modes.key)
            self.terminal.wait(lambda before=before: self.terminal.foot != before, "another mode")
            time.sleep(0.5)
            if re.search(sign, self.terminal.foot):
                return
        raise AssertionError(f"no mode shows {sign!r}:\n{self.terminal.screen}")

    def ask(self, step, question, script, last_words):
        # Below the steps that follow from it, whose requests may quote the question.
        self.proxy.steps.insert(0, Step(step, question, script))
        self.terminal.enter(question)
        self.terminal.see(last_words)
        self.settle()

    def interrupt(self):
        for key in self.agent.interrupt:
            self.terminal.press(key)
            time.sleep(0.5)
        self.settle()
        # Some clients put the question back for editing.
        self.terminal.press("C-u")

    def quit(self):
        self.terminal.enter(self.agent.quit)
        self.terminal.wait(lambda: not self.terminal.running, "the client's exit")
        self.close()

    def close(self):
        if self.terminal:
            self.terminal.close()
        self.terminal = None
