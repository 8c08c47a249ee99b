//! Reads instructions, mostly through the meanings in the table.

use super::{Load, Reader, Store};
use crate::analysis::Linear;
use crate::mir::{Access, Inst, Operand};
use crate::opt::vectorize::hvx::Outcome;
use crate::opt::vectorize::hvx::graph::{ANY, Depends, Kind, Node};
use crate::opt::vectorize::plan::Lane;
use crate::target::Operator::{self, *};
use crate::target::{AddressMode, Class, Expr, Op};
use smallvec::{SmallVec, smallvec};

/// After so many loads, a choice of addresses is left as it is.
const MAX_CHOICES: usize = 32;

/// The words and predicates of some operands, the low half of a pair first.
type Words = SmallVec<[Node; 4]>;

pub(in crate::opt::vectorize::hvx) const LOADS: [(Op, Lane); 5] = [
    (Op::LoadUb, Lane::U8),
    (Op::LoadB, Lane::S8),
    (Op::LoadUh, Lane::U16),
    (Op::LoadH, Lane::S16),
    (Op::LoadW, Lane::WORD),
];

impl Reader<'_> {
    /// Reads an instruction of a block that runs if `condition`.
    pub(super) fn inst(&mut self, inst: &Inst, condition: Node) -> Outcome<()> {
        if matches!(inst.op, Op::Count | Op::CountImm) {
            return Ok(());
        }
        if inst.access.trap.is_some() || inst.access.atomic {
            return Err("it can trap, or is atomic");
        }
        let guard = match inst.guard {
            Some(guard) => {
                let pred = self.value(guard.pred)?;
                self.graph.with(Xor, pred, guard.negated.into())
            }
            None => self.graph.number(1),
        };
        let results = if inst.accesses_memory() {
            let condition = self.graph.binary(And, condition, guard);
            self.access(inst, condition)?
        } else {
            self.computation(inst)?
        };
        let mut otherwise = inst.otherwise.is_some().then(|| inst.otherwise.parts());
        for (def, mut node) in inst.defs().iter().flat_map(|def| def.parts()).zip(results) {
            if let Some(old) = otherwise.as_mut().and_then(Iterator::next) {
                let old = self.value(old)?;
                node = self.graph.select(guard, node, old);
            }
            self.define(def, node);
        }
        Ok(())
    }

    fn access(&mut self, inst: &Inst, condition: Node) -> Outcome<Words> {
        const UNFIT: &str = "an access is not of a byte, a half or a word";
        let plain = inst.op.with_mode(AddressMode::Offset).ok_or(UNFIT)?;
        let symbol = self.linked(inst.link).ok_or(UNFIT)?;
        let address = self.linear(&Linear::of_address(inst).ok_or(UNFIT)?)?;
        let address = self.graph.binary(Add, address, symbol);
        let (address, bytes, access) =
            (self.graph.tidy(address), inst.row().bytes.into(), inst.access);
        if let Some(&(_, lane)) = LOADS.iter().find(|load| load.0 == plain) {
            return Ok(smallvec![self.load(address, lane, access, condition)]);
        }
        let value = match (plain, inst.stored()) {
            _ if self.inner.is_some() => return Err("its inner loop has a store"),
            (Op::StoreB | Op::StoreH | Op::StoreW, Some(value)) => self.value(value)?,
            (Op::StoreB | Op::StoreH | Op::StoreW, None) => self.graph.number(inst.imms[1]),
            (Op::StoreHi, Some(value)) => {
                let value = self.value(value)?;
                self.graph.with(Sar, value, 16)
            }
            _ => return Err(UNFIT),
        };
        self.body.stores.push(Store { value, address, bytes, access, condition });
        Ok(Words::new())
    }

    fn load(&mut self, address: Node, lane: Lane, access: Access, condition: Node) -> Node {
        // A choice between two arrays is one between two loads.
        let graph = &mut *self.graph;
        let choice = graph.flatten(address, |_| true).terms.into_iter().find_map(|(term, _)| {
            let Kind::Select(test, a, b) = graph[term].kind else { return None };
            let is_of_arrays = !graph.is_uniform(test) && graph[term].range == ANY;
            is_of_arrays.then_some((term, test, [a, b]))
        });
        if let Some((term, test, arms)) = choice.filter(|_| self.body.loads.len() < MAX_CHOICES) {
            let tests = [test, graph.not(test)];
            let [a, b] = [0, 1].map(|arm| {
                let own =
                    self.graph.replace(address, &mut [(term, arms[arm])].into_iter().collect());
                let (own, when) =
                    (self.graph.tidy(own), self.graph.binary(And, condition, tests[arm]));
                self.load(own, lane, access, when)
            });
            return self.graph.select(test, a, b);
        }
        let memory = Depends { memory: true, ..Depends::default() };
        let node = graph.node(Kind::Load(address, lane), lane.range(), memory);
        self.body.loads.push(Load {
            node,
            address,
            bytes: lane.bits as i32 / 8,
            access,
            condition,
            inner: self.inner,
            stores_before: self.body.stores.len(),
            exits_before: self.body.exits.len(),
        });
        node
    }

    fn computation(&mut self, inst: &Inst) -> Outcome<Words> {
        const NO_FORM: &str = "HVX has no form of one of its operations";
        let (&[def], true) = (inst.defs(), inst.is_movable() && !inst.row().is_hvx()) else {
            return Err(NO_FORM);
        };
        let uses = inst.uses().iter().flat_map(|operand| operand.parts());
        let uses = uses.map(|operand| self.value(operand)).collect::<Outcome<Words>>()?;
        let plain = Inst { guard: None, ..*inst };
        let known = match self.linked(inst.link) {
            Some(symbol) if inst.op == Op::Set => {
                Some(smallvec![self.graph.with(Add, symbol, inst.imms[0])])
            }
            _ if !plain.is_plain() => None,
            _ if def.is_pair() => self.double_word(&plain, &uses).map(Words::from_iter),
            _ => self.word(&plain, &uses).map(|word| smallvec![word]),
        };
        if let Some(results) = known {
            return Ok(results);
        }
        let depends = uses.iter().fold(Depends::default(), |all, &it| all | self.graph[it].depends);
        if depends.iteration && !self.survey.is_scalar {
            return Err(NO_FORM);
        }
        let index = self.graph.copied.len();
        self.graph.copied.push((plain, uses));
        let results = def.parts().enumerate().map(|(half, reg)| match reg.class() {
            Class::Pred => self.graph.flag(Kind::Copied(index, half), depends),
            _ => self.graph.node(Kind::Copied(index, half), self.known_range(reg), depends),
        });
        Ok(results.collect())
    }

    fn word(&mut self, inst: &Inst, uses: &[Node]) -> Option<Node> {
        if let Some((_, arms)) = inst.mux() {
            let mut regs = uses[1..].iter();
            let [a, b] = arms.map(|arm| match arm {
                Operand::Reg(_) => regs.next().copied(),
                Operand::Number(number) => Some(self.graph.number(number)),
            });
            return Some(self.graph.select(uses[0], a?, b?));
        }
        let (graph, imm) = (&mut *self.graph, inst.imms[0]);
        Some(match (inst.op, uses) {
            (Op::Abs, &[a]) => graph.abs(a),
            (Op::MpyuHigh, &[a, b]) => graph.unsigned_high(a, b),
            (Op::Popcount, &[low, high]) if !graph.is_uniform(low) => match graph.as_number(high) {
                Some(0) => graph.ones(low),
                _ => return None,
            },
            (Op::Swiz, &[a]) if !graph.is_uniform(a) => {
                (0..4).fold(graph.number(0), |all, byte| {
                    let lowered = graph.with(Shr, a, 8 * byte);
                    let (own, earlier) = (graph.with(And, lowered, 0xff), graph.with(Shl, all, 8));
                    graph.binary(Or, earlier, own)
                })
            }
            (Op::Sat, &[low, high]) => {
                let [low_sign, sign] = [low, high].map(|half| graph.with(Sar, half, 31));
                let (fits, limit) =
                    (graph.binary(Eq, high, low_sign), graph.with(Xor, sign, i32::MAX));
                graph.select(fits, low, limit)
            }
            (Op::Asl | Op::Asr | Op::Lsr, &[a, count]) if graph.is_within(count, (0, 31)) => {
                let operator = match inst.op {
                    Op::Asl => Shl,
                    Op::Asr => Sar,
                    _ => Shr,
                };
                graph.binary(operator, a, count)
            }
            (Op::LslOfImm, &[count]) if graph.is_within(count, (0, 31)) => {
                let a = graph.number(imm);
                graph.binary(Shl, a, count)
            }
            (Op::AsrRound, &[a])
                if imm < 31 && graph[a].range.1.checked_add(1 << imm).is_some() =>
            {
                let rounded = graph.with(Add, a, 1 << imm);
                graph.with(Sar, rounded, imm + 1)
            }
            (Op::Add16Sat | Op::Sub16Sat, &[a, b]) => {
                let [a, b] = [a, b].map(|half| graph.with(Sext, half, 16));
                let exact = graph.binary(if inst.op == Op::Add16Sat { Add } else { Sub }, a, b);
                let raised = graph.with(Smax, exact, i16::MIN.into());
                graph.with(Smin, raised, i16::MAX.into())
            }
            (Op::TstbitImm | Op::BitsclrImm | Op::Bitsclr, &[a, ref mask @ ..]) => {
                let is_bit = inst.op == Op::TstbitImm;
                let mask = mask
                    .first()
                    .copied()
                    .unwrap_or_else(|| graph.number(if is_bit { 1 << imm } else { imm }));
                let bits = graph.binary(And, a, mask);
                graph.with(if is_bit { Ne } else { Eq }, bits, 0)
            }
            (Op::PNot, &[a]) => graph.not(a),
            (Op::PAnd, &[a, b]) => graph.binary(And, a, b),
            (Op::POr, &[a, b]) => graph.binary(Or, a, b),
            (Op::PXor, &[a, b]) => graph.binary(Xor, a, b),
            (Op::PAndNot | Op::POrNot, &[a, b]) => {
                let b = graph.not(b);
                graph.binary(if inst.op == Op::PAndNot { And } else { Or }, a, b)
            }
            _ => self.meaning(inst.meaning()?, inst, uses)?,
        })
    }

    fn meaning(&mut self, expr: &Expr, inst: &Inst, uses: &[Node]) -> Option<Node> {
        Some(match *expr {
            Expr::Use(index) => uses[usize::from(index)],
            Expr::Imm(index) => self.graph.number(inst.imms[usize::from(index)]),
            Expr::Const(number) => self.graph.number(number),
            Expr::Any | Expr::Apply(Either, ..) => return None,
            Expr::Apply(operator, a, b) => {
                let (a, b) = (self.meaning(a, inst, uses)?, self.meaning(b, inst, uses)?);
                self.graph.binary(operator, a, b)
            }
        })
    }

    /// What fixed-point code does in 64 bits, in words.
    fn double_word(&mut self, inst: &Inst, uses: &[Node]) -> Option<[Node; 2]> {
        let count = inst.imms[0];
        Some(match (inst.op, uses) {
            (Op::Combine, &[high, low]) => [low, high],
            (Op::CombineImms, _) => [inst.imms[1], inst.imms[0]].map(|it| self.graph.number(it)),
            (Op::CombineImmReg, &[low]) => [low, self.graph.number(count)],
            (Op::Mpyu, &[a, b]) => [self.graph.binary(Mul, a, b), self.graph.unsigned_high(a, b)],
            (Op::Sxtw, &[low]) => [low, self.graph.with(Sar, low, 31)],
            (Op::Mpy, &[a, b]) => [Mul, MulHigh].map(|operator| self.graph.binary(operator, a, b)),
            (Op::Add64, &[a, a_high, b, b_high]) => self.double_sum([a, a_high], [b, b_high]),
            (Op::Asr64Imm, &[low, high]) => self.double_shift(Sar, [low, high], count),
            (Op::Lsr64Imm, &[low, high]) => self.double_shift(Shr, [low, high], count),
            (Op::Asr64Round, &[low, high]) if count < 63 => {
                let shifted = self.double_shift(Sar, [low, high], count + 1);
                let lost = self.graph.with(Shr, if count < 32 { low } else { high }, count % 32);
                let rounding = [self.graph.with(And, lost, 1), self.graph.number(0)];
                self.double_sum(shifted, rounding)
            }
            _ => return None,
        })
    }

    fn double_sum(&mut self, a: [Node; 2], b: [Node; 2]) -> [Node; 2] {
        let [low, high] = [0, 1].map(|half| self.graph.binary(Add, a[half], b[half]));
        let carry = self.graph.binary(Gtu, b[0], low);
        [low, self.graph.binary(Add, high, carry)]
    }

    fn double_shift(&mut self, right: Operator, [low, high]: [Node; 2], count: i32) -> [Node; 2] {
        let graph = &mut *self.graph;
        match count {
            0 => [low, high],
            1..32 => {
                let (stays, enters) =
                    (graph.with(Shr, low, count), graph.with(Shl, high, 32 - count));
                [graph.binary(Or, stays, enters), graph.with(right, high, count)]
            }
            _ if right == Sar => [count - 32, 31].map(|count| graph.with(Sar, high, count)),
            _ => [graph.with(Shr, high, count - 32), graph.number(0)],
        }
    }
}
