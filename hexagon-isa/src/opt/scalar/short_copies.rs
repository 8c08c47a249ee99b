//! Replaces a call of `memcpy`, `memmove` or `memset`, for a few bytes, by loads and stores.
//!
//! ```text
//! memcpy(p,q,#8)    =>    x = memd(q); memd(p) = x
//! ```
//!
//! In a loop, a longer one whose alignment is not known tests for it, and keeps the call out of line.
//! For `memmove`, every load comes before the first store. Linear.

use crate::analysis::{Defs, KnownBits, Loops};
use crate::mir::{Access, Block, BlockData, Edge, Exit, Function, Inst, Link};
use crate::target::{Op, Reg, RelocTarget};
use alloc::vec::Vec;
use cranelift_codegen::ir::{ExternalName, LibCall};

/// The most stores, outside a loop and in one.
const MAX_STORES: [u32; 2] = [4, 16];
/// The most bytes that are loaded before the first store.
const MAX_HELD: u32 = 32;
/// A block that is this long, and whole words, is more likely a struct than a string.
const STRUCT_BYTES: u32 = 20;

fn function_of(target: &RelocTarget) -> Option<LibCall> {
    use LibCall::{Memcpy, Memmove, Memset};
    match target {
        &RelocTarget::External(ExternalName::LibCall(call @ (Memcpy | Memmove | Memset))) => {
            Some(call)
        }
        _ => None,
    }
}

pub(crate) fn applies(func: &Function) -> bool {
    func.symbols.values().any(|target| function_of(target).is_some())
}

pub(crate) fn run(func: &mut Function) -> bool {
    let (cfg, loops) = Loops::find(func);
    let (defs, known) = (Defs::new(func), KnownBits::new(func, &cfg));
    let mut found: Vec<(Block, usize, Transfer)> = Vec::new();
    for &block in func.order.iter().filter(|&&block| !func.blocks[block].cold) {
        let data = &func.blocks[block];
        let plain = data.insts.len() - usize::from(data.exit == Exit::Invoke);
        for (index, inst) in data.insts[..plain].iter().enumerate() {
            let copy = Transfer::of(func, &defs, &known, inst, loops.depth(block) > 0);
            found.extend(copy.map(|copy| (block, index, copy)));
        }
    }
    // From the end, so that the places of the others hold.
    for in_block in found.chunk_by(|a, b| a.0 == b.0) {
        let (block, mut backwards) = (in_block[0].0, Vec::new());
        for (_, index, copy) in in_block.iter().rev() {
            backwards.extend(func.blocks[block].insts.drain(index + 1..).rev());
            let call = func.blocks[block].insts.pop().expect("it was found there");
            let mut accesses = copy.accesses(func);
            accesses.iter_mut().for_each(|inst| inst.loc = call.loc);
            backwards.extend(copy.result.map(|result| Inst::copy(result, copy.to)));
            if copy.is_tested {
                let rest = backwards.drain(..).rev().collect();
                copy.test(func, block, accesses, call, rest);
            } else {
                backwards.extend(accesses.into_iter().rev());
            }
        }
        func.blocks[block].insts.extend(backwards.into_iter().rev());
    }
    func.sort_blocks();
    !found.is_empty()
}

/// A call that is worth replacing.
struct Transfer {
    function: LibCall,
    to: Reg,
    /// The address to read, or the byte to write.
    from: Reg,
    bytes: u32,
    result: Option<Reg>,
    /// What `to` and `from` are multiples of, in the code that takes its place.
    alignments: [u32; 2],
    /// Whether that takes a test.
    is_tested: bool,
}

impl Transfer {
    fn of(
        func: &Function,
        defs: &Defs,
        known: &KnownBits,
        inst: &Inst,
        is_in_loop: bool,
    ) -> Option<Transfer> {
        let call = func.call_of(inst).filter(|_| inst.op == Op::Call)?;
        let function = function_of(&func.symbols[call.callee?.0])?;
        let ([to, from, length], [] | [_]) = (&call.args[..], &call.results[..]) else {
            return None;
        };
        let [to, from] = [to.value, from.value];
        let bytes = defs.inst(func, length.value).filter(|def| def.is(Op::Set))?.imms[0] as u32;
        let most = MAX_STORES[usize::from(is_in_loop)];
        if bytes > 8 * most || function == LibCall::Memmove && bytes > MAX_HELD {
            return None;
        }
        let alignment = |reg: Reg| 1 << known.of(reg).trailing_zeros().min(3);
        let mut alignments =
            [alignment(to), if function == LibCall::Memset { 8 } else { alignment(from) }];
        // A misaligned load takes about two accesses for each word or pair.
        let is_short = |[to, from]: [u32; 2]| {
            pieces(bytes, to).count() as u32 <= most && (from >= 4 || bytes <= most)
        };
        let is_tested = !is_short(alignments);
        if is_tested {
            alignments = alignments.map(|alignment| alignment.max(4));
        }
        let is_likely = is_in_loop && bytes >= STRUCT_BYTES && bytes.is_multiple_of(4);
        let result = call.results.first().map(|result| result.value);
        (!is_tested || is_likely && is_short(alignments)).then_some(Transfer {
            function,
            to,
            from,
            bytes,
            result,
            alignments,
            is_tested,
        })
    }

    fn accesses(&self, func: &mut Function) -> Vec<Inst> {
        let (mut out, mut stores) = (Vec::new(), Vec::new());
        let access = |size: u32, alignment: u32| Access {
            unaligned: size > alignment,
            known_alignment: if size > alignment { alignment as u8 } else { 0 },
            ..Access::default()
        };
        let fill = (self.function == LibCall::Memset)
            .then(|| func.emit(&mut out, Op::Vsplatb, &[self.from], &[]));
        // Only a misaligned source gains by loads that are wider than the stores.
        let [to, from] = self.alignments;
        let widest = if from < 4 { 8 } else { to.min(from) };
        for (offset, size) in pieces(self.bytes, widest) {
            let at = [offset as i32];
            let value = match fill {
                Some(pair) => {
                    if size == 8 {
                        pair
                    } else {
                        pair.low()
                    }
                }
                None => {
                    let load = func.new_inst(Op::load_of(size), &[self.from], &at);
                    out.push(load.accessing(access(size, from)));
                    load.def()
                }
            };
            let store = Inst::new(Op::store_of(size), &[self.to, value], &at);
            stores.push(store.accessing(access(size, to)));
            if self.function == LibCall::Memcpy && (offset + size).is_multiple_of(MAX_HELD) {
                out.append(&mut stores);
            }
        }
        out.append(&mut stores);
        out
    }

    /// Ends `block` with a test of the alignment, which leads through `accesses` or `call` to `rest`.
    fn test(
        &self,
        func: &mut Function,
        block: Block,
        accesses: Vec<Inst>,
        call: Inst,
        rest: Vec<Inst>,
    ) {
        let [fast, slow, join] = [false, true, false].map(|cold| func.new_block(cold));
        let first = core::mem::take(&mut func.blocks[block]);
        func.blocks[block] =
            BlockData { params: first.params, insts: first.insts, ..Default::default() };
        func.blocks[join] = BlockData { params: Default::default(), insts: rest, ..first };
        let bits = match self.function {
            LibCall::Memset => self.to,
            _ => func.append(block, Op::Or, &[self.to, self.from], &[]),
        };
        let is_aligned = func.append(block, Op::BitsclrImm, &[bits], &[3]);
        func.blocks[block].branch(is_aligned, Edge::to(fast), Edge::to(slow));
        if let Link::Call(id) = call.link {
            func.calls[id].results.clear();
        }
        for (arm, insts) in [(fast, accesses), (slow, alloc::vec![call])] {
            func.blocks[arm].insts = insts;
            func.blocks[arm].jump(Edge::to(join));
        }
    }
}

/// The offsets and sizes of the accesses, of at most `widest` bytes, that cover `bytes`.
fn pieces(bytes: u32, widest: u32) -> impl Iterator<Item = (u32, u32)> {
    let piece =
        move |offset: u32| Some((offset, widest.min(1 << (bytes - offset).checked_ilog2()?)));
    core::iter::successors(piece(0), move |&(offset, size)| piece(offset + size))
}
