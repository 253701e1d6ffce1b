//! The user's own job script: which of its commands to measure, and the copy that does so.

use std::path::{Path, PathBuf};

use crate::launcher_words;

use super::candidate::{Candidate, candidate, file_name};
use super::shell::{self, Outline, Unclosed};
use super::tracking::FUNCTION;
use super::{Resources, Tracking, check_interpreter, directives_end, parse_name};
use crate::jobs::Error;

pub enum Choice {
    Clear(Candidate),
    Among(Vec<Candidate>),
}

pub struct OwnScript {
    path: PathBuf,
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
        let breaks: Vec<usize> = text.match_indices('\n').map(|it| it.0).collect();
        let line_of = |offset: usize| 1 + breaks.partition_point(|it| *it < offset);
        let outline = shell::outline(&text).map_err(|Unclosed(offset)| {
            Error::Invalid(format!(
                "{name}, line {}: a quote or bracket is never closed, or they nest over 100 deep; \
                 check the script with 'bash -n'",
                line_of(offset)
            ))
        })?;
        let functions: std::collections::BTreeSet<&str> =
            outline.functions.iter().map(|it| &text[it.clone()]).collect();
        let candidates = outline.commands.iter().filter_map(|it| candidate(&text, it, line_of));
        let candidates: Vec<_> =
            candidates.filter(|it| !functions.contains(&*it.words[0])).collect();
        let measures = |it: &&Candidate| {
            it.words.windows(2).any(|pair| file_name(&pair[0]) == "perfrig" && pair[1] == "run")
        };
        if let Some(found) = candidates.iter().find(measures) {
            return Err(Error::Invalid(format!(
                "{name}, line {}: it runs perfrig already; take that out, or use sbatch",
                found.lines.start()
            )));
        }
        Ok(Self { path: path.into(), text, outline, candidates })
    }

    /// The commands that name `program`; or else the launchers' lines; or else whatever is no chore.
    pub fn choose(&self, program: Option<&str>) -> Result<Choice, Error> {
        let names_program = |it: &Candidate| {
            it.words.iter().any(|word| Some(file_name(word)) == program.map(file_name))
        };
        let tests: [&dyn Fn(&Candidate) -> bool; 5] = [
            &|it| !it.is_chore() && it.is_launch && names_program(it),
            &|it| !it.is_chore() && names_program(it),
            &|it| !it.is_chore() && it.is_launch,
            &|it| !it.is_chore() && it.words != ["env"],
            &|it| it.is_launch,
        ];
        let passing = |test: &dyn Fn(&Candidate) -> bool| {
            self.candidates.iter().filter(|it| test(it)).cloned().collect::<Vec<_>>()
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
                ["$(", "`", "=", "eval "].into_iter().flat_map(|it| line.split(it).skip(1));
            starts.any(|rest| {
                let command = rest.trim_start_matches([' ', '"', '\'', '(']);
                let words: Vec<_> = command.split(' ').take(8).collect();
                let next = launcher_words(&words).and_then(|length| words.get(length));
                next.is_some_and(|word| !word.starts_with("--version"))
            })
        };
        let mut lines = self.text.lines();
        lines.position(|it| !it.trim_start().starts_with('#') && hides(it)).map(|at| at + 1)
    }

    /// The launchers on a line, or else its first command that is no chore, or else its first.
    pub fn on_line(&self, line: usize) -> Result<Vec<Candidate>, Error> {
        let here = || self.candidates.iter().filter(|it| it.lines.contains(&line)).cloned();
        let launches: Vec<_> = here().filter(|it| it.is_launch).collect();
        let first = here().find(|it| !it.is_chore()).or(here().next());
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
        (perfrig, tracking): (&Path, &Tracking),
        (chosen, run): (&[Candidate], &str),
    ) -> Result<String, Error> {
        let header = directives_end(&self.text);
        // Slurm would name the job after the copy.
        let is_named =
            ["--job-name", " -J", "\t-J"].iter().any(|it| self.text[..header].contains(it));
        let is_named = is_named
            || resources
                .options
                .iter()
                .any(|it| it.starts_with("--job-name") || it.starts_with("-J"));
        let name = self.path.file_name().and_then(|it| parse_name(it.to_str()?).ok());
        let resources = Resources { name: name.filter(|_| !is_named), ..resources.clone() };
        let added = resources.directives() + &tracking.lines(perfrig)?;
        let mut edits = vec![(header..header, added)];
        for Candidate { span, exec, .. } in chosen {
            edits.push((span.start..span.start, format!("{run} ")));
            // It would skip the trap that notes the end.
            if let Some(exec) = exec {
                edits
                    .extend([(exec.clone(), "{".into()), (span.end..span.end, "; exit; }".into())]);
            }
        }
        // A trap of the script's own takes the place of perfrig's.
        for command in self.outline.commands.iter().filter(|it| !it.is_in_subshell) {
            let words: Vec<_> = command.words.iter().map(|it| &self.text[it.clone()]).collect();
            let at = 1 + usize::from(words.get(1) == Some(&"--"));
            if let [action, signals @ ..] = &words[at..]
                && words[0] == "trap"
                && signals.iter().any(|it| *it == "0" || it.eq_ignore_ascii_case("exit"))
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
        Ok(copy + &self.text[done..])
    }

    pub fn diff(&self, copy: &str, name: &Path) -> String {
        let (old, new) = (self.path.to_string_lossy(), name.to_string_lossy());
        let diff = similar::TextDiff::from_lines(&*self.text, copy);
        diff.unified_diff().context_radius(2).header(&old, &new).to_string()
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
        let tracking = Tracking::new("/l".into(), "s".into(), "/d".into());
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
            let copy =
                script.adjust(&Resources::default(), ("p".as_ref(), &tracking), (&[line], "RUN"));
            assert_eq!(copy.unwrap().split_once(" TERM\n").unwrap().1, expected);
        }
    }

    #[test]
    fn a_hidden_launcher_leaves_no_other_command_clear() {
        for body in ["n=$(srun ./a)", "n=`mpirun ./a`", "c='srun ./a'; eval $c", "eval srun ./a"] {
            let script = script(&format!("{body}\npython3 plot.py"));
            assert!(script.choose(None).is_err_and(|it| it.to_string().starts_with("job, line 2")));
            assert!(matches!(script.choose(Some("plot.py")), Ok(Choice::Clear(_))), "{body}");
        }
    }

    #[test]
    fn the_copy_keeps_the_jobs_name() {
        let tracking = Tracking::new("/l".into(), "s".into(), "/d".into());
        for (body, is_added) in [("srun a", true), ("#SBATCH -J mine\nsrun a", false)] {
            let copy =
                script(body).adjust(&Resources::default(), ("p".as_ref(), &tracking), (&[], ""));
            assert_eq!(copy.unwrap().contains("#SBATCH --job-name=job\n"), is_added);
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
        assert!(
            matches!(script.choose(Some("./solver")), Ok(Choice::Clear(it)) if it.lines == (4..=5))
        );
        assert_eq!(script.on_line(5).unwrap()[0].words, ["srun", "-n", "2", "/tmp/solver"]);
        assert!(script.on_line(6).is_err());
    }
}
