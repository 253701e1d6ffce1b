//! What a job asks Slurm for.

use std::ffi::OsString;
use std::path::Path;

use crate::Launch;

/// Options of srun that the allocation must have too, by their long and short names.
const SRUN_NEEDS: [(&str, &str); 15] = [
    ("--nodes", "-N"),
    ("--cpus-per-task", "-c"),
    ("--ntasks-per-node", ""),
    ("--gpus", "-G"),
    ("--gpus-per-node", ""),
    ("--gpus-per-task", ""),
    ("--gres", ""),
    ("--constraint", "-C"),
    ("--mem", ""),
    ("--mem-per-cpu", ""),
    ("--time", "-t"),
    ("--partition", "-p"),
    ("--account", "-A"),
    ("--qos", "-q"),
    ("--reservation", ""),
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources {
    pub name: Option<String>,
    pub nodes: Option<u32>,
    pub tasks: Option<u32>,
    pub threads: Option<u32>,
    pub time: Option<String>,
    pub partition: Option<String>,
    pub account: Option<String>,
    pub modules: Vec<String>,
    /// Any other options of sbatch. A later one wins.
    pub options: Vec<String>,
}

impl Resources {
    pub(super) fn directives(&self) -> String {
        let count = |value: Option<u32>| value.map(|count| count.to_string());
        let named = [
            ("job-name", self.name.clone()),
            ("nodes", count(self.nodes)),
            ("ntasks", count(self.tasks)),
            ("cpus-per-task", count(self.threads)),
            ("time", self.time.clone()),
            ("partition", self.partition.clone()),
            ("account", self.account.clone()),
        ];
        let named =
            named.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        self.options
            .iter()
            .cloned()
            .chain(named)
            .map(|option| format!("#SBATCH {option}\n"))
            .collect()
    }

    /// Whether one of the options begins with one of `starts`.
    pub(crate) fn has_option(&self, starts: &[&str]) -> bool {
        self.options.iter().any(|option| starts.iter().any(|start| option.starts_with(start)))
    }

    /// Adds what a command's own srun asks for, which comes before the site's choices.
    pub fn with_srun(mut self, command: &[OsString]) -> Self {
        let of_srun = Self { options: Self::options_of_srun(command), ..Self::default() };
        self.time.take_if(|_| of_srun.has_option(&["--time="]));
        self.partition.take_if(|_| of_srun.has_option(&["--partition="]));
        self.account.take_if(|_| of_srun.has_option(&["--account="]));
        self.options.extend(of_srun.options);
        self
    }

    /// As options of sbatch.
    fn options_of_srun(command: &[OsString]) -> Vec<String> {
        if !command.first().is_some_and(|first| Path::new(first).ends_with("srun")) {
            return Vec::new();
        }
        let own = command.len().saturating_sub(Launch::parse(command).command().len());
        let words: Vec<_> = command[..own].iter().map(|word| word.to_string_lossy()).collect();
        let option = |at: usize| {
            SRUN_NEEDS.iter().find_map(|(long, short)| {
                let word = &*words[at];
                let value = match word.strip_prefix(long) {
                    Some("") => words.get(at + 1)?,
                    Some(rest) => rest.strip_prefix('=')?,
                    None => match word.strip_prefix(short).filter(|_| !short.is_empty())? {
                        "" => words.get(at + 1)?,
                        value => value,
                    },
                };
                Some(format!("{long}={}", parse_name(value).ok()?))
            })
        };
        (0..words.len()).filter_map(option).collect()
    }
}

/// A partition, an account or a module.
pub fn parse_name(text: &str) -> Result<String, &'static str> {
    let is_odd = |sign: char| sign.is_whitespace() || sign.is_control() || "'\"\\#".contains(sign);
    match text.trim() {
        name if name.is_empty() || name.contains(is_odd) => {
            Err("write one name, without spaces, quotes, # or \\")
        }
        name => Ok(name.into()),
    }
}

/// What follows `#SBATCH` on a line.
pub fn parse_option(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        option if option.starts_with('-') && !option.contains(char::is_control) => {
            Ok(option.into())
        }
        _ => Err("write an option of sbatch on one line, such as --mem=4G"),
    }
}

/// A time limit in one of sbatch's forms, or as `90s`, `30min`, `2h` or `1d`.
pub fn parse_time(text: &str) -> Result<String, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let is_number = |part: &str| {
        part.bytes().all(|digit| digit.is_ascii_digit()) && part.parse::<u32>().is_ok()
    };
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let (days, clock) = number.split_once('-').unwrap_or(("0", number));
    let is_slurms =
        is_number(days) && clock.split(':').all(is_number) && clock.split(':').count() <= 3;
    match (number.trim(), &text[number.len()..]) {
        ("", "unlimited" | "infinite") => Ok("UNLIMITED".into()),
        (_, "") if is_slurms => Ok(text),
        (count, "s") if is_number(count) => Ok(format!("0:{count}")),
        (count, "m" | "min") if is_number(count) => Ok(count.into()),
        (count, "h") if is_number(count) => Ok(format!("{count}:00:00")),
        (count, "d") if is_number(count) => Ok(format!("{count}-0")),
        _ => Err("write a time limit such as 30min, 2h, 1:30:00 or 2-0; a bare number is minutes"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_limits_come_out_in_slurms_forms() {
        for (text, limit) in
            [("30", "30"), ("2 H", "2:00:00"), ("90min", "90"), ("1-2:3", "1-2:3"), ("2d", "2-0")]
        {
            assert_eq!(parse_time(text).as_deref(), Ok(limit));
        }
        for text in ["", "1.5h", "1:2:3:4", "-1", "1-", "1:30h", "+3", "1\n#SBATCH -N9"] {
            assert!(parse_time(text).is_err(), "{text}");
        }
    }

    #[test]
    fn the_allocation_gets_what_srun_asks_for() {
        let options = |line: &str| {
            Resources::options_of_srun(&line.split(' ').map(Into::into).collect::<Vec<_>>())
        };
        assert_eq!(
            options("srun -N2 -c 4 --gpus-per-node=1 --nodelist=a ./a -c 9"),
            ["--nodes=2", "--cpus-per-task=4", "--gpus-per-node=1"]
        );
        assert_eq!(options("mpirun -c 4 ./a"), [""; 0]);
    }
}
