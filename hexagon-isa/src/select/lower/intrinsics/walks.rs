//! Circular and bit-reversed accesses.
//!
//! The hardware's own forms read the modifier registers, of which there are only two, and would keep a
//! loop from being pipelined. So the pointer moves by ordinary instructions, to just where those forms take it.

use super::Argument;
use crate::mir::Inst;
use crate::select::lower::Lowering;
use crate::target::{Op, Reg, Walk};
use alloc::vec::Vec;

/// The fields of a modifier, as widths and offsets. The step is in two parts.
const LENGTH: [i32; 2] = [17, 0];
const K: [i32; 2] = [4, 24];
const STEP_LOW: [i32; 2] = [7, 17];
const STEP_HIGH: [i32; 2] = [4, 28];
/// A shorter buffer is taken to be aligned, whatever its base.
const LEAST_LENGTH: i32 = 4;

impl Lowering<'_> {
    /// Returns what `op` loads, if anything, and the next pointer.
    pub(super) fn lower_walk(&mut self, op: Op, walk: Walk, args: &[Argument]) -> Vec<Reg> {
        let mut args = args.to_vec();
        let place = match walk {
            Walk::CircularByImmediate | Walk::CircularByModifier => args.len() - 2,
            Walk::CircularInAlignedBuffer | Walk::BitReversed => 0,
        };
        let stored = op.row().kind.is_store().then(|| args.remove(place).reg);
        let (pointer, size) = (args[0].reg, op.row().bytes.ilog2() as i32);
        let mut address = pointer;
        let next = match (walk, &args[1..]) {
            (Walk::CircularByImmediate, &[Argument { number: Some(step), .. }, modifier, base]) => {
                let moved = self.compute(Op::AddImm, &[pointer], &[step]);
                self.wrap(pointer, moved, modifier, Some(base.reg))
            }
            (Walk::CircularByModifier, &[modifier, base]) => {
                let high = self.compute(Op::Extract, &[modifier.reg], &STEP_HIGH);
                let (high, low) = (
                    self.compute(Op::AslImm, &[high], &[STEP_LOW[0]]),
                    self.compute(Op::Extractu, &[modifier.reg], &STEP_LOW),
                );
                let step = self.compute(Op::Or, &[high, low], &[]);
                let step = self.compute(Op::AslImm, &[step], &[size]);
                let moved = self.compute(Op::Add, &[pointer, step], &[]);
                self.wrap(pointer, moved, modifier, Some(base.reg))
            }
            (Walk::CircularInAlignedBuffer, &[Argument { number: Some(step), .. }, length, k]) => {
                // Its `k` counts elements, and a modifier's counts words.
                let k = self.compute(Op::AddImm, &[k.reg], &[size - 2]);
                let (length, k) = (
                    self.compute(Op::AslImm, &[length.reg], &[size]),
                    self.compute(Op::AslImm, &[k], &[K[1]]),
                );
                let modifier =
                    Argument { reg: self.compute(Op::Or, &[k, length], &[]), number: None };
                let moved = self.compute(Op::AddImm, &[pointer], &[step << size]);
                self.wrap(pointer, moved, modifier, None)
            }
            (Walk::BitReversed, &[log2_length]) => {
                let reversed = self.compute(Op::Brev, &[pointer], &[]);
                address = self.compute(Op::CombineHh, &[pointer, reversed], &[]);
                let whole = self.compute(Op::Set, &[], &[0x1_0000 >> size]);
                let step = self.compute(Op::Lsr, &[whole, log2_length.reg], &[]);
                self.compute(Op::Add, &[pointer, step], &[])
            }
            _ => unreachable!("the signature has been checked"),
        };
        match stored {
            Some(value) => {
                self.push(Inst::new(op, &[address, value], &[0]));
                [next].into()
            }
            None => [self.compute(op, &[address], &[0]), next].into(),
        }
    }

    /// Brings `moved` back into the buffer. That starts at `base` if K is 0, or else where `pointer` is
    /// aligned to 4 << K bytes.
    fn wrap(&mut self, pointer: Reg, moved: Reg, modifier: Argument, base: Option<Reg>) -> Reg {
        let [length, k] =
            [LENGTH, K].map(|field| self.compute(Op::Extractu, &[modifier.reg], &field));
        let unit = self.compute(Op::Set, &[], &[-4]);
        let mask = self.compute(Op::Asl, &[unit, k], &[]);
        let start = self.compute(Op::And, &[pointer, mask], &[]);
        let aligned = [start, self.compute(Op::Or, &[start, length], &[])];
        let based = base.map(|base| [base, self.compute(Op::Add, &[base, length], &[])]);
        let field =
            |modifier: i32, [width, offset]: [i32; 2]| modifier >> offset & ((1 << width) - 1);
        let [start, end] = match (based, modifier.number) {
            (Some(based), Some(known))
                if field(known, K) == 0 && field(known, LENGTH) >= LEAST_LENGTH =>
            {
                based
            }
            (Some(based), None) => {
                let tests = [
                    self.compute(Op::CmpEqImm, &[k], &[0]),
                    self.compute(Op::CmpGtuImm, &[length], &[LEAST_LENGTH - 1]),
                ];
                let is_based = self.compute(Op::PAnd, &tests, &[]);
                [0, 1].map(|bound| {
                    self.compute(Op::Mux, &[is_based, based[bound], aligned[bound]], &[])
                })
            }
            _ => aligned,
        };
        let [is_below, is_short] =
            [start, end].map(|bound| self.compute(Op::CmpGtu, &[bound, moved], &[]));
        let [raised, lowered] =
            [Op::Add, Op::Sub].map(|op| self.compute(op, &[moved, length], &[]));
        let within = self.compute(Op::Mux, &[is_below, raised, moved], &[]);
        self.compute(Op::Mux, &[is_short, within, lowered], &[])
    }
}
