"""A small input cannot demand much memory or time, and hybtrace opens whatever it has written."""

import gzip
import json
import re

import pytest

from pprof_files import event, fields, message

LONG_TEXT = b"x" * 2_000_000
LIMIT_MESSAGE = r"expand to more than its limit of \d+ MB \(256 MB, plus 4096 times its size\)"
# Any of these inputs takes several GB or minutes of CPU time without a limit.
UNDER_LIMITS = 'ulimit -v 1000000; ulimit -t 10; exec "$0" "$@"'

SAMPLE_TYPE, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, COMMENT = 1, 2, 3, 4, 5, 6, 13


def encode_pprof(*records, text=b"f", sample_type_count=1):
    """String 1 is `text`. Function 1 is named "main", and location 1 is in that function."""
    return message(
        *((STRING, string) for string in (b"", text, b"main", b"samples")),
        *[(SAMPLE_TYPE, message((1, 3), (2, 3)))] * sample_type_count,
        (FUNCTION, message((1, 1), (2, 2))),
        (LOCATION, message((1, 1), (4, message((1, 1))))),
        *records,
    )


def make_sample(locations, *fields):
    return SAMPLE, message((1, locations), (2, 1), *fields)


def make_inlined_location(line_count):
    """Location 2."""
    return LOCATION, message((1, 2)) + message((4, message((1, 1)))) * line_count


def make_notes(names, **more):
    return b"#hybtrace " + json.dumps({"events": list(map(event, names)), **more}).encode()


def make_wide_samples():
    """Each sample has a value for each of 2,000 events."""
    samples = (
        (SAMPLE, message((1, b"\1"), (2, b"\1" * 4000), (3, message((1, 2), (3, index)))))
        for index in range(7000)
    )
    notes = make_notes(map(str, range(2000)))
    return encode_pprof((COMMENT, 1), *samples, text=notes, sample_type_count=4000)


def make_ids(count):
    return range(2, count + 2)


EXPANDING_INPUTS = {
    "inlined lines in one sample": lambda: encode_pprof(
        make_inlined_location(20000), make_sample(b"\2" * 20000)
    ),
    "one stack of 4 million frames": lambda: encode_pprof(
        make_inlined_location(2000), make_sample(b"\2" * 2000)
    ),
    "inlined lines in many samples": lambda: encode_pprof(
        make_inlined_location(128), *(make_sample(b"\2" * depth) for depth in range(3000))
    ),
    "a long name in every frame": lambda: encode_pprof(
        (FUNCTION, message((1, 2), (2, 1))),
        (LOCATION, message((1, 2), (4, message((1, 2))))),
        make_sample(b"\2" * 100_000),
        text=LONG_TEXT,
    ),
    "a long name in many functions": lambda: encode_pprof(
        *((FUNCTION, message((1, id), (2, 1))) for id in make_ids(100_000)), text=LONG_TEXT
    ),
    "a long path in many mappings": lambda: encode_pprof(
        *((MAPPING, message((1, id), (5, 1))) for id in make_ids(100_000)), text=LONG_TEXT
    ),
    "a long path in unnamed locations": lambda: encode_pprof(
        (MAPPING, message((1, 1), (5, 1))),
        *((LOCATION, message((1, id), (2, 1), (3, id))) for id in make_ids(5000)),
        text=LONG_TEXT,
    ),
    "a long label in many samples": lambda: encode_pprof(
        *(
            make_sample(b"\1", (3, message((1, 2), (2, 1))), (3, message((1, 3), (3, id))))
            for id in make_ids(20000)
        ),
        text=LONG_TEXT,
    ),
    "empty lines in one location": lambda: encode_pprof((LOCATION, message((4, b"")) * 15_000_000)),
    "repeated notes": lambda: encode_pprof(
        (COMMENT, b"\1" * 1_000_000), text=make_notes(["a"], unused=[[]] * 100_000)
    ),
    "nested notes": lambda: encode_pprof(
        (COMMENT, 1), text=b"#hybtrace [" + b"{}," * 10_000_000 + b"0]"
    ),
    "many keys in the notes": lambda: encode_pprof(
        (COMMENT, 1),
        *(make_sample(b"\1", (2, 1), (3, message((1, 2), (3, id)))) for id in make_ids(5000)),
        text=make_notes(["a"], by="main," * 200_000),
        sample_type_count=2,
    ),
    "many events in each sample": make_wide_samples,
    "deep folded stacks": lambda: b"".join(
        b"%d" % index + b";a" * 1_000_000 + b" 1\n" for index in range(15)
    ),
    "perf script headers": lambda: b"a 1 1.0: e:\n" + b"a 1 e:\n" * 4_500_000,
}


def run_report(machine, *arguments, status=0):
    return machine.shell(UNDER_LIMITS, "report", *arguments, status=status)


@pytest.mark.parametrize("name", EXPANDING_INPUTS)
def test_an_input_that_expands_is_refused_with_the_limit(machine, name):
    machine.write("in", gzip.compress(EXPANDING_INPUTS[name](), 4))
    assert re.search(LIMIT_MESSAGE, run_report(machine, "in", "-o", "out.html", status=1).stderr)


def test_the_limit_also_holds_without_gzip_and_for_diff(machine):
    machine.write("in", EXPANDING_INPUTS["inlined lines in one sample"]())
    assert re.search(LIMIT_MESSAGE, run_report(machine, "in", status=1).stderr)
    result = machine.shell(UNDER_LIMITS, "diff", "in", "in", status=1)
    assert re.search(LIMIT_MESSAGE, result.stderr)


SLOW_INPUTS = {
    "blanks in perf script comments": lambda: b"a 1 1.0: e:\n"
    + (b"#" + b" " * 4000 + b"1 x:x\n") * 1000,
    "blanks before perf script frames": lambda: b"a 1 1.0: e:\n"
    + (b" " * 4000 + b"1 x:x\n") * 1000,
    "perf script events with a long prefix": lambda: b"".join(
        b"a 1 1.0: %s%d:\n" % (b"e" * 3000, index) for index in range(8000)
    ),
    "ids that differ only in their high bits": lambda: encode_pprof(
        *((FUNCTION, message((1, id << 32), (2, 2))) for id in make_ids(200_000)),
        make_sample(b"\1"),
    ),
    "a long name in many inlined lines": lambda: encode_pprof(
        (FUNCTION, message((1, 2), (2, 2), (4, 1))),
        (LOCATION, message((1, 2)) + message((4, message((1, 2)))) * 200_000),
        make_sample(b"\1"),
        text=LONG_TEXT,
    ),
}


@pytest.mark.parametrize("name", SLOW_INPUTS)
def test_reading_takes_linear_time(machine, name):
    machine.write("in", gzip.compress(SLOW_INPUTS[name](), 1))
    assert run_report(machine, "in", "--format", "folded", "--value", "samples").stdout


def test_a_written_profile_opens_however_far_it_expands(machine):
    """The stacks are as deep as a recording can make them. An unused string pays for the input."""
    samples = (make_sample(b"\2" * depth) for depth in range(8192, 8192 - 4, -1))
    machine.write("in", encode_pprof(make_inlined_location(128), *samples, text=LONG_TEXT))
    machine.hybtrace("report", "in", "-o", "first.pb.gz")
    machine.hybtrace("report", "first.pb.gz", "-o", "second.pb.gz")
    samples = map(fields, fields(gzip.decompress(machine.read_bytes("second.pb.gz")))[SAMPLE])
    assert sorted(len(sample[1][0]) for sample in samples) == list(range(8192 - 3, 8193))


def test_a_folded_line_of_the_longest_names_opens(machine):
    line = ";".join(["x" * 65536] * 400) + " 1\n"
    machine.write("in", line)
    assert machine.hybtrace("report", "in", "--format", "folded").stdout == line
