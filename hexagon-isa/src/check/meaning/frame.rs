//! What the packets must do about the frame, which before takes for granted.
//!
//! Every place is an offset from the SP on entry, so those in the frame are negative.

use super::effects::{Action, Effect, Effects, Progress};
use super::state::{Position, Registers, State};
use super::terms::{Head, Terms, Value};
use crate::check::{Verdict, require};
use crate::mir::{Access, Area, Frame, Function, LimitStep, RECORD_BYTES};
use crate::target::{Op, Reg, Target};
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::ir::TrapCode;

pub(super) const RECORD: i32 = RECORD_BYTES as i32;
/// A loop of probes is followed for this many rounds at most: its first two, and its last.
const MAX_ROUNDS: u8 = 4;

/// How far a path has got with making the frame.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stage {
    is_limit_checked: bool,
    /// The lowest place that is known to be above the guard page.
    probed: i32,
    /// How often a loop of probes has started, and SP when it last did.
    rounds: (u8, i32),
    /// Whether SP has been at the bottom of the frame.
    is_made: bool,
}

pub(super) struct Layout {
    /// SP and FP once the frame is made.
    pub bottom: i32,
    pub fp: i32,
    spills: Range<i32>,
    /// Between the locals and the caller's arguments.
    saves: Range<i32>,
    has_slots: bool,
    /// Whether a trap handler may walk the frame records.
    is_walked: bool,
    /// The size of the guard page, if the frame must be probed.
    page: Option<i32>,
    /// The ways to say that the frame would pass the stack limit.
    overflows: Vec<Value>,
}

impl Layout {
    /// The layout of `frame`, which `before` has come to have, and the state on entry.
    pub fn enter(
        before: &Function,
        frame: &Frame,
        target: &Target,
        terms: &mut Terms,
    ) -> (Layout, State) {
        let (fp, size) = (-RECORD - frame.growth as i32, frame.size as i32);
        let bottom = if frame.keeps_record { fp - size } else { -size };
        let spills = before.insts().filter(|inst| inst.access.area == Area::Spill);
        let spills =
            spills.map(|i| bottom + i.imms[0]..bottom + i.imms[0] + i32::from(i.row().bytes));
        let page = 1 << target.flags().probestack_size_log2().clamp(3, 30);
        let is_probed =
            target.flags().enable_probestack() && size + frame.growth as i32 >= page / 2;
        let mut layout = Layout {
            bottom,
            fp,
            spills: spills.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(0..0),
            saves: bottom + before.frame.locals as i32..fp + RECORD,
            has_slots: !frame.slot_offsets.is_empty(),
            is_walked: before.frame.keeps_record,
            page: is_probed.then_some(page),
            overflows: Vec::new(),
        };
        let mut effects = Effects::default();
        if let Some(limit) = limit(&before.frame.limit, &mut effects, terms).filter(|_| bottom < 0)
        {
            layout.overflows = overflows(limit, bottom, terms);
        }
        let mut state = State {
            position: Position { block: before.entry(), index: 0 },
            idle_joins: 0,
            before: Registers::on_entry(target.isa_flags().has_hvx()),
            after: Registers::on_entry(target.isa_flags().has_hvx()),
            spills: Default::default(),
            saved: Default::default(),
            effects,
            stage: Stage {
                is_limit_checked: layout.overflows.is_empty(),
                probed: if is_probed { -RECORD } else { bottom },
                rounds: (0, 0),
                is_made: false,
            },
        };
        (state.before[Reg::SP], state.before[Reg::FP]) = (on_stack(bottom), on_stack(fp));
        (layout, state)
    }

    fn is_probing(&self, stage: &Stage) -> bool {
        stage.probed > self.bottom
    }

    /// Checks that the frame is known to fit, as it must be before anything shows.
    pub fn check_fit(&self, stage: &Stage) -> Verdict {
        require!(stage.is_limit_checked, "the stack limit has not been checked");
        require!(!self.is_probing(stage), "the frame has not been probed");
        Ok(())
    }

    /// Takes note of `effect` if it is the check of the limit or a probe, and says whether it is.
    pub fn absorbs(&self, effect: &Effect, stage: &mut Stage) -> bool {
        if effect.access.trap != Some(TrapCode::STACK_OVERFLOW) {
            return false;
        }
        if effect.action == Action::Trap && !stage.is_limit_checked {
            stage.is_limit_checked = self.overflows.contains(&effect.guard);
            return stage.is_limit_checked;
        }
        let reach = (stage.probed.saturating_sub(self.page.unwrap_or(0))).max(self.bottom);
        let place = effect.address.on_stack().filter(|place| (reach..stage.probed).contains(place));
        let is_store = effect.action == Action::Store && effect.guard == Value::ALWAYS;
        let place = place.filter(|_| is_store && stage.is_limit_checked);
        stage.probed = place.unwrap_or(stage.probed);
        place.is_some()
    }

    /// Whether `test` holds, if it is the one that ends a loop of probes: SP against r28.
    pub fn probe_test(&self, test: Value, state: &State, terms: &Terms) -> Option<bool> {
        self.page?;
        let (test, sense) = terms.positive(test);
        let (Head::Row { op: Op::CmpEq, .. }, &[a, b]) = terms.parts(test)? else { return None };
        let is_equal = a.on_stack()? == b.on_stack()?;
        [a, b].contains(&state.after[Reg::SCRATCH]).then_some(is_equal == sense)
    }

    /// Says whether the join that `state` has come to starts a loop of probes. Once a round has
    /// moved SP and probed there, the others are taken to do the same, and this skips to the last.
    pub fn starts_round(&self, state: &mut State) -> Result<bool, &'static str> {
        let stage = &mut state.stage;
        if !self.is_probing(stage) {
            return Ok(false);
        }
        let places = state.after[Reg::SP].on_stack().zip(state.after[Reg::SCRATCH].on_stack());
        let (count, previous) = stage.rounds;
        let (mut sp, end) = places.filter(|_| count < MAX_ROUNDS).ok_or("the probes never end")?;
        let (step, left) = (previous.wrapping_sub(sp), sp.wrapping_sub(end));
        if count == 2 && stage.probed == sp && step > 0 && left > 0 && left % step == 0 {
            sp = end + step;
            (stage.probed, state.after[Reg::SP]) = (sp, on_stack(sp));
        }
        stage.rounds = (count + 1, sp);
        Ok(true)
    }

    /// Checks an effect of a packet that takes the registers from `old` to those in `state`.
    pub fn check_effect(&self, effect: &Effect, old: &Registers, state: &State) -> Verdict {
        let (area, place) = (effect.access.area, effect.address.on_stack());
        // The packet that makes the frame may use it, and so may the one that frees it.
        let ends = [old[Reg::SP], state.after[Reg::SP]].map(Value::on_stack);
        let sp = ends[0].zip(ends[1]).map(|(a, b)| a.min(b)).ok_or("SP is not known")?;
        let may_be_in_frame = area.is_private()
            || self.has_slots && state.stage.is_made && area != Area::Constant && effect.bytes > 0;
        let lowest = match place {
            Some(place) => Some(place).filter(|place| (self.bottom..0).contains(place)),
            None => Some(self.bottom).filter(|_| may_be_in_frame),
        };
        require!(lowest.is_none_or(|place| place >= sp), "{} may be below SP", effect.name());

        let is_record = area == Area::Saved && place.is_some_and(|place| place >= -RECORD);
        let allowed = match area {
            Area::Spill => Some(&self.spills),
            Area::Saved if is_record => Some(&(-RECORD..0)),
            Area::Saved => Some(&self.saves),
            _ => None,
        };
        if let Some(allowed) = allowed {
            let is_inside = place.is_some_and(|place| allowed.contains(&place) && place % 4 == 0);
            require!(
                is_inside && effect.bytes == 4,
                "{} is outside its part of the frame",
                effect.name()
            );
        }
        if !(is_record && self.has_record()) && (lowest.is_some() || !effect.is_quiet()) {
            self.check_fit(&state.stage)?;
        }
        let can_be_walked = !self.is_walked || old[Reg::FP] == on_stack(self.fp);
        require!(
            effect.access.trap.is_none() || can_be_walked,
            "a trap would find no frame record"
        );
        Ok(())
    }

    fn has_record(&self) -> bool {
        self.bottom <= self.fp
    }

    /// Ends a packet.
    pub fn note_sp(&self, state: &mut State) {
        state.stage.is_made |= state.after[Reg::SP] == on_stack(self.bottom);
    }
}

pub(super) fn on_stack(place: i32) -> Value {
    Value::on_entry(Reg::SP).plus(place)
}

/// The stack limit, if there is one. The loads that find it are allowed by adding them to `effects`.
fn limit(steps: &[LimitStep], effects: &mut Effects, terms: &mut Terms) -> Option<Value> {
    steps.iter().fold(None, |limit, &step| match step {
        LimitStep::Start(Reg::FP) => Some(on_stack(-RECORD)),
        LimitStep::Start(reg) => Some(Value::on_entry(reg)),
        LimitStep::Add(number) => Some(limit?.plus(number)),
        LimitStep::Load(offset) => {
            let (address, access) = (limit?.plus(offset), Access::to(Area::Constant));
            let load = Effect::new(Action::Load, address, 4, Value::JUNK, Value::ALWAYS, access);
            Some(effects.owe(Effect { progress: Progress::Done, ..load }, terms))
        }
    })
}

/// The limit is above the bottom; or, lest that wrap, it is above the record or too near to it.
fn overflows(limit: Value, bottom: i32, terms: &mut Terms) -> Vec<Value> {
    let [directly, over] = [bottom, -RECORD]
        .map(|place| terms.apply(Head::of(Op::CmpGtu, 0), &[limit, on_stack(place)]));
    let room = terms.apply(Head::of(Op::Sub, 0), &[on_stack(-RECORD), limit]);
    let short = terms.apply(Head::of(Op::CmpLeuImm, -RECORD - bottom - 1), &[room]);
    [directly, terms.apply(Head::of(Op::POr, 0), &[over, short])].into()
}
