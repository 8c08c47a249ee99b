//! Which passes change a function in a run, and which rows of the instruction table are emitted.

use cranelift_codegen::Context;
use cranelift_codegen::ir::Function;
use hexagon_isa::{Backend, CompiledFunction, Observer, RelocTarget, Routine, Scratch};
use std::collections::BTreeSet;
use std::fmt;

/// What these passes make is not in the IR that an observer sees, but any code shows their work.
const MAKERS_OF_CODE: [&str; 2] = ["packetize", "emit"];

const LINE_WIDTH: usize = 100;

#[derive(Default)]
pub struct Coverage {
    passes: BTreeSet<&'static str>,
    rows: BTreeSet<&'static str>,
    /// The routines whose rows are counted already.
    routines: Vec<Routine>,
}

impl Coverage {
    /// Compiles `function` again, since printing it after each pass is too slow for every run.
    pub fn add(&mut self, backend: &Backend, function: &Function) -> anyhow::Result<()> {
        let mut changes = Changes { text: function.to_string(), passes: &mut self.passes };
        let mut context = Context::for_function(function.clone());
        let compiled = backend.compile_with(&mut context, &mut Scratch::default(), &mut changes)?;
        self.passes.extend(MAKERS_OF_CODE);
        self.add_code(backend, &compiled)
    }

    /// Counts the rows of `compiled`, and of the routines that it calls.
    fn add_code(&mut self, backend: &Backend, compiled: &CompiledFunction) -> anyhow::Result<()> {
        self.rows.extend(compiled.instruction_names()?);
        for reloc in &compiled.relocs {
            if let RelocTarget::Routine(routine) = reloc.target
                && !self.routines.contains(&routine)
            {
                self.routines.push(routine);
                self.add_code(backend, &backend.compile_routine(routine)?)?;
            }
        }
        Ok(())
    }

    pub fn merge(&mut self, other: Self) {
        self.passes.extend(other.passes);
        self.rows.extend(other.rows);
    }

    pub fn idle_passes(&self) -> Vec<&'static str> {
        Backend::pass_names().filter(|name| !self.passes.contains(name)).collect()
    }

    pub fn unused_rows(&self) -> Vec<&'static str> {
        Backend::instruction_names().filter(|name| !self.rows.contains(name)).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lists = [
            (self.idle_passes(), self.passes.len(), "passes changed no function"),
            (self.unused_rows(), self.rows.len(), "table rows were never emitted"),
        ];
        for (missed, exercised, what) in lists {
            write!(f, "{} of {} {what}", missed.len(), missed.len() + exercised)?;
            let mut column = LINE_WIDTH;
            for name in missed {
                if column + 1 + name.len() > LINE_WIDTH {
                    f.write_str("\n ")?;
                    column = 1;
                }
                write!(f, " {name}")?;
                column += 1 + name.len();
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

/// Notes each pass after which the function reads differently.
struct Changes<'a> {
    text: String,
    passes: &'a mut BTreeSet<&'static str>,
}

impl Observer for Changes<'_> {
    fn pass_finished(&mut self, name: &'static str, ir: &dyn fmt::Display) {
        let text = ir.to_string();
        if text != self.text {
            self.passes.insert(name);
            self.text = text;
        }
    }
}
