//! Scalasca's `square`: scores an experiment, or prepares it for Cube and shows it.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use perfrig_experiment::draft::{Durability, directory_of, replace_within};
use perfrig_experiment::privacy::Limit;
use perfrig_machine::find_program;
use perfrig_profile::{Filter, Order, PROFILE_FILE, Profile, Score, TableOptions, has_wait_states};

use crate::output::{self, Failure};

/// Show or score an experiment, with the flags of Scalasca's square
#[derive(clap::Parser)]
#[command(name = "square", version, args_override_self = true, max_term_width = 100)]
pub struct Args {
    /// Write the score to scorep.score in the experiment, and show nothing
    #[arg(short)]
    score: bool,

    /// Score with this filter, into scorep.score_FILTER
    #[arg(short, value_name = "FILTER")]
    filter: Option<PathBuf>,

    /// Write summary.cubex or trace.cubex even if it is up to date
    #[arg(short = 'F')]
    force: bool,

    #[arg(short = 'n', short_aliases = ['v', 'A'], hide = true)]
    needless: bool,

    #[arg(short = 'c', short_aliases = ['S', 'T'], hide = true)]
    needless_choice: Option<OsString>,

    /// An experiment directory, or a .cubex file
    #[arg(value_name = "PATH")]
    path: PathBuf,
}

pub fn run(args: &Args, report: fn(&Path) -> Result<u8, Failure>) -> Result<u8, Failure> {
    let profile = Profile::open(&args.path)?;
    let remapped = remap(&profile, args.force).inspect_err(|why| output::warning(why));
    if args.score {
        return write_score(&profile, args.filter.as_deref()).map(|()| 0);
    }
    let has_display =
        ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| std::env::var_os(name).is_some());
    let Some(cube) = find_program("cube".as_ref()).filter(|_| has_display) else {
        return report(&args.path);
    };
    let error =
        Command::new(cube).arg(remapped.ok().flatten().unwrap_or(profile.path().into())).exec();
    Err(Failure::new(126, format!("cannot start cube: {error}")))
}

/// Has CubeLib compute the hierarchy of metrics that the profile describes, if it is installed.
fn remap(profile: &Profile, force: bool) -> Result<Option<PathBuf>, String> {
    let source = profile.path();
    let Some(tool) =
        find_program("cube_remap2".as_ref()).filter(|_| source.ends_with(PROFILE_FILE))
    else {
        return Ok(None);
    };
    let path = source.with_file_name(if has_wait_states(profile.definitions()) {
        "trace.cubex"
    } else {
        "summary.cubex"
    });
    let written = |file: &Path| file.metadata().and_then(|status| status.modified()).ok();
    if force || written(&path) < written(source) {
        let failure = |why: std::io::Error| format!("cannot write {}: {why}", path.display());
        // It adds its own ending to the name, and leaves further files while it works.
        let scratch = tempfile::Builder::new()
            .prefix(".remap")
            .tempdir_in(directory_of(source))
            .map_err(failure)?;
        let draft = scratch.path().join("remapped.cubex");
        let ran = Command::new(tool)
            .args(["-d", "-o"])
            .args([&draft, source])
            .stdin(Stdio::null())
            .output()
            .map_err(failure)?;
        if !ran.status.success() || !draft.exists() {
            let said = String::from_utf8_lossy(&ran.stderr);
            return Err(format!("cube_remap2 failed on {}: {}", source.display(), said.trim()));
        }
        let narrowed = Limit::of([source], directory_of(source)).narrow(&draft);
        narrowed.and_then(|()| std::fs::rename(&draft, &path)).map_err(failure)?;
    }
    Ok(Some(path))
}

fn write_score(profile: &Profile, filter_file: Option<&Path>) -> Result<(), Failure> {
    let filter = filter_file.map(Filter::read).transpose()?;
    let score = Score::new(profile, filter.as_ref(), 0)?;
    output::warn_all(&score.caveats());
    let table = score.table(TableOptions {
        list_regions: true,
        mangled_names: false,
        order: Order::MaxBuffer,
    });
    let mut name = OsString::from("scorep.score");
    name.extend(
        filter_file.and_then(Path::file_name).into_iter().flat_map(|file| ["_".as_ref(), file]),
    );
    let path = profile.path().with_file_name(name);
    let limit = Limit::of([profile.path()].into_iter().chain(filter_file), directory_of(&path));
    let written = replace_within(&path, limit.apply(0o666), Durability::Synced, |draft| {
        std::fs::write(draft, table.to_string())
    });
    written.map_err(|error| Failure::new(1, error))?;
    output::say(&format!("Wrote {}.", path.display()));
    Ok(())
}
