"""The manual's examples work as they are written, and its links lead somewhere."""

import re
import shlex

import pytest
from harness import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    for block in re.findall(r"^```sh\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        for line in block.splitlines():
            yield shlex.split(line.removeprefix("sudo "), comments=True)


@pytest.mark.parametrize("page", ["README.md", "docs/recipes.md"])
@pytest.mark.slow
def test_examples_show_the_program(machine, page):
    """Only the PID and the durations are changed."""
    machine.need_root()
    machine.run("cp", machine.build("program.c"), "program")
    running = machine.start("./program", 1_000_000)
    commands = list(examples(page))
    assert len(commands) >= 5
    for words in commands:
        assert words[0] == "hybtrace"
        words = [w.replace("1234", str(running.pid)).replace("10s", "500ms") for w in words[1:]]
        result = machine.hybtrace(*words)
        assert "warning" not in result.stderr and "Recorded 0 " not in result.stderr, words
        written = words[words.index("-o") + 1].replace("%n", "0")
        if written.endswith(".pb.gz"):
            text = machine.hybtrace("report", written).stdout
        else:
            text = machine.read(written)
        assert ("program" if words[0] == "stat" else "main") in text, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in PAGES[0].read_text() for page in PAGES[1:])
