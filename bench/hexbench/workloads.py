"""The programs that are measured, and the parts of their builds that do not need our compiler."""

from dataclasses import dataclass
from pathlib import Path

from .cache import cached
from .shell import BENCH, Failed
from .toolchain import HARNESS, c2clif, clang, converter_sources, crate, versions


@dataclass(frozen=True)
class Workload:
    """C `sources` that both compilers build, and `drivers` that clang builds for both."""

    name: str
    sources: tuple[Path, ...]
    drivers: tuple[Path, ...] = ()
    flags: tuple[str, ...] = ()
    # clang's code size is that of the first level, and its speed that of the better.
    levels: tuple[str, ...] = ("-O2", "-O3")

    def _inputs(self, files: tuple[Path, ...]) -> list[str | Path]:
        return [versions(), *self.flags, HARNESS / "kernel.h", *files]

    def _objects(self, step: str, files: tuple[Path, ...], level: str) -> list[Path]:
        def fill(folder: Path) -> None:
            flags = [level, f"-I{self.sources[0].parent}", *self.flags]
            for source in files:
                clang(source, folder / f"{source.stem}.o", *flags)

        return sorted(cached(f"{self.name}/{step}", self._inputs(files), fill).glob("*.o"))

    def driver_objects(self) -> list[Path]:
        return self._objects("drivers", (HARNESS / "main.c", *self.drivers), "-O2")

    def clang_objects(self, level: str) -> list[Path]:
        return self._objects(f"clang{level}", self.sources, level)

    def clif(self) -> list[Path]:
        """A CLIF file for each source, beside its `.data.o` and the `.ll` that both came from."""

        def fill(folder: Path) -> None:
            for source in self.sources:
                c2clif(source, folder / source.stem, "--save-ir", *self.flags)

        inputs = [*self._inputs(self.sources), *converter_sources()]
        return sorted(cached(f"{self.name}/clif", inputs, fill).glob("*.clif"))


def _kernels(folder: str) -> list[Workload]:
    return [Workload(source.stem, (source,)) for source in sorted((BENCH / folder).glob("*.c"))]


def zlib() -> Workload:
    folder = crate("libz-sys", "1.1.33") / "src/zlib"
    names = "adler32 compress crc32 deflate inffast inflate inftrees trees uncompr zutil".split()
    sources = tuple(folder / f"{name}.c" for name in names)
    return Workload("zlib", sources, (BENCH / "programs/zlib.c",), levels=("-O2",))


def sqlite() -> Workload:
    source = crate("libsqlite3-sys", "0.41.0") / "sqlite3/sqlite3.c"
    flags = ("-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION")
    return Workload("sqlite", (source,), (BENCH / "programs/sqlite.c",), flags, ("-O2",))


_FOLDERS = ("kernels", "arrays", "held-out")
SUITES = (*_FOLDERS, "programs")


def select(name: str) -> list[Workload]:
    """The workloads of a suite, or the one with this name, or the kernel in this C file."""
    programs = {"zlib": zlib, "sqlite": sqlite}
    if name == "programs":
        return [program() for program in programs.values()]
    if name in programs:
        return [programs[name]()]
    if name in _FOLDERS:
        return _kernels(name)
    if name.endswith(".c") and Path(name).is_file():
        return [Workload(f"other/{Path(name).stem}", (Path(name).resolve(),))]
    kernels = {kernel.name: kernel for folder in _FOLDERS for kernel in _kernels(folder)}
    if name not in kernels:
        known = ", ".join([*SUITES, *programs, *kernels])
        raise Failed(f"`{name}` is neither a C file nor any of {known}")
    return [kernels[name]]
