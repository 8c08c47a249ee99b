//! Every `means=` expression against what QEMU computes.

use super::operands::{around, edgy, imms, instance, uses};
use super::{assert_none, emulator, scalar_ops};
use crate::target::{AddressMode, Class, Expr, Kind, Op, Operator, Reg, Word};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use fastrand::Rng;
use hexagon_isle::bits::Bits;
use hexagon_isle::{Operands, Table};

const CASES_PER_ROW: usize = 96;
/// The address of the 8 bytes that loads read. The results follow them.
const DATA: i32 = 0x400_0000;

/// An instruction, and what r0 to r7, the predicates and the memory hold before it.
struct Case {
    word: Word,
    registers: [i32; 8],
    predicates: [u8; 4],
    memory: i64,
}

impl Case {
    fn new(rng: &mut Rng, mut word: Word) -> Case {
        let (row, shared) = (word.op.row(), edgy(rng));
        word.dot_new = false;
        let near = if row.imms.is_empty() { shared } else { word.imms[0] };
        // Packed arithmetic saturates at the ends of each lane.
        let ends = |rng: &mut Rng| [(); 4].map(|()| [0, 0, 0x7f, 0x80, 0xff][rng.usize(..5)]);
        let mut registers = match rng.u8(..4) {
            0 => [(); 8].map(|()| i32::from_le_bytes(ends(rng))),
            _ => [(); 8].map(|()| around(rng, near)),
        };
        let first_use = usize::from(row.defs);
        match word.op.mode() {
            None if row.kind == Kind::Load => {
                (word.regs[0], word.regs[1]) = (Reg::pair(0), Reg::pair(0));
                (word.regs[2], registers[2]) = (Reg::word(2), DATA.wrapping_sub(word.imms[0]));
            }
            None => {}
            Some(AddressMode::Absolute) => word.imms[0] = DATA,
            Some(AddressMode::Scaled) => (registers, word.imms[1]) = ([0; 8], DATA),
            Some(AddressMode::Offset) => registers = [DATA.wrapping_sub(word.imms[0]); 8],
            Some(AddressMode::Indexed) => {
                (word.regs[first_use], word.regs[first_use + 1]) = (Reg::word(0), Reg::word(1));
                (registers[0], registers[1]) = (DATA, 0);
            }
            Some(_) => registers = [DATA; 8],
        }
        let mut predicates = [(); 4].map(|()| [0, 0xff, rng.u8(..), rng.u8(..)][rng.usize(..4)]);
        if word.guard.is_some() {
            predicates[word.guard.number() as usize] = u8::from(!word.negated);
        }
        Case { word, registers, predicates, memory: rng.i64(..) }
    }

    /// Runs it, and stores its result at r10 as two words.
    fn assembly(&self) -> String {
        let Case { word, registers, predicates, memory } = self;
        let (low, high) = (*memory as i32, (memory >> 32) as i32);
        let mut text = format!("memw(r9+#0) = ##{low}\nmemw(r9+#4) = ##{high}\n");
        text += &format!("r8 = ##{}\np3:0 = r8\n", i32::from_le_bytes(*predicates));
        for index in word.regs.iter().flat_map(|reg| reg.units()).filter(|&unit| unit < 8) {
            text += &format!("r{index} = ##{}\n", registers[index]);
        }
        let result = word.regs[0];
        let kept = if result.is_pair() { "r13:12" } else { "r13 = #0\nr12" };
        text + &format!("{word}\n{kept} = {result}\nmemd(r10++#8) = r13:12\n")
    }

    fn exact(&self, table: &Table) -> u128 {
        let word = |value: i32| Bits::constant(32, value.into());
        let read = |reg: &Reg| match reg.class() {
            Class::Pred => Bits::constant(8, self.predicates[reg.number() as usize].into()),
            _ => Bits::from_parts(reg.units().map(|unit| word(self.registers[unit]))),
        };
        let operands = Operands {
            uses: uses(&self.word).iter().map(read).collect(),
            imms: imms(&self.word).iter().copied().map(word).collect(),
            memory: Some(Bits::constant(64, self.memory.into())),
        };
        let row = table.row(self.word.op.row().name).unwrap();
        table.result(row, &operands).unwrap().unsigned().unwrap()
    }

    /// The values that `expr` allows. Where it says `any`, the `actual` result stands in.
    fn allowed(&self, expr: &Expr, actual: i32) -> Vec<i32> {
        match *expr {
            Expr::Use(index) => {
                let reg = self.word.regs[usize::from(self.word.op.row().defs + index)];
                vec![self.registers[reg.unit()]]
            }
            Expr::Imm(index) => vec![self.word.imms[usize::from(index)]],
            Expr::Const(value) => vec![value],
            Expr::Any => vec![actual],
            Expr::Apply(operator, left, right) => {
                let (left, right) = (self.allowed(left, actual), self.allowed(right, actual));
                if operator == Operator::Either {
                    return [left, right].concat();
                }
                let pairs = left.iter().flat_map(|&a| right.iter().map(move |&b| (a, b)));
                pairs.filter_map(|(a, b)| operator.apply(a, b)).collect()
            }
        }
    }
}

/// Runs `body` with r9 at `DATA` and r10 after it, and returns the pairs that it stores at r10.
fn run(body: &str, count: usize) -> Vec<u64> {
    let size = 8 * count;
    let source = format!(
        ".globl _start\n_start: r9 = ##{DATA}\nr10 = add(r9,#8)\n{body}\
         r0 = #1\nr1 = add(r9,#8)\nr2 = ##{size}\nr6 = #64\ntrap0(#1)\nr0 = #0\nr6 = #93\ntrap0(#1)\n\
         .bss\n.zero {size} + 8\n"
    );
    let words = emulator::run(&source, &[(".bss", DATA)]);
    assert_eq!(words.len(), 2 * count);
    let join = |&[low, high]: &[i32; 2]| (high as u64) << 32 | u64::from(low as u32);
    words.as_chunks().0.iter().map(join).collect()
}

fn has_meaning(table: &Table, op: Op) -> bool {
    table.row(op.row().name).unwrap().has("means")
}

#[test]
fn every_integer_row_has_a_meaning() {
    let table = Table::read().unwrap();
    let needs_one = |op: &Op| {
        let row = op.row();
        let computes = matches!(row.kind, Kind::Alu | Kind::Slow | Kind::Multiply | Kind::Load);
        let is_integer = !row.name.starts_with("sfcmp") && !row.name.starts_with("dfcmp");
        let reads_control = matches!(op, Op::AddPc | Op::GetUgp);
        let is_own = !row.by_name && row.guard_mask == 0;
        computes && is_integer && is_own && !reads_control && row.defs > 0
    };
    let lacking = scalar_ops().filter(needs_one).filter(|&op| !has_meaning(&table, op));
    assert_eq!(lacking.collect::<Vec<_>>(), []);
}

#[test]
fn every_meaning_holds_under_the_emulator() {
    let (table, rng, mut cases) = (Table::read().unwrap(), &mut Rng::with_seed(5), Vec::new());
    for op in scalar_ops().filter(|&op| has_meaning(&table, op)) {
        for _ in 0..CASES_PER_ROW {
            let word = instance(rng, op);
            cases.push(Case::new(rng, word));
        }
    }
    let body: String = cases.iter().map(Case::assembly).collect();
    let mut failures = Vec::new();
    for (case, actual) in cases.iter().zip(run(&body, cases.len())) {
        let Case { word, registers, predicates, .. } = case;
        let gives = format!("`{word}` on {registers:x?} and {predicates:x?} gives {actual:x}");
        let exact = case.exact(&table);
        if exact != actual.into() {
            failures.push(format!("{gives}, not {exact:x}"));
        }
        // The analyses count a true predicate as 1.
        let actual = actual as i32 & if word.regs[0].class() == Class::Pred { 1 } else { -1 };
        let allowed = word.op.row().means.map(|means| case.allowed(means, actual));
        if let Some(allowed) = allowed.filter(|allowed| !allowed.contains(&actual)) {
            failures.push(format!("{gives}, where the analyses expect {allowed:x?}"));
        }
    }
    assert_none(&failures);
}
