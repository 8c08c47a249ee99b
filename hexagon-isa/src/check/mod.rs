//! The checkers that `enable_checkers` turns on. None shares logic with what it checks.

mod packets;

pub(crate) use packets::packets;
