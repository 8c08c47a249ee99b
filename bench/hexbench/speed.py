"""The reports on generated code: beside clang's, without each pass, and operation by operation."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import TypeVar

from .compiler import Compiler, optional_passes
from .measure import by_clang, by_us, checked_run, clang_figures, our_figures
from .shell import Failed
from .toolchain import HARNESS
from .workloads import Workload, by_hand

T = TypeVar("T")
_FIGURES = ("packets", "cycles", "bytes")


@dataclass
class Bench:
    """Runs jobs side by side, and counts those that fail."""

    compiler: Compiler
    pool: ThreadPoolExecutor
    failures: int = 0

    def each(
        self, workloads: Sequence[Workload], job: Callable[[Workload], T]
    ) -> Iterator[tuple[str, T]]:
        """The result of each job that succeeds, in order, with its workload's name."""
        for workload, future in [(w, self.pool.submit(job, w)) for w in workloads]:
            try:
                yield workload.name, future.result()
            except Failed as error:
                self.failures += 1
                print(f"{workload.name:16}FAILED: {error}")


def compare(bench: Bench, title: str, workloads: Sequence[Workload]) -> None:
    def both(workload: Workload) -> list[tuple[int, int]]:
        ours = our_figures(workload, bench.compiler)
        return list(zip(astuple(ours), astuple(clang_figures(workload))))

    table(bench, title, "clang", _FIGURES, workloads, both)


def table(
    bench: Bench,
    title: str,
    rival: str,
    figures: Sequence[str],
    workloads: Sequence[Workload],
    both: Callable[[Workload], list[tuple[int, int]]],
) -> None:
    """Prints each workload's `figures`, which `both` gives for us and for the rival."""
    columns = (f"{name:>11}{rival:>11}{'ratio':>7}" for name in figures)
    print(f"{title:16}{''.join(columns)}")
    ratios = []
    for name, pairs in bench.each(workloads, both):
        ratios.append([ours / theirs for ours, theirs in pairs])
        print(f"{name:16}" + "".join(f"{a:11}{b:11}{a / b:7.2f}" for a, b in pairs))
    if len(ratios) == len(workloads) > 1:
        print("geometric mean  " + "".join(f"{geometric_mean(c):29.3f}" for c in zip(*ratios)))
        print("worst           " + "".join(f"{max(c):29.3f}" for c in zip(*ratios)))
    print()


def compare_by_hand(bench: Bench, workloads: Sequence[Workload]) -> None:
    """Prints the kernels that have been written in intrinsics too, beside those."""
    versions = {w.name: version for w in workloads if (version := by_hand(w))}

    def both(workload: Workload) -> list[tuple[int, int]]:
        version = versions[workload.name]
        checked_run(workload, by_clang(version)[0])
        ours = our_figures(workload, bench.compiler)
        return list(zip(astuple(ours), astuple(clang_figures(version))))

    if versions:
        table(bench, "", "by hand", _FIGURES, [w for w in workloads if w.name in versions], both)


def passes(bench: Bench, workloads: Sequence[Workload]) -> None:
    """Prints what turning off each pass costs, relative to having them all."""
    base = dict(bench.each(workloads, lambda w: our_figures(w, bench.compiler)))
    working = [workload for workload in workloads if workload.name in base]
    print(f"{'with':34}{'packets':>8}{'cycles':>8}{'bytes':>8}  most packets lost")
    for setting in [*(f"{name}=false" for name in optional_passes()), "opt_level=none"]:
        compiler = bench.compiler.setting(setting)
        ratios = {
            name: [off / on for off, on in zip(astuple(figures), astuple(base[name]))]
            for name, figures in bench.each(working, partial(our_figures, compiler=compiler))
        }
        if not ratios or len(ratios) < len(working):
            print(f"{setting:34}FAILED")
            continue
        means = "".join(f"{geometric_mean(column):8.3f}" for column in zip(*ratios.values()))
        loss, worst = max((row[0], name) for name, row in ratios.items())
        print(f"{setting:34}{means}  {loss:.2f} {worst}")
    print()


def _operations() -> Iterator[Workload]:
    def operation(name: str, kind: str, operand: str, expression: str) -> Workload:
        flags = (f"-DT={kind}", f"-DOPERAND={operand}", f"-DOPERATION={expression}")
        return Workload(f"operation/{name}", (HARNESS / "operation.c",), (), flags, ("-O2",))

    for bits in (32, 64):
        for sign, kind in (("u", f"uint{bits}_t"), ("s", f"int{bits}_t")):
            yield operation(f"{sign}div{bits}", kind, "INTEGER", "a/b")
            yield operation(f"{sign}rem{bits}", kind, "INTEGER", "a%b")
    yield operation("div_f64", "double", "REAL", "a/b")
    yield operation("fma_f64", "double", "REAL", "__builtin_fma(a,b,c)")
    for bits, kind, suffix in ((32, "float", "f"), (64, "double", "")):
        for name in ("sqrt", "floor", "ceil", "trunc", "rint"):
            yield operation(f"{name}_f{bits}", kind, "REAL", f"__builtin_{name}{suffix}(a)")


def operations(bench: Bench) -> None:
    """Prints the mean cost of the routine that each operation calls."""

    def in_routines(counts: dict[str, int]) -> int:
        return sum(n for name, n in counts.items() if name not in ("main", "run", "operate"))

    def both(workload: Workload) -> list[float]:
        with tempfile.TemporaryDirectory() as scratch:
            ours = checked_run(workload, by_us(workload, bench.compiler, Path(scratch)))
        runs = (ours, by_clang(workload)[0].run())
        packets = [in_routines(run.executed) for run in runs]
        cycles = [in_routines(run.executed) + in_routines(run.stalled) for run in runs]
        return [total / 1000 for total in packets + cycles]

    print(f"{'operation':16}{'packets':>9}{'clang':>9}{'cycles':>9}{'clang':>9}")
    for name, figures in bench.each(list(_operations()), both):
        print(f"{Path(name).name:16}" + "".join(f"{figure:9.1f}" for figure in figures))
    print()
