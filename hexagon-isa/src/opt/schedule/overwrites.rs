//! Keeps an instruction that would overwrite a register behind that register's readers, which saves
//! the allocator a copy.

use crate::mir::{Block, Function, Inst};
use crate::target::Reg;
use cranelift_codegen::FxHashMap;

pub(super) fn delay(func: &mut Function, block: Block) {
    let mut insts = core::mem::take(&mut func.blocks[block].insts);
    let replaces = overwritten(func, block, &insts);
    if !replaces.is_empty() {
        delay_overwrites(func, &mut insts, &replaces);
    }
    func.blocks[block].insts = insts;
}

/// For each result that should take over another value's register, that value: a tied input, or
/// the parameter that the result is passed to.
fn overwritten(func: &Function, block: Block, insts: &[Inst]) -> FxHashMap<Reg, Reg> {
    let mut replaces = FxHashMap::default();
    for edge in &func.blocks[block].edges {
        replaces
            .extend(edge.args.iter().copied().zip(func.blocks[edge.target].params.iter().copied()));
    }
    for (result, input) in insts.iter().rev().filter(|inst| inst.has_ties()).flat_map(Inst::ties) {
        if let Some(param) = replaces.insert(result, input).filter(|&param| param != input) {
            replaces.entry(input).or_insert(param);
        }
    }
    replaces
}

/// Moves an instruction that overwrites a value below the last reader of that value, if nothing
/// on the way reads its result.
fn delay_overwrites(func: &Function, insts: &mut [Inst], replaces: &FxHashMap<Reg, Reg>) {
    /// How far to look for readers.
    const REACH: usize = 64;
    for index in (0..insts.len()).rev() {
        let inst = insts[index];
        let Some(&old) = inst
            .defs()
            .first()
            .and_then(|def| replaces.get(def))
            .filter(|_| inst.is_movable() && inst.defs().len() == 1)
        else {
            continue;
        };
        let reads = |other: &Inst, reg: Reg| {
            let mut found = false;
            func.each_use(other, |used| found |= used.overlaps(reg));
            found
        };
        let later = insts[index + 1..]
            .iter()
            .take(REACH)
            .take_while(|other| !reads(other, inst.def()) && func.call_of(other).is_none());
        if let Some(last) = later
            .enumerate()
            .filter(|(_, other)| reads(other, old))
            .map(|(distance, _)| distance)
            .last()
        {
            insts[index..=index + 1 + last].rotate_left(1);
        }
    }
}
