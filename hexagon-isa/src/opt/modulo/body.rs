//! A loop's body in the form that is scheduled: unrolled, and with its pointers set apart.
//!
//! A *pointer* is a parameter that steps by a constant and is only ever the base of accesses. Those
//! accesses do not depend on the step at all, since their offsets can be worked out once it is known
//! where they and the step have gone.

use crate::analysis::CountedLoop;
use crate::analysis::dependence::{Footprint, Streams};
use crate::edit::Renaming;
use crate::mir::{Function, Inst, Regs};
use crate::opt::loops::copies::advance;
use crate::target::{Op, Reg};
use alloc::vec::Vec;

#[derive(Clone, Copy)]
pub(super) struct Pointer {
    pub param: Reg,
    pub next: Reg,
    pub first: Reg,
    /// In one iteration of the original loop.
    pub step: i32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Plain,
    /// An access at this offset from where the pointer is when the body starts.
    Access {
        pointer: usize,
        offset: i32,
    },
    /// The step of a pointer that no access can post-increment.
    Step {
        pointer: usize,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    pub inst: Inst,
    pub role: Role,
    /// `None` for a node that the pipeliner has added.
    pub footprint: Option<Footprint>,
}

/// A value carried round the loop.
#[derive(Clone, Copy)]
pub(super) struct Carried {
    pub param: Reg,
    pub first: Reg,
    pub next: Reg,
}

/// The original loop.
pub(super) struct Source {
    nodes: Vec<Node>,
    carried: Vec<Carried>,
    pointers: Vec<Pointer>,
    outputs: Regs,
}

impl Source {
    pub fn new(func: &Function, this: &CountedLoop, streams: &Streams) -> Source {
        let data = &func.blocks[this.header];
        let nodes = data.insts.iter().enumerate().map(|(index, &inst)| Node {
            inst,
            role: Role::Plain,
            footprint: Some(streams.footprint(index)),
        });
        let mut source = Source {
            nodes: nodes.collect(),
            carried: Vec::new(),
            pointers: Vec::new(),
            outputs: data.edges[1].args.clone(),
        };
        let nexts = this.nexts(func);
        for ((param, first), &next) in
            this.params(func).into_iter().zip(this.firsts.clone()).zip(&nexts)
        {
            let is_private =
                nexts.iter().filter(|&&other| other == next || other == param).count() == 1;
            if !is_private || source.float(func, Carried { param, first, next }).is_none() {
                source.carried.push(Carried { param, first, next });
            }
        }
        source
    }

    /// Makes a pointer of a carried value, if it is one.
    fn float(&mut self, func: &Function, Carried { param, first, next }: Carried) -> Option<()> {
        let is_step =
            |node: &Node| node.inst.is(Op::AddImm) && node.inst.regs[..2] == [next, param];
        let at = self.nodes.iter().position(is_step)?;
        let (step, pointer) = (self.nodes[at].inst.imms[0], self.pointers.len());
        let mut roles = Vec::new();
        for (index, node) in self.nodes.iter().enumerate().filter(|&(index, _)| index != at) {
            let mut reads = 0;
            func.each_use(&node.inst, |reg| reads += usize::from(reg == param || reg == next));
            if reads > 0 {
                let (base, offset) = node
                    .inst
                    .plain_base()
                    .filter(|&(base, _)| reads == 1 && (base == param || base == next))?;
                // HVX has no extenders, but a few vectors are near enough.
                let is_near = node.inst.row().is_hvx() && node.inst.words_at(step).is_some();
                if !node.inst.takes_any_offset() && !is_near {
                    return None;
                }
                roles.push((
                    index,
                    Role::Access {
                        pointer,
                        offset: offset.wrapping_add(if base == next { step } else { 0 }),
                    },
                ));
            }
        }
        roles.first()?;
        roles.into_iter().for_each(|(index, role)| self.nodes[index].role = role);
        self.nodes.remove(at);
        self.pointers.push(Pointer { param, next, first, step });
        Some(())
    }

    /// Roughly what the plain loop will hold, once its accesses step their own pointers.
    pub fn insts_without_steps(&self) -> Vec<Inst> {
        self.nodes.iter().map(|node| node.inst).collect()
    }
}

#[derive(Clone)]
pub(super) struct Body {
    /// Those that touch memory are in the order of the original.
    pub nodes: Vec<Node>,
    /// Each `next` is the result of a node, and of no other carried value.
    pub carried: Vec<Carried>,
    pub pointers: Vec<Pointer>,
    /// What the loop hands on: each the result of a node, a pointer's register, or an invariant.
    pub outputs: Regs,
    /// How many iterations of the original loop it does.
    pub copies: usize,
}

impl Body {
    pub fn new(func: &mut Function, source: &Source, copies: usize) -> Body {
        let params: Regs = source.carried.iter().map(|value| value.param).collect();
        let nexts: Regs = source.carried.iter().map(|value| value.next).collect();
        let mut renaming = Renaming::default();
        let mut nodes = Vec::with_capacity(copies * source.nodes.len());
        for copy in 0..copies as i32 {
            if copy > 0 {
                advance(&mut renaming, &params, &nexts);
            }
            for node in &source.nodes {
                let mut node = Node {
                    inst: renaming.copy(func, &node.inst),
                    footprint: node.footprint.map(|footprint| footprint.after(copy)),
                    ..*node
                };
                if let Role::Access { pointer, offset } = &mut node.role {
                    *offset =
                        offset.wrapping_add(source.pointers[*pointer].step.wrapping_mul(copy));
                    // Its real base and offset come once it is placed.
                    node.inst = node.inst.rebased(Reg::SP, 0).unwrap_or(node.inst);
                }
                nodes.push(node);
            }
        }
        let mut body = Body {
            nodes,
            carried: source
                .carried
                .iter()
                .map(|&value| Carried { next: renaming.get(value.next), ..value })
                .collect(),
            pointers: source.pointers.clone(),
            outputs: source.outputs.iter().map(|&reg| renaming.get(reg)).collect(),
            copies,
        };
        body.add_steps();
        body.add_unavoidable_copies(func);
        body
    }

    /// How far a pointer moves in the whole body.
    pub fn stride(&self, pointer: usize) -> i32 {
        self.pointers[pointer].step.wrapping_mul(self.copies as i32)
    }

    fn add_steps(&mut self) {
        for pointer in 0..self.pointers.len() {
            let stride = self.stride(pointer);
            let mut accesses = self.nodes.iter().filter(
                |node| matches!(node.role, Role::Access { pointer: own, .. } if own == pointer),
            );
            if !accesses.all(|node| node.inst.can_step(stride)) {
                let inst = Inst::new(Op::AddImm, &[Reg::NONE, Reg::SP], &[stride]);
                self.nodes.push(Node { inst, role: Role::Step { pointer }, footprint: None });
            }
        }
    }

    /// Appends a node that copies `reg`, and returns its result.
    pub fn copy_of(&mut self, func: &mut Function, reg: Reg) -> Reg {
        let copy = func.new_reg(reg.class());
        self.nodes.push(Node { inst: Inst::copy(copy, reg), role: Role::Plain, footprint: None });
        copy
    }

    fn is_result(&self, reg: Reg) -> bool {
        self.nodes.iter().any(|node| node.inst.defs().iter().any(|def| def.overlaps(reg)))
    }

    fn is_param(&self, reg: Reg) -> bool {
        self.carried.iter().any(|value| value.param.overlaps(reg))
    }

    /// Makes a node of each move that the allocator would have to add, so that it gets a slot.
    fn add_unavoidable_copies(&mut self, func: &mut Function) {
        for index in 0..self.carried.len() {
            let next = self.carried[index].next;
            if !self.is_result(next)
                || self.carried[..index].iter().any(|other| other.next.overlaps(next))
            {
                self.carried[index].next = self.copy_of(func, next);
            }
        }
        for index in 0..self.outputs.len() {
            if self.is_param(self.outputs[index]) {
                self.outputs[index] = self.copy_of(func, self.outputs[index]);
            }
        }
        // A value can be overwritten once at most, whether as itself or as the parameter it becomes.
        let mut overwritten: Vec<Reg> = Vec::new();
        for index in 0..self.nodes.len() {
            let Some((_, input)) = self.nodes[index].inst.ties().next() else { continue };
            let carried = self.carried.iter().find(|value| value.param == input);
            let value = carried.map_or(input, |value| value.next);
            let is_whole = self.nodes.iter().any(|node| node.inst.defs().contains(&value));
            if is_whole && !overwritten.iter().any(|other| other.overlaps(value)) {
                overwritten.push(value);
            } else {
                self.untie(func, index);
            }
        }
    }

    /// Gives a node a copy of its tied input to overwrite.
    pub fn untie(&mut self, func: &mut Function, index: usize) {
        let mut inst = self.nodes[index].inst;
        if let Some(input) = inst.tied_input_mut() {
            *input = self.copy_of(func, *input);
            self.nodes[index].inst = inst;
        }
    }
}
