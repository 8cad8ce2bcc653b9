"""report and diff: reading, merging, narrowing and converting."""

import gzip
import json
import random
import re
import zlib
from xml.etree import ElementTree

import pytest
from harness import ROOT, Stacks, need
from pprof_files import Pprof, Sample, encode, event

CLEAN = "app;main;parse input;read_[k] 30\napp;main;work 60\ndb;main;hot_[j];leaf_[i] 10\n"
SAVED = ROOT / "tests/data/saved-v1.pb.gz"


def folded(machine, *arguments, **how):
    return machine.hybtrace("report", "--format", "folded", *arguments, **how).stdout


def refusal(machine, *arguments, status=1):
    result = machine.hybtrace(*arguments, status=status)
    assert result.stdout == "" and result.stderr.count("\n") == 1, result
    return result.stderr


def svg_titles(machine, path):
    tree = ElementTree.fromstring(machine.read_bytes(path))
    return [title.text for title in tree.iter("{http://www.w3.org/2000/svg}title")]


@pytest.mark.parametrize(
    "variant",
    [
        pytest.param(CLEAN.replace("\n", "\r\n").encode(), id="crlf"),
        pytest.param(CLEAN.replace("\n", "\r").encode(), id="cr"),
        pytest.param(CLEAN.encode("utf-8-sig"), id="bom"),
        pytest.param(CLEAN.encode("utf-16"), id="utf-16"),
        pytest.param(("\n\n" + CLEAN.replace("\n", "\n \n")).encode(), id="blank-lines"),
        pytest.param(re.sub(r" (\d+)", r"\t\1", CLEAN).encode(), id="tabs"),
        pytest.param(CLEAN.replace("\n", "  \t\n").encode(), id="trailing-spaces"),
        pytest.param(CLEAN.replace("0\n", "0.0\n").encode(), id="decimal-points"),
        pytest.param(CLEAN.replace(" 60", " 59.75\napp;main;work .25").encode(), id="fractions"),
        pytest.param(CLEAN.rstrip().encode(), id="no-last-newline"),
        pytest.param(("# recorded in 2024\n" + CLEAN).encode(), id="comment"),
        pytest.param(
            gzip.compress(CLEAN[:9].encode()) + gzip.compress(CLEAN[9:].encode()), id="gz"
        ),
    ],
)
def test_folded_text_as_people_save_it_reads_like_clean_text(machine, variant):
    machine.write("clean", CLEAN)
    machine.write("variant", variant)
    assert folded(machine, stdin="variant") == CLEAN
    for name in ("summary", "svg", "speedscope"):
        clean, other = (
            machine.hybtrace("report", "--format", name, path) for path in ("clean", "variant")
        )
        assert other.stdout == clean.stdout


def test_fractions_survive_merging_and_saving(machine):
    machine.write("whole", "a 2\n")
    machine.write("parts", "a 0.125\nb 1.5e-3\n")
    machine.hybtrace("report", "whole", "parts", "whole", "-o", "sum.pb.gz")
    assert folded(machine, "sum.pb.gz") == "a 4.125\nb 0.0015\n"


@pytest.mark.parametrize(
    "contents, message",
    [
        (b"a;b 1\n\na;c many\n", "bad:3: 'a;c many' does not end in a count"),
        (b"a;b 1,500\n", "bad:1:"),
        (b"a;b 1\na\0b 2\n", "bad:2: a zero byte"),
        (b"a 9e18\nb 9e18\n", "bad:2: the counts add up"),
        (b"sh 1 2.5: 1 cycles:\n\t4005d0 main (/bin/sh)\nwhat?\n", "bad:3: 'what?' is neither"),
        (b"PERFILE2\0\0", "perf script -i bad"),
        (b"\x7fELF\2\1\1\0", "bad: it is no pprof profile"),
        (gzip.compress(CLEAN.encode())[:-6], "bad is a truncated gzip file"),
        (gzip.compress(CLEAN.encode())[:-8] + bytes(8), "bad is a damaged gzip file"),
        (encode([event("e")], [], version=2), "upgrade hybtrace"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_input_is_named_and_nothing_is_written(machine, contents, message):
    machine.write("bad", contents)
    machine.write("out.svg", "before")
    assert message in refusal(machine, "report", "bad", "-o", "out.svg")
    assert machine.read("out.svg") == "before"


@pytest.mark.parametrize("unit", [b"\0", b"\n", b"a;b 1\n", b"x", b"\x32\x00"])
@pytest.mark.slow
def test_a_gzip_that_expands_without_end_is_refused(machine, unit):
    packer = zlib.compressobj(wbits=31)
    machine.write("member", packer.compress(unit * (4_000_000 // len(unit))) + packer.flush())
    result = machine.shell('while cat member; do :; done | "$0" report', status=1, timeout=20)
    assert re.search("expands to over|is no profile", result.stderr)


def test_wrong_usage(machine):
    machine.write("in", CLEAN)
    assert ".svg" in refusal(machine, "report", "in", "-o", "out.png", status=2)
    assert "pprof" in refusal(machine, "report", "in", "--format", "png", status=2)
    assert "choose from: samples" in refusal(machine, "report", "in", "--value", "x", status=2)
    assert "no label 'pid'" in refusal(machine, "report", "in", "--by", "pid", status=2)
    assert "BEFORE AFTER" in refusal(machine, "diff", "in", status=2)
    assert "difference" in refusal(machine, "diff", "in", "in", "-o", "d.pb.gz", status=2)
    assert "missing" in refusal(machine, "report", "missing")


def test_a_reader_that_stops_early_is_no_failure(machine):
    machine.write("in", "".join(f"function{i} 1\n" for i in range(20000)))
    result = machine.shell('("$0" report in; echo $? >status) | head -n 1')
    assert (result.stdout, result.stderr) == ("20,000 samples\n", "")
    assert machine.read("status") == "0\n"


def test_focus_ignore_and_no_inline_hold_in_a_saved_copy(machine):
    machine.write("in", CLEAN)
    for options, expected in [
        (("--focus", "parse*"), "app;main;parse input;read_[k] 30\n"),
        (("--focus", "app", "--ignore", "*_[k]"), "app;main;work 60\n"),
        (("--focus", "leaf", "--no-inline"), "db;main;hot_[j] 10\n"),
    ]:
        assert folded(machine, "in", *options) == expected
        machine.hybtrace("report", "in", *options, "-o", "narrow.pb.gz")
        assert folded(machine, "narrow.pb.gz") == expected


@pytest.mark.parametrize("seed", range(3))
def test_random_stacks_keep_their_values_in_every_format(machine, seed):
    rng = random.Random(seed)
    names = ["f", "f.cold", "f x", "f<a, b>", "f_[k]", "fé", "g_[j]", "h_[i]", "[lost]"]
    stacks = {
        tuple(rng.choices(names, k=rng.randint(1, 7))): rng.randint(50, 99) for _ in range(300)
    }
    machine.write("in", "".join(f"{';'.join(stack)} {value}\n" for stack, value in stacks.items()))
    outputs = [f"-oo.{ending}" for ending in ("pb.gz", "svg", "speedscope.json", "txt")]
    machine.hybtrace("report", "in", *outputs)

    text = folded(machine, "o.pb.gz")
    assert Stacks.parse(text) == stacks
    keys = [line.rpartition(" ")[0].encode() for line in text.splitlines()]
    assert keys == sorted(keys)

    speedscope = json.loads(machine.read("o.speedscope.json"))
    frames, [profile] = speedscope["shared"]["frames"], speedscope["profiles"]
    named = (tuple(frames[i]["name"] for i in sample) for sample in profile["samples"])
    assert dict(zip(named, profile["weights"])) == stacks
    whole = sum(stacks.values())
    assert profile["endValue"] == whole

    nodes = {stack[:depth] for stack in stacks for depth in range(len(stack) + 1)}
    sums = {node: sum(v for s, v in stacks.items() if s[: len(node)] == node) for node in nodes}
    assert sorted(svg_titles(machine, "o.svg")) == sorted(
        f"{(node or ['all'])[-1]} ({value:,} samples, {100 * value / whole:.2f}%)"
        for node, value in sums.items()
    )

    for name in names:
        own = sum(value for stack, value in stacks.items() if stack[-1] == name)
        total = sum(value for stack, value in stacks.items() if name in stack)
        row = rf"{100 * own / whole:.1f}% +{100 * total / whole:.1f}% +{own:,}  {re.escape(name)}$"
        assert re.search(row, machine.read("o.txt"), re.MULTILINE)


def test_a_group_gives_each_member_and_instructions_per_cycle(machine):
    samples = [
        Sample(("main", "stalls"), [3, 3000, 750], {"comm": "app"}),
        Sample(("main", "streams"), [1, 1000, 3100], {"comm": "app"}),
    ]
    machine.write("in", encode([event("cycles:u", "instructions:u", recorded=4, lost=1)], samples))
    summary = machine.hybtrace("report", "in").stdout
    assert re.search(r"3,000 +750 +0\.25  stalls\n.*1,000 +3,100 +3\.10  streams", summary)
    assert "1 of 5 samples lost (20.0%)" in summary
    assert Stacks.parse(folded(machine, "in", "--value", "instructions:u")).total == 3850
    assert Stacks.parse(folded(machine, "in", "--value", "samples")).total == 4


def test_several_events_share_a_file_or_get_one_each(machine):
    events = [event("wall", unit="nanoseconds"), event("cpu/r1/")]
    samples = [Sample(("a",), [1, 7400, 0, 0], {"comm": "x"}), Sample(("b",), [0, 0, 2, 9], {})]
    machine.write("in", encode(events, samples))
    assert folded(machine, "in") == "cpu/r1/;b 9\nwall;x;a 7\n"
    machine.hybtrace("report", "in", "-o", "%e.folded", "-o", "%e.pb.gz")
    assert machine.read("wall.folded") == "x;a 7\n"
    assert folded(machine, "cpu_r1_.pb.gz") == "b 9\n"


def test_merging_adds_up_even_across_formats(machine):
    machine.write("text", "app;a 5\n")
    machine.write("saved", encode([event("faults")], [Sample(("a",), [1, 2], {"comm": "app"})]))
    machine.write("group", encode([event("faults", "member")], []))
    assert folded(machine, "saved", "saved") == "app;a 4\n"
    assert folded(machine, "saved", "text", "-", stdin="text") == "app;a 12\n"
    assert "cannot add group" in refusal(machine, "report", "saved", "group")


def test_the_first_saved_format_still_opens_whole(machine):
    assert folded(machine, SAVED) == (ROOT / "tests/data/saved-v1.folded").read_text()
    machine.hybtrace("report", SAVED, "-o", "again.pb.gz")
    before, after = Pprof(SAVED.read_bytes()), Pprof(machine.read_bytes("again.pb.gz"))
    assert {"comm", "pid", "tid", "interval", "state"} <= before.samples[0].labels.keys()
    assert vars(after) == vars(before)


def test_perf_script_text(machine):
    text = (ROOT / "tests/fuzz/seeds/profile/perf_script").read_text()
    expected = (
        "cpu-clock;Worker_2;[unknown];[libz.so.1];run(int) const;helper_[i];copy_[k] 1\n"
        "cpu-clock;node;JS:*hot a.js:1_[j] 1\n"
        "page-faults;dd;memset 40\n"
        "sched:sched_switch;dd 1\n"
    )
    for variant in (text, text.replace("\n", "\r\n"), "\ufeff" + text, text.expandtabs()):
        machine.write("in", variant)
        assert folded(machine, "in") == expected
    assert "cpu-clock;pid=7;tid=8;cpu=1;" in folded(machine, "in", "--by", "pid,tid,cpu")


@pytest.mark.slow
def test_what_perf_really_prints(machine):
    machine.need_root()
    perf, split = need("perf"), machine.build("split.c", "-fno-omit-frame-pointer")
    machine.run(perf, "record", "-N", "-g", "-e", "cpu-clock", "--", split, 100)
    machine.write("text", machine.run(perf, "script", "--header").stdout)
    stacks = Stacks.parse(folded(machine, "text"))
    assert stacks.total == len(machine.run(perf, "script", "-G", "-F", "tid").stdout.split())
    assert stacks.share("split", "main", "descend", "spin") > 0.8


def test_diff_is_normalised_and_shows_what_vanished(machine):
    machine.write("old", "main;gone 20\nmain;same 50\nmain;slower 30\n")
    machine.write("new", "main;added 50\nmain;same 500\nmain;slower 450\n")
    table = machine.hybtrace("diff", "old", "new").stdout
    assert re.findall(r"^ *([-+]\S+) +(\S+) +(\S+) .*%  (.*)", table, re.MULTILINE) == [
        ("-20.0%", "20.0%", "0.0%", "gone (gone)"),
        ("+15.0%", "30.0%", "45.0%", "slower"),
        ("+5.0%", "0.0%", "5.0%", "added (new)"),
        ("+0.0%", "0.0%", "0.0%", "main"),
        ("+0.0%", "50.0%", "50.0%", "same"),
    ]
    machine.hybtrace("diff", "old", "new", "-o", "d.svg", "-o", "d.folded")
    assert "main;gone 200 0\nmain;same 500 500\n" in machine.read("d.folded")
    fills = dict(re.findall(r'<title>(\w+) .*?fill="#(\w+)"', machine.read("d.svg")))
    redness = {name: int(fill[:2], 16) - int(fill[4:], 16) for name, fill in fills.items()}
    assert redness["gone"] < redness["same"] == 0 < redness["slower"] < redness["added"]

    machine.write("empty", "")
    assert "no event has samples in both" in refusal(machine, "diff", "old", "empty")
