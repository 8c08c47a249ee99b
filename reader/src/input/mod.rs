//! Reading CLIF files.
//!
//! `cranelift-reader` parses the functions, but cannot be handed a file as it stands: it refuses
//! `target hexagon`, byte-order marks and UTF-16, it allocates without bound for a large entity
//! number, and it holds every function at once. So `source` decodes the text, `header` reads
//! the lines above the first function, and `scan` checks the rest and cuts it into functions,
//! which `function` parses one at a time, on any thread.

mod function;
mod header;
mod scan;
mod source;

pub use function::{FunctionText, ParsedFunction};
pub use header::{Directive, Header};
pub use source::Source;
pub use source::{display_path, inert};

use crate::Settings;
use anyhow::{Result, bail};
use cranelift_codegen::isa::CallConv;
use std::collections::HashMap;

/// A CLIF file, cut into a header and functions that are not parsed yet.
pub struct ClifFile<'a> {
    pub source: &'a Source,
    pub header: Header<'a>,
    functions: Vec<FunctionText<'a>>,
}

impl<'a> ClifFile<'a> {
    /// Reads the header, and checks the rest against the limits.
    pub fn scan(source: &'a Source) -> Result<Self> {
        let header = Header::read(source)?;
        // As upstream, where a run test's functions have the C convention unless they name one.
        let is_run_test = header.tests.iter().any(|test| test.words[0] == "run");
        let call_conv = if is_run_test { CallConv::SystemV } else { CallConv::Fast };
        let functions = scan::functions(source, header.end, header.end_line)?
            .into_iter()
            .map(|(line, text)| FunctionText { source, line, text, call_conv })
            .collect();
        Ok(Self { source, header, functions })
    }

    /// The functions, in order.
    pub fn functions(&self) -> &[FunctionText<'a>] {
        &self.functions
    }

    /// The settings that the header gives to its one Hexagon target.
    pub fn settings(&self) -> Result<Settings> {
        match <[_; 1]>::try_from(self.header.hexagon_targets(self.source)?) {
            Ok([settings]) => Ok(settings),
            Err(_) => bail!("{}: the header must name one Hexagon target", self.source.name()),
        }
    }
}

/// The functions seen so far, by name, to refuse a second definition.
#[derive(Default)]
pub struct Definitions<'a>(HashMap<String, FunctionText<'a>>);

impl<'a> Definitions<'a> {
    /// Records that `text` defines `name`.
    pub fn add(&mut self, name: String, text: FunctionText<'a>) -> Result<()> {
        if let Some(first) = self.0.get(&name) {
            let first = format!("{}:{}", first.source.name(), first.line);
            return Err(text.error(format_args!("{name} is already defined at {first}")));
        }
        self.0.insert(name, text);
        Ok(())
    }
}
