//! Catches a thread while it is blocked.

use std::time::{Duration, Instant};

use perfrig_symbols::unwind::Cursor;

use super::call::activity_in;
use super::files::State;
use super::thread::{Block, Doing, Watched};
use super::waiting::{Awaited, Blocked, Waiting};
use crate::gather::Stacks;
use crate::library::Primitive;

/// A thread is looked at again if it has been blocked unseen for as long as this many gaps between looks.
const GAPS_UNSEEN: i64 = 2;
const MOST_TRIES: usize = 24;
const LONGEST_TRYING: Duration = Duration::from_millis(2);

/// `None` if it runs. `state` was read when it had had that many `turns`.
pub fn block_of(
    thread: &mut Watched,
    turns: u64,
    state: State,
    stacks: &mut Stacks,
    time: u64,
) -> Option<Block> {
    let (pid, ids) = (thread.pid, [thread.pid, thread.tid]);
    let (mut seen, Waiting { activity, object, awaited }) = match state {
        State::Running | State::Gone => return None,
        State::Hidden(wchan) => {
            (stacks.add_blocked(ids, time, None, || true), activity_in(&wchan).into())
        }
        State::Blocked(call) => {
            let stack = stacks.copy_stack(ids, time, call.stack_pointer);
            // The kernel vouches only for the registers.
            let mut is_still = || thread.files.turns().is_some_and(|later| later.count == turns);
            if !is_still() {
                return None;
            }
            let cursor = Cursor::blocked(call.stack_pointer, call.counter, &stack);
            let mut has_moved = false;
            let seen = stacks.add_blocked(ids, time, Some(cursor), || {
                has_moved = !is_still();
                !has_moved
            });
            if has_moved {
                return None;
            }
            (seen, Blocked { pid, time, call, seen, files: &thread.files, stacks }.waiting())
        }
    };
    if let Some(seen) = seen.as_mut().filter(|_| matches!(awaited, Awaited::Gil(_))) {
        seen.primitive = Some(Primitive::Gil);
    }
    let (command, object) = (thread.command, stacks.object(&object));
    let doing = Doing { command, node: seen.map(|seen| seen.node), activity, object };
    Some(Block { doing, seen, awaited, is_new: true, weight: None })
}

/// Waits of some microseconds end before a look has read them, or because perfrig's waking has
/// woken their CPU. So this tries again at once for the threads that have had unseen waits, and a
/// wait that it finds stands for that time alone.
pub fn look_again<'a>(
    threads: impl Iterator<Item = &'a mut Watched>,
    stacks: &mut Stacks,
    gap: u64,
    now: u64,
) {
    let begun = Instant::now();
    for thread in threads.filter(|thread| thread.block.is_none() && thread.has_had_turns) {
        let seen: u64 = thread.span.sightings.iter().map(|sighting| sighting.weight).sum();
        let unseen = thread.span.blocked - seen as i64;
        let tries = if unseen > GAPS_UNSEEN * gap as i64 { MOST_TRIES } else { 0 };
        let found = (0..tries).take_while(|_| begun.elapsed() < LONGEST_TRYING).find_map(|_| {
            // It may need this very CPU to get to its next wait.
            std::thread::yield_now();
            let (turns, state) = (thread.files.turns()?.count, thread.files.state());
            block_of(thread, turns, state, stacks, now)
        });
        found
            .into_iter()
            .for_each(|block| thread.begin(Block { weight: Some(unseen as u64), ..block }, now));
    }
}
