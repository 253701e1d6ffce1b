use std::fmt;
use std::str::FromStr;

/// Slurm's ids for the steps that have no number, as sh5util prints them: signed.
const NAMED: [(&str, i32); 3] = [("batch", -5), ("extern", -4), ("interactive", -6)];
/// The extern step's id up to Slurm 20.02.
const OLD_EXTERN: i32 = -1;

/// A step of a Slurm job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Step(i32);

impl Step {
    /// False for those that last as long as the job, such as `batch`.
    pub(crate) fn has_number(self) -> bool {
        self.0 >= 0
    }

    /// Its name in a merged file.
    pub(crate) fn group_name(self) -> String {
        if self.0 == NAMED[0].1 { self.to_string() } else { self.0.to_string() }
    }
}

impl FromStr for Step {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = NAMED.iter().find(|it| it.0.eq_ignore_ascii_case(text)).map(|it| it.1);
        let id = named.or(text.parse().ok()).or(text.parse::<u32>().ok().map(u32::cast_signed));
        id.map(Self)
            .ok_or(format!("'{text}' is not a step: write a number, batch, interactive or extern"))
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match NAMED.iter().find(|it| it.1 == self.0) {
            Some((name, _)) => f.write_str(name),
            None if self.0 == OLD_EXTERN => f.write_str(NAMED[1].0),
            None => self.0.cast_unsigned().fmt(f),
        }
    }
}
