//! The program, and its instrumentation.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use perfrig_experiment::Experiment;
use perfrig_host::Subject;
use perfrig_machine::{entries, find_program};
use perfrig_profile::PROFILE_FILE;
use perfrig_sdk::{Instrumentation, OsText};

use super::ask::{self, Answer, heading, say};
use super::step;

const HOW_TO_INSTRUMENT: &str = "\
To count its calls exactly, build it with 'perfrig instrument' before the compiler, both to
compile and to link:

  perfrig instrument gcc -O2 app.c -o app
  make clean && make CC='perfrig instrument gcc'     (or CXX, FC; MPI's wrappers work too)
  cmake -DCMAKE_C_COMPILER_LAUNCHER='perfrig;instrument' \\
        -DCMAKE_C_LINKER_LAUNCHER='perfrig;instrument' ..
";

pub struct Program {
    pub words: Vec<String>,
    /// The experiments that the guide has seen of it, wherever they lie.
    pub results: Vec<PathBuf>,
}

impl Program {
    pub fn ask() -> Answer<Self> {
        enum Next {
            Measure,
            Build,
            Other,
        }
        heading("The program");
        let (mut program, mut build) = (Self::named()?, String::new());
        loop {
            let name = program.name();
            match program.subject().instrumentation {
                Instrumentation::None => {}
                how => {
                    let tool = if how == Instrumentation::ScoreP { "Score-P" } else { "perfrig" };
                    say(&format!(
                        "{name} is instrumented with {tool}, so its calls will be recorded."
                    ));
                    return Ok(program);
                }
            }
            say(&format!(
                "{name} is not instrumented. It can be measured as it is, without counts of calls."
            ));
            say(HOW_TO_INSTRUMENT);
            let choices = vec![
                ("Measure it as it is", Next::Measure),
                ("Build it now", Next::Build),
                ("Name another program", Next::Other),
            ];
            match ask::choose("Next", choices)? {
                Next::Measure => return Ok(program),
                Next::Other => program = Self::named()?,
                Next::Build => {
                    let start = if build.is_empty() { "perfrig instrument " } else { &build };
                    build = ask::line("Build command", start, str::parse::<String>)?;
                    step::shell(&build);
                }
            }
        }
    }

    fn named() -> Answer<Self> {
        ask::line("Program and arguments", "", |line| {
            let mut program = Self { words: step::words_of(line)?, results: Vec::new() };
            let here = format!("./{}", program.words[0]);
            if find_program(program.words[0].as_ref()).is_none()
                && find_program(here.as_ref()).is_some()
            {
                program.words[0] = here;
            }
            let file = program.subject().launch.program().to_owned();
            match find_program(&file) {
                Some(_) => Ok(program),
                None => {
                    Err(format!("{} is not an executable file here or in PATH", file.display()))
                }
            }
        })
    }

    /// `None` if its command would mean something else in this directory, or has been masked.
    pub fn of_experiment(directory: &Path) -> Option<Self> {
        let experiment = Experiment::read(directory).ok().filter(|it| !it.masked.command)?;
        let word = |it: &OsText| it.as_os_str().to_str().map(Into::into);
        let words = experiment.command.iter().map(word).collect::<Option<_>>()?;
        let program = Self { words, results: Vec::new() };
        (program.subject().program == experiment.program).then_some(program)
    }

    pub fn command(&self) -> Vec<OsText> {
        self.words.iter().map(Into::into).collect()
    }

    pub fn subject(&self) -> Subject {
        Subject::of(&self.command())
    }

    pub fn name(&self) -> String {
        self.subject().program.as_path().file_name().unwrap_or_default().to_string_lossy().into()
    }

    /// Its experiments, here or in `results`, that have counted its calls: those that ran well
    /// first, and then by age.
    pub fn measurements(&self) -> Vec<String> {
        let program = self.subject().program;
        let dated = |(name, path): (String, PathBuf)| {
            let written = path.join(PROFILE_FILE).metadata().ok()?.modified().ok()?;
            let experiment = Experiment::read(&path).ok()?;
            let samples = experiment.main().and_then(|it| it.call_paths.as_ref()?.samples);
            let order = (experiment.flaw().is_some(), Reverse(written));
            (experiment.program == program && samples.is_none()).then_some((order, name))
        };
        let here = std::env::current_dir().ok();
        let mut all = entries(".");
        for path in &self.results {
            if path.canonicalize().is_ok_and(|it| it.parent() != here.as_deref()) {
                all.push((path.to_string_lossy().into_owned(), path.clone()));
            }
        }
        let mut found: Vec<_> = all.into_iter().filter_map(dated).collect();
        found.sort();
        found.into_iter().map(|(_, name)| name).collect()
    }
}
