//! What a pass has to hand besides the function.

use super::{Block, Observer};
use crate::target::Target;
use core::fmt;

/// Working memory that [`Backend::compile_with`](crate::Backend::compile_with) reuses from one
/// function to the next.
#[derive(Default)]
pub struct Scratch {
    pub(crate) regalloc: regalloc2::Ctx,
}

pub(crate) struct Env<'a> {
    pub target: &'a Target,
    pub observer: &'a mut dyn Observer,
    pub scratch: &'a mut Scratch,
}

impl Env<'_> {
    /// Tells the user about the loop that starts at `header`.
    pub fn remark(&mut self, header: Block, text: fmt::Arguments) {
        self.observer.remark(format_args!("loop at {header}: {text}"));
    }
}
