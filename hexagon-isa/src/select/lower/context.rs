//! The Rust side of the ISLE rules: the helpers that `hexagon-isle/rules` declares as external.

use super::Lowering;
use crate::mir::{self, Access, Area, Guard, Link, Reference, Symbol};
use crate::target::abi::{class_of, is_hvx_type};
use crate::target::settings::Switch;
use crate::target::{AddressMode, Class, Op, Reg, Routine, heap};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::immediates::Offset32;
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{
    AtomicRmwOp, BlockCall, Constant, GlobalValue, Inst, InstructionData, MemFlags, TrapCode, Type,
    Value, ValueList,
};
use rules::{Address, Cond, Context, Sign};
use smallvec::SmallVec;

type TwoRegs = [Reg; 2];
type Unit = ();
type ValueSlice = (ValueList, usize);
type ValueArray2 = [Value; 2];
type ValueArray3 = [Value; 3];
type BlockArray2 = [BlockCall; 2];

#[allow(
    clippy::all,
    dead_code,
    unused,
    unreachable_patterns,
    irrefutable_let_patterns,
    non_snake_case
)]
mod rules {
    use crate::target::Routine::*;
    use cranelift_codegen::ir::condcodes::*;
    use cranelift_codegen::ir::immediates::*;
    use cranelift_codegen::ir::types::*;
    use cranelift_codegen::ir::*;

    include!(concat!(env!("OUT_DIR"), "/rules.rs"));
}

include!(concat!(env!("OUT_DIR"), "/constructors.rs"));

/// The registers of the results, or `None` if no rule matches.
pub(super) fn lower(lowering: &mut Lowering, inst: Inst) -> Option<TwoRegs> {
    rules::constructor_lower(lowering, inst)
}

pub(super) fn nonzero(lowering: &mut Lowering, value: Value) -> Guard {
    guard(&rules::constructor_nonzero(lowering, value))
}

/// `value`, extended to fill its register.
pub(super) fn extend(lowering: &mut Lowering, value: Value, signed: bool) -> Reg {
    rules::constructor_filled(lowering, if signed { &Sign::Signed } else { &Sign::Unsigned }, value)
}

fn guard(cond: &Cond) -> Guard {
    match *cond {
        Cond::When { pred } => Guard::when(pred, true),
        Cond::Unless { pred } => Guard::when(pred, false),
    }
}

/// The bits of the greatest float of type `ty` that is at most `value`.
fn float_at_most(value: i128, ty: Type) -> i64 {
    if ty == F32 {
        let nearest = value as f32;
        let bound = if nearest as i128 > value { nearest.next_down() } else { nearest };
        (bound.to_bits() as i32).into()
    } else {
        let nearest = value as f64;
        let bound = if nearest as i128 > value { nearest.next_down() } else { nearest };
        bound.to_bits() as i64
    }
}

impl Lowering<'_> {
    fn access(&self, flags: MemFlags) -> Access {
        let flags = self.clif.dfg.mem_flags[flags];
        let region = flags.alias_region().and_then(|region| u16::try_from(region.index()).ok());
        let area = region.map_or(Area::Any, Area::Region);
        let hint = flags
            .trap_code()
            .and_then(heap::alignment_hint)
            .filter(|_| self.target.is_on(Switch::GuardedHeaps));
        let trap = hint.map_or(flags.trap_code(), |_| Some(TrapCode::HEAP_OUT_OF_BOUNDS));
        Access { area, trap, heap_alignment: hint, ..Access::default() }
    }

    /// What is known of a load or store that is not atomic.
    fn plain_access(
        &self,
        flags: MemFlags,
        pointer: Value,
        is_aligned: bool,
        is_load: bool,
    ) -> Access {
        let (data, slot) = (self.clif.dfg.mem_flags[flags], self.slots.private(pointer));
        let access = match slot.and_then(|slot| u16::try_from(slot.index()).ok()) {
            Some(slot) => Access::to(Area::Slot(slot)),
            None if is_load && data.readonly() && data.can_move() && data.notrap() => {
                Access::to_constant()
            }
            None => self.access(flags),
        };
        Access { unaligned: !is_aligned, ..access }
    }

    /// A slot that nothing else can see is aligned to only 8 bytes, whatever it asks.
    fn vector_access(&self, flags: MemFlags, pointer: Value, is_load: bool) -> Access {
        let is_aligned =
            self.clif.dfg.mem_flags[flags].aligned() && !self.slots.may_be_underaligned(pointer);
        self.plain_access(flags, pointer, is_aligned, is_load)
    }

    /// A load or store, with `value` last among its operands.
    fn memory_inst(
        &mut self,
        op: Op,
        address: &Address,
        value: Option<Reg>,
        flags: MemFlags,
        pointer: Value,
    ) -> mir::Inst {
        let link = |symbol| Link::Symbol(symbol, Reference::Direct);
        let (mode, uses, imms, link): (_, &[Reg], _, _) = match *address {
            Address::Offset { base, offset } => {
                (AddressMode::Offset, &[base], [offset, 0], Link::None)
            }
            Address::Indexed { base, index, shift } => {
                (AddressMode::Indexed, &[base, index], [shift, 0], Link::None)
            }
            Address::Absolute { symbol, offset } => {
                (AddressMode::Absolute, &[], [offset, 0], link(symbol))
            }
            Address::Scaled { index, shift: 0, symbol, offset } => {
                (AddressMode::Offset, &[index], [offset, 0], link(symbol))
            }
            Address::Scaled { index, shift, symbol, offset } => {
                (AddressMode::Scaled, &[index], [shift, offset], link(symbol))
            }
        };
        let uses: SmallVec<[Reg; 3]> = uses.iter().copied().chain(value).collect();
        let is_aligned = self.is_aligned(&op, flags);
        let access = self.plain_access(flags, pointer, is_aligned, value.is_none());
        let op = op.with_mode(mode).expect("every load and store has these modes");
        self.func.new_inst(op, &uses, &imms).linked(link).accessing(access)
    }

    fn require_pinned_register(&mut self) {
        if !self.target.flags().enable_pinned_reg() {
            self.fail("the pinned register without `enable_pinned_reg`");
        }
    }

    fn atomic(&mut self, op: Op, flags: MemFlags, uses: &[Reg], imms: &[i32]) -> Reg {
        let inst = self.func.new_inst(op, uses, imms);
        self.push(inst.accessing(Access { atomic: true, ..self.access(flags) }));
        inst.regs[0]
    }
}

impl Context for Lowering<'_> {
    table_constructors!();

    // What the generated CLIF patterns need.

    fn inst_data_value(&mut self, inst: Inst) -> (Type, InstructionData) {
        let result = self.clif.dfg.inst_results(inst).first();
        (result.map_or(Type::default(), |&value| self.type_of(value)), self.clif.dfg.insts[inst])
    }

    fn value_list_slice(&mut self, list: ValueList) -> ValueSlice {
        (list, 0)
    }

    fn unwrap_head_value_list_1(&mut self, list: ValueList) -> (Value, ValueSlice) {
        (list.as_slice(&self.clif.dfg.value_lists)[0], (list, 1))
    }

    fn pack_value_array_2(&mut self, a: Value, b: Value) -> ValueArray2 {
        [a, b]
    }

    fn unpack_value_array_2(&mut self, values: &ValueArray2) -> (Value, Value) {
        (*values).into()
    }

    fn pack_value_array_3(&mut self, a: Value, b: Value, c: Value) -> ValueArray3 {
        [a, b, c]
    }

    fn unpack_value_array_3(&mut self, values: &ValueArray3) -> (Value, Value, Value) {
        (*values).into()
    }

    fn pack_block_array_2(&mut self, a: BlockCall, b: BlockCall) -> BlockArray2 {
        [a, b]
    }

    fn unpack_block_array_2(&mut self, blocks: &BlockArray2) -> (BlockCall, BlockCall) {
        (*blocks).into()
    }

    // Results.

    fn two(&mut self, first: Reg, second: Reg) -> TwoRegs {
        [first, second]
    }

    fn unpack_two(&mut self, regs: TwoRegs) -> (Reg, Reg) {
        regs.into()
    }

    fn one(&mut self, reg: Reg) -> TwoRegs {
        [reg, Reg::NONE]
    }

    fn no_result(&mut self, (): Unit) -> TwoRegs {
        [Reg::NONE; 2]
    }

    fn unit(&mut self) {}

    // Looking at CLIF.

    fn def_inst(&mut self, value: Value) -> Option<Inst> {
        self.clif.dfg.value_def(value).inst()
    }

    fn typed(&mut self, value: Value) -> Type {
        self.type_of(value)
    }

    fn local(&mut self, value: Value) -> Option<Value> {
        let block = self.clif.layout.inst_block(self.def_inst(value)?);
        (block == Some(self.clif_block)).then_some(value)
    }

    fn int(&mut self, value: Value) -> Option<i32> {
        self.wide_int(value)?.try_into().ok()
    }

    fn wide_int(&mut self, value: Value) -> Option<i64> {
        self.constant_bits(value).filter(|_| self.type_of(value).is_int())
    }

    fn word_constant(&mut self, value: Value) -> Option<i32> {
        self.in_word(self.type_of(value))?;
        Some(self.constant_bits(value)? as i32)
    }

    fn normal_double(&mut self, value: Value) -> Option<i32> {
        let bits = self.constant_bits(value).filter(|_| self.type_of(value) == F64)?;
        f64::from_bits(bits as u64).is_normal().then_some(bits as i32)
    }

    fn not_constant(&mut self, value: Value) -> Option<()> {
        self.constant_bits(value).is_none().then_some(())
    }

    fn word_int(&mut self, ty: Type) -> Option<Type> {
        matches!(ty, I8 | I16 | I32).then_some(ty)
    }

    fn narrow_int(&mut self, ty: Type) -> Option<Type> {
        matches!(ty, I8 | I16).then_some(ty)
    }

    fn scalar_int(&mut self, ty: Type) -> Option<Type> {
        matches!(ty, I8 | I16 | I32 | I64).then_some(ty)
    }

    fn float(&mut self, ty: Type) -> Option<Type> {
        matches!(ty, F32 | F64).then_some(ty)
    }

    fn in_word(&mut self, ty: Type) -> Option<()> {
        (class_of(ty) == Class::Word).then_some(())
    }

    fn in_pair(&mut self, ty: Type) -> Option<()> {
        (class_of(ty) == Class::Pair).then_some(())
    }

    fn bits(&mut self, ty: Type) -> i32 {
        ty.bits() as i32
    }

    fn has_guarded_heaps(&mut self) -> bool {
        self.target.is_on(Switch::GuardedHeaps)
    }

    fn cpu_has(&mut self, version: u8) -> bool {
        self.target.isa_flags().cpu() >= version
    }

    fn swap_operands(&mut self, cc: &IntCC) -> IntCC {
        cc.swap_args()
    }

    // Numbers.

    fn plus(&mut self, a: i32, b: i32) -> i32 {
        a.wrapping_add(b)
    }

    fn minus(&mut self, a: i32, b: i32) -> i32 {
        a.wrapping_sub(b)
    }

    fn within(&mut self, value: i32, least: i32, greatest: i32) -> bool {
        (least..=greatest).contains(&value)
    }

    fn unsigned(&mut self, ty: Type, value: i32) -> i32 {
        (value as u32 & u32::MAX >> (32 - ty.bits())) as i32
    }

    fn is_unsigned_word(&mut self, value: i64) -> bool {
        u32::try_from(value).is_ok()
    }

    fn least(&mut self, ty: Type) -> i64 {
        -1 << (ty.bits() - 1)
    }

    fn wrap_count(&mut self, ty: Type, count: i64) -> i32 {
        count as i32 & (ty.bits() as i32 - 1)
    }

    fn wrap_negated_count(&mut self, ty: Type, count: i64) -> i32 {
        self.wrap_count(ty, count.wrapping_neg())
    }

    fn single_bit(&mut self, value: i32) -> Option<i32> {
        (value.count_ones() == 1).then(|| value.trailing_zeros() as i32)
    }

    fn ones(&mut self, width: i32) -> i32 {
        !(-1 << width)
    }

    fn low_mask(&mut self, value: i64) -> Option<i32> {
        (value & value.wrapping_add(1) == 0).then(|| value.count_ones() as i32)
    }

    fn whole_bytes(&mut self, bits: i32) -> Option<i32> {
        (bits % 8 == 0 && (8..64).contains(&bits)).then_some(bits / 8)
    }

    fn fits(&mut self, op: &Op, value: i32) -> bool {
        op.row().fits(&[value])
    }

    fn too_low(&mut self, sign: &Sign, to: Type, from: Type) -> i64 {
        let least = if matches!(sign, Sign::Signed) { self.least(to) } else { 0 };
        float_at_most(i128::from(least) - 1, from)
    }

    fn too_high(&mut self, sign: &Sign, to: Type, from: Type) -> i64 {
        float_at_most(1 << (to.bits() - u32::from(matches!(sign, Sign::Signed))), from)
    }

    // Making instructions.

    fn reg(&mut self, value: Value) -> Reg {
        self.value(value)
    }

    fn low(&mut self, reg: Reg) -> Reg {
        reg.low()
    }

    fn high(&mut self, pair: Reg) -> Reg {
        pair.high()
    }

    fn constant(&mut self, ty: Type, bits: i64) -> Reg {
        self.set(ty, bits)
    }

    fn emit_r(&mut self, op: &Op, x: Reg) -> Reg {
        self.compute(*op, &[x], &[])
    }

    fn emit_rr(&mut self, op: &Op, x: Reg, y: Reg) -> Reg {
        self.compute(*op, &[x, y], &[])
    }

    fn emit_ri(&mut self, op: &Op, x: Reg, imm: i32) -> Reg {
        self.compute(*op, &[x], &[imm])
    }

    fn emit_effect(&mut self, op: &Op) {
        self.push(mir::Inst::new(*op, &[], &[]));
    }

    fn routine_r(&mut self, routine: Routine, x: Reg) -> Reg {
        self.call_routine(routine, &[x])
    }

    fn routine_rr(&mut self, routine: Routine, x: Reg, y: Reg) -> Reg {
        self.call_routine(routine, &[x, y])
    }

    fn routine_rrr(&mut self, routine: Routine, x: Reg, y: Reg, z: Reg) -> Reg {
        self.call_routine(routine, &[x, y, z])
    }

    fn trap_if(&mut self, cond: &Cond, code: &TrapCode) {
        self.push(mir::Inst::trap(*code, Some(guard(cond))));
    }

    // Memory.

    fn absolute(&mut self, value: Value) -> Option<(Symbol, i32)> {
        self.absolute_symbol(value).map(|named| (named.symbol, named.offset))
    }

    fn in_frame(&mut self, value: Value) -> Option<i32> {
        let InstructionData::StackAddr { stack_slot, offset, .. } = self.data_of(value)? else {
            return None;
        };
        Some(self.slot_offset(stack_slot)?.wrapping_add(offset.into()))
    }

    fn offset_bytes(&mut self, offset: Offset32) -> i32 {
        offset.into()
    }

    fn is_aligned(&mut self, op: &Op, flags: MemFlags) -> bool {
        op.row().bytes == 1 || self.clif.dfg.mem_flags[flags].aligned()
    }

    fn load_row(&mut self, ty: Type) -> Op {
        Op::load_of(ty.bytes())
    }

    fn store_row(&mut self, ty: Type) -> Op {
        Op::store_of(ty.bytes())
    }

    fn emit_load(&mut self, op: &Op, address: &Address, flags: MemFlags, pointer: Value) -> Reg {
        let inst = self.memory_inst(*op, address, None, flags, pointer);
        self.push(inst);
        inst.def()
    }

    fn emit_store(
        &mut self,
        op: &Op,
        address: &Address,
        value: Reg,
        flags: MemFlags,
        pointer: Value,
    ) {
        let inst = self.memory_inst(*op, address, Some(value), flags, pointer);
        self.push(inst);
    }

    fn emit_atomic_load(&mut self, op: &Op, flags: MemFlags, address: Reg) -> Reg {
        self.atomic(*op, flags, &[address], &[0])
    }

    fn emit_atomic_store(&mut self, op: &Op, flags: MemFlags, address: Reg, value: Reg) {
        self.atomic(*op, flags, &[address, value], &[0]);
    }

    fn emit_atomic_rmw(
        &mut self,
        op: &Op,
        flags: MemFlags,
        operation: &AtomicRmwOp,
        address: Reg,
        value: Reg,
    ) -> Reg {
        let index = AtomicRmwOp::all().iter().take_while(|&other| other != operation).count();
        self.atomic(*op, flags, &[address, value], &[index as i32])
    }

    fn emit_atomic_cas(
        &mut self,
        op: &Op,
        flags: MemFlags,
        address: Reg,
        expected: Reg,
        new: Reg,
    ) -> Reg {
        self.atomic(*op, flags, &[address, expected, new], &[])
    }

    // Vectors.

    fn packed(&mut self, ty: Type) -> Option<Type> {
        (ty.is_vector() && !is_hvx_type(ty)).then_some(ty)
    }

    fn every_lane(&mut self, vector: Value) -> Option<i32> {
        self.splat_constant(vector)
    }

    fn pooled(&mut self, constant: Constant) -> Reg {
        self.load_pooled(constant)
    }

    // HVX.

    fn hvx(&mut self, ty: Type) -> Option<Type> {
        is_hvx_type(ty).then(|| ty.lane_type())
    }

    fn is_pair(&mut self, reg: Reg) -> bool {
        reg.is_pair()
    }

    fn lane_number(&mut self, number: u8) -> u8 {
        number
    }

    fn hvx_either(&mut self, cond: &Cond, yes: Reg, no: Reg) -> Reg {
        self.either_vector(guard(cond), yes, no)
    }

    fn hvx_any(&mut self, mask: Reg) -> Reg {
        self.count_mask_bits(mask)
    }

    fn hvx_constant(&mut self, constant: Constant) -> Reg {
        self.constant_vectors(constant)
    }

    fn hvx_lane(&mut self, lane: Type, vectors: Reg, index: u8) -> Reg {
        self.vector_lane(lane, vectors, index)
    }

    fn hvx_with_lane(&mut self, lane: Type, vectors: Reg, index: u8, new: Reg) -> Reg {
        self.with_vector_lane(lane, vectors, index, new)
    }

    fn hvx_load(&mut self, ty: Type, flags: MemFlags, pointer: Value, offset: Offset32) -> Reg {
        let (base, access) = (self.value(pointer).low(), self.vector_access(flags, pointer, true));
        self.load_vectors(class_of(ty), base, offset.into(), access)
    }

    fn hvx_store(&mut self, flags: MemFlags, value: Reg, pointer: Value, offset: Offset32) {
        let (base, access) = (self.value(pointer).low(), self.vector_access(flags, pointer, false));
        self.store_vectors(value, base, offset.into(), access);
    }

    // Special registers.

    fn stack_pointer(&mut self) -> Reg {
        Reg::SP
    }

    fn frame_pointer(&mut self) -> Reg {
        self.func.frame.keeps_record = true;
        Reg::FP
    }

    fn return_address(&mut self) -> Reg {
        self.return_address
    }

    fn pinned_register(&mut self) -> Reg {
        self.require_pinned_register();
        self.compute(Op::GetPinned, &[], &[])
    }

    fn set_pinned_register(&mut self, value: Reg) {
        self.require_pinned_register();
        self.push(mir::Inst::new(Op::SetPinned, &[value], &[]));
    }

    fn thread_local_address(&mut self, global: GlobalValue) -> Reg {
        self.tls_address(global)
    }
}
