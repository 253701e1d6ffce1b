use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Command;

use perfrig_runtime::{InstrumentError, Instrumented, instrument};
use perfrig_sdk::Exit;

use crate::output::{self, Failure};

#[derive(clap::Args)]
#[command(
    override_usage = "perfrig instrument <COMPILER> [ARGS]...",
    after_help = "Put it before both the compile and the link commands:\n  \
        perfrig instrument gcc -O2 a.c -o a\n  \
        make CC='perfrig instrument gcc'\n  \
        cmake -DCMAKE_C_COMPILER_LAUNCHER='perfrig;instrument' \\\n        \
        -DCMAKE_C_LINKER_LAUNCHER='perfrig;instrument' .."
)]
pub struct Args {
    /// gcc, g++, gfortran, clang, clang++ or an MPI wrapper, and its arguments
    #[arg(value_name = "COMPILER", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// Gives the compiler's status.
pub fn run(args: &Args) -> Result<u8, Failure> {
    let cache = perfrig_machine::user_directory("XDG_CACHE_HOME", ".cache");
    let Instrumented { command, warning, temporary } =
        instrument(&args.command, cache.as_deref()).map_err(failure)?;
    warning.inspect(|text| output::warning(text));
    let mut compiler = Command::new(&command[0]);
    compiler.args(&command[1..]);
    let ended = if temporary.is_some() { compiler.status() } else { Err(compiler.exec()) };
    let compiler = command[0].to_string_lossy().into();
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
