"""The command line."""

import argparse
import subprocess
import sys
from pathlib import Path

from .convert import convert
from .frontend import compile_to_llvm
from .targets import TARGETS


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="c2clif",
        usage="%(prog)s [--target hexagon|x86_64] [--save-ir] [clang flags] input.c -o STEM",
        description="Compile C to STEM.clif (functions) and STEM.data.ll (everything else).",
        allow_abbrev=False,
    )
    parser.add_argument("--target", choices=TARGETS, default="hexagon")
    parser.add_argument("--save-ir", action="store_true", help="keep clang's IR as STEM.ll")
    parser.add_argument("-o", dest="stem", required=True)
    options, clang_arguments = parser.parse_known_args(argv)
    target = TARGETS[options.target]

    try:
        ir = compile_to_llvm(target, clang_arguments)
        if options.save_ir:
            Path(f"{options.stem}.ll").write_text(ir)
        result = convert(ir, target)
        Path(f"{options.stem}.clif").write_text(result.clif)
        Path(f"{options.stem}.data.ll").write_text(result.llvm)
    except subprocess.CalledProcessError:
        return 1  # clang has said why.
    except OSError as error:
        print(f"c2clif: {error}", file=sys.stderr)
        return 1
    for name, reason in result.left_out.items():
        print(f"c2clif: {name} stays in {options.stem}.data.ll: {reason}", file=sys.stderr)
    return 0
