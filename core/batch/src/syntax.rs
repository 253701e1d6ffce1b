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
const PALS_ONE: &str = "n np ppn d depth cpu-bind mem-bind gpu-bind host hosts hostlist hostfile \
    env envlist wdir path umask pmi rlimits";
const FLUX_ONE: &str = "B q t o S N n c g bank queue time-limit urgency job-name setopt setattr \
    add-file dependency requires begin-time env env-remove env-file rlimit input output error cwd \
    flags signal taskmap nodes ntasks cores-per-task gpus-per-task cores tasks-per-node \
    tasks-per-core gpus-per-node wait-event";
const APRUN_ONE: &str = "a cc cp d D e E F j L l m n N p r R S sl sn t pes pes-per-node cpus-per-pe \
    cpu-binding node-list memory-per-pe environment-override wdir";
const JSRUN_ONE: &str = "a b c d E g l m n p r X nrs np tasks_per_rs cpu_per_rs gpu_per_rs \
    rs_per_host memory_per_rs bind launch_distribution latency_priority env smpiargs chdir erf_input";
const IBRUN_ONE: &str = "n np o";
/// TACC's scripts that bind a rank. They stand after ibrun's options, and count as one of them.
const IBRUN_BINDERS: [&str; 2] = ["task_affinity", "tacc_affinity"];

/// A launcher's options and one program. There are several where `:` joins them.
#[derive(Clone, Debug, PartialEq)]
pub struct Part {
    pub options: Vec<OsString>,
    pub command: Vec<OsString>,
}

/// Whether `word` is one of the words of `list`.
pub fn is_among(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|listed| listed == word)
}

fn values_of(option: &str, next: &str, flavour: Flavour) -> Option<usize> {
    let is_in = |list: &str| is_among(list, option.trim_start_matches('-'));
    // As in `-n4` and `-dpacked`, a letter's value may follow at once.
    let with_letters = |list: &str| {
        let letter = option.get(1..2).filter(|_| option.len() > 2);
        is_in(list).then_some(1).or(letter.filter(|letter| is_among(list, letter)).map(|_| 0))
    };
    match flavour {
        _ if option.contains('=') => Some(0),
        Flavour::Slurm => with_letters(SRUN_ONE),
        Flavour::Flux => with_letters(FLUX_ONE),
        Flavour::Aprun => with_letters(APRUN_ONE),
        Flavour::Jsrun => with_letters(JSRUN_ONE),
        Flavour::Ibrun => is_in(IBRUN_ONE).then_some(1),
        Flavour::Pals => is_in(PALS_ONE).then_some(1),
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
    let joins_programs = !matches!(flavour, Flavour::Flux | Flavour::Jsrun);
    arguments.split(|word| joins_programs && word == ":").map(part).collect()
}

fn program_position(words: &[OsString], flavour: Flavour) -> Option<usize> {
    let text = |at: usize| words.get(at).map(|word| word.to_string_lossy());
    let mut at = 0;
    loop {
        let (word, next) = (text(at)?, text(at + 1).unwrap_or_default());
        if flavour == Flavour::Ibrun && IBRUN_BINDERS.contains(&&*word) {
            at += 1;
            continue;
        }
        if word == "--" || !word.starts_with('-') {
            return Some(at + usize::from(word == "--")).filter(|at| *at < words.len());
        }
        // What follows an unknown option is its value, unless it looks like a program.
        let guess = || {
            let is_found = |path: &Path| find_program(path.as_ref()).is_some();
            let (path, is_last) = (Path::new(&*next), at + 2 >= words.len());
            let is_program = is_found(path) || is_found(&Path::new(".").join(path));
            usize::from(!(next.starts_with('-') || next.starts_with("./") || is_program || is_last))
        };
        at += 1 + values_of(&word, &next, flavour).unwrap_or_else(guess);
    }
}

impl Part {
    /// Whether one of the single letters among `names` has its value joined to it, as in `-c4`.
    pub fn has_joined(&self, names: &str) -> bool {
        let mut letters = names.split_whitespace().filter(|name| name.len() == 1);
        letters.any(|letter| {
            let start = format!("-{letter}");
            self.options.iter().any(|word| word.as_encoded_bytes().starts_with(start.as_bytes()))
        })
    }

    pub fn has_any(&self, names: &str) -> bool {
        let options = self.options.iter().filter_map(|word| word.to_str()?.strip_prefix('-'));
        let mut given =
            options.filter_map(|option| option.trim_start_matches('-').split('=').next());
        given.any(|name| is_among(names, name))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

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
            (Pals, "-n 8 --ppn 4 -d 2 --cpu-bind depth --env A=1 app x", "app x", Some(8)),
            (Flux, "-N2 -n8 -o pmi=pmix -q sh -c2 app x : y", "app x : y", Some(8)),
            (Aprun, "-n 8 -N4 -cc depth -j1 app x", "app x", Some(8)),
            (Jsrun, "-n2 -a3 -c21 -bpacked:7 -dpacked app x", "app x", Some(6)),
            (Jsrun, "--nrs 2 --np=5 app x", "app x", Some(5)),
            (Jsrun, "--nrs=ALL_HOSTS -a 2 app x", "app x", None),
            (Ibrun, "-n 4 -o 8 task_affinity app x", "app x", Some(4)),
        ] {
            let parts = split(&words(line), flavour).unwrap();
            assert_eq!(parts[0].command, words(command), "{line}");
            assert_eq!(parts[0].count(flavour), count, "{line}");
        }
        assert_eq!(
            split(&words("-n 1 ./a : -n 2 ./b x"), Hydra).unwrap()[1].command,
            words("./b x")
        );
        assert_eq!(split(&words("--app list"), OpenMpi), None);
        assert_eq!(split(&words("-n 4 --multi-prog list"), Slurm), None);
    }

    proptest! {
        #[test]
        fn no_word_is_lost(
            line in "((-n|-np|--mca|-genv|-q|-a0|-p|a=b|3|\\./a|:|-é) ){0,8}",
            flavour in prop::sample::select(vec![Flavour::OpenMpi, Flavour::Aprun, Flavour::Jsrun]),
        ) {
            if let Some(parts) = split(&words(&line), flavour) {
                for mut part in parts.clone() {
                    if part.set_count(flavour, 6).is_some() {
                        prop_assert_eq!(part.count(flavour), Some(6));
                    }
                }
                let parts: Vec<_> = parts.into_iter().map(|part| [part.options, part.command].concat()).collect();
                prop_assert_eq!(parts.join(&OsString::from(":")), words(&line));
            }
        }
    }
}
