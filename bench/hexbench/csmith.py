"""Compares csmith's random C programs, through c2clif and the backend, with clang -O0."""

import tempfile
from collections import Counter
from pathlib import Path

from .cache import cached
from .compiler import Compiler, check_packets
from .shell import Failed, call
from .speed import Bench
from .toolchain import c2clif, clang, converter_sources, emulate, link, versions

_FLAGS = ["-w", "-Wno-incompatible-pointer-types", "-Wno-int-conversion", "-I/usr/include/csmith"]


def _prepare(seed: int) -> Path:
    """A folder with the program's CLIF and, if the program ends, its expected output."""

    def fill(folder: Path) -> None:
        source = folder / "program.c"
        source.write_text(call("csmith", "--seed", seed, "--no-packed-struct", folder=folder))
        with tempfile.TemporaryDirectory() as scratch:
            code = clang(source, Path(scratch, "reference.o"), "-O0", *_FLAGS)
            reference = link(code.with_suffix(""), [code])
            try:
                (folder / "expected").write_text(emulate(reference, seconds=3))
            except Failed:
                return
        c2clif(source, folder / "program", *_FLAGS, *(["-fno-inline"] if seed % 2 else []))

    return cached(f"csmith/{seed}", [versions(), *_FLAGS, *converter_sources()], fill)


def _check(folder: Path, compiler: Compiler) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        code = compiler.compile(folder / "program.clif", Path(scratch))
        check_packets(code)
        program = link(code.with_suffix(""), [code, folder / "program.data.o"])
        if emulate(program, seconds=60) != (folder / "expected").read_text():
            raise Failed("wrong checksum")


def run(bench: Bench, seeds: range, levels: list[str]) -> None:
    def verdict(seed: int) -> str:
        folder = _prepare(seed)
        if not (folder / "expected").exists():
            return "skipped"
        for level in levels:
            try:
                _check(folder, bench.compiler.setting("enable_checkers=true", level))
            except Failed as error:
                print(f"{folder / 'program.clif'} with {level}: {error}")
                return "failed"
        return "passed"

    tally = Counter(bench.pool.map(verdict, seeds))
    print(f"{tally['passed']} passed, {tally['failed']} failed, {tally['skipped']} skipped")
    bench.failures += tally["failed"] + (tally["passed"] == 0)
