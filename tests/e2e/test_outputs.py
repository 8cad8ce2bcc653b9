"""From a live run to each format, and through other programs' readers."""

import json
import re
from xml.etree import ElementTree

import pytest
from harness import WORKLOADS, Stacks, need
from pprof_files import Pprof, Sample, encode, event

# Each is short enough for a thread's name, and is followed by what it must be shown as.
HOSTILE = {
    b"a;b": "a;b",
    b"line\nbreak": "line?break",
    b"\x1b[2J\xc2\x9b0m": "?[2J?0m",
    b"<&\"']]>": "<&\"']]>",
    b"</script><!--": "</script><!--",
    b"bad\xff\xc3": "bad??",
    b"worker 12": "worker 12",
    b"%s%n\\": "%s%n\\",
}
ENDINGS = ("folded", "svg", "html", "pb.gz", "speedscope.json", "txt")
EVERY_OUTPUT = [f"-oo.{ending}" for ending in ENDINGS]


def go_pprof(machine, path, *options):
    """The total, and each function's flat and cumulative values."""
    go = need("go")
    text = machine.run(go, "tool", "pprof", "-top", "-nodefraction=0", *options, path).stdout
    rows = re.findall(
        r"^ *(\d+)\w* +\S+% +\S+% +(\d+)\w* +\S+%  (.*?)(?: \(.*inline\))?$", text, re.M
    )
    total = int(re.search(r"of (\d+)\w* total", text)[1])
    return total, {name: (int(flat), int(cumulative)) for flat, cumulative, name in rows}


def assert_agrees_with_go(stacks, total, functions):
    plain = stacks.grouped(lambda stack: tuple(re.sub(r"_\[.\]$", "", name) for name in stack))
    assert plain.total == total > 0
    assert functions == {
        name: (plain.where(lambda s: s[-1] == name).total, plain.where(lambda s: name in s).total)
        for name in plain.frames()
    }


@pytest.mark.parametrize(
    "options",
    [
        (),
        ("--by", "pid,tid,cpu,comm", "--interval", "50ms", "--no-inline"),
        ("-e", "cpu-clock", "-e", "page-faults", "-e", "wall", "--by", "state"),
        ("-e", "{cpu-clock,page-faults}:S", "--value", "page-faults", "--ignore", "seldom"),
    ],
    ids=["default", "intervals", "events", "group"],
)
@pytest.mark.slow
def test_a_saved_profile_gives_what_the_live_run_gave(machine, options):
    hits = machine.build("hits.c", "-g")
    profile = machine.record(*options, *EVERY_OUTPUT, "--", hits, "faults", 50_000)
    assert profile.stacks.total > 0
    machine.hybtrace("report", "o.pb.gz", "-o", "again.folded", "-o", "again.txt")
    assert machine.read("again.folded") == machine.read("o.folded")
    assert machine.read("again.txt").split("\n")[0] == machine.read("o.txt").split("\n")[0]


def test_go_reads_our_profile(machine):
    split = machine.build("split.c", "-g", "-Wl,--build-id=0x0123456789abcdef")
    profile = machine.record("--by", "none", "-o", "o.pb.gz", "-I", "100ms", "--", split, 300)
    assert_agrees_with_go(profile.stacks, *go_pprof(machine, "o.pb.gz"))

    saved = Pprof(machine.read_bytes("o.pb.gz"))
    assert saved.types == [("samples", "count"), ("cpu-clock", "nanoseconds")]
    assert saved.build_ids[str(split)] == "0123456789abcdef"
    assert any(file.endswith("split.c") and line > 0 for file, line in saved.sources)
    assert {0, 1} <= {sample.labels["interval"] for sample in saved.samples}
    assert all({"comm", "pid", "tid"} <= sample.labels.keys() for sample in saved.samples)

    machine.run(need("go"), "tool", "pprof", "-proto", "-output=twice.pb.gz", "o.pb.gz", "o.pb.gz")
    twice = Stacks.parse(machine.hybtrace("report", "twice.pb.gz", "--format", "folded").stdout)
    assert twice == {stack: 2 * value for stack, value in profile.stacks.items()}


@pytest.mark.slow
def test_we_read_what_the_go_runtime_writes(machine):
    machine.run(need("go"), "run", WORKLOADS / "go_profile.go", "cpu", "heap", timeout=120)
    for path, ours, theirs in [
        ("cpu", (), ("-sample_index=samples",)),
        ("cpu", ("--value", "cpu"), ("-unit=us",)),
        ("heap", (), ("-unit=byte",)),
        ("heap", ("--value", "alloc_objects"), ("-sample_index=alloc_objects",)),
    ]:
        stacks = Stacks.parse(machine.hybtrace("report", path, "--format", "folded", *ours).stdout)
        assert stacks.having("main.main", "main.work")
        assert_agrees_with_go(stacks, *go_pprof(machine, path, *theirs))


def assert_each_is_one_inert_frame(machine):
    texts = {ending: machine.read_bytes(f"o.{ending}") for ending in ENDINGS}
    saved = Pprof(texts.pop("pb.gz"))
    texts = {ending: data.decode() for ending, data in texts.items()}
    assert not [text for text in texts.values() if re.search("[\0-\t\x0b-\x1f\x7f-\x9f]", text)]

    page = texts["html"].split('<script id="data" type="application/json">')[1]
    data = page[: page.index("<")]
    svg = ElementTree.fromstring(texts["svg"].encode())
    titles = svg.iter("{http://www.w3.org/2000/svg}title")
    shown = set(HOSTILE.values())
    assert shown <= {title.text.rpartition(" (")[0] for title in titles}
    assert shown <= {frame[0] for frame in json.loads(data)["about"]["frames"]}
    assert shown <= {f["name"] for f in json.loads(texts["speedscope.json"])["shared"]["frames"]}
    assert shown <= {name for s in saved.samples for name in (s.labels["comm"], *s.frames)}
    assert all(f"  {name}\n" in texts["txt"] for name in shown)
    as_folded = {name.replace(";", ":").replace(" 12", "_12") for name in shown}
    assert as_folded <= Stacks.parse(texts["folded"]).frames()


def test_hostile_thread_names(machine):
    program = machine.build("hostile_name.c")
    names = [name.decode(errors="surrogateescape") for name in HOSTILE]
    machine.record(*EVERY_OUTPUT, "--stacks", "none", "--", program, *names)
    assert_each_is_one_inert_frame(machine)


def test_hostile_symbol_names(machine):
    samples = [Sample(("main", name), [1, 1], {"comm": "app"}) for name in HOSTILE]
    machine.write("in", encode([event("faults")], samples))
    machine.hybtrace("report", "in", *EVERY_OUTPUT)
    assert_each_is_one_inert_frame(machine)


def test_into_a_pipe_go_folded_stacks_and_nothing_else(machine):
    machine.need_root()
    result = machine.hybtrace("--", machine.build("split.c"), 50)
    assert Stacks.parse(result.stdout).having("spin")
    assert "elapsed" in result.stderr
    assert not list(machine.directory.iterdir())
