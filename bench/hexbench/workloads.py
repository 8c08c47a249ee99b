"""The programs that are measured, and the parts of their builds that do not need our compiler."""

import tomllib
from dataclasses import dataclass, replace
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
    # For clang's build alone: to use HVX, or to finish where it miscompiles.
    clang_flags: tuple[str, ...] = ()
    # Where it miscompiles: what its -O0 build prints.
    checksum: str | None = None
    # What our compiler needs to match `clang_flags`.
    settings: tuple[str, ...] = ()

    def _stem(self, source: Path) -> str:
        """A name that tells it from sources in other folders."""
        twins = [other for other in self.sources if other.stem == source.stem]
        return f"{source.parent.name}-{source.stem}" if len(twins) > 1 else source.stem

    def _inputs(self, files: tuple[Path, ...]) -> list[str | Path]:
        return [versions(), *self.flags, HARNESS / "kernel.h", *files]

    def _objects(self, step: str, files: tuple[Path, ...], *options: str) -> list[Path]:
        def fill(folder: Path) -> None:
            flags = [*options, f"-I{self.sources[0].parent}", *self.flags]
            for source in files:
                clang(source, folder / f"{self._stem(source)}.o", *flags)

        inputs = [*self._inputs(files), *options]
        return sorted(cached(f"{self.name}/{step}", inputs, fill).glob("*.o"))

    def driver_objects(self) -> list[Path]:
        return self._objects("drivers", (HARNESS / "main.c", *self.drivers), "-O2")

    def clang_objects(self, level: str) -> list[Path]:
        return self._objects(f"clang{level}", self.sources, level, *self.clang_flags)

    def clif(self) -> list[Path]:
        """A CLIF file for each source, beside its `.data.o` and the `.ll` that both came from."""

        def fill(folder: Path) -> None:
            for source in self.sources:
                c2clif(source, folder / self._stem(source), "--save-ir", *self.flags)

        inputs = [*self._inputs(self.sources), *converter_sources()]
        return sorted(cached(f"{self.name}/clif", inputs, fill).glob("*.clif"))


def _kernels(folder: str) -> list[Workload]:
    kernels = [Workload(source.stem, (source,)) for source in sorted((BENCH / folder).glob("*.c"))]
    return [_with_hvx(kernel) for kernel in kernels] if folder == "hvx" else kernels


def _with_hvx(workload: Workload) -> Workload:
    # No -O level of clang uses HVX unless -fvectorize is spelt out.
    flags = ("-mhvx", "-mhvx-length=128b", "-fvectorize")
    return replace(workload, clang_flags=flags, settings=("has_hvx=true",))


def by_hand(workload: Workload) -> Workload | None:
    """The same kernel in HVX intrinsics, if it has been written so."""
    source = workload.sources[0].parent / "by-hand" / workload.sources[0].name
    if not source.is_file():
        return None
    return replace(workload, name=f"by-hand/{workload.name}", sources=(source,))


def _library(driver: Path) -> Workload:
    """After its first line, the driver's opening comment says in TOML how to build the library."""
    text = driver.read_text().partition("\n*/")[0].partition("\n")[2]
    recipe = tomllib.loads(text)
    root = crate(*recipe["crate"].split("@")) / recipe["folder"]
    found = sorted(path for pattern in recipe["sources"] for path in root.glob(pattern))
    sources = [path for path in found if not any(map(path.match, recipe.get("but", [])))]

    def write_headers(folder: Path) -> None:
        for name, contents in recipe.get("headers", {}).items():
            (folder / name).write_text(contents)

    includes = [cached(f"{driver.stem}/headers", [text], write_headers), root]
    includes += [root / folder for folder in recipe.get("include", [])]
    flags = ["-w", "-DNDEBUG", *recipe.get("flags", []), *(f"-I{path}" for path in includes)]
    return Workload(
        driver.stem,
        tuple(sources),
        (driver,),
        tuple(flags),
        ("-O2",),
        tuple(recipe.get("clang_flags", [])),
        recipe.get("clang_O0_checksum"),
    )


def sqlite() -> Workload:
    source = crate("libsqlite3-sys", "0.41.0") / "sqlite3/sqlite3.c"
    flags = ("-DSQLITE_THREADSAFE=0", "-DSQLITE_OMIT_LOAD_EXTENSION")
    return Workload("sqlite", (source,), (BENCH / "programs/sqlite.c",), flags, ("-O2",))


_FOLDERS = ("kernels", "arrays", "hvx")
SUITES = ("libraries", "sqlite", *_FOLDERS)


def select(name: str) -> list[Workload]:
    """The workloads of a suite, or the one with this name, or the kernel in this C file."""
    libraries = {driver.stem: driver for driver in sorted((BENCH / "libraries").glob("*.c"))}
    if name == "libraries":
        return [_library(driver) for driver in libraries.values()]
    if name in libraries:
        return [_library(libraries[name])]
    if name == "sqlite":
        return [sqlite()]
    if name in _FOLDERS:
        return _kernels(name)
    if name.endswith(".c") and Path(name).is_file():
        return [Workload(f"other/{Path(name).stem}", (Path(name).resolve(),))]
    kernels = {kernel.name: kernel for folder in _FOLDERS for kernel in _kernels(folder)}
    if name not in kernels:
        known = ", ".join([*SUITES, *libraries, *kernels])
        raise Failed(f"`{name}` is neither a C file nor any of {known}")
    return [kernels[name]]
