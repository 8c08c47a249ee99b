//! A window on compilation, for timers, dumps and tuning advice.

use core::fmt;

/// Follows a function through the passes. Every method does nothing by default, and `()` is the
/// observer that ignores everything.
pub trait Observer {
    /// The pass `name`, one of [`Backend::pass_names`](crate::Backend::pass_names), is about to run.
    fn pass_started(&mut self, name: &'static str) {
        let _ = name;
    }

    /// The pass `name` has run, and left `ir`: CLIF before lowering and machine IR from then on.
    /// The text is made only if `ir` is formatted, and its form may change between releases.
    fn pass_finished(&mut self, name: &'static str, ir: &dyn fmt::Display) {
        let _ = (name, ir);
    }

    /// The running pass says what it did with a loop, why it left the loop alone, or what slows the code.
    fn remark(&mut self, text: fmt::Arguments) {
        let _ = text;
    }
}

impl Observer for () {}
