//! Prints the machine IR, with instructions in Hexagon's syntax.

use super::{Edge, Exit, Fixed, Function, HardwareLoop, Inst, Link, Placed, Reference};
use crate::target::{Reg, RelocTarget, Word};
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::fmt;

fn list<T>(items: &[T], each: impl Fn(&T) -> String) -> String {
    items.iter().map(each).collect::<Vec<_>>().join(", ")
}

fn parenthesised(regs: &[Reg]) -> String {
    if regs.is_empty() { String::new() } else { format!("({})", list(regs, Reg::to_string)) }
}

fn edge(edge: &Edge) -> String {
    format!("{}{}", edge.target, parenthesised(&edge.args))
}

fn fixed(fixed: &Fixed) -> String {
    let Fixed { value, place } = fixed;
    if value == place { value.to_string() } else { format!("{value}@{place}") }
}

impl Function {
    fn link_name(&self, link: Link) -> Option<String> {
        let (symbol, reference) = match link {
            Link::None => return None,
            Link::Block(block) => return Some(block.to_string()),
            Link::Loop(hardware) => return Some(format!("start{}", hardware.id)),
            Link::Table(table) => return Some(table.to_string()),
            Link::Symbol(symbol, reference) => (symbol, reference),
            Link::Call(call) => self.calls[call].callee?,
        };
        let name = match &self.symbols[symbol] {
            RelocTarget::External(name) => name.display(None).to_string(),
            RelocTarget::Routine(routine) => routine.symbol().into(),
            other => format!("{other:?}"),
        };
        Some(if reference == Reference::Direct { name } else { format!("{name}@{reference:?}") })
    }

    pub fn print_inst(&self, f: &mut fmt::Formatter, inst: &Inst) -> fmt::Result {
        self.print_placed(f, &Placed::new(*inst, 0))
    }

    pub fn print_placed(&self, f: &mut fmt::Formatter, placed: &Placed) -> fmt::Result {
        let inst = &placed.inst;
        let mut word = Word { dot_new: placed.dot_new, ..Word::new(placed.op()) };
        (word.regs, word.imms, word.extended) = (inst.regs, inst.imms, inst.needs_extender());
        if let Some(guard) = inst.guard {
            (word.guard, word.negated) = (guard.pred, guard.negated);
        }
        let addend = inst.row().extendable().map_or(0, |index| inst.imms[index]);
        let symbol = self.link_name(inst.link).map(|name| match inst.link {
            Link::Symbol(..) if addend != 0 => format!("{name}{addend:+}"),
            _ => name,
        });
        word.print(f, symbol.as_ref().map(|name| name as &dyn fmt::Display))?;
        if let Some(call) = self.call_of(inst) {
            if let (Some(name), None) = (&symbol, inst.row().extendable()) {
                write!(f, " {name}")?;
            }
            write!(f, " ({})", list(&call.args, fixed))?;
            if !call.results.is_empty() {
                write!(f, " -> {}", list(&call.results, fixed))?;
            }
        }
        for (_, input) in inst.ties().filter(|(result, input)| result != input) {
            write!(f, " [from {input}]")?;
        }
        if inst.access.unaligned {
            f.write_str(" [unaligned]")?;
        }
        inst.access.trap.map_or(Ok(()), |code| write!(f, " [{code}]"))
    }
}

impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for &block in &self.order {
            let data = &self.blocks[block];
            let cold = if data.cold { " cold" } else { "" };
            writeln!(f, "{block}{}{cold}:", parenthesised(&data.params))?;
            for inst in &data.insts {
                f.write_str("  ")?;
                self.print_inst(f, inst)?;
                writeln!(f)?;
            }
            let edges = list(&data.edges, edge);
            match data.exit {
                Exit::None => {}
                Exit::Jump => writeln!(f, "  jump {edges}")?,
                Exit::Branch(pred) => writeln!(f, "  branch {pred}, {edges}")?,
                Exit::Repeat(count) => writeln!(f, "  repeat {count}, {edges}")?,
                Exit::EndLoop(HardwareLoop { id, level }) => {
                    writeln!(f, "  endloop{level} start{id}, {edges}")?
                }
                Exit::Switch(reg, table) => writeln!(f, "  switch {reg}, {table}, {edges}")?,
                Exit::Invoke => writeln!(f, "  resume {edges}")?,
            }
        }
        Ok(())
    }
}
