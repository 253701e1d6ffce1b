//! `scorep` before a compiler, and `scorep-gcc` and the like in a compiler's place.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::Command;

use clap::Parser;
use perfrig_runtime::Additions;
use perfrig_settings::format::shell_word;

use crate::commands::instrument::{self, compile};
use crate::commands::run::this_perfrig;
use crate::output::{self, Failure, Format};

const WRAPPER: &str = "SCOREP_WRAPPER";
const INSTRUMENTER_FLAGS: &str = "SCOREP_WRAPPER_INSTRUMENTER_FLAGS";
const COMPILER_FLAGS: &str = "SCOREP_WRAPPER_COMPILER_FLAGS";

/// Flags that choose how Score-P does its work, or ask for what perfrig does in any case.
const NEEDLESS: &str = "mpi nompi openmp noopenmp opari noopari preprocess nopreprocess disable-preprocessing \
    pomp nopomp mutex static dynamic as-needed no-as-needed keep-files linktime-wrapping \
    nolinktime-wrapping online-access noonline-access nocuda nohip noopencl noopenacc nokokkos nomemory \
    nopdt nolibwrap";
/// Flags that ask for something that the call tree will not have.
const UNMET: &str = "cuda hip opencl openacc kokkos memory pdt libwrap io";

/// Build a program so that it records its call paths, with Score-P's flags
#[derive(Parser)]
#[command(name = "scorep", version, args_override_self = true, max_term_width = 100)]
#[command(override_usage = "scorep [OPTIONS] <COMPILER> [ARGS]...")]
#[command(
    after_help = "Score-P's other flags are accepted. The program starts perfrig itself when it is run."
)]
struct Args {
    /// Switch on the macros of scorep/SCOREP_User.h and .inc
    #[arg(long, overrides_with = "nouser")]
    user: bool,

    #[arg(long, hide = true)]
    nouser: bool,

    /// Give functions no hooks; MPI, OpenMP and the macros' regions are still measured
    #[arg(long, overrides_with = "compiler")]
    nocompiler: bool,

    #[arg(long, hide = true)]
    compiler: bool,

    /// Never measure what this filter excludes; it takes effect when the program is linked
    #[arg(long, value_name = "FILE")]
    instrument_filter: Option<PathBuf>,

    /// Accepted; perfrig finds threads when the program runs
    #[arg(long, value_name = "KIND", value_parser = ["none", "pthread", "omp", "omp:ompt", "omp:opari2", "omp:pomp_tpd", "omp:ancestry"])]
    thread: Option<String>,

    /// Accepted; perfrig finds MPI when the program runs
    #[arg(long, value_name = "KIND", value_parser = ["none", "mpi", "shmem"])]
    mpp: Option<String>,

    /// Print the compiler's command instead of running it
    #[arg(long)]
    dry_run: bool,

    /// Print the compiler's command too
    #[arg(short, long, value_name = "LEVEL", num_args = 0..=1, require_equals = true, default_missing_value = "1")]
    verbose: Option<u8>,

    /// gcc, g++, gfortran, clang, clang++ or an MPI wrapper, and its arguments
    #[arg(value_name = "COMPILER", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// The name of a flag that is in `list`, whatever value it has.
fn listed<'a>(word: &'a OsString, list: &str) -> Option<&'a str> {
    let name = word.to_str()?.strip_prefix("--")?.split('=').next()?;
    list.split_whitespace().any(|known| known == name).then_some(name)
}

pub fn prefix(arguments: &[OsString]) -> Result<u8, Failure> {
    let (flags, command) = arguments
        .split_at(arguments.iter().take_while(|word| word.as_bytes().starts_with(b"-")).count());
    let own = flags.iter().filter(|word| listed(word, NEEDLESS).or(listed(word, UNMET)).is_none());
    let args = Args::parse_from([&"scorep".into()].into_iter().chain(own).chain(command));
    let additions = Additions {
        skips_functions: args.nocompiler,
        has_user_interface: true,
        enables_macros: args.user,
        filter: instrument::filter_text(args.instrument_filter.as_deref())?,
        starter: Some(this_perfrig()),
    };
    let instrumented = instrument::prepare(&args.command, &additions)?;
    let is_unmet = |word: &&OsString| {
        *word == "--mpp=shmem" || listed(word, UNMET).is_some() && *word != "--io=none"
    };
    for flag in flags.iter().filter(is_unmet).filter(|_| instrumented.links) {
        output::warning(&format!(
            "{} has no effect: perfrig has no such calls in its call tree",
            flag.display()
        ));
    }
    if args.dry_run || args.verbose > Some(0) {
        let words = Vec::from_iter(instrumented.command.iter().map(|word| shell_word(word)));
        let line = String::from_utf8_lossy(&words.join(&b' ')).into_owned() + "\n";
        output::result(Format::Text, &line, &line)?;
    }
    if args.dry_run {
        return Ok(0);
    }
    let mut compiler = Command::new(&instrumented.command[0]);
    // An MPI wrapper may call another of these links.
    compiler.args(&instrumented.command[1..]).env(WRAPPER, "off");
    compile(compiler, instrumented.temporary)
}

pub fn wrapper(name: &str, arguments: &[OsString]) -> Result<u8, Failure> {
    if std::env::var_os(WRAPPER).is_some_and(|value| value.eq_ignore_ascii_case("off")) {
        let mut compiler = Command::new(name);
        compiler.args(arguments);
        return compile(compiler, None);
    }
    prefix(
        &[&words_of(INSTRUMENTER_FLAGS)[..], &[name.into()], &words_of(COMPILER_FLAGS), arguments]
            .concat(),
    )
}

fn words_of(variable: &str) -> Vec<OsString> {
    let value = std::env::var_os(variable).unwrap_or_default();
    let words = value.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    words.map(|word| std::ffi::OsStr::from_bytes(word).into()).collect()
}
