//! Carries out one of a measurement's passes, here or through a launcher.

use std::sync::Arc;
use std::time::Duration;

use perfrig_batch::Prepared;
use perfrig_experiment::{CallPaths, Launcher, PassRecord, Rank};
use perfrig_journal::Recorder;
use perfrig_process::{Input, note_killed_ranks};
use perfrig_runtime::has_no_room_for_runtime;
use perfrig_sdk::{Exit, Instrumentation, Pass, PassSummary, Remarks};

use super::Measurement;
use crate::pass::RankTask;
use crate::{Error, launch, scorep};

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
        let plan = &self.driven(plan, number)?;
        let instructions = self.directory.instructions(number);
        let launcher =
            match launch::prepare(&self.runner, &self.subject.launch, plan, &instructions)? {
                Some(prepared) => Some(self.run_launched(number, plan, prepared)?),
                None => self.run_here(number, plan).map(|()| None)?,
            };
        Ok(self.conclude(launcher))
    }

    /// The plan, with what a program that was built with Score-P needs to follow it.
    pub(super) fn driven(&self, plan: &Pass, number: usize) -> Result<Pass, Error> {
        match self.subject.instrumentation {
            Instrumentation::ScoreP => {
                scorep::prepare(plan, self.runner.command, number, &self.directory, self.is_private)
            }
            _ => Ok(plan.clone()),
        }
    }

    /// Completes the latest pass, whose ranks are in the experiment.
    pub(super) fn conclude(&mut self, launcher: Option<Launcher>) -> PassSummary {
        let mut pass = self.experiment.passes.pop().unwrap_or_default();
        pass.launcher = launcher;
        // A rank that was killed makes the pass fail anyway. This is for one that could not write.
        self.directory.lacks_results |= pass.ranks.iter().any(|rank| rank.exit.is_none());
        let gaps = perfrig_journal::name_gaps(&self.directory, &pass);
        self.experiment
            .warnings
            .iter()
            .chain(&gaps)
            .for_each(|text| drop(self.warnings.warn(text)));
        let mut summary = pass.summary(&self.experiment.counters);
        match self.call_paths(&pass) {
            Ok(call_paths) => pass.call_paths = call_paths,
            Err(why) => self.explain_missing_profile(&why),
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
        perfrig_journal::await_calls(gathered.awaited, GUARD_TIMEOUT);
        self.directory.lacks_results |= gathered.has_lost;
        Ok(gathered.ranks > 0)
    }

    fn call_paths(&self, pass: &PassRecord) -> perfrig_sdk::Result<Option<CallPaths>> {
        let merged = self.directory.merged_profile(pass.number);
        let unavailable =
            |reason: &str, remedy: &str| Err(perfrig_sdk::Error::unavailable(reason, remedy));
        match self.subject.instrumentation {
            // If the disk is full, publishing tries again.
            _ if pass.ranks.iter().any(|rank| rank.instrumented) => {
                Ok(perfrig_journal::merge_calls(&self.directory, pass)
                    .ok()
                    .and_then(|()| perfrig_journal::overview(&merged).ok()))
            }
            Instrumentation::ScoreP => {
                scorep::adopt_profile(pass.number, pass.exit(), &self.directory)?;
                Ok(Some(
                    perfrig_journal::overview(&merged)
                        .inspect_err(|_| _ = std::fs::remove_file(&merged))?,
                ))
            }
            Instrumentation::Perfrig if has_no_room_for_runtime() => unavailable(
                "the limit on file size leaves no room for the program's call paths",
                "raise ulimit -f",
            ),
            Instrumentation::Perfrig => unavailable(
                "the program is instrumented, but could not load perfrig's runtime",
                "link it without -static, run it without setuid, and mount /proc",
            ),
            _ if pass.plan.stack_rate.is_some() => {
                match perfrig_journal::merge_calls(&self.directory, pass) {
                    Ok(()) if !merged.exists() => unavailable(
                        "no program built with 'perfrig instrument' ran, and there are too few stack samples",
                        "put 'perfrig instrument' before the compile and link commands",
                    ),
                    _ => Ok(perfrig_journal::overview(&merged).ok()),
                }
            }
            _ => unavailable(
                "no program built with 'perfrig instrument' ran",
                "put 'perfrig instrument' before the compile and link commands",
            ),
        }
    }

    fn explain_missing_profile(&mut self, why: &perfrig_sdk::Error) {
        if self.subject.instrumentation != Instrumentation::None {
            self.warnings.warn(&why.to_string());
            self.directory.lacks_results |= has_no_room_for_runtime();
        }
        let mut remarks = Remarks::default();
        remarks.unavailable("call paths", why);
        remarks.unavailable.retain(|lack| !self.experiment.unavailable.contains(lack));
        self.experiment.unavailable.append(&mut remarks.unavailable);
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
