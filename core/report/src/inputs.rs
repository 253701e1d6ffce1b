//! Finds what there is to report on.

use std::cmp::Reverse;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use perfrig_experiment::{EXPERIMENT_FILE, Experiment};
use perfrig_profile::PROFILE_FILE;
use perfrig_sdk::OsText;

/// Whether it is a profile without an experiment, as Score-P leaves it.
pub fn is_profile(path: &Path) -> bool {
    if path.is_dir() {
        return path.join(PROFILE_FILE).exists() && !path.join(EXPERIMENT_FILE).exists();
    }
    let mut magic = [0; 5];
    let is_tar = path.is_file()
        && File::open(path).and_then(|file| file.read_exact_at(&mut magic, 257)).is_ok()
        && magic == *b"ustar";
    is_tar || path.extension().is_some_and(|end| end.eq_ignore_ascii_case("cubex"))
}

/// The experiments of `program`, here or among `others`, that have counted its calls: those that ran
/// well first, and then by age.
pub fn with_counted_calls(program: &OsText, others: &[PathBuf]) -> Vec<String> {
    let dated = |name: String| {
        let written = Path::new(&name).join(PROFILE_FILE).metadata().ok()?.modified().ok()?;
        let experiment = Experiment::read(name.as_ref()).ok()?;
        let samples = experiment.main().and_then(|pass| pass.call_paths.as_ref()?.samples);
        let order = (experiment.flaw().is_some(), Reverse(written));
        (experiment.program == *program && samples.is_none()).then_some((order, name))
    };
    let here = std::env::current_dir().ok();
    let is_elsewhere =
        |path: &&PathBuf| path.canonicalize().is_ok_and(|whole| whole.parent() != here.as_deref());
    let others = others.iter().filter(is_elsewhere).map(|path| path.to_string_lossy().into());
    let names = perfrig_machine::entries(".").into_iter().map(|(name, _)| name).chain(others);
    let mut found: Vec<_> = names.filter_map(dated).collect();
    found.sort();
    found.into_iter().map(|(_, name)| name).collect()
}
