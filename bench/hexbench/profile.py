"""Shows where the packets go: by function, and packet by packet."""

import tempfile
from pathlib import Path

from .compiler import Compiler
from .measure import Build, by_clang, by_us, checked_run
from .trace import source_name
from .workloads import Workload


def _fastest_clang(workload: Workload) -> Build:
    return min(by_clang(workload), key=lambda build: build.run().packets)


def functions(workload: Workload, compiler: Compiler, rows: int) -> None:
    """Prints the busiest functions. One that a compiler inlined has no packets under it."""
    with tempfile.TemporaryDirectory() as scratch:
        builds = by_us(workload, compiler, Path(scratch)), _fastest_clang(workload)
        ours, theirs = runs = [checked_run(workload, builds[0]), builds[1].run()]
        sizes = [{source_name(k): size for k, size in build.sizes().items()} for build in builds]
    names = sorted(ours.executed.keys() | theirs.executed.keys())
    names.sort(key=lambda name: -max(run.executed.get(name, 0) for run in runs))
    headings = ["packets", "clang", "excess", "stalls", "clang", "bytes", "clang"]
    print(f"{workload.name:40}" + "".join(f"{heading:>10}" for heading in headings))
    for name in names[:rows]:
        a, b = (run.executed.get(name, 0) for run in runs)
        rest = [table.get(name, 0) for table in (ours.stalled, theirs.stalled, *sizes)]
        print(f"{name[-39:]:40}" + "".join(f"{figure:10}" for figure in (a, b, a - b, *rest)))
    totals = [ours.packets, theirs.packets, ours.packets - theirs.packets]
    totals += [run.cycles - run.packets for run in runs] + [sum(s.values()) for s in sizes]
    print(f"{'all':40}" + "".join(f"{figure:10}" for figure in totals))


def _print_packets(title: str, build: Build, names: list[str], share: float) -> None:
    trace = build.trace()
    chosen = [
        address
        for address in sorted(trace.executed)
        if not names or trace.packets[address].function in names
    ]
    total = sum(trace.executed[address] for address in chosen)
    least = share * max((trace.executed[address] for address in chosen), default=0)
    print(f"== {title}: {total} packets. Executions, stalls, address and text of the hot ones:")
    position = {address: index for index, address in enumerate(trace.packets)}
    function, previous = "", 0
    for address in (address for address in chosen if trace.executed[address] >= least):
        packet = trace.packets[address]
        if packet.function != function:
            function = packet.function
            print(f"{function}:")
        elif position[address] != position[previous] + 1:
            print(f"{'...':>24}")
        previous = address
        counts = f"{trace.executed[address]:9}{trace.stalled[address] or '':8}"
        print(f"{counts} {address:6x} {{ {'; '.join(packet.instructions)} }}{packet.loop_end}")


def packets(workload: Workload, compiler: Compiler, names: list[str], share: float) -> None:
    """Lists the packets of the functions `names` that run at least `share` as often as any."""
    with tempfile.TemporaryDirectory() as scratch:
        _print_packets("ours", by_us(workload, compiler, Path(scratch)), names, share)
    _print_packets("clang", _fastest_clang(workload), names, share)
