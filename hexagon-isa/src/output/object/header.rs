//! Marks an object with the architecture version that it needs, as clang does.

use alloc::vec;
use alloc::vec::Vec;
use object::write::Object;
use object::{Architecture, BinaryFormat, Endianness, FileFlags, SectionFlags, SectionKind, elf};

const SHT_HEXAGON_ATTRIBUTES: elf::SectionType = elf::SectionType(0x7000_0003);

const TAG_FILE: u8 = 1;
const TAG_ARCH: u8 = 4;
const TAG_HVX: u8 = 5;
const TAG_ZREG: u8 = 8;
const TAG_CABAC: u8 = 10;

/// An object with no code or data yet, for version `cpu`.
pub(super) fn empty_object(cpu: u8, has_hvx: bool) -> Object<'static> {
    let mut object = Object::new(BinaryFormat::Elf, Architecture::Hexagon, Endianness::Little);
    // The decimal digits are read as hexadecimal ones: v67 is 0x67.
    let e_flags = elf::FileFlags(u32::from(cpu / 10) << 4 | u32::from(cpu % 10));
    object.flags = FileFlags::Elf { os_abi: elf::ELFOSABI_NONE, abi_version: 0, e_flags };

    let section = object.add_section(vec![], b".hexagon.attributes".into(), SectionKind::Other);
    object.section_mut(section).flags =
        SectionFlags::Elf { sh_type: SHT_HEXAGON_ATTRIBUTES, sh_flags: elf::SectionFlags(0) };
    object.set_section_data(section, attributes(cpu, has_hvx), 1);

    // Without this empty section, some linkers make the stack executable.
    object.add_section(vec![], b".note.GNU-stack".into(), SectionKind::Other);
    object
}

/// Besides the version, clang lists the optional units that every core of that version has.
fn attributes(cpu: u8, has_hvx: bool) -> Vec<u8> {
    let mut tags = vec![TAG_ARCH, cpu];
    if has_hvx {
        tags.extend([TAG_HVX, cpu]);
    }
    if cpu <= 67 {
        tags.extend([TAG_ZREG, 1]);
    }
    if cpu <= 71 {
        tags.extend([TAG_CABAC, 1]);
    }
    let length = |bytes: usize| (bytes as u32).to_le_bytes();
    let file = [&[TAG_FILE][..], &length(1 + 4 + tags.len()), &tags].concat();
    let vendor = b"hexagon\0";
    [&b"A"[..], &length(4 + vendor.len() + file.len()), vendor, &file].concat()
}
