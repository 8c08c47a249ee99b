//! What a row's `means=` says. `table/README.md` gives the language.

pub(crate) mod analysis;
mod exact;

use crate::table::for_each_line;
pub use exact::Operands;
use std::collections::BTreeMap;
use std::path::Path;

/// A name or number, with any arguments.
pub(crate) struct Call {
    name: String,
    args: Vec<Call>,
}

impl Call {
    pub fn parse(text: &str) -> Result<Call, String> {
        match Call::parse_start(text) {
            Some((call, "")) => Ok(call),
            _ => Err(format!("cannot read the expression `{text}`")),
        }
    }

    fn parse_start(text: &str) -> Option<(Call, &str)> {
        let (name, mut rest) = text.split_at(text.find(['(', ',', ')']).unwrap_or(text.len()));
        let mut call = Call { name: name.into(), args: Vec::new() };
        while let Some(text) = rest.strip_prefix(if call.args.is_empty() { '(' } else { ',' }) {
            let arg;
            (arg, rest) = Call::parse_start(text)?;
            call.args.push(arg);
        }
        let rest = if call.args.is_empty() { rest } else { rest.strip_prefix(')')? };
        Some((call, rest))
    }
}

/// The functions that meanings may call: for each name, its head and its body.
pub(crate) struct Definitions(BTreeMap<String, (Call, Call)>);

impl Definitions {
    pub fn read(file: &Path) -> Result<Definitions, String> {
        let mut all = BTreeMap::new();
        for_each_line(file, |line, _| {
            let (head, body) = line.split_once('=').ok_or("expected `name(a,b) = expression`")?;
            let (head, body) = (Call::parse(head.trim())?, Call::parse(body.trim())?);
            match all.insert(head.name.clone(), (head, body)) {
                Some((head, _)) => Err(format!("`{}` is defined twice", head.name)),
                None => Ok(()),
            }
        })?;
        Ok(Definitions(all))
    }
}
