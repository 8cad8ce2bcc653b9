"""What a uprobe on a command costs a process that runs the same file outside the command's tree."""

from typing import Iterator

from harness import Host

from .lib import Row
from .lib.hits import measure_costs
from .lib.tracers import hybtrace

CALL_COUNT = 5_000_000


def rows(host: Host) -> Iterator[Row]:
    hits = host.build("hits.c")
    names = ("uprobe", "uretprobe", "USDT probe")
    events = (f"uprobe:{hits}:probed", f"uretprobe:{hits}:probed", f"usdt:{hits}:hits:call")
    tracers = [(*hybtrace(host, "-e", event), "--", "sleep", 600) for event in events]
    untraced, *costs = measure_costs(host, (hits, "calls", CALL_COUNT), *tracers)
    for name, cost in zip(names, costs):
        yield Row(f"A call beside a command's {name}", "ns", cost, "untraced", untraced, 1.02)
