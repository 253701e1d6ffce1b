//! Lets Score-P's variables steer the run of a program that perfrig has instrumented.

use std::path::{Path, PathBuf};

use perfrig_batch::Subject;
use perfrig_batch::scorep::{DIRECTORY, PROFILING, Variables};
use perfrig_host::{Request, Warnings};
use perfrig_journal::Peer;
use perfrig_journal::room::{dated_name, holds_experiment, numbered_path, set_aside};
use perfrig_sdk::Instrumentation;

use crate::builtins::TRACING_STRATEGY;

/// What the command line leaves to the variables.
pub struct Freedom {
    pub strategy: bool,
    /// Whether a run without any name for its directory gets one like Score-P's.
    pub default_name: bool,
}

/// The directory that the variables name.
pub struct Place {
    path: PathBuf,
    overwrites: bool,
}

/// The strategies see to the filter.
pub fn adopt_variables(
    request: &mut Request,
    freedom: Freedom,
    peer: Option<&Peer>,
    warnings: &Warnings,
) -> Option<Place> {
    let Variables { directory, profiles, traces, overwrites, mut ignored, .. } =
        Variables::of(&request.command);
    ignored.extend(
        (!profiles && !traces).then(|| format!("{PROFILING} has no effect under 'perfrig run'")),
    );
    let has_any = directory.is_some() || traces || !ignored.is_empty() || freedom.default_name;
    if !has_any || !request.settings.window.is_whole_run() {
        return None;
    }
    // A script may run a program that is built with Score-P, for which they are meant.
    let instrumentation = Subject::of(&request.command).instrumentation;
    let is_ours = instrumentation == Instrumentation::Perfrig;
    if traces && is_ours && freedom.strategy {
        (request.strategy, request.reproduce.strategy) =
            (TRACING_STRATEGY.into(), TRACING_STRATEGY.into());
    }
    // A job script expects one run, and none more for counters.
    let is_traced = traces
        && request.strategy == TRACING_STRATEGY
        && instrumentation != Instrumentation::ScoreP;
    if is_traced && !request.settings.chosen.groups {
        (request.settings.base.groups, request.settings.chosen.groups) = (Vec::new(), true);
    }
    if is_ours && peer.is_none_or(|peer| peer.rank == 0) {
        ignored.iter().for_each(|line| drop(warnings.warn(line)));
    }
    let path = directory.or_else(|| freedom.default_name.then(|| dated_name(peer)));
    path.filter(|_| is_ours && request.output.is_none()).map(|path| Place { path, overwrites })
}

impl Place {
    pub fn make_room(&self, peer: Option<&Peer>) {
        if self.overwrites {
            set_aside(&self.path, peer);
        }
    }

    /// From 1.
    pub fn name(&self, number: u32) -> PathBuf {
        numbered_path(&self.path, number)
    }

    /// For a run that shares its directory with no other perfrig. Ranks that cannot find each other
    /// must not move what another has begun.
    pub fn claim_alone(mut self, peer: Option<&Peer>, warnings: &Warnings) -> PathBuf {
        match peer {
            Some(peer) => {
                self.path = peer.own_output(Some(&self.path), warnings).unwrap_or(self.path)
            }
            None => self.make_room(None),
        }
        let free = (1..).map(|number| self.name(number)).find(|path| !holds_experiment(path));
        free.inspect(|path| self.tell_of(path, warnings)).unwrap_or_default()
    }

    pub fn tell_of(&self, taken: &Path, warnings: &Warnings) {
        if std::path::absolute(taken).ok() != std::path::absolute(&self.path).ok() {
            let [wanted, taken] = [&self.path, taken].map(Path::display);
            warnings.warn(&format!("{DIRECTORY}: {wanted} holds an experiment that must stay, so this one is in {taken}"));
        }
    }
}
