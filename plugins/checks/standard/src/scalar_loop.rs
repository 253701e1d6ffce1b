//! Hot floating-point loops that are scalar, although they could use vectors.

use std::collections::{BTreeMap, BTreeSet};

use perfrig_sdk::Options;
use perfrig_sdk::account::{HotCode, Loop, Need};
use perfrig_sdk::check::{Check, Evidence, Judgement, Limit};
use perfrig_settings::format::percent;

use crate::hot_code::{self, FEWEST_SAMPLES, line_hint, may_reorder, unit};
use crate::words::place;

export_check!(ScalarLoop, "scalar_loop", "Scalar loops that could use vectors");

/// What vectors give a loop whose data comes from a far cache.
const LEAST_FACTOR: f64 = 1.5;
const MOST_OTHERS: usize = 2;

fn is_fortran(hot: &Loop) -> bool {
    let extension = hot.build.source.rsplit('.').next().unwrap_or_default();
    extension.starts_with(['f', 'F'])
}

fn advice(code: &HotCode, loops: &[&Loop]) -> String {
    let needs = |need| loops.iter().any(|it| it.needs.contains(&need));
    let pragma = if is_fortran(loops[0]) { "!$omp simd" } else { "#pragma omp simd" };
    let others: &[_] = if needs(Need::NoErrno) { &["-fno-math-errno"] } else { &[] };
    let mut builds = BTreeMap::<_, BTreeSet<_>>::new();
    for Loop { build, .. } in loops {
        if let Some(how) = hot_code::how_to_build(build, code, others) {
            builds.entry(how).or_default().insert(unit(build));
        }
    }
    let still = if builds.is_empty() { "If" } else { "If it stays scalar although" };
    let sentence = |(how, files)| format!("Build {} {how}.", Vec::from_iter(files).join(", "));
    let mut advice = Vec::from_iter(builds.into_iter().map(sentence));
    if needs(Need::LocalSum) {
        advice.push("Keep the sum in a local variable, and store it after the loop.".into());
    }
    let has_simd = |it: &&Loop| it.build.has("-fopenmp") || it.build.has("-fopenmp-simd");
    let flag = if loops.iter().all(has_simd) { "" } else { " and add -fopenmp-simd" };
    let is_held = |it: &&Loop| it.needs.contains(&Need::Reordering) && !may_reorder(&it.build);
    advice.push(match loops.iter().any(is_held) {
        true => format!(
            "The compiler may not reorder a sum or a maximum by itself: put '{pragma} \
             reduction(+:NAME)' or the like before the loop{flag}, or add -ffast-math. Either may \
             change the rounding."
        ),
        false if needs(Need::Reordering) => format!(
            "If it stays scalar, put '{pragma} reduction(+:NAME)' or the like before it{flag}."
        ),
        false => format!("{still} its iterations are independent, put '{pragma}' before it{flag}."),
    });
    advice.join(" ")
}

struct ScalarLoop;

impl Check for ScalarLoop {
    const ORDER: u32 = 96;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let (times, code) = hot_code::read(evidence)?;
        let loops = Vec::from_iter(code.loops.iter().filter(|it| it.could_use_vectors()));
        let seconds: f64 = loops.iter().map(|it| it.seconds).sum();
        let is_sure = |first: &&&Loop| {
            first.samples >= FEWEST_SAMPLES && times.matters(seconds * (1.0 - 1.0 / LEAST_FACTOR))
        };
        let Some(first) = loops.first().filter(is_sure) else { return Ok(vec![]) };
        let bits = first.float_bits.unwrap_or(64).max(1);
        let lanes = (code.cpu_vector_bits / bits).max(2);
        let mut text = format!(
            "The loop in {} takes {}. It computes one {bits}-bit number at a time, and this CPU's \
             {}-bit vectors hold {lanes}.",
            place(&first.place),
            times.of_run(first.seconds),
            code.cpu_vector_bits,
        );
        first.build.level().inspect(|level| text += &format!(" It was built with {level}."));
        let others = loops[1..].iter().take(MOST_OTHERS).filter(|it| it.seconds > 0.1 * seconds);
        let others =
            Vec::from_iter(others.map(|it| {
                format!("{} with {}", place(&it.place), percent(it.seconds / times.wall))
            }));
        if !others.is_empty() {
            text += &format!(" Then comes {}.", others.join(", and "));
        }
        text += &line_hint(&first.place, &first.build);
        let title = match loops.len() {
            1 => format!("A loop that is not vectorised takes {}", times.of_run(seconds)),
            _ => format!("Loops that are not vectorised take {}", times.of_run(seconds)),
        };
        let words = [title, text, advice(code, &loops[..=others.len()])];
        let finding = hot_code::finding(&times, seconds, [LEAST_FACTOR, lanes.into()], words);
        let entries = hot_code::entries(&times, &Vec::from_iter(loops.iter().map(|it| &it.place)));
        let command = evidence.commands.on_input("profile loops");
        Ok(vec![finding.command(command).explains(entries.positions())])
    }
}

#[cfg(test)]
mod tests {
    use perfrig_sdk::account::Obstacle;

    use super::*;
    use crate::hot_code::planted::with_loop;
    use crate::planted::*;

    #[test]
    fn the_gain_follows_the_width_and_the_advice_the_need() {
        let (share, words) = only(plugin, &with_loop(80.0, |_| {}));
        assert!(share == 60.0 && words.contains("grid.c with -O3 -march=native, if"), "{words}");
        assert!(!words.contains("reduction"), "{words}");
        let (share, words) = only(
            plugin,
            &with_loop(80.0, |code| {
                (code.loops[0].float_bits, code.loops[0].needs) =
                    (Some(32), [Need::Reordering].into());
                code.loops[0].build.source = "grid.F90".into();
            }),
        );
        assert!(share == 70.0 && words.contains("'!$omp simd reduction"), "{words}");
    }

    #[test]
    fn it_asks_for_no_flag_that_the_build_has() {
        for (flags, wanted, unwanted) in [
            ("-march=znver3 -O3", "reduction(+:NAME)", "Build"),
            ("-march=x86-64 -O3", "grid.c with -march=native.", "with -O3 -"),
            ("-march=x86-64-v3 -O2", "grid.c with -O3.", "native"),
            ("-mcpu=neoverse-v1 -O3 -fno-tree-vectorize", "grid.c without -fno-tree", "native"),
            ("-O2 -ffast-math", "grid.c with -O3 -march=native.", "-ffast-math"),
            ("-O3 -fopenmp", "before the loop, or add", "-fopenmp"),
        ] {
            let evidence = with_loop(80.0, |code| {
                code.loops[0].needs = [Need::Reordering].into();
                code.loops[0].build.flags = Some(flags.split(' ').map(String::from).collect());
            });
            let words = only(plugin, &evidence).1;
            assert!(words.contains(wanted) && !words.contains(unwanted), "{words}");
        }
    }

    #[test]
    fn a_loop_that_cannot_gain_is_left_alone() {
        let changes: [fn(&mut Loop); 5] = [
            |it| it.vector_bits = Some(128),
            |it| it.float_bits = None,
            |it| it.obstacle = Some(Obstacle::Memory),
            |it| it.samples = 10,
            |it| it.seconds = 20.0,
        ];
        for change in changes {
            assert_eq!(findings(plugin, &with_loop(80.0, |code| change(&mut code.loops[0]))), []);
        }
    }
}
