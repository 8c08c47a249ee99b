//! Keeps a misaligned access from being taken for a trap.
#![expect(unsafe_code, reason = "it handles a signal")]

use wasmtime::Store;
use wasmtime::unix::StoreExt;

/// What an explicit trap loads a word from.
const TRAP_ADDRESS: usize = 1;

/// Wasmtime takes any fault in a packet with a trap code for that trap. A misaligned access there is
/// the backend's mistake, so it ends the program, as it does under an emulator with a plugin.
pub fn make_fatal<T>(store: &mut Store<T>) {
    // SAFETY: the handler gets a valid `siginfo_t`, and calls only `write` and `_exit`.
    unsafe {
        store.set_signal_handler(|signal, info, _| {
            let is_misaligned = signal == libc::SIGBUS && (*info).si_code == libc::BUS_ADRALN;
            if is_misaligned && (*info).si_addr().addr() != TRAP_ADDRESS {
                let message = "error: misaligned access\n";
                libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len());
                libc::_exit(128 + libc::SIGBUS);
            }
            false
        });
    }
}
