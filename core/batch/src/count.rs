//! The options that say how many processes a launcher starts.

use std::ops::Range;

use crate::flavour::Flavour;
use crate::syntax::Part;

// jsrun starts a number of tasks in each of a number of resource sets, or else a total.
const JSRUN_TOTAL: [&str; 2] = ["-p", "--np"];
const JSRUN_SETS: [&str; 2] = ["-n", "--nrs"];
const JSRUN_TASKS_IN_SET: [&str; 2] = ["-a", "--tasks_per_rs"];

/// A number among the options.
struct Given {
    /// `None` for a word, such as jsrun's `ALL_HOSTS`.
    value: Option<u32>,
    words: Range<usize>,
}

fn names(flavour: Flavour) -> &'static [&'static str] {
    match flavour {
        Flavour::Slurm | Flavour::Flux => &["-n", "--ntasks"],
        Flavour::Aprun => &["-n", "--pes"],
        Flavour::Jsrun => &JSRUN_SETS,
        Flavour::Pals | Flavour::Ibrun => &["-n", "-np", "--np"],
        _ => &["-n", "-np", "--n", "--np", "-c"],
    }
}

impl Part {
    /// The last of these options.
    fn given(&self, names: &[&str]) -> Option<Given> {
        let words: Vec<_> = self.options.iter().map(|word| word.to_string_lossy()).collect();
        (0..words.len()).rev().find_map(|at| {
            let mut rests = names.iter().filter_map(|name| words[at].strip_prefix(name));
            rests.find_map(|rest| match (rest, rest.strip_prefix('=')) {
                ("", _) => {
                    Some(Given { value: words.get(at + 1)?.parse().ok(), words: at..at + 2 })
                }
                (_, Some(value)) => Some(Given { value: value.parse().ok(), words: at..at + 1 }),
                (value, None) => {
                    Some(Given { value: Some(value.parse().ok()?), words: at..at + 1 })
                }
            })
        })
    }

    /// For jsrun. `None` if it spreads a total over the sets.
    pub fn tasks_in_set(&self) -> Option<u32> {
        let tasks = self.given(&JSRUN_TASKS_IN_SET).map_or(Some(1), |tasks| tasks.value);
        tasks.filter(|tasks| *tasks > 0 && self.given(&JSRUN_TOTAL).is_none())
    }

    pub fn count(&self, flavour: Flavour) -> Option<u32> {
        match (flavour, self.given(&JSRUN_TOTAL)) {
            (Flavour::Jsrun, Some(total)) => total.value,
            (Flavour::Jsrun, None) => {
                self.given(&JSRUN_SETS)?.value?.checked_mul(self.tasks_in_set()?)
            }
            _ => self.given(names(flavour))?.value,
        }
    }

    /// `None` if they do not fill jsrun's resource sets.
    pub fn set_count(&mut self, flavour: Flavour, processes: u32) -> Option<()> {
        let (names, value) = match flavour {
            Flavour::Jsrun if self.given(&JSRUN_TOTAL).is_some() => (&JSRUN_TOTAL[..], processes),
            Flavour::Jsrun => {
                let tasks = self.tasks_in_set().filter(|tasks| processes.is_multiple_of(*tasks))?;
                (&JSRUN_SETS[..], processes / tasks)
            }
            _ => (names(flavour), processes),
        };
        let earlier = self.given(names).map_or(0..0, |given| given.words);
        self.options.splice(earlier, [names[0].into(), value.to_string().into()]);
        Some(())
    }
}
