"""pprof files, read and written from the format's field numbers, apart from hybtrace's code."""

import gzip
import json
from collections import defaultdict
from dataclasses import dataclass


def read_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if data[at - 1] < 0x80:
            return value, at


def fields(data):
    """Maps each field number to its values, which are numbers or bytes."""
    found, at = defaultdict(list), 0
    while at < len(data):
        tag, at = read_varint(data, at)
        value, at = read_varint(data, at)
        assert tag & 7 in (0, 2)
        if tag & 7 == 2:
            value, at = data[at : at + value], at + value
        found[tag >> 3].append(value)
    return found


def numbers(values):
    """A repeated number, packed or not."""
    found = []
    for value in values:
        at = 0
        while isinstance(value, bytes) and at < len(value):
            number, at = read_varint(value, at)
            found.append(number)
        found += [value] if isinstance(value, int) else []
    return found


def last(message, number):
    return (message[number] or [0])[-1]


@dataclass
class Sample:
    frames: tuple  # outermost first
    values: list
    labels: dict


class Pprof:
    """Fails on a reference to anything missing, and on text that is not UTF-8."""

    def __init__(self, packed):
        data = gzip.decompress(packed)
        top = fields(data)
        text = [string.decode() for string in top[6]]
        assert text[0] == ""
        functions = {last(f, 1): f for f in map(fields, top[5])}
        locations = {last(place, 1): place for place in map(fields, top[4])}
        assert 0 not in functions and 0 not in locations
        lines = {key: [fields(line) for line in place[4]] for key, place in locations.items()}
        names = {
            key: [text[last(functions[last(line, 1)], 2)] for line in chain]
            for key, chain in lines.items()
        }
        self.size, self.start, self.duration = len(data), last(top, 9), last(top, 10)
        self.types = [(text[last(t, 1)], text[last(t, 2)]) for t in map(fields, top[1])]
        self.period_type = [(text[last(t, 1)], text[last(t, 2)]) for t in map(fields, top[11])]
        self.build_ids = {text[last(m, 5)]: text[last(m, 6)] for m in map(fields, top[3])}
        self.sources = {
            (text[last(functions[last(line, 1)], 4)], last(line, 2))
            for chain in lines.values()
            for line in chain
        }
        self.samples = [
            Sample(
                tuple(reversed([name for key in numbers(sample[1]) for name in names[key]])),
                numbers(sample[2]),
                {
                    text[last(label, 1)]: text[last(label, 2)] if label[2] else last(label, 3)
                    for label in map(fields, sample[3])
                },
            )
            for sample in map(fields, top[2])
        ]
        assert all(len(sample.values) == len(self.types) for sample in self.samples)

    def total(self, index=0):
        return sum(sample.values[index] for sample in self.samples)


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def message(*pairs):
    return b"".join(
        varint(number << 3) + varint(value)
        if isinstance(value, int)
        else varint(number << 3 | 2) + varint(len(value)) + value
        for number, value in pairs
    )


def event(name, *members, unit="count", shown=1, lost=0, recorded=0):
    """As hybtrace describes a recorded event."""
    columns = [("samples", "count"), (name, unit), *((member, "count") for member in members)]
    counts = {"seen": recorded + lost, "filtered": 0, "recorded": recorded, "lost": lost}
    described = [{"name": name, "unit": unit, "scale": 1} for name, unit in columns]
    return {"name": name, "period": 1, "shown": shown, "columns": described, **counts}


def encode(events, samples, version=1, start=0):
    """A saved profile. A name may be bytes, so that it can be anything."""
    strings, functions, records = {b"": 0}, {}, [(9, start)]

    def string(text):
        return strings.setdefault(text if isinstance(text, bytes) else text.encode(), len(strings))

    for column in (column for entry in events for column in entry["columns"]):
        records.append((1, message((1, string(column["name"])), (2, string(column["unit"])))))
    for sample in samples:
        ids = [functions.setdefault(name, len(functions) + 1) for name in reversed(sample.frames)]
        labels = [
            (3, message((1, string(key)), (3, value) if type(value) is int else (2, string(value))))
            for key, value in sample.labels.items()
        ]
        values = [(2, value) for value in sample.values]
        records.append((2, message(*((1, key) for key in ids), *values, *labels)))
    for name, key in functions.items():
        records.append((5, message((1, key), (2, string(name)))))
        records.append((4, message((1, key), (4, message((1, key))))))
    notes = json.dumps({"version": version, "events": events})
    records.append((13, string(f"#hybtrace {notes}")))
    return gzip.compress(message(*records, *((6, text) for text in strings)))
