//! One thread's time since the ledger last took it.
//!
//! The scheduler tells how long it ran and how long it waited for a CPU, and the rest of its life it
//! was blocked. Looks only say where.

use perfrig_sdk::account::Activity;

use super::files::{Files, Turns, nanoseconds_of};
use super::waiting::Awaited;
use crate::gather::{Seen, Stacks};
use crate::library::Primitive;
use crate::record::Mode;

/// The kernel's share of a thread's CPU time is read after at least and at most so much of that.
const SYSTEM_TIME_GAP: std::ops::RangeInclusive<u64> = 10_000_000..=40_000_000;

/// Beside so much CPU time, so few blocks that no look has seen are only its start.
const LONG_CPU: u64 = 200_000_000;
const FEW_BLOCKS: u64 = 3;
/// In CPU time. It is well above the longest period, and the longest gap between looks.
const STALE_SAMPLE: u64 = 1_500_000_000;

/// An activity at a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Doing {
    pub command: u32,
    pub node: Option<u32>,
    pub activity: Activity,
    /// Its number among the objects.
    pub object: u32,
}

impl Doing {
    pub fn anywhere(command: u32, activity: Activity) -> Self {
        Self { command, node: None, activity, object: Stacks::UNNAMED }
    }
}

/// What a look has found a blocked thread to do.
#[derive(Clone)]
pub struct Block {
    pub doing: Doing,
    pub seen: Option<Seen>,
    pub awaited: Awaited,
    /// Until it has had a sighting.
    pub is_new: bool,
    /// What that stands for, if not for the time since the look before.
    pub weight: Option<u64>,
}

/// A look at a blocked thread, which stands for the `weight` since the look before.
pub struct Sighting {
    pub doing: Doing,
    pub seen: Option<Seen>,
    pub cause: Option<Doing>,
    pub weight: u64,
    pub is_new: bool,
}

/// In nanoseconds. The scheduler's account lags, so an amount may be below 0 for a while.
#[derive(Default)]
pub struct Span {
    pub running: i64,
    /// The part of `running` in the kernel.
    pub system: i64,
    pub queued: i64,
    pub blocked: i64,
    /// How often it has got a CPU.
    pub turns: u64,
    pub sightings: Vec<Sighting>,
    pub samples: Vec<(Doing, u64)>,
    /// Whether a sample was outside MPI, OpenMP's library and spin locks.
    pub has_worked: bool,
}

pub struct Watched {
    pub pid: u32,
    pub tid: u32,
    pub command: u32,
    pub files: Files,
    pub span: Span,
    /// `None` while it runs, or is ready to.
    pub block: Option<Block>,
    /// Its latest stack sample, and whether it was waiting on a CPU then.
    pub sampled: Option<(Doing, bool)>,
    /// The node at which it stands, and since when it has not got on.
    pub spot: Option<u32>,
    pub still_since: u64,
    pub last_wait: Option<Doing>,
    /// When it was met, or else started.
    pub born: u64,
    pub age_when_met: u64,
    /// Whether it is the first of several threads in its process.
    pub leads_others: bool,
    /// When a look did not find it.
    pub missed_at: Option<u64>,
    /// Up to here its time is in a span.
    pub counted_until: u64,
    pub was_looked_at: bool,
    /// Whether it has got a CPU anew since the look before.
    pub has_had_turns: bool,
    pub turns: Turns,
    /// The same when it was met.
    pub first_turns: Turns,
    /// What was taken for running and for queueing while the scheduler's account stood still.
    assumed: [i64; 2],
    has_new_samples: bool,
    /// Its CPU time at the look before its latest sample.
    sampled_at: u64,
    spins_surely: bool,
    /// Its time in the kernel, and its time on a CPU when that was read.
    system_read: (u64, u64),
    /// How often it had blocked, and had a turn, when that was read.
    blocks_read: (u64, u64),
}

impl Watched {
    pub fn new([pid, tid]: [u32; 2], command: u32, born: u64, keep_open: bool) -> Self {
        Self {
            pid,
            tid,
            command,
            files: Files::new(pid, tid, keep_open),
            span: Span::default(),
            block: None,
            sampled: None,
            spot: None,
            still_since: born,
            last_wait: None,
            born,
            age_when_met: 0,
            leads_others: false,
            missed_at: None,
            counted_until: born,
            was_looked_at: false,
            has_had_turns: false,
            turns: Turns::default(),
            first_turns: Turns::default(),
            assumed: [0; 2],
            has_new_samples: false,
            sampled_at: 0,
            spins_surely: false,
            system_read: (0, 0),
            blocks_read: (0, 0),
        }
    }

    /// For a thread that is older than the measurement.
    pub fn leave_out_past(&mut self, uptime: u64) {
        self.turns = self.files.turns().unwrap_or_default();
        let stat = self.files.stat().unwrap_or_default();
        let system = nanoseconds_of(stat.system_ticks);
        self.age_when_met = uptime.saturating_sub(nanoseconds_of(stat.start_ticks));
        (self.first_turns, self.system_read) = (self.turns, (system, self.turns.running));
        self.blocks_read = (self.files.blocks().unwrap_or(0), self.turns.count);
    }

    pub fn begin_life_at(&mut self, time: u64) {
        (self.born, self.counted_until, self.still_since) = (time, time, time);
    }

    pub fn is_main(&self) -> bool {
        self.pid == self.tid
    }

    /// Its CPU time since it was met.
    pub fn cpu(&self) -> u64 {
        self.turns.running.saturating_sub(self.first_turns.running)
    }

    /// What it does, as far as is known.
    pub fn doing(&self) -> Doing {
        let known = self.block.as_ref().map(|block| block.doing).or(self.sampled.map(|it| it.0));
        known.unwrap_or(Doing::anywhere(self.command, Activity::Computing))
    }

    /// Counts the time up to `now`, when the scheduler says `turns`. Gives the new CPU time.
    pub fn advance(&mut self, turns: Turns, now: u64) -> u64 {
        let elapsed = now.saturating_sub(self.counted_until) as i64;
        self.counted_until = self.counted_until.max(now);
        let grown = |now: u64, before: u64| now.saturating_sub(before) as i64;
        let real =
            [grown(turns.running, self.turns.running), grown(turns.queued, self.turns.queued)];
        let has_new_samples = std::mem::take(&mut self.has_new_samples);
        let [running, queued] = if turns != self.turns {
            let assumed = std::mem::take(&mut self.assumed);
            [real[0] - assumed[0], real[1] - assumed[1]]
        } else if self.block.is_none() && self.was_looked_at {
            // A wait for a CPU is counted when it ends, and a CPU without ticks counts once a second.
            let assumed = if has_new_samples { [elapsed, 0] } else { [0, elapsed] };
            self.assumed = [self.assumed[0] + assumed[0], self.assumed[1] + assumed[1]];
            assumed
        } else {
            [0, 0]
        };
        self.span.turns += turns.count.saturating_sub(self.turns.count);
        self.has_had_turns = turns.count != self.turns.count;
        // A sample says nothing of where a thread is much later.
        self.sampled.take_if(|_| turns.running > self.sampled_at + STALE_SAMPLE);
        self.turns = Turns { running: turns.running.max(self.turns.running), ..turns };
        self.span.running += running;
        self.span.queued += queued;
        self.span.blocked += elapsed - running - queued;
        real[0] as u64
    }

    /// What the scheduler would say at `time`, if it went on as it was last seen.
    pub fn expected_at(&self, time: u64) -> Turns {
        let wants_cpu = self.block.is_none() && (self.was_looked_at || self.sampled.is_some());
        let rest = if wants_cpu { time.saturating_sub(self.counted_until) } else { 0 };
        let [running, queued] = self.assumed.map(|assumed| assumed as u64);
        let (running, queued) = (self.turns.running + running, self.turns.queued + queued);
        let waited = (rest as f64 * queued as f64 / (running + queued).max(1) as f64) as u64;
        Turns { running: running + rest - waited.min(rest), queued: queued + waited, ..self.turns }
    }

    /// Like [`Self::advance`], near its end. The wait that was last seen has lasted until now.
    pub fn close_at(&mut self, turns: Turns, now: u64) -> u64 {
        let weight = now.saturating_sub(self.counted_until);
        let cpu = self.advance(turns, now);
        if let Some(Block { doing, seen, .. }) = self.block.take() {
            let cause = self.span.sightings.last().and_then(|last| last.cause);
            self.span.sightings.push(Sighting { doing, seen, cause, weight, is_new: false });
        }
        cpu
    }

    pub fn note_system_time(&mut self, system: u64) {
        self.span.system += system as i64 - self.system_read.0 as i64;
        self.system_read = (system, self.turns.running);
    }

    pub fn read_system_time(&mut self) {
        let gap = (self.cpu() / 4).clamp(*SYSTEM_TIME_GAP.start(), *SYSTEM_TIME_GAP.end());
        if self.turns.running >= self.system_read.1 + gap
            && let Some(stat) = self.files.stat()
        {
            self.note_system_time(nanoseconds_of(stat.system_ticks));
        }
    }

    /// How often it has blocked since this was last asked. `None` if it is gone.
    pub fn new_blocks(&mut self) -> Option<u64> {
        let (blocks, turns) = self.blocks_read;
        if turns != self.turns.count {
            self.blocks_read = (self.files.blocks()?, self.turns.count);
        }
        Some(self.blocks_read.0.saturating_sub(blocks))
    }

    /// At its end. One that has hardly ever blocked has wanted a CPU whenever it did not run.
    pub fn note_blocks(&mut self, blocks: u64) {
        let is_long = self.cpu() > LONG_CPU;
        if self.last_wait.is_none() && blocks <= if is_long { FEW_BLOCKS } else { 0 } {
            self.span.queued += std::mem::take(&mut self.span.blocked);
        }
    }

    pub fn add_sample(&mut self, seen: &Seen, period: u64, time: u64) {
        let activity = match seen.mode {
            Mode::User => Activity::Computing,
            Mode::PageFault => Activity::Paging,
            Mode::SystemCall | Mode::Kernel => Activity::SystemCall,
        };
        let doing = Doing { node: Some(seen.node), ..Doing::anywhere(self.command, activity) };
        let spins = seen.runtime.is_some() || seen.primitive == Some(Primitive::SpinLock);
        self.span.samples.push((doing, period));
        (self.has_new_samples, self.sampled_at) = (true, self.turns.running);
        // One stack that is cut does not show that a thread has left the call in which it spins.
        if !seen.is_whole && std::mem::take(&mut self.spins_surely) {
            return;
        }
        (self.sampled, self.spins_surely) = (Some((doing, spins)), spins && seen.is_whole);
        self.span.has_worked |= !spins;
        if spins {
            self.stand_at(Some(seen.caller), true, time);
        }
    }

    /// For a wait that has begun since the look before.
    pub fn begin(&mut self, block: Block, now: u64) {
        use Activity::*;
        // These are also how a thread polls. Any other wait has ended because something has come.
        let may_repeat =
            matches!(block.doing.activity, Sleep | Poll | Condition | Mpi | OpenMp | Gpu);
        // A wait for the GIL begins anew every few milliseconds.
        let may_repeat =
            may_repeat || matches!(block.awaited, Awaited::Gil(_)) && !self.span.has_worked;
        let spot = block.seen.map(|seen| seen.caller);
        self.stand_at(spot, may_repeat, now);
        (self.last_wait, self.block) = (Some(block.doing), Some(block));
    }

    fn stand_at(&mut self, spot: Option<u32>, may_repeat: bool, now: u64) {
        if std::mem::replace(&mut self.spot, spot) != spot || !may_repeat {
            self.still_since = now;
        }
    }
}
