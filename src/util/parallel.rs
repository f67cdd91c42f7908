//! Spreads pure work over the cores.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

/// Each thread has a heap of its own, so more than this cost memory for little gain.
const MOST_THREADS: usize = 8;

/// How many threads are worth running at once.
pub fn threads() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    MOST_THREADS.min(*CORES)
}

/// What `work` makes of each item, in order.
pub fn map<Item: Sync, Made: Send>(
    items: &[Item],
    work: impl Fn(&Item) -> Made + Sync,
) -> Vec<Made> {
    // Items differ a lot in size, so each thread takes the next one when it is free.
    let next = AtomicUsize::new(0);
    let share = || {
        let places = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        places
            .map_while(|place| Some((place, work(items.get(place)?))))
            .collect::<Vec<_>>()
    };
    let mut made = thread::scope(|scope| {
        // Where no thread can be started, this one does it all.
        let helpers = (1..threads().min(items.len()))
            .flat_map(|_| thread::Builder::new().spawn_scoped(scope, share));
        let helpers: Vec<_> = helpers.collect();
        let mut made = share();
        for helper in helpers {
            made.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        made
    });
    made.sort_unstable_by_key(|(place, _)| *place);
    made.into_iter().map(|(_, made)| made).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_done_once_and_keeps_its_place() {
        for length in [0, 1, 5000] {
            let items: Vec<usize> = (0..length).collect();
            assert_eq!(
                map(&items, usize::to_string),
                items.iter().map(usize::to_string).collect::<Vec<_>>()
            );
        }
    }
}
