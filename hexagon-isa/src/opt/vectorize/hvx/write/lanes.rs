//! Nodes in vectors. Each is computed in the narrowest lanes that its range and its user allow.

use super::{Form, Slot, Writer, by_lane, by_width};
use crate::opt::vectorize::hvx::graph::{Kind, Node};
use crate::opt::vectorize::plan::Lane;
use crate::target::Operator::{self, *};
use crate::target::{Op, Reg, VECTOR_BYTES};

impl Writer<'_> {
    /// The narrowest lane that can be had and holds every value of all of `nodes`.
    pub(super) fn lane(&self, nodes: &[Node]) -> Lane {
        let holds = |&lane: &Lane| {
            lane.bits >= self.narrowest && nodes.iter().all(|&node| self.graph.fits(node, lane))
        };
        Lane::NARROW.into_iter().find(holds).unwrap_or(Lane::WORD)
    }

    /// A lane of just this width that holds them, if there is one.
    pub(super) fn lane_of_width(&self, bits: u32, nodes: &[Node]) -> Option<Lane> {
        let lanes = Lane::NARROW.into_iter().chain([Lane::WORD]);
        lanes
            .filter(|lane| lane.bits == bits)
            .find(|&lane| nodes.iter().all(|&node| self.graph.fits(node, lane)))
    }

    /// A part of the low `bits` of `node`.
    pub(super) fn low(&mut self, node: Node, bits: u32, part: usize) -> Reg {
        self.once(node, Form::Lanes(bits, part), |this| {
            let lane = this.lane(&[node]);
            if this.graph.is_uniform(node) {
                let word = this.word(node);
                this.splat(word, bits)
            } else if lane.bits < bits {
                let half = Lane { bits: bits / 2, ..lane };
                let narrow = this.low(node, half.bits, part % this.parts(half.bits));
                let rows = [Op::HvxWideUb, Op::HvxWideB, Op::HvxWideUh, Op::HvxWideH, Op::Removed];
                let pair = this.emit(by_lane(half, rows), &[narrow]);
                this.half_of(pair, bits, part)
            } else {
                this.compute(node, bits, part)
            }
        })
    }

    pub(super) fn splat(&mut self, word: Reg, bits: u32) -> Reg {
        self.emit(by_width(bits, [Op::HvxSplatB, Op::HvxSplatH, Op::HvxSplatW]), &[word])
    }

    pub(super) fn all(&mut self, number: i32) -> Reg {
        self.emit_by(Op::HvxSplatW, &[], number)
    }

    /// The given part, from the pair that widening to `bits` made.
    pub(super) fn half_of(&self, pair: Reg, bits: u32, part: usize) -> Reg {
        if part < self.parts(bits / 2) { pair.low() } else { pair.high() }
    }

    /// The two parts at twice the width that narrow into `part`: the odd lanes, and then the even.
    pub(super) fn wider_parts(&self, bits: u32, part: usize) -> [usize; 2] {
        [part + self.parts(bits), part]
    }

    /// An operation on the low `bits` of some nodes.
    pub(super) fn apply<const N: usize>(
        &mut self,
        op: Op,
        nodes: [Node; N],
        bits: u32,
        part: usize,
    ) -> Reg {
        let uses = nodes.map(|node| self.low(node, bits, part));
        self.emit(op, &uses)
    }

    /// Does the operation of `node` at this width, or else at a greater one.
    fn compute(&mut self, node: Node, bits: u32, part: usize) -> Reg {
        self.compute_at(node, bits, part).unwrap_or_else(|| {
            assert!(bits < 32, "every node can be computed in words");
            let is_own_width = self.lane(&[node]).bits >= 2 * bits;
            let wide = self.wider_parts(bits, part).map(|part| match is_own_width {
                true => self.low(node, 2 * bits, part),
                false => self.compute(node, 2 * bits, part),
            });
            self.emit(if bits == 8 { Op::HvxLowsB } else { Op::HvxLowsH }, &wide)
        })
    }

    fn compute_at(&mut self, node: Node, bits: u32, part: usize) -> Option<Reg> {
        let is_own_width = self.lane(&[node]).bits == bits;
        match self.graph[node].kind {
            _ if self.graph[node].is_condition => {
                let arms = [1, 0].map(|number| self.graph.number(number));
                self.choose(node, arms, bits, part)
            }
            Kind::Select(condition, a, b) => self.choose(condition, [a, b], bits, part),
            Kind::Iteration => Some(self.iterations(bits, part)),
            Kind::Load(..) => is_own_width.then(|| self.loaded(node, part)),
            Kind::Carried(_) | Kind::After(_) => {
                is_own_width.then(|| self.delayed(node, bits, part))
            }
            Kind::Abs(a) => self.magnitude(a, bits, part),
            Kind::Ones(a) => (bits > 8).then(|| self.apply(Op::HvxPopcountH, [a], bits, part)),
            Kind::Binary(Add | Sub | Mul, ..) => self.sum(node, bits, part),
            Kind::Binary(Sar | Shr | Shl, ..) => self.shift(node, bits, part),
            Kind::Binary(Smin | Smax, ..) => self.extreme(node, bits, part),
            Kind::Binary(operator, a, b) => self.plain(operator, [a, b], bits, part),
            kind => unreachable!("{kind:?} is uniform"),
        }
    }

    fn plain(
        &mut self,
        operator: Operator,
        [a, b]: [Node; 2],
        bits: u32,
        part: usize,
    ) -> Option<Reg> {
        let op = match (operator, self.graph.as_number(b)) {
            (And, Some(mask)) if mask.trailing_ones() >= bits => {
                return Some(self.low(a, bits, part));
            }
            (Sext, Some(kept)) if kept as u32 >= bits => return Some(self.low(a, bits, part)),
            (Sext, Some(kept)) if bits > 8 => {
                let shifts = [[Op::HvxAslHBy, Op::HvxAsrHBy], [Op::HvxAslWBy, Op::HvxAsrWBy]];
                let start = self.low(a, bits, part);
                let shift = |value, op| self.emit_by(op, &[value], bits as i32 - kept);
                return Some(shifts[usize::from(bits == 32)].into_iter().fold(start, shift));
            }
            (And, _) => Op::HvxAnd,
            (Or, _) => Op::HvxOr,
            (Xor, _) => Op::HvxXor,
            _ if bits < 32 => return None,
            (AddSat, _) => Op::HvxAddSatW,
            (SubSat, _) => Op::HvxSubSatW,
            (MulHigh, _) => return Some(self.double_product([a, b], part).high()),
            (Umin | Umax, _) => {
                let [a, b] = [a, b].map(|operand| self.low(operand, bits, part));
                let is_greater = self.emit(Op::HvxGtUw, &[a, b]);
                let arms = if operator == Umax { [a, b] } else { [b, a] };
                return Some(self.emit(Op::HvxMux, &[is_greater, arms[0], arms[1]]));
            }
            _ => unreachable!("no node is made by {operator:?}"),
        };
        Some(self.apply(op, [a, b], bits, part))
    }

    fn magnitude(&mut self, a: Node, bits: u32, part: usize) -> Option<Reg> {
        if let Some((x, y)) = self.graph.operands(a, Sub) {
            let rows = [
                (Lane::U8, Op::HvxDistanceUb),
                (Lane::U16, Op::HvxDistanceUh),
                (Lane::S16, Op::HvxDistanceH),
            ];
            let lane = self.lane_of_width(bits, &[x, y]);
            if let Some((_, op)) = rows.into_iter().find(|row| Some(row.0) == lane) {
                return Some(self.apply(op, [x, y], bits, part));
            }
        }
        let op = by_width(bits, [Op::HvxAbsB, Op::HvxAbsH, Op::HvxAbsW]);
        self.graph.fits(a, Lane { bits, signed: true }).then(|| self.apply(op, [a], bits, part))
    }

    /// The numbers of the iterations.
    fn iterations(&mut self, bits: u32, part: usize) -> Reg {
        let (bytes, parts) = (bits as usize / 8, self.parts(bits));
        let lanes = (0..VECTOR_BYTES as usize / bytes).map(|lane| (part + parts * lane) as u32);
        let within =
            self.constant(lanes.flat_map(|it| it.to_le_bytes().into_iter().take(bytes)).collect());
        let first = self.splat(self.state[&Slot::Iteration], bits);
        self.emit(by_width(bits, [Op::HvxAddB, Op::HvxAddH, Op::HvxAddW]), &[first, within])
    }

    /// For a carried value that is another of the iteration before. The rest are defined by their loops.
    fn delayed(&mut self, node: Node, bits: u32, part: usize) -> Reg {
        let carried = &self.analysis.body.carried;
        let index = carried.iter().position(|it| it.node == node).expect("it is a delay");
        let (from, lanes) = self.earlier(bits, part, 1);
        let now = self.low(carried[index].next, bits, from);
        self.slide(now, self.state[&Slot::Carried(index, from)], lanes * bits as i32 / 8)
    }

    /// Which part has the iterations that are `delay` before those of `part`, and how many lanes earlier.
    pub(super) fn earlier(&self, bits: u32, part: usize, delay: usize) -> (usize, i32) {
        let (parts, wanted) = (self.parts(bits) as i32, part as i32 - delay as i32);
        (wanted.rem_euclid(parts) as usize, -wanted.div_euclid(parts))
    }

    /// `now`, moved up by some bytes, after the last of `before`.
    pub(super) fn slide(&mut self, now: Reg, before: Reg, bytes: i32) -> Reg {
        match bytes {
            0 => now,
            1..8 => self.emit_imm(Op::HvxAlignLeftNear, &[now, before], bytes),
            _ => self.emit_by(Op::HvxAlignLeft, &[now, before], bytes),
        }
    }
}
