//! The allocator and the panic handler.

use core::alloc::{GlobalAlloc, Layout};
use core::fmt::{self, Write};
use core::panic::PanicInfo;

unsafe extern "C" {
    fn wasmtime_alloc(size: usize, alignment: usize) -> *mut u8;
    fn wasmtime_dealloc(block: *mut u8);
    fn wasmtime_abort(message: *const u8) -> !;
}

struct Hooks;

#[global_allocator]
static ALLOCATOR: Hooks = Hooks;

// SAFETY: the header asks of the hooks what this trait does.
unsafe impl GlobalAlloc for Hooks {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { wasmtime_alloc(layout.size(), layout.align()) }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        unsafe { wasmtime_dealloc(block) }
    }
}

/// As much text as fits before a closing zero. A panic may be for want of memory.
struct Message([u8; 256], usize);

impl Write for Message {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let length = text.len().min(self.0.len() - 1 - self.1);
        self.0[self.1..][..length].copy_from_slice(&text.as_bytes()[..length]);
        self.1 += length;
        Ok(())
    }
}

#[panic_handler]
fn panic(info: &PanicInfo) -> ! {
    let mut message = Message([0; 256], 0);
    let _ = write!(message, "{info}");
    // SAFETY: the last byte is still zero.
    unsafe { wasmtime_abort(message.0.as_ptr()) }
}
