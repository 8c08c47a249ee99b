//! Says what code would cost, were there registers enough.

use crate::mir::{Function, Inst};
use crate::schedule::{Exits, Motion, Policy, Scheduler};
use crate::target::Op;

#[derive(Default)]
pub(crate) struct Estimator(Scheduler);

struct Unlimited<'a>(&'a [Inst]);

impl Policy for Unlimited<'_> {
    fn allows_new_value_jump(&self, node: usize) -> bool {
        let pred = self.0[node].guard.map(|guard| guard.pred);
        self.0.iter().filter(|inst| inst.guard.map(|guard| guard.pred) == pred).count() == 1
    }

    fn splits_muxes(&self) -> bool {
        self.0.iter().any(|inst| inst.op == Op::Jump)
    }
}

impl Estimator {
    /// `insts` may hold jumps, which nothing is taken to sink past.
    pub fn packets_and_cycles(&mut self, func: &Function, insts: &[Inst]) -> (usize, usize) {
        let exits = Exits { allows: &|_, _, motion| motion == Motion::Rise, predicate: true };
        self.0.dag.build(func, insts, Some(&exits), |_| None);
        let mut packets = 0;
        self.0.run(insts, &mut Unlimited(insts), |_| packets += 1);
        (packets, self.0.cycle as usize)
    }

    /// What the last estimate found.
    pub fn scheduler(&self) -> &Scheduler {
        &self.0
    }
}
