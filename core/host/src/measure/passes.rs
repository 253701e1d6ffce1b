//! Carries out one of a measurement's passes, here or through a launcher.

use std::sync::Arc;
use std::time::Duration;

use perfrig_batch::Prepared;
use perfrig_experiment::{Launcher, PassRecord};
use perfrig_machine::find_program;
use perfrig_sdk::{Pass, PassSummary, Remarks};

use super::Measurement;
use crate::pass::Seat;
use crate::record::{Recorder, Recording, summarise};
use crate::{Error, launch, store};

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
        let (recordings, launcher) = match launch::prepare(
            &self.runner,
            &self.launch,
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
        // If the disk is full, publishing tries again.
        pass.call_paths = store::merge_calls(&self.directory, &pass).ok().flatten();
        match &mut pass.call_paths {
            Some(call_paths) if call_paths.incomplete.is_empty() => {
                summary.regions = call_paths.shorten()
            }
            Some(call_paths) => drop(call_paths.shorten()),
            None => self.explain_missing_profile(&pass),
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

    fn explain_missing_profile(&mut self, pass: &PassRecord) {
        if pass.ranks.iter().any(|rank| rank.instrumented) {
            return;
        }
        let program = find_program(self.launch.program());
        let why = match program.is_some_and(|it| perfrig_runtime::is_instrumented(&it)) {
            true => perfrig_sdk::Error::unavailable(
                "the program is instrumented, but could not load perfrig's runtime",
                "link it without -static, run it without setuid, and mount /proc",
            ),
            false => perfrig_sdk::Error::unavailable(
                "no program built with 'perfrig instrument' ran",
                "put 'perfrig instrument' before the compile and link commands",
            ),
        };
        let mut remarks = Remarks::default();
        remarks.unavailable("call paths", &why);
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
