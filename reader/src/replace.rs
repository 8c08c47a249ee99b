//! Writing a file so that a failure leaves the old one as it was.

use crate::input::display_path;
use anyhow::{Context, Result};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Fills a temporary file, which then takes the place of `path`. A symbolic link is followed, and
/// a device or a pipe is written to in place.
pub fn replace_file(path: &Path, bytes: &[u8]) -> Result<()> {
    try_replace(path, bytes).with_context(|| format!("cannot write {}", display_path(path)))
}

fn try_replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return File::options().write(true).open(path)?.write_all(bytes);
    }
    let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
    let folder = path.parent().unwrap_or(&path);
    // `File::create_new` gives the permissions of any new file, where the default is private.
    let new = tempfile::Builder::new().make_in(folder, |name| File::create_new(name))?;
    new.as_file().write_all(bytes)?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.persist(&path)?;
    Ok(())
}
