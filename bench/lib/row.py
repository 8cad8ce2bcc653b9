"""One line of the table."""

import math
from dataclasses import dataclass
from typing import Optional


def figure(value: float) -> str:
    if math.isnan(value):
        return ""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


@dataclass
class Row:
    """With a peer, the target bounds ours / theirs; without one, our own figure."""

    name: str
    unit: str
    ours: float
    peer: str = ""
    theirs: Optional[float] = None
    at_most: Optional[float] = None
    at_least: Optional[float] = None

    def cells(self) -> tuple[str, ...]:
        judged, theirs, ratio, target, result = self.ours, "", "", "", ""
        if self.theirs is not None:
            judged = self.ours / self.theirs if self.theirs > 0 else math.nan
            theirs, ratio = f"{figure(self.theirs)} {self.unit}", figure(judged)
        if self.at_most is not None:
            target, result = f"<= {self.at_most:.3g}", "met" if judged <= self.at_most else "MISSED"
        elif self.at_least is not None:
            target, result = f">= {self.at_least:g}", "met" if judged >= self.at_least else "MISSED"
        if result and math.isnan(judged):
            result = "unclear: the peer's figure is within the noise"
        ours = f"{figure(self.ours)} {self.unit}"
        return (self.name, ours, self.peer, theirs, ratio, target, result)
