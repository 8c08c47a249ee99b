//! Follows registers through straight-line code, to place its accesses.

use super::{Footprint, Origin, Place};
use crate::mir::{Function, Inst, Link};
use crate::target::{AddressMode, Op, Reg};
use cranelift_codegen::FxHashMap;

/// An unknown value, numbered, plus an offset.
type Value = (u32, i32);

#[derive(Default)]
pub(crate) struct Addresses {
    /// The registers written so far. Any other is the value numbered by its unit.
    values: FxHashMap<usize, Value>,
    unknowns: u32,
}

impl Addresses {
    pub fn clear(&mut self) {
        self.values.clear();
    }

    fn value(&self, reg: Reg) -> Value {
        self.values.get(&reg.unit()).copied().unwrap_or((reg.unit() as u32, 0))
    }

    /// What `inst` accesses. To be asked before `step`.
    pub fn footprint(&self, inst: &Inst) -> Footprint {
        Footprint::new(inst, self.place(inst))
    }

    fn place(&self, inst: &Inst) -> Option<Place> {
        let value = |index: usize| self.value(inst.uses()[index]);
        let none = (u32::MAX, 0);
        let (base, index, shift, offset) = match inst.op.mode() {
            Some(AddressMode::Absolute) => (none, none, 0, inst.imms[0]),
            Some(AddressMode::Indexed) => (value(0), value(1), inst.imms[0], 0),
            Some(AddressMode::Scaled) => (none, value(0), inst.imms[0], inst.imms[1]),
            _ => {
                let (base, offset) = inst.linked(Link::None).base_and_offset()?;
                (self.value(base), none, 0, offset)
            }
        };
        Some(Place {
            origin: Origin::Sum { base: base.0, index: index.0, shift, link: inst.link },
            step: 0,
            offset: base.1.wrapping_add(index.1 << shift).wrapping_add(offset),
        })
    }

    /// Takes note of what `inst` writes.
    pub fn step(&mut self, func: &Function, inst: &Inst) {
        let moved = match inst.op {
            _ if inst.guard.is_some() || inst.link != Link::None => None,
            Op::Copy | Op::AddImm => Some(inst.def()),
            op if op.mode() == Some(AddressMode::Step) => inst.defs().last().copied(),
            _ => None,
        };
        let moved = moved.map(|def| (def, self.value(inst.uses()[0])));
        let mut forget = |reg: Reg| {
            for unit in reg.units() {
                self.unknowns += 1;
                self.values.insert(unit, (u32::MAX - self.unknowns, 0));
            }
        };
        func.each_def(inst, &mut forget);
        let clobbers = func.call_of(inst).map(|call| call.clobbers).unwrap_or_default();
        (inst.row().writes | clobbers).iter().for_each(forget);
        if let Some((def, (unknown, offset))) = moved {
            let step = if inst.op == Op::Copy { 0 } else { inst.imms[0] };
            self.values.insert(def.unit(), (unknown, offset.wrapping_add(step)));
        }
    }
}
