//! One fault for each rule. Most of them change no result under QEMU, or only seldom.

use super::{Sample, is, next};
use crate::mir::{Area, Guard, Inst, Link};
use crate::target::{Kind, Op, Reg};
use cranelift_codegen::ir::TrapCode;

fn moves_sp(inst: &Inst) -> bool {
    inst.op == Op::AddImm && inst.def() == Reg::SP
}

#[test]
fn sp_is_higher_after_a_callee_that_pops() {
    let mut sample = Sample::unpacked(
        "function %f(i32) -> i32 {
             ss0 = explicit_slot 64
             fn0 = colocated %pops(i32, i32, i32, i32, i32, i32, i32) tail
             fn1 = colocated %read(i32) -> i32
         block0(v0: i32):
             call fn0(v0, v0, v0, v0, v0, v0, v0)
             v1 = stack_addr.i32 ss0+4
             v2 = call fn1(v1)
             return v2
         }",
        &[],
    );
    // A scheduler that does this has not been told that the call writes SP.
    for call in sample.after.calls.values_mut() {
        call.clobbers = call.clobbers - [Reg::SP].into_iter().collect();
    }
    sample.accepts();
    let mut unrestored = sample.clone();
    unrestored.take(moves_sp);
    unrestored.rejects("r0 is off by 8");

    let address =
        sample.take(|inst| inst.op == Op::AddImm && inst.regs[..2] == [Reg::word(0), Reg::SP]);
    sample.insert(next(sample.at(Op::Call)), address);
    sample.rejects("r0 is off by 8");
}

const STORE_THEN_LOADS: &str = "function %f(i32, i32, i32, i32, i32) -> i32, i32 {
    block0(v0: i32, v1: i32, v2: i32, v3: i32, v4: i32):
        store notrap aligned v3, v4
        v5 = load.i32 notrap aligned v2
        v6 = load.i32 notrap aligned v2+4
        return v5, v6
    }";

#[test]
fn a_promise_holds_only_for_the_bytes_that_before_gives_it() {
    let mut sample = Sample::unpacked(STORE_THEN_LOADS, &[]);
    let is_low = |inst: &Inst| inst.op == Op::LoadW && inst.imms[0] == 0;
    let group = sample.before.new_group();
    sample.inst(is(Op::StoreW)).access.group = group;
    let mut low = sample.take(is_low);
    low.access.group = group;
    sample.insert((0, 0), low);
    sample.rejects("a load passes an access that it may overlap");

    let entry = sample.before.entry();
    for inst in &mut sample.before.blocks[entry].insts {
        inst.access.group = group.filter(|_| is_low(inst) || inst.op == Op::StoreW);
    }
    sample.accepts();

    sample.take(|inst| inst.op == Op::LoadW && !is_low(inst));
    *sample.inst(is_low) = low.replaced(Op::LoadD, &[Reg::pair(0), Reg::word(2)], &[0]);
    sample.rejects("a load passes an access that it may overlap");
}

const LARGE_FRAME: &str = "function %f(i32 vmctx, i32) {
        gv0 = vmctx
        gv1 = load.i32 notrap aligned gv0+4
        stack_limit = gv1
        ss0 = explicit_slot 40000
        fn0 = colocated %g(i32)
    block0(v0: i32, v1: i32):
        v2 = stack_addr.i32 ss0
        store notrap aligned v1, v2+39996
        call fn0(v2)
        return
    }";

#[test]
fn the_frame_is_not_touched_below_sp() {
    let mut sample = Sample::unpacked(&LARGE_FRAME.replace("stack_limit = gv1", ""), &[]);
    let store = sample.take(|inst| inst.op == Op::StoreW && inst.uses()[0] == Reg::FP);
    let (lowering, _) = sample.find(moves_sp);
    let mut beside = sample.clone();
    beside.add(lowering, store);
    beside.accepts();
    sample.insert(lowering, store);
    sample.rejects("a store may be below SP");
}

#[test]
fn the_limit_is_checked_for_the_whole_frame() {
    let sample = Sample::unpacked(LARGE_FRAME, &[]);
    let (mut unchecked, mut short) = (sample.clone(), sample);
    unchecked.take(Inst::is_trap);
    unchecked.rejects("the stack limit has not been checked");
    short.inst(is(Op::CmpLeuImm)).imms[0] -= 8;
    short.rejects("the stack limit has not been checked");
}

#[test]
fn every_page_is_probed() {
    let is_probe = |inst: &Inst| inst.op == Op::StoreWImm;
    for size in ["40000", "1800000000"] {
        let text = LARGE_FRAME.replace("40000", size);
        let sample = Sample::new(&text, &[("enable_probestack", "true")]);
        let (mut untouched, mut striding) = (sample.clone(), sample);
        untouched.take(is_probe);
        untouched.rejects("the probes never end");
        striding.inst(moves_sp).imms[0] *= 2;
        striding.rejects("a store has the wrong address");
    }
}

const CHECKED: &str = "function %f(i32, i32, i32) -> i32 {
    block0(v0: i32, v1: i32, v2: i32):
        store notrap aligned v1, v2
        trapz v0, user1
        v3 = load.i32 notrap aligned v0
        return v3
    }";

#[test]
fn a_store_takes_effect_before_a_later_trap() {
    let mut sample = Sample::unpacked(CHECKED, &[]);
    let store = sample.take(is(Op::StoreW));
    sample.add(sample.at(Op::Trap), store);
    sample.rejects("a trap can trap before a store has taken effect");
}

#[test]
fn a_trap_keeps_its_code_and_its_condition() {
    let sample = Sample::unpacked(CHECKED, &[]);
    let [mut renamed, mut inverted, mut lost] = [(); 3].map(|()| sample.clone());
    renamed.inst(Inst::is_trap).access.trap = Some(TrapCode::INTEGER_OVERFLOW);
    renamed.rejects("a trap has the wrong trap code");
    let trap = inverted.inst(Inst::is_trap);
    trap.guard = trap.guard.map(Guard::inverse);
    inverted.rejects("a trap has the wrong condition");
    lost.take(Inst::is_trap);
    lost.rejects("a load comes before the check for user1");
}

#[test]
fn a_load_shares_the_packet_of_its_check_only_under_the_opposite_guard() {
    let mut sample = Sample::unpacked(CHECKED, &[]);
    let (load, check) = (sample.take(is(Op::LoadW)), sample.at(Op::Trap));
    let mut guarded = sample.clone();
    let guard = guarded.inst(Inst::is_trap).guard.map(Guard::inverse);
    guarded.add(check, Inst { guard, ..load });
    guarded.accepts();
    sample.add(check, load);
    sample.rejects("a load can fault beside the check for user1");
}

#[test]
fn a_load_that_can_fault_stays_behind_its_branch() {
    let mut sample = Sample::unpacked(
        "function %f(i32, i32, i32) -> i32 {
         block0(v0: i32, v1: i32, v2: i32):
             brif v2, block1, block2
         block1:
             v3 = load.i32 aligned v2
             store notrap aligned v3, v1
             jump block2
         block2:
             return v0
         }",
        &[("enable_if_conversion", "false")],
    );
    let load = *sample.inst(is(Op::LoadW));
    let quiet = Inst::new(Op::LoadW, &[Reg::SCRATCH, load.uses()[0]], &[0]);
    sample.insert((0, 0), quiet);
    sample.rejects("a load has the wrong address, or is not due here");
}

#[test]
fn a_store_is_not_lost_before_an_endless_loop() {
    let mut sample = Sample::unpacked(
        "function %f(i32) {
         block0(v0: i32):
             store notrap aligned v0, v0
             jump block1
         block1:
             jump block1
         }",
        &[],
    );
    sample.take(is(Op::StoreW));
    sample.rejects("a store is never made");
}

#[test]
fn the_packets_do_not_loop_where_before_returns() {
    let mut sample = Sample::new("function %f() {\nblock0:\nreturn\n}", &[]);
    let entry = sample.after.entry();
    *sample.inst(is(Op::Jumpr)) = Inst::new(Op::Jump, &[], &[0]).linked(Link::Block(entry));
    sample.rejects("it loops where it should go on");
}

const CATCHING: &str = "function %f(i32) -> i32 tail {
        sig0 = (i32) -> i32 tail
        fn0 = colocated %g sig0
    block0(v0: i32):
        try_call fn0(v0), sig0, block1(ret0), [tag1: block2(exn0), tag2: block3]
    block1(v1: i32):
        return v1
    block2(v2: i32):
        v3 = bxor v2, v0
        return v3
    block3:
        return v0
    }";

#[test]
fn each_exception_goes_to_its_own_handler() {
    let mut sample = Sample::new(CATCHING, &[]);
    let (trace, _) = sample.at(Op::Call);
    let block = *sample.after.traces[trace].blocks.last().unwrap();
    sample.after.blocks[block].edges.swap(1, 2);
    sample.rejects("r0 has the wrong value");
}

#[test]
fn saved_registers_come_back() {
    let mut sample = Sample::new(CATCHING, &[]);
    let is_restore = |inst: &Inst| inst.kind() == Kind::Load && inst.access.area == Area::Saved;
    sample.take(|inst| is_restore(inst) && inst.defs() == [Reg::pair(20)]);
    sample.rejects("r20 has the wrong value");
}

#[test]
fn a_tail_function_pops_its_arguments() {
    let mut sample = Sample::new(
        "function %f(i64, i64, i64, i32) -> i32 tail {
         block0(v0: i64, v1: i64, v2: i64, v3: i32):
             return v3
         }",
        &[],
    );
    sample.take(moves_sp);
    sample.rejects("r29 is off by -8");
}

#[test]
fn each_case_of_a_table_keeps_its_entry() {
    let mut sample = Sample::new(
        "function %f(i32, i32, i32) -> i32 {
         block0(v0: i32, v1: i32, v2: i32):
             br_table v0, block1, [block2, block3, block1, block3, block2]
         block1:
             return v0
         block2:
             return v1
         block3:
             return v2
         }",
        &[],
    );
    sample.after.tables.values_mut().for_each(|entries| entries.swap(3, 4));
    sample.rejects("r0 has the wrong value");
}

#[test]
fn an_atomic_keeps_its_place_among_other_accesses() {
    let mut sample = Sample::unpacked(
        "function %f(i32, i32) -> i32 {
         block0(v0: i32, v1: i32):
             store notrap aligned v1, v0+4
             v2 = atomic_load.i32 notrap aligned v0
             return v2
         }",
        &[],
    );
    let store = sample.take(is(Op::StoreW));
    sample.insert(sample.at(Op::Jumpr), store);
    sample.rejects("passes an access that it may overlap");
}
