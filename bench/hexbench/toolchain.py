"""The tools around the backend: clang, c2clif, musl, the linker and the emulator."""

import importlib.util
import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from .cache import FOLDER, cached
from .shell import BENCH, ROOT, Failed, call

HARNESS = BENCH / "harness"
C_FLAGS = ["-ffp-contract=off", "-fno-math-errno"]
CLANG = ["clang-22", "--target=hexagon-unknown-linux-musl", "-mv67", "-G0", "-fno-pic"]
CLANG += ["-nostdlibinc", "-fomit-frame-pointer", *C_FLAGS]
LLC = ["llc-22", "-mcpu=hexagonv67", "-filetype=obj", "-hexagon-small-data-threshold=0"]
ZIG = "ziglang==0.17.1"


@cache
def versions() -> str:
    """What everything that clang makes depends on, besides its source and flags."""
    return " ".join([call("clang-22", "--version").splitlines()[0], ZIG, *CLANG, *LLC])


def zig() -> Path:
    """The folder of Zig, which supplies musl and compiler-rt."""
    spec = importlib.util.find_spec("ziglang")
    if spec and spec.origin:
        return Path(spec.origin).parent
    install = [sys.executable, "-m", "pip", "install", "--quiet", ZIG, "--target"]
    return cached("zig", [ZIG], lambda folder: call(*install, folder)) / "ziglang"


@cache
def _headers() -> list[str]:
    folders = ["hexagon-linux-musl", "generic-musl", "hexagon-linux-any", "any-linux-any"]
    return [f"-I{HARNESS}", *(f"-isystem{zig()}/lib/libc/include/{name}" for name in folders)]


@cache
def _libc() -> list[Path]:
    """Copies of what `zig cc` links a program with, since it takes ten times as long as lld."""

    def fill(folder: Path) -> None:
        (folder / "empty.c").write_text("int main(void) {}")
        command = ["env", "ZIG_VERBOSE_LINK=1", str(zig() / "zig"), "cc", "-O2", "-static"]
        command += ["-target", "hexagon-linux-musl", "-mcpu=hexagonv67", "empty.c"]
        done = subprocess.run(command, check=False, capture_output=True, text=True, cwd=folder)
        if done.returncode:
            raise Failed(f"zig cannot build musl: {done.stderr}")
        for word in done.stderr.split():
            if word.endswith((".a", "crt1.o")):
                shutil.copy(folder / word, folder)

    folder = cached("libc", [ZIG], fill)
    return [folder / name for name in ("crt1.o", "libc.a", "libzigc.a", "libcompiler_rt.a")]


@cache
def plugin(source: Path) -> Path:
    """Builds a QEMU plugin."""
    build = ["cc", "-O2", "-shared", "-fPIC", source, "-o", "plugin.so"]
    folder = cached(f"plugins/{source.stem}", [source], lambda at: call(*build, folder=at))
    return folder / "plugin.so"


def crate(name: str, version: str) -> Path:
    """The source folder of a published crate, which cargo downloads."""

    def fill(folder: Path) -> None:
        (folder / "Cargo.toml").write_text(
            '[workspace]\n[package]\nname = "fetch"\nedition = "2024"\n[lib]\npath = "lib.rs"\n'
            f'[dependencies]\n{name} = {{ version = "={version}", default-features = false }}\n'
        )
        packages = json.loads(call("cargo", "metadata", "--format-version=1", folder=folder))
        manifest = next(p["manifest_path"] for p in packages["packages"] if p["name"] == name)
        shutil.copytree(Path(manifest).parent, folder / "source")

    return cached(f"crates/{name}", [version], fill) / "source"


def clang(source: Path, code: Path, *flags: str) -> Path:
    """Compiles C to the object `code`."""
    call(*CLANG, *_headers(), *flags, "-c", source, "-o", code)
    return code


def converter_sources() -> list[Path]:
    return sorted((BENCH / "c2clif/ll2clif").rglob("*.py"))


def c2clif(source: Path, stem: Path, *flags: str) -> None:
    """Writes the functions to STEM.clif, and compiles everything else to STEM.data.o."""
    converter = [sys.executable, BENCH / "c2clif/c2clif"]
    call(*converter, *C_FLAGS, *_headers(), *flags, source, "-o", stem)
    call(*LLC, f"{stem}.data.ll", "-o", f"{stem}.data.o")


def link(program: Path, objects: Sequence[Path]) -> Path:
    start, *libraries = _libc()
    flags = ["-static", "--gc-sections", "--threads=1", "-z", "stack-size=16777216"]
    call("ld.lld-22", *flags, start, *objects, *libraries, "-o", program)
    return program


@cache
def emulator() -> tuple[str, ...]:
    """The command that runs a program for Hexagon, and fails on a misaligned access."""
    cargo = ["cargo", "run", "--quiet", "--locked", "--package", "hexagon-emulator", "--"]
    return (*call(*cargo, FOLDER / "emulator", folder=ROOT).splitlines(), "-cpu", "v67")


def emulate(program: Path, *plugins: str, seconds: int) -> str:
    """Runs a program and returns its output. A misaligned access fails the run."""
    if plugins and "-plugin" not in emulator():
        raise Failed("counting packets needs a QEMU that takes version 1 plugins, such as Debian 12's")
    flags = [word for name in plugins for word in ("-plugin", name)]
    return call(*emulator(), *flags, program, seconds=seconds)
