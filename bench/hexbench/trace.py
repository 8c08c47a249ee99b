"""Runs a program, and counts the packets and stalls between its `run` and its `check`."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from .latency import timing
from .shell import call
from .toolchain import HARNESS, emulate, plugin

# Far beyond the longest workload, so that only an endless loop meets it.
_SECONDS = 300


@dataclass(frozen=True)
class Packet:
    function: str
    instructions: tuple[str, ...]
    loop_end: str


@dataclass(frozen=True)
class Trace:
    """A program's output and its packets. The tables are keyed by packet address."""

    output: str
    packets: dict[int, Packet]
    executed: Counter[int]
    stalled: Counter[int]


def source_name(symbol: str) -> str:
    """A function's name without the suffix that c2clif gives statics."""
    return re.sub(r"_[0-9a-f]{8}$", "", symbol)


def disassemble(listing: str) -> dict[int, Packet]:
    """Reads the output of `llvm-objdump -d --no-show-raw-insn`."""
    packets: dict[int, Packet] = {}
    function, start, body = "", 0, ""
    for line in listing.splitlines():
        address, _, text = line.partition(":")
        if address.endswith(">") and not text:
            function = source_name(address.partition("<")[2][:-1])
            continue
        if "{" in text:
            start, body = int(address, 16), ""
        text, closed, loop_end = text.rpartition("{")[2].partition("}")
        body += ";" + text.partition(" <")[0]
        if closed:
            parts = (part.strip() for part in body.split(";"))
            instructions = tuple(part for part in parts if part and "immext" not in part)
            packets[start] = Packet(function, instructions, loop_end.strip())
    return packets


def trace(program: Path) -> Trace:
    listing = call("llvm-objdump-22", "-d", "--no-show-raw-insn", program)
    packets = disassemble(listing)
    entry = {name: int(at, 16) for at, name in re.findall(r"\n(\w+) <(run|check)>:", listing)}
    counts = program.with_suffix(".counts")
    counter = f"{plugin(HARNESS / 'count.c')},from={entry['run']},to={entry['check']},out={counts}"
    result = Trace(emulate(program, counter, seconds=_SECONDS), packets, Counter(), Counter())
    for line in counts.read_text().splitlines():
        before, address, count = map(int, line.split())
        result.executed[address] += count
        if timing(packets[before].instructions).stalls(timing(packets[address].instructions)):
            result.stalled[address] += count
    return result
