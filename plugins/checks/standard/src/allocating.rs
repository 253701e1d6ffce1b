//! Time inside the allocator, apart from getting pages from the kernel.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Activity, Entry};
use perfrig_sdk::check::{Check, Evidence, Judgement, Limit};
use perfrig_settings::format::percent;

use crate::group::{Stake, heaviest};
use crate::owners::frees;
use crate::python::{is_import, is_python};
use crate::times::Times;
use crate::words::{is_own_code, name, place};

export_check!(Allocating, "allocating", "Time lost to allocating and freeing");

/// Ordinary code in C++ has a tenth there.
const LEAST_SHARE: Limit = Limit::share("time in the allocator", 0.2);
const LEAST_SECONDS: f64 = 0.15;
const FEWEST_SAMPLES: f64 = 30.0;
const MOST_LINES: usize = 3;

struct Allocating;

impl Check for Allocating {
    const ORDER: u32 = 23;
    const LIMITS: &[Limit] = &[LEAST_SHARE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        let inside = times.select(|Entry { activity, place, allocator_seconds, .. }| {
            let counts =
                matches!(activity, Activity::Computing | Activity::SystemCall | Activity::Lock);
            *allocator_seconds > 0.0 && counts && is_own_code(place) && !is_import(place)
        });
        let own = inside.sum(|entry| entry.allocator_seconds * times.own(entry));
        let samples =
            inside.sum(|entry| entry.samples as f64 * entry.allocator_seconds / entry.seconds);
        let waits = inside.filter(|entry| entry.activity == Activity::Lock);
        let is_contended = times.matters(waits.sum(|it| it.allocator_seconds * times.own(it)));
        let is_large = is_contended || times.reaches(LEAST_SHARE, own);
        if !is_large || own < LEAST_SECONDS || samples < FEWEST_SAMPLES {
            return Ok(vec![]);
        }
        let seconds = inside.sum(|entry| entry.allocator_seconds);
        let lines = inside.split_by(|entry| (&entry.place.function, entry.place.line));
        let mut lines = Vec::from_iter(lines.iter().filter_map(|line| {
            let main = heaviest(line.entries(), |entry| entry.allocator_seconds)?;
            Some((line.sum(|entry| entry.allocator_seconds), &main.place))
        }));
        lines.sort_by(|a, b| b.0.total_cmp(&a.0));
        // The remedy lies where the memory is asked for.
        let asking = lines.iter().find(|(part, at)| !frees(at) && *part >= 0.2 * lines[0].0);
        let main = asking.unwrap_or(&lines[0]).1;
        let each = lines.iter().take(MOST_LINES).filter(|line| line.0 >= 0.2 * lines[0].0);
        let each =
            each.map(|(part, at)| format!("{} in {}", percent(part / times.wall), place(at)));
        let mut text = format!(
            "That time is inside malloc, free, new and delete: {}.",
            Vec::from_iter(each).join("; ")
        );
        if !main.caller.is_empty() {
            text += &format!(" {} is called from {}.", name(&main.function), name(&main.caller));
        }
        if is_contended {
            text += &format!(
                " For {} threads wait there for the allocator's locks.",
                times.of_run(waits.seconds())
            );
        }
        text += &times.line_hint([main]);
        let remedy = match main.file.rsplit('.').next().unwrap_or_default().to_lowercase().as_str()
        {
            _ if is_python(main) && main.file.ends_with(".py") => {
                "Make fewer and larger arrays there, or fill one again"
            }
            "f" | "f90" | "f95" | "f03" | "f08" => {
                "Allocate those arrays once, outside the loop. For automatic arrays and temporaries, \
                 gfortran has -fstack-arrays"
            }
            "cc" | "cpp" | "cxx" | "hpp" => {
                "Keep those containers and strings outside the loop and clear() them, reserve() their \
                 size, or take small objects from a pool"
            }
            _ => {
                "Allocate once outside the loop and use the memory again, or take small objects from a pool"
            }
        };
        let mut stake = Stake::default();
        stake.add(own, &inside.filter(|entry| entry.allocator_seconds > 0.5 * entry.seconds));
        let title = format!("Allocating and freeing take {}", times.of_run(seconds));
        Ok(vec![times.finding(
            stake,
            title,
            text,
            format!("{remedy}. Begin with {}.", place(main)),
        )])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::planted::*;

    #[test]
    fn only_the_allocators_part_of_the_users_own_lines_counts() {
        let with = |mut entry: Entry, seconds| {
            entry.allocator_seconds = seconds;
            run([entry, crate::planted::entry(Computing, "solve", 9, 40.0)])
        };
        let insert = || entry(Computing, "insert", 4, 60.0);
        let (share, words) = only(plugin, &with(insert(), 35.0));
        assert!(share == 35.0 && words.contains("35% in insert (solver.c:4)"), "{words}");
        assert_eq!(findings(plugin, &with(insert(), 12.0)), []);
        let waiting = with(entry(Lock, "insert", 4, 60.0), 60.0);
        assert!(only(plugin, &waiting).1.contains("the allocator's locks"));
        assert_eq!(findings(crate::locks::plugin, &waiting), []);
        assert_eq!(findings(plugin, &with(installed("cc1", insert()), 35.0)), []);
        assert_eq!(findings(plugin, &with(entry(Paging, "insert", 4, 60.0), 35.0)), []);
    }
}
