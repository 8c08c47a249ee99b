//! Jumps, branches, jump tables and the edges of `try_call`.

use super::{Lowering, context};
use crate::error::Error;
use crate::mir::{Access, Area, Block, Catch, Edge, Exit, Inst, Link, Table};
use crate::target::{Op, Reg};
use alloc::vec::Vec;
use cranelift_codegen::FxHashMap;
use cranelift_codegen::ir::{
    self, BlockArg, BlockCall, ExceptionTableItem, InstructionData, Opcode, Value,
};
use smallvec::SmallVec;

impl Lowering<'_> {
    pub(super) fn lower_terminator(&mut self, inst: ir::Inst) -> Result<(), Error> {
        self.func.blocks[self.block].exit_loc = self.loc;
        match self.clif.dfg.insts[inst] {
            InstructionData::Jump { destination, .. } => {
                let edge = self.edge(destination, &[]);
                self.func.blocks[self.block].jump(edge);
            }
            InstructionData::Brif { arg, blocks, .. } => {
                let mut edges = blocks.map(|call| self.edge(call, &[]));
                let guard = context::nonzero(self, arg);
                if guard.negated {
                    edges.reverse();
                }
                let [taken, other] = edges;
                self.func.blocks[self.block].branch(guard.pred, taken, other);
            }
            InstructionData::BranchTable { arg, table, .. } => self.lower_table(arg, table),
            InstructionData::Trap { code, .. } => {
                self.push(Inst::trap(code, None));
                self.func.blocks[self.block].cold |= self.block != self.func.entry();
            }
            InstructionData::MultiAry { opcode: Opcode::Return, .. } => {
                self.lower_return(self.clif.dfg.inst_args(inst));
            }
            _ => return Err(self.cannot_lower(inst)),
        }
        Ok(())
    }

    /// `produced` holds what a `try_call` gives this edge: its results, or the exception's payloads.
    fn edge(&mut self, call: BlockCall, produced: &[Reg]) -> Edge {
        let pool = &self.clif.dfg.value_lists;
        let args = call.args(pool).map(|arg| match arg {
            BlockArg::Value(value) => self.value(value),
            BlockArg::TryCallRet(index) | BlockArg::TryCallExn(index) => produced[index as usize],
        });
        let args = args.collect();
        Edge { target: self.blocks[call.block(pool)].expect("successors are reachable"), args }
    }

    /// Goes on in a new block, as cold as the current one.
    fn continue_in_new_block(&mut self) -> Block {
        self.block = self.func.new_block(self.func.blocks[self.block].cold);
        self.func.blocks[self.block].exit_loc = self.loc;
        self.block
    }

    fn lower_table(&mut self, index: Value, table: ir::JumpTable) {
        let table = &self.clif.dfg.jump_tables[table];
        let default = self.edge(table.default_block(), &[]);
        let Some(last) = table.as_slice().len().checked_sub(1) else {
            return self.func.blocks[self.block].jump(default);
        };
        let index = self.value(index);
        let outside = self.compute(Op::CmpGtuImm, &[index], &[last as i32]);
        // A core that guesses its way past the check reads the first entry.
        let index = match self.target.flags().enable_table_access_spectre_mitigation() {
            true => self.compute(Op::MuxImmReg, &[outside, index], &[0]),
            false => index,
        };
        let (check, switch) = (self.block, self.continue_in_new_block());
        self.func.blocks[check].branch(outside, default, Edge::to(switch));

        // Each distinct target gets one edge, and its arguments a block of their own.
        let mut known: FxHashMap<(ir::Block, Vec<BlockArg>), u32> = FxHashMap::default();
        let mut edges = SmallVec::new();
        let pool = &self.clif.dfg.value_lists;
        let entries = table.as_slice().iter().map(|&call| {
            *known.entry((call.block(pool), call.args(pool).collect())).or_insert_with(|| {
                let case = self.continue_in_new_block();
                let edge = self.edge(call, &[]);
                self.func.blocks[case].jump(edge);
                edges.push(Edge::to(case));
                edges.len() as u32 - 1
            })
        });
        let entries = entries.collect();
        let table = self.func.tables.push(entries);

        self.block = switch;
        let target = self.table_entry(table, index);
        let data = &mut self.func.blocks[switch];
        (data.exit, data.edges) = (Exit::Switch(target, table), edges);
    }

    /// The load must stay behind the range check. Position-independent entries are relative to the table.
    fn table_entry(&mut self, table: Table, index: Reg) -> Reg {
        let (link, access) = (Link::Table(table), Access::to(Area::Constant));
        if !self.target.flags().is_pic() {
            let load = self.func.new_inst(Op::LoadWScaled, &[index], &[2, 0]);
            self.push(load.linked(link).accessing(access));
            return load.def();
        }
        let start = self.near_address(link, 0);
        let load = self.func.new_inst(Op::LoadWIndexed, &[start, index], &[2]);
        self.push(load.accessing(access));
        self.compute(Op::Add, &[start, load.def()], &[])
    }

    /// The block on an edge of the `try_call` that ends `block`. Edge 0 is the normal return.
    fn landing(&mut self, block: ir::Block, edge: usize) -> Block {
        let func = &mut self.func;
        *self.landings.entry((block, edge)).or_insert_with(|| func.new_block(edge > 0))
    }

    pub(super) fn handler_address(&mut self, block: ir::Block, index: i64) -> Result<Reg, Error> {
        let is_reached =
            self.blocks[block].is_some() || Some(block) == self.clif.layout.entry_block();
        let last = self.clif.layout.last_inst(block);
        let table = last.and_then(|inst| self.clif.dfg.insts[inst].exception_table());
        let handlers =
            table.map_or(0, |table| self.clif.dfg.exception_tables[table].all_branches().len() - 1);
        let target = match usize::try_from(index) {
            // The call is never made, so nothing can resume at its handler: any address will do.
            _ if !is_reached => self.func.entry(),
            Ok(index) if index < handlers => self.landing(block, index + 1),
            _ => return Err(Error::unsupported("the address of a handler that no call has", None)),
        };
        Ok(self.compute_linked(Op::AddPc, &[], 0, Link::Block(target)))
    }

    /// Stores the table's context values in the frame, where an unwinder can find them.
    pub(super) fn catches(&mut self, table: &ir::ExceptionTableData) -> Result<Vec<Catch>, Error> {
        let mut edge = 0;
        let mut next_edge = || {
            edge += 1;
            edge
        };
        let items = table.items().map(|item| {
            Ok(match item {
                ExceptionTableItem::Tag(tag, _) => Catch::Tag(tag, next_edge()),
                ExceptionTableItem::Default(_) => Catch::Default(next_edge()),
                ExceptionTableItem::Context(value) => {
                    let (offset, context) =
                        (self.func.frame.reserve(4, 4)?, self.value(value).low());
                    self.push(Inst::new(Op::StoreW, &[Reg::SP, context], &[offset as i32]));
                    Catch::Context(offset)
                }
            })
        });
        items.collect()
    }

    /// Ends the block, whose last instruction is a `try_call`. `results` is called in the block
    /// that it returns to.
    pub(super) fn resume(
        &mut self,
        table: &ir::ExceptionTableData,
        payloads: [Reg; 2],
        results: impl FnOnce(&mut Self) -> SmallVec<[Reg; 2]>,
    ) {
        let (caller, count) = (self.block, table.all_branches().len());
        let edges = (0..count).map(|edge| Edge::to(self.landing(self.clif_block, edge))).collect();
        let data = &mut self.func.blocks[caller];
        (data.exit, data.edges) = (Exit::Invoke, edges);

        self.block = self.landing(self.clif_block, 0);
        let results = results(self);
        let edge = self.edge(*table.normal_return(), &results);
        self.func.blocks[self.block].jump(edge);
        for (index, &handler) in table.all_branches()[..count - 1].iter().enumerate() {
            self.block = self.landing(self.clif_block, index + 1);
            let edge = self.edge(handler, &payloads);
            self.func.blocks[self.block].jump(edge);
        }
    }
}
