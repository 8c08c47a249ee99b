//! `clif-util` as its users meet it.

mod compile;
mod input;
mod mutated;
mod output;
mod test;
mod tools;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

const CLIF_UTIL: &str = env!("CARGO_BIN_EXE_clif-util");

const SAMPLE: &str = "; Two functions, one of which calls the other.
function %triple(i32) -> i32 {
block0(v0: i32):
    v1 = iconst.i32 3 ; the factor
    v2 = imul v0, v1
    return v2
}

function %ninefold(i32) -> i32 {
    fn0 = %triple(i32) -> i32
block0(v0: i32):
    v1 = call fn0(v0)
    v2 = call fn0(v1)
    return v2
}
";

/// A temporary folder to run commands in.
struct Folder(tempfile::TempDir);

impl Folder {
    /// A folder that holds `text` as `in.clif`.
    fn with(text: impl AsRef<[u8]>) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("in.clif", text);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Runs a shell command, in which `clif-util` is the binary under test.
    fn run(&self, command: &str) -> Output {
        let script =
            format!("clif-util() {{ \"$CLIF_UTIL\" \"$@\"; }}; set -o pipefail; {command}");
        let mut shell = Command::new("bash");
        shell.args(["-c", &script]).env("CLIF_UTIL", CLIF_UTIL).env_remove("RUST_BACKTRACE");
        shell.current_dir(&self.0).output().unwrap()
    }

    /// The standard output of a command that must succeed, and say nothing on standard error.
    #[track_caller]
    fn succeed(&self, command: &str) -> String {
        let Output { status, stdout, stderr } = self.run(command);
        let [stdout, stderr] = [stdout, stderr].map(|b| String::from_utf8_lossy(&b).into_owned());
        assert!(status.success() && stderr.is_empty(), "{command}: {status}\n{stdout}{stderr}");
        stdout
    }

    /// The standard error of a command that must exit with status 1.
    #[track_caller]
    fn fail(&self, command: &str) -> String {
        let output = self.run(command);
        let stderr = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.code() == Some(1), "{command}: {}\n{stderr}", output.status);
        assert!(stderr.starts_with("Error: "), "{stderr}");
        stderr
    }
}

/// A path from the top of the repository.
fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

#[track_caller]
fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
