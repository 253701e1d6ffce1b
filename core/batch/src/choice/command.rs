//! What a command needs of its launcher. The program may be behind `env`, a shell or Python.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use perfrig_machine::find_program;

use super::imports::read_text;
use super::mpi::Mpi;
use super::python;
use crate::flavour::launcher_words;
use crate::shell::outline;
use crate::syntax::is_among;

/// They run the command among their arguments.
const WRAPPERS: &str = "command env exec ionice nice nohup numactl stdbuf taskset time timeout";
const SHELLS: &str = "sh bash dash ksh zsh";
/// After these, a script may find other programs and another MPI than perfrig does.
const SETUPS: &str = ". conda mamba micromamba ml module source spack";
/// Of scripts that start scripts.
const MOST_DEPTH: usize = 4;

#[derive(Default)]
pub struct Needs {
    pub mpi: Option<Mpi>,
    /// Whether a script takes its rank from variables that only `srun` sets.
    pub reads_slurm_ranks: bool,
}

/// What the commands before have done.
#[derive(Clone, Default)]
struct Context {
    variables: Vec<(OsString, OsString)>,
    /// That of the script, to which it may have changed.
    folder: Option<PathBuf>,
    depth: usize,
}

/// Without its directory and its version: `python` for `/usr/bin/python3.14t`.
fn family(program: &OsStr) -> String {
    let name = Path::new(program).file_name().unwrap_or_default().to_string_lossy();
    let is_digit = |letter: char| letter.is_ascii_digit();
    let without_flag = name.strip_suffix(['t', 'd', 'm']).filter(|rest| rest.ends_with(is_digit));
    without_flag.unwrap_or(&name).trim_end_matches(|it| is_digit(it) || it == '.').into()
}

/// The words after `#!`. `None` for a compiled program.
fn interpreter(file: &Path) -> Option<Vec<OsString>> {
    let mut start = Vec::new();
    File::open(file).ok()?.take(256).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let line = start.lines().next().filter(|line| !line.starts_with("\x7fELF"))?;
    Some(line.strip_prefix("#!").unwrap_or("sh").split_whitespace().map(Into::into).collect())
}

impl Context {
    fn program(&self, word: &OsStr) -> Option<PathBuf> {
        let path = self.variables.iter().rfind(|(name, _)| name == "PATH");
        match path.filter(|_| !word.as_encoded_bytes().contains(&b'/')) {
            Some((_, path)) => {
                std::env::split_paths(path).find_map(|bin| find_program(bin.join(word).as_ref()))
            }
            None => find_program(word),
        }
    }

    /// As far as it is plain which words a script's word stands for.
    fn expand(&self, word: &str, arguments: &[OsString]) -> Vec<OsString> {
        let word = shlex::split(word).map_or(word.into(), |parts| parts.join(" "));
        let home = ["~/", "$HOME/", "${HOME}/"].iter().find_map(|home| word.strip_prefix(home));
        // As in `$(dirname "$0")/app`.
        let relative = match word.rfind('$') {
            Some(at) => word[at..].split_once('/').map(|(_, rest)| rest),
            None => Some(&*word).filter(|word| word.contains(['.', '/'])),
        };
        let beside = self.folder.as_ref().zip(relative).map(|(folder, rest)| folder.join(rest));
        let beside = beside.filter(|file| file.is_file() && !Path::new(&word).exists());
        let position = word.strip_prefix('$').and_then(|digits| digits.parse::<usize>().ok());
        match (home.zip(std::env::home_dir()), position) {
            _ if is_among("$@ $* ${@}", &word) => arguments.into(),
            (Some((rest, home)), _) => vec![home.join(rest).into()],
            (_, Some(at @ 1..)) => Vec::from_iter(arguments.get(at - 1).cloned()),
            _ => vec![beside.map_or(word.into(), Into::into)],
        }
    }

    /// Does what sourcing a virtual environment's `bin/activate` does.
    fn activate(&mut self, words: &[OsString]) -> Option<()> {
        let bin = Path::new(words.get(1)?).parent()?;
        bin.with_file_name("pyvenv.cfg").exists().then_some(())?;
        let rest = std::env::var_os("PATH").unwrap_or_default();
        let path = [bin.into()].into_iter().chain(std::env::split_paths(&rest));
        self.variables.push(("PATH".into(), std::env::join_paths::<_, PathBuf>(path).ok()?));
        Some(())
    }
}

impl Needs {
    pub fn of(command: &[OsString]) -> Self {
        let mut needs = Self::default();
        needs.mpi = needs.follow(command, Context::default());
        needs
    }

    fn note(&mut self, code: &str) {
        let has_any = |names: &str| names.split(' ').any(|name| code.contains(name));
        self.reads_slurm_ranks |= has_any("SLURM_PROCID SLURM_LOCALID")
            && !has_any("OMPI_COMM_WORLD_ PMI_RANK PMIX_RANK MPI_LOCALRANKID");
    }

    fn follow(&mut self, command: &[OsString], mut context: Context) -> Option<Mpi> {
        let (word, arguments) = command.split_first()?;
        let family = family(word);
        if is_among(WRAPPERS, &family) {
            for (at, word) in arguments.iter().enumerate() {
                match word.to_str().and_then(|word| word.split_once('=')) {
                    Some((name, value)) if !name.starts_with('-') && !value.contains('$') => {
                        context.variables.push((name.into(), value.into()));
                    }
                    None if context.program(word).is_some() => {
                        return self.follow(&arguments[at..], context);
                    }
                    _ => {}
                }
            }
            return None;
        }
        let file = context.program(word).filter(|_| context.depth <= MOST_DEPTH)?;
        let interpreter = interpreter(&file);
        if is_among("python pypy", &family) {
            let (mpi, code) = python::inspect(&file, arguments, &context.variables)?;
            self.note(&code);
            return mpi;
        }
        context.depth += 1;
        match interpreter {
            Some(words) => self.follow(&[&words, &[file.into()][..], arguments].concat(), context),
            None if is_among(SHELLS, &family) => self.follow_shell(arguments, context),
            None => Mpi::linked_to(&[file]),
        }
    }

    fn follow_shell(&mut self, words: &[OsString], mut context: Context) -> Option<Mpi> {
        let is_option = |word: &&OsString| word.as_encoded_bytes().starts_with(b"-");
        let (options, rest) = words.split_at(words.iter().take_while(is_option).count());
        let has_letter = |letter| {
            let mut short = options.iter().flat_map(|option| option.to_str());
            short.any(|option| !option.starts_with("--") && option.contains(letter))
        };
        let (script, mut arguments) = rest.split_first()?;
        let text = if has_letter('c') {
            arguments = arguments.get(1..).unwrap_or_default();
            script.to_string_lossy().into()
        } else {
            let file = Some(Path::new(script)).filter(|file| file.is_file())?;
            context.folder = file.parent().map(Into::into);
            read_text(file)
        };
        self.note(&text);
        let sets_path = text.split([' ', '\t', '\n', ';']).any(|word| word.starts_with("PATH="));
        for command in outline(&text).ok().filter(|_| !sets_path)?.commands {
            let words = command.words.into_iter().map(|span| &text[span]);
            let words = Vec::from_iter(words.flat_map(|word| context.expand(word, arguments)));
            if words.first().is_some_and(|first| is_among(SETUPS, &first.to_string_lossy())) {
                context.activate(&words)?;
            } else if launcher_words(&words).is_some() {
                return None;
            } else if let Some(mpi) = self.follow(&words, context.clone()) {
                return Some(mpi);
            }
        }
        None
    }
}
