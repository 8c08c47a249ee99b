//! An instruction of the machine IR.

use super::{Block, CallId, HardwareLoop, Symbol, Table};
use crate::target::{AddressMode, Class, Demand, Expr, Kind, MAX_REGS, Op, Reg, Row};
use core::num::{NonZeroU8, NonZeroU16};
use cranelift_codegen::ir::{SourceLoc, TrapCode};

/// The condition under which an instruction runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Guard {
    pub pred: Reg,
    pub negated: bool,
}

impl Guard {
    pub fn when(pred: Reg, value: bool) -> Guard {
        Guard { pred, negated: !value }
    }

    pub fn inverse(self) -> Guard {
        Guard { negated: !self.negated, ..self }
    }
}

/// An input that may be in a register or an immediate.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Operand {
    Reg(Reg),
    Number(i32),
}

impl Operand {
    pub fn transfer(self, result: Reg) -> Inst {
        match self {
            Operand::Reg(reg) => Inst::copy(result, reg),
            Operand::Number(number) => Inst::new(Op::Set, &[result], &[number]),
        }
    }
}

/// How an instruction refers to a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reference {
    /// Its address; or, in a branch or an add to the PC, its distance.
    Direct,
    /// The same in a branch, with a range of 32 bits.
    Far,
    Plt,
    Got,
    TlsGot,
    TlsPlt,
    TlsFarPlt,
    TlsInitialExec,
    TlsLocalExec,
}

impl Reference {
    /// Whether a branch that refers this way has an extender.
    pub fn is_far(self) -> bool {
        matches!(self, Reference::Far | Reference::TlsFarPlt)
    }
}

/// What an instruction refers to besides registers. The address of a block, symbol or table is
/// added to the extendable immediate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Link {
    None,
    Block(Block),
    Symbol(Symbol, Reference),
    /// The start of a hardware loop.
    Loop(HardwareLoop),
    Table(Table),
    Call(CallId),
}

/// The memory that an access can touch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Area {
    #[default]
    Any,
    /// One of CLIF's alias regions.
    Region(u16),
    /// A stack slot whose address no other access can have.
    Slot(u16),
    /// The values that `park` keeps in the frame.
    Parked,
    Spill,
    /// The frame record and the callee-saved registers.
    Saved,
    /// Memory that nothing writes.
    Constant,
}

impl Area {
    pub fn may_overlap(self, other: Area) -> bool {
        match (self, other) {
            (Area::Constant, _) | (_, Area::Constant) => false,
            (Area::Any, Area::Region(_)) | (Area::Region(_), Area::Any) => true,
            _ => self == other,
        }
    }

    /// Whether it dies with the frame, so that nobody can look at it after a trap.
    pub fn is_private(self) -> bool {
        matches!(self, Area::Slot(_) | Area::Parked | Area::Spill | Area::Saved)
    }
}

/// Accesses of one block: those that a modulo schedule does at once, or that `separate` has tested.
/// Each copy of them is a group of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Group(pub(super) NonZeroU16);

/// What is known about a memory access.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Access {
    pub area: Area,
    pub trap: Option<TrapCode>,
    /// The address may be misaligned. The `align` pass removes all such accesses.
    pub unaligned: bool,
    /// For such an access, the alignment that it is known to have all the same, if not 0.
    pub known_alignment: u8,
    /// For an access to a guarded heap: the alignment that it is likely to have.
    pub heap_alignment: Option<NonZeroU8>,
    /// It is safe wherever its address is available.
    pub can_move: bool,
    /// It keeps its place among all other accesses.
    pub atomic: bool,
    /// A promise that a load reads none of the bytes that an earlier store of its group writes.
    /// In a loop that is yet to be pipelined, that store may be of an earlier iteration.
    /// It holds for this access's own bytes, so a wider one must not inherit it.
    pub group: Option<Group>,
}

impl Access {
    pub fn to(area: Area) -> Access {
        Access { area, ..Access::default() }
    }

    pub fn unaligned() -> Access {
        Access { unaligned: true, ..Access::default() }
    }

    /// The alignment that an access of `bytes` to a guarded heap is likely to have.
    pub fn likely_alignment(self, bytes: u8) -> Option<u8> {
        self.heap_alignment.map(|alignment| alignment.get().min(bytes))
    }

    /// Of a constant pool, or a table that the linker made.
    pub fn to_constant() -> Access {
        Access { can_move: true, ..Access::to(Area::Constant) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Inst {
    /// Never a predicated or new-value row: the emitter picks those.
    pub op: Op,
    pub regs: [Reg; MAX_REGS],
    pub imms: [i32; 2],
    pub guard: Option<Guard>,
    /// The result when the guard is false; `Reg::NONE` if any value will do.
    pub otherwise: Reg,
    pub link: Link,
    pub access: Access,
    /// In the kernel of a pipelined loop: the packet that it is planned for. Only a hint.
    pub planned_packet: Option<u8>,
    pub loc: SourceLoc,
}

impl Inst {
    /// `regs` holds the written registers, then the read ones.
    pub fn new(op: Op, regs: &[Reg], imms: &[i32]) -> Inst {
        let mut inst = Inst {
            op,
            regs: [Reg::NONE; MAX_REGS],
            imms: [0; 2],
            guard: None,
            otherwise: Reg::NONE,
            link: Link::None,
            access: Access::default(),
            planned_packet: None,
            loc: SourceLoc::default(),
        };
        inst.regs.iter_mut().zip(regs).for_each(|(slot, &reg)| *slot = reg);
        inst.imms.iter_mut().zip(imms).for_each(|(slot, &imm)| *slot = imm);
        inst
    }

    pub fn copy(to: Reg, from: Reg) -> Inst {
        match to.class() {
            Class::Pair => Inst::new(Op::Combine, &[to, from.high(), from.low()], &[]),
            Class::Pred => Inst::new(Op::POr, &[to, from, from], &[]),
            Class::Vector => Inst::new(Op::HvxCopy, &[to, from], &[]),
            Class::VectorPair => Inst::new(Op::HvxCombine, &[to, from.high(), from.low()], &[]),
            Class::VectorPred => Inst::new(Op::HvxQOr, &[to, from, from], &[]),
            Class::Word | Class::Loop => Inst::new(Op::Copy, &[to, from], &[]),
        }
    }

    /// A call or jump to a symbol. With no distance known, its immediate says only whether it is
    /// beyond the short form's reach.
    pub fn branch_to(op: Op, reference: Reference) -> Inst {
        Inst::new(op, &[], &[if reference.is_far() { i32::MIN } else { 0 }])
    }

    pub fn trap(code: TrapCode, guard: Option<Guard>) -> Inst {
        let access = Access { trap: Some(code), ..Access::to(Area::Constant) };
        Inst { guard, access, ..Inst::new(Op::Trap, &[], &[]) }
    }

    pub fn is_trap(&self) -> bool {
        self.op == Op::Trap
    }

    pub fn linked(self, link: Link) -> Inst {
        Inst { link, ..self }
    }

    pub fn accessing(self, access: Access) -> Inst {
        Inst { access, ..self }
    }

    pub fn at(self, loc: SourceLoc) -> Inst {
        Inst { loc, ..self }
    }

    /// Another operation in this one's place, with the same guard, link, access and origin.
    pub fn replaced(&self, op: Op, regs: &[Reg], imms: &[i32]) -> Inst {
        let Inst { op, regs, imms, .. } = Inst::new(op, regs, imms);
        Inst { op, regs, imms, ..*self }
    }

    #[inline]
    pub fn row(&self) -> &'static Row {
        self.op.row()
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.row().kind
    }

    pub fn def(&self) -> Reg {
        self.defs()[0]
    }

    #[inline]
    pub fn defs(&self) -> &[Reg] {
        &self.regs[..self.row().defs.into()]
    }

    pub fn defs_mut(&mut self) -> &mut [Reg] {
        &mut self.regs[..self.op.row().defs.into()]
    }

    /// The operands that it reads: not the guard, nor a call's arguments.
    #[inline]
    pub fn uses(&self) -> &[Reg] {
        let row = self.row();
        &self.regs[row.defs.into()..row.regs.len()]
    }

    #[inline]
    pub fn uses_mut(&mut self) -> &mut [Reg] {
        let row = self.row();
        &mut self.regs[row.defs.into()..row.regs.len()]
    }

    /// Whether it writes a part of `reg`, whatever a callee may do.
    pub fn changes(&self, reg: Reg) -> bool {
        self.defs().iter().any(|def| def.overlaps(reg))
            || !reg.is_virtual() && self.row().writes.touches(reg)
    }

    /// Replaces the read operands, the guard and `otherwise`.
    #[inline]
    pub fn map_uses(&mut self, mut map: impl FnMut(Reg) -> Reg) {
        self.uses_mut().iter_mut().for_each(|reg| *reg = map(*reg));
        if let Some(guard) = &mut self.guard {
            guard.pred = map(guard.pred);
            if self.otherwise.is_some() {
                self.otherwise = map(self.otherwise);
            }
        }
    }

    #[inline]
    pub fn has_ties(&self) -> bool {
        self.row().has_ties || self.otherwise.is_some()
    }

    /// Each result that must share a register with an input, and that input.
    pub fn ties(&self) -> impl Iterator<Item = (Reg, Reg)> + '_ {
        let fields = self.row().regs.iter().zip(self.regs);
        let tied =
            fields.filter_map(|(field, reg)| Some((self.regs[usize::from(field.tied?)], reg)));
        tied.chain(self.otherwise.is_some().then(|| (self.def(), self.otherwise)))
    }

    /// The input that its first result overwrites, if there is one.
    pub fn tied_input_mut(&mut self) -> Option<&mut Reg> {
        match self.row().regs.iter().position(|field| field.tied.is_some()) {
            Some(operand) => Some(&mut self.regs[operand]),
            None => self.otherwise.is_some().then_some(&mut self.otherwise),
        }
    }

    /// What it computes, if the table says and neither a guard nor a link is in the way.
    #[inline]
    pub fn meaning(&self) -> Option<&'static Expr> {
        self.row().means.filter(|_| self.is_plain())
    }

    /// Whether it is `op`, with no guard and no link.
    #[inline]
    pub fn is(&self, op: Op) -> bool {
        self.op == op && self.is_plain()
    }

    /// Whether it has no guard and no link, so that its row and operands say all.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.guard.is_none() && self.link == Link::None
    }

    /// The register that it copies, if that is all it does.
    pub fn copied(&self) -> Option<Reg> {
        match *self.uses() {
            [from] if self.is(Op::Copy) || self.is(Op::HvxCopy) => Some(from),
            [a, b] if (self.is(Op::POr) || self.is(Op::HvxQOr)) && a == b => Some(a),
            _ => None,
        }
    }

    /// For a mux of words: its predicate, and its values when that is true and when it is false.
    pub fn mux(&self) -> Option<(Reg, [Operand; 2])> {
        let [j, k] = self.imms.map(Operand::Number);
        match (self.op, self.uses()) {
            (Op::Mux, &[pred, a, b]) => Some((pred, [Operand::Reg(a), Operand::Reg(b)])),
            (Op::MuxRegImm, &[pred, a]) => Some((pred, [Operand::Reg(a), j])),
            (Op::MuxImmReg, &[pred, b]) => Some((pred, [j, Operand::Reg(b)])),
            (Op::MuxImms, &[pred]) => Some((pred, [j, k])),
            _ => None,
        }
    }

    pub fn accesses_memory(&self) -> bool {
        self.row().bytes != 0
    }

    /// Whether its results depend on its operands alone, and it does nothing else, so that it may
    /// run wherever they are available.
    pub fn is_movable(&self) -> bool {
        let constant = self.access.can_move && self.access.area == Area::Constant;
        (self.kind().is_pure() || self.kind() == Kind::Load && constant)
            && !self.has_effects()
            && self.row().reads.is_empty()
            // FP is steady too, but `frame` knows only a few ways to do without it.
            && !self.uses().contains(&Reg::FP)
    }

    /// Whether it can be made anywhere in one instruction, from no virtual register.
    pub fn is_constant(&self) -> bool {
        self.is_movable()
            && self.kind().is_pure()
            && self.guard.is_none()
            && !self.uses().iter().any(|reg| reg.is_virtual())
    }

    /// In SSA form: whether it must stay even if its results are unused.
    #[inline]
    pub fn has_effects(&self) -> bool {
        match self.kind() {
            Kind::Load => self.access.trap.is_some() || self.access.atomic,
            Kind::Loop => !self.row().writes.is_empty(),
            kind => !kind.is_pure() || !self.row().writes.is_empty(),
        }
    }

    /// This instruction under a guard, if it has a predicated form that holds its operands.
    pub fn guarded(&self, guard: Guard) -> Option<Inst> {
        let plain = match self.op {
            Op::Copy => self.replaced(Op::AddImm, &self.regs, &[0]),
            _ => *self,
        };
        let row = plain.row().predicated?.row();
        // A linker finds the field of a relocation from the opcode, and knows few predicated ones.
        let linkable = matches!(self.link, Link::None | Link::Block(_));
        // QEMU 7.2 would blame the fault on an earlier packet, and a runtime would find no trap there.
        let is_misreported = self.access.trap.is_some()
            && self.kind() == Kind::Load
            && row.bytes < 4
            && self.op.mode() != Some(AddressMode::Step);
        // No vector instruction can read a predicate as `.new`.
        (self.guard.is_none()
            && linkable
            && !is_misreported
            && !row.is_hvx()
            && row.accepts(&plain.imms))
        .then_some(Inst { guard: Some(guard), ..plain })
    }

    /// The row that encodes it, new values aside.
    #[inline]
    pub fn encoded_op(&self) -> Op {
        self.guard.and(self.row().predicated).unwrap_or(self.op)
    }

    #[inline]
    pub fn needs_extender(&self) -> bool {
        match self.link {
            Link::Call(_) => !self.row().fits(&self.imms),
            Link::Symbol(_, reference) if self.kind().is_branch() => reference.is_far(),
            Link::Symbol(..) | Link::Table(_) => true,
            Link::None | Link::Block(_) | Link::Loop(_) => {
                !self.encoded_op().row().fits(&self.imms)
            }
        }
    }

    /// How many words of a packet it takes.
    #[inline]
    pub fn words(&self) -> usize {
        1 + usize::from(self.needs_extender())
    }
}

pub(crate) fn demand_of<'a>(insts: impl IntoIterator<Item = &'a Inst>) -> Demand {
    let mut demand = Demand::default();
    insts.into_iter().for_each(|inst| demand.add(inst.row(), inst.words()));
    demand
}
