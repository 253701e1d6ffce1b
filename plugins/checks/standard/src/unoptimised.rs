//! Hot code that was built without optimisation.

use perfrig_sdk::Options;
use perfrig_sdk::account::Unoptimised as Unit;
use perfrig_sdk::check::{Check, Evidence, Judgement, Limit};

use crate::hot_code::{self, FEWEST_SAMPLES, line_hint, unit};
use crate::words::place;

export_check!(Unoptimised, "unoptimised", "Code built without optimisation");

/// Plain loops gain the least, and C++ with its small functions the most.
const FACTORS: [f64; 2] = [2.0, 10.0];
const MOST_NAMED: usize = 3;

fn gainful(unit: &Unit) -> f64 {
    (unit.seconds - unit.lasting_seconds).max(0.0)
}

fn names(units: &[&Unit]) -> String {
    let mut names = Vec::from_iter(units.iter().take(MOST_NAMED).map(|it| unit(&it.build)));
    names.extend((units.len() > MOST_NAMED).then(|| format!("{} more", units.len() - MOST_NAMED)));
    match names.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

struct Unoptimised;

impl Check for Unoptimised {
    const ORDER: u32 = 95;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let (times, code) = hot_code::read(evidence)?;
        let all: f64 = code.unoptimised.iter().map(gainful).sum();
        let units = Vec::from_iter(code.unoptimised.iter().filter(|it| gainful(it) > 0.02 * all));
        let samples: u64 = units.iter().map(|it| it.samples).sum();
        let is_sure = samples >= FEWEST_SAMPLES && times.matters(all / FACTORS[0]);
        let Some(first) = units.first().filter(|_| is_sure) else { return Ok(vec![]) };
        let seconds: f64 = code.unoptimised.iter().map(|it| it.seconds).sum();
        let (file, at) = (unit(&first.build), place(&first.place));
        let mut text = match (first.build.level(), &first.build.flags) {
            (Some(level), _) => format!("{file} was compiled with {level}."),
            (None, Some(_)) => format!("{file} was compiled with no -O flag, which means -O0."),
            (None, None) => format!(
                "The hot code of {file} keeps every variable in memory, as it does with -O0 or no -O flag."
            ),
        };
        text += &format!(" Its heaviest place is {at}.{}", line_hint(&first.place, &first.build));
        if all < 0.8 * seconds {
            let rest = times.of_run(seconds - all);
            text +=
                &format!(" Divisions, waits for memory and delays take {rest}, and would stay.");
        }
        let title = format!("Code built without optimisation takes {}", times.of_run(seconds));
        let advice = format!(
            "Compile {} with -O2, or {}; with CMake, set CMAKE_BUILD_TYPE=RelWithDebInfo.",
            names(&units),
            hot_code::missing_flags(&first.build, code, &[])
        );
        let places = Vec::from_iter(units.iter().map(|it| &it.place));
        let mut finding = hot_code::finding(&times, all, FACTORS, [title, text, advice]);
        // It is worth mending also where that code is serial, or keeps others waiting.
        finding.is_no_symptom = true;
        let entries = hot_code::entries(&times, &places);
        Ok(vec![finding.command(&evidence.commands.profile).explains(entries.positions())])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hot_code::planted::with_loop;
    use crate::planted::*;

    fn with(seconds: f64, lasting: f64, flags: Option<&[&str]>) -> Evidence {
        with_loop(seconds, |code| {
            let (hot, mut unit) = (code.loops.remove(0), Unit::default());
            (unit.place, unit.build, unit.samples) = (hot.place, hot.build, hot.samples);
            unit.build.flags = flags.map(|all| all.iter().map(|it| it.to_string()).collect());
            (unit.seconds, unit.lasting_seconds) = (seconds, lasting);
            code.unoptimised.push(unit);
        })
    }

    #[test]
    fn it_says_only_what_is_known_of_the_flags() {
        for (flags, part) in [
            (Some(&["-O2", "-O0"][..]), "grid.c was compiled with -O0."),
            (Some(&[]), "with no -O flag"),
            (None, "keeps every variable in memory"),
        ] {
            let (share, words) = only(plugin, &with(80.0, 0.0, flags));
            assert!(
                share == 72.0 && words.contains(part) && words.contains("40% to 72%"),
                "{words}"
            );
        }
    }

    #[test]
    fn time_that_would_stay_is_no_gain() {
        assert_eq!(only(plugin, &with(80.0, 40.0, None)).0, 36.0);
        assert_eq!(findings(plugin, &with(80.0, 70.0, None)), []);
        assert_eq!(findings(plugin, &with(15.0, 0.0, None)), []);
    }
}
