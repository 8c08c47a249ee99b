"""Runs other programs."""

import subprocess
from pathlib import Path

BENCH = Path(__file__).resolve().parent.parent
ROOT = BENCH.parent


class Failed(Exception):
    """A tool failed, or a program gave the wrong answer."""


def call(*command: object, seconds: int | None = None, folder: Path | None = None) -> str:
    """Runs a command that must succeed, and returns its output."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words, check=False, capture_output=True, text=True, errors="replace", timeout=seconds, cwd=folder
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failed(str(error)) from error
    if done.returncode:
        reason = done.stderr.strip()[:600]
        raise Failed(f"{Path(words[0]).name} exited with {done.returncode}: {reason}")
    return done.stdout
