//! The strategy that follows a recipe: a TOML file of settings, repetitions and sweeps.

mod passes;
mod recipe;

use std::path::{Path, PathBuf};

use perfrig_profile::Filter;
use perfrig_sdk::{Error, Next, OptionKind, OptionSpec, Plugin, Progress, Result, Strategy};
use perfrig_settings::read_text;

use crate::recipe::Recipe;

const SHIPPED: [(&str, &str); 2] = [
    ("scaling", include_str!("../recipes/scaling.toml")),
    ("energy", include_str!("../recipes/energy.toml")),
];

#[derive(Default)]
struct Custom;

impl Strategy for Custom {
    fn next(&mut self, progress: &Progress) -> Result<Next> {
        if !progress.passes.is_empty() {
            return Ok(Next::stop());
        }
        let path: PathBuf = progress.options.optional("recipe")?.ok_or_else(|| {
            Error::invalid("strategy 'custom' needs a recipe; give --recipe a TOML file, 'scaling' or 'energy'")
        })?;
        let text = recipe_text(&path).map_err(Error::invalid)?;
        let recipe = Recipe::parse(&text, &path).map_err(Error::invalid)?;
        let (filter_file, place) = match (progress.options.optional("filter")?, &recipe.filter) {
            (None, Some((file, place))) => (Some(file.clone()), format!("{place}: ")),
            (given, _) => (given, String::new()),
        };
        let read = |file: &PathBuf| Filter::read(file).map_err(|why| format!("{place}{why}"));
        let filter = filter_file.as_ref().map(read);
        let filter = filter.transpose().map_err(Error::invalid)?;
        let filter = filter.as_ref().map(Filter::portable_text);
        let passes = passes::list(&recipe, progress, filter)
            .map_err(|why| Error::invalid(format!("{}: {why}", path.display())))?;
        let mut next = Next::plan(passes).repeat_with_file("recipe", &text);
        next.remarks.warnings = passes::replaced_sweeps(&recipe, progress);
        if let Some(file) = filter_file {
            next = next.made_from("filter", file);
        }
        Ok(filter.into_iter().fold(next, |next, text| next.repeat_with_file("filter", text)))
    }
}

/// A file comes before a shipped recipe of its name.
fn recipe_text(path: &Path) -> std::result::Result<String, String> {
    let shipped = SHIPPED.iter().find(|(name, _)| path == Path::new(name));
    // The program itself may well be called `energy`.
    let is_program = || {
        path.metadata().is_ok_and(|file| std::os::unix::fs::MetadataExt::mode(&file) & 0o111 != 0)
    };
    match shipped.filter(|_| !path.exists() || is_program()) {
        Some((_, text)) => Ok((*text).into()),
        None => read_text(path),
    }
}

fn plugin() -> Plugin {
    let help =
        "The passes of a recipe: repetitions, and sweeps over processes, threads or variables";
    Plugin::new("custom", env!("CARGO_PKG_VERSION"), help)
        .option(OptionSpec::new(
            "recipe",
            OptionKind::Path,
            "A TOML file, or one of: scaling, energy",
        ))
        .option(OptionSpec::new("filter", OptionKind::Path, "A filter in place of the recipe's"))
        .strategy::<Custom>()
}

perfrig_sdk::export_plugin!(plugin);
