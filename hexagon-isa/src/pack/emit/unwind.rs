//! Works out, for every packet, where the caller's registers are, by following what the packets
//! do to the frame. That holds however prologues and epilogues have been moved and mixed.

use crate::compiled::UnwindRow;
use crate::mir::{Area, Block, Exit, Function, Inst, Link, Packet};
use crate::target::{Kind, Op, Reg};
use alloc::vec;
use alloc::vec::Vec;
use cranelift_codegen::entity::SecondaryMap;

/// Distances are downwards from the canonical frame address.
#[derive(Clone, Default, PartialEq)]
struct State {
    sp: i32,
    fp: Option<i32>,
    saved: Vec<(u8, i32)>,
}

impl State {
    fn after(&self, packet: &Packet) -> Option<State> {
        let mut insts = packet
            .items
            .iter()
            .map(|item| &item.inst)
            .filter(|inst| changes_frame(inst))
            .peekable();
        insts.peek()?;
        let mut next = self.clone();
        for inst in insts {
            match (inst.op, inst.base_and_offset().zip(inst.stored())) {
                (Op::Allocframe, _) => {
                    next.fp = Some(self.sp + 8);
                    next.sp = self.sp + 8 + inst.imms[0];
                    next.saved.extend([(31, -self.sp - 4), (30, -self.sp - 8)]);
                }
                (Op::Deallocframe, _) => {
                    next = State { sp: self.fp.unwrap_or(8) - 8, ..State::default() }
                }
                (_, Some(((base, offset), value))) => {
                    let start =
                        offset - if base == Reg::FP { self.fp.unwrap_or(0) } else { self.sp };
                    next.saved.extend(
                        value.units().zip([start, start + 4]).map(|(unit, at)| (unit as u8, at)),
                    );
                }
                _ => {
                    next.sp -= inst.imms[0];
                    next.saved.retain(|&(_, at)| next.fp.is_some() || -at <= next.sp);
                }
            }
        }
        Some(next)
    }

    fn row(&self, offset: u32) -> UnwindRow {
        let (register, cfa_offset) = self.fp.map_or((Reg::SP, self.sp), |fp| (Reg::FP, fp));
        UnwindRow {
            offset,
            cfa_register: register.number() as u8,
            cfa_offset,
            saved: self.saved.clone(),
        }
    }
}

fn changes_frame(inst: &Inst) -> bool {
    inst.op == Op::Deallocframe
        || inst.kind() == Kind::Store && inst.access.area == Area::Saved
        || inst.op == Op::AddImm && inst.def() == Reg::SP
}

pub(super) fn rows(func: &Function) -> Vec<UnwindRow> {
    let mut trace_of = SecondaryMap::<Block, usize>::new();
    for (index, trace) in func.traces.iter().enumerate() {
        trace.blocks.iter().for_each(|&block| trace_of[block] = index);
    }
    let mut seen = vec![false; func.traces.len()];
    let mut changes: Vec<(u32, State)> = Vec::new();
    let mut work = vec![(0, State::default())];
    while let Some((index, mut state)) = work.pop() {
        if core::mem::replace(&mut seen[index], true) {
            continue;
        }
        let trace = &func.traces[index];
        let mut taken = Vec::new();
        let mut is_fresh = true;
        for packet in &trace.packets {
            if core::mem::take(&mut is_fresh) {
                changes.push((packet.offset, state.clone()));
            }
            if let Some(next) = state.after(packet) {
                (state, is_fresh) = (next, true);
                // An unwinder looks up a return address less one, which is in the call's last word.
                if packet.items.iter().any(|item| item.inst.kind() == Kind::Call) {
                    changes.push((packet.offset + packet.size - 4, state.clone()));
                }
            }
            for item in packet.items.iter().filter(|item| item.inst.kind() == Kind::Jump) {
                if let Link::Block(target) = item.inst.link {
                    taken.push((trace_of[target], state.clone()));
                }
            }
        }
        let last = trace.blocks.last().map(|&block| &func.blocks[block]);
        let by_exit = last.filter(|data| !matches!(data.exit, Exit::Jump | Exit::Branch(_)));
        let onward =
            by_exit.into_iter().flat_map(|data| data.successors()).map(|block| trace_of[block]);
        let falls = !trace.jumps_away() && last.is_some_and(|data| !data.edges.is_empty());
        work.extend(onward.chain(falls.then_some(index + 1)).map(|next| (next, state.clone())));
        work.append(&mut taken);
    }
    changes.sort_by_key(|change| change.0);
    let mut rows: Vec<UnwindRow> =
        changes.iter().map(|(offset, state)| state.row(*offset)).collect();
    rows.dedup_by(|later, earlier| {
        (later.cfa_register, later.cfa_offset, &later.saved)
            == (earlier.cfa_register, earlier.cfa_offset, &earlier.saved)
    });
    rows
}
