//! Relocations: the holes in code and data that a linker fills.

use super::{ImmField, Routine, Word, deposit, extender, extender_value};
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

impl Reloc {
    /// A relocation for code or data that was not compiled by this backend.
    pub fn new(offset: u32, kind: RelocKind, target: RelocTarget, addend: i32) -> Self {
        Self { offset, kind, target, addend }
    }
}

/// What a relocation refers to.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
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

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident = $number:literal: $quantity:ident in $field:ident,)*) => {
        /// A Hexagon ELF relocation type. Those ending in `X` come in twos: the first puts the top
        /// 26 bits in a constant extender, and the second the low 6 in the instruction after it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum RelocKind { $($(#[$doc])* $name = $number,)* }

        impl RelocKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$name,)*];

            pub(crate) fn quantity(self) -> Quantity {
                match self { $(Self::$name => Quantity::$quantity,)* }
            }

            pub(crate) fn field(self) -> Field {
                match self { $(Self::$name => Field::$field,)* }
            }
        }
    };
}

kinds! {
    /// `R_HEX_B22_PCREL`: a call or jump within 8 MiB.
    B22Pcrel = 1: Distance in Branch,
    /// `R_HEX_32`: an address in data.
    Abs32 = 6: Address in Word,
    /// `R_HEX_B32_PCREL_X`: the extender of anything PC-relative.
    B32PcrelX = 16: Distance in Extender,
    /// `R_HEX_32_6_X`: the extender of an absolute address.
    Abs32X = 17: Address in Extender,
    /// `R_HEX_B22_PCREL_X`: an extended call or jump.
    B22PcrelX = 18: Distance in Extended,
    /// `R_HEX_16_X`: a transfer of an address, an add of one, or an access at one.
    Abs16X = 23: Address in Extended,
    /// `R_HEX_11_X`: an access at a register plus an address.
    Abs11X = 25: Address in Extended,
    /// `R_HEX_6_X`: an access at a scaled register plus an address.
    Abs6X = 30: Address in Extended,
    /// `R_HEX_32_PCREL`: a distance in data.
    Pcrel32 = 31: Distance in Word,
    /// `R_HEX_PLT_B22_PCREL`: a call or jump through the procedure linkage table.
    PltB22Pcrel = 36: Distance in Branch,
    /// `R_HEX_GD_PLT_B22_PCREL`: the call of `__tls_get_addr` for a thread-local symbol.
    GdPltB22Pcrel = 49: TlsLookupDistance in Branch,
    /// `R_HEX_6_PCREL_X`: an add to the PC.
    Pcrel6X = 65: Distance in Extended,
    /// `R_HEX_GOT_32_6_X`: the extender of a symbol's offset in the global offset table.
    Got32X = 69: GotOffset in Extender,
    /// `R_HEX_GOT_11_X`: the load from that offset.
    Got11X = 71: GotOffset in Extended,
    /// `R_HEX_GD_GOT_32_6_X`: the extender of a thread-local symbol's offset in that table.
    GdGot32X = 75: TlsIndexOffset in Extender,
    /// `R_HEX_GD_GOT_16_X`: the add of that offset.
    GdGot16X = 76: TlsIndexOffset in Extended,
    /// `R_HEX_IE_32_6_X`: the extender of the address of a word that holds a symbol's offset from
    /// the thread pointer.
    Ie32X = 78: ThreadOffsetAddress in Extender,
    /// `R_HEX_IE_16_X`: the transfer of that address.
    Ie16X = 79: ThreadOffsetAddress in Extended,
    /// `R_HEX_TPREL_32_6_X`: the extender of a symbol's offset from the thread pointer.
    Tprel32X = 83: ThreadOffset in Extender,
    /// `R_HEX_TPREL_16_X`: the add of that offset.
    Tprel16X = 84: ThreadOffset in Extended,
    /// `R_HEX_GD_PLT_B22_PCREL_X`: an extended call of `__tls_get_addr`.
    GdPltB22PcrelX = 95: TlsLookupDistance in Extended,
    /// `R_HEX_GD_PLT_B32_PCREL_X`: the extender of that call.
    GdPltB32PcrelX = 96: TlsLookupDistance in Extender,
}

/// The number that a relocation stands for, before its addend.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    /// The target's address.
    Address,
    /// The distance from the word to the target.
    Distance,
    /// The offset in the global offset table of the target's address.
    GotOffset,
    /// The offset in that table of the two words that `__tls_get_addr` takes.
    TlsIndexOffset,
    /// The distance from the word to `__tls_get_addr`.
    TlsLookupDistance,
    /// The address of a word that holds the target's offset from the thread pointer.
    ThreadOffsetAddress,
    /// The target's offset from the thread pointer.
    ThreadOffset,
}

/// The bits of a word that a relocation fills.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    /// All of them.
    Word,
    /// A constant extender's 26.
    Extender,
    /// The low 6 of an extended instruction's immediate.
    Extended,
    /// The 22 of a call or jump, which count words.
    Branch,
}

/// A call or jump without an extender reaches this many bytes back, and one word less forward.
pub(crate) const BRANCH_REACH: i32 = 8 << 20;

impl RelocKind {
    /// The type's number in an ELF file.
    pub fn elf_type(self) -> u32 {
        self as u32
    }

    /// The kind with this number in an ELF file.
    pub fn from_elf_type(number: u32) -> Option<Self> {
        Self::ALL.iter().copied().find(|kind| kind.elf_type() == number)
    }

    /// Returns `word`, whose field is still zero, with `value` in that field. For a PC-relative
    /// kind, `value` is the target plus the addend, less the word's address. Gives `None` if the
    /// value does not fit, or if the word has no such field.
    pub fn patch(self, word: u32, value: u32) -> Option<u32> {
        let field = match self.field() {
            Field::Word => return Some(value),
            Field::Extender => extender_value(word).map(|_| extender(value.cast_signed()))?,
            Field::Extended if word & PARSE_BITS == 0 => deposit(value & 63, DUPLEX_FIELD),
            Field::Extended => deposit(value & 63, extendable_field(word)?.mask),
            Field::Branch => {
                let field = extendable_field(word)?;
                let fits = field.pc_relative && field.fits(value.cast_signed());
                fits.then(|| deposit(value >> field.scale, field.mask))?
            }
        };
        Some(word | field)
    }

    /// Whether the target is a thread-local symbol.
    pub(crate) fn is_thread_local(self) -> bool {
        !matches!(self.quantity(), Quantity::Address | Quantity::Distance | Quantity::GotOffset)
    }
}

/// Both are set in the last word of a packet, unless that is a duplex: then both are clear.
pub(crate) const PARSE_BITS: u32 = 0xc000;

/// An extender reaches only a duplex's upper half, whose extendable forms share this field.
const DUPLEX_FIELD: u32 = 0x03f0_0000;

fn extendable_field(word: u32) -> Option<&'static ImmField> {
    let row = Word::decode(word, Some(0))?.op.row();
    Some(&row.imms[row.extendable()?])
}
