//! Checks that every path to a loop end has set that loop up, with one start and no call since.
//!
//! The targets of indirect jumps and exceptions are unknown, so the paths from them are followed
//! only from the next set-up or call.

use crate::target::{Kind, Packet};
use alloc::string::String;
use alloc::vec::Vec;
use alloc::{format, vec};

/// What is known of one loop's registers before a packet.
#[derive(Clone, Copy, PartialEq)]
enum Registers {
    Unreached,
    /// Set up to repeat from the packet with this index.
    Start(usize),
    /// On some path they are unset, used up, left to a callee, or set for another start.
    Wrong,
}

impl Registers {
    fn meet(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unreached, known) | (known, Self::Unreached) => known,
            _ if self == other => self,
            _ => Self::Wrong,
        }
    }
}

/// Every direct target must start one of `packets`.
pub(super) fn check(packets: &[Packet]) -> Result<(), String> {
    if packets.iter().all(|packet| packet.ends_loop == [false; 2]) {
        return Ok(());
    }
    let mut before = vec![[Registers::Unreached; 2]; packets.len() + 1];
    before[0] = [Registers::Wrong; 2];
    let mut pending: Vec<usize> = (0..packets.len()).rev().collect();
    while let Some(index) = pending.pop() {
        let (packet, mut state) = (&packets[index], before[index]);
        let target = |word| Packet::index_at(packets, packet.target(word)?);
        let mut flow = |to: usize, state: [Registers; 2]| {
            let met = [0, 1].map(|n| before[to][n].meet(state[n]));
            if met != core::mem::replace(&mut before[to], met) && to < packets.len() {
                pending.push(to);
            }
        };
        for word in &packet.words {
            if let (Some(n), Some(start)) = (word.loop_set_up(), target(word)) {
                state[n] = Registers::Start(start);
            }
        }
        for word in &packet.words {
            match (word.op.row().kind, target(word)) {
                (Kind::Jump, Some(to)) => flow(to, state),
                (Kind::Call, _) => state = [Registers::Wrong; 2],
                _ => {}
            }
        }
        for n in (0..2).filter(|&n| packet.ends_loop[n]) {
            match state[n] {
                Registers::Start(start) => flow(start, state),
                Registers::Unreached => continue,
                Registers::Wrong => {
                    let why =
                        format!("a path here has no loop{n}, another one, or a call after it");
                    return Err(super::blame(packet, &why));
                }
            }
            state[n] = Registers::Wrong;
        }
        if !packet.ends_path() {
            flow(index + 1, state);
        }
    }
    Ok(())
}
