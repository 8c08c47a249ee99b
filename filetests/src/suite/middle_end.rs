//! The tests of Cranelift's own analyses and inliner, which never reach the backend.

use crate::ParsedFunction;
use anyhow::{Result, ensure};
use cranelift_codegen::Context;
use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Block, FuncRef, Function, Inst, Opcode, Value};
use hexagon_isa::Backend;
use std::borrow::Cow;
use std::collections::BTreeSet;

/// Checks that the `; dominates:` comment of each branch names just the blocks that its own block is the
/// nearest dominator of. Returns the post-order of the blocks, and the tree.
pub(super) fn dominators(parsed: &ParsedFunction) -> Result<String> {
    let function = &parsed.function;
    let tree = DominatorTree::with_function(function, &ControlFlowGraph::with_function(function));
    let list = |blocks: &mut dyn Iterator<Item = Block>| {
        blocks.map(|block| format!(" {block}")).collect::<String>()
    };
    let mut claims = BTreeSet::new();
    for (line, comment) in parsed.comments() {
        let Some(names) = comment.text.trim_start_matches([';', ' ']).strip_prefix("dominates:")
        else {
            continue;
        };
        let own = match comment.entity {
            AnyEntity::Inst(inst) => function.layout.inst_block(inst),
            _ => None,
        };
        for name in names.split_whitespace() {
            let child =
                own.and_then(|own| tree.children(own).find(|child| child.to_string() == name));
            ensure!(
                child.is_some(),
                parsed
                    .text
                    .source
                    .error(line, format_args!("this is not the nearest dominator of {name}"))
            );
            claims.extend(child);
        }
    }
    for block in function.layout.blocks().filter(|block| !claims.contains(block)) {
        if let Some(parent) = tree.idom(block) {
            return Err(parsed.error(
                block.into(),
                format_args!("no comment says that {parent} dominates {block}"),
            ));
        }
    }
    let mut text = format!(
        "cfg_postorder:{}\ndomtree_preorder {{\n",
        list(&mut tree.cfg_postorder().iter().copied())
    );
    let mut work = Vec::from_iter(function.layout.entry_block());
    while let Some(block) = work.pop() {
        text += &format!("    {block}:{}\n", list(&mut tree.children(block)));
        work.extend(Vec::from_iter(tree.children(block)).into_iter().rev());
    }
    Ok(text + "}\n")
}

/// Has every call of one of these functions replaced by its body.
struct Callees<'a>(&'a [ParsedFunction<'a>]);

impl Inline for Callees<'_> {
    fn inline(
        &mut self,
        caller: &Function,
        _: Inst,
        _: Opcode,
        callee: FuncRef,
        _: &[Value],
    ) -> InlineCommand<'_> {
        let name = caller.dfg.ext_funcs[callee].name.display(Some(&caller.params)).to_string();
        match self.0.iter().find(|parsed| parsed.function.name.to_string() == name) {
            // A callee's own calls stay, so recursion ends.
            Some(parsed) => InlineCommand::Inline {
                callee: Cow::Borrowed(&parsed.function),
                visit_callee: false,
            },
            None => InlineCommand::KeepCall,
        }
    }
}

/// The text of `function` with those of `callees` inlined, after the optimiser if there is a `backend` for that.
pub(super) fn inlined(
    function: &ParsedFunction,
    callees: &[ParsedFunction],
    backend: Option<&Backend>,
) -> Result<String> {
    function.with_context(&mut Context::new(), |context| {
        if !context.inline(Callees(callees))? {
            return Ok(format!("(no functions inlined into {})", context.func.name));
        }
        backend.map_or(Ok(()), |backend| backend.optimize(context))?;
        Ok(context.func.to_string())
    })
}
