//! A function as packets.

use super::{Block, HardwareLoop, Inst};
use crate::target::duplex::Duplex;
use crate::target::{Kind, Op};
use alloc::vec::Vec;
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

    pub fn is_conditional_jump(&self) -> bool {
        self.inst.kind() == Kind::Jump && self.inst.guard.is_some()
    }
}

#[derive(Clone)]
pub(crate) struct Packet {
    /// In word order.
    pub items: SmallVec<[Placed; 4]>,
    pub ends_loop: Option<HardwareLoop>,
    pub duplex: Option<Duplex>,
    /// Its place in the function, in bytes.
    pub offset: u32,
    pub size: u32,
}

/// Packets that can be entered only at the first.
#[derive(Clone, Default)]
pub(crate) struct Trace {
    /// Those that it was made from. None for the jump that follows the end of a hardware loop or a
    /// `try_call`.
    pub blocks: Vec<Block>,
    pub packets: Vec<Packet>,
    pub offset: u32,
    /// Bytes of padding after it, which never run.
    pub padding: u32,
}

impl Trace {
    /// Whether it ends in a jump that is always taken.
    pub fn jumps_away(&self) -> bool {
        let mut last = self.packets.last().into_iter().flat_map(|packet| &packet.items);
        last.any(|item| item.inst.kind() == Kind::Jump && item.inst.guard.is_none())
    }
}
