//! Finds what a loop would gain if its extents were apart, and which of them must be tested.

use crate::analysis::dependence::{Extents, Span, Streams};
use crate::analysis::{Affine, CountedLoop, Defs, Induction, KnownBits, Linear, Loops};
use crate::mir::{Block, Function, Inst};
use crate::opt::modulo;
use crate::target::{AddressMode, Kind, Op};
use alloc::vec::Vec;

const MAX_TESTS: usize = 8;
/// A loop is copied if it gains on one load for each so many instructions.
const LENGTH_FOR_GAIN: usize = 12;

/// An access of the loop.
pub(super) struct Site {
    pub block: Block,
    pub index: usize,
    pub inst: Inst,
    pub span: Option<Span>,
    /// A load that the tests keep clear of every store that has a span, or such a store.
    pub is_promised: bool,
}

impl Site {
    fn is_store(&self) -> bool {
        self.inst.kind().is_store()
    }

    /// Whether a register can stand in for it.
    fn is_simple(&self) -> bool {
        let Inst { op, guard, access, .. } = self.inst;
        let is_whole = self.inst.kind() == Kind::Load
            || self.inst.stored().is_some_and(|value| value.is_virtual())
                && op.with_mode(AddressMode::Offset) != Some(Op::StoreHi);
        is_whole && guard.is_none() && access.trap.is_none() && !access.unaligned
    }
}

/// Bytes at a fixed address that a register holds throughout the loop.
pub(super) struct Cell {
    pub span: Span,
    /// Whether the loop stores to it, and whether that can wait until the loop is done.
    pub is_updated: bool,
    pub is_stored_late: bool,
}

pub(super) struct Survey {
    pub sites: Vec<Site>,
    pub extents: Extents,
    pub cells: Vec<Cell>,
    /// The pairs of extents that must be apart.
    pub tests: Vec<[usize; 2]>,
    /// What the tests need to have been loaded.
    pub setup: Vec<Inst>,
}

impl Survey {
    /// `None` if there is too little to gain. `room` is the words that cells may take.
    pub fn new(
        func: &mut Function,
        defs: &Defs,
        loops: &Loops,
        known: &KnownBits,
        this: &CountedLoop,
        room: usize,
    ) -> Option<Survey> {
        let mut induction = Induction::new(func, defs, loops, this.index)?;
        let body = &func.blocks[this.header].insts;
        let is_pipelined = this.blocks.len() == 1
            && body.len() <= modulo::MAX_BODY
            && !Streams::new(&induction, body).has_unknown_conflicts();
        let mut survey = Survey::of_accesses(func, this, &induction, known);
        if survey.sites.iter().any(|site| site.span.is_none()) {
            survey = survey.through_pointers(func, this, &mut induction, known).unwrap_or(survey);
        }
        for index in 0..survey.sites.len() {
            let site = &survey.sites[index];
            survey.sites[index].is_promised = site.span.is_some()
                && (site.is_store()
                    || site.inst.access.trap.is_none() && survey.rivals(site).next().is_none());
        }
        survey.find_cells(func, loops, this, room);
        survey.find_tests();
        let length: usize = this.blocks.iter().map(|&block| func.blocks[block].insts.len()).sum();
        let gains = survey.sites.iter().enumerate().filter(|&(index, site)| {
            let is_held_up = |store: &Site| {
                store.is_store() && store.is_promised && survey.is_tested(store, site)
            };
            let earlier = if this.blocks.len() == 1 && length <= modulo::MAX_BODY {
                &survey.sites[..]
            } else {
                &survey.sites[..index]
            };
            !site.is_store()
                && (survey.cell_of(site).is_some()
                    || !is_pipelined
                        && site.is_promised
                        && earlier
                            .iter()
                            .any(|store| store.block == site.block && is_held_up(store)))
        });
        let is_worthwhile = gains.count() * LENGTH_FOR_GAIN >= length;
        (is_worthwhile && survey.tests.len() <= MAX_TESTS).then_some(survey)
    }

    fn of_accesses(
        func: &Function,
        this: &CountedLoop,
        induction: &Induction,
        known: &KnownBits,
    ) -> Survey {
        let (mut extents, mut sites) = (Extents::default(), Vec::new());
        for &block in &this.blocks {
            for (index, &inst) in func.blocks[block].insts.iter().enumerate() {
                if inst.accesses_memory() && !inst.is_trap() {
                    let span = extents.add(induction, known, &inst);
                    sites.push(Site { block, index, inst, span, is_promised: false });
                }
            }
        }
        Survey { sites, extents, cells: Vec::new(), tests: Vec::new(), setup: Vec::new() }
    }

    /// Another survey, which takes the words that the header reads at fixed addresses never to
    /// change. That is so if every store then has a span, and the tests hold.
    fn through_pointers(
        &self,
        func: &mut Function,
        this: &CountedLoop,
        induction: &mut Induction,
        known: &KnownBits,
    ) -> Option<Survey> {
        let (mut setup, mut assumed) = (Vec::new(), Vec::new());
        let is_checked = |site: &Site| site.inst.access.trap.is_some();
        let has_traps = func.blocks[this.header].insts.iter().any(Inst::is_trap);
        let header = self
            .sites
            .iter()
            .take_while(|site| site.block == this.header && !is_checked(site) && !has_traps);
        for (index, site) in header.enumerate() {
            if let Some(span) = site.span.filter(|&span| self.extents.is_fixed(span))
                && site.inst.op.with_mode(AddressMode::Offset) == Some(Op::LoadW)
                && site.is_simple()
                && self.rivals(site).next().is_none()
            {
                let start = Linear::reg(self.load(func, &mut setup, site, span));
                induction.assume(site.inst.def(), Affine { start, step: Linear::number(0) });
                assumed.push(index);
            }
        }
        let survey = Survey { setup, ..Survey::of_accesses(func, this, induction, known) };
        let is_steady = |&index: &usize| {
            let site = &survey.sites[index];
            survey.rivals(site).chain(survey.unplaced_stores(site)).next().is_none()
        };
        assumed.iter().all(is_steady).then_some(survey)
    }

    /// Appends a load like that of `site`, which is fixed at `span`, and returns its result.
    pub fn load(
        &self,
        func: &mut Function,
        out: &mut Vec<Inst>,
        site: &Site,
        span: Span,
    ) -> crate::target::Reg {
        let base = self.extents.0[span.extent].start.build(func, out);
        let op = site.inst.op.with_mode(AddressMode::Offset).expect("every load has this form");
        let load = func.new_inst(op, &[base], &[span.low]);
        out.push(load.accessing(site.inst.access).at(site.inst.loc));
        load.def()
    }

    /// The accesses that conflict with `site` unless their addresses differ.
    fn conflicting<'a>(&'a self, site: &'a Site) -> impl Iterator<Item = &'a Site> {
        self.sites.iter().filter(|other| {
            (site.is_store() || other.is_store())
                && other.inst.access.area.may_overlap(site.inst.access.area)
        })
    }

    /// Those of them in its own extent that may meet it, which no test can help.
    fn rivals<'a>(&'a self, site: &'a Site) -> impl Iterator<Item = &'a Site> {
        self.conflicting(site).filter(|other| {
            let both = site.span.zip(other.span);
            both.is_some_and(|(a, b)| a.extent == b.extent && self.extents.may_meet(a, b))
        })
    }

    fn unplaced_stores<'a>(&'a self, site: &'a Site) -> impl Iterator<Item = &'a Site> {
        self.conflicting(site).filter(|other| other.span.is_none() && other.is_store())
    }

    /// Whether it takes a test to keep two accesses apart.
    fn is_tested(&self, a: &Site, b: &Site) -> bool {
        a.span.zip(b.span).is_some_and(|(a, b)| a.extent != b.extent)
            && a.inst.access.area.may_overlap(b.inst.access.area)
    }

    pub fn cell_of(&self, site: &Site) -> Option<usize> {
        self.cells.iter().position(|cell| Some(cell.span) == site.span)
    }

    /// A cell must be read in the header, so that reading it before the loop cannot fault.
    fn find_cells(&mut self, func: &Function, loops: &Loops, this: &CountedLoop, room: usize) {
        let insts = || this.blocks.iter().flat_map(|&block| &func.blocks[block].insts);
        if insts().any(|inst| inst.access.trap.is_some()) {
            return;
        }
        let is_straight = this.blocks.len() == 1 && !this.has_side_exits(func, loops);
        for site in self.sites.iter().filter(|site| site.block == this.header && !site.is_store()) {
            let Some(span) = site.span.filter(|&span| self.extents.is_fixed(span)) else {
                continue;
            };
            let touching = || {
                let meets = |other: &Span| {
                    other.extent == span.extent && self.extents.may_meet(span, *other)
                };
                self.sites.iter().filter(move |other| other.span.as_ref().is_some_and(meets))
            };
            let is_alike = |other: &Site| {
                other.span == site.span
                    && other.is_simple()
                    && other.inst.access.area == site.inst.access.area
            };
            let is_updated = touching().any(Site::is_store);
            if self.cell_of(site).is_none()
                && touching().all(is_alike)
                && self.unplaced_stores(site).next().is_none()
                && (is_straight || !is_updated)
            {
                // Every other load must be known to miss it.
                let is_stored_late = is_updated && self.sites.iter().all(|it| it.span.is_some());
                self.cells.push(Cell { span, is_updated, is_stored_late });
            }
        }
        // To keep only some would starve a long body of registers, for little gain.
        let words =
            self.cells.iter().map(|cell| 1 + usize::from(cell.span.high - cell.span.low > 4));
        if words.sum::<usize>() > room {
            self.cells.clear();
        }
    }

    fn find_tests(&mut self) {
        let mut tests = Vec::new();
        for site in &self.sites {
            let is_relied_on = match self.cell_of(site) {
                Some(cell) => !site.is_store() || self.cells[cell].is_stored_late,
                None => site.is_promised && !site.is_store(),
            };
            for other in self.conflicting(site).filter(|_| is_relied_on) {
                if let Some((a, b)) =
                    site.span.zip(other.span).filter(|(a, b)| a.extent != b.extent)
                {
                    tests.push([a.extent.min(b.extent), a.extent.max(b.extent)]);
                }
            }
        }
        tests.sort_unstable();
        tests.dedup();
        self.tests = tests;
    }
}
