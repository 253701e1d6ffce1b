//! One line, often of an inlined function, that dominates for a reason that can be mended.

use perfrig_sdk::Options;
use perfrig_sdk::account::{Bottleneck, Build, HotCode, Loop, Slowness};
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};

use crate::hot_code::{self, FEWEST_SAMPLES, line_hint, unit};
use crate::times::Times;
use crate::words::{name, place};

export_check!(HotLine, "hot_line", "One line that dominates");

/// Any program has a heaviest line.
const LEAST_SHARE: Limit = Limit::share("time in one slow line", 0.35);

/// What the line does, and the remedy.
fn words(slow: &Bottleneck, build: &Build, code: &HotCode) -> Option<(String, String)> {
    let call = Some(name(&slow.place.call)).filter(|call| !call.is_empty());
    let (what, advice) = match slow.slowness {
        Slowness::IntegerDivision => (
            "divides integers by a number that stays the same in the loop",
            "Make the divisor a constant that the compiler knows, or a power of two and use a mask; \
             else use libdivide.",
        ),
        Slowness::FloatDivision => (
            "divides by a number that stays the same in the loop",
            "Take the reciprocal before the loop and multiply by it, which changes the rounding.",
        ),
        Slowness::DivisionOrRoot => (
            "divides, or takes a square root",
            "Do that less often: keep a result or a reciprocal that is needed again, and compare \
             squares in place of roots.",
        ),
        Slowness::LoopOrder => (
            "jumps through an array in the inner loop, while the outer loop goes along its elements",
            "Swap the two loops, or the array's dimensions. If another array needs the present order, \
             work on tiles that fit the cache.",
        ),
        Slowness::MathCall => {
            let is_power = call.as_ref().is_some_and(|call| call.contains("pow"));
            let power = if is_power { "Write a small whole power as a product. " } else { "" };
            let vectors = hot_code::how_to_build(build, code, &["-ffast-math"]).map(|how| {
                format!(" Else try a build {how}, so that GCC can call vector versions.")
            });
            return Some((
                format!("calls {} for one number at a time", call.as_deref().unwrap_or("libm")),
                format!(
                    "{power}If its arguments repeat, compute each result once.{}",
                    vectors.unwrap_or_default()
                ),
            ));
        }
        _ => return None,
    };
    Some((what.into(), advice.into()))
}

fn finding(times: &Times, hot: &Loop, seconds: f64, code: &HotCode) -> Option<Finding> {
    let slow = hot.bottleneck.as_ref()?;
    let (what, mut advice) = words(slow, &hot.build, code)?;
    let subject = match (slow.place.line, slow.place.inlined_in.is_empty()) {
        (None, _) => "One operation",
        (_, true) => "One line",
        (_, false) => "One line of an inlined function",
    };
    let title = format!("{subject} takes {}", times.of_run(seconds));
    let mut text = format!("The code in {} {what}.", place(&slow.place));
    if hot.place.line.is_some() && hot.place.line != slow.place.line {
        text += &format!(" The loop is in {}.", place(&hot.place));
    }
    // `unoptimised` is silent where most of the time would stay.
    if slow.slowness == Slowness::LoopOrder
        && code.unoptimised.iter().any(|it| it.build == hot.build)
    {
        text += " It was built without optimisation, but mostly waits for memory.";
        advice += &format!(" Compile {} with -O2 as well.", unit(&hot.build));
    }
    text += &line_hint(&slow.place, &hot.build);
    let factors = match slow.slowness {
        Slowness::FloatDivision | Slowness::DivisionOrRoot => [1.5, 4.0],
        _ => [1.5, 10.0],
    };
    let finding = hot_code::finding(times, seconds, factors, [title, text, advice]);
    Some(finding.explains(hot_code::entries(times, &[&slow.place]).positions()))
}

struct HotLine;

impl Check for HotLine {
    const ORDER: u32 = 97;
    const LIMITS: &[Limit] = &[LEAST_SHARE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let (times, code) = hot_code::read(evidence)?;
        let slow = || code.loops.iter().filter_map(|hot| Some((hot, hot.bottleneck.as_ref()?)));
        // A function that is inlined in several loops is one cause.
        let key = |it: &Bottleneck| {
            (it.slowness, it.place.function.clone(), it.place.file.clone(), it.place.line)
        };
        let lines = slow().filter(|(hot, _)| hot.samples >= FEWEST_SAMPLES).map(|(hot, own)| {
            (
                hot,
                slow().filter(|(_, it)| key(it) == key(own)).map(|(_, it)| it.seconds).sum::<f64>(),
            )
        });
        let line = lines.reduce(|most, it| if it.1 > most.1 { it } else { most });
        let line = line.filter(|(_, seconds)| times.reaches(LEAST_SHARE, *seconds));
        let found = line.and_then(|(hot, seconds)| finding(&times, hot, seconds, code));
        let command = evidence.commands.on_input("profile loops");
        Ok(Vec::from_iter(found.map(|finding| finding.command(command))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hot_code::planted::with_loop;
    use crate::planted::*;

    fn with_copies(copies: usize) -> Evidence {
        with_loop(90.0, |code| {
            let (mut hot, mut slow) = (code.loops.remove(0), Bottleneck::default());
            slow.place = entry(Computing, "bucket", 5, 0.0).place;
            (slow.slowness, slow.seconds) = (Slowness::IntegerDivision, 25.0);
            slow.place.inlined_in = "sweep".into();
            (hot.seconds, hot.bottleneck) = (30.0, Some(slow));
            code.loops = vec![hot; copies];
        })
    }

    #[test]
    fn the_copies_of_an_inlined_function_add_up() {
        assert_eq!(findings(plugin, &with_copies(1)), []);
        let (share, words) = only(plugin, &with_copies(3));
        assert!(
            (67.0..=68.0).contains(&share)
                && words.contains(":5), inlined in sweep divides integers"),
            "{words}"
        );
    }

    #[test]
    fn a_call_of_libm_gets_only_the_flags_that_are_missing() {
        let words = |flags: &str| {
            let evidence = with_loop(90.0, |code| {
                let mut slow = Bottleneck::default();
                (slow.slowness, slow.seconds) = (Slowness::MathCall, 80.0);
                code.loops[0].bottleneck = Some(slow);
                code.loops[0].build.flags = Some(flags.split(' ').map(String::from).collect());
            });
            only(plugin, &evidence).1
        };
        assert!(words("-march=znver3 -O3").contains("a build with -ffast-math, so"));
        assert!(!words("-march=znver3 -Ofast").contains("a build"));
    }

    #[test]
    fn a_line_without_a_known_remedy_is_no_fault() {
        assert_eq!(findings(plugin, &with_loop(100.0, |_| {})), []);
    }
}
