//! Long loops over two arrays, of the kinds that go to HVX: maps, reductions, nests and searches.

use super::{Choices, Generator};
use crate::memory;
use cranelift_codegen::ir::Opcode::*;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I8, I16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Type, Value};
use hexagon_filetests::TEST_MEMORY;

/// The bytes that an array may take. Each has room to lie beside the other.
const ROOM: u32 = memory::MARGIN - 384;
/// An inner loop's count is an argument under this mask.
const TURNS_MASK: u32 = 7;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Flat,
    Nest,
    Search,
}

#[derive(Clone, Copy)]
struct Array {
    element: Type,
    /// In elements: the size of a record, and how far before it a stencil reads.
    fields: u32,
    before: u32,
}

#[derive(Clone, Copy)]
pub struct WideLoop {
    kind: Kind,
    arrays: [Array; 2],
    is_aligned: bool,
    known_trips: Option<u32>,
    /// It is small enough to unroll into its inner loop.
    is_small: bool,
}

impl WideLoop {
    pub fn new(c: &mut Choices) -> WideLoop {
        let kind = c.weighted(&[(7, Kind::Flat), (2, Kind::Nest), (1, Kind::Search)]);
        let usual = c.pick(&[I8, I8, I8, I16, I16, I32]);
        let arrays = [(); 2].map(|()| match kind {
            Kind::Search => Array { element: usual, fields: 1, before: 0 },
            _ => Array {
                element: c.weighted(&[(4, usual), (1, I8), (1, I16), (1, I32)]),
                fields: c.weighted(&[(7, 1), (1, 2), (1, 3), (1, 4)]),
                before: c.weighted(&[(6, 0), (2, 2), (1, 9), (1, 40)]),
            },
        });
        let mut this =
            WideLoop { kind, arrays, is_aligned: !c.one_in(3), known_trips: None, is_small: false };
        this.known_trips = c.one_in(6).then(|| this.trips(c));
        this
    }

    pub fn nest_of_words(c: &mut Choices) -> WideLoop {
        let array =
            |()| Array { element: I32, fields: c.pick(&[1, 1, 1, 2]), before: c.pick(&[0, 0, 2]) };
        let (arrays, known_trips) = ([(); 2].map(array), c.one_in(6).then(|| c.u32(1..40)));
        WideLoop { kind: Kind::Nest, arrays, is_aligned: true, known_trips, is_small: true }
    }

    fn trips(&self, c: &mut Choices) -> u32 {
        let fitting = |it: &Array| (ROOM / it.element.bytes() - it.before - TURNS_MASK) / it.fields;
        let most = self.arrays.iter().map(fitting).fold(1000, u32::min);
        let most = if self.kind == Kind::Nest { most.min(300) } else { most };
        let near_round = (32 * c.u32(1..=most / 32) + c.u32(..3) - 1).min(most);
        let (short, any) = (c.u32(1..=most.min(140)), c.u32(1..=most));
        c.pick(&[near_round, short, any, any])
    }

    /// The offsets of the arrays, and the count. `number` is the argument after those.
    pub fn place(&self, c: &mut Choices, number: u32) -> ([u32; 2], u32) {
        let trips = self.known_trips.unwrap_or_else(|| self.trips(c));
        let further =
            if self.kind == Kind::Nest { (number & TURNS_MASK).saturating_sub(1) } else { 0 };
        let (end, is_swapped) = (TEST_MEMORY.end - TEST_MEMORY.start, c.bool());
        // An array that starts or ends at an unmapped page shows any access beyond it.
        let mut offsets = [0, 1].map(|index| {
            let Array { element, fields, before } = self.arrays[index];
            let spare = if c.bool() { 0 } else { c.u32(..200) };
            match (index == 0) == is_swapped {
                true => before * element.bytes() + spare,
                false => end - (trips * fields + further) * element.bytes() - spare,
            }
        });
        if c.one_in(3) {
            let (first, reach) = (c.u32(500..700), c.pick(&[0, 0, 4, 140, 300]));
            offsets = [first, first.wrapping_add_signed(c.i32(-reach..=reach))];
        }
        if c.one_in(5) {
            // Towards the middle, where there is room.
            offsets = offsets.map(|offset| {
                if offset < end / 2 { offset.next_multiple_of(128) } else { offset & !127 }
            });
        }
        let aligned =
            [0, 1].map(|index| offsets[index] & !(self.arrays[index].element.bytes() - 1));
        (if self.is_aligned { aligned } else { offsets }, trips)
    }
}

/// The loop that is being built.
struct Place {
    shape: WideLoop,
    pointers: [Value; 2],
    index: Value,
}

impl Generator<'_, '_> {
    pub fn wide_loop(&mut self, pointers: [Value; 2], shape: WideLoop) {
        let trips = match shape.known_trips {
            Some(trips) => self.constant_of(I32, trips.into()),
            None => self.trips,
        };
        let earlier = [1, 2].map(|input| {
            let narrow = self.resize(shape.arrays[0].element, self.inputs[input]);
            let first = self.resize(I32, narrow);
            self.new_variable(first)
        });
        let (zero, narrow) =
            (self.constant_of(I32, 0), self.resize(shape.arrays[0].element, self.inputs[1]));
        let (counter, best) = (self.new_variable(zero), self.resize(I32, narrow));
        let (best, winner) = (self.new_variable(best), self.new_variable(self.inputs[1]));
        let (long, latest) = (self.resize(I64, self.inputs[2]), self.new_variable(zero));
        let long = self.new_variable(long);
        let [body, exit] = [(); 2].map(|()| self.b.create_block());
        self.b.ins().brif(trips, body, &[], exit, &[]);
        self.b.switch_to_block(body);

        let place = Place { shape, pointers, index: self.b.use_var(counter) };
        let mut values: Vec<Value> =
            (0..self.c.usize(1..=4)).map(|_| self.load_element(&place, None)).collect();
        if shape.kind == Kind::Flat && self.c.one_in(6) {
            let [last, before_last] = earlier.map(|variable| self.b.use_var(variable));
            self.b.def_var(earlier[0], values[0]);
            self.b.def_var(earlier[1], last);
            values.extend([last, before_last]);
        }
        if shape.kind == Kind::Flat && self.c.one_in(8) {
            let value = self.load_on_condition(&place, &values);
            values.push(value);
        }
        if shape.kind == Kind::Nest {
            let result = self.inner_loop(&place, &values);
            values.push(result);
        }
        for _ in
            0..self.c.usize(..=if shape.kind == Kind::Search || shape.is_small { 1 } else { 4 })
        {
            let value = self.part(|this| this.wide_value(&values, place.index));
            values.extend(value);
        }
        let mut variables = self.variables.clone();
        variables.retain(|&(_, ty)| ty == I32);
        for _ in 0..self.c.weighted(&[(3, 1), (1, 2)]) {
            let total = variables.pop().map(|(variable, _)| variable);
            self.part(|this| match (shape.kind, this.c.u8(..10), total) {
                (Kind::Search, ..) => {
                    let (found, onward) = (this.rare_match(&values), this.b.create_block());
                    this.b.ins().brif(found, exit, &[], onward, &[]);
                    this.b.switch_to_block(onward);
                }
                (_, 2.., _) if shape.is_small => this.store_record(&place, &values),
                (_, 0, _) => this.track_best([best, winner], values[0], place.index),
                (_, 1..=3, Some(total)) => {
                    this.sometimes(&values, |this| this.reduce(total, &values))
                }
                (_, 4, _) if this.c.one_in(3) => {
                    let value = this.late_value(&values);
                    this.b.def_var(latest, value);
                }
                (_, 4, _) => this.add_to_long_sum(long, &values),
                _ => this.store_record(&place, &values),
            });
        }

        let next = self.with_number(Iadd, place.index, 1);
        self.b.def_var(counter, next);
        let test = self.c.pick(&[IntCC::NotEqual, IntCC::UnsignedLessThan, IntCC::SignedLessThan]);
        let goes_on = self.b.ins().icmp(test, next, trips);
        self.b.ins().brif(goes_on, body, &[], exit, &[]);
        self.b.switch_to_block(exit);
        for variable in [counter, best, winner, long, latest] {
            let last = self.b.use_var(variable);
            self.mix(last);
        }
    }

    /// The type, flags, address and offset of an element of an array, counted from the iteration's record.
    fn element_at(
        &mut self,
        place: &Place,
        array: usize,
        element: i32,
    ) -> (Type, MemFlagsData, Value, i32) {
        let Array { element: ty, fields, .. } = place.shape.arrays[array];
        let distance = self.with_number(Imul, place.index, (fields * ty.bytes()).into());
        let flags = if place.shape.is_aligned {
            MemFlagsData::trusted()
        } else {
            MemFlagsData::new().with_notrap()
        };
        (ty, flags, self.b.ins().iadd(place.pointers[array], distance), element * ty.bytes() as i32)
    }

    /// Loads a word's worth, which is `further` elements on if that is given.
    fn load_element(&mut self, place: &Place, further: Option<Value>) -> Value {
        let array = self.c.weighted(&[(2, 0), (1, 1)]);
        let Array { fields, before, .. } = place.shape.arrays[array];
        let (first, last) = (-(before as i32), fields as i32 - 1);
        let (any, own) = (self.c.i32(first..=last), self.c.i32(0..=last));
        let element = self.c.pick(&[first, last, any, own]);
        let (ty, flags, mut address, offset) = self.element_at(place, array, element);
        if let Some(further) = further {
            let distance = self.with_number(Imul, further, ty.bytes().into());
            address = self.b.ins().iadd(address, distance);
        }
        let loaded = self.b.ins().load(ty, flags, address, offset);
        self.widen_either_way(loaded)
    }

    /// A load in one arm of a branch, or from one of two addresses.
    fn load_on_condition(&mut self, place: &Place, values: &[Value]) -> Value {
        if place.shape.arrays[0].element == place.shape.arrays[1].element && self.c.bool() {
            let [(ty, flags, first, _), (.., second, _)] =
                [0, 1].map(|array| self.element_at(place, array, 0));
            let test = self.wide_condition(values);
            let address = self.b.ins().select(test, first, second);
            let loaded = self.b.ins().load(ty, flags, address, 0);
            return self.widen_either_way(loaded);
        }
        let (test, [yes, join]) =
            (self.wide_condition(values), [(); 2].map(|()| self.b.create_block()));
        let result = self.new_variable(values[0]);
        self.b.ins().brif(test, yes, &[], join, &[]);
        self.b.switch_to_block(yes);
        let loaded = self.load_element(place, None);
        self.b.def_var(result, loaded);
        self.b.ins().jump(join, &[]);
        self.b.switch_to_block(join);
        self.b.use_var(result)
    }

    fn store_record(&mut self, place: &Place, values: &[Value]) {
        let array = self.c.weighted(&[(1, 0), (4, 1)]);
        let (fields, has_gaps) = (place.shape.arrays[array].fields as i32, self.c.one_in(4));
        self.sometimes(values, |this| {
            for field in 0..fields {
                if has_gaps && fields > 1 && this.c.bool() {
                    continue;
                }
                let (ty, flags, address, offset) = this.element_at(place, array, field);
                let value = this.late_value(values);
                let value = this.resize(ty, value);
                this.b.ins().store(flags, value, address, offset);
            }
        });
    }

    /// Has `make` build code that mostly runs always, or else on a condition, or in both arms of one.
    fn sometimes(&mut self, values: &[Value], mut make: impl FnMut(&mut Self)) {
        if !self.c.one_in(4) {
            return make(self);
        }
        let (test, [yes, no, join]) =
            (self.wide_condition(values), [(); 3].map(|()| self.b.create_block()));
        self.b.ins().brif(test, yes, &[], no, &[]);
        for arm in [yes, no] {
            self.b.switch_to_block(arm);
            if arm == yes || self.c.one_in(3) {
                make(self);
            }
            self.b.ins().jump(join, &[]);
        }
        self.b.switch_to_block(join);
    }

    /// A short loop, as in a filter. Returns its result.
    fn inner_loop(&mut self, place: &Place, values: &[Value]) -> Value {
        let (zero, first) = (self.constant_of(I32, 0), self.c.pick(values));
        let first = self.c.pick(&[zero, first]);
        let (counter, total) = (self.new_variable(zero), self.new_variable(first));
        let turns = self.with_number(Band, self.inputs[1], TURNS_MASK.into());
        let [body, exit] = [(); 2].map(|()| self.b.create_block());
        self.b.ins().brif(turns, body, &[], exit, &[]);
        self.b.switch_to_block(body);
        let turn = self.b.use_var(counter);
        let (element, ty) = (self.load_element(place, Some(turn)), self.c.pick(&[I8, I16]));
        let other = match self.c.u8(..3) {
            _ if place.shape.is_small => self.table_entry(I32, turn),
            0 => self.load_element(place, Some(turn)),
            1 => self.c.pick(values),
            _ => self.table_entry(ty, turn),
        };
        let opcode = self.c.pick(&[Imul, Imul, Imul, Imul, Isub, Smin, Rotl]);
        let term = self.binary(opcode, element, other);
        self.reduce(total, &[term]);
        let next = self.with_number(Iadd, turn, 1);
        self.b.def_var(counter, next);
        let goes_on = self.b.ins().icmp(IntCC::NotEqual, next, turns);
        self.b.ins().brif(goes_on, body, &[], exit, &[]);
        self.b.switch_to_block(exit);
        self.b.use_var(total)
    }
}
