"""A benchmark's standard output is its result, so installing its tools must add nothing to it."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from .shell import ROOT

# A machine with nothing installed, whose installers all talk.
STAND_INS = {
    "dpkg-query": "exit 1",
    "sudo": 'exec "$@"',
    "apt-get": "echo progress",
    "rustc": "echo /nonexistent",
    "rustup": "echo progress",
}


class Installers(unittest.TestCase):
    def test_progress_goes_to_standard_error(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            for name, body in STAND_INS.items():
                Path(folder, name).write_text(f"#!/bin/sh\n{body}\n")
                Path(folder, name).chmod(0o755)
            env = os.environ | {"PATH": folder + os.pathsep + os.environ["PATH"]}
            for script in ("install-tools", "install-rust-src"):
                with self.subTest(script):
                    path = ROOT / "scripts" / script
                    done = subprocess.run([path], check=False, env=env, capture_output=True, text=True)
                    self.assertEqual((done.returncode, done.stdout), (0, ""))
                    self.assertIn("progress", done.stderr)
