//! Writes a path's CLIF, with the values of a model, as a filetest that expects CLIF's result.

use crate::clif::USER_TRAP;
use crate::path::{Origin, Path, has_offset};
use crate::solver::Model;
use cranelift_codegen::ir::instructions::InstructionFormat;
use cranelift_codegen::ir::{Opcode, TrapCode, Type, types};
use hexagon_filetests::TEST_MEMORY;
use hexagon_isle::bits::Bits;
use std::num::NonZeroU8;

/// Whether each access has a place of its own in the memory that a filetest can use.
pub fn can_run(path: &Path) -> Bits {
    let accesses = path.insts.iter().filter_map(|inst| inst.behaviour.access.as_ref());
    let places = accesses.zip(TEST_MEMORY.step_by(8));
    places.fold(Bits::truth(true), |all, (access, place)| &access.address.is(place.into()) & &all)
}

pub fn write(path: &Path, model: &Model) -> String {
    let mut writer = Writer { path, model, params: Vec::new(), body: String::new(), values: 0 };
    let root = &path.insts[0];
    let names = writer.inst(0);
    let mut results: Vec<_> = (names.into_iter().zip(&root.results).zip(&root.behaviour.results))
        .map(|((name, &ty), value)| (name, ty, value.clone()))
        .collect();
    if let Some(access) = &root.behaviour.access
        && let Some(stored) = &access.stored
    {
        let (address, name) = (writer.constant(&access.address), writer.new_name());
        writer.line(format!("{name} = load.i64 {address}"));
        let bits = (0..64)
            .map(|n| if n < stored.width() { stored } else { &root.operation.memory }.bit(n));
        results.push((name, types::I64, Bits::from_parts(bits)));
    }
    if results.is_empty() {
        let done = Bits::constant(8, 1);
        results.push((writer.constant(&done), types::I8, done));
    }

    let expected = match NonZeroU8::new(writer.number(&root.behaviour.trap()) as u8) {
        Some(code) => format!("traps {}", TrapCode::from_raw(code)),
        None if results.len() == 1 => format!("== {}", writer.number(&results[0].2)),
        None => format!("== [{}]", list(&results, |result| writer.number(&result.2))),
    };
    let Writer { params, body, .. } = &writer;
    let name = root.operation.opcode;
    format!(
        "test interpret\ntest run\nset opt_level=none\ntarget hexagon\n\n\
         function %{name}({}) -> {} {{\nblock0({}):\n{body}    return {}\n}}\n\
         ; run: %{name}({}) {expected}\n",
        list(params, |param| param.1),
        list(&results, |result| result.1),
        list(params, |(name, ty, _)| format!("{name}: {ty}")),
        list(&results, |result| result.0.clone()),
        list(params, |param| writer.number(&param.2)),
    )
}

fn list<T, S: ToString>(items: &[T], each: impl Fn(&T) -> S) -> String {
    items.iter().map(|item| each(item).to_string()).collect::<Vec<_>>().join(", ")
}

struct Writer<'a> {
    path: &'a Path,
    model: &'a Model,
    params: Vec<(String, Type, Bits)>,
    body: String,
    values: usize,
}

impl Writer<'_> {
    fn number(&self, value: &Bits) -> i128 {
        self.model.evaluate(value).signed().expect("a model gives every variable a value")
    }

    fn new_name(&mut self) -> String {
        self.values += 1;
        format!("v{}", self.values - 1)
    }

    fn line(&mut self, text: String) {
        self.body += &format!("    {text}\n");
    }

    fn constant(&mut self, value: &Bits) -> String {
        let name = self.new_name();
        self.line(format!("{name} = iconst.i{} {}", value.width(), self.number(value)));
        name
    }

    fn value(&mut self, index: usize) -> String {
        let value = &self.path.values[index];
        match (value.inst, value.origin) {
            (Some(inst), _) => return self.inst(inst).remove(0),
            (_, Some(Origin::Constant)) => return self.constant(&value.bits),
            _ => {}
        }
        let param = self.new_name();
        let whole = if value.ty == types::I64 { types::I64 } else { types::I32 };
        self.params.push((param.clone(), whole, value.register.clone()));
        if value.origin.is_some() {
            self.line(format!(
                "; To take the path, {param} must be the address of a symbol or slot."
            ));
        }
        if whole == value.ty {
            return param;
        }
        // This leaves the upper bits in the register.
        let name = self.new_name();
        self.line(format!("{name} = ireduce.{} {param}", value.ty));
        name
    }

    /// Returns the names of its results.
    fn inst(&mut self, index: usize) -> Vec<String> {
        let inst = &self.path.insts[index];
        let (operation, opcode) = (&inst.operation, inst.operation.opcode);
        let args: Vec<String> = inst.args.iter().map(|&arg| self.value(arg)).collect();
        let mut text = opcode.to_string();
        if !inst.control.is_invalid() {
            text += &format!(".{}", inst.control);
        }
        if opcode == Opcode::Icmp {
            text += &format!(" {}", operation.condition);
        }
        if let Some(access) = &inst.behaviour.access {
            let (contents, address) =
                (self.constant(&operation.memory), self.constant(&access.address));
            self.line(format!("store {contents}, {address}"));
            text += if self.number(&inst.is_aligned) == 0 { "" } else { " aligned" };
        }
        text += &format!(" {}", args.join(", "));
        if has_offset(opcode) {
            text += &format!("{:+}", self.number(&operation.offset));
        }
        if matches!(opcode.format(), InstructionFormat::CondTrap | InstructionFormat::IntAddTrap) {
            text += &format!(", {USER_TRAP}");
        }
        let names: Vec<String> = inst.results.iter().map(|_| self.new_name()).collect();
        self.line(if names.is_empty() { text } else { format!("{} = {text}", names.join(", ")) });
        names
    }
}
