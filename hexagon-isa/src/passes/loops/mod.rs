//! Passes on loops, in SSA form.
