//! Checks the calls of intrinsics, while their instructions are still the front end's.

use crate::error::Error;
use crate::target::settings::Switch;
use crate::target::{Action, Intrinsic, Operand, Target, abi};
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{
    AbiParam, ArgumentPurpose, Endianness, ExternalName, FuncRef, Function, Inst, InstBuilder,
    InstructionData, MemFlagsData, Opcode, Signature, Type,
};

/// The name, if it is kept for an intrinsic.
pub(super) fn reserved_name<'a>(name: &'a ExternalName, target: &Target) -> Option<&'a str> {
    let ExternalName::TestCase(name) = name else { return None };
    let name = name.raw().starts_with(Intrinsic::PREFIX.as_bytes()).then(|| name.raw())?;
    str::from_utf8(name).ok().filter(|&name| !target.own_functions.contains(name))
}

/// Also gives every vector that an intrinsic takes or makes a type that HVX holds.
pub(crate) fn run(func: &mut Function, target: &Target) -> Result<(), Error> {
    let callees = func.dfg.ext_funcs.iter();
    let callees: FxHashMap<FuncRef, Result<Intrinsic, String>> = callees
        .filter_map(|(id, callee)| {
            let signature = &func.dfg.signatures[callee.signature];
            Some((id, declared(reserved_name(&callee.name, target)?, signature, target)))
        })
        .collect();
    if callees.is_empty() {
        return Ok(());
    }
    let insts: Vec<Inst> =
        func.layout.blocks().flat_map(|block| func.layout.block_insts(block)).collect();
    for inst in insts {
        let (InstructionData::Call { func_ref, .. }
        | InstructionData::TryCall { func_ref, .. }
        | InstructionData::FuncAddr { func_ref, .. }) = func.dfg.insts[inst]
        else {
            continue;
        };
        let Some(intrinsic) = callees.get(&func_ref) else { continue };
        let checked =
            intrinsic.as_ref().map_err(String::clone).and_then(|it| check_use(func, inst, it));
        checked.map_err(|why| Error::unsupported(why, Some(inst)))?;
        cast_vectors(func, inst, func_ref);
    }
    func.dfg.resolve_all_aliases();
    Ok(())
}

fn declared(name: &str, signature: &Signature, target: &Target) -> Result<Intrinsic, String> {
    let intrinsic = Intrinsic::named(name).ok_or_else(|| unknown(name))?;
    if intrinsic.needs_hvx() && !target.is_on(Switch::Hvx) {
        return Err(format!("the intrinsic %{name} without the setting `has_hvx`"));
    }
    if let Action::Row(op) = intrinsic.action
        && op.row().since > target.isa_flags().cpu()
    {
        return Err(format!("the intrinsic %{name} before `cpu=v{}`", op.row().since));
    }
    let agree = |operands: &[Operand], types: &[AbiParam]| {
        let fits = |(operand, param): (&Operand, &AbiParam)| {
            operand.accepts(param.value_type) && param.purpose == ArgumentPurpose::Normal
        };
        operands.len() == types.len() && operands.iter().zip(types).all(fits)
    };
    let by_address = intrinsic.in_out().is_some_and(|index| {
        let mut params = intrinsic.params().to_vec();
        params[index] = Operand::Value(I32);
        agree(&params, &signature.params)
            && agree(&intrinsic.results()[..intrinsic.results().len() - 1], &signature.returns)
    });
    if by_address
        || agree(intrinsic.params(), &signature.params)
            && agree(intrinsic.results(), &signature.returns)
    {
        return Ok(intrinsic);
    }
    Err(format!("an intrinsic with the wrong signature; it must be {}", intrinsic.signature()))
}

/// Suggests the name that has the most in common with this one, from its start and its end.
fn unknown(name: &str) -> String {
    let likeness = |other: &Intrinsic| {
        let (own, other) = (name.bytes(), other.name().bytes());
        let alike = |(a, b): &(u8, u8)| a.eq_ignore_ascii_case(b);
        let ends = own.clone().zip(other.clone()).take_while(alike).count()
            + own.clone().rev().zip(other.clone().rev()).take_while(alike).count();
        (ends.min(own.len()), core::cmp::Reverse(own.len().abs_diff(other.len())))
    };
    let nearest = Intrinsic::all().max_by_key(likeness).expect("there are some");
    format!(
        "%{}, which is no known intrinsic; the nearest is %{}, and `clif-util intrinsics` lists them all",
        name.escape_debug(),
        nearest.name()
    )
}

fn check_use(func: &Function, inst: Inst, intrinsic: &Intrinsic) -> Result<(), String> {
    let (dfg, name) = (&func.dfg, intrinsic.name());
    let opcode = dfg.insts[inst].opcode();
    if opcode != Opcode::Call {
        return Err(format!(
            "`{opcode}` of the intrinsic %{name}, which takes only a plain `call`"
        ));
    }
    for (number, (&operand, &arg)) in (1..).zip(intrinsic.params().iter().zip(dfg.inst_args(inst)))
    {
        let (Operand::Immediate { least, most, step }, Some(limits)) = (operand, operand.limits())
        else {
            continue;
        };
        let given = match dfg.value_def(arg).inst().map(|def| dfg.insts[def]) {
            Some(InstructionData::UnaryImm { imm, .. }) => match imm.bits() as i32 {
                value if (least..=most).contains(&value) && value % step == 0 => continue,
                value => format!("{value}"),
            },
            _ => "a value that is no `iconst`".into(),
        };
        return Err(format!("{given} as argument {number} of %{name}, which must be {limits}"));
    }
    Ok(())
}

/// Makes `call` one of a callee whose vectors have no lanes wider than a word.
fn cast_vectors(func: &mut Function, call: Inst, callee: FuncRef) {
    let held = |ty: Type| match ty.is_vector() && !abi::is_hvx_type(ty) {
        true => I32.by(ty.bits() / I32.bits()).expect("it has the width of a vector or a pair"),
        false => ty,
    };
    let mut data = func.dfg.ext_funcs[callee].clone();
    let mut signature = func.dfg.signatures[data.signature].clone();
    let params = signature.params.iter_mut().chain(&mut signature.returns);
    params.for_each(|param| param.value_type = held(param.value_type));
    if signature == func.dfg.signatures[data.signature] {
        return;
    }
    data.signature = func.import_signature(signature);
    let callee = func.import_function(data);
    let (args, results) = (func.dfg.inst_args(call).to_vec(), func.dfg.inst_results(call).to_vec());
    let mut cursor = FuncCursor::new(func).at_inst(call);
    cursor.use_srcloc(call);
    let cast = |cursor: &mut FuncCursor, ty, value| match cursor.func.dfg.value_type(value) == ty {
        true => value,
        false => {
            cursor.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
        }
    };
    let args = args.into_iter().map(|arg| {
        let ty = held(cursor.func.dfg.value_type(arg));
        cast(&mut cursor, ty, arg)
    });
    let args: Vec<_> = args.collect();
    let new = cursor.ins().call(callee, &args);
    cursor.func.dfg.clear_results(call);
    for (index, old) in results.into_iter().enumerate() {
        let (ty, result) =
            (cursor.func.dfg.value_type(old), cursor.func.dfg.inst_results(new)[index]);
        let value = cast(&mut cursor, ty, result);
        cursor.func.dfg.change_to_alias(old, value);
    }
    cursor.remove_inst();
}
