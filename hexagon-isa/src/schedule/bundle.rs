//! What fits in one packet, and the order of its words.

use crate::inst::{Kind, Op, RegSet, Row};
use crate::mir::Inst;
use smallvec::SmallVec;

/// An instruction in a packet.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Placed {
    /// Its operation may be a new-value or compound row.
    pub inst: Inst,
    /// Its guard is computed in the same packet.
    pub dot_new: bool,
    /// Its position in the code that was scheduled.
    pub origin: u32,
}

impl Placed {
    pub fn new(inst: Inst, origin: usize) -> Placed {
        Placed { inst, dot_new: false, origin: origin as u32 }
    }

    /// The exact row.
    pub fn op(&self) -> Op {
        let op = self.inst.encoded_op();
        // One row has its `.new` form apart.
        if self.dot_new && op.row().dot_new_mask == 0 {
            op.row().new_value.unwrap_or(op)
        } else {
            op
        }
    }

    fn is_conditional_jump(&self) -> bool {
        self.inst.kind() == Kind::Jump && self.inst.guard.is_some()
    }
}

const SLOT_0: u8 = 0b0001;
const MEMORY_SLOTS: u8 = 0b0011;
const SLOT_2: u8 = 0b0100;
const SLOT_3: u8 = 0b1000;
const UPPER_SLOTS: u8 = 0b1100;

#[derive(Clone, Debug, Default)]
pub(crate) struct Bundle {
    pub items: SmallVec<[Placed; 4]>,
    /// Registers that nothing in the packet may write: those that a new-value jump compares with.
    pub frozen: RegSet,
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
        || second.kind == Kind::Jump && (second.slots == SLOT_0 || second.lone_branch && b.dot_new);
    stands_alone(first)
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
        if words > 4
            || self.items.iter().any(|other| forbids(other, &item) || forbids(&item, other))
            || !self.frozen.is_empty()
                && item.inst.defs().iter().any(|&def| self.frozen.touches(def))
        {
            return false;
        }
        self.items.push(item);
        if !self.has_slots() {
            self.items.pop();
            return false;
        }
        self.words = words;
        true
    }

    pub fn remove(&mut self, index: usize) -> Placed {
        self.words -= self.items[index].inst.words() as u8;
        self.items.remove(index)
    }

    /// The slots open to an item. The first of two branches must come first, so if the second
    /// needs an upper slot, the first needs slot 3.
    fn slots(&self, item: &Placed) -> u8 {
        let row = item.inst.row();
        let precedes_upper = |other: &Placed| {
            other.origin > item.origin
                && other.inst.kind().is_branch()
                && other.inst.row().slots == UPPER_SLOTS
        };
        if row.kind.is_branch() && self.items.iter().any(precedes_upper) {
            SLOT_3
        } else {
            row.slots
        }
    }

    fn has_slots(&self) -> bool {
        let mut counts = [0u8; 16];
        let mut branches = 0;
        for item in &self.items {
            counts[usize::from(self.slots(item))] += 1;
            branches += u8::from(item.inst.kind().is_branch());
        }
        let count = |slots: u8| counts[usize::from(slots)];
        branches <= 2
            && count(SLOT_0).max(count(SLOT_2)).max(count(SLOT_3)) <= 1
            && count(SLOT_0) + count(MEMORY_SLOTS) <= 2
            && count(SLOT_2) + count(SLOT_3) + count(UPPER_SLOTS) <= 2
    }

    /// The items in word order. Each word takes the highest slot left that can run it.
    pub fn in_word_order(&self) -> SmallVec<[Placed; 4]> {
        let rank = |item: &Placed| match self.slots(item) {
            SLOT_3 => 0,
            UPPER_SLOTS => 1,
            SLOT_2 => 2,
            // A load sees memory as it was before the packet only if it comes before the stores.
            MEMORY_SLOTS => 4 + u8::from(item.inst.kind() != Kind::Load),
            SLOT_0 => 6,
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
