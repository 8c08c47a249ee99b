//! Fixes the frame's size, and writes the prologue and the epilogues.

mod shrink_wrap;

use crate::mir::{
    Access, Area, Block, CallId, Edge, Env, Frame, Function, Guard, Inst, LimitStep, Link,
};
use crate::target::settings::Switch;
use crate::target::{Kind, Op, Reg, RegSet, VECTOR_BYTES, abi};
use alloc::vec::Vec;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::TrapCode;

/// A frame up to this size is made before the stack limit is checked. Making it touches nothing
/// but the frame record, and SP never strays further than this past the limit.
const MAX_UNCHECKED: i32 = 512;
/// Saved registers this near to SP are addressed from it, which a duplex can do.
const NEAR_SP: u32 = 248;

pub(crate) fn run(func: &mut Function, env: &mut Env) {
    let entry = func.entry();
    func.blocks[entry].insts.retain(|inst| inst.op != Op::Entry);
    let flags = env.target.flags();
    let wraps = env.target.optimizing()
        && env.target.is_on(Switch::ShrinkWrapping)
        && !flags.preserve_frame_pointers();
    let mut frame = core::mem::take(&mut func.frame);

    let written = func.insts().fold(RegSet::EMPTY, |set, inst| set | func.writes(inst));
    let saves = saved_registers(written & frame.preserved);
    frame.size = (frame.locals + saves.last().map_or(0, |save| save.1)).next_multiple_of(8);
    // A leaf touches nothing as it starts, so its frame and its caller's add up. Each may leave
    // less than half a page untouched.
    let page = 1u32 << flags.probestack_size_log2().clamp(3, 30);
    let probe =
        (flags.enable_probestack() && frame.growth + frame.size >= page / 2).then_some(page);
    frame.keeps_record |= frame.growth > 0
        || probe.is_some()
        || frame.size > 0 && !frame.limit.is_empty()
        || func.insts().any(|inst| {
            inst.kind() == Kind::Call || uses(inst, Reg::FP) && from_sp(inst, 0).is_none()
        });

    let builder = Builder { frame: &frame, saves, probe };
    // The probe loop uses p0, which is free only on entry.
    let (starts, framed) = match wraps && probe.is_none() && (frame.keeps_record || frame.size > 0)
    {
        true => shrink_wrap::choose(func, &frame),
        false => shrink_wrap::everywhere(func),
    };
    for position in 0..func.order.len() {
        builder.finish_block(func, func.order[position], &framed);
    }
    starts.into_iter().for_each(|block| builder.prologue(func, block));
    func.frame = frame;
    func.sort_blocks();
}

fn uses(inst: &Inst, reg: Reg) -> bool {
    inst.uses().contains(&reg)
}

/// Where each register is saved, as a distance below FP. Whole pairs come first.
fn saved_registers(set: RegSet) -> Vec<(Reg, u32)> {
    let pairs = (0..14).map(|n| Reg::pair(2 * n)).filter(|&pair| set.holds(pair));
    let singles = (set - pairs.clone().collect()).iter();
    let mut depth = 0;
    let placed = pairs.chain(singles).map(|reg| {
        depth += 4 * reg.units().len() as u32;
        (reg, depth)
    });
    placed.collect()
}

/// `inst`, which reads FP, made to read SP, when FP would be `distance` above SP.
fn from_sp(inst: &Inst, distance: i32) -> Option<Inst> {
    if inst.is(Op::AddImm) {
        return Some(inst.replaced(
            Op::AddImm,
            &[inst.def(), Reg::SP],
            &[inst.imms[0].wrapping_add(distance)],
        ));
    }
    let (_, offset) =
        inst.base_and_offset().filter(|_| inst.kind() == Kind::Load && inst.defs().len() == 1)?;
    inst.rebased(Reg::SP, offset.wrapping_add(distance))
}

fn move_sp(bytes: i32) -> Option<Inst> {
    (bytes != 0).then(|| Inst::new(Op::AddImm, &[Reg::SP, Reg::SP], &[bytes]))
}

fn on_record(op: Op, imms: &[i32]) -> Inst {
    Inst::new(op, &[], imms).accessing(Access::to(Area::Saved))
}

struct Builder<'a> {
    frame: &'a Frame,
    saves: Vec<(Reg, u32)>,
    /// The page size, if the frame must be probed.
    probe: Option<u32>,
}

impl Builder<'_> {
    fn finish_block(&self, func: &mut Function, block: Block, framed: &EntitySet<Block>) {
        let original = core::mem::take(&mut func.blocks[block].insts);
        let mut insts = Vec::with_capacity(original.len() + 2);
        for inst in original {
            match inst.link {
                Link::Call(id) if inst.kind() == Kind::Call => {
                    func.calls[id].expects = self.frame.reserved();
                    let popped = func.calls[id].popped;
                    if popped > 0 {
                        func.calls[id].clobbers.insert(Reg::SP);
                    }
                    if func.calls[id].aligns_stack {
                        self.call_with_aligned_stack(&mut insts, inst);
                        continue;
                    }
                    insts.push(inst);
                    insts.extend(move_sp(-(popped as i32)));
                }
                Link::Call(id) => self.epilogue(func, &mut insts, inst, id, framed.contains(block)),
                _ => insts.push(self.with_best_base(inst)),
            }
        }
        func.blocks[block].insts = insts;
    }

    /// Nothing else can be addressed from SP meanwhile.
    fn call_with_aligned_stack(&self, insts: &mut Vec<Inst>, call: Inst) {
        let fence = Inst::new(Op::SequencePoint, &[], &[]);
        insts.extend([
            fence,
            Inst::new(Op::AddImm, &[Reg::SCRATCH, Reg::SP], &[VECTOR_BYTES - 1]),
            Inst::new(Op::AndImm, &[Reg::SP, Reg::SCRATCH], &[-VECTOR_BYTES]),
            call,
            fence,
            Inst::new(Op::AddImm, &[Reg::SP, Reg::FP], &[-(self.frame.size as i32)]),
            fence,
        ]);
    }

    fn with_best_base(&self, inst: Inst) -> Inst {
        let size = self.frame.size as i32;
        let better = match inst.base_and_offset() {
            // With no frame record, the stack arguments start right above the frame.
            _ if !self.frame.keeps_record && uses(&inst, Reg::FP) => from_sp(&inst, size - 8),
            Some((Reg::SP, offset)) if self.frame.keeps_record && inst.needs_extender() => inst
                .rebased(Reg::FP, offset.wrapping_sub(size))
                .filter(|near| !near.needs_extender()),
            _ => None,
        };
        better.unwrap_or(inst)
    }

    /// The loads or stores of the saved registers.
    fn transfers(&self, load: bool) -> impl Iterator<Item = Inst> {
        let size = self.frame.size;
        let (base, top) = if self.frame.keeps_record && (size > NEAR_SP || self.probe.is_some()) {
            (Reg::FP, 0)
        } else {
            (Reg::SP, size)
        };
        self.saves.iter().map(move |&(reg, depth)| {
            let (op, regs) = match (load, reg.is_pair()) {
                (true, pair) => (if pair { Op::LoadD } else { Op::LoadW }, [reg, base]),
                (false, pair) => (if pair { Op::StoreD } else { Op::StoreW }, [base, reg]),
            };
            Inst::new(op, &regs, &[top as i32 - depth as i32]).accessing(Access::to(Area::Saved))
        })
    }

    /// Puts the prologue at the start of `block`.
    fn prologue(&self, func: &mut Function, mut block: Block) {
        let frame = self.frame;
        let (growth, size) = (frame.growth as i32, frame.size as i32);
        let is_limited = !frame.limit.is_empty();
        let is_tested_first =
            self.probe.is_some() || is_limited && (growth > 0 || size > MAX_UNCHECKED);
        let mut insts = Vec::new();
        if is_tested_first {
            // A trap handler needs the record, to walk the frames.
            insts.push(on_record(Op::Allocframe, &[0]));
            self.check_limit(&mut insts, growth + size);
            if let Some(page) = self.probe {
                block = probe(func, block, &mut insts, page as i32, growth + size);
            }
        }
        if is_tested_first && growth == 0 {
            insts.extend(move_sp(-size).filter(|_| self.probe.is_none()));
        } else {
            // The growth lies above the record, so one that was made for the tests is made again.
            insts.extend(is_tested_first.then(|| on_record(Op::Deallocframe, &[])));
            insts.extend(move_sp(-growth));
            let at_once =
                if frame.keeps_record && Op::Allocframe.row().fits(&[size]) { size } else { 0 };
            if frame.keeps_record {
                insts.push(on_record(Op::Allocframe, &[at_once]));
            }
            insts.extend(move_sp(at_once - size));
            if frame.keeps_record && !is_tested_first {
                self.check_limit(&mut insts, 0);
            }
        }
        insts.extend(self.transfers(false));
        func.blocks[block].insts.splice(0..0, insts);
    }

    /// Traps unless `needed` more bytes below SP are within the stack limit.
    fn check_limit(&self, insts: &mut Vec<Inst>, needed: i32) {
        let mut limit = Reg::NONE;
        for &step in &self.frame.limit {
            let (op, offset) = match step {
                LimitStep::Start(reg) => {
                    limit = reg;
                    continue;
                }
                LimitStep::Load(offset) => (Op::LoadW, offset),
                LimitStep::Add(offset) => (Op::AddImm, offset),
            };
            insts.push(
                Inst::new(op, &[Reg::SCRATCH, limit], &[offset])
                    .accessing(Access::to(Area::Constant)),
            );
            limit = Reg::SCRATCH;
        }
        if !limit.is_some() {
            return;
        }
        let [over, short] = [Reg::pred(0), Reg::pred(1)];
        insts.push(Inst::new(Op::CmpGtu, &[over, limit, Reg::SP], &[]));
        if needed > 0 {
            insts.push(Inst::new(Op::Sub, &[Reg::SCRATCH, Reg::SP, limit], &[]));
            insts.push(Inst::new(Op::CmpLeuImm, &[short, Reg::SCRATCH], &[needed - 1]));
            insts.push(Inst::new(Op::POr, &[over, over, short], &[]));
        }
        insts.push(Inst::trap(TrapCode::STACK_OVERFLOW, Some(Guard::when(over, true))));
    }

    /// Replaces `last`, a `return` or a `tail_call`.
    fn epilogue(
        &self,
        func: &mut Function,
        insts: &mut Vec<Inst>,
        last: Inst,
        id: CallId,
        framed: bool,
    ) {
        let frame = self.frame;
        let call = &mut func.calls[id];
        call.expects = frame.preserved | frame.reserved();
        // The callee of a tail call pops its own arguments.
        let mut popped =
            frame.popped as i32 - if last.op == Op::TailCall { call.popped as i32 } else { 0 };
        let start = insts.len();
        if framed {
            insts.extend(self.transfers(true));
            popped += frame.growth as i32 + if frame.keeps_record { 0 } else { frame.size as i32 };
        }
        let has_record = framed && frame.keeps_record;
        let leave = match call.callee {
            _ if last.op == Op::Return && has_record && popped == 0 => {
                on_record(Op::DeallocReturn, &[])
            }
            _ if last.op == Op::Return => Inst::new(Op::Jumpr, &[Reg::LR], &[]),
            Some((_, reference)) => Inst::branch_to(Op::Jump, reference),
            None => Inst::new(Op::Jumpr, &[abi::TAIL_CALL_TARGET], &[]),
        };
        if leave.op != Op::DeallocReturn {
            call.expects.insert(Reg::LR);
            insts.extend(has_record.then(|| on_record(Op::Deallocframe, &[])));
        }
        insts.extend(move_sp(popped).into_iter().chain([leave.linked(last.link)]));
        insts[start..].iter_mut().for_each(|inst| inst.loc = last.loc);
    }
}

/// Moves SP down by `bytes`, touching each page on the way and then SP itself. `insts` come before
/// that, at the start of `block`. Returns the block that they are then to start.
fn probe(
    func: &mut Function,
    mut block: Block,
    insts: &mut Vec<Inst>,
    page: i32,
    bytes: i32,
) -> Block {
    let access = Access { trap: Some(TrapCode::STACK_OVERFLOW), ..Access::default() };
    let touch = Inst::new(Op::StoreWImm, &[Reg::SP], &[0, 0]).accessing(access);
    let step = |bytes: i32| move_sp(-bytes).into_iter().flat_map(|lower| [lower, touch]);
    if bytes >= page {
        let [each_page, rest] = [(); 2].map(|()| func.new_block(false));
        func.blocks[rest] = core::mem::take(&mut func.blocks[block]);
        insts.push(Inst::new(Op::AddImm, &[Reg::SCRATCH, Reg::SP], &[bytes % page - bytes]));
        func.blocks[block].insts = core::mem::take(insts);
        func.blocks[block].jump(Edge::to(each_page));
        let done = Reg::pred(0);
        let test = Inst::new(Op::CmpEq, &[done, Reg::SP, Reg::SCRATCH], &[]);
        func.blocks[each_page].insts = step(page).chain([test]).collect();
        func.blocks[each_page].branch(done, Edge::to(rest), Edge::to(each_page));
        block = rest;
    }
    insts.extend(step(bytes % page));
    block
}
