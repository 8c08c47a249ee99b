//! Stops a live stack of clang and Cranelift frames at each packet in turn, and unwinds it.

use crate::tools::{Folder, compile};
use gimli::{BaseAddresses, CfaRule, EhFrame, Register, RegisterRule, UnwindSection};
use object::{Object, ObjectSection};

const SP: usize = 29;
const FP: usize = 30;
const LR: usize = 31;

/// What stop.c writes at a stop.
struct Stop<'a> {
    pc: u32,
    registers: [u32; 32],
    /// From SP up.
    stack: &'a [u32],
}

/// Gives the registers of the outermost frame, which returns to `end`, and how many frames it took.
fn unwind(file: &object::File, stop: &Stop, end: u32) -> Result<([u32; 32], usize), String> {
    let section = file.section_by_name(".eh_frame").unwrap();
    let mut eh_frame = EhFrame::new(section.data().unwrap(), gimli::LittleEndian);
    eh_frame.set_address_size(4);
    let bases = BaseAddresses::default().set_eh_frame(section.address());
    let mut context = gimli::UnwindContext::new();
    let (mut pc, mut registers) = (stop.pc, stop.registers);
    for depth in 1..32 {
        let row = eh_frame.unwind_info_for_address(
            &bases,
            &mut context,
            pc.into(),
            EhFrame::cie_from_offset,
        );
        let row = row.map_err(|error| format!("at {pc:#x}, {depth} deep: {error}"))?;
        let &CfaRule::RegisterAndOffset { register: Register(base), offset } = row.cfa() else {
            return Err("an expression for the frame address".into());
        };
        let cfa = registers[usize::from(base)].wrapping_add(offset as u32);
        for &(Register(number), ref rule) in row.registers() {
            let &RegisterRule::Offset(offset) = rule else { return Err(format!("{rule:?}")) };
            // Anything below SP belongs to signal handlers.
            let index = cfa.wrapping_add(offset as u32).wrapping_sub(stop.registers[SP]) / 4;
            let saved = stop.stack.get(index as usize).ok_or(format!("r{number} is off the stack"));
            registers[usize::from(number)] = *saved?;
        }
        registers[SP] = cfa;
        if registers[LR] == end {
            return Ok((registers, depth));
        }
        pc = registers[LR].wrapping_sub(1);
    }
    Err("the stack does not end".into())
}

fn check(settings: &[&str]) {
    let folder = Folder::new();
    folder.write_object("ours.o", &compile(include_str!("programs/frames.clif"), settings));
    folder.clang("main.c", include_str!("programs/stop.c"), "-funwind-tables");
    folder.clang("end.s", ".globl our_code_end\nour_code_end:", "");
    folder.tool("ld.lld-22 main.c.o ours.o end.s.o");
    let output = folder.run();
    let words: Vec<_> = output.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
    let bytes = folder.read("a.out");
    let file = object::File::parse(&bytes[..]).unwrap();
    let (end, top) =
        (folder.address_of("a.out", "returned"), folder.address_of("a.out", "stack_top"));

    let (mut rest, mut stops, mut deepest) = (&words[..], 0, 0);
    while let [pc, ref after @ ..] = *rest
        && let Some((&registers, after)) = after.split_first_chunk::<32>()
    {
        let (stack, after) = after.split_at((top - registers[SP]) as usize / 4);
        let fail = |why: String| -> ! {
            let listing = folder.tool("llvm-objdump-22 -d --no-show-raw-insn a.out");
            let at = listing.find(&format!(" {pc:x}:")).unwrap();
            let near = &listing[at.saturating_sub(900)..listing.len().min(at + 300)];
            panic!("{settings:?}, stopped at {pc:#x}: {why}\n{near}")
        };
        let (found, depth) =
            unwind(&file, &Stop { pc, registers, stack }, end).unwrap_or_else(|why| fail(why));
        let mut expected = (16..28).map(|r| (r, 1000 + r as u32)).chain([(SP, top), (FP, 1030)]);
        if let Some((register, value)) = expected.find(|&(r, value)| found[r] != value) {
            fail(format!("r{register} is {:#x}, not {value:#x}", found[register]));
        }
        (rest, stops, deepest) = (after, stops + 1, deepest.max(depth));
    }
    let &[packets] = rest else { panic!("the program did not finish") };
    assert!(stops * 10 >= packets * 7, "only {stops} of {packets} packets were reached");
    assert!(deepest >= 6, "the deepest stack had {deepest} frames");
}

#[test]
fn every_packet_unwinds() {
    check(&[]);
}

#[test]
fn every_packet_unwinds_without_optimisation() {
    check(&["opt_level=none"]);
}

#[test]
fn every_packet_unwinds_with_other_prologues() {
    check(&[
        "is_pic",
        "preserve_frame_pointers",
        "enable_probestack",
        "probestack_strategy=inline",
    ]);
    check(&["enable_shrink_wrapping=false", "enable_packetizer=false", "long_calls"]);
}

#[test]
fn unwind_info_can_be_left_out() {
    let folder = Folder::new();
    let program = compile(include_str!("programs/frames.clif"), &["unwind_info=false"]);
    folder.write_object("ours.o", &program);
    assert!(!folder.tool("llvm-readelf-22 --sections ours.o").contains(".eh_frame"));
}
