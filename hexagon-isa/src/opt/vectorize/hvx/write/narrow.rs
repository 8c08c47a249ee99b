//! Shifts, minima and maxima: the operations that can round, saturate and narrow on the way.

use super::{Form, Writer, by_lane};
use crate::opt::vectorize::hvx::graph::{Kind, Node};
use crate::opt::vectorize::plan::Lane;
use crate::target::Operator::{self, *};
use crate::target::{Op, Reg};

pub(super) fn extreme_row(operator: Operator, lane: Lane) -> Op {
    by_lane(
        lane,
        match operator {
            Smin => [Op::HvxMinUb, Op::HvxMinB, Op::HvxMinUh, Op::HvxMinH, Op::HvxMinW],
            _ => [Op::HvxMaxUb, Op::HvxMaxB, Op::HvxMaxUh, Op::HvxMaxH, Op::HvxMaxW],
        },
    )
}

impl Writer<'_> {
    pub(super) fn shift(&mut self, node: Node, bits: u32, part: usize) -> Option<Reg> {
        let Kind::Binary(operator, value, count) = self.graph[node].kind else { return None };
        if let Some(count) = self.graph.as_number(count).filter(|_| operator != Shl) {
            return self.shift_by_number(node, value, count as u32, bits, part);
        }
        let lane = self.lane_of_width(bits, &[value]);
        if bits == 8 || !self.graph.is_within(count, (0, bits as i32 - 1)) {
            return None;
        }
        let [by_word, by_lanes] = match (operator, lane, bits) {
            (Shl, _, 16) => [Op::HvxAslHBy, Op::HvxAslH],
            (Shl, ..) => [Op::HvxAslWBy, Op::HvxAslW],
            (Sar, Some(Lane::U16), _) => [Op::HvxLsrUhBy, Op::HvxLsrH],
            (Sar, Some(Lane::S16), _) => [Op::HvxAsrHBy, Op::HvxAsrH],
            (Sar, _, 32) => [Op::HvxAsrWBy, Op::HvxAsrW],
            (_, _, 32) => [Op::HvxLsrUwBy, Op::HvxLsrW],
            _ => return None,
        };
        Some(match self.graph.is_uniform(count) {
            true => {
                let uses = [self.low(value, bits, part), self.word(count)];
                self.emit(by_word, &uses)
            }
            false => self.apply(by_lanes, [value, count], bits, part),
        })
    }

    /// For `node`, which shifts `value` to the right.
    fn shift_by_number(
        &mut self,
        node: Node,
        value: Node,
        count: u32,
        bits: u32,
        part: usize,
    ) -> Option<Reg> {
        let is_signed = self.graph.operands(node, Sar).is_some();
        let row = match self.lane_of_width(bits, &[value]) {
            // Only in words do the zeros that come in differ from copies of the sign.
            _ if !is_signed && bits + count > 32 => (bits == 32).then_some(Op::HvxLsrUwBy),
            Some(Lane::S8) | None => None,
            Some(lane) => Some(by_lane(
                lane,
                [Op::HvxLsrUbBy, Op::Removed, Op::HvxLsrUhBy, Op::HvxAsrHBy, Op::HvxAsrWBy],
            )),
        };
        if let Some(row) = row {
            let value = self.low(value, bits, part);
            return Some(self.emit_by(row, &[value], count.min(bits - 1) as i32));
        }
        let exact = self.lane_of_width(bits, &[node]);
        let special = exact.and_then(|lane| {
            self.average(node, lane, part).or_else(|| self.narrowing_shift(node, lane, part))
        });
        if special.is_some() || count > bits {
            return special;
        }
        let wide = self.wider_parts(bits, part).map(|part| self.low(value, 2 * bits, part));
        Some(match (bits, count) {
            (8, 8) => self.emit(Op::HvxHighsB, &wide),
            (16, 16) => self.emit(Op::HvxHighsH, &wide),
            (16, _) => self.emit_by(Op::HvxNarrowW, &wide, count as i32),
            _ => {
                let shifted = wide.map(|half| self.emit_by(Op::HvxLsrUhBy, &[half], count as i32));
                self.emit(Op::HvxLowsB, &shifted)
            }
        })
    }

    /// For an arithmetic shift by a number: what it shifts, less a constant that rounds it; by how
    /// much; and whether there was such a constant.
    fn rounded_shift(&self, node: Node) -> Option<(Node, i32, bool)> {
        let (value, count) = self.graph.with_number(node, Sar)?;
        let rounds = |&(plain, half): &(Node, i32)| {
            half == 1 << (count - 1) && self.graph[plain].range.1.checked_add(half).is_some()
        };
        let plain = self.graph.with_number(value, Add).filter(rounds).map(|sum| sum.0);
        Some((plain.unwrap_or(value), count, plain.is_some()))
    }

    fn average(&mut self, node: Node, lane: Lane, part: usize) -> Option<Reg> {
        let (sum, 1, rounds) = self.rounded_shift(node)? else { return None };
        let (a, b) = self.graph.operands(sum, Add)?;
        let rows = match self.lane_of_width(lane.bits, &[a, b])? {
            Lane::U8 => [Op::HvxAvgUb, Op::HvxAvgRoundUb],
            Lane::U16 => [Op::HvxAvgUh, Op::HvxAvgRoundUh],
            Lane::S16 => [Op::HvxAvgH, Op::HvxAvgRoundH],
            _ => return None,
        };
        Some(self.apply(rows[usize::from(rounds)], [a, b], lane.bits, part))
    }

    /// A shift of lanes twice as wide as `lane`, saturated to it.
    fn narrowing_shift(&mut self, node: Node, lane: Lane, part: usize) -> Option<Reg> {
        let (value, count, rounds) = self.rounded_shift(node)?;
        if lane.bits == 32
            || count as u32 >= lane.bits
            || !self.graph.fits(value, Lane { bits: 2 * lane.bits, signed: true })
        {
            return None;
        }
        if let (Lane::S16, 15, true, Some((a, b))) =
            (lane, count, rounds, self.graph.operands(value, Mul))
            && [a, b].iter().all(|&factor| self.graph.fits(factor, lane))
        {
            return Some(self.apply(Op::HvxMpyQ15, [a, b], lane.bits, part));
        }
        let wide =
            self.wider_parts(lane.bits, part).map(|part| self.low(value, 2 * lane.bits, part));
        Some(self.emit_by(narrowing_row(lane, rounds), &wide, count))
    }

    pub(super) fn extreme(&mut self, node: Node, bits: u32, part: usize) -> Option<Reg> {
        let Kind::Binary(operator, a, b) = self.graph[node].kind else { return None };
        let lane =
            self.lane_of_width(bits, &[a, b]).or_else(|| self.lane_of_width(bits, &[node]))?;
        Some(self.saturated_extreme(operator, [a, b], lane, part))
    }

    /// Saturation keeps order, so it can be done to the operands.
    fn saturated_extreme(
        &mut self,
        operator: Operator,
        [a, b]: [Node; 2],
        lane: Lane,
        part: usize,
    ) -> Reg {
        let ((least, most), limit) = (lane.range(), self.graph[b].range);
        let first = self.saturated(a, lane, part);
        if if operator == Smin { limit.0 >= most } else { limit.1 <= least } {
            return first;
        }
        let second = self.saturated(b, lane, part);
        self.emit(extreme_row(operator, lane), &[first, second])
    }

    fn saturated(&mut self, node: Node, lane: Lane, part: usize) -> Reg {
        if self.graph.fits(node, lane) {
            return self.low(node, lane.bits, part);
        }
        self.once(node, Form::Saturated(lane, part), |this| {
            let (least, most) = lane.range();
            match (this.graph[node].kind, this.lane_of_width(lane.bits, &[node])) {
                _ if this.graph.is_uniform(node) => {
                    let raised = this.graph.with(Smax, node, least);
                    let held = this.graph.with(Smin, raised, most);
                    this.low(held, lane.bits, part)
                }
                (Kind::Binary(operator @ (Smin | Smax), a, b), _) => {
                    this.saturated_extreme(operator, [a, b], lane, part)
                }
                (Kind::Binary(operator @ (Add | Sub), a, b), _)
                    if this.graph.fits(a, lane) && this.graph.fits(b, lane) =>
                {
                    let rows = match operator {
                        Add => [
                            Op::HvxAddSatUb,
                            Op::HvxAddSatB,
                            Op::HvxAddSatUh,
                            Op::HvxAddSatH,
                            Op::HvxAddSatW,
                        ],
                        _ => [
                            Op::HvxSubSatUb,
                            Op::HvxSubSatB,
                            Op::HvxSubSatUh,
                            Op::HvxSubSatH,
                            Op::HvxSubSatW,
                        ],
                    };
                    this.apply(by_lane(lane, rows), [a, b], lane.bits, part)
                }
                // It has the width already, but the other sign.
                (_, Some(own)) => {
                    let (operator, limit) = if own.signed { (Smax, least) } else { (Smin, most) };
                    let limit = this.graph.number(limit);
                    this.apply(extreme_row(operator, own), [node, limit], lane.bits, part)
                }
                _ => this
                    .narrowing_shift(node, lane, part)
                    .unwrap_or_else(|| this.saturated_from_wider(node, lane, part)),
            }
        })
    }

    fn saturated_from_wider(&mut self, node: Node, lane: Lane, part: usize) -> Reg {
        let wider = Lane { bits: 2 * lane.bits, signed: true };
        let wide = self.wider_parts(lane.bits, part).map(|part| self.saturated(node, wider, part));
        match lane {
            Lane::U8 => self.emit(Op::HvxSatUb, &wide),
            Lane::S16 => self.emit(Op::HvxSatH, &wide),
            _ => self.emit_by(narrowing_row(lane, false), &wide, 0),
        }
    }
}

fn narrowing_row(lane: Lane, rounds: bool) -> Op {
    let rows = match lane {
        Lane::U8 => [Op::HvxNarrowSatUb, Op::HvxNarrowRoundSatUb],
        Lane::S8 => [Op::HvxNarrowSatB, Op::HvxNarrowRoundSatB],
        Lane::U16 => [Op::HvxNarrowSatUh, Op::HvxNarrowRoundSatUh],
        _ => [Op::HvxNarrowSatH, Op::HvxNarrowRoundSatH],
    };
    rows[usize::from(rounds)]
}
