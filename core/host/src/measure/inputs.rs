//! Keeps what a repetition needs, and no more openly than it was given.

use perfrig_experiment::privacy::{Limit, mask_script};
use perfrig_experiment::{Durability, Experiment, INPUT_FILE, INPUTS_DIRECTORY, Masked};
use perfrig_experiment::{REPRODUCE_FILE, input_mode, write_file};
use perfrig_sdk::{Next, OsText, Pass};

use super::Measurement;
use crate::Error;

impl Measurement<'_> {
    pub(super) fn write_script(&self) -> Result<(), perfrig_experiment::Error> {
        let (place, mut inputs) = (&self.directory.path, self.kept_inputs.clone());
        if place.join(INPUTS_DIRECTORY).join(INPUT_FILE).exists() {
            inputs.insert(INPUT_FILE.into());
        }
        let input = self.experiment.standard_input.as_ref();
        let script = self.request.reproduce.text(&self.repeat_settings, input, &inputs);
        let text = String::from_utf8_lossy(&script);
        let is_private = self.experiment.masked.command || mask_script(&text) != text;
        let mode = if is_private { 0o700 } else { 0o777 };
        write_file(&place.join(REPRODUCE_FILE), &script, mode, Durability::Cached)
    }

    fn limit_for(&self, next: &Next, option: &str) -> Limit {
        let origins = next.origins.get(option).into_iter().flatten();
        Limit::of(origins.map(OsText::as_path), &self.directory.path)
    }

    /// Notes what the passes have from private files, and closes the journals if they are going to
    /// hold something that must be masked. Gives the passes as they may be shown.
    pub(super) fn protect(&mut self, next: &Next) -> Result<Vec<Pass>, Error> {
        for (option, origins) in &next.origins {
            if self.limit_for(next, option).shuts_out_readers(&self.directory.path) {
                let Masked { variables, filter, .. } = &mut self.experiment.masked;
                let is_used = next.repeat.get(option) != Some(&None);
                match option.as_str() {
                    "filter" => *filter = true,
                    _ => {
                        *variables |=
                            is_used && origins.iter().any(|origin| origin.as_path().is_file())
                    }
                }
            }
        }
        self.hide(next.passes().cloned().collect())
    }

    pub(super) fn hide(&mut self, passes: Vec<Pass>) -> Result<Vec<Pass>, Error> {
        let mut shown = passes.clone();
        self.warnings.hide(self.experiment.masked.apply(&mut shown));
        self.is_private |= shown != passes;
        if self.is_private {
            let closed = Limit::OWNER_ONLY.narrow(&self.directory.journals());
            closed.map_err(|source| self.unwritable(source))?;
        }
        Ok(shown)
    }

    /// Whoever completes the experiment after a kill must know what to mask.
    pub(super) fn keep_masks(&self) -> Result<(), Error> {
        let (place, masked) = (&self.directory.path, self.experiment.masked);
        if masked.variables || masked.filter {
            Experiment { masked, ..Experiment::read(place)? }.write(place, Durability::Cached)?;
        }
        Ok(())
    }

    pub(super) fn keep_inputs(&mut self, next: &Next) -> Result<(), Error> {
        self.keep_masks()?;
        let place = &self.directory.path;
        let inputs = place.join(INPUTS_DIRECTORY);
        let strategy = &self.runner.plugins.strategy(&self.request.strategy)?.description;
        for option in strategy.options.iter().map(|spec| &spec.name) {
            let Some(text) = next.repeat.get(option) else { continue };
            self.repeat_settings.options.entry(strategy.name.clone()).or_default().unset(option);
            if let Some(text) = text {
                let mode = self.limit_for(next, option).apply(input_mode(option, text));
                std::fs::create_dir_all(&inputs).map_err(|source| self.unwritable(source))?;
                write_file(&inputs.join(option), text.as_bytes(), mode, Durability::Cached)?;
                self.kept_inputs.insert(option.clone());
            }
        }
        if next.repeat.is_empty() { Ok(()) } else { Ok(self.write_script()?) }
    }
}
