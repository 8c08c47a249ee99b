//! The memory map, and the data that `runtime/start.s` reads and writes.

use super::elf::{self, Segment};
use crate::TEST_MEMORY;
use anyhow::{Result, ensure};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Signature;
use hexagon_isa::link::{Image, Layout, Protection};
use hexagon_isa::{Handler, Symbol};
use std::time::Duration;

const PAGE: u32 = Layout::LINUX_PAGE_SIZE;

// The memory map. Everything has unmapped pages on both sides.
const CONTROL: u32 = 0x2_0000;
const STACK_SIZE: u32 = 128 << 20;
pub(super) const STACK_TOP: u32 = 0x9000_0000;
const SIGNAL_STACK: u32 = 0x9100_0000;
const THREAD_BLOCK: u32 = 0x9200_0000;
const START_UP: u32 = 0xb5a3_0000;
/// High and irregular, so that every part of a relocation matters.
pub(super) const IMAGE: u32 = START_UP + 2 * PAGE;

/// The room for an argument or a result.
pub(super) const SLOT_SIZE: usize = 16;

/// What fills the unused bytes of a slot.
const DIRT: u8 = 0xa7;

/// The jumps at the head of the start-up.
#[derive(Clone, Copy)]
pub(super) enum Entry {
    Start,
    Signal,
    CountedCall,
    Throw,
    Memmove,
    Memset,
    Memcmp,
}

impl Entry {
    pub fn address(self) -> u32 {
        START_UP + 4 * self as u32
    }
}

/// The address of a symbol that tests may use without defining it.
pub(super) fn import(symbol: &Symbol) -> Option<u32> {
    Some(match symbol.name()? {
        "memcpy" | "memmove" => Entry::Memmove.address(),
        "memset" => Entry::Memset.address(),
        "memcmp" => Entry::Memcmp.address(),
        "__cranelift_throw" => Entry::Throw.address(),
        "__test_memory" => TEST_MEMORY.start,
        _ => return None,
    })
}

fn bytes_of(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn start_up() -> Vec<u8> {
    let words = include_str!("../../runtime/start.words").split_whitespace();
    bytes_of(words.map(|word| u32::from_str_radix(word, 16).expect("start.words is hexadecimal")))
}

/// A call's record, as it goes to the start-up and as it comes back.
#[derive(Clone)]
pub(super) struct Record(pub Vec<u8>);

/// The words at the head of a record, after its size and its two addresses.
#[derive(Clone, Copy)]
pub(super) enum Field {
    /// 0 for a return, a signal's number, or [`UNCAUGHT`].
    Status = 3,
    FaultPc,
    /// Or the tag of an uncaught exception.
    FaultAddress,
    Packets,
    StackAfter,
    CalleeSaved,
}

pub(super) const UNCAUGHT: u32 = u32::MAX;

const CALLEE_SAVED: std::ops::RangeInclusive<u32> = 16..=27;
const SLOTS: usize = 80;

fn value_before_call(register: u32) -> u32 {
    0xc0de_0000 | register << 8 | register
}

impl Record {
    pub fn new(trampoline: u32, function: u32, signature: &Signature, args: &[DataValue]) -> Self {
        let size = SLOTS + SLOT_SIZE * args.len().max(signature.returns.len());
        let head = [size as u32, trampoline, function, 0, 0, 0, 0, 0];
        let mut bytes = bytes_of(head.into_iter().chain(CALLEE_SAVED.map(value_before_call)));
        bytes.resize(size, DIRT);
        for (arg, slot) in args.iter().zip(bytes[SLOTS..].chunks_mut(SLOT_SIZE)) {
            arg.write_to_slice_le(slot);
        }
        Self(bytes)
    }

    /// Takes this record from the front of `output`, which may instead hold QEMU's dying words.
    pub fn read_back(&self, output: &mut &[u8]) -> Option<Self> {
        let bytes = output.split_off(..self.0.len())?;
        bytes.starts_with(&self.0[..4 * Field::Status as usize]).then(|| Self(bytes.to_vec()))
    }

    fn word(&self, index: usize) -> u32 {
        u32::from_le_bytes(self.0.as_chunks().0[index])
    }

    pub fn field(&self, field: Field) -> u32 {
        self.word(field as usize)
    }

    /// The callee-saved registers that the call changed.
    pub fn clobbered(&self) -> impl Iterator<Item = u32> {
        let words = CALLEE_SAVED.zip(Field::CalleeSaved as usize..);
        words.filter(|&(r, index)| self.word(index) != value_before_call(r)).map(|(r, _)| r)
    }

    pub fn results(&self, signature: &Signature) -> Vec<DataValue> {
        let slots = self.0[SLOTS..].chunks(SLOT_SIZE).zip(&signature.returns);
        slots.map(|(slot, abi)| DataValue::read_from_slice_le(slot, abi.value_type)).collect()
    }
}

/// A row for each exception handler, in the order in which to try them.
fn handler_table(image: &Image) -> Vec<u8> {
    let mut rows = Vec::new();
    for function in image.functions() {
        let start = function.addresses.start;
        for site in &function.call_sites {
            for handler in &site.handlers {
                let (tag, offset) = match *handler {
                    Handler::Tag(tag, offset) => (tag.as_u32(), offset),
                    Handler::Default(offset) => (u32::MAX, offset),
                    // A test has one tag space, so contexts change nothing.
                    _ => continue,
                };
                rows.extend([start + site.return_offset, tag, start + offset]);
                rows.push(function.frame.fp_to_sp);
            }
        }
    }
    bytes_of(rows)
}

/// The control block, followed by the handlers and the records.
fn control(image: &Image, records: &[Record], thread_pointer: u32, timeout: Duration) -> Vec<u8> {
    const SIZE: usize = 0xa0;
    const SA_SIGINFO_ONSTACK_NODEFER: u32 = 0x4800_0004;
    let mut bytes = vec![0; SIZE];
    bytes.extend(handler_table(image));
    let first = CONTROL + bytes.len() as u32;
    bytes.extend(records.iter().flat_map(|record| &record.0));
    let end = CONTROL + bytes.len() as u32;
    let seconds = timeout.as_secs().min(i32::MAX as u64) as u32;
    let fields: [(usize, &[u32]); 4] = [
        (0x00, &[first, end, CONTROL + SIZE as u32, first, thread_pointer, STACK_TOP]),
        // A time of zero would turn the timer off.
        (0x20, &[0, 0, seconds, timeout.subsec_micros().max(1)]),
        (0x60, &[SIGNAL_STACK, 0, PAGE]),
        (0x70, &[Entry::Signal.address(), SA_SIGINFO_ONSTACK_NODEFER]),
    ];
    for (offset, words) in fields {
        bytes[offset..][..4 * words.len()].copy_from_slice(&bytes_of(words.iter().copied()));
    }
    bytes
}

/// The ELF file that makes the calls in `records`.
pub(super) fn program(image: &Image, records: &[Record], timeout: Duration) -> Result<Vec<u8>> {
    let thread_size = image.thread_block().map_or(0, |block| block.size);
    ensure!(thread_size < START_UP - THREAD_BLOCK - PAGE, "there is too much thread-local data");
    let control = control(image, records, THREAD_BLOCK + thread_size, timeout);
    let start_up = start_up();
    let data =
        |address, size, bytes| Segment { address, size, bytes, protection: Protection::Write };
    let mut segments = vec![
        data(CONTROL, control.len() as u32, &control[..]),
        data(TEST_MEMORY.start, PAGE, &[]),
        data(STACK_TOP - STACK_SIZE, STACK_SIZE, &[]),
        data(SIGNAL_STACK, PAGE, &[]),
    ];
    segments.extend(image.thread_block().map(|block| data(THREAD_BLOCK, block.size, &block.bytes)));
    segments.push(Segment { protection: Protection::Execute, ..data(START_UP, PAGE, &start_up) });
    segments.extend(image.segments().iter().map(|segment| Segment {
        protection: segment.protection,
        ..data(segment.address, segment.size, &segment.bytes)
    }));
    elf::write(Entry::Start.address(), &segments)
}
