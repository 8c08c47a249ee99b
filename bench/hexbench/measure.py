"""Builds a workload with each compiler, runs it, and sums up the trace."""

import json
import tempfile
from collections import Counter
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from .cache import cached, fingerprint
from .compiler import Compiler, check_packets
from .shell import BENCH, Failed, call
from .toolchain import HARNESS, link, versions
from .trace import Trace, trace
from .workloads import Workload

_METHOD = [HARNESS / "count.c", BENCH / "hexbench/latency.py", BENCH / "hexbench/trace.py"]


@dataclass(frozen=True)
class Run:
    """What a program printed, and the packets and stalls of each function."""

    output: str
    executed: dict[str, int]
    stalled: dict[str, int]

    @property
    def packets(self) -> int:
        return sum(self.executed.values())

    @property
    def cycles(self) -> int:
        return self.packets + sum(self.stalled.values())


@dataclass(frozen=True)
class Figures:
    packets: int
    cycles: int
    size: int


@dataclass(frozen=True)
class Build:
    """The objects that one compiler made of a workload, and the others that they link with."""

    code: list[Path]
    support: list[Path]

    def trace(self) -> Trace:
        with tempfile.TemporaryDirectory() as scratch:
            return trace(link(Path(scratch, "program"), self.code + self.support))

    def run(self) -> Run:
        """Runs the program, unless the very same objects have run before."""

        def fill(folder: Path) -> None:
            for code in self.code:
                check_packets(code)
            result = self.trace()
            executed: Counter[str] = Counter()
            stalled: Counter[str] = Counter()
            for address, count in result.executed.items():
                executed[result.packets[address].function] += count
                stalled[result.packets[address].function] += result.stalled[address]
            run = Run(result.output, dict(executed), dict(stalled))
            (folder / "run.json").write_text(json.dumps(asdict(run)))

        key = fingerprint([versions(), *_METHOD, *self.code, *self.support])
        return Run(**json.loads((cached(f"runs/{key}", [key], fill) / "run.json").read_text()))

    def sizes(self) -> dict[str, int]:
        """The bytes of each function under test: not the scaffolding, nor the routines."""
        lines = call("llvm-nm-22", "--defined-only", "--print-size", *self.code).splitlines()
        symbols = (fields for line in lines if len(fields := line.split()) == 4)
        return {
            name: int(size, 16)
            for _, size, kind, name in symbols
            if kind in "Tt" and name not in ("setup", "check") and not name.startswith("__")
        }


def by_clang(workload: Workload) -> list[Build]:
    """A build at each of the workload's levels."""
    drivers = workload.driver_objects()
    return [Build(workload.clang_objects(level), drivers) for level in workload.levels]


def by_us(workload: Workload, compiler: Compiler, folder: Path) -> Build:
    files = workload.clif()
    compiler = replace(compiler, settings=workload.settings + compiler.settings)
    data = [clif.with_suffix(".data.o") for clif in files]
    code = [compiler.compile(clif, folder) for clif in files if "function " in clif.read_text()]
    return Build(code, data + workload.driver_objects())


def expected_output(workload: Workload) -> str:
    return f"{workload.checksum}\n" if workload.checksum else by_clang(workload)[0].run().output


def checked_run(workload: Workload, build: Build) -> Run:
    """Runs a build, which must print what clang's does."""
    run = build.run()
    expected = expected_output(workload)
    for line, wanted in zip(run.output.split("\n"), expected.split("\n")):
        if line != wanted:
            raise Failed(f"wrong result: `{line}`, where clang's build prints `{wanted}`")
    if run.output != expected:
        raise Failed("wrong result: the output's length differs from that of clang's build")
    return run


def clang_figures(workload: Workload) -> Figures:
    builds = by_clang(workload)
    runs = [build.run() for build in builds]
    size = sum(builds[0].sizes().values())
    return Figures(min(run.packets for run in runs), min(run.cycles for run in runs), size)


def our_figures(workload: Workload, compiler: Compiler) -> Figures:
    with tempfile.TemporaryDirectory() as scratch:
        build = by_us(workload, compiler, Path(scratch))
        run = checked_run(workload, build)
        # The variadic functions that c2clif leaves to llc count too.
        left_to_llc = [path for path in build.support if path.name.endswith(".data.o")]
        size = sum(Build(build.code + left_to_llc, []).sizes().values())
        return Figures(run.packets, run.cycles, size)
