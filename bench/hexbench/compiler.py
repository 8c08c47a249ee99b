"""The compiler under test."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from .shell import ROOT, Failed, call


@dataclass(frozen=True)
class Compiler:
    """A `clif-util` binary and the settings to give it."""

    binary: Path
    settings: tuple[str, ...]

    def setting(self, *settings: str) -> "Compiler":
        return replace(self, settings=self.settings + settings)

    def command(self, clif: Path, code: Path) -> list[object]:
        # Of two values for one name, the later holds.
        latest = {setting.partition("=")[0]: setting for setting in self.settings}
        flags = [word for setting in latest.values() for word in ("--set", setting)]
        return [self.binary, "compile", "--target", "hexagon", *flags, clif, "-o", code]

    def compile(self, clif: Path, folder: Path) -> Path:
        code = folder / f"{clif.stem}.o"
        call(*self.command(clif, code))
        return code


def check_packets(code: Path) -> None:
    """QEMU runs illegal packets without complaint, so LLVM's disassembler reads every one."""
    if "<unknown>" in call("llvm-objdump-22", "-d", "-z", code):
        raise Failed(f"LLVM's disassembler rejects a packet of {code.name}")


def optional_passes() -> list[str]:
    """The settings that each turn a pass off."""
    declarations = (ROOT / "hexagon-isa/src/target/settings.rs").read_text()
    return re.findall(r'"(enable_\w+)" true', declarations)
