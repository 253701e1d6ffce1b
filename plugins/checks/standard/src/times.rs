//! The account of the wall time, as checks weigh it.
//!
//! Other work on the machine stretches a run, and makes threads wait for those that lack a CPU. So a
//! program's own faults are weighed against the run as it would be without both.

use perfrig_sdk::account::{Account, Activity, Cause, Entry, Kind, Place};
use perfrig_sdk::check::{CannotTell, Evidence, Finding, Limit};
use perfrig_sdk::parallel::MpiCall;
use perfrig_settings::format::percent;

use crate::gpu_use::needed_by_gpus;
use crate::group::{Group, Stake, heaviest, is_same_line, is_work, leader};
use crate::python::{is_library_thread, is_python};
use crate::words::{gain, in_call, is_own_code, name};

/// The share of the run that a remedy can save.
pub const AT_STAKE: Limit = Limit::share("at stake", Finding::LEAST_SHARE);

/// Whether it is a wait for other threads or ranks, of which it is not known for which.
fn is_for_team(activity: Activity) -> bool {
    use Activity::*;
    matches!(activity, Condition | Barrier | OpenMp | Mpi)
}

pub struct Times<'a> {
    pub evidence: &'a Evidence,
    pub account: &'a Account,
    pub wall: f64,
    /// What other work took.
    taken: f64,
    /// The part of the time for which threads wanted a CPU, in which they had none.
    pub starved: f64,
    /// The part of the waits for a team that a lack of CPUs can have caused.
    induced: f64,
    /// The wall time without other work, and without the waits that a lack of CPUs caused.
    own_wall: f64,
    /// Nothing that the CPUs do faster makes a run shorter than its GPU's work.
    pub most_saved: f64,
}

impl<'a> Times<'a> {
    pub fn new(evidence: &'a Evidence) -> Result<Self, CannotTell> {
        let account = evidence.account()?;
        let wall = account.seconds();
        let no_cpu = account.share(Kind::NoCpu) * wall;
        let is_own_doing = evidence.crowding.is_some() && evidence.starvation.is_none();
        let taken = if is_own_doing { 0.0 } else { no_cpu };
        let kinds = [Kind::Compute, Kind::Kernel, Kind::Memory];
        let running = wall * kinds.iter().map(|kind| account.share(*kind)).sum::<f64>();
        let starved = if no_cpu > 0.0 { no_cpu / (no_cpu + running) } else { 0.0 };
        let most_saved = needed_by_gpus(evidence).map_or(f64::INFINITY, |needed| wall - needed);
        let mut times = Self {
            evidence,
            account,
            wall,
            taken,
            starved,
            induced: 0.0,
            own_wall: wall,
            most_saved,
        };
        // All the others may have waited for each thread that lacked a CPU.
        let others = (account.workers * times.ranks() - 1.0).max(0.0);
        let waits = times.select(|entry| is_for_team(entry.activity)).seconds();
        // Uneven work makes them wait on any machine, and so does taking turns.
        let turns = times.select(|entry| entry.activity == Activity::Condition).seconds();
        let is_serial = turns * account.workers > 0.85 * wall * (account.workers - 1.0);
        let width = if is_serial && turns > 0.0 { account.workers } else { 1.0 / times.balance() };
        let uneven = (running * (width - 1.0)).clamp(0.0, waits.max(0.0));
        times.induced =
            if waits > 0.0 { (no_cpu * others).min(waits - uneven) / waits } else { 0.0 };
        let induced = times.select(|_| true).sum(|entry| entry.seconds * (1.0 - times.own(entry)));
        // No run is shorter than the work of its busiest rank or thread.
        let of_rank =
            evidence.mpi.as_ref().map(|mpi| mpi.load.most_seconds + evidence.mpi_setup_seconds());
        let of_thread = evidence.openmp.as_ref().and(evidence.thread_work.first().copied());
        let least = of_rank.into_iter().chain(of_thread).fold(0.05 * wall, f64::max).min(wall);
        times.own_wall = (wall - taken - induced).max(least);
        Ok(times)
    }

    /// `None` if most of the time is not attributed, so that the tasks' totals tell more.
    pub fn if_mostly_known(evidence: &'a Evidence) -> Option<Self> {
        Self::new(evidence).ok().filter(|times| times.account.share(Kind::Other) < 0.5)
    }

    /// For the checks that know only Python.
    pub fn of_python(evidence: &'a Evidence) -> Result<Self, CannotTell> {
        let times = Self::new(evidence)?;
        let has_python = times.account.entries.iter().any(|entry| is_python(&entry.place));
        Ok(has_python.then_some(times).ok_or("it is for Python programs")?)
    }

    /// Whether the heaviest work is a Python program's.
    pub fn is_python(&self) -> bool {
        self.hottest().is_some_and(is_python)
    }

    /// Whether it is a wait of a Python pool's machinery: of the threads that serve its workers, or
    /// on the pipes between its processes. A script's own use of a pipe calls `read` or `write`.
    pub fn is_pools_own(&self, Entry { activity, place, object, .. }: &Entry) -> bool {
        use Activity::*;
        let is_scripts = |it: &Entry| is_python(&it.place) && is_own_code(&it.place);
        let is_machinery = match activity {
            Poll | Condition => place.is_installed,
            PipeRead | PipeWrite if *object == place.program => {
                place.is_installed || !["", "read", "write"].contains(&place.call.as_str())
            }
            _ => false,
        };
        is_machinery && is_python(place) && self.account.entries.iter().any(is_scripts)
    }

    pub fn ranks(&self) -> f64 {
        f64::from(self.evidence.ranks.unwrap_or(1).max(1))
    }

    /// The mean CPU time of the threads that count, over the longest; 1 if that is not known.
    fn balance(&self) -> f64 {
        let count = (self.account.workers * self.ranks()).round().max(1.0) as usize;
        let work = self.evidence.thread_work.get(..count).filter(|work| work[0] > 0.0);
        work.map_or(1.0, |work| work.iter().sum::<f64>() / count as f64 / work[0])
    }

    /// Those of each rank.
    pub fn cpus(&self) -> f64 {
        let all: f64 = self.evidence.nodes.iter().filter_map(|node| node.allowed_cpus).sum();
        (all / self.ranks()).max(1.0)
    }

    pub fn select(&self, is_wanted: impl Fn(&Entry) -> bool) -> Group<'a> {
        Group::of(self.account, is_wanted)
    }

    /// The part of an entry's time that is not a wait for a thread without a CPU.
    pub fn own(&self, entry: &Entry) -> f64 {
        let starved = entry.causes.iter().filter(|cause| cause.activity == Activity::WaitingForCpu);
        match starved.map(|cause| cause.thread_seconds).reduce(|sum, seconds| sum + seconds) {
            Some(seconds) => 1.0 - (seconds / entry.thread_seconds).min(1.0),
            None if is_for_team(entry.activity) => 1.0 - self.induced,
            None if entry.causes.is_empty() && entry.activity == Activity::Lock => {
                1.0 - self.starved
            }
            None => {
                let working = entry.causes.iter().filter(|cause| is_work(cause.activity));
                let seconds: f64 = working.map(|cause| cause.thread_seconds).sum();
                1.0 - self.starved * (seconds / entry.thread_seconds.max(1e-9)).min(1.0)
            }
        }
    }

    /// What is left of seconds of waiting among `members` threads or ranks, if all may have waited for
    /// each one that lacked a CPU. The short lacks of any machine seldom hold up more than a neighbour.
    pub fn surely_own(&self, seconds: f64, members: u32) -> f64 {
        let held_up = if self.evidence.had_cpus().is_ok() { 2 } else { members };
        (seconds - f64::from(held_up) * self.wall * self.account.share(Kind::NoCpu)).max(0.0)
    }

    /// The part of any time on the clock in which the threads had their CPUs.
    pub fn on_cpus(&self, seconds: f64) -> f64 {
        seconds * (1.0 - self.account.share(Kind::NoCpu))
    }

    /// Those in MPI, but for its start.
    pub fn in_mpi(&self) -> Group<'a> {
        self.select(|it| it.activity == Activity::Mpi && !it.place.call.starts_with("MPI_Init"))
    }

    pub fn own_seconds(&self, group: &Group) -> f64 {
        group.sum(|entry| entry.seconds * self.own(entry))
    }

    /// Of the run as it would be on CPUs of its own.
    pub fn share(&self, own_seconds: f64) -> f64 {
        (own_seconds.min(self.most_saved) / self.own_wall).clamp(0.0, 1.0)
    }

    /// The reverse of [`Self::share`].
    pub fn seconds_of(&self, share: f64) -> f64 {
        share * self.own_wall
    }

    /// Raised so that what is left of a badly starved run does not look large.
    fn raised(&self, limit: Limit) -> Limit {
        limit.at(limit.value().max(0.04 * self.wall / self.own_wall))
    }

    /// Whether the check's own cause is worth a finding. The report shows the value and the limit.
    pub fn matters(&self, own_seconds: f64) -> bool {
        self.reaches(AT_STAKE, own_seconds)
    }

    /// The same, with another limit.
    pub fn reaches(&self, limit: Limit, own_seconds: f64) -> bool {
        self.raised(limit).is_reached_by(self.share(own_seconds))
    }

    /// The same for seconds that are not what the check has at stake, so the report does not show them.
    pub fn matters_elsewhere(&self, own_seconds: f64) -> bool {
        self.share(own_seconds) >= self.raised(AT_STAKE).value()
    }

    /// As in `46% of the run`, which is the run as it was measured.
    pub fn of_run(&self, seconds: f64) -> String {
        format!("{} of the run", percent((seconds / self.wall).min(1.0)))
    }

    /// The waits of those that kept `waiters` waiting, as far as they did so.
    pub fn blocked_causes(&self, waiters: &Group) -> Stake {
        let mut stake = Stake::default();
        for blocked in self.select(|entry| !is_work(entry.activity)).split_by(|e| &e.place) {
            let is_cause = |cause: &&Cause| {
                blocked.entries().any(|it| {
                    it.activity == cause.activity && is_same_line(&it.place, &cause.place)
                })
            };
            let elapsed = waiters.sum(|waiter| {
                let causes = waiter.causes.iter().filter(is_cause);
                let seconds: f64 = causes.map(|cause| cause.thread_seconds).sum();
                waiter.elapsed_seconds * seconds / waiter.thread_seconds
            });
            let is_other = blocked.positions().all(|at| waiters.positions().all(|own| own != at));
            if is_other && elapsed >= 0.5 * blocked.seconds() && elapsed > 0.0 {
                stake.add(blocked.seconds().min(elapsed), &blocked);
            }
        }
        stake
    }

    /// Time on a CPU inside the calls that `is_call` accepts, in the functions that have `waits`.
    /// Where waits are very short, it is most of their cost.
    pub fn running_in(&self, waits: &Group, is_call: impl Fn(&str) -> bool) -> Group<'a> {
        self.select(|Entry { activity, place, .. }| {
            let is_beside = |wait: &Entry| {
                (&wait.place.program, &wait.place.function) == (&place.program, &place.function)
            };
            matches!(activity, Activity::Computing | Activity::SystemCall)
                && is_call(&place.call)
                && waits.entries().any(is_beside)
        })
    }

    /// `waits`, with the time on a CPU inside the same calls.
    pub fn whole_calls(&self, waits: &Group<'a>) -> Group<'a> {
        let is_call =
            |call: &str| !call.is_empty() && waits.entries().any(|it| it.place.call == call);
        self.running_in(waits, is_call).joined(waits)
    }

    /// The time of threads that are blocked, and of the team that may have waited for them.
    pub fn with_team(&self, blocked: &Group) -> Stake {
        let (mut stake, seconds) = (Stake::default(), blocked.seconds());
        stake.add(seconds, blocked);
        let other_threads = (blocked.sum(|entry| entry.elapsed_seconds) - seconds)
            .min(seconds * (self.account.workers - 1.0));
        let other_ranks = self.idlest_rank().map_or(0.0, |(_, excess)| seconds * (excess - 1.0));
        let measured: f64 = self.ranks_kept_by(blocked).map(|(_, seconds)| seconds).sum();
        let other_ranks = other_ranks.max(measured);
        let threads = self.select(|it| is_for_team(it.activity) && it.activity != Activity::Mpi);
        let ranks = self.in_mpi();
        for (team, most) in [(threads, other_threads), (ranks, other_ranks)] {
            let waited = self.own_seconds(&team);
            if most > 0.5 * waited {
                stake.add(most.min(waited), &team);
            }
        }
        stake
    }

    /// The calls of MPI that have waited for a rank that was `blocked`, each with those seconds.
    fn ranks_kept_by(&self, blocked: &Group) -> impl Iterator<Item = (&'a MpiCall, f64)> {
        let is_it =
            |cause: &&Cause| blocked.entries().any(|it| is_same_line(&it.place, &cause.place));
        let calls = self.evidence.mpi.iter().flat_map(|mpi| &mpi.calls);
        calls.map(move |call| {
            (call, call.causes.iter().filter(is_it).map(|it| it.thread_seconds).sum())
        })
    }

    /// A sentence on where other ranks wait for one that is `blocked`, if they do.
    pub fn ranks_waiting_for(&self, blocked: &Group) -> Option<String> {
        let (call, seconds) = heaviest(self.ranks_kept_by(blocked), |(_, seconds)| *seconds)?;
        let late = leader(&call.late_ranks);
        let who = late.map_or("that rank".into(), |rank| format!("rank {rank}"));
        let what = if call.wait_state == "mpi_latesender" { ", a late sender," } else { "" };
        (seconds > 0.02 * self.wall).then(|| {
            format!(" Meanwhile other ranks wait for {who}{what} {}.", in_call(&call.place))
        })
    }

    /// The rank that was blocked far longer than the mean, and how many times as long.
    pub fn idlest_rank(&self) -> Option<(&'a str, f64)> {
        let tasks = self.evidence.tasks().filter_map(|task| {
            Some((task.name.as_str(), (task.wall_seconds - task.demand()?).max(0.0)))
        });
        let idle: Vec<_> = tasks.collect();
        let mean = idle.iter().map(|(_, seconds)| seconds).sum::<f64>() / idle.len() as f64;
        let (name, most) = heaviest(idle, |(_, seconds)| *seconds)?;
        (most > 1.5 * mean && most > 0.05 * self.wall).then_some((name, most / mean))
    }

    /// The waits that a team with too little to do has, and that a cause of them would explain.
    pub fn waits(&self) -> Group<'a> {
        let kinds = [Kind::Mpi, Kind::Openmp, Kind::Locks, Kind::Sleep, Kind::Io];
        self.select(|entry| {
            kinds.contains(&entry.activity.kind()) || entry.activity == Activity::Ended
        })
    }

    /// The heaviest line that computes.
    pub fn hottest(&self) -> Option<&'a Place> {
        let work = self.select(|entry| entry.activity == Activity::Computing);
        Some(&work.filter(|entry| !is_library_thread(&entry.place)).main().or(work.main())?.place)
    }

    /// The share of the run that was lost to other work, with the waiting that came of it.
    pub fn lost_to_others(&self) -> f64 {
        1.0 - self.own_wall / self.wall
    }

    pub fn queued(&self) -> Group<'a> {
        self.select(|entry| entry.activity == Activity::WaitingForCpu)
    }

    /// A sentence on how to get lines, if one of the places is in a program that has none.
    pub fn line_hint<'b>(&self, places: impl IntoIterator<Item = &'b Place>) -> String {
        let all = || self.account.entries.iter().map(|entry| &entry.place);
        let lacks_line = |at: &&Place| {
            let has_lines = all().any(|it| it.program == at.program && it.line.is_some());
            let is_known = !at.function.is_empty();
            let is_script = all().any(|it| it.program == at.program && is_python(it));
            !at.is_installed
                && !is_script
                && !at.program.is_empty()
                && at.line.is_none()
                && (is_known || !has_lines)
        };
        let Some(at) = places.into_iter().find(lacks_line) else { return String::new() };
        match all().any(|it| it.program == at.program && !it.function.is_empty()) {
            true => format!(" To get the line, build {} with -g.", name(&at.program)),
            false => format!(
                " For functions and lines, build {} with -g, unstripped.",
                name(&at.program)
            ),
        }
    }

    /// The advice is followed by the most that it can gain.
    pub fn finding(&self, stake: Stake, title: String, text: String, advice: String) -> Finding {
        let share = self.share(stake.seconds);
        let when = if self.taken > 0.1 * self.wall { "On CPUs of its own, this" } else { "This" };
        Finding::new(share, title, text)
            .advice(format!("{advice} {}", gain(when, share)))
            .command(&self.evidence.commands.profile)
            .explains(stake.entries)
    }
}
