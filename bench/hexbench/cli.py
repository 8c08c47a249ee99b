"""Measures the backend beside clang.

With no command, it runs speed, passes, operations, compile-time and scaling.
"""

import argparse
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import cost, csmith, profile, speed, wasm, wasm_peer
from .compiler import Compiler
from .measure import clang_figures
from .shell import ROOT, Failed
from .speed import Bench
from .workloads import SUITES, Workload, select

_NAMES = f"a suite ({', '.join(SUITES)}), a workload of one, or a kernel's C file"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument(
        "--clif-util",
        type=Path,
        default=os.environ.get("CLIF_UTIL"),
        help="the binary to measure (default: $CLIF_UTIL, or else a fresh release build)",
    )
    parser.add_argument("--set", action="append", default=[], help="a setting for clif-util")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="jobs to run at once")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each timed command")
    command = parser.add_subparsers(dest="command").add_parser

    for name, default, purpose in [
        ("speed", SUITES, "packets, cycles and bytes beside clang's"),
        ("passes", ["kernels"], "the loss from turning off each pass"),
        ("wasm", ["libraries"], "packets and bytes as Wasm in Wasmtime, beside clang's native code"),
        ("prepare", SUITES, "only fill the cache, and print the paths of the CLIF files"),
    ]:
        command(name, help=purpose).add_argument("names", nargs="*", default=default, help=_NAMES)
    sub = command("profile", help="a workload's packets by function, beside clang's")
    sub.add_argument("name", help=_NAMES)
    sub.add_argument("--rows", type=int, default=40, help="how many functions to show")
    sub = command("packets", help="a workload's hot packets, and clang's")
    sub.add_argument("name", help=_NAMES)
    sub.add_argument("functions", nargs="*", help="the functions to list (default: all)")
    sub.add_argument("--share", type=float, default=0.05, help="least count, over the greatest")
    command("operations", help="division, square root and rounding beside clang's runtime")
    command("compile-time", help="time and memory on SQLite, beside llc and pulley32")
    sub = command("scaling", help="time and memory for functions of ten times the size")
    sub.add_argument("shapes", nargs="*")
    sub = command("csmith", help="check random C programs against clang")
    sub.add_argument("first", type=int, help="the first seed")
    sub.add_argument("last", type=int, help="the last seed")
    sub.add_argument("--level", action="append", help="an opt_level (default: speed and none)")
    sub = command("wasm-peer", help="build kernels as Wasm, and count packets through wasm2c")
    sub.add_argument("out", type=Path, help="a folder for the modules")
    sub.add_argument("names", nargs="*", default=["kernels"], help=_NAMES)
    return parser


def _release_build() -> Path:
    packages = ["--bin", "clif-util", "--bin", "pulley-peer"]
    subprocess.run(["cargo", "build", "--release", "--workspace", *packages], cwd=ROOT, check=True)
    return ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "release/clif-util"


def _workloads(names: list[str]) -> list[Workload]:
    return [workload for name in names for workload in select(name)]


def _prepare(bench: Bench, names: list[str]) -> None:
    def fill(workload: Workload) -> list[Path]:
        files = workload.clif()
        clang_figures(workload)
        return files

    for _, files in bench.each(_workloads(names), fill):
        print(*files, sep="\n")


def _speed(bench: Bench, names: list[str]) -> None:
    for suite in (name for name in names if name in SUITES):
        speed.compare(bench, suite, select(suite))
    if others := _workloads([name for name in names if name not in SUITES]):
        speed.compare(bench, "", others)
    speed.compare_by_hand(bench, _workloads(names))


def _dispatch(bench: Bench, args: argparse.Namespace) -> None:
    compiler = bench.compiler
    match args.command:
        case "speed":
            _speed(bench, args.names)
        case "passes":
            speed.passes(bench, _workloads(args.names))
        case "prepare":
            _prepare(bench, args.names)
        case "profile":
            for workload in select(args.name):
                profile.functions(workload, compiler, args.rows)
        case "packets":
            for workload in select(args.name):
                profile.packets(workload, compiler, args.functions, args.share)
        case "operations":
            speed.operations(bench)
        case "compile-time":
            cost.compile_time(compiler, args.repeats)
        case "scaling":
            bench.failures += cost.scaling(compiler, args.shapes, args.repeats)
        case "csmith":
            levels = [f"opt_level={level}" for level in args.level or ["speed", "none"]]
            csmith.run(bench, range(args.first, args.last + 1), levels)
        case "wasm":
            wasm.compare(bench, _workloads(args.names))
        case "wasm-peer":
            wasm_peer.run(bench, _workloads(args.names), args.out)
        case _:
            _speed(bench, list(SUITES))
            speed.passes(bench, select("kernels"))
            speed.operations(bench)
            cost.compile_time(compiler, args.repeats)
            bench.failures += cost.scaling(compiler, [], args.repeats)


def main() -> int:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    args = _parser().parse_args()
    pool = ThreadPoolExecutor(args.jobs)
    try:
        unused = args.command in ("prepare", "wasm", "wasm-peer")
        binary = args.clif_util or (Path() if unused else _release_build())
        bench = Bench(Compiler(binary.resolve(), ("opt_level=speed", *args.set)), pool)
        _dispatch(bench, args)
    except (Failed, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    finally:
        pool.shutdown(cancel_futures=True)
    return int(bench.failures > 0)
