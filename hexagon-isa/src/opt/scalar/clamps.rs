//! The bounds checks of guarded heaps, each of which clamps an index to its heap's size.
//!
//! ```text
//! x = memw(b+clamp(p,n)+#8); call f; y = memw(b+clamp(p+#4,n))    =>    ...; y = memw(b+p+#4)
//! ```
//!
//! An access that has not trapped shows that the heap reaches that far, and a heap never shrinks. So
//! a later index that is a little greater needs no clamp, and an access that ends no further on cannot
//! trap. No branch is relied on, so nothing is lost against Spectre. Linear.

use crate::analysis::{Cell, Cfg, Defs, Dominators, HeapAccess, Heaps, KnownBits};
use crate::edit::rewrite;
use crate::mir::{Block, Function, Inst};
use crate::target::heap::SLACK;
use crate::target::{Kind, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::{FxHashMap, FxHashSet};

/// The most accesses to remember for one pointer.
const MAX_PROOFS: usize = 8;

/// An access that has been made, with an index of some register plus `start`.
#[derive(Clone, Copy)]
struct Proof {
    block: Block,
    start: i32,
    reach: i32,
    clamped: Reg,
    /// How many calls had been passed.
    calls: u32,
}

impl Proof {
    /// How far beyond this one's index that of `access` is, if it is near enough to need no clamp.
    fn lead(&self, access: &HeapAccess, start: i32) -> Option<i32> {
        Some(start.wrapping_sub(self.start))
            .filter(|lead| (0..SLACK).contains(lead) && access.excess <= self.reach)
    }
}

/// The pass `implied-checks`.
pub(crate) fn remove_implied(func: &mut Function) -> bool {
    let cfg = Cfg::of(func);
    let (dominators, defs) = (Dominators::of(func, &cfg), Defs::new(func));
    let (heaps, known) = (Heaps::new(func, &cfg), KnownBits::new(func, &cfg));
    // Each clamp's first access stands for it.
    let mut firsts: FxHashMap<Reg, HeapAccess> = FxHashMap::default();
    let mut proofs: FxHashMap<(Reg, Cell), Vec<Proof>> = FxHashMap::default();
    for access in func.insts().filter_map(|inst| heaps.access(func, &defs, inst)) {
        firsts.entry(access.clamped).or_insert(access);
    }
    // For each needless clamp, a register and the number to add to it.
    let mut needless: FxHashMap<Reg, (Reg, i32)> = FxHashMap::default();
    let mut calls = 0;
    for position in 0..func.order.len() {
        let block = func.order[position];
        for index in 0..func.blocks[block].insts.len() {
            let inst = func.blocks[block].insts[index];
            calls += u32::from(inst.kind() == Kind::Call);
            let is_clamp = inst.op == Op::Clamp;
            let own = heaps.access(func, &defs, &inst);
            let Some(access) =
                own.as_ref().or_else(|| is_clamp.then(|| firsts.get(&inst.def()))?)
            else {
                continue;
            };
            let (root, start) = root_of(func, &defs, access.index);
            let proofs = proofs.entry((root, access.heap)).or_default();
            let mut usable = proofs
                .iter()
                .rev()
                .filter(|proof| dominators.dominates(proof.block, block))
                .filter_map(|proof| Some((proof, proof.lead(access, start)?)));
            if is_clamp {
                let is_small = known.of(access.index).possible() < SLACK as u32;
                let source = usable.next().map(|(proof, lead)| {
                    // Close behind an access that may fault, its clamp still holds the address in.
                    let is_close = (proof.block, proof.calls) == (block, calls);
                    if is_close { (proof.clamped, lead) } else { (access.index, 0) }
                });
                needless.extend(
                    is_small.then_some((access.index, 0)).or(source).map(|it| (access.clamped, it)),
                );
            } else if usable.any(|(proof, lead)| access.reach <= proof.reach - lead) {
                func.blocks[block].insts[index].access.trap = None;
            } else if inst.guard.is_none() {
                if proofs.len() == MAX_PROOFS {
                    proofs.remove(1);
                }
                proofs.push(Proof {
                    block,
                    start,
                    reach: access.reach,
                    clamped: access.clamped,
                    calls,
                });
            }
        }
    }
    for inst in func
        .blocks
        .values_mut()
        .flat_map(|data| &mut data.insts)
        .filter(|inst| inst.op == Op::Clamp)
    {
        if let Some(&(source, more)) = needless.get(&inst.def()) {
            *inst = inst.replaced(Op::AddImm, &[inst.def(), source], &[more]);
        }
    }
    !needless.is_empty()
}

/// `index`, as a register plus a number.
fn root_of(func: &Function, defs: &Defs, index: Reg) -> (Reg, i32) {
    let sum = defs.inst(func, index).filter(|def| def.is(Op::AddImm));
    sum.map_or((index, 0), |sum| (sum.uses()[0], sum.imms[0]))
}

/// The cells that the bases of heaps are loaded from.
fn bases(func: &Function, heaps: &Heaps) -> FxHashSet<Cell> {
    let defs = Defs::new(func);
    func.insts().filter_map(|inst| Some(heaps.access(func, &defs, inst)?.base)).collect()
}

/// The pass `clamps`. Once alignment is settled, a clamp is a minimum, and a base needs no mask.
pub(crate) fn finish(func: &mut Function) {
    let heaps = Heaps::new(func, &Cfg::of(func));
    let bases = bases(func, &heaps);
    rewrite(func, |rewriter, inst| match inst.op {
        Op::Clamp => rewriter.keep(Inst { op: Op::Minu, ..inst }),
        _ if heaps.masked_cell(&inst).is_some_and(|cell| bases.contains(&cell)) => {
            rewriter.alias(inst.def(), inst.uses()[0])
        }
        _ => rewriter.keep(inst),
    });
}
