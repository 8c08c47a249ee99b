//! Says what a library exports, and what it leaves to its loader.
//!
//! That knows three relocations, and applies them only to writable data. Every symbol that the library
//! defines is bound within it.

use super::Options;
use super::input::{Input, Relocation, Symbol};
use crate::error::Error;
use crate::output::program::GLOBAL_OFFSET_TABLE;
use crate::target::RelocKind;
use crate::target::reloc::Quantity;
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::vec::Vec;
use object::elf;

/// Symbols are known by their keys in the [`Input`].
#[derive(Default)]
pub(super) struct Bindings {
    pub exports: BTreeSet<usize>,
    pub imports: BTreeSet<usize>,
    /// The number of each entry of the global offset table, and of the procedure linkage table.
    pub addresses: BTreeMap<usize, u64>,
    pub stubs: BTreeMap<usize, u64>,
    /// The indices of the relocations that put an address in data.
    pub pointers: Vec<usize>,
}

impl Symbol {
    pub fn is_import(&self) -> bool {
        self.place.is_none() && self.name != GLOBAL_OFFSET_TABLE
    }
}

pub(super) fn find(input: &Input, options: &Options) -> Result<Bindings, Error> {
    let mut bindings = Bindings { exports: exports(input, options)?, ..Bindings::default() };
    for (index, &Relocation { place, kind, symbol: key, addend }) in
        input.relocations.iter().enumerate()
    {
        let (section, symbol) = (&input.sections[place.section], &input.symbols[&key]);
        let refuse = |why: &str| Err(Error::Link(format!("`{}`: {why}", symbol.name)));
        let number = |table: &mut BTreeMap<usize, u64>| {
            let next = table.len() as u64;
            table.entry(key).or_insert(next);
        };
        match (kind.quantity(), symbol.is_import()) {
            _ if !section.has(elf::SHF_ALLOC) => continue,
            (Quantity::GotOffset, _) => number(&mut bindings.addresses),
            (Quantity::Distance, false) => {}
            (Quantity::Distance, true)
                if matches!(kind, RelocKind::Pcrel6X | RelocKind::Pcrel32) =>
            {
                return refuse(
                    "its address is taken as `colocated`, but the library does not define it",
                );
            }
            (Quantity::Distance, true) => number(&mut bindings.stubs),
            _ if kind != RelocKind::Abs32 || !section.has(elf::SHF_WRITE) => {
                return refuse("code holds its absolute address, which a loader cannot change");
            }
            (_, true) if addend != 0 => {
                return refuse("a phone's loader cannot add an offset to the address of an import");
            }
            _ if !place.offset.is_multiple_of(4) || section.alignment < 4 => {
                return refuse("data holds its address in a word that is not aligned");
            }
            _ => bindings.pointers.push(index),
        }
        bindings.imports.extend(symbol.is_import().then_some(key));
    }
    Ok(bindings)
}

fn exports(input: &Input, options: &Options) -> Result<BTreeSet<usize>, Error> {
    let defined = input
        .symbols
        .iter()
        .filter(|(_, symbol)| symbol.place.is_some() && symbol.kind != elf::STT_SECTION);
    let Some(names) = &options.exports else {
        return Ok(defined.filter(|(_, symbol)| symbol.is_public).map(|(&key, _)| key).collect());
    };
    let keys: BTreeMap<&str, usize> = defined.map(|(&key, symbol)| (&*symbol.name, key)).collect();
    let missing =
        |name: &str| Error::Link(format!("the export `{}` is not defined", name.escape_debug()));
    names.iter().map(|name| keys.get(&**name).copied().ok_or_else(|| missing(name))).collect()
}
