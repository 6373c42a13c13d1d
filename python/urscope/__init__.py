"""Marks ranges in a program that urscope traces, and reads recordings.

In a program that is not being traced, `range`, `mark`, `pause` and `resume` do nothing.
"""

from ._frames import read
from ._layer import is_tracing, mark, pause, range, resume

__all__ = ["is_tracing", "mark", "pause", "range", "read", "resume"]
