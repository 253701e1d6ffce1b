//! Finds the programs in a launcher's command line.

use std::ffi::OsString;
use std::path::Path;

use perfrig_machine::find_program;

use crate::flavour::Flavour;

// Options, without their dashes, by the number of values that follow.
const MPIRUN_ONE: &str = "n np c N H host hosts hostlist hostfile machinefile machine f rf rankfile \
    default-hostfile x wdir wd path prefix map-by bind-to rank-by binding membind npernode ppn grr \
    perhost npersocket ppr cpu-set cpu-list cpus-per-proc cpus-per-rank output output-filename \
    report-pid report-uri stdin timeout am tune app configfile xterm xml-file ompi-server hnp \
    launch-agent launcher launcher-exec bootstrap bootstrap-exec rmk debugger preload-files \
    personality display runtime-options genvlist envlist topolib iface outfile-pattern outfile \
    errfile-pattern errfile prepend-pattern demux nameserver localhost usize arch soft file gtool";
const MPIRUN_TWO: &str = "mca gmca omca prtemca pmixmca env genv";
const SRUN_ONE: &str = "A b B c C d D e G i J L m M n N o p q r S t T w x account begin chdir \
    comment constraint cpu-bind cpu_bind cpus-per-task dependency distribution error exclude export \
    gpus gres hint input job-name jobid licenses mem mem-bind mem-per-cpu mpi nodelist nodes ntasks \
    ntasks-per-node output partition prolog epilog qos reservation task-prolog task-epilog time";

/// A launcher's options and one program. There are several where `:` joins them.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub options: Vec<OsString>,
    pub command: Vec<OsString>,
}

fn values_of(option: &str, next: &str, flavour: Flavour) -> Option<usize> {
    let is_in =
        |list: &str| list.split_whitespace().any(|name| name == option.trim_start_matches('-'));
    match flavour {
        _ if option.contains('=') => Some(0),
        Flavour::Slurm => is_in(SRUN_ONE).then_some(1),
        // Hydra also takes NAME=VALUE.
        _ if is_in("env genv") && next.contains('=') => Some(1),
        _ if is_in(MPIRUN_TWO) => Some(2),
        _ => is_in(MPIRUN_ONE).then_some(1),
    }
}

/// `None` if a program is missing, as when a file names them.
pub fn split(arguments: &[OsString], flavour: Flavour) -> Option<Vec<Part>> {
    let part = |words: &[OsString]| {
        let (options, command) = words.split_at(program_position(words, flavour)?);
        let options = options.strip_suffix(&["--".into()]).unwrap_or(options);
        let part = Part { options: options.into(), command: command.into() };
        (!part.has_any("multi-prog")).then_some(part)
    };
    arguments.split(|word| word == ":").map(part).collect()
}

fn program_position(words: &[OsString], flavour: Flavour) -> Option<usize> {
    let text = |at: usize| words.get(at).map(|word| word.to_string_lossy());
    let mut at = 0;
    loop {
        let (word, next) = (text(at)?, text(at + 1).unwrap_or_default());
        if word == "--" || !word.starts_with('-') {
            return Some(at + usize::from(word == "--")).filter(|at| *at < words.len());
        }
        // What follows an unknown option is its value, unless it looks like a program.
        let guess = || {
            let here = Path::new(".").join(&*next);
            let is_program = find_program(next.as_ref().as_ref())
                .or_else(|| find_program(here.as_ref()))
                .is_some();
            usize::from(
                !(next.starts_with('-')
                    || is_program
                    || next.starts_with("./")
                    || at + 2 >= words.len()),
            )
        };
        at += 1 + values_of(&word, &next, flavour).unwrap_or_else(guess);
    }
}

impl Part {
    pub fn has_any(&self, names: &str) -> bool {
        let name_of = |word: &OsString| {
            Some(
                word.to_str()?
                    .strip_prefix('-')?
                    .trim_start_matches('-')
                    .split('=')
                    .next()?
                    .to_owned(),
            )
        };
        self.options
            .iter()
            .filter_map(name_of)
            .any(|name| names.split_whitespace().any(|it| it == name))
    }

    /// The number of processes, and the options that say so.
    pub fn count(&self, flavour: Flavour) -> Option<(u32, std::ops::Range<usize>)> {
        let names: &[&str] = match flavour {
            Flavour::Slurm => &["-n", "--ntasks"],
            _ => &["-n", "-np", "--n", "--np", "-c"],
        };
        let words: Vec<_> = self.options.iter().map(|word| word.to_string_lossy()).collect();
        (0..words.len()).rev().find_map(|at| {
            let rest =
                |name: &&str| words[at].strip_prefix(name).map(|it| it.trim_start_matches('='));
            names.iter().filter_map(rest).find_map(|rest| match rest {
                "" => Some((words.get(at + 1)?.parse().ok()?, at..at + 2)),
                number => Some((number.parse().ok()?, at..at + 1)),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn words(line: &str) -> Vec<OsString> {
        line.split_whitespace().map(Into::into).collect()
    }

    #[test]
    fn the_program_and_the_count_are_found() {
        use Flavour::*;
        for (flavour, line, command, count) in [
            (OpenMpi, "-np 4 ./a -n 3", "./a -n 3", Some(4)),
            (OpenMpi, "--mca btl self,tcp -x sh --oversubscribe -n 2 sh -c x", "sh -c x", Some(2)),
            (OpenMpi, "--new-option value ./a", "./a", None),
            (OpenMpi, "--new-flag ./not-built-yet x", "./not-built-yet x", None),
            (OpenMpi, "--np=3 -- -a", "-a", Some(3)),
            (Hydra, "-genv A sh -genv B=1 -l -n 8 ./a", "./a", Some(8)),
            (Slurm, "-n16 -c 2 --partition test --mpi=pmix -l ./a", "./a", Some(16)),
            (Slurm, "--ntasks=2 --ntasks-per-node=1 -N2 true", "true", Some(2)),
        ] {
            let parts = split(&words(line), flavour).unwrap();
            assert_eq!(parts[0].command, words(command), "{line}");
            assert_eq!(parts[0].count(flavour).map(|it| it.0), count, "{line}");
        }
        assert_eq!(
            split(&words("-n 1 ./a : -n 2 ./b x"), Hydra).unwrap()[1].command,
            words("./b x")
        );
        assert_eq!(split(&words("--app list"), OpenMpi), None);
        assert_eq!(split(&words("-n 4 --multi-prog list"), Slurm), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_word_is_lost(line in "((-n|-np|--mca|-genv|-q|a=b|3|\\./a|:|-é) ){0,8}") {
            if let Some(parts) = split(&words(&line), Flavour::OpenMpi) {
                parts.iter().for_each(|part| _ = part.count(Flavour::OpenMpi));
                let parts: Vec<_> = parts.into_iter().map(|it| [it.options, it.command].concat()).collect();
                prop_assert_eq!(parts.join(&OsString::from(":")), words(&line));
            }
        }
    }
}
