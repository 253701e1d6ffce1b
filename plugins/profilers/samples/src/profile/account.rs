//! The rank's account, from the ledger's sums.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use perfrig_profile::Accounts;
use perfrig_sdk::account::{Account, Activity, Cause, Entry, GpuWork, PythonPart, Standing};

use super::files;
use super::namer::Namer;
use crate::watch::{Doing, HAS_SCHEDSTAT, Ledger, Stand, Sum, Watch};

impl Namer<'_, '_> {
    fn entry(&mut self, doing: Doing, sum: &Sum) -> Entry {
        let mut entry = Entry::default();
        (entry.activity, entry.place) = self.describe(doing);
        entry.object = self.builder.codes.objects[doing.object as usize].clone();
        (entry.seconds, entry.thread_seconds) = (sum.seconds, sum.thread_seconds);
        (entry.elapsed_seconds, entry.spare_cpu_seconds) =
            (sum.elapsed_seconds, sum.spare_cpu_seconds);
        if doing.node.is_some_and(|node| self.is_in_allocator(node)) {
            entry.allocator_seconds = sum.seconds;
        }
        (entry.count, entry.samples) = (sum.count, sum.samples);
        entry
    }

    fn cause(&mut self, doing: Doing, seconds: f64) -> Cause {
        let mut cause = Cause::default();
        ((cause.activity, cause.place), cause.thread_seconds) = (self.describe(doing), seconds);
        cause
    }

    fn standing(&mut self, stand: &Stand, rank: Option<u32>) -> Standing {
        let mut standing = Standing::default();
        (standing.activity, standing.place) = self.describe(stand.doing);
        standing.object = self.builder.codes.objects[stand.doing.object as usize].clone();
        (standing.ranks, standing.threads) = ([rank.or(stand.rank).unwrap_or(0)].into(), 1);
        (standing.seconds, standing.is_bystander) = (stand.seconds, stand.is_bystander);
        standing.holder =
            stand.holder.map(|it| it.map(|doing| self.describe(doing).1).unwrap_or_default());
        standing.is_deadlocked = stand.is_deadlocked;
        standing
    }
}

/// Gives each command's time in user mode, and that in the kernel, to the samples of that time.
/// If they fall short by more than chance explains, the rest stays without a place.
pub fn with_places(ledger: &Ledger) -> Vec<(Doing, Sum)> {
    let whole_of = |doing: &Doing| match doing.activity {
        Activity::Computing => Doing::anywhere(doing.command, Activity::Computing),
        _ => Doing::anywhere(doing.command, Activity::SystemCall),
    };
    let mut sampled: HashMap<Doing, Sum> = HashMap::new();
    for (doing, sum) in &ledger.sampled {
        sampled.entry(whole_of(doing)).or_default().add(sum, 1.0);
    }
    let (mut sums, mut factors) = (ledger.sums.clone(), HashMap::new());
    for (whole, samples) in sampled {
        let rest = sums.entry(whole).or_default();
        let ratio = (rest.seconds / samples.seconds).max(0.0);
        if ratio <= 1.1 + 3.0 / (samples.samples as f64).sqrt() {
            factors.insert(whole, ratio);
            *rest = Sum::default();
        } else {
            rest.add(&Sum { samples: 0, ..samples }, -1.0);
        }
    }
    let scaled = |(doing, sum): (&Doing, &Sum)| {
        let mut scaled = Sum::default();
        scaled.add(sum, factors.get(&whole_of(doing)).copied().unwrap_or(1.0));
        (*doing, scaled)
    };
    ledger
        .sampled
        .iter()
        .map(scaled)
        .chain(sums)
        .filter(|(_, sum)| sum.thread_seconds > 0.0)
        .collect()
}

fn caveats(watch: &Watch) -> BTreeSet<String> {
    let hidden = "waits have no stacks, since the threads' registers may not be read: the program is \
        setuid, or kernel.yama.ptrace_scope forbids it. Scope 1 allows it for a program that perfrig \
        starts, also with --delay";
    let unqueued = "this kernel does not tell how long threads waited for a CPU";
    let all = [watch.threads.has_hidden.then_some(hidden), (!*HAS_SCHEDSTAT).then_some(unqueued)];
    all.into_iter().flatten().map(Into::into).collect()
}

/// Those that the account names.
pub fn nodes(watch: &Watch) -> impl Iterator<Item = u32> {
    let ledger = &watch.ledger;
    let stands =
        watch.standings.threads.iter().flat_map(|it| [Some(it.doing), it.holder.flatten()]);
    let links = ledger.causes.keys().flat_map(|(wait, cause)| [wait, cause]);
    let all = ledger.sums.keys().chain(ledger.sampled.keys()).chain(links).copied();
    all.chain(stands.flatten()).filter_map(|doing| doing.node)
}

pub fn of(namer: &mut Namer, rank: Option<u32>, gpu: Option<GpuWork>) -> Account {
    let (watch, mut account) = (namer.watch, Account::default());
    let ledger = &watch.ledger;
    let mut causes: HashMap<Doing, Vec<Cause>> = HashMap::new();
    for ((wait, cause), seconds) in &ledger.causes {
        causes.entry(*wait).or_default().push(namer.cause(*cause, *seconds));
    }
    let mut unexplained = Entry::default();
    unexplained.seconds = ledger.unexplained_seconds;
    account.entries.push(unexplained);
    for (doing, sum) in with_places(ledger) {
        let mut entry = namer.entry(doing, &sum);
        entry.causes = causes.remove(&doing).unwrap_or_default();
        account.entries.push(entry);
    }
    let mut time_spent = BTreeMap::new();
    for entry in &account.entries {
        *time_spent.entry(entry.activity.kind()).or_default() += entry.seconds.max(0.0);
        let counts =
            |part: &_| *part == PythonPart::Imports || entry.activity == Activity::Computing;
        if let Some(part) = entry.place.python.filter(counts) {
            *account.python.entry(part).or_default() += entry.seconds.max(0.0);
        }
    }
    (account.time_spent, account.looks) = (time_spent, watch.looks);
    account.courses.push(super::course::of(namer));
    account.workers = ledger.worker_seconds / ledger.seconds.max(1e-9);
    account.programs = watch.threads.programs.table(watch.looked);
    account.standings =
        watch.standings.threads.iter().map(|stand| namer.standing(stand, rank)).collect();
    (account.gpu, account.caveats) = (gpu, caveats(watch));
    let (counts, rank) = (watch.threads.files.as_ref(), rank.unwrap_or(0));
    account.files = counts.map(|counts| files::of(counts, namer, rank, &mut account.caveats));
    // That puts equal places together, and keeps the heaviest.
    let mut accounts = Accounts::default();
    accounts.add(account);
    accounts.mean(None).unwrap_or_default()
}
