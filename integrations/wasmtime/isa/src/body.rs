//! Joins a function's code and data, since Cranelift's result has room for only one buffer.

use crate::text::STRETCH;
use cranelift_codegen::{CodegenError, CodegenResult};
use hexagon_isa::{CompiledFunction, Reloc, RelocKind, RelocTarget};

/// `{ nop }`, which pads code.
const NOP: [u8; 4] = 0x7f00_c000_u32.to_le_bytes();

const DATA_ALIGNMENT: u32 = 8;

/// The relocations that can be resolved before the code's address is known.
pub const PC_RELATIVE: [RelocKind; 6] = {
    use RelocKind::*;
    [B22Pcrel, PltB22Pcrel, B32PcrelX, B22PcrelX, Pcrel6X, Pcrel32]
};

/// A function's code, followed by its data.
pub struct Body {
    pub bytes: Vec<u8>,
    pub alignment: u32,
    /// What is left to resolve. A reference to the data is one to the code, with a larger addend.
    pub relocs: Vec<Reloc>,
}

impl Body {
    pub fn new(compiled: &CompiledFunction) -> CodegenResult<Self> {
        if compiled.code.len() > STRETCH && compiled.relocs.iter().any(|r| is_short_branch(r.kind))
        {
            let why = format!("a function of over {STRETCH} bytes needs `long_calls`");
            return Err(CodegenError::Unsupported(why));
        }
        let mut bytes = compiled.code.clone();
        let mut alignment = compiled.alignment;
        if !compiled.data.is_empty() {
            alignment = alignment.max(DATA_ALIGNMENT);
            pad(&mut bytes, DATA_ALIGNMENT);
        }
        let data_start = bytes.len() as u32;
        bytes.extend(&compiled.data);

        let mut relocs = Vec::new();
        let in_code = compiled.relocs.iter().map(|reloc| (0, reloc));
        for (start, reloc) in in_code.chain(compiled.data_relocs.iter().map(|r| (data_start, r))) {
            let mut reloc = reloc.clone();
            reloc.offset += start;
            if reloc.target == RelocTarget::Data {
                reloc.target = RelocTarget::Code;
                reloc.addend += data_start.cast_signed();
            }
            let is_resolved = reloc.target == RelocTarget::Code
                && PC_RELATIVE.contains(&reloc.kind)
                && patch(&mut bytes, reloc.offset, reloc.kind, reloc.addend.cast_unsigned());
            if !is_resolved {
                relocs.push(reloc);
            }
        }
        Ok(Self { bytes, alignment, relocs })
    }
}

/// Whether this is a call or a jump that reaches only 8 MiB.
pub fn is_short_branch(kind: RelocKind) -> bool {
    matches!(kind, RelocKind::B22Pcrel | RelocKind::PltB22Pcrel)
}

/// Pads `bytes` with packets that do nothing, up to a multiple of `alignment`.
pub fn pad(bytes: &mut Vec<u8>, alignment: u32) {
    while !bytes.len().is_multiple_of(alignment as usize) {
        bytes.push(NOP[bytes.len() % NOP.len()]);
    }
}

/// Points the PC-relative field at `offset` to `destination`, if that is within its reach.
pub fn patch(bytes: &mut [u8], offset: u32, kind: RelocKind, destination: u32) -> bool {
    let Some(word) = bytes[offset as usize..].first_chunk_mut() else { return false };
    let patched = kind.patch(u32::from_le_bytes(*word), destination.wrapping_sub(offset));
    patched.inspect(|patched| *word = patched.to_le_bytes()).is_some()
}
