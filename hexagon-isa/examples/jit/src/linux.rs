//! The little that the program needs of Linux, with no C library.
#![expect(unsafe_code, reason = "it maps executable memory and handles faults")]

use alloc::boxed::Box;
use alloc::format;
use core::ops::Range;
use core::sync::atomic::{AtomicPtr, AtomicU32, Ordering::Relaxed};
use hexagon_isa::jit::Memory;
use hexagon_isa::link::{Image, Protection};

const WRITE: u32 = 64;
const EXIT: u32 = 94;
const SIGACTION: u32 = 134;
const MUNMAP: u32 = 215;
const MMAP: u32 = 222;
const MPROTECT: u32 = 226;

const SIGBUS: u32 = 7;
const SIGSEGV: u32 = 11;

static MAPPED: AtomicU32 = AtomicU32::new(0);
static IMAGE: AtomicPtr<Image> = AtomicPtr::new(core::ptr::null_mut());

/// Gives `None` for an error.
unsafe fn system_call(number: u32, [a, b, c, d]: [u32; 4]) -> Option<u32> {
    let result: u32;
    // SAFETY: left to the caller. Only `mmap` reads r4 and r5: no file, and no offset in it.
    unsafe {
        core::arch::asm!("trap0(#1)", in("r6") number, inout("r0") a => result,
            in("r1") b, in("r2") c, in("r3") d, in("r4") -1, in("r5") 0);
    }
    (result < 4096_u32.wrapping_neg()).then_some(result)
}

pub fn map(size: u32) -> Option<u32> {
    const PRIVATE_ANONYMOUS: u32 = 0x22;
    // SAFETY: the kernel picks pages that nothing uses.
    unsafe { system_call(MMAP, [0, size, mode(Protection::Write), PRIVATE_ANONYMOUS]) }
}

fn mode(protection: Protection) -> u32 {
    match protection {
        Protection::Read => 1,
        Protection::Write => 1 | 2,
        Protection::Execute => 1 | 4,
    }
}

/// Memory for the JIT, straight from the kernel.
pub struct Pages;

impl Pages {
    pub fn mapped() -> u32 {
        MAPPED.load(Relaxed)
    }
}

impl Memory for Pages {
    fn allocate(&mut self, size: u32) -> Option<(u32, &mut [u8])> {
        let address = map(size)?;
        MAPPED.fetch_add(size, Relaxed);
        // SAFETY: the pages are new, and stay writable while they are borrowed.
        Some((address, unsafe { core::slice::from_raw_parts_mut(address as _, size as usize) }))
    }

    fn protect(&mut self, pages: Range<u32>, protection: Protection) -> bool {
        let arguments = [pages.start, pages.end - pages.start, mode(protection), 0];
        // SAFETY: the JIT passes only pages from `allocate`.
        unsafe { system_call(MPROTECT, arguments) }.is_some()
    }

    fn free(&mut self, pages: Range<u32>) {
        // SAFETY: the JIT passes only pages from `allocate`.
        if unsafe { system_call(MUNMAP, [pages.start, pages.end - pages.start, 0, 0]) }.is_some() {
            MAPPED.fetch_sub(pages.end - pages.start, Relaxed);
        }
    }
}

/// From now on, a fault in `image` prints its trap code and ends the program.
pub fn exit_on_trap(image: Image) {
    const SA_SIGINFO: u32 = 4;
    IMAGE.store(Box::into_raw(Box::new(image)), Relaxed);
    let action = [on_fault as *const () as u32, SA_SIGINFO, 0, 0, 0];
    for signal in [SIGBUS, SIGSEGV] {
        // SAFETY: `action` is a `struct sigaction` with an empty mask of 8 bytes.
        unsafe { system_call(SIGACTION, [signal, action.as_ptr() as u32, 0, 8]) }
            .expect("a handler");
    }
}

extern "C" fn on_fault(signal: u32, info: &[u32; 4], context: &[u32; 49]) {
    // SAFETY: it was leaked before this handler was installed.
    let image = unsafe { &*IMAGE.load(Relaxed) };
    let thread_pointer: u32;
    // SAFETY: it only reads a register.
    unsafe { core::arch::asm!("{} = ugp", out(reg) thread_pointer) };
    // The PC follows the thread pointer, and QEMU 10 puts both a word lower than Linux does.
    let pc = if context[47] == thread_pointer { context[48] } else { context[47] };
    // A trap is a misaligned load from address 1. Any other misaligned access is a mistake.
    let address = info[3];
    assert!(signal != SIGBUS || address == 1, "misaligned access of {address:#x} at {pc:#x}");
    let code = image.trap_code(pc);
    print(&format!("trapped with {}\n", code.expect("the fault is a trap")));
    exit(0)
}

pub fn print(text: &str) {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        // SAFETY: the kernel reads only `rest`.
        let written =
            unsafe { system_call(WRITE, [1, rest.as_ptr() as u32, rest.len() as u32, 0]) };
        rest = &rest[written.unwrap_or_else(|| exit(1)) as usize..];
    }
}

fn exit(status: u32) -> ! {
    loop {
        // SAFETY: it touches no memory.
        unsafe { system_call(EXIT, [status, 0, 0, 0]) };
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    print(&format!("{info}\n"));
    exit(1)
}

#[unsafe(no_mangle)]
extern "C" fn _start() -> ! {
    crate::dsp::main()
}
