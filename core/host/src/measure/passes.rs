//! Carries out one of a measurement's passes, here or through a launcher.

use std::sync::Arc;
use std::time::Duration;

use perfrig_batch::Prepared;
use perfrig_experiment::{Launcher, Rank};
use perfrig_journal::Recorder;
use perfrig_process::{Input, note_killed_ranks};
use perfrig_sdk::{Exit, Pass, PassSummary};

use super::Measurement;
use crate::pass::RankTask;
use crate::{Error, launch};

/// A guard must look up every name, perhaps over a busy file system.
const GUARD_TIMEOUT: Duration = Duration::from_secs(30);

impl Measurement<'_> {
    pub(super) fn run(&mut self, plan: &Pass) -> Result<PassSummary, Error> {
        self.close_journal();
        let number = self.experiment.passes.len() + 1;
        if let Some(signal) = self.runner.signals.interrupted() {
            return Err(perfrig_process::Error::Interrupted(signal).into());
        }
        match if number > 1 { self.stdin.go_back() } else { Input::Same } {
            Input::Same => {}
            Input::Doubtful => {
                _ = self.warnings.warn(
                    "standard input is a pipe, so each pass gets only what the earlier ones left; \
                 redirect it from a file",
                )
            }
            Input::UsedUp => return Err(Error::InputUsedUp),
        }
        let plan = &self.before_pass(plan, number)?;
        self.keep_masks()?;
        self.announce_window();
        let instructions = self.directory.instructions(number);
        let launcher =
            match launch::prepare(&self.runner, &self.subject.launch, plan, &instructions)? {
                Some(prepared) => Some(self.run_launched(number, plan, prepared)?),
                None => self.run_here(number, plan).map(|()| None)?,
            };
        Ok(self.conclude(launcher))
    }

    /// Says how to go on, where perfrig might seem to hang.
    fn announce_window(&self) {
        let (window, inform) = (self.runner.settings.window, self.request.inform);
        match (window.process, window.for_seconds) {
            (Some(_), None) => {
                inform("measuring until the program ends; Ctrl-C stops only perfrig")
            }
            (None, Some(_)) => inform(&format!(
                "when --for is over the program runs on, and 'perfrig report {}' shows the results",
                self.directory.shown.display()
            )),
            _ => {}
        }
    }

    /// Completes the latest pass, whose ranks are in the experiment.
    pub(super) fn conclude(&mut self, launcher: Option<Launcher>) -> PassSummary {
        let mut pass = self.experiment.passes.pop().unwrap_or_default();
        pass.launcher = launcher;
        // A rank that was killed makes the pass fail anyway. This is for one that could not write.
        self.directory.lacks_results |= pass.ranks.iter().any(|rank| !rank.is_finished());
        let gaps = perfrig_journal::name_gaps(&self.directory, &pass);
        self.experiment
            .warnings
            .iter()
            .chain(&gaps)
            .for_each(|text| drop(self.warnings.warn(text)));
        let mut summary = pass.summary(&self.experiment.counters);
        if pass.wall_seconds() > 0.0 || pass.window().is_none() {
            pass.call_paths = self.after_pass(&mut pass);
        }
        if let Some(call_paths) = &mut pass.call_paths {
            summary.regions =
                Some(call_paths.shorten()).filter(|_| call_paths.is_exact()).unwrap_or_default();
        }
        self.experiment.passes.push(pass);
        if self.status == 0 {
            self.status = summary.exit.map_or(0, |exit| exit.status());
        }
        summary
    }

    fn run_here(&mut self, number: usize, plan: &Pass) -> Result<(), Error> {
        let recorder = Recorder::create(self.directory.journal(number, 0), self.warnings.clone());
        let recorder = Arc::new(recorder.map_err(|source| self.unwritable(source))?);
        let files = self.directory.plugin_files(number);
        self.runner.run(RankTask { number, plan, rank: 0, leads_node: true, files }, &recorder)?;
        let _ = recorder.flush();
        let recording = self.last.insert(recorder).recording();
        recording.add_to(&mut self.experiment);
        self.directory.lacks_results |= recording.has_lost;
        Ok(())
    }

    fn run_launched(
        &mut self,
        number: usize,
        plan: &Pass,
        prepared: Prepared,
    ) -> Result<Launcher, Error> {
        prepared.warning.and_then(|text| self.warnings.warn(&text));
        let launcher = launch::run(&self.runner, number, plan, &prepared.command, &self.directory)?;
        // Higher ones tell of a missing program or a signal.
        let has_failed = (1..126).contains(&launcher.exit.status());
        self.subject.launch.advice().filter(|_| has_failed).and_then(|it| self.warnings.warn(it));
        let has_ranks = self.gather(number)?;
        let was_killed = |rank: &Rank| !matches!(rank.exit, Some(Exit::Code(_)));
        let latest = self.experiment.passes.last().filter(|_| has_ranks);
        if latest.is_none_or(|pass| pass.ranks.iter().any(was_killed)) {
            note_killed_ranks();
        }
        if !has_ranks {
            let name = launcher.command[0].as_os_str().to_string_lossy().into();
            return Err(Error::NoRanks { launcher: name, exit: launcher.exit });
        }
        Ok(launcher)
    }

    /// Adds a pass from its ranks' journals. False if no rank's program has started.
    pub(super) fn gather(&mut self, number: usize) -> Result<bool, Error> {
        let gathered =
            perfrig_journal::gather(&self.directory, Some(number), &mut self.experiment)?;
        if gathered.lacks_profiles {
            perfrig_journal::await_guards(&self.directory, GUARD_TIMEOUT);
        }
        self.directory.lacks_results |= gathered.has_lost;
        Ok(gathered.ranks > 0)
    }

    pub(super) fn close_journal(&mut self) {
        if self.last.take().is_some_and(|recorder| !recorder.close()) {
            self.directory.lacks_results = true;
            let number = self.experiment.passes.len();
            self.warnings.warn(&format!(
                "the time series of pass {number} lack their end, which could not be written; \
                 the summary covers all of it"
            ));
        }
    }
}
