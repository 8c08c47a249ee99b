//! The packet verifier. It reads only the emitted bytes, and rejects what the hardware would.
//!
//! An emulator runs most illegal packets without complaint, and LLVM's disassembler accepts words
//! in any order, so nothing else would notice. It is stricter than the hardware where the backend
//! has no use for a feature: no two writes meet in one predicate, and no load follows a store.

mod hvx;
mod loops;
mod rules;
#[cfg(test)]
mod tests;

use crate::target::Packet;
use alloc::format;
use alloc::string::String;

/// Checks the code of one function for architecture version `cpu`. Fields that a relocation will
/// fill must be zero.
pub(crate) fn packets(code: &[u8], cpu: u8) -> Result<(), String> {
    let packets = Packet::decode_all(code)?;
    for packet in &packets {
        rules::check(packet, cpu).map_err(|why| blame(packet, &why))?;
        for target in packet.words.iter().filter_map(|word| packet.target(word)) {
            if Packet::index_at(&packets, target).is_none() {
                return Err(blame(packet, &format!("no packet starts at {target:#x}")));
            }
        }
    }
    loops::check(&packets)
}

fn blame(packet: &Packet, why: &str) -> String {
    format!("the packet at {:#x}, {packet}: {why}", packet.offset)
}
