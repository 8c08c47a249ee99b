//! Prints compiled code as assembly. It decodes the emitted bytes, so it shows what will run.

mod bound;
mod loops;
#[cfg(test)]
mod tests;

use super::program::Symbol;
use crate::compiled::{CompiledFunction, Handler};
use crate::error::Error;
use crate::target::{Packet, Reloc, RelocKind, RelocTarget, Word};
use alloc::collections::{BTreeMap, BTreeSet};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt::{self, Write};
use cranelift_codegen::ir::function::FunctionParameters;

/// The column at which comments start.
const COMMENT_COLUMN: usize = 48;

/// A function's code and data in Hexagon's assembly syntax, to be printed with `Display`.
///
/// Comments give each packet's trap code, mark the loops, and compare the packets of an inner
/// loop's iteration with the fewest that its slots and its register dependences allow.
///
/// `llvm-mc` accepts the text. The syntax cannot say where to form duplexes and compounds; for
/// code without them, `llvm-mc -mno-pairing -mno-compound -disable-hexagon-shuffle` gives back the
/// very same bytes.
#[derive(Clone)]
pub struct Listing<'a> {
    function: &'a CompiledFunction,
    name: String,
    params: Option<&'a FunctionParameters>,
    show_words: bool,
}

impl CompiledFunction {
    /// The code as assembly, under the symbol `name`.
    pub fn listing(&self, name: impl Into<Symbol>) -> Listing<'_> {
        Listing { function: self, name: name.into().to_string(), params: None, show_words: false }
    }

    /// The table row of each instruction in the code, by its name.
    pub fn instruction_names(&self) -> Result<Vec<&'static str>, Error> {
        let packets = Packet::decode_all(&self.code).map_err(Error::Internal)?;
        Ok(packets.iter().flat_map(|packet| &packet.words).map(|word| word.op.row().name).collect())
    }
}

impl<'a> Listing<'a> {
    /// Names user-defined symbols, such as `u0:1`, from the `params` of the CLIF function.
    pub fn with_params(self, params: &'a FunctionParameters) -> Self {
        Self { params: Some(params), ..self }
    }

    /// Whether a comment gives each instruction's offset and words.
    pub fn with_words(self, show_words: bool) -> Self {
        Self { show_words, ..self }
    }
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = quoted(&self.name);
        writeln!(f, "    .globl {name}\n{name}:")?;
        match Packet::decode_all(&self.function.code) {
            Ok(packets) => Printer::new(self, &packets).print(f),
            Err(why) => {
                writeln!(f, "    // {why}")?;
                self.function.code.chunks(4).try_for_each(|bytes| print_bytes(f, bytes))
            }
        }
    }
}

/// `name`, in quotes unless the assembler is sure to read it as one symbol.
fn quoted(name: &str) -> String {
    let without_digits = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !name.starts_with(|c: char| c.is_ascii_digit());
    // Registers have short names, and the assembler ignores their case.
    let is_register = without_digits.len() <= 1 && without_digits != name
        || RESERVED.iter().any(|word| word.eq_ignore_ascii_case(without_digits));
    if is_plain && !is_register || name.strip_prefix(".L").is_some_and(|rest| quoted(rest) == rest)
    {
        return name.into();
    }
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.into(),
        _ if c.is_alphanumeric() => c.into(),
        _ => c.escape_unicode().to_string(),
    };
    format!("\"{}\"", name.chars().map(escape).collect::<String>())
}

/// The names of registers and operators, less any digits at their end.
const RESERVED: &[&str] = &[
    "",
    "sp",
    "fp",
    "lr",
    "pc",
    "gp",
    "ugp",
    "usr",
    "sa",
    "lc",
    "cs",
    "hi",
    "lo",
    "framekey",
    "framelimit",
    "upcycle",
    "pktcount",
    "utimer",
];

fn print_bytes(f: &mut fmt::Formatter, bytes: &[u8]) -> fmt::Result {
    match bytes.try_into() {
        Ok(word) => writeln!(f, "    .word {:#010x}", u32::from_le_bytes(word)),
        Err(_) => bytes.iter().try_for_each(|byte| writeln!(f, "    .byte {byte:#04x}")),
    }
}

fn print_line(f: &mut fmt::Formatter, text: &str, comment: &str) -> fmt::Result {
    match comment.trim() {
        "" => writeln!(f, "{text}"),
        comment => writeln!(f, "{text:COMMENT_COLUMN$} // {comment}"),
    }
}

fn reloc_at(relocs: &[Reloc], offset: u32) -> Option<&Reloc> {
    relocs.binary_search_by_key(&offset, |reloc| reloc.offset).ok().map(|index| &relocs[index])
}

/// What follows the symbol in the syntax, and whether the value counts from the packet's address.
fn spelling(kind: RelocKind) -> (&'static str, bool) {
    use RelocKind::*;
    match kind {
        B22Pcrel | B32PcrelX | B22PcrelX => ("", true),
        PltB22Pcrel => ("@PLT", true),
        GdPltB22Pcrel | GdPltB32PcrelX | GdPltB22PcrelX => ("@GDPLT", true),
        Pcrel6X => ("@PCREL", true),
        Abs32 | Pcrel32 | Abs32X | Abs16X | Abs11X | Abs6X => ("", false),
        Got32X | Got11X => ("@GOT", false),
        GdGot32X | GdGot16X => ("@GDGOT", false),
        Ie32X | Ie16X => ("@IE", false),
        Tprel32X | Tprel16X => ("@TPREL", false),
    }
}

/// The addend as the syntax has it: without the word's offset in its packet.
fn addend_in(packet: &Packet, reloc: &Reloc) -> i32 {
    let within = if spelling(reloc.kind).1 { reloc.offset - packet.offset } else { 0 };
    reloc.addend.wrapping_sub_unsigned(within)
}

/// The addend of a relocation in data as the syntax has it, and the offset in the data that it
/// counts from, if any. A distance counts from the start of its table.
fn table_entry(reloc: &Reloc, tables: &BTreeSet<u32>) -> (i32, Option<u32>) {
    let start = tables.range(..=reloc.offset).next_back().copied().unwrap_or(0);
    match reloc.kind {
        RelocKind::Pcrel32 => {
            (reloc.addend.wrapping_sub_unsigned(reloc.offset - start), Some(start))
        }
        _ => (reloc.addend, None),
    }
}

struct Printer<'a> {
    listing: &'a Listing<'a>,
    packets: &'a [Packet],
    /// The number of the label at each offset that has one.
    labels: BTreeMap<u32, usize>,
    /// The comment on the first packet of each loop, by the packet's index.
    loops: BTreeMap<usize, String>,
    /// The offsets in the data that the code refers to.
    tables: BTreeSet<u32>,
}

impl<'a> Printer<'a> {
    fn new(listing: &'a Listing, packets: &'a [Packet]) -> Self {
        let function = listing.function;
        let branch_target = |packet: &Packet, offset: u32, word: &Word| {
            let target =
                packet.target(word).filter(|_| reloc_at(&function.relocs, offset).is_none());
            Packet::index_at(packets, target?)
        };

        // The packets that control reaches by way of an address.
        let addends_of = |target: RelocTarget| {
            let placed =
                packets.iter().flat_map(|packet| packet.placed().map(move |p| (packet, p.0)));
            placed.filter_map(move |(packet, offset)| {
                let reloc =
                    reloc_at(&function.relocs, offset).filter(|found| found.target == target);
                Some(addend_in(packet, reloc?) as u32)
            })
        };
        let tables: BTreeSet<u32> = addends_of(RelocTarget::Data).collect();
        let in_code = addends_of(RelocTarget::Code);
        let in_data = function.data_relocs.iter().filter(|reloc| reloc.target == RelocTarget::Code);
        let in_data = in_data.map(|reloc| table_entry(reloc, &tables).0 as u32);
        let handlers = function.call_sites.iter().flat_map(|site| &site.handlers);
        let handlers = handlers.filter_map(|handler| match *handler {
            Handler::Tag(_, offset) | Handler::Default(offset) => Some(offset),
            Handler::Context(_) => None,
        });
        let entries = in_code.chain(in_data).chain(handlers);
        let entries: Vec<usize> = entries.filter_map(|at| Packet::index_at(packets, at)).collect();

        let targets = packets.iter().flat_map(|packet| {
            packet.placed().filter_map(|(offset, word)| branch_target(packet, offset, word))
        });
        let labelled = targets.chain(entries.iter().copied());
        let mut labels: BTreeMap<_, _> = labelled.map(|index| (packets[index].offset, 0)).collect();
        labels.values_mut().zip(1..).for_each(|(label, number)| *label = number);
        Self {
            listing,
            packets,
            labels,
            tables,
            loops: loops::describe(packets, &entries, branch_target),
        }
    }

    fn local(&self, suffix: impl fmt::Display) -> String {
        quoted(&format!(".L{}_{suffix}", self.listing.name))
    }

    fn label(&self, offset: u32) -> Option<String> {
        self.labels.get(&offset).map(|number| self.local(number))
    }

    fn symbol(&self, reloc: &Reloc, mut addend: i32) -> String {
        let name = match &reloc.target {
            RelocTarget::Routine(routine) => routine.symbol().into(),
            RelocTarget::Data => self.local("data"),
            RelocTarget::Code => (self.label(addend as u32).inspect(|_| addend = 0))
                .unwrap_or_else(|| quoted(&self.listing.name)),
            RelocTarget::External(name) => {
                let none = cranelift_codegen::ir::Function::new().params;
                let symbol = Symbol::external(name, self.listing.params.unwrap_or(&none));
                quoted(&symbol.map_or_else(|_| name.display(None).to_string(), |s| s.to_string()))
            }
        };
        let suffix = spelling(reloc.kind).0;
        if addend == 0 { name + suffix } else { format!("{name}{suffix}{addend:+}") }
    }

    fn print(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, packet) in self.packets.iter().enumerate() {
            if let Some(label) = self.label(packet.offset) {
                print_line(
                    f,
                    &format!("{label}:"),
                    self.loops.get(&index).map_or("", |text| text),
                )?;
            }
            self.print_packet(f, packet)?;
        }
        self.print_data(f)
    }

    fn print_packet(&self, f: &mut fmt::Formatter, packet: &Packet) -> fmt::Result {
        let function = self.listing.function;
        let mut unshown = packet.offset;
        for (index, (offset, word)) in packet.placed().enumerate() {
            let symbol = match reloc_at(&function.relocs, offset) {
                Some(reloc) => Some(self.symbol(reloc, addend_in(packet, reloc))),
                None => packet.target(word).and_then(|target| self.label(target)),
            };
            // The two halves of a duplex share an offset, and a relocation there is the first's.
            let symbol = symbol.filter(|_| unshown <= offset);
            let mut text = String::from(if index == 0 { "    { " } else { "      " });
            word.print(&mut text, symbol.as_ref().map(|symbol| symbol as &dyn fmt::Display))?;
            if index + 1 == packet.words.len() {
                write!(text, " }}{}", packet.loop_marks())?;
            }

            let mut comment = String::new();
            if self.listing.show_words && unshown <= offset {
                write!(comment, "{unshown:04x}:")?;
                for bytes in function.code[unshown as usize..offset as usize + 4].as_chunks().0 {
                    write!(comment, " {:08x}", u32::from_le_bytes(*bytes))?;
                }
            }
            unshown = offset + 4;
            let trap = function.traps.binary_search_by_key(&packet.offset, |trap| trap.offset);
            if let (0, Ok(trap)) = (index, trap) {
                write!(comment, " trap {}", function.traps[trap].code)?;
            }
            print_line(f, &text, &comment)?;
        }
        Ok(())
    }

    fn print_data(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let function = self.listing.function;
        if function.data.is_empty() {
            return Ok(());
        }
        writeln!(f, "    .section .rodata\n    .p2align 3\n{}:", self.local("data"))?;
        for (bytes, offset) in function.data.chunks(4).zip((0..).step_by(4)) {
            match reloc_at(&function.data_relocs, offset) {
                Some(reloc) => {
                    let (addend, origin) = table_entry(reloc, &self.tables);
                    let origin = origin.map(|start| format!("-({}+{start})", self.local("data")));
                    writeln!(
                        f,
                        "    .word {}{}",
                        self.symbol(reloc, addend),
                        origin.unwrap_or_default()
                    )?;
                }
                None => print_bytes(f, bytes)?,
            }
        }
        writeln!(f, "    .text")
    }
}
