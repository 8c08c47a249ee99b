//! Wasmtime's locks. Each is a word that starts at zero: a count of readers, and two flags.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const WRITER: u32 = 1 << 31;
/// Some thread is waiting, or is about to.
const CONTENDED: u32 = 1 << 30;

unsafe extern "C" {
    safe fn wasmtime_wait(word: &AtomicU32, expected: u32, nanoseconds: i64);
    safe fn wasmtime_wake(word: &AtomicU32);
}

/// Adds `share` to the lock, once none of the `rivals` bits is set.
fn acquire(lock: &AtomicU32, share: u32, rivals: u32) {
    let enter =
        |state: u32| Some(if state & rivals == 0 { state + share } else { state | CONTENDED });
    while let Ok(state) = lock.fetch_update(Acquire, Relaxed, enter)
        && state & rivals != 0
    {
        wasmtime_wait(lock, state | CONTENDED, -1);
    }
}

fn release(lock: &AtomicU32, share: u32) {
    let leave = |state: u32| Some(if state - share == CONTENDED { 0 } else { state - share });
    if lock.fetch_update(Release, Relaxed, leave) == Ok(share | CONTENDED) {
        wasmtime_wake(lock);
    }
}

#[unsafe(no_mangle)]
extern "C" fn wasmtime_sync_rwlock_read(lock: &AtomicU32) {
    acquire(lock, 1, WRITER);
}

#[unsafe(no_mangle)]
extern "C" fn wasmtime_sync_rwlock_read_release(lock: &AtomicU32) {
    release(lock, 1);
}

#[unsafe(no_mangle)]
extern "C" fn wasmtime_sync_rwlock_write(lock: &AtomicU32) {
    acquire(lock, WRITER, !CONTENDED);
}

#[unsafe(no_mangle)]
extern "C" fn wasmtime_sync_rwlock_write_release(lock: &AtomicU32) {
    release(lock, WRITER);
}

#[unsafe(no_mangle)]
extern "C" fn wasmtime_sync_rwlock_free(_: &AtomicU32) {}

#[unsafe(no_mangle)]
extern "C" fn wasmtime_sync_lock_acquire(lock: &AtomicU32) {
    wasmtime_sync_rwlock_write(lock);
}

#[unsafe(no_mangle)]
extern "C" fn wasmtime_sync_lock_release(lock: &AtomicU32) {
    wasmtime_sync_rwlock_write_release(lock);
}

#[unsafe(no_mangle)]
extern "C" fn wasmtime_sync_lock_free(_: &AtomicU32) {}
