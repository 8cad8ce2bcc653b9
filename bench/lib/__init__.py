"""What topics share: rows of the table, the peers, and ways to measure."""

from .measure import Figures, alternate, cpu_seconds, measure, time_and_memory
from .row import Row

__all__ = ["Figures", "Row", "alternate", "cpu_seconds", "measure", "time_and_memory"]
