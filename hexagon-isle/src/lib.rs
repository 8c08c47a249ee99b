//! What Hexagon is, as declarations: the instruction table in `table/`, the lowering rules in
//! `rules/`, and the generator that `hexagon-isa`'s build script calls to turn them into Rust.

#![deny(missing_docs)]

mod duplex;
mod intrinsics;
mod isle;
mod meaning;
mod rust;
mod table;

use std::path::{Path, PathBuf};
use std::{fs, io};

/// Writes `table.rs`, `duplex.rs`, `intrinsics.rs`, `constructors.rs` and `rules.rs` into `out`, and returns the folders that
/// they were made from.
pub fn generate(out: &Path) -> Result<Vec<PathBuf>, String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (table_folder, rules_folder) = (root.join("table"), root.join("rules"));
    let (mut files, duplexes) = (files_in(&table_folder, "tbl")?, table_folder.join("duplex.tbl"));
    files.retain(|file| *file != duplexes);
    let rows = table::read(&files)?;
    write(&out.join("duplex.rs"), &duplex::table(&duplexes, &rows)?)?;
    write(&out.join("table.rs"), &rust::table(&rows)?)?;
    write(&out.join("intrinsics.rs"), &intrinsics::table(&rows)?)?;
    write(&out.join("constructors.rs"), &isle::constructor_methods(&rows))?;
    write(&out.join("table.isle"), &isle::declarations(&rows))?;

    cranelift_codegen_meta::generate_isle(out).map_err(|error| error.to_string())?;
    let mut sources = files_in(&rules_folder, "isle")?;
    for file in &sources {
        let source = fs::read_to_string(file).map_err(describe(file))?;
        isle::require_names(&source).map_err(|why| format!("{}:{why}", file.display()))?;
    }
    sources.extend([out.join("clif_lower.isle"), out.join("table.isle")]);
    write(&out.join("rules.rs"), &isle::compile(&sources)?)?;
    Ok(vec![table_folder, rules_folder])
}

fn describe(path: &Path) -> impl Fn(io::Error) -> String {
    move |error| format!("{}: {error}", path.display())
}

fn write(path: &Path, text: &str) -> Result<(), String> {
    fs::write(path, text).map_err(describe(path))
}

/// The files of `folder` with this extension, sorted so that the output is the same everywhere.
fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>, String> {
    let entries = fs::read_dir(folder)
        .and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>());
    let mut files = entries.map_err(describe(folder))?;
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    files.sort();
    Ok(files)
}
