//! Takes a step out of a recurrence, where one iteration ends with the operation that the next starts with.
//!
//! ```text
//! i = crc ^ byte; ...; crc = t ^ rest    =>    i = t' ^ (rest' ^ byte); ...; crc = t ^ rest
//! ```
//!
//! `t'` and `rest'` are those of the iteration before. It costs an instruction, so it is for short loops
//! of one block that wait on that chain, such as checksums and hashes. Linear.

use crate::analysis::Cfg;
use crate::mir::{Block, BlockData, Function, Inst};
use crate::target::{Op, Reg};
use cranelift_codegen::FxHashMap;

const MAX_BODY: usize = 16;
/// With more instructions than this for each link of the chain, slots are the limit.
const WIDTH: usize = 2;

struct Plan {
    /// The indices of the parameter, and of the instruction that starts the chain.
    param: usize,
    start: usize,
    /// The operands of the instruction that ends it.
    late: Reg,
    early: Reg,
}

pub(crate) fn run(func: &mut Function) {
    let mut cfg = None;
    for position in 0..func.order.len() {
        let block = func.order[position];
        let Some(plan) = plan(&func.blocks[block], block) else { continue };
        let cfg = cfg.get_or_insert_with(|| Cfg::of(func));
        if cfg
            .preds(block)
            .iter()
            .any(|it| it.block != block && func.blocks[it.block].edges.len() > 1)
        {
            continue;
        }
        for pred in cfg.preds(block) {
            let first = func.blocks[pred.block].edges[pred.edge].args[plan.param];
            let more = match pred.block == block {
                true => [plan.late, plan.early],
                false => [first, func.append(pred.block, Op::Set, &[], &[0])],
            };
            func.blocks[pred.block].edges[pred.edge].args.extend(more);
        }
        let [late, early] = [plan.late, plan.early].map(|reg| func.new_reg(reg.class()));
        let (param, start) =
            (func.blocks[block].params[plan.param], func.blocks[block].insts[plan.start]);
        let other = if start.regs[1] == param { start.regs[2] } else { start.regs[1] };
        let ahead = func.new_inst(start.op, &[early, other], &[]).at(start.loc);
        let data = &mut func.blocks[block];
        data.params.extend([late, early]);
        data.insts[plan.start] = start.replaced(start.op, &[start.def(), late, ahead.def()], &[]);
        data.insts.insert(plan.start, ahead);
    }
}

/// Whether its terms may be taken in any order, and 0 changes nothing.
fn is_link(inst: &Inst) -> bool {
    matches!(inst.op, Op::Add | Op::Xor | Op::Or)
        && inst.is_plain()
        && inst.uses().iter().all(|reg| reg.is_virtual())
}

fn plan(data: &BlockData, block: Block) -> Option<Plan> {
    let back = data.edges.iter().find(|edge| edge.target == block)?;
    (data.insts.len() <= MAX_BODY && !data.cold).then_some(())?;
    data.params.iter().zip(&back.args).enumerate().find_map(|(param, (&value, &next))| {
        let end = data.insts.iter().find(|inst| inst.defs() == [next] && is_link(inst))?;
        let starts =
            |inst: &Inst| inst.op == end.op && is_link(inst) && inst.uses().contains(&value);
        let start = data.insts.iter().position(starts)?;
        let from_param = depths(&data.insts, value);
        let is_free = |reg: &Reg| !from_param.contains_key(reg);
        data.insts[start].uses().iter().any(is_free).then_some(())?;
        let from_start = depths(&data.insts, data.insts[start].def());
        let [a, b] = [end.regs[1], end.regs[2]];
        let (late, early) = if from_start.contains_key(&a) { (a, b) } else { (b, a) };
        let length = *from_param.get(&late).filter(|_| from_start.contains_key(&late))? + 1;
        let has_time = !from_start.contains_key(&early)
            && from_param.get(&early).is_none_or(|&depth| depth + 3 <= length);
        (has_time && data.insts.len() <= WIDTH * length).then_some(Plan {
            param,
            start,
            late,
            early,
        })
    })
}

/// The longest chain from `source` to each value that depends on it.
fn depths(insts: &[Inst], source: Reg) -> FxHashMap<Reg, usize> {
    let mut depths = FxHashMap::from_iter([(source, 0)]);
    for inst in insts {
        if let Some(&depth) = inst.uses().iter().filter_map(|reg| depths.get(reg)).max() {
            depths.extend(
                inst.defs()
                    .iter()
                    .flat_map(|def| def.parts().chain([*def]))
                    .map(|def| (def, depth + 1)),
            );
        }
    }
    depths
}
