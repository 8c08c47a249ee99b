//! A static ELF executable that is nothing but segments.

use anyhow::Result;
use hexagon_isa::link::{Layout, Protection};
use object::write::elf::{FileHeader, ProgramHeader, Writer};
use object::{Endianness, elf};

/// Architecture version 67, which every QEMU loads. It does not limit what QEMU will execute.
const FLAGS: u32 = 0x67;

/// Memory to map. It starts on a page, and is zero after `bytes`.
pub(super) struct Segment<'a> {
    pub address: u32,
    pub size: u32,
    pub bytes: &'a [u8],
    pub protection: Protection,
}

/// `segments` are by ascending address.
pub(super) fn write(entry: u32, segments: &[Segment]) -> Result<Vec<u8>> {
    let page = u64::from(Layout::LINUX_PAGE_SIZE);
    let mut file = Vec::new();
    let mut writer = Writer::new(Endianness::Little, false, &mut file);
    writer.reserve_file_header();
    writer.reserve_program_headers(segments.len() as u32);
    let stored = || segments.iter().filter(|segment| !segment.bytes.is_empty());
    let offsets: Vec<_> =
        stored().map(|segment| writer.reserve(segment.bytes.len() as u64, page)).collect();

    writer.write_file_header(&FileHeader {
        os_abi: elf::ELFOSABI_NONE,
        abi_version: 0,
        e_type: elf::ET_EXEC,
        e_machine: elf::EM_HEXAGON,
        e_entry: entry.into(),
        e_flags: elf::FileFlags(FLAGS),
    })?;
    writer.write_align_program_headers();
    let mut next_offset = offsets.iter().copied();
    for segment in segments {
        let offset = if segment.bytes.is_empty() { None } else { next_offset.next() };
        writer.write_program_header(&ProgramHeader {
            p_type: elf::PT_LOAD,
            p_flags: match segment.protection {
                Protection::Read => elf::PF_R,
                Protection::Write => elf::PF_R | elf::PF_W,
                Protection::Execute => elf::PF_R | elf::PF_X,
            },
            p_offset: offset.unwrap_or(0),
            p_vaddr: segment.address.into(),
            p_paddr: segment.address.into(),
            p_filesz: segment.bytes.len() as u64,
            // QEMU 7 zeroes the rest of a page by writing to it, which only writable pages allow.
            p_memsz: match segment.protection {
                Protection::Write => segment.size.into(),
                _ => segment.bytes.len() as u64,
            },
            p_align: page,
        });
    }
    for (segment, offset) in stored().zip(offsets) {
        writer.pad_until(offset);
        writer.write(segment.bytes);
    }
    Ok(file)
}
