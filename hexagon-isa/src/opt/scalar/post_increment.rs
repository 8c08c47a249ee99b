//! Lets an access step its own pointer.
//!
//! ```text
//! x = memw(p); q = add(p,#4); y = memw(p+#8)    =>    x = memw(p++#4), giving q; y = memw(q+#4)
//! ```
//!
//! The old pointer must not outlive the step, so all its uses must be accesses in one block, and
//! those after the step are rebased. Linear.

use crate::analysis::Uses;
use crate::mir::{Function, Inst, Link};
use crate::target::{Op, Reg, VECTOR_BYTES};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;
use smallvec::SmallVec;

pub(crate) fn run(func: &mut Function) {
    let uses = Uses::new(func);
    let mut accesses: FxHashMap<Reg, SmallVec<[usize; 4]>> = FxHashMap::default();
    for position in 0..func.order.len() {
        let data = &mut func.blocks[func.order[position]];
        let is_step = |inst: &Inst| {
            inst.is(Op::AddImm)
                && inst.def().is_virtual()
                && (inst.imms[0].unsigned_abs() <= 64 || inst.imms[0] % VECTOR_BYTES == 0)
        };
        if data.pipelined || !data.insts.iter().any(is_step) {
            continue;
        }
        accesses.clear();
        for (index, inst) in data.insts.iter().enumerate() {
            if let Some((base, _)) = inst.plain_base() {
                accesses.entry(base).or_default().push(index);
            }
        }
        let mut absorbed = Vec::new();
        for index in 0..data.insts.len() {
            let add = data.insts[index];
            let Some(users) = is_step(&add).then(|| accesses.remove(&add.uses()[0])).flatten()
            else {
                continue;
            };
            if uses.count(add.uses()[0]) as usize == users.len() + 1
                && absorb(&mut data.insts, index, &users).is_some()
            {
                absorbed.push(index);
            }
        }
        let mut index = 0..;
        data.insts
            .retain(|_| index.next().is_some_and(|index| absorbed.binary_search(&index).is_err()));
    }
}

/// Moves the add at `at` into one of `users`, the accesses at its operand.
fn absorb(insts: &mut [Inst], at: usize, users: &[usize]) -> Option<()> {
    /// How far after the add the access may be.
    const REACH: usize = 32;
    let (next, base, step) = (insts[at].def(), insts[at].uses()[0], insts[at].imms[0]);
    let offset = |index: usize| insts[index].base_and_offset().map_or(0, |address| address.1);
    let carrier = users.iter().rposition(|&index| {
        offset(index) == 0 && insts[index].stepping(base, next, step).is_some()
    })?;
    let between = insts.get(at + 1..=users[carrier]).unwrap_or_default();
    let needs_next = |inst: &Inst| {
        inst.uses().contains(&next) || inst.otherwise == next || matches!(inst.link, Link::Call(_))
    };
    if between.len() > REACH || between.iter().any(needs_next) {
        return None;
    }
    let later = users[carrier + 1..].iter().map(|&index| {
        let rebased = insts[index].rebased(next, offset(index).wrapping_sub(step))?;
        (rebased.words() <= insts[index].words()).then_some((index, rebased))
    });
    let later: Vec<(usize, Inst)> = later.collect::<Option<_>>()?;
    insts[users[carrier]] = insts[users[carrier]].stepping(base, next, step)?;
    later.into_iter().for_each(|(index, rebased)| insts[index] = rebased);
    Some(())
}
