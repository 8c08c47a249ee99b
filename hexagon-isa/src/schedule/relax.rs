//! Makes the packets, and gives each branch the form that reaches its target.
//!
//! Every branch starts out as if its target were near. One that does not reach has the distance
//! written into it, and its trace is scheduled again, so that a longer form or an extender takes
//! its place in a legal packet. Distances written only grow, so this ends.

use super::list::Scheduler;
use super::packetize::{self, Code};
use crate::Error;
use crate::emit::{self, Labels};
use crate::inst::Kind;
use crate::mir::Function;
use crate::pipeline::Env;
use crate::settings::Switch;
use alloc::format;

/// The most bytes of code in one function.
const MAX_SIZE: u64 = 1 << 30;
/// The most padding that `bb_padding_log2_minus_one` adds to one function.
const MAX_PADDING: u32 = 32 << 20;
/// From this round on, a branch is lengthened unless it has ever more room to spare. That stops
/// a chain of branches that each push the next out of range from taking a round apiece.
const EXACT_ROUNDS: u32 = 3;

pub(crate) fn run(func: &mut Function, env: &mut Env) -> Result<(), Error> {
    let mut scheduler = Scheduler::default();
    let mut code = Code { traces: packetize::traces(func, env) };
    code.traces.iter_mut().for_each(|trace| trace.schedule(func, env, &mut scheduler));
    pad(&mut code, env.backend.flags().bb_padding_log2_minus_one());
    for round in 0u32.. {
        assign_offsets(&mut code, env.is_on(Switch::Duplexes))?;
        let labels = Labels::new(func, &code);
        let mut settled = true;
        for trace in &mut code.traces {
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
                        trace.insts[item.origin as usize].imms[0] = distance;
                        lengthened = true;
                    }
                }
            }
            if lengthened {
                trace.schedule(func, env, &mut scheduler);
                settled = false;
            }
        }
        if settled {
            break;
        }
    }
    env.code = code;
    Ok(())
}

/// Cranelift's setting for testing far branches. The padding goes where nothing runs into it.
fn pad(code: &mut Code, setting: u8) {
    let Some(log2) = setting.checked_sub(1) else { return };
    let bytes = 1u32 << log2.clamp(2, MAX_PADDING.ilog2() as u8);
    let count = code.traces.len();
    let jumps_away = |trace: &&mut packetize::Trace| {
        trace.insts.last().is_some_and(|last| last.kind() == Kind::Jump && last.guard.is_none())
    };
    let traces = code.traces[..count - 1].iter_mut().filter(jumps_away);
    traces.take((MAX_PADDING / bytes) as usize).for_each(|trace| trace.padding = bytes);
}

fn assign_offsets(code: &mut Code, duplexes: bool) -> Result<(), Error> {
    let mut offset = 0u64;
    for trace in &mut code.traces {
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
