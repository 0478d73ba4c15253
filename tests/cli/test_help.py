"""`hearth help`, the shells' completions and the manual page, and output that cannot be written."""

import os
import re
import shutil
import subprocess

import pytest
from hearth_server import BUILD, hearth

# What has been typed, a word that must be offered, and one that must not.
TYPED = [
    ("hearth ca", "cache", "chat"),
    ("hearth cache ", "prune", "serve"),
    ("hearth serve model --lo", "--lora", "--port"),
    ("hearth cache ls --", "--search", "--lora"),
    ("hearth serve --draft ", "mtp", "serve"),
    ("hearth launch ", "codex", "mtp"),
    ("hearth help ", "doctor", "codex"),
]
BASH = """source "$0"; read -ra COMP_WORDS <<<"$1"; [[ $1 == *" " ]] && COMP_WORDS+=("")
COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _hearth hearth "${COMP_WORDS[COMP_CWORD]}" "${COMP_WORDS[COMP_CWORD - 1]}"
echo "${COMPREPLY[@]}" """
# zsh completes only at a terminal. The key lists the matches, and then leaves.
ZSH = r"""zmodload zsh/zpty; zpty shell zsh -f -i
zpty -w shell "PS1=; LISTMAX=0; fpath=(${0:h} \$fpath); autoload compinit; compinit -u -D"
zpty -w shell 'zstyle ":completion:*" verbose no; finish() { zle -M ""; print "THE"END; }; zle -N finish'
zpty -w shell 'bindkey "^I" list-choices; bindkey "^F" finish; print "REA"DY'
zpty -r shell seen '*READY*'; zpty -w -n shell "$1"$'\t\C-f'; zpty -r shell seen '*THEEND*'; print -r -- "$seen" """


def program(name):
    if not shutil.which(name):
        assert not os.environ.get("HEARTH_REQUIRE_SHELLS"), f"there is no {name} on PATH"
        pytest.skip(f"there is no {name} on PATH")
    return name


@pytest.mark.parametrize("command", ["", "serve", "cache ls", "bench agent", "help"])
def test_help_is_the_commands_own(command):
    done = hearth("help", *command.split())
    assert done.returncode == 0 and done.stdout == hearth(*command.split(), "--help").stdout


def test_help_for_no_command_is_an_error():
    done = hearth("help", "cache", "prun")
    assert done.returncode == 2 and "did you mean prune?" in done.stderr and not done.stdout


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_a_shell_completes_commands_flags_and_choices(shell, tmp_path):
    script = tmp_path / "_hearth"
    script.write_text(hearth("completions", shell).stdout)
    driver = {"bash": BASH, "zsh": ZSH, "fish": "source $argv[1]; complete -C $argv[2] | cut -f1"}[shell]
    for typed, offered, absent in TYPED:
        command = [program(shell), "-c", driver, script, typed]
        environment = {"HOME": str(tmp_path), "PATH": f"{BUILD}:{os.environ['PATH']}", "TERM": "vt100"}
        done = subprocess.run(command, capture_output=True, text=True, env=environment, cwd=tmp_path, timeout=120)
        words = re.sub(r"\x1b\[[\d;?]*[a-zA-Z]|\x00", " ", done.stdout).split()
        assert offered in words and absent not in set(words) - set(typed.split()) and not done.stderr, (typed, done)


def test_the_manual_page_is_sound_and_has_every_flag():
    def mandoc(*flags):
        return subprocess.run(
            [program("mandoc"), *flags], input=hearth("manual").stdout, capture_output=True, text=True
        )

    assert mandoc("-T", "lint", "-W", "error").returncode == 0
    page = re.sub(".\x08", "", mandoc("-T", "ascii").stdout)
    for command in ("serve", "chat", "cache prune", "bench agent"):
        section = re.split(r"\n   hearth ", page.split(f"\n   hearth {command}\n")[1])[0]
        flags = set(re.findall(r"--[a-z][a-z-]+", hearth("help", *command.split()).stdout))
        assert flags and not flags - set(re.findall(r"--[a-z][a-z-]+", section))


@pytest.mark.parametrize("command", ["--version", "models", "manual", "help serve", "cache ls --json"])
@pytest.mark.parametrize("redirection", [">&-", ">/dev/full"])
def test_output_that_cannot_be_written_is_an_error(command, redirection, tmp_path):
    if redirection == ">/dev/full" and not os.path.exists("/dev/full"):
        pytest.skip("this system has no /dev/full")
    line = ["sh", "-c", f'exec "$0" {command} {redirection}', BUILD / "hearth"]
    done = subprocess.run(line, capture_output=True, text=True, env={"HOME": str(tmp_path)})
    assert done.returncode == 1 and done.stderr.startswith("hearth: cannot write the output")
