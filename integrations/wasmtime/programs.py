"""Builds the three programs that `run` drives, and whatever they need."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = HERE / "target"
TRIPLE = "hexagon-unknown-linux-musl"

# The benchmarks know how to install Zig and to start the emulator.
sys.path.append(str(ROOT / "bench"))
from hexbench import toolchain


def step(*command: object, env: dict[str, str] | None = None) -> None:
    """Runs a build step. Its progress goes to standard error, since standard output is the user's."""
    words = [str(word) for word in command]
    subprocess.run(words, cwd=HERE, env=os.environ | (env or {}), stdin=subprocess.DEVNULL, stdout=sys.stderr, check=True)


def cargo_build(package: str, *options: object, env: dict[str, str] | None = None) -> None:
    step(HERE / "apply-patches")
    step("cargo", "build", "--package", f"hexagon-wasmtime-{package}", *options, env=env)


def compiler() -> Path:
    """The ahead-of-time compiler, which runs on the host."""
    cargo_build("compiler", "--release", "--target-dir", BUILD / "host")
    return BUILD / "host/release/hexagon-wasmtime-compiler"


def runtime() -> Path:
    """Wasmtime for Hexagon without a compiler, so that a change to the backend leaves it alone."""
    return for_hexagon("runtime")


def misreporting_runtime() -> Path:
    """The runtime for tests that change what a fault reports."""
    return for_hexagon("runtime", "--example=misreport").with_name("examples") / "misreport"


def jit() -> Path:
    """Wasmtime for Hexagon with the backend inside."""
    return for_hexagon("jit", "--config", "profile.hexagon.package.wasmtime.opt-level=0")


def for_hexagon(package: str, *options: str) -> Path:
    variable = TRIPLE.replace("-", "_")
    flags = "-Ctarget-feature=+crt-static -Clink-self-contained=no -Crelocation-model=static"
    env = {
        # Hexagon is a tier 3 target: it has no prebuilt standard library, and its `asm!` is unstable.
        "RUSTC_BOOTSTRAP": "1",
        "__CARGO_TESTS_ONLY_SRC_ROOT": str(standard_library()),
        f"CARGO_TARGET_{variable.upper()}_LINKER": str(HERE / "hexagon-cc"),
        f"CARGO_TARGET_{variable.upper()}_RUSTFLAGS": flags,
        f"CC_{variable}": str(HERE / "hexagon-cc"),
        f"AR_{variable}": "ar",
        "CRATE_CC_NO_DEFAULTS": "1",
        "ZIG": str(zig()),
    }
    cargo_build(
        package, "--profile=hexagon", "--target", target_description(), "--target-dir", BUILD / "cross",
        "-Zjson-target-spec", "-Zbuild-std=std,panic_abort", "-Zbuild-std-features=", *options, env=env,
    )  # fmt: skip
    return BUILD / "cross" / TRIPLE / "hexagon" / f"hexagon-wasmtime-{package}"


def zig() -> Path:
    step(ROOT / "scripts/install-tools", "python3-pip")
    return toolchain.zig() / "zig"


def rustc(*options: str) -> str:
    env = os.environ | {"RUSTC_BOOTSTRAP": "1"}
    return subprocess.check_output(["rustc", *options], env=env, text=True).strip()


def target_description() -> Path:
    """rustc's own description of the target, with two changes."""
    description = json.loads(rustc("-Zunstable-options", "--print=target-spec-json", "--target", TRIPLE))
    # From v60 on, LLVM 22 turns `!(1 << n % 32)` into a rotate and forgets to mask its count.
    description["cpu"] = "hexagonv55"
    # Hexagon has these, and Wasmtime's compiler does not build without them.
    description["max-atomic-width"] = 64
    path, text = BUILD / f"{TRIPLE}.json", json.dumps(description, indent=2)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return path


def standard_library() -> Path:
    """A copy of the standard library's sources that uses the patched libc."""
    library = BUILD / f"library-{rustc('--version').split()[1]}"
    if library.exists():
        return library
    step(ROOT / "scripts/install-rust-src")
    sources = Path(rustc("--print=sysroot"), "lib/rustlib/src/rust/library")
    partial = library.with_name("library-partial")
    shutil.copytree(sources, partial, dirs_exist_ok=True)
    manifest, lock = partial / "Cargo.toml", partial / "Cargo.lock"
    patch = "[patch.crates-io]\n"
    manifest.write_text(manifest.read_text().replace(patch, patch + "libc = { path = '../../upstream/libc' }\n"))
    lock.write_text(re.sub(r'(name = "libc"\nversion = .*\n)source = .*\nchecksum = .*\n', r"\1", lock.read_text()))
    return partial.rename(library)


def emulator() -> list[str]:
    """The command that runs a program for Hexagon, and fails on a misaligned access as hardware does."""
    step(ROOT / "scripts/install-tools")
    return list(toolchain.emulator())
