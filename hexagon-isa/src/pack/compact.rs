//! Renames the callee-saved registers in use so that there are few to save.
//!
//! They move to caller-saved registers that nothing touches, and the rest close up from r16, where
//! they are saved two at a time and compounds and duplexes can reach them. Linear.

use crate::mir::Function;
use crate::target::abi::CALLEE_SAVED;
use crate::target::{Reg, RegSet};

pub(crate) fn run(func: &mut Function) {
    let (mut named, mut paired, mut clobbered) = (RegSet::EMPTY, RegSet::EMPTY, RegSet::EMPTY);
    for inst in func.insts() {
        let mut note = |reg: Reg| {
            named.insert(reg);
            paired |= reg.is_pair().then_some(reg).into_iter().collect();
        };
        func.each_use(inst, &mut note);
        func.each_def(inst, &mut note);
        clobbered |= func.call_of(inst).map_or(RegSet::EMPTY, |call| call.clobbers);
    }
    let movable = CALLEE_SAVED & func.frame.allocatable;
    if !named.meets(movable) {
        return;
    }
    let mut free = (func.frame.allocatable - named - clobbered - func.frame.preserved) | movable;
    let mut names: [Reg; 32] = core::array::from_fn(|number| Reg::word(number as u32));
    let pairs = (0..14).map(|number| Reg::pair(2 * number));
    let wholes = pairs.clone().filter(|&pair| (paired & movable).touches(pair));
    for old in wholes.chain(((named & movable) - paired).iter()) {
        let new = match old.is_pair() {
            true => pairs.clone().find(|&pair| free.holds(pair)),
            false => free.iter().next(),
        };
        let new = new.expect("the old names are free to be taken again");
        free = free - RegSet::single(new);
        old.parts().zip(new.parts()).for_each(|(old, new)| names[old.unit()] = new);
    }

    let rename =
        |reg: Reg| names.get(reg.unit()).map_or(reg, |name| Reg::new(reg.class(), name.number()));
    for data in func.blocks.values_mut() {
        for inst in &mut data.insts {
            inst.regs = inst.regs.map(rename);
            inst.otherwise = rename(inst.otherwise);
        }
        data.map_exit_uses(rename);
    }
}
