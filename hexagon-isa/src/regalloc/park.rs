//! Keeps rarely used, long-lived values in the frame, if a function has very many of them.
//!
//! Liveness, here and in regalloc2, costs the number of blocks times the number of values live
//! through each, which is quadratic in a deep loop nest. Far beyond the number of registers these
//! values would be spilled anyway. Linear.

use crate::analysis::{Cfg, Defs, Uses};
use crate::edit::Renaming;
use crate::error::Error;
use crate::mir::{Access, Area, Block, BlockData, Exit, Fixed, Function, Inst};
use crate::target::{Bank, Op, Reg, abi};
use alloc::vec;
use alloc::vec::Vec;
use core::cmp::Reverse;

/// The pass acts if more values than this span the average block, and parks those that span more
/// blocks than this.
const CROWD: usize = 128;
/// It spares this many of them, the most used, unless they have few uses.
const SPARED: usize = 64;
const FEW_USES: u32 = 8;

pub(crate) fn run(func: &mut Function) -> Result<(), Error> {
    if func.order.len() <= CROWD {
        return Ok(());
    }
    let defs = Defs::new(func);
    let spans = spans(func, &defs);
    if spans.iter().map(|&span| span as u64).sum::<u64>() <= (CROWD * func.order.len()) as u64 {
        return Ok(());
    }

    let uses = Uses::new(func);
    let long = (0..spans.len()).filter(|&unit| spans[unit] > CROWD);
    let mut long: Vec<Reg> = long.map(|unit| func.owner(unit)).collect();
    long.sort_by_key(|&reg| Reverse(uses.count(reg)));
    let spared = long.iter().take(SPARED).take_while(|&&reg| uses.count(reg) > FEW_USES).count();
    keep_in_frame(func, &long[spared..])
}

/// Stores each of `regs` where it is made, and loads it wherever another block reads it.
pub(super) fn keep_in_frame(func: &mut Function, regs: &[Reg]) -> Result<(), Error> {
    let defs = Defs::new(func);
    let mut offsets: Vec<Option<i32>> = vec![None; func.units()];
    for &reg in regs {
        if reg.bank() == Bank::General {
            let bytes = u64::from(reg.spill_bytes());
            let start = func.frame.reserve(bytes, bytes)? as i32;
            reg.units().zip([start, start + 4]).for_each(|(unit, at)| offsets[unit] = Some(at));
        }
    }
    let cfg = Cfg::of(func);
    for position in 0..func.order.len() {
        let block = func.order[position];
        let mut arriving = func.blocks[block].params.to_vec();
        // Nothing can follow a `try_call` in its block, so its results are stored where it leads.
        if let [pred] = cfg.preds(block)
            && let BlockData { exit: Exit::Invoke, insts, .. } = &func.blocks[pred.block]
        {
            let results =
                func.call_of(&insts[insts.len() - 1]).into_iter().flat_map(|call| &call.results);
            let is_there = |result: &&Fixed| pred.edge == 0 || abi::PAYLOADS.touches(result.place);
            arriving.extend(results.filter(is_there).map(|result| result.value));
        }
        park_in(func, &defs, &offsets, block, &arriving);
    }
    Ok(())
}

/// For the first unit of each register, how many blocks on it may last be live: at a use, or at
/// the end of a loop round a use that it is made before.
fn spans(func: &Function, defs: &Defs) -> Vec<usize> {
    let (cfg, mut spans) = (Cfg::of(func), vec![0; func.units()]);
    // The first and last positions of the loops that the walk is in, each inside the one before.
    let mut open: Vec<(usize, usize)> = Vec::new();
    for (position, &block) in func.order.iter().enumerate() {
        let end = cfg.preds(block).last().map_or(0, |pred| cfg.position(pred.block));
        while open.pop_if(|&mut (_, last)| last < position.max(end)).is_some() {}
        open.extend((end >= position).then_some((position, end)));
        func.each_block_use(block, |reg: Reg| {
            if let Some(home) = defs.block(reg).map(|home| cfg.position(home)) {
                let outermost = open.get(open.partition_point(|&(first, _)| first <= home));
                let span = &mut spans[func.owner(reg.unit()).unit()];
                *span = (*span).max(outermost.map_or(position, |&(_, last)| last) - home);
            }
        });
    }
    spans
}

/// Reloads the parked values that `block` reads, and stores those that it makes.
fn park_in(
    func: &mut Function,
    defs: &Defs,
    offsets: &[Option<i32>],
    block: Block,
    arriving: &[Reg],
) {
    let offset = |reg: Reg| offsets.get(reg.unit()).copied().flatten();
    let access = |ops: [Op; 2], reg: Reg, regs: [Reg; 2], at: i32| {
        Inst::new(ops[usize::from(reg.is_pair())], &regs, &[at]).accessing(Access::to(Area::Parked))
    };
    let store =
        |reg: Reg| Some(access([Op::StoreW, Op::StoreD], reg, [Reg::SP, reg], offset(reg)?));
    let original = core::mem::take(&mut func.blocks[block].insts);
    let mut insts: Vec<Inst> = arriving.iter().filter_map(|&reg| store(reg)).collect();
    let reload = |func: &mut Function, insts: &mut Vec<Inst>, wanted: Vec<Reg>| {
        let mut reloads = Renaming::default();
        for reg in wanted.into_iter().filter(|&reg| defs.block(reg) != Some(block)) {
            if let Some(at) = offset(reg) {
                insts.push(access(
                    [Op::LoadW, Op::LoadD],
                    reg,
                    [reloads.fresh(func, reg), Reg::SP],
                    at,
                ));
            }
        }
        reloads
    };
    let invokes = (func.blocks[block].exit == Exit::Invoke).then(|| original.len() - 1);
    for (index, mut inst) in original.into_iter().enumerate() {
        let mut wanted = Vec::new();
        func.each_use(&inst, |reg| wanted.push(reg));
        let reloads = reload(func, &mut insts, wanted);
        func.map_uses(&mut inst, |reg| reloads.get(reg));
        insts.push(inst);
        if Some(index) != invokes {
            func.each_def(&inst, |reg| insts.extend(store(reg)));
        }
    }
    let wanted = func.blocks[block].exit_uses().collect();
    let reloads = reload(func, &mut insts, wanted);
    func.blocks[block].map_exit_uses(|reg| reloads.get(reg));
    func.blocks[block].insts = insts;
}
