use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use perfrig_profile::Filter;
use perfrig_runtime::{Additions, InstrumentError, Instrumented, instrument};
use perfrig_sdk::Exit;
use tempfile::TempDir;

use crate::output::{self, Failure};

#[derive(clap::Args)]
#[command(
    override_usage = "perfrig instrument [OPTIONS] <COMPILER> [ARGS]...",
    after_help = "Put it before both the compile and the link commands:\n  \
        perfrig instrument gcc -O2 a.c -o a\n  \
        make CC='perfrig instrument gcc'\n  \
        cmake -DCMAKE_C_COMPILER_LAUNCHER='perfrig;instrument' \\\n        \
        -DCMAKE_C_LINKER_LAUNCHER='perfrig;instrument' .."
)]
pub struct Args {
    /// Record the regions that the program marks with Score-P's macros
    #[arg(long)]
    user: bool,

    /// Give functions no hooks; MPI, OpenMP and the marked regions are still measured
    #[arg(long)]
    nocompiler: bool,

    /// Never measure what this filter excludes; it takes effect when the program is linked
    #[arg(long, value_name = "FILE")]
    instrument_filter: Option<PathBuf>,

    /// gcc, g++, gfortran, clang, clang++ or an MPI wrapper, and its arguments
    #[arg(value_name = "COMPILER", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Gives the compiler's status.
pub fn run(args: &Args) -> Result<u8, Failure> {
    let additions = Additions {
        skips_functions: args.nocompiler,
        has_user_interface: args.user,
        enables_macros: args.user,
        filter: filter_text(args.instrument_filter.as_deref())?,
        starter: None,
    };
    let Instrumented { command, temporary, .. } = prepare(&args.command, &additions)?;
    let mut compiler = Command::new(&command[0]);
    compiler.args(&command[1..]);
    compile(compiler, temporary)
}

pub fn filter_text(file: Option<&Path>) -> Result<Option<String>, Failure> {
    let filter = file.map(Filter::read).transpose();
    let filter = filter.map_err(|why| output::usage(format!("--instrument-filter: {why}")))?;
    Ok(filter.map(|filter| filter.portable_text().into()))
}

pub fn prepare(command: &[OsString], additions: &Additions) -> Result<Instrumented, Failure> {
    let cache = perfrig_machine::user_directory("XDG_CACHE_HOME", ".cache");
    let instrumented = instrument(command, additions, cache.as_deref()).map_err(failure)?;
    instrumented.warning.inspect(|text| output::warning(text));
    Ok(instrumented)
}

/// The compiler takes this process's place, unless `temporary` must be removed after it.
pub fn compile(mut compiler: Command, temporary: Option<TempDir>) -> Result<u8, Failure> {
    let ended = if temporary.is_some() { compiler.status() } else { Err(compiler.exec()) };
    let compiler = compiler.get_program().to_string_lossy().into();
    let ended = ended.map_err(|source| failure(InstrumentError::CannotRun { compiler, source }))?;
    drop(temporary);
    let signal = ended.signal().map(|signal| Exit::Signal(signal as u8));
    Ok(perfrig_process::end_as(signal.unwrap_or(Exit::Code(ended.code().unwrap_or(1) as u8))))
}

fn failure(error: InstrumentError) -> Failure {
    let status = match &error {
        InstrumentError::CannotRun { source, .. } if source.kind() == ErrorKind::NotFound => 127,
        InstrumentError::CannotRun { .. } => 126,
        InstrumentError::Hooks(_) => 1,
        _ => 2,
    };
    Failure::new(status, error)
}
