//! Compiles an expression in `x` and `y` to a Hexagon object, as `int evaluate(int x, int y)`.
//!
//!     cargo run --example aot -- "(x + 3) * y / 7" evaluate.o

use anyhow::{Context as _, Result, bail, ensure};
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{AbiParam, InstBuilder, Value};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{Linkage, Module, default_libcall_names};
use hexagon_isa::module::{ObjectBuilder, ObjectModule};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let source = arguments.next().unwrap_or("(x + 3) * y / 7".into());
    let path = arguments.next().unwrap_or("evaluate.o".into());

    // These lines alone know that the target is Hexagon.
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    let backend = hexagon_isa::Builder::from_name("hexagon")?.finish(Flags::new(flags))?;
    let mut module =
        ObjectModule::new(ObjectBuilder::new(backend, "aot", default_libcall_names())?);

    define_evaluate(&mut module, &source)?;
    std::fs::write(&path, module.finish().emit()?)
        .with_context(|| format!("cannot write {path}"))?;
    println!("wrote {path}: int evaluate(int x, int y) {{ return {source}; }}");
    Ok(())
}

fn define_evaluate(module: &mut impl Module, source: &str) -> Result<()> {
    let mut context = module.make_context();
    context.func.signature.params.extend([AbiParam::new(I32); 2]);
    context.func.signature.returns.push(AbiParam::new(I32));
    let id = module.declare_function("evaluate", Linkage::Export, &context.func.signature)?;

    let mut scratch = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut context.func, &mut scratch);
    let entry = builder.create_block();
    let [x, y] = [I32; 2].map(|ty| builder.append_block_param(entry, ty));
    builder.switch_to_block(entry);
    builder.seal_block(entry);

    let mut parser = Parser { rest: source, builder: &mut builder, x, y };
    let result = parser.sum()?;
    ensure!(parser.rest.is_empty(), "expected an operator at `{}`", parser.rest);
    builder.ins().return_(&[result]);
    builder.finalize(module.target_config());
    Ok(module.define_function(id, &mut context)?)
}

/// Emits CLIF as it reads.
struct Parser<'a, 'b> {
    rest: &'a str,
    builder: &'a mut FunctionBuilder<'b>,
    x: Value,
    y: Value,
}

impl Parser<'_, '_> {
    /// Takes the next character if it is one of `choices`.
    fn take(&mut self, choices: &str) -> Option<char> {
        self.rest = self.rest.trim_start();
        let next = self.rest.chars().next().filter(|&next| choices.contains(next))?;
        self.rest = &self.rest[1..];
        Some(next)
    }

    fn sum(&mut self) -> Result<Value> {
        let mut left = self.product()?;
        while let Some(operator) = self.take("+-") {
            let (right, ins) = (self.product()?, self.builder.ins());
            left = if operator == '+' { ins.iadd(left, right) } else { ins.isub(left, right) };
        }
        Ok(left)
    }

    fn product(&mut self) -> Result<Value> {
        let mut left = self.operand()?;
        while let Some(operator) = self.take("*/") {
            let (right, ins) = (self.operand()?, self.builder.ins());
            left = if operator == '*' { ins.imul(left, right) } else { ins.sdiv(left, right) };
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Value> {
        match self.take("xy-(") {
            Some('x') => Ok(self.x),
            Some('y') => Ok(self.y),
            Some('-') => self.operand().map(|value| self.builder.ins().ineg(value)),
            Some(_) => {
                let value = self.sum()?;
                ensure!(self.take(")").is_some(), "expected `)` at `{}`", self.rest);
                Ok(value)
            }
            None => {
                let rest = self.rest.trim_start_matches(|c: char| c.is_ascii_digit());
                let Ok(number) = self.rest[..self.rest.len() - rest.len()].parse::<u32>() else {
                    bail!("expected x, y or a 32-bit number at `{}`", self.rest);
                };
                self.rest = rest;
                Ok(self.builder.ins().iconst(I32, i64::from(number)))
            }
        }
    }
}
