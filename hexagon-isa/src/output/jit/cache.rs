//! Makes newly written instructions visible to the processor.
//!
//! Hexagon's instruction cache does not watch the data cache. QEMU models neither, so no test
//! there can show that this is needed.

use core::ops::Range;

/// Writes the data cache's copy of `addresses` to memory, and drops the instruction cache's.
#[cfg(target_arch = "hexagon")]
#[expect(unsafe_code, reason = "there is no other way to reach these instructions")]
pub(super) fn synchronize(addresses: Range<u32>) {
    use core::arch::asm;

    /// The shortest line of any core.
    const LINE: u32 = 32;
    let lines = (addresses.start & !(LINE - 1)..addresses.end).step_by(LINE as usize);
    // SAFETY: none of these changes what a read of memory gives, and the pages are mapped.
    unsafe {
        for line in lines.clone() {
            asm!("dccleaninva({0})", in(reg) line, options(nostack));
        }
        asm!("barrier", options(nostack));
        for line in lines {
            asm!("icinva({0})", in(reg) line, options(nostack));
        }
        asm!("isync", options(nostack));
    }
}

/// Another processor cannot reach Hexagon's caches.
#[cfg(not(target_arch = "hexagon"))]
pub(super) fn synchronize(_: Range<u32>) {}
