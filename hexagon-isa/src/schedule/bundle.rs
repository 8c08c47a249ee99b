//! What fits in one packet, and the order of its words.

use crate::mir::Placed;
use crate::target::{Class, Demand, Kind, PACKET_WORDS, Reg, Row, Slots, Units};
use smallvec::SmallVec;

#[derive(Clone, Debug, Default)]
pub(crate) struct Bundle {
    pub items: SmallVec<[Placed; 4]>,
    /// A register that nothing in the packet may write: the one that a new-value jump compares with.
    pub frozen: Option<Reg>,
    words: u8,
}

fn excludes_stores(row: &Row) -> bool {
    row.lone_store
        || row.kind == Kind::Memop
        || row.kind == Kind::Store && row.new_value_operand().is_some()
}

fn stands_alone(row: &Row) -> bool {
    row.solo || row.alu_company
}

/// Whether `a` forbids `b` in its packet.
fn forbids(a: &Placed, b: &Placed) -> bool {
    let (first, second) = (a.inst.row(), b.inst.row());
    let spoils_loop_set_up = second.kind == Kind::Call
        || second.kind == Kind::Jump
            && (second.slots == Slots::ZERO || second.lone_branch && b.dot_new);
    stands_alone(first)
        || first.unaligned && second.bytes != 0
        || excludes_stores(first) && second.kind.is_store()
        || first.kind == Kind::Loop && spoils_loop_set_up
        || first.kind.is_branch()
            && second.kind.is_branch()
            && (first.lone_branch || a.origin < b.origin && !a.is_conditional_jump())
}

impl Bundle {
    pub fn has_branch(&self) -> bool {
        self.items.iter().any(|item| item.inst.kind().is_branch())
    }

    /// Adds `item` if the packet stays legal. Dependences are the caller's business.
    pub fn try_add(&mut self, item: Placed) -> bool {
        let words = self.words + item.inst.words() as u8;
        if usize::from(words) > PACKET_WORDS
            || self.items.iter().any(|other| forbids(other, &item) || forbids(&item, other))
            || self.frozen.is_some_and(|reg| item.inst.changes(reg))
        {
            return false;
        }
        self.items.push(item);
        if self.items.len() > 1 && !self.has_room() {
            self.items.pop();
            return false;
        }
        self.words = words;
        true
    }

    /// Lets the packet read the result of the vector load from `origin`, if nothing in it reads the old value.
    /// If `is_last`, nothing else will read it, and the load needs no unit to write it.
    pub fn pass_on(&mut self, origin: u32, is_last: bool) -> Option<()> {
        let index = self.items.iter().position(|item| item.origin == origin)?;
        let load = self.items[index].inst;
        let reads = |item: &Placed| {
            item.inst
                .uses()
                .iter()
                .chain([&item.inst.otherwise])
                .any(|reg| reg.overlaps(load.def()))
        };
        if !load.op.feeds_its_packet() && self.items.iter().any(reads) {
            return None;
        }
        self.items[index].inst.op =
            if is_last { load.op.passing_load() } else { load.op.current_load() }?;
        Some(())
    }

    pub fn remove(&mut self, index: usize) -> Placed {
        self.words -= self.items[index].inst.words() as u8;
        self.items.remove(index)
    }

    /// The slots open to an item. The first of two branches must come first, so if the second
    /// needs an upper slot, the first needs slot 3.
    fn slots(&self, item: &Placed) -> Slots {
        let row = item.inst.row();
        let precedes_upper = |other: &Placed| {
            other.origin > item.origin
                && other.inst.kind().is_branch()
                && other.inst.row().slots == Slots::UPPER
        };
        if row.kind.is_branch() && self.items.iter().any(precedes_upper) {
            Slots::THREE
        } else {
            row.slots
        }
    }

    fn has_room(&self) -> bool {
        let mut demand = Demand::default();
        for item in &self.items {
            demand.add_in(self.slots(item), 1);
            // An unaligned vector takes both memory slots.
            if item.inst.row().unaligned {
                demand.add_in(Slots::LOWER, 1);
            }
        }
        let rows = self.items.iter().map(|item| item.inst.row());
        demand.fits_the_slots()
            && rows.clone().filter(|row| row.kind.is_branch()).count() <= 2
            && Units::suffice(rows)
            && !self.overruns_qemu()
    }

    /// QEMU 7.2 crashes on two compare-and-jump compounds beside two other writes of predicates.
    fn overruns_qemu(&self) -> bool {
        let insts = || self.items.iter().map(|item| &item.inst);
        self.items.len() == 4
            && insts().all(|inst| inst.defs().iter().any(|def| def.class() == Class::Pred))
            && insts().filter(|inst| inst.kind().is_branch()).count() == 2
    }

    /// The items in word order. Each word takes the highest slot left that can run it.
    pub fn in_word_order(&self) -> SmallVec<[Placed; 4]> {
        let rank = |item: &Placed| match self.slots(item) {
            Slots::THREE => 0,
            Slots::UPPER => 1,
            Slots::TWO => 2,
            // A load sees memory as it was before the packet only if it comes before the stores.
            Slots::LOWER => 4 + u8::from(item.inst.kind() != Kind::Load),
            Slots::ZERO => 6,
            _ => 3,
        };
        let mut items = SmallVec::from_slice(&self.items);
        items.sort_unstable_by_key(|item| (rank(item), item.origin));
        if items.len() > 1 && rank(&items[0]) == 2 && rank(&items[1]) == 3 {
            items.swap(0, 1);
        }
        items
    }
}
