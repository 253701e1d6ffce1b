//! The commands of a job script that start a program.

use std::ffi::{OsStr, OsString};
use std::ops::{Range, RangeInclusive};

use perfrig_experiment::privacy::mask_command;

use crate::launcher_words;
use crate::shell::SimpleCommand;
use crate::syntax::is_among;

/// They run the command among their arguments.
const WRAPPERS: &str = "env nohup timeout time nice ionice stdbuf numactl taskset";
/// What the shell does itself, which perfrig could not start.
const BUILT_IN: &str = ". : [ } alias break cd continue declare done echo eval exit export fi for \
    let local ml module popd printf pushd read readonly return select set shift shopt source \
    test trap typeset ulimit umask unset wait";
/// What job scripts do around their work.
const UTILITIES: &str = "awk cat chmod conda cp cut date echo find grep gzip head hostname ln ls mkdir \
    mv pwd rm rmdir rsync sacct sbatch sbcast scontrol sed sleep sort spack squeue tail tar tee touch tr wc";

pub(super) fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
}

/// A command that perfrig can be put before.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub lines: RangeInclusive<usize>,
    /// Without their quotes, and with nothing expanded.
    pub words: Vec<String>,
    pub(super) is_launch: bool,
    pub(super) span: Range<usize>,
    /// Where `exec` stands before it.
    pub(super) exec: Option<Range<usize>>,
}

impl Candidate {
    /// With secrets masked.
    pub fn shown(&self) -> String {
        let words: Vec<OsString> = mask_command(self.words.iter().map(OsStr::new));
        words.join(OsStr::new(" ")).to_string_lossy().into()
    }

    /// Such as `cp a b`, `srun -N 2 mkdir c` or `mpirun --version`.
    pub(super) fn is_utility(&self) -> bool {
        let is_option = |word: &&String| word.starts_with('-') || word.parse::<u32>().is_ok();
        let launcher = launcher_words(&self.words).unwrap_or(self.is_launch.into());
        let mut words = self.words.iter().skip(launcher).skip_while(is_option);
        match words.next() {
            Some(program) => is_among(UTILITIES, file_name(program)),
            None => self.words[1..].iter().any(|word| is_among("--version -version -V", word)),
        }
    }
}

pub(super) fn candidate(
    text: &str,
    command: &SimpleCommand,
    line_of: impl Fn(usize) -> usize,
) -> Option<Candidate> {
    let plain = |span: &Range<usize>| {
        let word = &text[span.clone()];
        shlex::split(word)
            .filter(|split| split.len() == 1)
            .map_or(word.into(), |mut split| split.remove(0))
    };
    let words: Vec<String> = command.words.iter().map(plain).collect();
    let is_prefix = |word: &&String| is_among("time -p exec command", word);
    let first = words.iter().take_while(is_prefix).count();
    let name =
        words.get(first).filter(|word| !is_among(BUILT_IN, word) && !word.starts_with('-'))?;
    let launches = |at: usize| {
        let variable = words[at].strip_prefix('$').unwrap_or_default().to_ascii_lowercase();
        let signs = ["srun", "mpirun", "mpiexec", "aprun", "ibrun", "launch"];
        launcher_words(&words[at..]).is_some() || signs.iter().any(|sign| variable.contains(sign))
    };
    let reach = if is_among(WRAPPERS, file_name(name)) { words.len() } else { first + 1 };
    let launcher = (first..reach).find(|at| launches(*at));
    // `time` is the shell's, and assignments may follow it.
    let assignments = words[first..].iter().take_while(|word| word.contains('=')).count();
    let start = match words.get(first + assignments) {
        Some(_) if assignments > 0 && launches(first + assignments) => first + assignments,
        _ => launcher.unwrap_or(first + assignments),
    };
    let span = command.words.get(start)?.start..command.end;
    // A block cannot follow assignments.
    let exec = command.words[0].clone();
    let before = text[..exec.start].trim_end_matches([' ', '\t']);
    let starts_line = before.ends_with('\n') && !before.ends_with("\\\n");
    let previous = before.rsplit([' ', '\t', '\n']).next().unwrap_or_default();
    let is_first =
        starts_line || previous.ends_with(';') || is_among("&& || then else do", previous);
    Some(Candidate {
        lines: line_of(command.words[0].start)..=line_of(command.end),
        is_launch: launches(start),
        exec: Some(exec).filter(|_| words[0] == "exec" && is_first),
        words: words[start..].into(),
        span,
    })
}
