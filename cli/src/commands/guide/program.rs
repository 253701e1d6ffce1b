//! The program, and its instrumentation.

use std::path::{Path, PathBuf};

use perfrig_batch::Subject;
use perfrig_experiment::Experiment;
use perfrig_machine::find_program;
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
            let how = program.subject().instrumentation;
            if how != Instrumentation::None {
                let tool = if how == Instrumentation::ScoreP { "Score-P" } else { "perfrig" };
                say(&format!("{name} is instrumented with {tool}, so its calls will be recorded."));
                return Ok(program);
            }
            let as_it_is = "It can be measured as it is, without counts of calls.";
            say(&format!("{name} is not instrumented. {as_it_is}"));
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
            let is_found = |name: &str| find_program(name.as_ref()).is_some();
            if !is_found(&program.words[0]) && is_found(&here) {
                program.words[0] = here;
            }
            let file = program.subject().launch.program().to_owned();
            let missing =
                || format!("{} is not an executable file here or in PATH", file.display());
            find_program(&file).map(|_| program).ok_or_else(missing)
        })
    }

    /// `None` if its command would mean something else in this directory, or has been masked.
    pub fn of_experiment(directory: &Path) -> Option<Self> {
        let experiment = Experiment::read(directory).ok().filter(|read| !read.masked.command)?;
        let word = |text: &OsText| text.as_os_str().to_str().map(Into::into);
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
}
