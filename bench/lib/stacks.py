"""Made-up profiles of any size."""

import random

from harness import Host


def write_stacks(host: Host, count: int) -> str:
    """Distinct walks, 10 to 40 frames long, through a call graph with a few hot edges."""
    rng = random.Random(1)
    names = [f"module{i % 97}::function_{i}" for i in range(5000)]
    callees = [rng.sample(range(len(names)), 6) for _ in names]
    stacks: set[str] = set()
    while len(stacks) < count:
        function, frames = 0, ["app", "main"]
        for choice in rng.choices(range(6), (60, 20, 10, 5, 3, 2), k=rng.randint(8, 38)):
            function = callees[function][choice]
            frames.append(names[function])
        stacks.add(";".join(frames))
    host.write(f"{count}.folded", "".join(f"{s} {rng.randint(1, 9)}\n" for s in sorted(stacks)))
    return f"{count}.folded"
