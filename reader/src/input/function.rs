//! Parsing one function, and pointing at the line that an error in it comes from.

use super::Source;
use crate::{Settings, panics};
use anyhow::{Error, Result, anyhow};
use cranelift_codegen::Context;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{
    ExternalName, Function, GlobalValueData, Inst, LibCall, RelSourceLoc, SourceLoc, Value,
    ValueLabel, ValueLabelAssignments, ValueLabelStart,
};
use cranelift_codegen::isa::CallConv;
use cranelift_reader::{Comment, Details, ParseError, ParseOptions, parse_test};
use std::collections::BTreeMap;
use std::fmt::Display;

/// A function gets at most this many verifier errors reported.
const MAX_VERIFIER_ERRORS: usize = 10;
/// What the verifier says of an address of the wrong type.
const ADDRESS_ERRORS: [&str; 3] = ["pointer width", "global value with type i32", "pointer type"];

const C_FUNCTIONS: [(&str, LibCall); 3] =
    [("memcpy", LibCall::Memcpy), ("memmove", LibCall::Memmove), ("memset", LibCall::Memset)];

/// The text of a function, with the comments that follow it.
#[derive(Clone, Copy)]
pub struct FunctionText<'a> {
    /// The file that it is in.
    pub source: &'a Source,
    pub line: usize,
    pub text: &'a str,
    pub(super) call_conv: CallConv,
}

/// A function, and where its parts were written.
pub struct ParsedFunction<'a> {
    /// The function as written.
    pub function: Function,
    pub text: FunctionText<'a>,
    details: Details<'a>,
}

impl<'a> FunctionText<'a> {
    /// Parses the function.
    pub fn parse(self) -> Result<ParsedFunction<'a>> {
        match self.parse_part(self.text) {
            Ok(Ok(mut functions)) => {
                let (function, details) = functions.swap_remove(0);
                let parsed = ParsedFunction { function, text: self, details };
                parsed.check_names()?;
                Ok(parsed)
            }
            Ok(Err(error)) => {
                let line = self.line_at_fault(&error);
                Err(self.error_at(line, explain_parse_error(&error.message)))
            }
            // The parser asserts some of what it should check, and then names no line. The line
            // at fault is the first that it cannot get past.
            Err(panic) => {
                let lines: Vec<usize> = (1..=self.text.lines().count()).collect();
                let good = lines.partition_point(|&n| self.parse_part(self.first_lines(n)).is_ok());
                Err(self.error_at(good + 1, format_args!("malformed CLIF: {}", panic.message)))
            }
        }
    }

    /// The name after its `%`, if it has such a name.
    pub fn name(&self) -> Option<&'a str> {
        let code = self.text.lines().map(|line| line.split(';').next().unwrap_or(line));
        let words = code.flat_map(|line| line.split(|c: char| c.is_whitespace() || c == '('));
        let mut words = words.map(|word| word.strip_prefix("function").unwrap_or(word));
        words.find(|word| !word.is_empty())?.strip_prefix('%')
    }

    /// An error that points at the function's first line.
    pub fn error(&self, cause: impl Display) -> Error {
        self.error_at(1, cause)
    }

    /// Lines count from 1 at the start of the function, as the parser has them.
    fn error_at(&self, line: usize, cause: impl Display) -> Error {
        self.source.error(self.line + line - 1, cause)
    }

    fn parse_part(
        &self,
        text: &'a str,
    ) -> Result<Result<Vec<(Function, Details<'a>)>, ParseError>, panics::Panic> {
        let options =
            ParseOptions { default_calling_convention: self.call_conv, ..ParseOptions::default() };
        panics::catch(|| parse_test(text, options).map(|file| file.functions))
    }

    fn first_lines(&self, count: usize) -> &'a str {
        &self.text[..self.text.split_inclusive('\n').take(count).map(str::len).sum()]
    }

    /// The parser reports the line of the token that it was looking at, which is already the next
    /// line when an instruction is cut short. Then the same error arises without that next line.
    fn line_at_fault(&self, error: &ParseError) -> usize {
        let line = error.location.line_number.max(1);
        let before = self.first_lines(line - 1);
        let arises_earlier = error.message != "expected block header"
            && matches!(self.parse_part(before), Ok(Err(same)) if same.message == error.message);
        let upto = if arises_earlier { before } else { self.first_lines(line) };
        let is_code = |text: &str| !matches!(text.trim_start().bytes().next(), None | Some(b';'));
        upto.lines().zip(1..).filter(|(text, _)| is_code(text)).last().map_or(line, |found| found.1)
    }
}

impl<'a> ParsedFunction<'a> {
    /// Hands the function to `work`, which calls the backend, and points any error at its line.
    pub fn with_context<T>(
        &self,
        context: &mut Context,
        work: impl FnOnce(&mut Context) -> Result<T, hexagon_isa::Error>,
    ) -> Result<T> {
        context.clear();
        context.func.clone_from(&self.function);
        let result = panics::catch(|| work(context))
            .unwrap_or_else(|panic| Err(hexagon_isa::Error::Internal(panic.to_string())));
        result.map_err(|error| match error {
            hexagon_isa::Error::Internal(_) => self.invalidity().unwrap_or(self.explain(&error)),
            _ => self.explain(&error),
        })
    }

    /// Why the function is not valid CLIF, if it is not. The backend is not to blame for what it
    /// does with such a function: the verifier may be off, or may itself have panicked.
    fn invalidity(&self) -> Option<Error> {
        let permissive = "hexagon opt_level=none preserve_frame_pointers enable_pinned_reg";
        let backend = Settings::for_target(permissive).ok()?.backend().ok()?;
        let mut context = Context::for_function(self.function.clone());
        match panics::catch(|| backend.optimize(&mut context)) {
            Ok(result) => result.err().map(|error| self.explain(&error)),
            Err(panic) => {
                let cause = format!("malformed CLIF, on which Cranelift gives up: {panic}");
                Some(self.error(AnyEntity::Function, cause))
            }
        }
    }

    /// Gives each instruction its line in the file, plus `base`, as its source location.
    pub fn locate_instructions(&mut self, base: u32) {
        for inst in (0..self.function.dfg.num_insts()).map(Inst::new) {
            let line = self.details.map.location(inst.into()).map_or(1, |at| at.line_number);
            let line = (self.text.line + line - 1) as u32;
            self.function.set_srcloc(inst, SourceLoc::new(base.saturating_add(line)));
        }
    }

    /// Makes each value a variable, whose label is its number.
    pub fn label_values(&mut self) {
        let function = &self.function;
        let mut labels = BTreeMap::new();
        let mut label = |value: Value, from: SourceLoc| {
            let from = RelSourceLoc::from_base_offset(function.params.base_srcloc(), from);
            labels.insert(
                value,
                ValueLabelAssignments::Starts(vec![ValueLabelStart {
                    from,
                    label: ValueLabel::from_u32(value.as_u32()),
                }]),
            );
        };
        for block in function.layout.blocks() {
            function
                .dfg
                .block_params(block)
                .iter()
                .for_each(|&value| label(value, SourceLoc::default()));
            for inst in function.layout.block_insts(block) {
                function
                    .dfg
                    .inst_results(inst)
                    .iter()
                    .for_each(|&value| label(value, function.srcloc(inst)));
            }
        }
        self.function.dfg.values_labels = Some(labels);
    }

    /// The comments in and after the function, each with its line in the file.
    pub fn comments(&self) -> impl Iterator<Item = (usize, Comment<'a>)> {
        let FunctionText { source, mut line, text, .. } = self.text;
        let mut offset = source.offset_of(text);
        self.details.comments.iter().map(move |comment| {
            let start = source.offset_of(comment.text);
            line += source.text()[offset..start].matches('\n').count();
            offset = start;
            (line, Comment { entity: comment.entity, text: comment.text.trim_end() })
        })
    }

    /// An error that points at the definition of `entity`, or else at the function.
    pub fn error(&self, entity: AnyEntity, cause: impl Display) -> Error {
        let line = self.details.map.location(entity).map_or(1, |at| at.line_number);
        // The parser takes a declaration's line after it has looked at the next token.
        let is_declaration = matches!(
            entity,
            AnyEntity::GlobalValue(_) | AnyEntity::FuncRef(_) | AnyEntity::SigRef(_)
        );
        let name = entity.to_string();
        let declares = |text: &str| text.split('=').next().is_some_and(|head| head.trim() == name);
        let declared = self.text.text.lines().position(declares).filter(|_| is_declaration);
        let line = declared.map_or(line, |index| index + 1);
        self.text.error_at(line, format_args!("in {}: {cause}", self.function.name))
    }

    pub fn explain(&self, error: &hexagon_isa::Error) -> Error {
        match error {
            hexagon_isa::Error::Verifier(errors) => {
                let messages = errors.0.iter().take(MAX_VERIFIER_ERRORS).map(|error| {
                    let is_address = ADDRESS_ERRORS.iter().any(|text| error.message.contains(text))
                        || error.message.starts_with("arg exn");
                    let hint = if is_address { "; addresses on Hexagon are i32" } else { "" };
                    self.error(error.location, format_args!("{}{hint}", error.message)).to_string()
                });
                anyhow!(messages.collect::<Vec<_>>().join("\n"))
            }
            hexagon_isa::Error::Unsupported { inst: Some(inst), .. } => {
                self.error((*inst).into(), error)
            }
            _ => self.error(AnyEntity::Function, error),
        }
    }

    /// Takes `%memcpy`, `%memmove` and `%memset` for the libcalls of those names, which the backend
    /// may expand, unless `is_defined` says that the program has its own.
    pub fn adopt_libcalls(&mut self, is_defined: impl Fn(&str) -> bool) {
        for callee in self.function.dfg.ext_funcs.values_mut() {
            let ExternalName::TestCase(name) = &callee.name else { continue };
            let found = C_FUNCTIONS.iter().find(|(text, _)| text.as_bytes() == name.raw());
            if let Some(&(_, libcall)) = found.filter(|(text, _)| !is_defined(text)) {
                callee.name = ExternalName::LibCall(libcall);
            }
        }
    }

    /// Every name that the function declares, with the entity that declares it.
    pub fn names(&self) -> impl Iterator<Item = (AnyEntity, &ExternalName)> {
        let callees = self.function.dfg.ext_funcs.iter().map(|(id, data)| (id.into(), &data.name));
        let symbols = self.function.global_values.iter().filter_map(|(id, data)| match data {
            GlobalValueData::Symbol { name, .. } => Some((id.into(), name)),
            _ => None,
        });
        callees.chain(symbols)
    }

    /// `userextname3` is an index into a table that text has no way to fill.
    fn check_names(&self) -> Result<()> {
        let table = self.function.params.user_named_funcs();
        let is_missing = |name: &_| matches!(name, &ExternalName::User(id) if !table.is_valid(id));
        match self.names().find(|(_, name)| is_missing(name)) {
            Some((entity, _)) => Err(self.error(entity, "write the name as `%name` or `u0:1`")),
            None => Ok(()),
        }
    }
}

/// Adds what replaces an opcode of older Cranelift.
fn explain_parse_error(message: &str) -> String {
    let Some(opcode) = message.strip_prefix("Unknown opcode: ") else { return message.into() };
    let opcode = opcode.trim_matches('\'');
    match replacement(opcode) {
        Some(new) => format!("`{opcode}` is no longer an opcode; write {new}"),
        None => format!("unknown opcode `{opcode}`"),
    }
}

fn replacement(opcode: &str) -> Option<String> {
    let is_opcode = |name: &&str| name.parse::<cranelift_codegen::ir::Opcode>().is_ok();
    if let Some(base) = opcode.strip_suffix("_imm").filter(is_opcode) {
        return Some(format!("`iconst`, then `{base}`"));
    }
    if let Some(base) = opcode.strip_suffix("_not").filter(is_opcode) {
        return Some(format!("`bnot` of the second operand, then `{base}`"));
    }
    let advice = match opcode {
        "irsub_imm" => "`iconst`, then `isub` with the constant first",
        "stack_load" => "`stack_addr.i32`, then `load`",
        "stack_store" => "`stack_addr.i32`, then `store`",
        "global_value" => "`symbol_value`, or the loads and adds that the global value stands for",
        "brz" | "brnz" => "`brif`, with both destinations",
        "br_icmp" => "`icmp`, then `brif`",
        "bconst" => "`iconst.i8`",
        "bint" => "`uextend`",
        "raw_bitcast" => "`bitcast`",
        "vselect" => "`bitselect`",
        "imin" => "`smin`",
        "imax" => "`smax`",
        "iadd_cout" => "`uadd_overflow` or `sadd_overflow`",
        "isub_bout" => "`usub_overflow` or `ssub_overflow`",
        "iadd_cin" | "iadd_carry" => "`uadd_overflow_cin` or `sadd_overflow_cin`",
        "isub_bin" | "isub_borrow" => "`usub_overflow_bin` or `ssub_overflow_bin`",
        "heap_addr" | "table_addr" => "the bounds check and the `iadd` that it stands for",
        _ => return None,
    };
    Some(advice.into())
}
