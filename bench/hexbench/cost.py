"""The reports on the compiler's own time and memory. They run one process at a time."""

import resource
import tempfile
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from pathlib import Path

from .cache import cached
from .compiler import Compiler
from .shapes import SHAPES, function
from .shell import Failed, call
from .toolchain import LLC
from .workloads import sqlite


@dataclass(frozen=True)
class Cost:
    """A whole process's user and system time over all threads, and its peak resident memory."""

    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:9.2f}{self.mebibytes:9.1f}"


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _cost(command: list[object]) -> Cost:
    with tempfile.NamedTemporaryFile("r") as report:
        before = _children_seconds()
        # A direct child would start with this interpreter's peak memory as its own.
        call("time", "--format=%M", f"--output={report.name}", *command)
        return Cost(_children_seconds() - before, int(report.read()) / 1024)


def _least(costs: Sequence[Cost]) -> Cost:
    """Other work on the machine only ever adds."""
    return Cost(min(c.seconds for c in costs), min(c.mebibytes for c in costs))


def compile_time(compiler: Compiler, repeats: int) -> None:
    """The compilers take turns, so that a slow spell of the machine cannot favour one."""
    clif = sqlite().clif()[0]
    compiler = compiler.setting("enable_verifier=false")
    with tempfile.TemporaryDirectory() as scratch:
        code = Path(scratch, "sqlite3.o")
        tiers = {"speed": compiler, "none": compiler.setting("opt_level=none")}
        commands: dict[str, list[object]] = {
            "llc -O2": [*LLC, "-O2", clif.with_suffix(".ll"), "-o", code],
            "pulley32": [compiler.binary.with_name("pulley-peer"), clif],
        }
        for name, tier in tiers.items():
            commands[f"hexagon, {name}"] = [*tier.command(clif, code), "-j1"]
            commands[f"hexagon, {name}, all cores"] = tier.command(clif, code)
        rounds = [[_cost(command) for command in commands.values()] for _ in range(repeats)]
    costs = [_least(runs) for runs in zip(*rounds)]
    print(f"{'SQLite':28}{'CPU s':>9}{'MiB':>9}{'llc/this':>10}")
    for name, cost in zip(commands, costs):
        print(f"{name:28}{cost}{costs[0].seconds / cost.seconds:10.1f}")
    print()


def scaling(compiler: Compiler, names: list[str], repeats: int) -> int:
    """Compiles each shape at a tenth of its size and in full, and returns how many failed."""

    def cost(name: str, size: int) -> Cost:
        def fill(folder: Path) -> None:
            (folder / "large.clif").write_text(function(SHAPES[name][0](size)))

        folder = cached(f"shapes/{name}-{size}", [Path(__file__).with_name("shapes.py")], fill)
        with tempfile.TemporaryDirectory() as scratch:
            command = compiler.command(folder / "large.clif", Path(scratch, "o"))
            return _least([_cost(command) for _ in range(repeats)])

    if unknown := set(names) - SHAPES.keys():
        raise Failed(f"`{min(unknown)}` is not one of {', '.join(SHAPES)}")
    compiler = compiler.setting("enable_verifier=false")
    print(f"{'':24}{'a tenth':>18}{'in full':>18}{'ratio':>18}")
    print(f"{'shape':16}{'size':>8}" + f"{'CPU s':>9}{'MiB':>9}" * 2 + f"{'time':>9}{'memory':>9}")
    failures = 0
    for name in names or SHAPES:
        size = SHAPES[name][1]
        try:
            small, large = cost(name, size // 10), cost(name, size)
        except Failed as error:
            failures += 1
            print(f"{name:16}FAILED: {error}")
            continue
        ratios = "".join(f"{a / b:9.1f}" for a, b in zip(astuple(large), astuple(small)))
        print(f"{name:16}{size:8}{small}{large}{ratios}")
    print()
    return failures
