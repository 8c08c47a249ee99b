//! Gives the rules a constructor for each row that computes a value, and compiles them.

use crate::table::{Row, camel_case};
use cranelift_isle::ast::Def;
use cranelift_isle::codegen::CodegenOptions;
use cranelift_isle::{lexer::Lexer, parser};
use std::path::PathBuf;

fn computing(rows: &[Row]) -> impl Iterator<Item = &Row> {
    rows.iter().filter(|row| {
        row.is_pure() && !row.has("by_name") && !row.is_guarded() && !row.defs.is_empty()
    })
}

/// The type that a row's constructor returns, and the method that emits it.
fn result(row: &Row) -> (&'static str, &'static str) {
    if row.defs.len() == 1 { ("Reg", "compute") } else { ("TwoRegs", "compute_two") }
}

pub fn declarations(rows: &[Row]) -> String {
    let ops: Vec<String> =
        rows.iter().filter(|row| !row.has("by_name")).map(|row| camel_case(&row.name)).collect();
    let mut text = format!("(type Op extern (enum {}))\n", ops.join(" "));
    for row in computing(rows) {
        let (name, result) = (&row.name, result(row).0);
        let params = "Reg ".repeat(row.uses.len()) + &"i32 ".repeat(row.imms.len());
        text += &format!("(decl hx_{name} ({params}) {result})\n");
        text += &format!("(extern constructor hx_{name} hx_{name})\n");
    }
    text
}

/// A macro that implements the constructors, to be called inside `impl Context`.
pub fn constructor_methods(rows: &[Row]) -> String {
    let mut text = String::from("macro_rules! table_constructors { () => {\n");
    for row in computing(rows) {
        let regs: Vec<String> = (0..row.uses.len()).map(|n| format!("reg{n}")).collect();
        let imms: Vec<String> = (0..row.imms.len()).map(|n| format!("imm{n}")).collect();
        let params: String = (regs.iter().map(|name| format!(", {name}: Reg")))
            .chain(imms.iter().map(|name| format!(", {name}: i32")))
            .collect();
        let (result, method) = result(row);
        text += &format!(
            "fn hx_{}(&mut self{params}) -> {result} {{ self.{method}(Op::{}, &[{}], &[{}]) }}\n",
            row.name,
            camel_case(&row.name),
            regs.join(", "),
            imms.join(", ")
        );
    }
    text + "} }\n"
}

/// Fails at the first rule of `source` that has no name. ISLE itself rejects a name given twice.
pub fn require_names(source: &str) -> Result<(), String> {
    // `compile` describes a syntax error better.
    let defs = Lexer::new(0, source).and_then(parser::parse).unwrap_or_default();
    let unnamed = defs.iter().find_map(|def| match def {
        Def::Rule(rule) if rule.name.is_none() => Some(rule.pos.offset),
        _ => None,
    });
    match unnamed {
        Some(offset) => Err(format!("{}: the rule has no name", source[..offset].lines().count())),
        None => Ok(()),
    }
}

pub fn compile(sources: &[PathBuf]) -> Result<String, String> {
    let options = CodegenOptions { exclude_global_allow_pragmas: true, ..Default::default() };
    cranelift_isle::compile::from_files(sources, &options).map_err(|errors| format!("{errors:?}"))
}

#[cfg(test)]
mod tests {
    use super::require_names;

    #[test]
    fn a_rule_needs_a_name() {
        assert_eq!(require_names("(rule same 1 (f x) x)"), Ok(()));
        let unnamed = require_names("(rule same (f x) x)\n\n(rule 1 (f 0) 1)");
        assert_eq!(unnamed, Err("3: the rule has no name".into()));
    }
}
