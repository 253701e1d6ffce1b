//! The user's own job script: which of its commands to measure, and the copy that does so.

use std::path::{Path, PathBuf};

use perfrig_experiment::privacy::mask_script;

use super::candidate::{Candidate, candidate, file_name};
use super::tracking::FUNCTION;
use super::{Resources, Tracking, check_interpreter, directives_end, parse_name};
use crate::jobs::Error;
use crate::launcher_words;
use crate::shell::{self, Outline, Unclosed};

pub enum Choice {
    Clear(Candidate),
    Among(Vec<Candidate>),
}

pub struct OwnScript {
    pub path: PathBuf,
    text: String,
    outline: Outline,
    candidates: Vec<Candidate>,
}

impl OwnScript {
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(super::read(path)?, path)
    }

    fn parse(text: String, path: &Path) -> Result<Self, Error> {
        check_interpreter(&text, path)?;
        let name = path.display();
        if Tracking::find(&text).is_some() {
            return Err(Error::Invalid(format!(
                "perfrig has prepared {name} already; 'perfrig jobs submit {name}' submits it"
            )));
        }
        let breaks: Vec<usize> = text.match_indices('\n').map(|(at, _)| at).collect();
        let line_of = |offset: usize| 1 + breaks.partition_point(|at| *at < offset);
        let outline = shell::outline(&text).map_err(|Unclosed(offset)| {
            Error::Invalid(format!(
                "{name}, line {}: a quote or bracket is never closed, or they nest over 100 deep; \
                 check the script with 'bash -n'",
                line_of(offset)
            ))
        })?;
        let functions: std::collections::BTreeSet<&str> =
            outline.functions.iter().map(|span| &text[span.clone()]).collect();
        let candidates =
            outline.commands.iter().filter_map(|command| candidate(&text, command, line_of));
        let candidates: Vec<_> =
            candidates.filter(|found| !functions.contains(&*found.words[0])).collect();
        let measures = |found: &&Candidate| {
            found.words.windows(2).any(|pair| file_name(&pair[0]) == "perfrig" && pair[1] == "run")
        };
        if let Some(found) = candidates.iter().find(measures) {
            return Err(Error::Invalid(format!(
                "{name}, line {}: it runs perfrig already; take that out, or use sbatch",
                found.lines.start()
            )));
        }
        Ok(Self { path: path.into(), text, outline, candidates })
    }

    /// The commands that name `program`; or else the launchers' lines; or else whatever is no utility.
    pub fn choose(&self, program: Option<&str>) -> Result<Choice, Error> {
        let names_program = |found: &Candidate| {
            found.words.iter().any(|word| Some(file_name(word)) == program.map(file_name))
        };
        let tests: [&dyn Fn(&Candidate) -> bool; 5] = [
            &|found| !found.is_utility() && found.is_launch && names_program(found),
            &|found| !found.is_utility() && names_program(found),
            &|found| !found.is_utility() && found.is_launch,
            &|found| !found.is_utility() && found.words != ["env"],
            &|found| found.is_launch,
        ];
        let passing = |test: &dyn Fn(&Candidate) -> bool| {
            self.candidates.iter().filter(|found| test(found)).cloned().collect::<Vec<_>>()
        };
        match tests.into_iter().map(passing).find(|found| !found.is_empty()) {
            Some(mut found) if found.len() == 1 => {
                let only = found.remove(0);
                let is_sure = only.is_launch || names_program(&only) || only.words[0].contains('$');
                match self.hidden_launch().filter(|_| !is_sure) {
                    None => Ok(Choice::Clear(only)),
                    Some(line) => Err(Error::Invalid(format!(
                        "{}, line {line}: perfrig cannot go before a launcher in $(...), a variable \
                         or eval; write it as a plain command, or name another with --launch-line",
                        self.path.display()
                    ))),
                }
            }
            Some(found) => Ok(Choice::Among(found)),
            None => Err(Error::Invalid(format!(
                "{}: no line seems to start a program; name one with --launch-line NUMBER",
                self.path.display()
            ))),
        }
    }

    /// The first line where a launcher begins a substitution, a variable's value or an `eval`.
    fn hidden_launch(&self) -> Option<usize> {
        let hides = |line: &str| {
            let mut starts =
                ["$(", "`", "=", "eval "].into_iter().flat_map(|opener| line.split(opener).skip(1));
            starts.any(|rest| {
                let command = rest.trim_start_matches([' ', '"', '\'', '(']);
                let words: Vec<_> = command.split(' ').take(8).collect();
                let next = launcher_words(&words).and_then(|length| words.get(length));
                next.is_some_and(|word| !word.starts_with("--version"))
            })
        };
        let mut lines = self.text.lines();
        lines.position(|line| !line.trim_start().starts_with('#') && hides(line)).map(|at| at + 1)
    }

    pub fn on_lines(&self, lines: &[usize]) -> Result<Vec<Candidate>, Error> {
        let on_each: Result<Vec<_>, _> = lines.iter().map(|line| self.on_line(*line)).collect();
        Ok(on_each?.concat())
    }

    /// The launchers on a line, or else its first command that is no utility, or else its first.
    fn on_line(&self, line: usize) -> Result<Vec<Candidate>, Error> {
        let here = || self.candidates.iter().filter(|found| found.lines.contains(&line)).cloned();
        let launches: Vec<_> = here().filter(|found| found.is_launch).collect();
        let first = here().find(|found| !found.is_utility()).or(here().next());
        match first {
            Some(_) if !launches.is_empty() => Ok(launches),
            Some(first) => Ok(vec![first]),
            None => Err(Error::Invalid(format!(
                "{}, line {line}: no program starts there, outside of $(...) and here-documents; \
                 give --launch-line another number",
                self.path.display()
            ))),
        }
    }

    /// The copy, in which `run` stands before each of the `chosen` commands.
    pub fn adjust(
        &self,
        resources: &Resources,
        tracking: &str,
        chosen: &[Candidate],
        run: &str,
    ) -> String {
        let header = directives_end(&self.text);
        // Slurm would name the job after the copy.
        let is_in_header = |option: &&str| self.text[..header].contains(option);
        let is_named = ["--job-name", " -J", "\t-J"].iter().any(is_in_header)
            || resources.has_option(&["--job-name", "-J"]);
        let name = self.path.file_name().and_then(|name| parse_name(name.to_str()?).ok());
        let resources = Resources { name: name.filter(|_| !is_named), ..resources.clone() };
        let mut edits = vec![(header..header, resources.directives() + tracking)];
        for Candidate { span, exec, .. } in chosen {
            edits.push((span.start..span.start, format!("{run} ")));
            // It would skip the trap that notes the end.
            if let Some(exec) = exec {
                edits.push((exec.clone(), "{".into()));
                edits.push((span.end..span.end, "; exit; }".into()));
            }
        }
        // A trap of the script's own takes the place of perfrig's.
        for command in self.outline.commands.iter().filter(|command| !command.is_in_subshell) {
            let words: Vec<_> = command.words.iter().map(|span| &self.text[span.clone()]).collect();
            let at = 1 + usize::from(words.get(1) == Some(&"--"));
            if let [action, signals @ ..] = &words[at..]
                && words[0] == "trap"
                && signals.iter().any(|name| *name == "0" || name.eq_ignore_ascii_case("exit"))
                && (*action == "-" || !action.starts_with('-'))
            {
                let start = command.words[at].start;
                let end = start + usize::from(*action == "-");
                edits.push((start..end, format!("'{FUNCTION} $? && :; '")));
            }
        }
        edits.sort_by_key(|(span, _)| (span.start, span.end));
        edits.dedup();
        let (mut copy, mut done) = (String::new(), 0);
        for (span, new) in edits {
            copy.extend([&self.text[done..span.start], &new]);
            done = span.end;
        }
        copy + &self.text[done..]
    }

    /// With secrets masked.
    pub fn diff(&self, copy: &str, name: &Path) -> String {
        let (old, new) = (self.path.to_string_lossy(), name.to_string_lossy());
        let diff = similar::TextDiff::from_lines(&*self.text, copy);
        mask_script(&diff.unified_diff().context_radius(2).header(&old, &new).to_string())
    }
}

#[cfg(test)]
#[path = "../../../../../tests/fuzz/src/job_script.rs"]
mod fuzz;

#[cfg(test)]
mod tests {
    use super::*;

    fn script(body: &str) -> OwnScript {
        OwnScript::parse(format!("#!/bin/bash\n{body}"), "job".as_ref()).unwrap()
    }

    #[test]
    fn perfrig_goes_before_the_launcher() {
        for (body, expected) in [
            ("cp a b; A=1 srun \\\n ./a >log", "cp a b; A=1 RUN srun \\\n ./a >log"),
            ("time A=1 srun a", "time A=1 RUN srun a"),
            ("/usr/bin/time -v mpirun a", "/usr/bin/time -v RUN mpirun a"),
            ("./prepare\n\"${MPIEXEC}\" a", "./prepare\nRUN \"${MPIEXEC}\" a"),
            ("module load x\nf() { ./a; }\nf", "module load x\nf() { RUN ./a; }\nf"),
            ("exec >log\nexec srun a <in # c", "exec >log\n{ RUN srun a <in; exit; } # c"),
            ("env; srun -N 2 hostname; ./a", "env; srun -N 2 hostname; RUN ./a"),
            ("trap f 0; srun a", "trap 'perfrig_note $? && :; 'f 0; RUN srun a"),
            ("trap -- f 0; srun a", "trap -- 'perfrig_note $? && :; 'f 0; RUN srun a"),
            ("cd x && exec srun a", "cd x && { RUN srun a; exit; }"),
            ("if :; then exec srun a; fi", "if :; then { RUN srun a; exit; }; fi"),
            ("e\\\nxec srun a", "{ RUN srun a; exit; }"),
            ("A=1 exec srun a", "A=1 exec RUN srun a"),
            ("mpirun --version\n./a", "mpirun --version\nRUN ./a"),
            ("echo srun; n=$(cat b)\ncat in | a", "echo srun; n=$(cat b)\ncat in | RUN a"),
            ("n=$(srun b)\nsrun a", "n=$(srun b)\nRUN srun a"),
        ] {
            let script = script(body);
            let Ok(Choice::Clear(line)) = script.choose(None) else { panic!("{body}") };
            let copy = script.adjust(&Resources::default(), "TRACKING\n", &[line], "RUN");
            assert_eq!(copy.split_once("TRACKING\n").unwrap().1, expected);
        }
    }

    #[test]
    fn a_hidden_launcher_leaves_no_other_command_clear() {
        for body in ["n=$(srun ./a)", "n=`mpirun ./a`", "c='srun ./a'; eval $c", "eval srun ./a"] {
            let script = script(&format!("{body}\npython3 plot.py"));
            assert!(
                script.choose(None).is_err_and(|why| why.to_string().starts_with("job, line 2"))
            );
            assert!(matches!(script.choose(Some("plot.py")), Ok(Choice::Clear(_))), "{body}");
        }
    }

    #[test]
    fn the_copy_keeps_the_jobs_name() {
        for (body, is_added) in [("srun a", true), ("#SBATCH -J mine\nsrun a", false)] {
            let copy = script(body).adjust(&Resources::default(), "", &[], "");
            assert_eq!(copy.contains("#SBATCH --job-name=job\n"), is_added);
        }
    }

    #[test]
    fn the_fuzz_target_holds_for_its_seed() {
        let seed = include_str!("../../../../../tests/fuzz/seeds/job-script/job.sh");
        assert_eq!(fuzz::adjust_all(seed), 2);
    }

    #[test]
    fn a_program_or_a_line_settles_doubt() {
        let script = script("srun ./prepare\ncp solver /tmp\nsrun -n 2 \\\n  /tmp/solver\necho");
        assert!(matches!(script.choose(None), Ok(Choice::Among(found)) if found.len() == 2));
        let Ok(Choice::Clear(only)) = script.choose(Some("./solver")) else { panic!() };
        assert_eq!(only.lines, 4..=5);
        assert_eq!(script.on_lines(&[5]).unwrap()[0].words, ["srun", "-n", "2", "/tmp/solver"]);
        assert!(script.on_lines(&[6]).is_err());
    }
}
