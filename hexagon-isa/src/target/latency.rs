//! How long results take.

use super::{Kind, Row};

impl Row {
    /// How many packets after this one `consumer` can read `result` as its operand `operand`
    /// without a stall. `None` stands for a guard or an operand that the syntax does not show.
    ///
    /// Results are ready at pipeline stage 3, 4 or 5, and operands are read at stage 1, 2 or 3.
    /// A thread issues a packet every second cycle.
    pub fn latency(&self, result: usize, consumer: &Row, operand: Option<usize>) -> u8 {
        if self.is_hvx() && self.regs.get(result).is_some_and(|field| field.class.bank().is_hvx()) {
            // HVX's results are ready at stage 9. Its multipliers, shifter and permuter read at 5, and all else at 7.
            let is_early = matches!(consumer.kind, Kind::Multiply | Kind::Slow)
                && operand.is_some_and(|n| consumer.regs[n].tied.is_none());
            return 1 + u8::from(is_early);
        }
        let ready = match self.kind {
            Kind::Float => 5,
            Kind::Load if result > 0 => 3,
            Kind::Load | Kind::Slow | Kind::Multiply => 4,
            _ => 3,
        };
        let read = match (consumer.kind, operand) {
            (Kind::Multiply, _) if consumer.is_hvx() => 2,
            (_, None) | (Kind::Alu | Kind::Slow | Kind::Jump, _) => 2,
            (Kind::Multiply | Kind::Float, Some(n)) if consumer.regs[n].tied.is_some() => 2,
            (Kind::Store | Kind::Memop, Some(n)) if consumer.stored_operand() == Some(n) => 3,
            _ => 1,
        };
        if ready - read > 2 { 2 } else { 1 }
    }
}
