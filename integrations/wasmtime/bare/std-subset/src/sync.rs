#![expect(unsafe_code, reason = "it calls the platform's locks by name")]

pub use alloc::sync::Arc;
use core::convert::Infallible;
use core::sync::atomic::AtomicU32;
use lock_api::{GuardSend, MutexGuard, RawMutex};
use once_cell::race::OnceBox;

#[derive(Clone, Default)]
pub struct OnceLock<T>(OnceBox<T>);

impl<T> OnceLock<T> {
    pub fn new() -> Self {
        Self(OnceBox::new())
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        self.0.get_or_init(|| make().into())
    }
}

pub struct Mutex<T>(lock_api::Mutex<Word, T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Self {
        Self(lock_api::Mutex::new(value))
    }

    pub fn lock(&self) -> Result<MutexGuard<'_, Word, T>, Infallible> {
        Ok(self.0.lock())
    }
}

pub struct Word(AtomicU32);

unsafe extern "C" {
    safe fn wasmtime_sync_lock_acquire(lock: &AtomicU32);
    fn wasmtime_sync_lock_release(lock: &AtomicU32);
}

// SAFETY: these are the locks that Wasmtime itself uses.
unsafe impl RawMutex for Word {
    const INIT: Self = Self(AtomicU32::new(0));
    type GuardMarker = GuardSend;

    fn lock(&self) {
        wasmtime_sync_lock_acquire(&self.0);
    }

    fn try_lock(&self) -> bool {
        false
    }

    unsafe fn unlock(&self) {
        unsafe { wasmtime_sync_lock_release(&self.0) }
    }
}
