//! Compiles functions, changes their packets, and asks the checker.

mod faults;
mod freedoms;
mod random;

use super::meaning;
use crate::check::Verdict;
use crate::mir::{Env, Function, Inst, Packet, Placed, Scratch};
use crate::pipeline::run_passes;
use crate::select::{legalize, lower, optimize};
use crate::target::settings::Flags;
use crate::target::{Op, Target};
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{Context, ir};

/// A packet, by its trace and its index there.
type At = (usize, usize);

#[derive(Clone)]
struct Sample {
    before: Function,
    after: Function,
    target: Target,
}

fn parse(text: &str) -> ir::Function {
    cranelift_reader::parse_functions(text).unwrap().remove(0)
}

impl Sample {
    /// Compiles at `speed`, with `changes` to the settings. The checker must accept the result.
    fn new(text: &str, changes: &[(&str, &str)]) -> Sample {
        let (mut shared, mut own) = (settings::builder(), Flags::default());
        for (name, value) in
            [("opt_level", "speed"), ("enable_checkers", "true")].iter().chain(changes)
        {
            own.set(name, value).or_else(|_| shared.set(name, value)).unwrap();
        }
        let target = Target::new(settings::Flags::new(shared), own).unwrap();
        let mut context = Context::for_function(parse(text));
        optimize::run(&target, &mut context, &mut ()).unwrap();
        let clif = legalize::run(&context.func, &target).unwrap().unwrap_or(context.func);
        let mut after = lower::run(&clif, &target, None).unwrap();
        let mut env = Env { target: &target, observer: &mut (), scratch: &mut Scratch::default() };
        let before = run_passes(&mut after, &mut env).unwrap().unwrap();
        let sample = Sample { before, after, target };
        sample.accepts();
        sample
    }

    /// The same, with one instruction in each packet.
    fn unpacked(text: &str, changes: &[(&str, &str)]) -> Sample {
        Sample::new(text, &[changes, &[("enable_packetizer", "false")]].concat())
    }

    fn verdict(&self) -> Verdict {
        meaning(self.before.clone(), &self.after, &self.target)
    }

    #[track_caller]
    fn accepts(&self) {
        assert_eq!(self.verdict(), Ok(()), "{}\n{}", self.before, self.after);
    }

    #[track_caller]
    fn rejects(&self, reason: &str) {
        let why = self.verdict().err().unwrap_or_else(|| "no complaint".to_string());
        assert!(why.contains(reason), "{why}\n{}", self.after);
    }

    fn places(&self) -> Vec<At> {
        let traces = self.after.traces.iter().enumerate();
        traces.flat_map(|(t, trace)| (0..trace.packets.len()).map(move |p| (t, p))).collect()
    }

    fn packet(&mut self, (trace, index): At) -> &mut Packet {
        &mut self.after.traces[trace].packets[index]
    }

    /// The first packet that has such an instruction, and its index there.
    #[track_caller]
    fn find(&self, is_it: impl Fn(&Inst) -> bool) -> (At, usize) {
        let found = self.places().into_iter().find_map(|(t, p)| {
            let items = &self.after.traces[t].packets[p].items;
            Some(((t, p), items.iter().position(|item| is_it(&item.inst))?))
        });
        let text: String = self.after.to_string();
        found.unwrap_or_else(|| panic!("no such instruction in\n{text}"))
    }

    #[track_caller]
    fn at(&self, op: Op) -> At {
        self.find(|inst| inst.op == op).0
    }

    #[track_caller]
    fn inst(&mut self, is_it: impl Fn(&Inst) -> bool) -> &mut Inst {
        let (at, index) = self.find(is_it);
        &mut self.packet(at).items[index].inst
    }

    /// Takes an instruction out, and leaves its packet in place.
    #[track_caller]
    fn take(&mut self, is_it: impl Fn(&Inst) -> bool) -> Inst {
        let (at, index) = self.find(is_it);
        self.packet(at).items.remove(index).inst
    }

    /// Gives `inst` a packet of its own, which comes to be `at`.
    fn insert(&mut self, (trace, index): At, inst: Inst) {
        let items = [Placed::new(inst, 0)].into_iter().collect();
        let packet = Packet { items, ends_loop: None, duplex: None, offset: 0, size: 0 };
        self.after.traces[trace].packets.insert(index, packet);
    }

    fn add(&mut self, at: At, inst: Inst) {
        self.packet(at).items.push(Placed::new(inst, 0));
    }
}

fn next((trace, index): At) -> At {
    (trace, index + 1)
}

fn is(op: Op) -> impl Fn(&Inst) -> bool {
    move |inst| inst.op == op
}
