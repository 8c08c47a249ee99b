//! The C programs that add alignment checks to a QEMU that has none.

use crate::QEMU;
use anyhow::{Context, Result, ensure};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Copy)]
pub(crate) enum Helper {
    Plugin,
    Tracer,
}

impl Helper {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plugin => "plugin",
            Self::Tracer => "tracer",
        }
    }

    /// The command that runs QEMU with this helper, which has been built at `path`.
    pub fn words(self, path: &Path) -> Vec<OsString> {
        match self {
            Self::Plugin => vec![QEMU.into(), "-plugin".into(), path.into()],
            Self::Tracer => vec![path.into(), QEMU.into()],
        }
    }

    pub fn build(self, folder: &Path) -> Result<PathBuf> {
        let path = folder.join(self.name());
        let built = self.compile(folder, &path).map(|()| path);
        built.with_context(|| format!("cannot build the alignment {}", self.name()))
    }

    fn compile(self, folder: &Path, path: &Path) -> Result<()> {
        let (source, flags): (_, &[_]) = match self {
            Self::Plugin => (include_str!("../helpers/plugin.c"), &["-shared", "-fPIC"]),
            Self::Tracer => (include_str!("../helpers/tracer.c"), &[]),
        };
        // Another process may be using `path`, so it is replaced in one step.
        fs::create_dir_all(folder)?;
        let scratch = tempfile::tempdir_in(folder)?;
        fs::write(scratch.path().join("helper.c"), source)?;
        let output = Command::new("cc")
            .args(["-O2", "-Wfatal-errors", "helper.c", "-o", "helper"])
            .args(flags)
            .current_dir(&scratch)
            .output()
            .context("it needs `cc`, which `apt-get install gcc` installs")?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(fs::rename(scratch.path().join("helper"), path)?)
    }
}
