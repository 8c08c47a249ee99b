//! The SSA verifier: blocks and instructions are well formed, each virtual unit has one
//! definition, and that definition dominates its uses.
//!
//! It ignores blocks that the entry cannot reach, and works out dominance for itself.

mod dominance;
mod shape;
#[cfg(test)]
mod tests;

use super::Place;
use crate::mir::Function;
use crate::target::Reg;
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};
use dominance::Dominance;

pub(crate) fn ssa(func: &Function) -> Result<(), String> {
    let blocks = super::reachable(func);
    shape::check(func, &blocks)?;

    let mut definitions: Vec<Option<Place>> = vec![None; func.units()];
    let mut regs = Vec::new();
    for place in blocks.iter().flat_map(|&block| Place::all(func, block)) {
        match place {
            Place::Params(block) => regs.extend(&func.blocks[block].params),
            Place::Inst(block, n) => func.each_def(&func.blocks[block].insts[n], |r| regs.push(r)),
            Place::Exit(_) => {}
        }
        for reg in regs.drain(..).filter(|reg: &Reg| reg.is_virtual()) {
            if reg.units().any(|unit| definitions[unit].replace(place).is_some()) {
                return Err(place.blame(func, &format!("{reg} is defined twice")));
            }
        }
    }

    let dominance = Dominance::new(func, &blocks);
    for place in blocks.iter().flat_map(|&block| Place::all(func, block)) {
        match place {
            Place::Params(_) => {}
            Place::Inst(block, n) => func.each_use(&func.blocks[block].insts[n], |r| regs.push(r)),
            Place::Exit(block) => regs.extend(func.blocks[block].exit_uses()),
        }
        for reg in regs.drain(..).filter(|reg| reg.is_virtual()).flat_map(Reg::parts) {
            let why = match definitions[reg.unit()] {
                None => format!("{reg} is never defined"),
                Some(def) if def.block() == place.block() && def < place => continue,
                Some(def) if dominance.is_strict(def.block(), place.block()) => continue,
                Some(def) => format!("{reg}, from {}, does not dominate this use", def.block()),
            };
            return Err(place.blame(func, &why));
        }
    }
    Ok(())
}
