//! The `clif-util` command.

fn main() {}
