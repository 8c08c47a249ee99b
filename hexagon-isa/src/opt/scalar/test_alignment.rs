//! Puts accesses that are probably aligned behind a test, with a slow copy out of line.
//!
//! ```text
//! x = memw(p); y = memw(p+#4); ...    =>    if (p & 3) goto slow; x = memw(p); y = memw(p+#4); ...
//! ```
//!
//! Accesses that share a base share a test. The stretch from the first such access to the last is
//! copied once into cold blocks, where `align` takes them apart; each test that fails enters that
//! copy at its own place, so the fast path has no join but its end. Stretches have a bounded length.
//!
//! An access that can trap is likely to be aligned: WebAssembly never says so. One that cannot is
//! likely to be misaligned on purpose, unless it is of a pair, which C often has on a word boundary,
//! or stores a word, as the copy of a small struct does; and not even then if its address counts in bytes.

use crate::analysis::{Defs, Ragged, Uses};
use crate::edit::Renaming;
use crate::mir::{Block, BlockData, Edge, Function, Inst, Regs};
use crate::target::{Kind, Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;

const MAX_STRETCH: usize = 64;

/// The alignment to test for. A pair that is only word-aligned takes two accesses, and so cannot
/// be stored that way if a trap must leave memory untouched.
fn wanted(inst: &Inst, ragged: &Ragged) -> Option<i32> {
    let alignment = match (inst.row().bytes, inst.access.trap) {
        _ if !inst.access.unaligned => None,
        (_, None) if ragged.contains(inst.uses()[0]) => None,
        (8, Some(_)) if inst.kind() == Kind::Store => Some(8),
        (8, _) => Some(4),
        (4, _) if inst.kind() == Kind::Store => Some(4),
        (bytes, trap) => trap.map(|_| bytes.into()),
    };
    alignment.filter(|&alignment| alignment > inst.access.known_alignment.into())
}

pub(crate) fn run(func: &mut Function) {
    if !func.insts().any(|inst| inst.access.unaligned) {
        return;
    }
    let ragged = Ragged::find(func);
    let is_wanted = |inst: &Inst| wanted(inst, &ragged).is_some();
    let (defs, uses) = (Defs::new(func), Uses::new(func));
    let moved =
        func.insts().filter(|inst| inst.is(Op::AddImm) && defs.block(inst.uses()[0]).is_some());
    let offsets: FxHashMap<Reg, (Reg, i32)> =
        moved.map(|inst| (inst.def(), (inst.uses()[0], inst.imms[0]))).collect();
    for position in 0..func.order.len() {
        let mut block = func.order[position];
        if func.blocks[block].cold || !func.blocks[block].insts.iter().any(is_wanted) {
            continue;
        }
        let mut original = core::mem::take(&mut func.blocks[block]);
        // A promise holds only within a block.
        original.insts.iter_mut().for_each(|inst| inst.access.group = None);
        func.blocks[block].params = original.params.clone();
        let mut rest = &original.insts[..];
        while let Some(start) = rest.iter().position(is_wanted) {
            let copyable = rest[start..]
                .iter()
                .take(MAX_STRETCH)
                .take_while(|inst| !matches!(inst.kind(), Kind::Call | Kind::Loop | Kind::System));
            let length = copyable
                .enumerate()
                .filter(|(_, inst)| is_wanted(inst))
                .last()
                .map_or(1, |(last, _)| last + 1);
            func.blocks[block].insts.extend(&rest[..start]);
            block = split(func, &uses, &ragged, &offsets, block, &rest[start..start + length]);
            rest = &rest[start + length..];
        }
        let data = &mut func.blocks[block];
        *data = BlockData {
            params: core::mem::take(&mut data.params),
            insts: data.insts.iter().chain(rest).copied().collect(),
            ..original
        };
    }
    func.sort_blocks();
}

/// Appends `stretch` to `fast`, and returns the block in which its two copies join. That block's
/// parameters take the names of the results that are used later.
fn split(
    func: &mut Function,
    uses: &Uses,
    ragged: &Ragged,
    offsets: &FxHashMap<Reg, (Reg, i32)>,
    mut fast: Block,
    stretch: &[Inst],
) -> Block {
    let [mut fast_names, mut slow_names] = [(); 2].map(|()| Renaming::default());
    let mut slow: Option<Block> = None;
    // Each says that a register plus an offset has an alignment.
    let mut tested: Vec<(Reg, i32, i32)> = Vec::new();
    for (index, inst) in stretch.iter().enumerate() {
        let mut quick = *inst;
        if let (Some(alignment), Some((base, offset))) =
            (wanted(inst, ragged), inst.base_and_offset())
        {
            let (root, more) = offsets.get(&base).copied().unwrap_or((base, 0));
            let place = offset.wrapping_add(more);
            if !tested.iter().any(|&(reg, at, known)| {
                reg == root && known >= alignment && place.wrapping_sub(at) % alignment == 0
            }) {
                tested.push((root, place, alignment));
                let mut address = fast_names.get(base);
                if offset % alignment != 0 {
                    address = func.append(fast, Op::AddImm, &[address], &[offset]);
                }
                let is_aligned = func.append(fast, Op::BitsclrImm, &[address], &[alignment - 1]);
                let (onward, entry) = (func.new_block(false), func.new_block(true));
                let live = live_after(func, uses, &stretch[..index]);
                let edge = |names: &Renaming| Edge {
                    target: entry,
                    args: live.iter().map(|&reg| names.get(reg)).collect(),
                };
                func.blocks[fast].branch(is_aligned, Edge::to(onward), edge(&fast_names));
                if let Some(slow) = slow {
                    func.blocks[slow].jump(edge(&slow_names));
                }
                func.blocks[entry].params =
                    live.iter().map(|&reg| slow_names.fresh(func, reg)).collect();
                (fast, slow) = (onward, Some(entry));
            }
            // It is aligned only behind the test.
            (quick.access.known_alignment, quick.access.can_move) = (alignment as u8, false);
        }
        for (block, names, inst) in
            [(Some(fast), &mut fast_names, &quick), (slow, &mut slow_names, inst)]
        {
            let copy = names.copy(func, inst);
            block.into_iter().for_each(|block| func.blocks[block].insts.push(copy));
        }
    }
    let (join, live) = (func.new_block(false), live_after(func, uses, stretch));
    for (block, names) in
        [(fast, fast_names)].into_iter().chain(slow.map(|slow| (slow, slow_names)))
    {
        func.blocks[block]
            .jump(Edge { target: join, args: live.iter().map(|&reg| names.get(reg)).collect() });
    }
    func.blocks[join].params = live;
    join
}

/// The results of `insts` that have a use elsewhere.
fn live_after(func: &Function, uses: &Uses, insts: &[Inst]) -> Regs {
    let mut inside: FxHashMap<Reg, u32> = FxHashMap::default();
    insts.iter().for_each(|inst| {
        func.each_use(inst, |reg| {
            reg.parts().for_each(|part| *inside.entry(part).or_default() += 1)
        })
    });
    let is_live = |def: &Reg| {
        def.is_virtual()
            && def.parts().any(|part| uses.count(part) > inside.get(&part).copied().unwrap_or(0))
    };
    insts.iter().flat_map(Inst::defs).copied().filter(is_live).collect()
}
