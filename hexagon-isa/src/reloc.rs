//! Relocations: the holes in code and data that a linker fills.

use crate::Routine;
use cranelift_codegen::ir::ExternalName;

/// A field to fill with an address, as in an ELF `RELA` entry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reloc {
    /// The offset of the word that holds the field.
    pub offset: u32,
    /// How to compute the value, and which bits take it.
    pub kind: RelocKind,
    /// Whose address it is.
    pub target: RelocTarget,
    /// What to add to the address. For a PC-relative kind this includes the word's offset in its
    /// packet, since the hardware counts from the packet and a linker from the word.
    pub addend: i32,
}

/// What a relocation refers to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RelocTarget {
    /// A symbol that the function names, or an import that the backend needs.
    External(ExternalName),
    /// One of the backend's own routines: see [`Backend::compile_routine`](crate::Backend::compile_routine).
    Routine(Routine),
    /// The start of this function's code.
    Code,
    /// The start of this function's read-only data.
    Data,
}

/// A Hexagon ELF relocation type. Those ending in `X` come in twos: the first puts the top 26 bits
/// in a constant extender, and the second the low 6 in the instruction after it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RelocKind {
    /// `R_HEX_B22_PCREL`: a call or jump within 8 MiB.
    B22Pcrel = 1,
    /// `R_HEX_32`: an address in data.
    Abs32 = 6,
    /// `R_HEX_B32_PCREL_X`: the extender of anything PC-relative.
    B32PcrelX = 16,
    /// `R_HEX_32_6_X`: the extender of an absolute address.
    Abs32X = 17,
    /// `R_HEX_B22_PCREL_X`: an extended call or jump.
    B22PcrelX = 18,
    /// `R_HEX_16_X`: a transfer of an address, an add of one, or an access at one.
    Abs16X = 23,
    /// `R_HEX_11_X`: an access at a register plus an address.
    Abs11X = 25,
    /// `R_HEX_6_X`: an access at a scaled register plus an address.
    Abs6X = 30,
    /// `R_HEX_32_PCREL`: a distance in data.
    Pcrel32 = 31,
    /// `R_HEX_PLT_B22_PCREL`: a call or jump through the procedure linkage table.
    PltB22Pcrel = 36,
    /// `R_HEX_GD_PLT_B22_PCREL`: the call of `__tls_get_addr` for a thread-local symbol.
    GdPltB22Pcrel = 49,
    /// `R_HEX_6_PCREL_X`: an add to the PC.
    Pcrel6X = 65,
    /// `R_HEX_GOT_32_6_X`: the extender of a symbol's offset in the global offset table.
    Got32X = 69,
    /// `R_HEX_GOT_11_X`: the load from that offset.
    Got11X = 71,
    /// `R_HEX_GD_GOT_32_6_X`: the extender of a thread-local symbol's offset in that table.
    GdGot32X = 75,
    /// `R_HEX_GD_GOT_16_X`: the add of that offset.
    GdGot16X = 76,
    /// `R_HEX_IE_32_6_X`: the extender of the address of a word that holds a symbol's offset from
    /// the thread pointer.
    Ie32X = 78,
    /// `R_HEX_IE_16_X`: the transfer of that address.
    Ie16X = 79,
    /// `R_HEX_TPREL_32_6_X`: the extender of a symbol's offset from the thread pointer.
    Tprel32X = 83,
    /// `R_HEX_TPREL_16_X`: the add of that offset.
    Tprel16X = 84,
}

impl RelocKind {
    /// The type's number in an ELF file.
    pub fn elf_type(self) -> u32 {
        self as u32
    }
}
