//! Encodes the packets, and gathers what linkers and runtimes need to know about them.

mod packet;
mod unwind;

pub(crate) use packet::measure;

use crate::check;
use crate::compiled::{CallSite, CompiledFunction, ContextLocation, Handler, SourceRange, Trap};
use crate::error::Error;
use crate::mir::{Block, Catch, Exit, Function, Inst, Link, Packet, Reference, Table, Trace};
use crate::target::settings::Switch;
use crate::target::{Kind, Op, Reg, Reloc, RelocKind, RelocTarget, Target};
use alloc::format;
use alloc::vec::Vec;
use core::ops::Range;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::SourceLoc;

/// Where the blocks and hardware loops start.
pub(crate) struct Labels {
    blocks: SecondaryMap<Block, u32>,
    loops: FxHashMap<u32, Block>,
}

impl Labels {
    pub fn new(func: &Function, traces: &[Trace]) -> Labels {
        let mut labels = Labels {
            blocks: SecondaryMap::with_capacity(func.blocks.len()),
            loops: FxHashMap::default(),
        };
        for trace in traces {
            for &block in &trace.blocks {
                labels.blocks[block] = trace.offset;
                if let Exit::EndLoop(hardware) = func.blocks[block].exit {
                    labels.loops.insert(hardware.id, func.blocks[block].edges[0].target);
                }
            }
        }
        labels
    }

    /// How far it is from the packet at `from` to what `link` names, if that is in this function's code.
    pub fn distance(&self, link: Link, from: u32) -> Option<i32> {
        let block = match link {
            Link::Block(block) => block,
            Link::Loop(hardware) => *self.loops.get(&hardware.id)?,
            _ => return None,
        };
        Some(self.blocks[block] as i32 - from as i32)
    }
}

struct Emitter<'a> {
    func: &'a Function,
    labels: Labels,
    /// Where each jump table is in the read-only data.
    tables: SecondaryMap<Table, u32>,
    out: CompiledFunction,
}

pub(crate) fn run(func: &Function, target: &Target) -> Result<CompiledFunction, Error> {
    let flags = target.flags();
    let mut emitter = Emitter {
        func,
        labels: Labels::new(func, &func.traces),
        tables: SecondaryMap::new(),
        out: CompiledFunction {
            // A packet that straddles two 16-byte fetches can cost a cycle.
            alignment: 1
                << flags.log2_min_function_alignment().max(if target.may_grow() { 4 } else { 2 }),
            data: func.constants.clone(),
            frame: func.frame.layout(),
            ..CompiledFunction::default()
        },
    };
    emitter.jump_tables(flags.is_pic());
    for trace in &func.traces {
        for packet in &trace.packets {
            emitter.encode(packet)?;
            emitter.record(trace, packet);
        }
        packet::pad(&mut emitter.out.code, trace.padding);
    }
    if flags.unwind_info() {
        emitter.out.unwind = unwind::rows(func);
    }
    if target.is_on(Switch::Checkers) {
        check::packets(&emitter.out.code, target.isa_flags().cpu())
            .map_err(|why| Error::Internal(format!("packets: {why}")))?;
    }
    Ok(emitter.out)
}

impl Emitter<'_> {
    /// An entry is its target's address or, if `relative`, its distance from the table.
    fn jump_tables(&mut self, relative: bool) {
        let mut written = SecondaryMap::<Table, bool>::new();
        for data in self.func.order.iter().map(|&block| &self.func.blocks[block]) {
            let Exit::Switch(_, table) = data.exit else { continue };
            if core::mem::replace(&mut written[table], true) {
                continue;
            }
            let start = self.out.data.len().next_multiple_of(4) as u32;
            self.tables[table] = start;
            for (offset, &edge) in (start..).step_by(4).zip(&self.func.tables[table]) {
                let target = self.labels.blocks[data.edges[edge as usize].target];
                let (kind, addend) = if relative {
                    (RelocKind::Pcrel32, target + offset - start)
                } else {
                    (RelocKind::Abs32, target)
                };
                self.out.data_relocs.push(Reloc {
                    offset,
                    kind,
                    target: RelocTarget::Code,
                    addend: addend as i32,
                });
            }
            self.out.data.resize(start as usize + 4 * self.func.tables[table].len(), 0);
        }
    }

    /// The symbol that `link` names, how, and at what offset.
    fn symbol(&self, link: Link) -> Option<(RelocTarget, Reference, i32)> {
        let (symbol, reference) = match link {
            Link::Symbol(symbol, reference) => (symbol, reference),
            Link::Call(call) => self.func.calls[call].callee?,
            Link::Table(table) => {
                return Some((RelocTarget::Data, Reference::Direct, self.tables[table] as i32));
            }
            Link::None | Link::Block(_) | Link::Loop(_) => return None,
        };
        Some((self.func.symbols[symbol].clone(), reference, 0))
    }

    fn record(&mut self, trace: &Trace, packet: &Packet) {
        let insts = || packet.items.iter().map(|item| &item.inst);
        let end = packet.offset + packet.size;
        // Any other `jumpr` returns, or goes through a table.
        let leaves_by_pointer = |inst: &Inst| {
            inst.op == Op::Jumpr && self.func.call_of(inst).is_some() && inst.uses() != [Reg::LR]
        };
        self.out.calls_pointers |=
            insts().any(|inst| inst.op == Op::Callr || leaves_by_pointer(inst));
        if let Some(code) = insts().find_map(|inst| inst.access.trap) {
            self.out.traps.push(Trap { offset: packet.offset, code });
        }
        if let Some(call) = insts()
            .filter(|inst| inst.kind() == Kind::Call)
            .find_map(|inst| self.func.call_of(inst))
        {
            // Only the call that ends a trace can have handlers.
            let handler = |edge: usize| {
                trace.blocks.last().map_or(0, |&block| {
                    self.labels.blocks[self.func.blocks[block].edges[edge].target]
                })
            };
            let handlers = call.catches.iter().map(|&catch| match catch {
                Catch::Tag(tag, edge) => Handler::Tag(tag, handler(edge)),
                Catch::Default(edge) => Handler::Default(handler(edge)),
                Catch::Context(offset) => Handler::Context(ContextLocation::SpOffset(offset)),
            });
            let handlers: Vec<Handler> = handlers.collect();
            self.out.call_sites.push(CallSite {
                return_offset: end,
                handlers,
                stack_map: call.stack_map.clone(),
            });
        }

        // A fault is looked up by its packet's first word, and a call by the last.
        let known = || packet.items.iter().filter(|item| !item.inst.loc.is_default());
        let trap = known().find(|item| item.inst.access.trap.is_some());
        let call = known().find(|item| item.inst.kind() == Kind::Call);
        if let Some(first) = trap.or(call).or_else(|| known().min_by_key(|item| item.origin)) {
            self.locate(packet.offset..packet.offset + 4, first.inst.loc);
            self.locate(packet.offset + 4..end, call.unwrap_or(first).inst.loc);
        }
    }

    fn locate(&mut self, offsets: Range<u32>, location: SourceLoc) {
        match self.out.source_ranges.last_mut() {
            Some(last) if last.location == location && last.offsets.end == offsets.start => {
                last.offsets.end = offsets.end;
            }
            _ if offsets.is_empty() => {}
            _ => self.out.source_ranges.push(SourceRange { offsets, location }),
        }
    }
}
