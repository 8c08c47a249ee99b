"""Runs workloads as WebAssembly in the Wasmtime port, beside clang's native code."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from .cache import cached
from .measure import clang_figures, expected_output
from .shell import ROOT, Failed, call
from .speed import Bench, table
from .toolchain import C_FLAGS, HARNESS, ZIG, zig
from .workloads import Workload

_PORT = ROOT / "integrations/wasmtime/run"
# `char` is unsigned on Hexagon, and the checksums must agree.
_TO_WASM = ["cc", "-target", "wasm32-wasi", "-mexec-model=reactor", "-O2", "-g0", "-funsigned-char"]
_TO_WASM += [*C_FLAGS, "-Wl,--export=setup,--export=run,--export=check,-z,stack-size=1048576"]


def _module(workload: Workload) -> Path:
    sources = [*workload.sources, *workload.drivers, HARNESS / "main.c"]
    flags = [*_TO_WASM, f"-I{HARNESS}", f"-I{workload.sources[0].parent}", *workload.flags]

    def fill(folder: Path) -> None:
        call(zig() / "zig", *flags, *sources, "-o", folder / "module.wasm")

    inputs: list[str | Path] = [ZIG, *flags, HARNESS / "kernel.h", *sources]
    return cached(f"{workload.name}/wasi", inputs, fill) / "module.wasm"


def _code_bytes(module: Path, options: list[str]) -> int:
    """The size of all the module's code, with its part of the C library."""
    with tempfile.TemporaryDirectory() as scratch:
        compiled, text = Path(scratch, "module.cwasm"), Path(scratch, "text")
        call(_PORT, "compile", *options, module, "-o", compiled)
        call("llvm-objcopy-22", "--output-target=binary", "--only-section=.text", compiled, text)
        # The section is padded to a whole page.
        return len(text.read_bytes().rstrip(b"\0"))


def _both(workload: Workload, settings: tuple[str, ...]) -> list[tuple[int, int]]:
    module = _module(workload)
    options = [f"--set={setting}" for setting in workload.settings + settings]
    _, checksum, packets = call(_PORT, "bench", *options, module).split()
    expected = expected_output(workload).split()[-1]
    if checksum != expected:
        raise Failed(f"wrong result: `{checksum}`, where clang's build prints `{expected}`")
    native = clang_figures(workload)
    return [(int(packets), native.packets), (_code_bytes(module, options), native.size)]


def compare(bench: Bench, workloads: Sequence[Workload]) -> None:
    both = partial(_both, settings=bench.compiler.settings)
    table(bench, "as Wasm", "clang", ("packets", "bytes"), workloads, both)
