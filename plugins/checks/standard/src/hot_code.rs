//! What the checks of hot loops share.

use perfrig_sdk::account::{Activity, Build, Entry, HotCode, Place};
use perfrig_sdk::check::{CannotTell, Evidence, Finding};
use perfrig_settings::format::percent;

use crate::group::Group;
use crate::times::Times;
use crate::words::name;

/// With fewer, it is chance on which instructions they fall.
pub const FEWEST_SAMPLES: u64 = 25;

pub fn read(evidence: &Evidence) -> Result<(Times<'_>, &HotCode), CannotTell> {
    let code = evidence.account()?.code.as_ref();
    let code = code.ok_or("it needs stack samples of a whole run, on x86-64 or AArch64")?;
    Ok((Times::new(evidence)?, code))
}

/// What to build again: the source file, or else the program or library.
pub fn unit(build: &Build) -> String {
    let file = build.source.rsplit('/').next().filter(|file| !file.is_empty());
    name(file.unwrap_or(&build.module))
}

/// Whether the build is known to be for a CPU with wide vectors. GCC records `native` as its name.
fn is_for_cpu(build: &Build, code: &HotCode) -> bool {
    const NARROW: [&str; 9] = [
        "x86-64",
        "x86-64-v2",
        "k8",
        "nocona",
        "core2",
        "corei7",
        "nehalem",
        "westmere",
        "generic",
    ];
    ["-march=", "-mcpu="].iter().any(|start| {
        match build.flags.iter().flatten().rev().find_map(|flag| flag.strip_prefix(start)) {
            None => false,
            Some("x86-64-v3") => code.cpu_vector_bits <= 256,
            Some(cpu) if cpu.starts_with("armv") => cpu.contains('+'),
            Some(cpu) => !NARROW.contains(&cpu),
        }
    })
}

/// Of `-O3`, the flag for this CPU and `others`: those that the build is not known to have.
pub fn missing_flags(build: &Build, code: &HotCode, others: &[&str]) -> String {
    let has = |flag: &str| match flag {
        "-O3" => matches!(build.level(), Some("-O3" | "-Ofast")),
        "-ffast-math" => may_reorder(build),
        _ if flag == code.native_flag => is_for_cpu(build, code),
        _ => build.has(flag),
    };
    let all = ["-O3", &code.native_flag].into_iter().chain(others.iter().copied());
    Vec::from_iter(all.filter(|flag| !has(flag))).join(" ")
}

pub fn may_reorder(build: &Build) -> bool {
    build.has("-ffast-math") || build.level() == Some("-Ofast")
}

/// As in `with -O3`, to follow "build it". `None` if its flags already allow vectors.
pub fn how_to_build(build: &Build, code: &HotCode, others: &[&str]) -> Option<String> {
    let with = Some(missing_flags(build, code, others)).filter(|flags| !flags.is_empty());
    let doubt = if build.flags.is_none() { ", if you have not" } else { "" };
    let with = with.map(|flags| format!("with {flags}{doubt}"));
    let without = build.flag_against_vectors().map(|flag| format!("without {flag}"));
    with.into_iter().chain(without).reduce(|with, without| format!("{with} and {without}"))
}

pub fn line_hint(at: &Place, build: &Build) -> String {
    match at.line {
        Some(_) => String::new(),
        None => format!(" To get the file and the line, build {} with -g.", name(&build.module)),
    }
}

/// The computing in the functions that hold these places.
pub fn entries<'a>(times: &Times<'a>, places: &[&Place]) -> Group<'a> {
    fn holder(at: &Place) -> &str {
        if at.inlined_in.is_empty() { &at.function } else { &at.inlined_in }
    }
    times.select(|Entry { activity, place, .. }| {
        let is_it = |at: &&Place| {
            at.program == place.program && [holder(place), &place.call].contains(&holder(at))
        };
        *activity == Activity::Computing && places.iter().any(is_it)
    })
}

/// For code that takes `seconds`, and that the advice makes between two factors faster. The
/// finding's share is the higher gain.
pub fn finding(
    times: &Times,
    seconds: f64,
    factors: [f64; 2],
    [title, text, advice]: [String; 3],
) -> Finding {
    let [least, most] = factors.map(|factor| times.share(seconds * (1.0 - 1.0 / factor)));
    let [low, high] = factors;
    let when = if times.lost_to_others() > 0.1 { " on CPUs of its own" } else { "" };
    Finding::new(most, title, text).advice(format!(
        "{advice} Such code then mostly runs {low} to {high} times faster, which would save {} to {} \
         of the run{when}.",
        percent(least),
        percent(most),
    ))
}

#[cfg(test)]
pub mod planted {
    use perfrig_sdk::account::{HotCode, Loop};
    use perfrig_sdk::check::Evidence;

    use crate::planted::*;

    /// A run of 100 s, of which `sweep` has these, all in one scalar loop.
    pub fn with_loop(seconds: f64, change: impl FnOnce(&mut HotCode)) -> Evidence {
        let sweep = entry(Computing, "sweep", 12, seconds);
        let (mut code, mut hot) = (HotCode::default(), Loop::default());
        (hot.place, hot.seconds, hot.samples) = (sweep.place.clone(), seconds, 1000);
        (hot.build.source, hot.float_bits) = ("/src/grid.c".into(), Some(64));
        (code.cpu_vector_bits, code.native_flag) = (256, "-march=native".into());
        code.loops.push(hot);
        change(&mut code);
        let mut evidence = run([sweep, entry(Computing, "rest", 40, 100.0 - seconds)]);
        evidence.account.as_mut().unwrap().code = Some(code);
        evidence
    }
}
