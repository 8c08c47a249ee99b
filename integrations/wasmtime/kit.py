"""Writes the SDK: the folder `sdk`, with what is built added to it."""

import shutil
import tempfile
from pathlib import Path

import programs
from hexbench.shell import Failed

MARK = "bin/wasmtime-hexagon"


def write(folder: Path) -> None:
    """Fills `folder`, which must be new, empty or an SDK already. Files of the user's stay."""
    if folder.exists() and any(folder.iterdir()) and not (folder / MARK).exists():
        raise Failed(f"{folder} is not empty, and holds no SDK")
    if folder.resolve().is_relative_to(programs.HERE / "sdk"):
        raise Failed(f"{folder} is among the SDK's sources")
    with tempfile.TemporaryDirectory() as scratch:
        whole = Path(scratch, "sdk")
        assemble(whole)
        # The examples are there to be changed.
        examples = [path.relative_to(whole) for path in (whole / "examples").rglob("*") if path.is_file()]
        for example in examples:
            if (folder / example).exists():
                (whole / example).unlink()
        shutil.copytree(whole, folder, dirs_exist_ok=True)


def assemble(folder: Path) -> None:
    compiler = programs.compiler()
    # Links become what they point at. The compiler's own crates are of no use on Hexagon.
    left_out = shutil.ignore_patterns("include", "build", "target", "cranelift-codegen", "wasmtime-internal-cranelift")
    shutil.copytree(programs.HERE / "sdk", folder, ignore=left_out)
    shutil.copy(compiler, folder / MARK)
    shutil.copy(programs.HERE / "Cargo.lock", folder / "examples/rust")
    for name in ("linux", "bare"):
        build = programs.c_api(bare=name == "bare")
        shutil.copytree(build.headers(), folder / name / "include")
        (folder / name / "lib").mkdir()
        shutil.copy(build.product("libwasmtime_hexagon.a"), folder / name / "lib/libwasmtime.a")
    shutil.copytree(programs.HERE / "sdk/include", folder / "bare/include", dirs_exist_ok=True)
