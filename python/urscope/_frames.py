"""Recordings as data frames, by way of the command's Parquet export."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

if TYPE_CHECKING:
    import pandas

Table = Literal["calls", "device", "ranges", "samples"]


def _command() -> str:
    """The command that was installed with this package, which need not be on the PATH."""
    files = importlib.metadata.files("urscope") or []
    return next((str(file.locate()) for file in files if file.name == "urscope"), "urscope")


def read(recording: str | os.PathLike[str], table: Table = "calls", *flags: str) -> pandas.DataFrame:
    """One table of a recording, with the columns of `urscope export --format parquet`.

    `flags` cut it down as they do for that command: `read("app.rec", "calls", "--only", "urEnqueue*")`.
    """
    name = table.strip().lower()
    if name not in get_args(Table):
        raise ValueError(f"there is no table {table!r}: choose from {', '.join(get_args(Table))}")
    if not all(map(importlib.util.find_spec, ["pandas", "pyarrow"])):
        raise ImportError("urscope.read needs pandas and pyarrow: pip install pandas pyarrow")
    import pandas

    with tempfile.TemporaryDirectory() as folder:
        tables = Path(folder, "tables")
        export = [_command(), "export", "--format", "parquet", "-o", str(tables), *flags, "--", os.fspath(recording)]
        ran = subprocess.run(export, capture_output=True, text=True, errors="replace", check=False)
        if ran.returncode != 0:
            raise ValueError(ran.stderr.strip().removeprefix("urscope: "))
        # Warnings of damage or loss.
        sys.stderr.write(ran.stderr)
        frame = pandas.read_parquet(tables / name, dtype_backend="numpy_nullable")
    return frame.astype({"rank": "int64"})
