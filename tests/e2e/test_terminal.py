"""top, and record's defaults at a terminal, under tmux."""

import re
import shlex

import pytest
from harness import Stacks, need


class Terminal:
    """A shell in a tmux server of our own."""

    def __init__(self, machine):
        self.machine = machine
        self.tmux = (need("tmux"), "-u", "-f", "/dev/null", "-S", machine.directory.parent / "tmux")
        shell = "env LC_ALL=C.UTF-8 NO_COLOR= PS1=$ sh"
        self.control("new-session", "-d", "-x", 100, "-y", 40, shell)

    def control(self, *arguments):
        return self.machine.run(*self.tmux, *arguments).stdout

    def press(self, *keys):
        self.control("send-keys", *keys)

    def hybtrace(self, *arguments, prefix=""):
        command = shlex.join(map(str, (self.machine.binary, *arguments)))
        self.machine.write("../run", f"{prefix} {command}\necho status=$?\n")
        self.press(". ../run", "Enter")

    def screen(self, *options):
        return self.control("capture-pane", "-p", *options)

    def expect(self, pattern):
        def find():
            self.found = re.search(pattern, self.screen(), re.MULTILINE)
            return self.found

        try:
            self.machine.wait_until(find, f"the screen shows {pattern!r}")
        finally:
            print(self.screen())
        return self.found

    def is_taken_over(self):
        return self.control("display", "-p", "#{alternate_on}#{cursor_flag}").strip() != "01"


@pytest.fixture
def terminal(machine):
    machine.need_root()
    terminal = Terminal(machine)
    yield terminal
    terminal.control("kill-server")


@pytest.fixture
def spinner(machine):
    return machine.start(machine.build("split.c"), 100000).pid


def test_top_lists_functions_callers_and_processes(terminal, spinner):
    terminal.hybtrace("top", "-I", "200ms", "-p", spinner)
    terminal.expect(r"Function *\n +(9\d|100)\.\d% .* split +spin")
    assert re.search(r"\x1b\[3\dm", terminal.screen("-e"))
    terminal.press("Enter")
    terminal.expect(r"Callers of spin\n.*\n.* half *\n.* third *\n.* fifth")
    terminal.press("Enter")
    terminal.expect(r"Callers of half > spin\n.*\n +100\.0% .* descend")
    terminal.press("Left", "Left", "/", "THI", "Enter")
    terminal.expect(r'matching "THI"\n.*\n.* third *\n\n')
    terminal.press("Tab")
    terminal.expect(rf"100\.0% .* split \({spinner}\)")
    terminal.press("Enter")
    terminal.expect(rf"in process {spinner}\n.*\n.* spin")


def test_top_pauses_and_saves_what_it_shows(machine, terminal, spinner):
    terminal.hybtrace("top", "-I", "50ms", "-p", spinner, prefix="NO_COLOR=1")
    terminal.expect(" spin")
    terminal.press("p")
    shown = int(terminal.expect(r"PAUSED .*: (\d+) samples")[1])
    assert not re.search(r"\x1b\[3[0-8]", terminal.screen("-e"))
    machine.run("sleep", 0.3)
    terminal.press("s")
    saved = terminal.expect(r"Saved (\S+)")[1]
    assert Stacks.parse(machine.hybtrace("report", saved, "--format=folded").stdout).total == shown


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_top_survives_resizing_and_restores_the_terminal(machine, terminal, spinner, key):
    terminal.hybtrace("top", "-I", "100ms", "-p", spinner, prefix="stty -g >before; trap : INT;")
    terminal.expect(" spin")
    assert terminal.is_taken_over()
    for width, height in ((3, 2), (50, 8)):
        terminal.control("resize-window", "-x", width, "-y", height)
        terminal.expect(r"\A(.*\n){2}\Z" if height == 2 else r"\|+ +spin *\n(.*\n){2}q quit")
    terminal.press(key)
    terminal.expect("status=0")
    assert not terminal.is_taken_over()
    terminal.press("stty -g | cmp - before && echo same", "Enter")
    terminal.expect("^same")


@pytest.mark.slow
def test_top_keeps_a_command_and_its_names_off_the_screen(machine, terminal):
    names = ["\x1b[2J\n漢字"] * 20
    script = 'echo printed; "$0" "$@"; exit 3'
    program = machine.build("hostile_name.c")
    terminal.hybtrace("top", "-I", "100ms", "-oall.folded", "sh", "-c", script, program, *names)
    terminal.expect("hybtrace top")
    terminal.press("Tab")
    terminal.expect(r"\?\[2J\?漢字 \(\d+\)")
    assert "printed" not in terminal.screen()
    terminal.expect(r"^printed$[\s\S]*Self +Total[\s\S]*status=3")
    assert Stacks.parse(machine.read("all.folded")).total > 500


def test_top_needs_a_terminal(machine):
    assert "needs a terminal" in machine.hybtrace("top", status=2).stderr


@pytest.mark.slow
def test_at_a_terminal_record_summarises_and_saves(machine, terminal, spinner):
    terminal.hybtrace("-p", spinner, prefix="trap : INT;")
    terminal.expect(r"^\d+ s: [\d,]+ samples, 0 lost")
    terminal.press("C-c")
    saved = terminal.expect(r"spin < half[\s\S]*hybtrace report (\S+) -o[\s\S]*status=0")[1]
    assert "samples, 0 lost" not in terminal.screen()
    assert " spin\n" in machine.hybtrace("report", saved).stdout
