//! Changes a compiler's command line so that what it builds calls the hooks.

mod arguments;
mod compiler;
mod error;
mod hooks;

use std::ffi::OsString;
use std::path::Path;

use self::arguments::Job;
use self::compiler::Compiler;
pub use self::error::InstrumentError;

/// Programs that are given the compiler as their first argument.
const LAUNCHERS: [&str; 5] = ["ccache", "sccache", "distcc", "icecc", "buildcache"];

pub struct Instrumented {
    pub command: Vec<OsString>,
    pub warning: Option<&'static str>,
    /// A file that the command needs, and that goes when this does.
    pub temporary: Option<tempfile::TempPath>,
}

/// `cache` is where the hooks' object file is kept, so that build tools find it again.
pub fn instrument(
    command: &[OsString],
    cache: Option<&Path>,
) -> Result<Instrumented, InstrumentError> {
    let is_launcher =
        |word: &&OsString| LAUNCHERS.iter().any(|name| Path::new(word).ends_with(name));
    let launchers = command.iter().take_while(is_launcher).count();
    let (head, arguments) = command.split_at((launchers + 1).min(command.len()));
    let job = Job::of(arguments);
    let mut result = Instrumented { command: command.to_vec(), warning: None, temporary: None };
    let Some(name) = head.last().filter(|_| job.compiles || job.links) else { return Ok(result) };
    if job.is_32_bit {
        result.warning = Some("32-bit code is not instrumented");
        return Ok(result);
    }

    let compiler = Compiler::identify(name)?;
    // Before the user's flags, so that those have the last word.
    let mut added: Vec<OsString> = compiler.flags(&job).into_iter().map(Into::into).collect();
    let mut libraries = Vec::new();
    if job.links {
        let (path, temporary) =
            hooks::object_file(job.is_static, cache).map_err(InstrumentError::Hooks)?;
        added.push(path.into());
        result.temporary = temporary;
        match job.is_static {
            true => {
                result.warning =
                    Some("a static program cannot be profiled; link it without -static")
            }
            // `dlopen` is there until glibc 2.34.
            false => libraries.push("-ldl".into()),
        }
    }
    result.command = [head, &added, arguments, &libraries].concat();
    Ok(result)
}
