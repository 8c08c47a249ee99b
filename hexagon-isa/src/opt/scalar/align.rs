//! Replaces the accesses that may be misaligned, which the hardware refuses, by the widest pieces
//! that are known to be aligned.

use crate::analysis::{Frequencies, Loops};
use crate::edit::{Rewriter, rewrite};
use crate::mir::{Access, Block, Env, Function, Guard, Inst};
use crate::target::{Kind, Op, Reg};
use smallvec::SmallVec;

/// Half of what the offset of a byte can reach.
const NEAR: i32 = 512;
/// In runs of a block, for each run of its function.
const RARE: f32 = 0.3;

/// Whether `block` runs too seldom for its accesses to be worth more code than they must have.
pub(super) fn is_rare(func: &Function, frequencies: &Frequencies, block: Block) -> bool {
    func.blocks[block].cold || frequencies.block(block) < RARE
}

pub(crate) fn applies(func: &Function) -> bool {
    func.insts().any(|inst| inst.access.unaligned)
}

pub(crate) fn run(func: &mut Function, env: &mut Env) -> bool {
    let is_split =
        |inst: &&Inst| inst.access.unaligned && inst.access.known_alignment < inst.row().bytes;
    if let count @ 1.. = func.insts().filter(is_split).count() {
        env.observer.remark(format_args!("accesses that lack the `aligned` flag, and may be made in pieces: {count}; see `assume_aligned`"));
    }
    let (cfg, loops) = Loops::find(func);
    let (frequencies, is_for_size) = (Frequencies::new(func, &cfg, &loops), !env.target.may_grow());
    rewrite(func, |rewriter, inst| {
        let Some((base, offset)) = inst.base_and_offset().filter(|_| inst.access.unaligned) else {
            return rewriter.keep(inst);
        };
        let piece = i32::from(inst.access.known_alignment.max(1));
        let inst = inst.accessing(Access { unaligned: false, known_alignment: 0, ..inst.access });
        let is_rare = is_for_size || is_rare(rewriter.func, &frequencies, rewriter.block);
        if piece >= i32::from(inst.row().bytes) {
            return rewriter.keep(inst);
        }
        // One extender serves all the pieces, and those of the neighbours.
        let far = if offset.unsigned_abs() < 2 * NEAR as u32 - 8 { 0 } else { offset & -NEAR };
        let base = if far == 0 { base } else { rewriter.compute(Op::AddImm, &[base], &[far]) };
        let mut pieces = Pieces { rewriter, inst, base, offset: offset - far, piece, is_rare };
        if inst.kind() == Kind::Load { pieces.load() } else { pieces.store() }
    });
    true
}

/// An access, to be made in pieces of `piece` bytes.
struct Pieces<'a, 'f> {
    rewriter: &'a mut Rewriter<'f>,
    inst: Inst,
    base: Reg,
    offset: i32,
    piece: i32,
    /// Then size counts, and speed does not.
    is_rare: bool,
}

impl Pieces<'_, '_> {
    fn load_piece(&mut self, op: Op, at: i32) -> Reg {
        let load = self.rewriter.func.new_inst(op, &[self.base], &[self.offset.wrapping_add(at)]);
        self.rewriter.push(load.accessing(self.inst.access));
        load.def()
    }

    /// The two bytes at `at`. `top` loads the upper one.
    fn load_half(&mut self, at: i32, top: Op) -> Reg {
        if self.piece == 2 {
            return self.load_piece(Op::LoadUh, at);
        }
        let (low, high) = (self.load_piece(Op::LoadUb, at), self.load_piece(top, at + 1));
        self.rewriter.compute(Op::OrAslImm, &[low, high], &[8])
    }

    fn load_word(&mut self, at: i32) -> Reg {
        if self.piece == 4 {
            return self.load_piece(Op::LoadW, at);
        }
        let (low, high) = (self.load_half(at, Op::LoadUb), self.load_half(at + 2, Op::LoadUb));
        self.rewriter.compute(Op::CombineLl, &[high, low], &[])
    }

    /// The address less a multiple of `unit`, and that multiple. Neighbours can share what is made of the first.
    fn split_offset(&mut self, unit: i32) -> (Reg, i32) {
        let address = self.rewriter.compute(Op::AddImm, &[self.base], &[self.offset & (unit - 1)]);
        (address, self.offset & -unit)
    }

    /// Loads the aligned unit that holds the first byte, and the next if the value runs on into it.
    /// The other bytes that this reads are in the same pages. Returns a word with the low bits of the
    /// address, and the two units.
    fn load_units(&mut self) -> (Reg, [Reg; 2]) {
        let (op, bytes) = (self.inst.op, i32::from(self.inst.row().bytes));
        // The promise is for the value's own bytes.
        let access = Access { group: None, ..self.inst.access };
        let (address, rest) = self.split_offset(bytes);
        let aligned = self.rewriter.compute(Op::AndImm, &[address], &[-bytes]);
        let is_whole = self.rewriter.compute(Op::BitsclrImm, &[address], &[bytes - 1]);
        let low = self.rewriter.func.new_inst(op, &[aligned], &[rest]).accessing(access);
        let high = Inst {
            guard: Some(Guard::when(is_whole, false)),
            access: Access { can_move: false, ..access },
            ..self.rewriter.func.new_inst(op, &[aligned], &[rest.wrapping_add(bytes)])
        };
        self.rewriter.push(low);
        self.rewriter.push(high);
        (address, [high.def(), low.def()])
    }

    fn load_straddling_pair(&mut self) -> Reg {
        let (address, [high, low]) = self.load_units();
        let shift = self.rewriter.compute(Op::ToPred, &[address], &[]);
        self.rewriter.compute(Op::Valign, &[high, low, shift], &[])
    }

    fn load_straddling_word(&mut self) -> Reg {
        let (address, words) = self.load_units();
        let bytes = self.rewriter.compute(Op::AndImm, &[address], &[3]);
        let bits = self.rewriter.compute(Op::AslImm, &[bytes], &[3]);
        let both = self.rewriter.compute(Op::Combine, &words, &[]);
        self.rewriter.compute(Op::Lsr64, &[both, bits], &[]).low()
    }

    /// No quicker than the other way, but half the size.
    fn load_word_by_bytes(&mut self) -> Reg {
        let mut pair = self.load_piece(Op::StartFifo, 0);
        for at in 1..4 {
            let load = self.rewriter.func.new_inst(
                Op::LoadFifo,
                &[pair, self.base],
                &[self.offset.wrapping_add(at)],
            );
            self.rewriter.push(load.accessing(self.inst.access));
            pair = load.def();
        }
        pair.high()
    }

    fn load(&mut self) {
        let value = match self.inst.op {
            Op::LoadD if self.piece < 4 => self.load_straddling_pair(),
            Op::LoadD => {
                let (low, high) = (self.load_word(0), self.load_word(4));
                self.rewriter.compute(Op::Combine, &[high, low], &[])
            }
            Op::LoadW if self.piece < 2 && self.is_rare => self.load_word_by_bytes(),
            Op::LoadW if self.piece < 2 => self.load_straddling_word(),
            Op::LoadW => self.load_word(0),
            Op::LoadH => self.load_half(0, Op::LoadB),
            _ => self.load_half(0, Op::LoadUb),
        };
        self.rewriter.reuse(self.inst.def(), value);
    }

    fn store_piece(&mut self, op: Op, at: i32, value: Reg) {
        let store = Inst::new(op, &[self.base, value], &[self.offset.wrapping_add(at)]);
        self.rewriter.push(store.accessing(self.inst.access));
        // The piece that could trap comes first, so the rest may share packets.
        self.inst.access.trap = None;
    }

    fn store_byte(&mut self, at: i32) {
        let word =
            self.inst.uses()[1].parts().nth(at as usize / 4).expect("the value has that byte");
        let byte = match at % 4 {
            0 => word,
            byte => self.rewriter.compute(Op::LsrImm, &[word], &[8 * byte]),
        };
        self.store_piece(Op::StoreB, at, byte);
    }

    /// Stores three halves from the first even address on, which hold bytes 1 to 5 whatever it is.
    fn store_middle(&mut self, pair: Reg) {
        let (address, rest) = self.split_offset(2);
        let is_odd = self.rewriter.compute(Op::AndImm, &[address], &[1]);
        let bits = self.rewriter.compute(Op::AslImm, &[is_odd], &[3]);
        let even = self.rewriter.compute(Op::Add, &[address, is_odd], &[]);
        let middle = self.rewriter.compute(Op::Lsr64, &[pair, bits], &[]);

        let halves =
            [(Op::StoreH, middle.low()), (Op::StoreHi, middle.low()), (Op::StoreH, middle.high())];
        for ((op, word), at) in halves.into_iter().zip([0, 2, 4]) {
            let store = Inst::new(op, &[even, word], &[rest.wrapping_add(at)]);
            self.rewriter.push(store.accessing(self.inst.access));
        }
    }

    /// A store that traps must write nothing. In a heap only its end can be out of bounds, so that goes first.
    /// Elsewhere the last byte is tried, and then it can fail only at its first.
    fn store(&mut self) {
        let (bytes, value) = (i32::from(self.inst.row().bytes), self.inst.uses()[1]);
        let is_in_heap = self.inst.access.heap_alignment.is_some();
        if let Some(code) = self.inst.access.trap.filter(|_| !is_in_heap) {
            let last = self.load_piece(Op::LoadUb, bytes - 1);
            self.store_piece(Op::StoreB, bytes - 1, last);
            self.inst.access.trap = Some(code);
        }
        if (bytes, self.piece) == (8, 1) {
            let [first, last] = if is_in_heap { [7, 0] } else { [0, 7] };
            self.store_byte(first);
            self.store_middle(value);
            return [6, last].into_iter().for_each(|at| self.store_byte(at));
        }
        let mut places: SmallVec<[i32; 4]> = (0..bytes).step_by(self.piece as usize).collect();
        places.rotate_right(usize::from(is_in_heap));
        for at in places {
            let word = if at < 4 { value.low() } else { value.high() };
            match (self.piece, at % 4) {
                (1, _) => self.store_byte(at),
                (2, 0) => self.store_piece(Op::StoreH, at, word),
                (2, _) => self.store_piece(Op::StoreHi, at, word),
                _ => self.store_piece(Op::StoreW, at, word),
            }
        }
    }
}
