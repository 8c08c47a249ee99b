//! Work on several threads whose results are used in order.

use anyhow::Result;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

/// Runs `work` on each item, on up to `threads` threads (by default one a core) that each keep a
/// state `S`. `consume` gets the results on this thread in the items' order, so the number of
/// threads never shows. The first error from it stops the work.
pub fn for_each_in_order<T: Sync, S: Default, R: Send>(
    items: &[T],
    threads: Option<NonZeroUsize>,
    work: impl Fn(&mut S, &T) -> R + Sync,
    mut consume: impl FnMut(&T, R) -> Result<()>,
) -> Result<()> {
    let threads = threads.or_else(|| thread::available_parallelism().ok());
    let threads = threads.map_or(1, NonZeroUsize::get).min(items.len());
    if threads <= 1 {
        let mut state = S::default();
        return items.iter().try_for_each(|item| consume(item, work(&mut state, item)));
    }
    let (started, work) = (&AtomicUsize::new(0), &work);
    thread::scope(|scope| {
        let (sender, results) = mpsc::channel();
        for sender in vec![sender; threads] {
            thread::Builder::new().spawn_scoped(scope, move || {
                let mut state = S::default();
                loop {
                    let index = started.fetch_add(1, Ordering::Relaxed);
                    let Some(item) = items.get(index) else { break };
                    if sender.send((index, work(&mut state, item))).is_err() {
                        break;
                    }
                }
            })?;
        }
        let mut waiting = BTreeMap::new();
        let mut next = 0;
        for (index, result) in results {
            waiting.insert(index, result);
            while let Some(result) = waiting.remove(&next) {
                consume(&items[next], result)?;
                next += 1;
            }
        }
        Ok(())
    })
}
