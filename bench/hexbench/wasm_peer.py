"""Builds kernels as Wasm modules, and counts what they execute through wasm2c and clang -O2."""

import shutil
from collections.abc import Sequence
from pathlib import Path

from .cache import cached
from .measure import Build, checked_run
from .shell import call
from .speed import Bench
from .toolchain import C_FLAGS, HARNESS, clang, versions
from .workloads import Workload

# On a 32-bit target this wasm2c checks bounds and call depth explicitly.
_RUNTIME = Path("/usr/share/wabt/wasm2c/wasm-rt-impl.c")
_TO_WASM = ["clang-22", "--target=wasm32", "-mcpu=mvp", "-msign-ext", "-mbulk-memory", "-O2"]
_TO_WASM += ["-nostdlib", *C_FLAGS, "-Wl,--no-entry,--export=setup,--export=run,--export=check"]


def build(kernel: Workload, out: Path) -> Build:
    """Leaves the module in `out`, exporting `setup`, `run` and `check`."""
    sources = [*kernel.sources, HARNESS / "main.c"]
    glue = HARNESS / "wasm_glue.c"

    def fill(folder: Path) -> None:
        call(*_TO_WASM, f"-I{HARNESS}", *sources, "-o", folder / "k.wasm")
        call("wasm2c", "k.wasm", "-n", "k", "-o", "k.c", folder=folder)
        flags = ["-O2", f"-I{folder}", "-idirafter/usr/include"]
        for source in (folder / "k.c", glue, _RUNTIME):
            clang(source, folder / f"{source.stem}.o", *flags)

    files = [*sources, HARNESS / "kernel.h", glue, _RUNTIME]
    folder = cached(f"{kernel.name}/wasm", [versions(), *_TO_WASM, *files], fill)
    shutil.copy(folder / "k.wasm", out / f"{Path(kernel.name).name}.wasm")
    return Build(sorted(folder.glob("*.o")), kernel.driver_objects())


def run(bench: Bench, kernels: Sequence[Workload], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name, result in bench.each(kernels, lambda kernel: checked_run(kernel, build(kernel, out))):
        print(f"{name:16}{result.output.strip():>10}{result.packets:10}")
