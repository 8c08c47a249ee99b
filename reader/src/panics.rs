//! Turning a panic into an error. Cranelift's parser, verifier and interpreter all panic on some
//! malformed input, and one such function must not take the whole run with it.

use std::cell::Cell;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;

#[derive(Default)]
pub struct Panic {
    pub message: String,
    location: String,
}

thread_local! {
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    static CAUGHT: Cell<Option<Panic>> = const { Cell::new(None) };
}

/// Runs `work`. If it panics, prints nothing unless `RUST_BACKTRACE` is `full`.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    static INSTALL_HOOK: Once = Once::new();
    INSTALL_HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let wants_backtrace =
                std::env::var_os("RUST_BACKTRACE").is_some_and(|how| how == "full");
            if !IS_CATCHING.get() || wants_backtrace {
                usual(info);
            }
            CAUGHT.set(Some(Panic {
                message: info.payload_as_str().unwrap_or_default().into(),
                location: info.location().map(ToString::to_string).unwrap_or_default(),
            }));
        }));
    });
    let was_catching = IS_CATCHING.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(work));
    IS_CATCHING.set(was_catching);
    result.map_err(|_| CAUGHT.take().unwrap_or_default())
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        // A dependency's path starts with the builder's own folders.
        let start = ["cranelift-", "regalloc2-"].iter().find_map(|name| self.location.rfind(name));
        write!(f, "{} ({})", self.message, &self.location[start.unwrap_or(0)..])
    }
}
