//! A small function in SSA form, for the tests to spoil.

use crate::mir::{Block, Call, Edge, Fixed, Function, Inst, Link};
use crate::target::{Class, Op, Reg, RegSet};
use smallvec::smallvec;

/// ```text
/// entry:             step = call; start = sxtw(step); jump body(step, start)
/// body(count, total): sum = add(total, total); next = sub(count, step); more = cmp.gt(next, #0)
///                    branch more, latch, done
/// latch:             jump body(next, sum)
/// done:              call(high half of sum); return(step)
/// ```
pub(super) struct Sample {
    pub func: Function,
    pub entry: Block,
    pub body: Block,
    pub latch: Block,
    pub done: Block,
    pub step: Reg,
    pub start: Reg,
    pub count: Reg,
    pub total: Reg,
    pub sum: Reg,
    pub next: Reg,
    pub more: Reg,
}

impl Sample {
    pub fn new() -> Self {
        let mut func = Function::default();
        let [entry, body, latch, done] = [(); 4].map(|()| func.new_block(false));
        let [step, count, total] = [Class::Word, Class::Word, Class::Pair].map(|c| func.new_reg(c));
        let call = |func: &mut Function, block, op, args: &[Reg], results: &[Reg]| {
            let in_r0 = |&value: &Reg| Fixed { value, place: Reg::word(0) };
            let call = func.calls.push(Call {
                args: args.iter().map(in_r0).collect(),
                results: results.iter().map(in_r0).collect(),
                clobbers: RegSet::words(0, 16) | RegSet::PREDICATES,
                ..Call::default()
            });
            func.blocks[block].insts.push(Inst::new(op, &[], &[]).linked(Link::Call(call)));
        };

        call(&mut func, entry, Op::Call, &[], &[step]);
        let start = func.append(entry, Op::Sxtw, &[step], &[]);
        func.blocks[entry].jump(Edge { target: body, args: smallvec![step, start] });
        func.blocks[body].params = smallvec![count, total];
        let sum = func.append(body, Op::Add64, &[total, total], &[]);
        let next = func.append(body, Op::Sub, &[count, step], &[]);
        let more = func.append(body, Op::CmpGtImm, &[next], &[0]);
        func.blocks[body].branch(more, Edge::to(latch), Edge::to(done));
        func.blocks[latch].jump(Edge { target: body, args: smallvec![next, sum] });
        call(&mut func, done, Op::Call, &[sum.high()], &[]);
        call(&mut func, done, Op::Return, &[step], &[]);
        Self { func, entry, body, latch, done, step, start, count, total, sum, next, more }
    }

    pub fn push(&mut self, block: Block, inst: Inst) {
        self.func.blocks[block].insts.push(inst);
    }
}
