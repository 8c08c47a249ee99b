//! Passes on loops, in SSA form.

pub(crate) mod carry;
pub(crate) mod copies;
pub(crate) mod count;
pub(crate) mod exit_values;
pub(crate) mod extend_once;
pub(crate) mod guards;
pub(crate) mod hardware;
pub(crate) mod hoist;
pub(crate) mod masks;
pub(crate) mod no_wrap;
pub(crate) mod reassociate;
pub(crate) mod reciprocal;
pub(crate) mod retime;
pub(crate) mod rotate;
pub(crate) mod separate;
pub(crate) mod strength;
mod trips;
pub(crate) mod unroll;
pub(crate) mod version;

use crate::analysis::{Affine, Induction, Linear};
use crate::mir::{Function, Inst};
use crate::target::Op;
use alloc::vec::Vec;

/// The most loops that a value is taken out of, by a pass that does not count registers.
const MAX_HOIST_DEPTH: u32 = 8;

/// If `inst` multiplies an affine value by an invariant, makes the product affine too. Appends what
/// its start and its step need before the loop to `setup`.
fn note_product(
    func: &mut Function,
    induction: &mut Induction,
    setup: &mut Vec<Inst>,
    inst: &Inst,
) {
    let Some((moving, steady)) = induction.factors(inst) else { return };
    let [start, step] = [moving.start, moving.step].map(|sum| match sum.as_number() {
        Some(number) => steady.times(number),
        None => {
            let factors = [&sum, &steady].map(|factor| factor.build(func, setup));
            Linear::reg(func.emit(setup, Op::Mpyi, &factors, &[]))
        }
    });
    induction.assume(inst.def(), Affine { start, step });
}
