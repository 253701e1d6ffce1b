//! Changes a compiler's command line so that what it builds calls the hooks.

mod arguments;
mod compiler;
mod error;
mod hooks;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use self::arguments::Job;
use self::compiler::Compiler;
pub use self::error::InstrumentError;
pub use self::hooks::FILTER_SECTION;
use self::hooks::Files;

/// Programs that are given the compiler as their first argument.
const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "buildcache"];

/// What a build gets. The default is a hook in each function, and no more.
#[derive(Default)]
pub struct Additions {
    /// Functions get no hooks. MPI, OpenMP and the program's own regions are still measured.
    pub skips_functions: bool,
    /// Score-P's headers, and the functions behind them.
    pub has_user_interface: bool,
    /// The macros in those headers are switched on.
    pub enables_macros: bool,
    /// The text of a filter that holds in every run of what is linked.
    pub filter: Option<String>,
    /// The perfrig under which a program puts itself when it is run directly.
    pub starter: Option<PathBuf>,
}

pub struct Instrumented {
    pub command: Vec<OsString>,
    pub links: bool,
    pub warning: Option<&'static str>,
    /// Holds files that the command needs, and goes when this does.
    pub temporary: Option<tempfile::TempDir>,
}

/// `cache` is where the files are kept that the compiler is given.
pub fn instrument(
    command: &[OsString],
    additions: &Additions,
    cache: Option<&Path>,
) -> Result<Instrumented, InstrumentError> {
    let is_launcher =
        |word: &&OsString| LAUNCHERS.iter().any(|name| Path::new(word).ends_with(name));
    let launchers = command.iter().take_while(is_launcher).count();
    let (head, arguments) = command.split_at((launchers + 1).min(command.len()));
    let mut job = Job::of(arguments);
    let warning = match (job.is_32_bit && (job.compiles || job.links), job.is_static && job.links) {
        (true, _) => Some("32-bit code is not instrumented"),
        (_, true) => Some("a static program cannot be profiled; link it without -static"),
        _ => None,
    };
    if job.is_32_bit {
        (job.compiles, job.links) = (false, false);
    }

    // Before the user's flags, so that those have the last word.
    let mut added: Vec<OsString> = Vec::new();
    if let Some(name) =
        head.last().filter(|_| (job.compiles || job.links) && !additions.skips_functions)
    {
        added.extend(Compiler::identify(name)?.flags(&job).into_iter().map(Into::into));
    }
    let mut files = Files { cache, temporary: None };
    added.extend(file_arguments(&job, additions, &mut files).map_err(InstrumentError::Hooks)?);
    // `dlopen` is there until glibc 2.34.
    let libraries = Vec::from_iter((job.links && !job.is_static).then(|| "-ldl".into()));
    let command = [head, &added, arguments, &libraries].concat();
    Ok(Instrumented { command, links: job.links, warning, temporary: files.temporary })
}

fn file_arguments(
    job: &Job,
    additions: &Additions,
    files: &mut Files,
) -> io::Result<Vec<OsString>> {
    let mut words: Vec<OsString> = Vec::new();
    if job.has_source && additions.has_user_interface {
        words.push(OsString::from_iter(["-I".as_ref(), files.headers()?.as_os_str()]));
        words.extend(
            (additions.enables_macros && !job.is_32_bit).then(|| "-DSCOREP_USER_ENABLE".into()),
        );
    }
    if job.links {
        words.push(files.hooks(job.is_static, additions.filter.as_deref())?.into());
        if additions.has_user_interface {
            words.push(files.user_interface()?.into());
        }
        if let Some(perfrig) =
            additions.starter.as_ref().filter(|_| !job.is_static && !job.is_library)
        {
            words.push(files.starter(perfrig)?.into());
        }
    }
    Ok(words)
}
