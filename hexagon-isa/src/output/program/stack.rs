//! How much stack each function of a program needs. Linear.

use super::{Definition, Function, Program, Symbol, SymbolId, Target};
use crate::target::RelocKind;
use alloc::vec;
use alloc::vec::Vec;

/// The stack that a function needs, in bytes below the SP on its entry.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct StackUsage {
    /// The function.
    pub symbol: Symbol,
    /// What it takes itself.
    pub frame: u32,
    /// What it takes with the deepest chain of calls within the program. A tail call counts as a call.
    pub depth: u64,
    /// Whether it can reach a call of an import, whose needs come on top of `depth`.
    pub calls_imports: bool,
    /// The same, for a call through a pointer.
    pub calls_pointers: bool,
    /// Whether it can reach a cycle of calls, so that `depth` is no bound.
    pub is_recursive: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Waiting,
    Open,
    Done,
}

impl Program {
    /// The needs of each function and routine, in the order in which they were added.
    pub fn stack_usage(&self) -> Vec<StackUsage> {
        let mut usage: Vec<StackUsage> =
            self.functions.iter().map(|it| self.own_usage(it)).collect();
        let mut progress = vec![Progress::Waiting; usage.len()];
        let inner =
            |index: usize| callees(&self.functions[index]).filter_map(|id| self.function_index(id));
        // A function is visited before its callees, and again after them.
        let mut work: Vec<(usize, bool)> = (0..usage.len()).map(|index| (index, false)).collect();
        while let Some((index, is_after)) = work.pop() {
            if is_after {
                for callee in inner(index) {
                    let is_open = progress[callee] == Progress::Open;
                    let StackUsage { depth, calls_imports, calls_pointers, is_recursive, .. } =
                        usage[callee];
                    let own = &mut usage[index];
                    own.depth =
                        own.depth.max(u64::from(own.frame) + if is_open { 0 } else { depth });
                    own.calls_imports |= calls_imports;
                    own.calls_pointers |= calls_pointers;
                    own.is_recursive |= is_recursive || is_open;
                }
                progress[index] = Progress::Done;
            } else if progress[index] == Progress::Waiting {
                progress[index] = Progress::Open;
                work.push((index, true));
                work.extend(inner(index).map(|callee| (callee, false)));
            }
        }
        usage
    }

    fn own_usage(&self, function: &Function) -> StackUsage {
        let frame = function.compiled.frame.bytes;
        StackUsage {
            symbol: self.symbols[function.id].symbol.clone(),
            frame,
            depth: frame.into(),
            calls_imports: callees(function).any(|id| self.function_index(id).is_none())
                || function.code_fixups.iter().any(|fixup| {
                    matches!(fixup.kind, RelocKind::GdPltB22Pcrel | RelocKind::GdPltB22PcrelX)
                }),
            calls_pointers: function.compiled.calls_pointers,
            is_recursive: false,
        }
    }

    fn function_index(&self, id: SymbolId) -> Option<usize> {
        match self.symbols[id].definition? {
            Definition::Function(index) => Some(index),
            Definition::Object(_) => None,
        }
    }
}

fn callees(function: &Function) -> impl Iterator<Item = SymbolId> {
    function.code_fixups.iter().filter_map(|fixup| match (fixup.kind, fixup.target) {
        (
            RelocKind::B22Pcrel | RelocKind::PltB22Pcrel | RelocKind::B22PcrelX,
            Target::Symbol(id),
        ) => Some(id),
        _ => None,
    })
}
