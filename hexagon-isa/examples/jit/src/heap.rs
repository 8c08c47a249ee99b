//! An allocator for one thread, with a free list for each power of two. It never searches or
//! merges, since the program runs under an emulator.
#![expect(unsafe_code, reason = "it is an allocator")]

use core::alloc::{GlobalAlloc, Layout};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const PAGE: usize = 1 << 16;

/// The first free block of each size. A free block starts with the address of the next, or 0.
struct Heap([AtomicUsize; 32]);

#[global_allocator]
static HEAP: Heap = Heap([const { AtomicUsize::new(0) }; 32]);

fn block_size(layout: Layout) -> usize {
    layout.size().max(layout.align()).max(4).next_power_of_two()
}

// SAFETY: the program has one thread, and each block is aligned to its size, up to a page.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let size = block_size(layout);
        let list = &self.0[size.ilog2() as usize];
        if list.load(Relaxed) == 0 {
            let pages = (layout.align() <= PAGE).then(|| crate::linux::map(size.max(PAGE) as u32));
            let Some(start) = pages.flatten() else { return core::ptr::null_mut() };
            for offset in (0..size.max(PAGE)).step_by(size) {
                // SAFETY: the block is new, and of the right size.
                unsafe { self.dealloc((start as usize + offset) as *mut u8, layout) };
            }
        }
        let block = list.load(Relaxed) as *mut usize;
        // SAFETY: the list is not empty.
        list.store(unsafe { block.read() }, Relaxed);
        block.cast()
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let list = &self.0[block_size(layout).ilog2() as usize];
        // SAFETY: the caller is done with the block, which holds at least a word.
        unsafe { block.cast::<usize>().write(list.load(Relaxed)) };
        list.store(block as usize, Relaxed);
    }
}
