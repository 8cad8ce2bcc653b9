"""The HTML page and the SVG, in headless Chromium."""

import pytest
from harness.browser import Browser
from pprof_files import Sample, encode, event

SECOND = 10**9
START = 1_700_000_000 * SECOND
TRAP = "</script><img src=x onerror=console.log(1)>"


@pytest.fixture(scope="module")
def shared_browser():
    browser = Browser()
    yield browser
    browser.close()


@pytest.fixture
def browser(shared_browser):
    yield shared_browser
    assert shared_browser.problems == [] and shared_browser.requests == []


def sample(frames, count, interval, comm="app", pid=10, wall=0, state="running"):
    times = {"interval_start": START + interval * SECOND, "interval_duration": SECOND}
    labels = {"comm": comm, "pid": pid, "interval": interval, "state": state, **times}
    return Sample(frames, [count, count * 10**6, min(wall, 1), wall], labels)


@pytest.fixture
def page(machine, browser):
    """parse runs in the first two seconds of four, and render in the last two."""
    events = [
        event("cpu-clock", unit="nanoseconds", shown=0, recorded=100, lost=25),
        event("wall", unit="nanoseconds"),
    ]
    samples = [
        sample(("main", "parse", "copy"), 20, 0),
        sample(("main", "parse"), 10, 1),
        sample(("main", "render", *["walk"] * 12, "copy"), 40, 2),
        sample(("main", "render"), 20, 3),
        sample((TRAP,), 10, 3, comm=TRAP, pid=11),
        sample(("main", "wait"), 0, 0, wall=3 * SECOND, state="sleeping"),
        sample(("main", "parse"), 0, 0, wall=SECOND),
    ]
    machine.write("in", encode(events, samples, start=START))
    machine.hybtrace("report", "in", "-o", "page.html", "-o", "graph.svg")
    browser.open(machine.directory / "page.html")
    return browser


def widths(page):
    """Of each drawn name, as a share of the graph."""
    return page.evaluate(
        "Object.fromEntries(flame.rows.slice(1).flat().map(({node, width}) =>"
        " [profile.frames[node.frame].name, width / flame.canvas.clientWidth]))"
    )


def choose(page, control, text):
    page.evaluate(
        f"{{const list = $('{control}');"
        f"list.value = [...list.options].find((option) => option.text.startsWith('{text}')).value;"
        "list.dispatchEvent(new Event('change'));}"
    )


def test_click_zooms_and_escape_goes_back(page):
    before = page.screenshot()
    assert widths(page)["parse"] == pytest.approx(0.3)
    page.click_at(*page.frame("parse"))
    assert widths(page) == pytest.approx({"app": 1, "main": 1, "parse": 1, "copy": 2 / 3})
    assert page.screenshot() != before
    page.press("Escape")
    assert widths(page)["render"] == pytest.approx(0.6)


def test_pointing_tells_self_and_total_and_names_stay_text(page):
    page.mouse("Moved", *page.frame("parse"), "none")
    assert "Total 30.0% (30 samples)Self 10.0% (10 samples)" in page.text("#tooltip")
    page.mouse("Moved", *page.frame(TRAP), "none")
    assert page.text("#tooltip b") == TRAP
    page.press("3")
    assert TRAP in page.text("tbody")
    assert page.evaluate("document.images.length") == 0


def test_search_counts_each_stack_once(page):
    page.press(*"/COPY")
    assert page.text("#matched") == "Matched 60.0% (60 samples)"
    page.press("Escape", *"//walk|render/")
    assert page.text("#matched") == "Matched 60.0% (60 samples)"
    page.press("Escape", *"//(/")
    assert page.text("#matched") == "Not a valid expression"
    page.press("Escape", *"/nothing")
    assert page.text("#matched") == "No match"


def test_dragging_over_the_time_strip_narrows_the_graph(page):
    strip = page.box("#strip")
    y = strip["y"] + 10
    page.mouse("Pressed", strip["x"] + 0.1 * strip["width"], y)
    for action in ("Moved", "Released"):
        page.mouse(action, strip["x"] + 0.4 * strip["width"], y)
    assert page.text("#span") == "0 s to 2 s: 30 samples"
    assert widths(page)["parse"] == 1
    page.press("ArrowRight", "ArrowRight", "ArrowRight")
    assert page.text("#span") == "2 s to 3 s: 40 samples"
    page.click("#whole-run")
    assert widths(page)["parse"] == pytest.approx(0.3)


def test_inverted_view_and_table(page):
    page.click("#tab-inverted")
    page.mouse("Moved", *page.frame("copy"), "none")
    assert "Self 60.0%" in page.text("#tooltip")
    page.click("#tab-table")
    assert page.text("tbody .name") == "copy"
    page.click("th:nth-child(3) button")
    assert page.text("tbody .name") == "main"
    page.click("th:nth-child(1) button")
    page.click("tbody tr")
    assert "Callers of copy" in page.text("#anchor")
    assert widths(page)["walk"] == pytest.approx(2 / 3)


def test_a_name_that_does_not_fit_keeps_its_telling_part(page):
    fitted = page.evaluate(
        "[40, 18, 14, 6, 3].map((room) => fitName({name: 'app::Map<a::B<int>>::find(f<g>) const'},"
        " room)).concat(fitName({name: 'libsqlite3.so.0+0x1a40'}, 9))"
    )
    assert fitted[1:] == ["app::Map::find", "app::Map::find", "…find", "…f…", "libsqlit…"]
    assert fitted[0].endswith(" const")


def test_deep_recursion_starts_folded(page):
    assert page.evaluate("flame.rows.length") == 6
    page.click("#fold")
    assert page.evaluate("flame.rows.length") == 17


def test_choice_of_process_event_and_value(page):
    assert "25 of 125 samples lost" in page.text("#badges")
    choose(page, "process", "app (10)")
    assert widths(page)["main"] == 1
    choose(page, "column", "cpu-clock")
    page.press("ArrowDown")
    assert "Total 100.0% (90 ms)" in page.text("#status")
    choose(page, "event", "wall")
    assert widths(page)["wait"] == pytest.approx(0.75)
    assert "75.0% off CPU" in page.text("#badges")


def test_keyboard_and_theme(page):
    page.press(*["ArrowDown"] * 3, "ArrowLeft", "Enter")
    assert widths(page)["parse"] == 1
    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    page.press("t")
    assert page.evaluate(background) != light
    assert widths(page)["parse"] == 1
    page.press("?")
    assert page.evaluate("$('help').open")


def test_svg_zooms_and_searches(machine, page):
    page.open(machine.directory / "graph.svg")
    assert "25 of 125 samples lost" in page.text(".losses")
    page.evaluate(
        "[...document.querySelectorAll('.graph g')]"
        ".find((box) => box.firstChild.textContent.startsWith('parse')).id = 'parse'"
    )
    narrow = page.box("#parse rect")["width"]
    page.click("#parse rect")
    assert page.box("#parse rect")["width"] == pytest.approx(narrow / 0.3, rel=0.01)
    page.evaluate("window.prompt = () => 'copy'")
    page.press("/")
    assert page.text("#search").startswith("Matched 60.0%, 0.0%")


def test_diff_page(machine, browser):
    machine.write("old", "main;gone 20\nmain;kept 80\n")
    machine.write("new", "main;kept 10\n")
    machine.hybtrace("diff", "old", "new", "-o", "diff.html")
    browser.open(machine.directory / "diff.html")
    browser.mouse("Moved", *browser.frame("gone"), "none")
    assert "−20.0% (20.0% → 0.0%)" in browser.text("#tooltip")
    browser.press("3")
    assert browser.text("tbody tr").startswith("+20.0%80.0%100.0%")


def test_an_empty_profile_says_so(machine, browser):
    machine.hybtrace("report", "-o", "empty.html", "-o", "empty.svg")
    browser.open(machine.directory / "empty.svg")
    assert browser.problems == [] and browser.text(".caption") == "0 samples"
    browser.open(machine.directory / "empty.html")
    browser.press("ArrowDown", "Enter", "2", "3", "1")
    assert not browser.evaluate("$('empty').hidden")
