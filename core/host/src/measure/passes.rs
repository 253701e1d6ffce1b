//! Carries out one of a measurement's passes, here or through a launcher.

use std::sync::Arc;
use std::time::Duration;

use perfrig_batch::Prepared;
use perfrig_experiment::{CallPaths, Launcher, PassRecord};
use perfrig_sdk::{Instrumentation, Pass, PassSummary, Remarks};

use super::Measurement;
use crate::pass::Seat;
use crate::record::{Recorder, Recording, summarise};
use crate::{Error, launch, scorep, store};

/// A guard must look up every name, perhaps over a busy file system.
const GUARD_PATIENCE: Duration = Duration::from_secs(30);

impl Measurement<'_> {
    pub(super) fn run(&mut self, plan: &Pass) -> Result<PassSummary, Error> {
        self.close_journal();
        let number = self.experiment.passes.len() + 1;
        if let Some(signal) = self.runner.signals.interrupted() {
            return Err(Error::Interrupted(signal));
        }
        if number > 1 && !self.stdin.go_back() {
            self.warnings.warn(
                "standard input is a pipe, so each pass gets only what the earlier ones left; \
                 redirect it from a file",
            );
        }
        let is_scorep = self.subject.instrumentation == Instrumentation::ScoreP;
        let driven =
            is_scorep.then(|| scorep::prepare(plan, number, &self.directory)).transpose()?;
        let plan = driven.as_ref().unwrap_or(plan);
        let (recordings, launcher) = match launch::prepare(
            &self.runner,
            &self.subject.launch,
            plan,
            &self.directory.orders(number),
        )? {
            Some(prepared) => self.run_launched((number, plan), prepared)?,
            None => (vec![self.run_here((number, plan))?], None),
        };
        recordings.iter().for_each(|recording| recording.add_to(&mut self.experiment));
        self.experiment.warnings.iter().for_each(|warning| drop(self.warnings.warn(warning)));

        let mut pass = self.experiment.passes.pop().unwrap_or_default();
        pass.launcher = launcher;
        if let Some(ranks) = store::name_ranks(&pass.missing_ranks()) {
            self.warnings.warn(&format!("{ranks} of pass {number} left no record"));
        }
        let mut summary = summarise(&pass, &recordings);
        match self.call_paths(&pass) {
            Ok(call_paths) => pass.call_paths = call_paths,
            Err(why) => self.explain_missing_profile(&why),
        }
        if let Some(call_paths) = &mut pass.call_paths {
            summary.regions = Some(call_paths.shorten())
                .filter(|_| call_paths.incomplete.is_none())
                .unwrap_or_default();
        }
        self.experiment.passes.push(pass);
        if self.status == 0 {
            self.status = summary.exit.map_or(0, |exit| exit.status());
        }
        Ok(summary)
    }

    fn run_here(&mut self, (number, plan): (usize, &Pass)) -> Result<Recording, Error> {
        let recorder = Recorder::create(self.directory.journal(number, 0), self.warnings.clone());
        let recorder = Arc::new(recorder.map_err(|source| self.unwritable(source))?);
        let seat = Seat { rank: 0, leads_node: true };
        self.runner.run((number, plan), seat, &recorder, &self.directory.plugin_files(number))?;
        let _ = recorder.flush();
        Ok(self.last.insert(recorder).recording())
    }

    fn run_launched(
        &self,
        pass: (usize, &Pass),
        prepared: Prepared,
    ) -> Result<(Vec<Recording>, Option<Launcher>), Error> {
        let launcher = launch::run(&self.runner, pass, prepared, (&self.directory, self.warnings))?;
        let recordings = store::replay(&self.directory, Some(pass.0), GUARD_PATIENCE)?;
        if recordings.is_empty() {
            let name = launcher.command[0].as_os_str().to_string_lossy().into();
            return Err(Error::NoRanks { launcher: name, exit: launcher.exit });
        }
        Ok((recordings.into_iter().map(|(_, recording)| recording).collect(), Some(launcher)))
    }

    fn call_paths(&self, pass: &PassRecord) -> perfrig_sdk::Result<Option<CallPaths>> {
        let merged = self.directory.merged_profile(pass.number);
        let unavailable =
            |reason: &str, remedy: &str| Err(perfrig_sdk::Error::unavailable(reason, remedy));
        match self.subject.instrumentation {
            // If the disk is full, publishing tries again.
            _ if pass.ranks.iter().any(|rank| rank.instrumented) => {
                Ok(store::merge_calls(&self.directory, pass)
                    .ok()
                    .and_then(|()| store::overview(&merged).ok()))
            }
            Instrumentation::ScoreP => {
                scorep::adopt_profile(pass.number, pass.exit(), &self.directory)?;
                Ok(Some(
                    store::overview(&merged).inspect_err(|_| _ = std::fs::remove_file(&merged))?,
                ))
            }
            Instrumentation::Perfrig => unavailable(
                "the program is instrumented, but could not load perfrig's runtime",
                "link it without -static, run it without setuid, and mount /proc",
            ),
            _ => unavailable(
                "no program built with 'perfrig instrument' ran",
                "put 'perfrig instrument' before the compile and link commands",
            ),
        }
    }

    fn explain_missing_profile(&mut self, why: &perfrig_sdk::Error) {
        if self.subject.instrumentation != Instrumentation::None {
            self.warnings.warn(&why.to_string());
        }
        let mut remarks = Remarks::default();
        remarks.unavailable("call paths", why);
        remarks.unavailable.retain(|it| !self.experiment.unavailable.contains(it));
        self.experiment.unavailable.append(&mut remarks.unavailable);
    }

    pub(super) fn close_journal(&mut self) {
        if self.last.take().is_some_and(|recorder| !recorder.close()) {
            let number = self.experiment.passes.len();
            self.warnings.warn(&format!(
                "the time series of pass {number} lack their end, which could not be written; \
                 the summary covers all of it"
            ));
        }
    }
}
