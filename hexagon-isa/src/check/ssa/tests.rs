use super::ssa;
use crate::check::sample::Sample;
use crate::mir::{Edge, Exit, Guard, Inst, Link};
use crate::target::{Class, Op, Reg};

#[track_caller]
fn rejects(spoil: impl FnOnce(&mut Sample), why: &str) {
    let mut sample = Sample::new();
    spoil(&mut sample);
    let found = ssa(&sample.func).expect_err(why);
    assert!(found.contains(why), "expected `{why}`, found: {found}");
}

#[test]
fn accepts_right_code_and_ignores_unreachable_blocks() {
    let Sample { mut func, step, .. } = Sample::new();
    assert_eq!(ssa(&func), Ok(()));
    let dead = func.new_block(false);
    func.blocks[dead].insts.push(Inst::copy(step, step));
    assert_eq!(ssa(&func), Ok(()));
}

#[test]
fn definitions() {
    rejects(|s| s.push(s.done, Inst::copy(s.step, s.count)), "defined twice");
    rejects(|s| s.push(s.done, Inst::copy(s.total.high(), s.count)), "defined twice");
    rejects(|s| _ = s.func.blocks[s.entry].insts.remove(1), "never defined");
    rejects(|s| s.func.blocks[s.entry].insts.swap(0, 1), "does not dominate");
    rejects(|s| s.func.blocks[s.body].insts[1].regs[1] = s.next, "does not dominate");
    rejects(|s| s.func.blocks[s.entry].edges[0].args[0] = s.next, "does not dominate");
    // A way round the loop's body, whose results the last block reads.
    rejects(
        |s| {
            let pred = s.func.append(s.entry, Op::CmpEqImm, &[s.step], &[0]);
            let into_loop = s.func.blocks[s.entry].edges[0].clone();
            s.func.blocks[s.entry].branch(pred, Edge::to(s.done), into_loop);
        },
        "does not dominate",
    );
}

#[test]
fn instructions() {
    let guard = |s: &Sample| Some(Guard::when(s.more, true));
    rejects(|s| s.func.blocks[s.body].insts[1].regs[1] = s.total, "not a Word");
    rejects(|s| s.func.blocks[s.body].insts[1].regs[2] = Reg::NONE, "missing");
    rejects(
        |s| s.func.blocks[s.body].insts[0].regs[1] = Reg::new(Class::Pair, s.step.unit() as u32),
        "no register",
    );
    rejects(|s| _ = s.func.append(s.done, Op::AslImm, &[s.step], &[32]), "does not fit");
    rejects(|s| _ = s.func.append(s.done, Op::AddIf, &[s.step, s.step], &[]), "only the emitter");
    rejects(|s| s.func.blocks[s.body].insts[0].guard = guard(s), "no predicated form");
    rejects(|s| s.func.blocks[s.body].insts[1].otherwise = s.step, "otherwise");
    rejects(|s| s.func.blocks[s.body].insts[1].link = Link::Block(s.done), "no field");
    rejects(|s| s.push(s.done, s.func.blocks[s.done].insts[0]), "made twice");
}

#[test]
fn edges() {
    rejects(|s| _ = s.func.blocks[s.entry].edges[0].args.pop(), "takes 2 arguments");
    rejects(|s| s.func.blocks[s.entry].edges[0].args.swap(0, 1), "not a Word");
    rejects(|s| s.func.blocks[s.body].exit = Exit::Jump, "number of edges");
    rejects(|s| s.func.blocks[s.body].exit = Exit::Branch(s.step), "not a Pred");
    rejects(|s| s.func.blocks[s.body].exit = Exit::Invoke, "no call");
    rejects(|s| s.func.order.retain(|&block| block != s.done), "not listed");
    rejects(|s| s.func.order.push(s.done), "listed twice");
}
