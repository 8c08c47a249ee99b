use super::allocation;
use crate::check::sample::Sample;
use crate::mir::{Access, Area, Block, Function, Inst};
use crate::target::{Op, Reg};
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::EntityRef;

const fn r(number: u32) -> Reg {
    Reg::word(number)
}

fn spill(reg: Reg, offset: i32) -> Inst {
    Inst::new(Op::StoreW, &[Reg::SP, reg], &[offset]).accessing(Access::to(Area::Spill))
}

fn reload(reg: Reg, offset: i32) -> Inst {
    Inst::new(Op::LoadW, &[reg, Reg::SP], &[offset]).accessing(Access::to(Area::Spill))
}

/// The sample, allocated by hand.
struct Allocated {
    s: Sample,
    after: Function,
    inserted: Vec<Vec<bool>>,
}

impl Allocated {
    /// `step` is in r0 and then on the stack, `count` and `next` in r1, and the pairs in r3:2.
    fn new(s: Sample) -> Self {
        let pair = Reg::pair(2);
        let place = |reg: Reg| match reg {
            _ if reg == s.count || reg == s.next => r(1),
            _ if [s.start, s.total, s.sum].contains(&reg) => pair,
            _ if reg == s.more => Reg::pred(0),
            _ if reg.is_virtual() => r(0),
            _ => reg,
        };
        let mut after = s.func.clone();
        for data in after.blocks.values_mut() {
            data.insts.iter_mut().for_each(|inst| inst.regs = inst.regs.map(place));
            data.map_exit_uses(place);
            data.params.clear();
            data.edges.iter_mut().for_each(|edge| edge.args.clear());
        }
        let inserted = after.blocks.values().map(|data| vec![false; data.insts.len()]).collect();
        let mut this = Self { s, after, inserted };
        this.insert(this.s.entry, 2, &[Inst::copy(r(1), r(0)), spill(r(0), 0)]);
        this.insert(this.s.done, 1, &[reload(r(0), 0)]);
        this.insert(this.s.done, 0, &[Inst::copy(r(0), r(3))]);
        this
    }

    fn insert(&mut self, block: Block, at: usize, moves: &[Inst]) {
        self.after.blocks[block].insts.splice(at..at, moves.iter().copied());
        self.inserted[block.index()].splice(at..at, moves.iter().map(|_| true));
    }

    fn inst(&mut self, block: Block, at: usize) -> &mut Inst {
        &mut self.after.blocks[block].insts[at]
    }

    fn check(&self) -> Result<(), String> {
        allocation(&self.s.func, &self.after, &self.inserted)
    }
}

fn verdict(change: impl FnOnce(&mut Allocated)) -> Result<(), String> {
    let mut allocated = Allocated::new(Sample::new());
    change(&mut allocated);
    allocated.check()
}

#[track_caller]
fn rejects(change: impl FnOnce(&mut Allocated), why: &str) {
    let found = verdict(change).expect_err(why);
    assert!(found.contains(why), "expected `{why}`, found: {found}");
}

#[test]
fn accepts_right_code() {
    assert_eq!(verdict(|_| ()), Ok(()));
    let (p0, scratch) = (Reg::pred(0), Reg::SCRATCH);
    let round_trip = [
        Inst::new(Op::FromPred, &[scratch, p0], &[]),
        spill(scratch, 4),
        Inst::copy(p0, Reg::pred(1)),
        reload(scratch, 4),
        Inst::new(Op::ToPred, &[p0, scratch], &[]),
    ];
    assert_eq!(verdict(|a| a.insert(a.s.body, 3, &round_trip)), Ok(()));
    rejects(|a| a.insert(a.s.body, 3, &round_trip[..3]), "p0 does not hold");
}

#[test]
fn a_word_that_lands_in_half_of_a_live_pair() {
    rejects(|a| a.insert(a.s.body, 0, &[reload(r(3), 0)]), "r3 does not hold");
    rejects(|a| a.inst(a.s.done, 0).regs[1] = r(2), "r0 does not hold");
    rejects(|a| a.inst(a.s.body, 0).regs[0] = Reg::pair(0), "r1 does not hold");
    rejects(|a| a.inst(a.s.body, 0).regs[0] = Reg::pair(3), "cannot be in");
}

#[test]
fn values_lost_on_the_back_edge() {
    rejects(|a| a.insert(a.s.latch, 0, &[Inst::copy(r(0), r(1))]), "r0 does not hold");
    let swap = Inst::new(Op::Combine, &[Reg::pair(2), r(2), r(3)], &[]);
    rejects(|a| a.insert(a.s.latch, 0, &[swap]), "r2 does not hold");
    assert_eq!(verdict(|a| a.insert(a.s.latch, 0, &[swap, swap])), Ok(()));
    // r1 keeps the last iteration's `count`.
    let stale = |a: &mut Allocated| {
        (a.inst(a.s.body, 1).regs[0], a.inst(a.s.body, 2).regs[1]) = (r(4), r(4));
    };
    rejects(stale, "r1 does not hold");
}

#[test]
fn calls_and_spill_slots() {
    let keep_in = |reg| {
        move |a: &mut Allocated| {
            *a.inst(a.s.entry, 3) = Inst::copy(reg, r(0));
            *a.inst(a.s.done, 2) = Inst::copy(r(0), reg);
        }
    };
    assert_eq!(verdict(keep_in(r(16))), Ok(()));
    rejects(keep_in(r(15)), "r0 does not hold");
    rejects(keep_in(Reg::LR), "r0 does not hold");
    rejects(keep_in(Reg::SP), "wrong register");
    rejects(|a| a.inst(a.s.done, 2).imms[0] = 4, "r0 does not hold");
    rejects(|a| a.insert(a.s.latch, 0, &[spill(r(1), 0)]), "r0 does not hold");
}

#[test]
fn instructions_that_changed() {
    rejects(|a| a.inst(a.s.body, 1).op = Op::Add, "should be a `sub`");
    rejects(|a| _ = a.after.blocks[a.s.body].insts.pop(), "missing");
    rejects(|a| a.after.blocks[a.s.body].edges.swap(0, 1), "exit has changed");
    rejects(|a| a.insert(a.s.body, 0, &[Inst::new(Op::Set, &[r(5)], &[0])]), "no move");
}

#[test]
fn ties_and_coalesced_copies() {
    // `sub` reads a copy of `step` that shares its register.
    let mut s = Sample::new();
    let copy = s.func.append(s.entry, Op::Copy, &[s.step], &[]);
    s.func.blocks[s.body].insts[1].regs[2] = copy;
    assert_eq!(Allocated::new(s).check(), Ok(()));

    let mut s = Sample::new();
    s.func.blocks[s.body].insts[1] = Inst::new(Op::AddAslImm, &[s.next, s.count, s.step], &[1]);
    let mut allocated = Allocated::new(s);
    assert_eq!(allocated.check(), Ok(()));
    allocated.inst(allocated.s.body, 1).regs[0] = r(4);
    assert!(allocated.check().unwrap_err().contains("the register of the result"));
}
