//! Makes the packets, and gives each branch the form that reaches its target.
//!
//! Every branch starts out as if its target were near. One that does not reach has the distance
//! written into it, and its trace is scheduled again, so that a longer form or an extender takes
//! its place in a legal packet. Distances written only grow, so this ends.

use super::emit::{self, Labels};
use super::traces::drafts;
use crate::error::Error;
use crate::mir::{Env, Function, Trace};
use crate::schedule::Scheduler;
use crate::target::settings::Switch;
use alloc::format;
use alloc::vec::Vec;

/// The most bytes of code in one function.
const MAX_SIZE: u64 = 1 << 30;
/// The most padding that `bb_padding_log2_minus_one` adds to one function.
const MAX_PADDING: u32 = 32 << 20;
/// From this round on, a branch is lengthened unless it has ever more room to spare. That stops
/// a chain of branches that each push the next out of range from taking a round apiece.
const EXACT_ROUNDS: u32 = 3;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> Result<(), Error> {
    let (target, mut scheduler) = (env.target, Scheduler::default());
    let mut drafts = drafts(func, target.optimizing());
    let traces = drafts.iter_mut().map(|draft| Trace {
        packets: draft.schedule(func, target, &mut scheduler),
        blocks: core::mem::take(&mut draft.blocks),
        ..Trace::default()
    });
    let mut traces: Vec<Trace> = traces.collect();
    pad(&mut traces, target.flags().bb_padding_log2_minus_one());
    for round in 0u32.. {
        assign_offsets(&mut traces, target.optimizing() && target.is_on(Switch::Duplexes))?;
        let labels = Labels::new(func, &traces);
        let mut settled = true;
        for (trace, draft) in traces.iter_mut().zip(&mut drafts) {
            let mut lengthened = false;
            for packet in &trace.packets {
                for item in packet.items.iter().filter(|item| !item.inst.needs_extender()) {
                    let Some(distance) = labels.distance(item.inst.link, packet.offset) else {
                        continue;
                    };
                    let spare = (distance / 32 * 4)
                        .saturating_mul(round.saturating_sub(EXACT_ROUNDS) as i32);
                    let distance = distance.saturating_add(spare);
                    if item
                        .op()
                        .row()
                        .imms
                        .iter()
                        .any(|field| field.extendable && !field.fits(distance))
                    {
                        draft.insts[item.origin as usize].imms[0] = distance;
                        lengthened = true;
                    }
                }
            }
            if lengthened {
                trace.packets = draft.schedule(func, target, &mut scheduler);
                settled = false;
            }
        }
        if settled {
            break;
        }
    }
    func.traces = traces;
    Ok(())
}

/// Cranelift's setting for testing far branches. The padding goes where nothing runs into it.
fn pad(traces: &mut [Trace], setting: u8) {
    let Some(log2) = setting.checked_sub(1) else { return };
    let bytes = 1u32 << log2.clamp(2, MAX_PADDING.ilog2() as u8);
    let count = traces.len();
    let traces = traces[..count - 1].iter_mut().filter(|trace| trace.jumps_away());
    traces.take((MAX_PADDING / bytes) as usize).for_each(|trace| trace.padding = bytes);
}

fn assign_offsets(traces: &mut [Trace], duplexes: bool) -> Result<(), Error> {
    let mut offset = 0u64;
    for trace in traces {
        trace.offset = offset as u32;
        for packet in &mut trace.packets {
            if packet.size == 0 {
                emit::measure(packet, duplexes);
            }
            packet.offset = offset as u32;
            offset += u64::from(packet.size);
        }
        offset += u64::from(trace.padding);
    }
    if offset > MAX_SIZE {
        return Err(Error::Limit(format!(
            "the function has {offset} bytes of code; the most is {MAX_SIZE}"
        )));
    }
    Ok(())
}
