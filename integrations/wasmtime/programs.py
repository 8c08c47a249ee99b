"""Builds the programs and libraries of the port, and whatever they need."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = HERE / "target"
# A step that takes longer than this has real work to do, and says so.
PATIENCE_SECONDS = 15

# The benchmarks know how to install Zig and to start the emulator.
sys.path.append(str(ROOT / "bench"))
from hexbench import toolchain
from hexbench.shell import Failed


def step(*command: object, doing: str = "installing tools", env: dict[str, str] | None = None) -> str:
    """Runs a build step, and returns its output. Its messages show only if it fails."""
    notice = threading.Timer(PATIENCE_SECONDS, print, [f"{doing}, which takes a while once"], {"file": sys.stderr})
    notice.daemon = True
    notice.start()
    words = [str(word) for word in command]
    done = subprocess.run(
        words, cwd=HERE, env=os.environ | (env or {}), stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    notice.cancel()
    if done.returncode:
        raise Failed(f"{doing} failed:\n{done.stderr}")
    return done.stdout


class Build:
    """What one run of Cargo has made."""

    def __init__(self, what: str, *command: object, env: dict[str, str] | None = None) -> None:
        step(HERE / "apply-patches")
        output = step(*command, "--locked", "--message-format=json-render-diagnostics", doing=f"building {what}", env=env)
        self.messages = [json.loads(line) for line in output.splitlines()]

    def product(self, name: str) -> Path:
        return next(Path(file) for it in self.messages for file in it.get("filenames", []) if Path(file).name == name)

    def headers(self) -> Path:
        """The C API's, which say what features it has."""
        scripts = (it for it in self.messages if "out_dir" in it and "wasmtime-c-api-impl" in it["package_id"])
        return Path(next(scripts)["out_dir"], "include")


def packages(*names: str) -> list[str]:
    return [f"--package=hexagon-wasmtime-{name}" for name in names]


def for_hexagon(what: str, *options: str, bare: bool = False) -> Build:
    step(ROOT / "scripts/install-tools", "cmake")
    cargo = [HERE / "sdk/bin/hexagon-cargo", *(["--bare"] if bare else []), "build", "--profile=hexagon"]
    return Build(what, *cargo, "--target-dir", BUILD / "cross", *options, env={"ZIG": str(zig())})


def for_linux(what: str, target: str) -> Build:
    """With the same packages chosen each time, their dependencies are built once."""
    return for_hexagon(what, *packages("runtime", "scripts", "c-api"), target)


def compiler() -> Path:
    """The ahead-of-time compiler, which runs on the host."""
    build = Build("the compiler", "cargo", "build", "--release", "--target-dir", BUILD / "host", *packages("compiler"))
    return build.product("hexagon-wasmtime-compiler")


def runtime() -> Path:
    """Wasmtime for Hexagon without a compiler, so that a change to the backend leaves it alone."""
    return for_linux("the runtime", "--bin=hexagon-wasmtime-runtime").product("hexagon-wasmtime-runtime")


def script_runner(bare: bool) -> Path:
    """Runs test scripts. The bare one is a Linux program too, round Wasmtime as it is without `std`."""
    name = "hexagon-wasmtime-scripts"
    if bare:
        options = [*packages("scripts"), "--no-default-features", "--features=bare", f"--bin={name}"]
        # The two would share a name, so this one is kept apart.
        built = for_hexagon("the script runner", *options).product(name)
        return built.rename(built.with_name(f"{name}-bare"))
    return for_linux("the script runner", f"--bin={name}").product(name)


def misreporting_script_runner() -> Path:
    """For tests that change what a fault reports."""
    return for_linux("the script runner", "--example=misreport").product("misreport")


def jit() -> Path:
    """Wasmtime for Hexagon with the backend inside."""
    options = [*packages("jit"), "--config", "profile.hexagon.package.wasmtime.opt-level=0"]
    return for_hexagon("the JIT", *options).product("hexagon-wasmtime-jit")


def c_api(bare: bool) -> Build:
    if bare:
        return for_hexagon("the C API", *packages("c-api"), "--no-default-features", "--features=bare", bare=True)
    return for_linux("the C API", "--lib")


def zig() -> Path:
    step(ROOT / "scripts/install-tools", "python3-pip")
    return toolchain.zig() / "zig"


def emulator() -> list[str]:
    """The command that runs a program for Hexagon, and fails on a misaligned access as hardware does."""
    step(ROOT / "scripts/install-tools")
    return list(toolchain.emulator())
