//! What one program is made of. Each uses few features, so that it uses them densely enough for
//! the passes to find their patterns.

use super::Choices;
use super::wide_loops::WideLoop;
use crate::settings::{FRAME_POINTERS, HVX, PINNED_REGISTER, has};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::*;

pub const INTEGERS: [Type; 5] = [I8, I16, I32, I64, I128];
const VECTORS: [Type; 6] = [I8X16, I16X8, I32X4, I64X2, F32X4, F64X2];
const SHORT_VECTORS: [Type; 6] = [I8X8, I16X4, I32X2, F32X2, I8X4, I16X2];

pub struct Style {
    /// The types of variables. One that is listed twice is twice as likely.
    pub types: Vec<Type>,
    pub variables: usize,
    /// Variables that hold the results of compares.
    pub flags: usize,
    pub statements: usize,
    pub expression_depth: u32,
    /// Whether the function is one nest of loops over arrays.
    pub is_kernel: bool,
    /// If the function is instead one plain loop over arrays, the usual type of their elements.
    pub stream: Option<Type>,
    /// If the function is instead one long loop, mostly for HVX, its shape.
    pub wide_loop: Option<WideLoop>,
    /// Whether the function is instead one loop over fields, arrays and tables.
    pub records: bool,
    /// Whether statements call `memcpy` and its like.
    pub short_copies: bool,
    /// Whether only the everyday operations are used.
    pub is_plain: bool,
    pub callees: usize,
    pub exceptions: bool,
    pub branches: bool,
    pub loops: bool,
    pub memory: bool,
    pub stack_slots: usize,
    pub atomics: bool,
    pub big_endian: bool,
    pub traps: bool,
    /// Whether an array may run into an unmapped page.
    pub faults: bool,
    /// What the addresses of the two arrays are multiples of.
    pub alignment: u32,
    /// Whether the arrays are far apart, and say so with alias regions.
    pub disjoint: bool,
    pub pinned_register: bool,
    /// Whether chains of masks, extensions and compares are common.
    pub chains: bool,
    /// Whether operations that join into one instruction are common.
    pub idioms: bool,
    pub fixed_point: bool,
    /// Whether most accesses are bare, and many of them conditional.
    pub bare_accesses: bool,
    /// Whether statements keep state in a stack slot.
    pub slot_state: bool,
    /// Whether callees mostly pop arguments from the stack, and are given stack slots.
    pub popping_calls: bool,
    /// Whether some calls have many values live across them.
    pub crowded_calls: bool,
    pub endless_paths: bool,
    pub mazes: bool,
    /// Whether the function is instead very long, with very many values live throughout.
    pub is_throng: bool,
}

impl Style {
    pub fn new(c: &mut Choices, settings: &[String]) -> Self {
        let mut types = vec![I32; c.usize(1..=3)];
        let groups: [(u32, &[Type]); 7] = [
            (2, &[I64]),
            (3, &[I8, I16]),
            (5, &[F32]),
            (5, &[F64]),
            (10, &[I128]),
            (40, &[F16]),
            (40, &[F128]),
        ];
        types.extend(groups.iter().filter(|group| c.one_in(group.0)).flat_map(|group| group.1));
        for (rarity, vectors) in [(6, VECTORS), (20, SHORT_VECTORS)] {
            if c.one_in(rarity) {
                types.extend([c.pick(&vectors), c.pick(&vectors)]);
            }
        }
        let is_kernel = c.u8(..5) < 2;
        let wide_loop = match has(settings, HVX) {
            true => (!c.one_in(5)).then(|| WideLoop::new(c)),
            false => c.one_in(30).then(|| WideLoop::nest_of_words(c)),
        };
        let stream = c.one_in(6).then(|| c.pick(&[I8, I8, I16, I16, I32]));
        let records = stream.is_none() && c.one_in(14);
        let is_crowded = c.one_in(if is_kernel { 12 } else { 4 });
        let callees = if c.one_in(if is_kernel { 15 } else { 3 }) { c.usize(1..=2) } else { 0 };
        let slot_state = c.one_in(if is_kernel { 4 } else { 15 });
        if slot_state {
            types.push(I64);
        }
        let popping_calls = callees > 0 && c.bool();
        Self {
            types,
            variables: if is_crowded { c.usize(10..30) } else { c.usize(0..5) },
            flags: c.weighted(&[(4, 0), (2, 2), (1, 7)]),
            statements: c.usize(1..=if is_kernel { 4 } else { 8 }),
            expression_depth: c.u32(1..=3),
            is_kernel,
            stream,
            wide_loop,
            records,
            short_copies: c.one_in(12),
            is_plain: c.one_in(2),
            callees,
            exceptions: c.bool() && has(settings, FRAME_POINTERS),
            branches: c.one_in(if is_kernel { 3 } else { 1 }),
            loops: is_kernel || c.bool(),
            // A stream's arrays need not have the style's alignment.
            memory: stream.is_none()
                && wide_loop.is_none()
                && !records
                && !c.one_in(if is_kernel { 10 } else { 3 }),
            stack_slots: if c.one_in(5) || popping_calls { c.usize(1..=2) } else { 0 },
            atomics: c.one_in(15),
            big_endian: c.one_in(15),
            traps: c.one_in(4),
            faults: !records && c.one_in(5),
            alignment: c.weighted(&[(3, 16), (3, 8), (1, 4), (1, 2), (2, 1)]),
            disjoint: c.one_in(3),
            pinned_register: has(settings, PINNED_REGISTER),
            chains: c.one_in(4),
            idioms: c.one_in(5),
            fixed_point: c.one_in(8),
            bare_accesses: !slot_state && c.one_in(7),
            slot_state,
            popping_calls,
            crowded_calls: callees > 0 && c.one_in(4),
            endless_paths: c.one_in(10),
            mazes: !is_kernel && c.one_in(6),
            is_throng: c.one_in(500),
        }
    }
}
