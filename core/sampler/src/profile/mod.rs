//! Makes a rank's profile of its samples, with sentences on what it lacks.

mod libraries;
mod locations;
mod names;
mod paths;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use perfrig_runtime::{RankProfile, RankSamples};

pub use self::libraries::Library;
use self::names::Code;
use self::paths::Paths;
use crate::gather::{Frame, Samples};

/// A smaller share of the time is not worth a sentence.
const NOTABLE: f64 = 0.05;
/// Each thread ends some way into a period, and parts of `exec` and `exit` are not sampled.
const UNAVOIDABLE_SECONDS: f64 = 0.03;
const WORTH_A_PROFILE_SECONDS: f64 = 0.1;

impl Samples {
    /// `cpu_seconds` is what the program has used, by the kernel's account.
    pub fn profile(&self, cpu_seconds: f64) -> RankProfile {
        let missed_seconds = (cpu_seconds - self.seconds).max(0.0);
        let mut profile = self.build(missed_seconds, true);
        if profile
            .details
            .sampled
            .is_some_and(|it| it.missed_share() > NOTABLE && missed_seconds > UNAVOIDABLE_SECONDS)
        {
            profile.details.unsampled = self.what_is_missed();
        }
        profile
    }

    /// For too few samples to make a profile: what they miss, if the program has used the time for one.
    pub fn why_so_few(&self, cpu_seconds: f64) -> Option<String> {
        let missed_seconds = cpu_seconds - self.seconds;
        (missed_seconds > self.seconds.max(WORTH_A_PROFILE_SECONDS)).then(|| {
            let percent = 100.0 * missed_seconds / cpu_seconds;
            let causes = Vec::from_iter(self.what_is_missed()).join(", nor of ");
            format!("{percent:.0}% of the CPU time is missing, as there are no samples of {causes}")
        })
    }

    /// Without source files, since finding those would take time from the program.
    pub(crate) fn profile_so_far(&self, elapsed: Duration) -> RankProfile {
        let mut profile = self.build(0.0, false);
        let seconds = elapsed.as_secs();
        let text =
            format!("perfrig was killed, and had saved the samples of about the first {seconds} s");
        profile.details.incomplete.insert(text);
        profile
    }

    fn build(&self, missed_seconds: f64, with_sources: bool) -> RankProfile {
        let codes = names::look_up(self, with_sources);
        let paths = Paths::of(self, &codes);
        let mut profile = locations::lay_out(&self.ledger, &paths);
        let details = &mut profile.details;
        details.sampled =
            Some(RankSamples { count: self.count, seconds: self.seconds, missed_seconds });
        details.caveats.extend(self.caveats(&paths, &codes));
        if self.tree.list.iter().any(|it| it.1 == Frame::Collapsed) {
            let limit = self.path_limit;
            details.collapsed.insert(format!(
                "after the first {limit} call paths, functions are under COLLAPSE without their callers; {}",
 perfrig_machine::limits::remedy_for_paths()
            ));
        }
        profile
    }

    fn caveats(&self, paths: &Paths, codes: &HashMap<Frame, Code>) -> Vec<String> {
        let threads = self.ledger.processes.values().flat_map(|it| &it.threads);
        let (mut cut, mut unnamed) = (0, BTreeMap::<u32, u64>::new());
        for (node, time) in threads.chain([&self.ledger.others]).flat_map(|it| &it.nanoseconds) {
            let place = paths.places[*node as usize];
            cut += if place.lacks_callers { *time } else { 0 };
            let code = codes.get(&self.tree.list[*node as usize].1);
            let is_shown =
                |code: &&Code| paths.region_at(place.path).name.ends_with(&code.function.name);
            if let Some(code) = code.filter(|it| !it.has_symbol).filter(is_shown) {
                *unnamed.entry(code.module).or_default() += time;
            }
        }
        let is_notable = |time: u64| time as f64 / 1e9 > NOTABLE * self.seconds;
        let file = |(module, _): (u32, u64)| {
            let path = &self.modules.list[module as usize].path;
            let is_file = path.is_absolute() && path.as_os_str() != "//anon";
            Some(path.file_name().filter(|_| is_file)?.to_string_lossy())
        };
        let files: BTreeSet<_> =
            unnamed.into_iter().filter(|it| is_notable(it.1)).filter_map(file).collect();
        let unnamed = (!files.is_empty()).then(|| {
            let files = Vec::from_iter(files).join(", ");
            format!("some functions have no names, for want of symbols or a debug file for {files}")
        });
        let cut = is_notable(cut).then(|| {
            let kib = self.reach.stack_bytes >> 10;
            format!("some time is under [unknown callers], since its stack is deeper than {kib} KiB or its code has no unwind tables")
        });
        unnamed.into_iter().chain(cut).collect()
    }

    fn what_is_missed(&self) -> BTreeSet<String> {
        let causes = [
            self.reach.no_kernel.as_ref().map(|why| format!("time in the kernel, since {why}")),
            self.has_lost_records.then(|| "times when perfrig fell behind".into()),
            self.was_throttled.then(|| "times over kernel.perf_event_max_sample_rate".into()),
            (!self.reach.has_all_cpus).then(|| "CPUs outside the affinity at the start".into()),
            Some("programs that are setuid or cannot be read".into()),
            Some("very short threads and processes".into()),
        ];
        causes.into_iter().flatten().collect()
    }
}
