"""Keeps results until what they were made from changes."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

from .shell import ROOT

FOLDER = Path(os.environ.get("HEXAGON_BENCH_CACHE", ROOT / "target/bench-cache")).resolve()


def fingerprint(inputs: Iterable[str | Path]) -> str:
    """A digest of strings and of the contents of files."""
    digest = hashlib.sha256()
    for item in inputs:
        content = item.read_bytes() if isinstance(item, Path) else item.encode()
        digest.update(hashlib.sha256(content).digest())
    return digest.hexdigest()


def cached(name: str, inputs: Iterable[str | Path], fill: Callable[[Path], object]) -> Path:
    """The cache's folder `name`, filled afresh unless it was last filled from the same inputs."""
    folder, key = FOLDER / name, fingerprint(inputs)
    folder.parent.mkdir(parents=True, exist_ok=True)
    # The key is written last, so an interrupted fill is done again.
    with open(f"{folder}.key", "a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)
        stamp.seek(0)
        if stamp.read() != key or not folder.is_dir():
            stamp.truncate(0)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            stamp.write(key)
    return folder
