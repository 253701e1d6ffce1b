use super::harness::{Harness, require};
use crate::{Error, Exit, Pass, PassSummary, Progress, Result};

/// Every question carries all earlier passes, so more would take long.
const MOST_QUESTIONS: usize = 300;

pub(super) fn run(harness: &mut Harness) {
    let summary = |exit, seconds: fn(usize) -> f64| {
        move |pass: &Pass, number| PassSummary {
            pass: pass.clone(),
            exit,
            wall_seconds: seconds(number),
            ..PassSummary::default()
        }
    };
    let steady = summary(Some(Exit::Code(0)), |_| 1.0);
    if harness
        .step("its strategy comes to an end", |harness| follow(harness, false, steady))
        .is_none()
    {
        return;
    }
    let erratic = summary(Some(Exit::Code(0)), |number| 1.0 + (number * 7 % 10) as f64);
    harness.step("its strategy ends although the times vary", |harness| {
        follow(harness, false, erratic)
    });
    let crashing = summary(Some(Exit::Signal(11)), |_| 0.001);
    harness.step("its strategy ends although the program crashes", |harness| {
        follow(harness, false, crashing)
    });
    let unmeasured = summary(Some(Exit::Code(0)), |_| 0.0);
    harness.step("its strategy copes with a dry run", |harness| follow(harness, true, unmeasured));
}

fn follow(
    harness: &Harness,
    dry_run: bool,
    run: impl Fn(&Pass, usize) -> PassSummary,
) -> Result<()> {
    let mut strategy = harness.connect();
    let (command, options) = (vec!["/bin/true".into()], harness.options.clone());
    let mut progress =
        Progress { command, program: "/bin/true".into(), options, dry_run, ..Progress::default() };
    let mut main_pass = 1;
    for _ in 0..MOST_QUESTIONS {
        let next = strategy.next(progress.clone())?;
        main_pass = next.main_pass.unwrap_or(main_pass);
        for pass in next.passes() {
            require(
                pass.processes > 0 && pass.threads != Some(0) && pass.interval >= 0.01,
                || "a pass needs a process, a thread, and an interval of at least 0.01 s".into(),
            )?;
            progress.passes.push(run(pass, progress.passes.len()));
        }
        if next.pass.is_none() {
            require(!progress.passes.is_empty(), || "it asks for no pass".into())?;
            return require((1..=progress.passes.len()).contains(&main_pass), || {
                format!("its main pass, {main_pass}, did not run; passes count from 1")
            });
        }
    }
    // perfrig cuts a dry run short by itself.
    let endless =
        || Error::failed(format!("it goes on after {MOST_QUESTIONS} answers; give it a limit"));
    if dry_run { Ok(()) } else { Err(endless()) }
}
