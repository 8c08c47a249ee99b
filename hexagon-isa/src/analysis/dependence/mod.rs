//! Whether two accesses may touch the same bytes, and how many iterations apart.
//!
//! Each access gets a [`Footprint`], from [`Addresses`] in straight-line code and from [`Streams`] in a
//! loop. [`Footprint::overlap`] is the one judge of two, for the schedulers, the pipeliner, `memops`
//! and the vectoriser. `order` adds what traps, calls and the stack demand.

mod addresses;
mod extents;
mod order;
mod streams;

pub(crate) use addresses::Addresses;
pub(crate) use extents::{Extents, Span};
pub(crate) use order::{memory_distance, relies_on, touches_memory};
pub(crate) use streams::{Stream, Streams};

use crate::mir::{Access, Area, Group, Inst, Link};
use crate::target::{Kind, VECTOR_BYTES};

/// An address that is not known, but is the same wherever it has the same name.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// Two numbered values, the second shifted, and a symbol.
    Sum { base: u32, index: u32, shift: i32, link: Link },
    /// Where the stream with this index starts.
    Stream(usize),
}

/// `origin + offset + k * step`, in iteration `k`.
#[derive(Clone, Copy)]
struct Place {
    origin: Origin,
    offset: i32,
    step: i32,
}

/// The bytes that an access touches.
#[derive(Clone, Copy)]
pub(crate) struct Footprint {
    place: Option<Place>,
    bytes: u8,
    area: Area,
    group: Option<Group>,
    is_load: bool,
    /// It is the aligned vector that holds the address.
    is_rounded: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Overlap {
    Never,
    /// They are the very same bytes.
    Exactly,
    /// They are in these two streams of a loop, which a test can show to be apart.
    UnlessApart(usize, usize),
    Maybe,
}

impl Footprint {
    fn new(inst: &Inst, place: Option<Place>) -> Footprint {
        let (bytes, is_load) = (inst.row().bytes, inst.kind() == Kind::Load);
        let Access { area, group, .. } = inst.access;
        Footprint { place, bytes, area, group, is_load, is_rounded: inst.row().rounds_address() }
    }

    /// The same access, some iterations on.
    pub fn after(self, iterations: i32) -> Footprint {
        let moved = |place: Place| Place {
            offset: place.offset.wrapping_add(place.step.wrapping_mul(iterations)),
            ..place
        };
        Footprint { place: self.place.map(moved), ..self }
    }

    /// How it lies to an access that comes `later`.
    pub fn overlap(&self, later: &Footprint) -> Overlap {
        let is_promised = later.is_load && later.group.is_some() && later.group == self.group;
        let is_apart = is_promised || !self.area.may_overlap(later.area);
        match self.place.zip(later.place) {
            Some((a, b)) if a.origin == b.origin => {
                let gap = b.offset.wrapping_sub(a.offset) as u32;
                // A vector store may be masked.
                if gap == 0 && self.bytes == later.bytes && i32::from(self.bytes) < VECTOR_BYTES {
                    return Overlap::Exactly;
                }
                let below = |one: &Footprint, other: &Footprint| {
                    if one.is_rounded && !other.is_rounded { VECTOR_BYTES as u32 } else { 0 }
                };
                let meets = gap < u32::from(self.bytes) + below(later, self)
                    || gap.wrapping_neg() < u32::from(later.bytes) + below(self, later);
                if meets && !is_apart { Overlap::Maybe } else { Overlap::Never }
            }
            _ if is_apart => Overlap::Never,
            Some((
                Place { origin: Origin::Stream(a), .. },
                Place { origin: Origin::Stream(b), .. },
            )) => Overlap::UnlessApart(a.min(b), a.max(b)),
            _ => Overlap::Maybe,
        }
    }

    /// Whether it may touch a byte of `later`. If `tested`, different streams are taken to be apart.
    pub fn may_meet(&self, later: &Footprint, tested: bool) -> bool {
        match self.overlap(later) {
            Overlap::Never => false,
            Overlap::UnlessApart(..) => !tested,
            Overlap::Exactly | Overlap::Maybe => true,
        }
    }
}
