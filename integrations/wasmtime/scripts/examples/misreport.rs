//! The script runner, for tests of what hardware may do and QEMU does not. It reports every fault to
//! Wasmtime with the signal, the code and the address in `FAULT`, such as `7 128 4096`.
#![expect(unsafe_code, reason = "it handles signals")]

use libc::{SIGBUS, SIGSEGV, c_int, c_void, siginfo_t};
use std::sync::OnceLock;
use std::{env, mem, ptr};
use wasmtime::Engine;

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// Wasmtime's handler, and what to tell it.
static REPORT: OnceLock<(Handler, [u32; 3])> = OnceLock::new();

unsafe extern "C" fn misreport(_: c_int, info: *mut siginfo_t, context: *mut c_void) {
    let (handler, [signal, code, address]) = *REPORT.wait();
    // SAFETY: on Hexagon, `siginfo_t` starts with the signal, an error, the code and the address.
    unsafe {
        info.cast::<[u32; 4]>().write([signal, 0, code, address]);
        handler(signal as c_int, info, context);
    }
}

fn main() -> wasmtime::Result<()> {
    let fault: Result<Vec<u32>, _> = env::var("FAULT")?.split(' ').map(str::parse).collect();
    let Ok(fault) = fault?.try_into() else { wasmtime::bail!("FAULT is three numbers") };
    // The first engine installs Wasmtime's handler.
    Engine::default();
    for signal in [SIGBUS, SIGSEGV] {
        // SAFETY: Wasmtime's handler is a `Handler`, and `misreport` takes its place with its flags.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            REPORT.get_or_init(|| (mem::transmute::<usize, Handler>(action.sa_sigaction), fault));
            action.sa_sigaction = misreport as *const () as usize;
            libc::sigaction(signal, &action, ptr::null_mut());
        }
    }
    hexagon_wasmtime_scripts::run()
}
