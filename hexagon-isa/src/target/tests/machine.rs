//! Runs two pieces of code from one state under QEMU, and compares the states that they leave.
//!
//! The words come from our own encoder, so no assembler picks another row or forms a duplex.

use super::{emulator, encode_packet, encode_with_duplex};
use crate::target::{Class, Op, Reg, Word};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use fastrand::Rng;

/// Where every branch goes.
pub(super) const TAKEN: i32 = 0x10_0000;
const CODE: i32 = 0x20_0000;
const DATA: i32 = 0x200_0000;
/// The memory that is compared. It starts with a frame record that returns to `TAKEN`.
const MEMORY: i32 = 0x400_0000;
const MEMORY_SIZE: i32 = 1024;

/// A record has a word for each register. These stand in the places of r24 to r28.
const PREDICATES: usize = 24;
/// Going in, the address of the code; coming out, whether it branched.
const PATH: usize = 25;
const CHECKSUM: usize = 26;
/// lc0, and then lc1.
const COUNTS: usize = 27;
type Record = [i32; 32];

/// An address for an access of `bytes`, from which a sub-instruction's offset stays in the memory.
pub(super) fn address(rng: &mut Rng, bytes: u8) -> i32 {
    (MEMORY + MEMORY_SIZE / 2 + rng.i32(-64..64)) & -i32::from(bytes)
}

/// The registers before a piece of code, which may use all but r24 to r28.
#[derive(Clone)]
pub(super) struct State(Record);

impl State {
    /// Words from `value`, random predicates, and a frame.
    pub fn new(rng: &mut Rng, mut value: impl FnMut(&mut Rng) -> i32) -> State {
        let mut state = State([(); 32].map(|()| value(rng)));
        state.0[PREDICATES] = rng.i32(..);
        state.set(Reg::SP, address(rng, 8));
        state.set(Reg::FP, MEMORY);
        state.set(Reg::LR, TAKEN);
        state
    }

    pub fn get(&self, reg: Reg) -> i32 {
        match reg.class() {
            Class::Pred => self.0[PREDICATES].to_le_bytes()[reg.number() as usize].into(),
            _ => self.0[reg.unit()],
        }
    }

    /// Sets a predicate, a word, or both words of a pair.
    pub fn set(&mut self, reg: Reg, value: i32) {
        if reg.class() == Class::Pred {
            let mut bytes = self.0[PREDICATES].to_le_bytes();
            bytes[reg.number() as usize] = value as u8;
            self.0[PREDICATES] = i32::from_le_bytes(bytes);
        } else {
            self.0[reg.units()].fill(value);
        }
    }
}

/// Packets, of which only the last may branch. The targets are filled in here.
#[derive(Clone)]
pub(super) struct Code {
    pub packets: Vec<Vec<Word>>,
    /// Whether each packet has a duplex.
    pub duplexes: bool,
}

impl Code {
    /// Each of `words` in a packet of its own.
    pub fn serial(words: impl IntoIterator<Item = Word>) -> Code {
        Code { packets: words.into_iter().map(|word| vec![word]).collect(), duplexes: false }
    }

    /// This code, and then `words` in one packet.
    pub fn then(mut self, words: impl IntoIterator<Item = Word>) -> Code {
        self.packets.push(words.into_iter().collect());
        self
    }

    /// Appends it to `image`, and returns the addresses of its start and end.
    fn place(&self, image: &mut Vec<u8>) -> (i32, i32) {
        let here = |image: &[u8]| CODE + image.len() as i32;
        let encode = |word: Word| encode_packet(&[word], None, [false; 2]);
        // A branch with no extender reaches `TAKEN` by way of this one.
        let near = here(image);
        image.extend(encode(Word {
            imms: [TAKEN - near, 0],
            extended: true,
            ..Word::new(Op::Jump)
        }));
        let start = here(image);
        for mut words in self.packets.iter().cloned() {
            for word in &mut words {
                if let Some(index) = word.op.row().imms.iter().position(|field| field.pc_relative) {
                    word.imms[index] = if word.extended { TAKEN } else { near } - here(image);
                }
            }
            image.extend(match self.duplexes {
                true => encode_with_duplex(&words).expect("a duplex"),
                false => encode_packet(&words, None, [false; 2]),
            });
        }
        let (end, mut leave) = (here(image), Word::new(Op::Jumpr));
        leave.regs[0] = Reg::word(27);
        image.extend(encode(leave));
        (start, end)
    }

    fn text(&self) -> String {
        let packet = |words: &Vec<Word>| {
            let texts: Vec<String> = words.iter().map(|word| format!("{word}")).collect();
            format!("{{ {} }}{}", texts.join("; "), if self.duplexes { ":duplex" } else { "" })
        };
        self.packets.iter().map(packet).collect::<Vec<_>>().join(" ")
    }
}

pub(super) struct Case {
    pub state: State,
    pub sides: [Code; 2],
}

impl Case {
    fn difference(&self, left: &Record, right: &Record) -> Option<String> {
        let index = (0..left.len()).find(|&index| left[index] != right[index])?;
        let place = match index {
            PREDICATES => "p3:0".into(),
            PATH => "the branch".into(),
            CHECKSUM => "memory".into(),
            _ if (COUNTS..COUNTS + 2).contains(&index) => format!("lc{}", index - COUNTS),
            _ => format!("r{index}"),
        };
        let words = self.sides[0].packets.iter().flatten();
        let mut read: Vec<Reg> =
            words.flat_map(|word| word.regs.into_iter().chain([word.guard])).collect();
        read = read.into_iter().filter(|reg| reg.is_some()).flat_map(Reg::parts).collect();
        read.sort_unstable();
        read.dedup();
        let inputs: Vec<String> =
            read.iter().map(|&reg| format!("{reg}={:#x}", self.state.get(reg))).collect();
        let [ours, theirs] = self.sides.each_ref().map(Code::text);
        Some(format!(
            "`{ours}` and `{theirs}` differ in {place}, {:#x} and {:#x}, from {}",
            left[index],
            right[index],
            inputs.join(" ")
        ))
    }
}

/// For each of `cases`, how its sides differ, if they do.
pub(super) fn differences(cases: &[Case]) -> Vec<Option<String>> {
    let (mut image, mut records, mut ends) = (Vec::new(), Vec::new(), Vec::new());
    for case in cases {
        for side in &case.sides {
            let mut record = case.state.0;
            let (start, end) = side.place(&mut image);
            record[PATH] = start;
            records.push(record);
            ends.push(end);
        }
    }
    let mut results = run(&image, &records);
    // The sides lie apart, so a call in each has a return address of its own.
    for (record, end) in results.iter_mut().zip(ends) {
        if record[Reg::LR.unit()] == end {
            record[Reg::LR.unit()] = CODE;
        }
    }
    let pairs = cases.iter().zip(results.as_chunks().0);
    pairs.map(|(case, [left, right])| case.difference(left, right)).collect()
}

fn run(image: &[u8], records: &[Record]) -> Vec<Record> {
    let mut rng = Rng::with_seed(6);
    let mut contents: Vec<i32> = (0..MEMORY_SIZE / 4).map(|_| rng.i32(..)).collect();
    contents[1] = TAKEN;
    let folder = tempfile::tempdir().unwrap();
    let include = |name: &str, bytes: &[u8]| {
        let path = folder.path().join(name);
        std::fs::write(&path, bytes).unwrap();
        format!("{name}: .incbin {path:?}\n{name}_end:")
    };
    let bytes = |words: &[i32]| words.iter().flat_map(|w| w.to_le_bytes()).collect::<Vec<u8>>();
    let source = format!(
        ".set PREDICATES,{PREDICATES}\n.set PATH,{PATH}\n.set CHECKSUM,{CHECKSUM}\n\
         .set COUNTS,{COUNTS}\n.set MEMORY_SIZE,{MEMORY_SIZE}\n.set RECORD_SIZE,{}\n\
         {}\n.section .cases,\"ax\"\n{}\n.data\n{}\n{}\n",
        size_of::<Record>(),
        include_str!("machine.s"),
        include("cases", image),
        include("contents", &bytes(&contents)),
        include("records", &bytes(records.as_flattened())),
    );
    let sections = [(".text", TAKEN), (".cases", CODE), (".data", DATA), (".bss", MEMORY)];
    let results = emulator::run(&source, &sections).as_chunks().0.to_vec();
    assert_eq!(results.len(), records.len());
    results
}
