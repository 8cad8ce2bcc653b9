"""Folded stacks, and the questions that tests ask of them."""

from collections import Counter
from fnmatch import fnmatchcase
from typing import Callable, Iterator, Mapping

Stack = tuple[str, ...]


def user_frames(stack: Stack) -> Stack:
    """The frames after the leading key, without the kernel's and the inlined ones."""
    return tuple(frame for frame in stack[1:] if not frame.endswith(("_[k]", "_[i]")))


def matches(frame: str, pattern: str) -> bool:
    """In a pattern, * and ? are wild and brackets are themselves."""
    return fnmatchcase(frame, pattern.replace("[", "[[]"))


def holds(stack: Stack, patterns: tuple[str, ...]) -> bool:
    frames = iter(stack)
    return all(any(matches(frame, pattern) for frame in frames) for pattern in patterns)


class Stacks(Mapping[Stack, int]):
    """Maps each stack, a tuple of frames from the leading key to the leaf, to its value."""

    def __init__(self, values: Mapping[Stack, int]) -> None:
        self._values = dict(values)

    @classmethod
    def parse(cls, text: str) -> "Stacks":
        values: dict[Stack, int] = {}
        for line in filter(None, text.split("\n")):
            frames, _, value = line.rpartition(" ")
            stack = tuple(frames.split(";"))
            assert stack not in values, f"a stack has two lines: {frames}"
            values[stack] = int(value)
        return cls(values)

    def __getitem__(self, stack: Stack) -> int:
        return self._values[stack]

    def __iter__(self) -> Iterator[Stack]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        heaviest = Counter(self._values).most_common(12)
        lines = [f"{';'.join(stack)[:1500]} {value}" for stack, value in heaviest]
        return "\n".join([f"{self.total} in {len(self)} stacks", *lines])

    @property
    def total(self) -> int:
        return sum(self._values.values())

    def where(self, keep: Callable[[Stack], object]) -> "Stacks":
        return Stacks({stack: value for stack, value in self.items() if keep(stack)})

    def having(self, *patterns: str) -> "Stacks":
        """The stacks with a frame for each pattern, in that order but not only side by side."""
        return self.where(lambda stack: holds(stack, patterns))

    def without(self, *patterns: str) -> "Stacks":
        """The stacks that having() leaves out."""
        return self.where(lambda stack: not holds(stack, patterns))

    def share(self, *patterns: str) -> float:
        """What having() keeps, from 0 to 1."""
        assert self.total > 0, "there are no samples"
        return self.having(*patterns).total / self.total

    def grouped(self, key: Callable[[Stack], Stack]) -> "Stacks":
        values: Counter[Stack] = Counter()
        for stack, value in self.items():
            values[key(stack)] += value
        return Stacks(values)

    def in_user_space(self) -> "Stacks":
        """Only the user_frames() of the stacks that have any."""
        return self.grouped(user_frames).where(len)

    def frames(self) -> set[str]:
        return {frame for stack in self for frame in stack}

    def keys_first(self) -> set[str]:
        """The leading frames: by default, the names of the threads."""
        return {stack[0] for stack in self}
