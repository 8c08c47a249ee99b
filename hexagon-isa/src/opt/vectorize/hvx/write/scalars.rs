//! Uniform nodes, in words and predicates.

use super::{Form, Writer, unwritten};
use crate::mir::{Access, Link, Reference};
use crate::opt::vectorize::hvx::graph::{Kind, Node};
use crate::opt::vectorize::hvx::read::LOADS;
use crate::target::Operator::{self, *};
use crate::target::{Class, Op, Reg};
use alloc::vec::Vec;

impl Writer<'_> {
    pub fn word(&mut self, node: Node) -> Reg {
        self.once(node, Form::Word, |this| match this.graph[node].kind {
            _ if this.graph[node].is_condition => {
                let pred = this.predicate(node);
                this.place(unwritten(Op::MuxImms, &[pred], &[1, 0]))
            }
            Kind::Number(number) => this.emit_imm(Op::Set, &[], number),
            // An edge cannot pass SP.
            Kind::Reg(Reg::SP) => this.emit_imm(Op::AddImm, &[Reg::SP], 0),
            Kind::Reg(reg) => reg,
            Kind::Symbol(symbol) => this.place(
                unwritten(Op::Set, &[], &[0]).linked(Link::Symbol(symbol, Reference::Direct)),
            ),
            Kind::Copied(index, half) => {
                this.copy(index).parts().nth(half).expect("it has that half")
            }
            Kind::Load(address, lane) => {
                let mut loads = this.analysis.body.loads.iter();
                let access = loads.find(|load| load.node == node).expect("it was read").access;
                let op = LOADS.iter().find(|load| load.1 == lane).expect("it was read").0;
                let address = this.word(address);
                this.place(
                    unwritten(op, &[address], &[0]).accessing(Access { group: None, ..access }),
                )
            }
            Kind::Binary(operator, a, b) => this.operation(operator, a, b),
            Kind::Abs(a) => {
                let a = this.word(a);
                this.emit(Op::Abs, &[a])
            }
            Kind::Select(condition, a, b) => {
                let uses = [this.predicate(condition), this.word(a), this.word(b)];
                this.emit(Op::Mux, &uses)
            }
            kind => unreachable!("{kind:?} is not uniform, or its loop gives it a word"),
        })
    }

    /// For a node that is 0 or 1.
    pub fn predicate(&mut self, node: Node) -> Reg {
        self.once(node, Form::Predicate, |this| match this.graph[node].kind {
            _ if !this.graph[node].is_condition => {
                let word = this.word(node);
                this.emit_imm(Op::CmpNeImm, &[word], 0)
            }
            Kind::Reg(reg) => reg,
            Kind::Copied(index, _) => this.copy(index),
            _ if let Some(opposite) = this.graph.negated(node) => {
                let opposite = this.predicate(opposite);
                this.emit(Op::PNot, &[opposite])
            }
            Kind::Binary(operator @ (And | Xor), a, b) => {
                let uses = [a, b].map(|operand| this.predicate(operand));
                this.emit(if operator == And { Op::PAnd } else { Op::PXor }, &uses)
            }
            Kind::Binary(operator, a, b) => this.operation(operator, a, b),
            kind => unreachable!("{kind:?} is no uniform condition"),
        })
    }

    fn operation(&mut self, operator: Operator, a: Node, b: Node) -> Reg {
        let (a, number) = (self.word(a), self.graph.as_number(b));
        let op = match (operator, number) {
            (Sext, Some(bits)) => return self.place(unwritten(Op::Extract, &[a], &[bits, 0])),
            (Mul, Some(1..)) if let Some(power) = number.filter(|it| it.count_ones() == 1) => {
                return self.emit_imm(Op::AslImm, &[a], power.ilog2() as i32);
            }
            (Mul, Some(-1)) => return self.emit_imm(Op::SubFromImm, &[a], 0),
            (Add, Some(number)) => return self.emit_imm(Op::AddImm, &[a], number),
            (Add, _) => Op::Add,
            (Sub, _) => Op::Sub,
            (Mul, _) => Op::Mpyi,
            (MulHigh, _) => Op::MpyHigh,
            (AddSat, _) => Op::AddSat,
            (SubSat, _) => Op::SubSat,
            (And, _) => Op::And,
            (Or, _) => Op::Or,
            (Xor, _) => Op::Xor,
            (Shl, _) => Op::Asl,
            (Shr, _) => Op::Lsr,
            (Sar, _) => Op::Asr,
            (Smin, _) => Op::Min,
            (Smax, _) => Op::Max,
            (Umin, _) => Op::Minu,
            (Umax, _) => Op::Maxu,
            (Eq, _) => Op::CmpEq,
            (Gt, _) => Op::CmpGt,
            (Gtu, _) => Op::CmpGtu,
            (Zext | Sext | Either | Ne | Le | Leu, _) => {
                unreachable!("no node is made by {operator:?}")
            }
        };
        let b = self.word(b);
        self.emit(op, &[a, b])
    }

    fn copy(&mut self, index: usize) -> Reg {
        let (mut inst, words) = self.graph.copied[index].clone();
        let mut words = &words[..];
        inst.regs[0] = Reg::NONE;
        for operand in inst.uses_mut() {
            let own;
            (own, words) = words.split_at(operand.parts().count());
            *operand = match operand.class() {
                Class::Pred => self.predicate(own[0]),
                Class::Word => self.word(own[0]),
                _ => {
                    let halves: Vec<Reg> = own.iter().rev().map(|&half| self.word(half)).collect();
                    self.emit(Op::Combine, &halves)
                }
            };
        }
        self.place(inst)
    }

    /// A word that has the low `bits` of a uniform node in each of its lanes.
    pub(super) fn repeated(&mut self, node: Node, bits: u32) -> Reg {
        let own = self.graph.with(Zext, node, bits as i32);
        let all = self.graph.with(Mul, own, (u32::MAX / (u32::MAX >> (32 - bits))) as i32);
        match (bits, self.graph.as_number(node)) {
            (16, None) => {
                let word = self.word(node);
                self.emit(Op::CombineLl, &[word, word])
            }
            _ => self.word(all),
        }
    }
}
