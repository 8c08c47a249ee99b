//! What Hexagon is, as declarations: the instruction table in `table/`, the lowering rules in
//! `rules/`, and the generator that `hexagon-isa`'s build script calls to turn them into Rust.

#![deny(missing_docs)]

pub mod bits;
mod duplex;
mod intrinsics;
mod isle;
mod meaning;
mod rust;
mod table;

use bits::Bits;
use meaning::Definitions;
pub use meaning::Operands;
use std::path::{Path, PathBuf};
use std::{fs, io};
pub use table::{Immediate, Register, Row, camel_case};

const TABLE_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/table");
/// Where the lowering rules are.
pub const RULES_FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/rules");

/// The instruction table.
pub struct Table {
    /// Every instruction but the duplexes.
    pub rows: Vec<Row>,
    definitions: Definitions,
}

impl Table {
    /// Reads it from this crate's source.
    pub fn read() -> Result<Table, String> {
        let folder = Path::new(TABLE_FOLDER);
        let mut files = files_in(folder, "tbl")?;
        files.retain(|file| !file.ends_with("duplex.tbl"));
        let definitions = Definitions::read(&folder.join("meanings.def"))?;
        Ok(Table { rows: table::read(&files)?, definitions })
    }

    /// The row of this name.
    pub fn row(&self, name: &str) -> Result<&Row, String> {
        self.rows.iter().find(|row| row.name == name).ok_or_else(|| format!("no row is `{name}`"))
    }

    /// What `row` writes to its first result, by its `means=`.
    pub fn result(&self, row: &Row, operands: &Operands) -> Result<Bits, String> {
        self.definitions.result(row, operands).map_err(|why| format!("`{}`: {why}", row.name))
    }
}

/// The ISLE files in `rules`, and those that [`generate`] writes into `out` to declare CLIF and the table.
pub fn isle_sources(rules: &Path, out: &Path) -> Result<Vec<PathBuf>, String> {
    let mut sources = files_in(rules, "isle")?;
    for file in &sources {
        let source = fs::read_to_string(file).map_err(describe(file))?;
        isle::require_names(&source).map_err(|why| format!("{}:{why}", file.display()))?;
    }
    sources.extend([out.join("clif_lower.isle"), out.join("table.isle")]);
    Ok(sources)
}

/// Writes `table.rs`, `duplex.rs`, `intrinsics.rs`, `constructors.rs` and `rules.rs` into `out`, and
/// returns the folders that they were made from.
pub fn generate(out: &Path) -> Result<Vec<PathBuf>, String> {
    let table = Table::read()?;
    let (rows, duplexes) = (&table.rows, Path::new(TABLE_FOLDER).join("duplex.tbl"));
    write(&out.join("duplex.rs"), &duplex::table(&duplexes, rows)?)?;
    write(&out.join("table.rs"), &rust::table(rows)?)?;
    write(&out.join("intrinsics.rs"), &intrinsics::table(rows)?)?;
    write(&out.join("constructors.rs"), &isle::constructor_methods(rows))?;
    write(&out.join("table.isle"), &isle::declarations(rows))?;
    cranelift_codegen_meta::generate_isle(out).map_err(|error| error.to_string())?;
    let sources = isle_sources(Path::new(RULES_FOLDER), out)?;
    write(&out.join("rules.rs"), &isle::compile(&sources)?)?;
    Ok(vec![TABLE_FOLDER.into(), RULES_FOLDER.into()])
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
