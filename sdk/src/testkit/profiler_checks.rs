use std::time::Duration;

use super::harness::{Harness, HeldProgram, accept_unavailable, require};
use crate::profile::Profile;
use crate::wire::Setup;
use crate::{Exit, PassContext, Result, Usage};

const POLLS: usize = 10;
const INTERVAL: Duration = Duration::from_millis(20);

pub(super) fn run(harness: &mut Harness) {
    harness.step("its profiler measures a program", |harness| {
        let setup = harness.setup(false)?;
        one_pass(harness, setup)
    });
    harness.step("its profiler copes with a machine that lacks its files", |harness| {
        let setup = harness.setup(true)?;
        accept_unavailable(one_pass(harness, setup))
    });
}

fn one_pass(harness: &mut Harness, mut setup: Setup) -> Result<()> {
    let directory = harness.scratch()?.into();
    let mut context = PassContext { number: 1, scratch: directory, ..PassContext::default() };
    (context.directory, context.pass.stack_rate) = (context.scratch.clone(), Some(1000));
    context = harness.connect().before_pass(context)?;
    setup.profiling.pass = context.pass.clone();

    let mut profiler = harness.connect();
    if let Some(opened) = profiler.open_profiler(setup)? {
        let mut held = HeldProgram::hold()?;
        profiler.attach(held.program())?;
        held.release();
        for _ in 0..POLLS {
            std::thread::sleep(INTERVAL);
            opened.poll_every.map_or(Ok(()), |_| profiler.poll(0.0))?;
        }
        check_metrics(&profiler.profile()?)?;
        drop(held);
        profiler.stop()?;
        check_metrics(&profiler.finish_profiler(Exit::Code(0), Usage::default())?.1)?;
    }
    context.exit = Some(Exit::Code(0));
    harness.connect().after_pass(context).map(drop)
}

fn check_metrics(profile: &Profile) -> Result<()> {
    for (number, metric) in profile.metrics.iter() {
        let name = &metric.name;
        require(!metric.title.is_empty(), || format!("the metric {name} lacks a title"))?;
        require(profile.metric_named(name) == Some(number), || {
            format!("it has two metrics named {name}")
        })?;
    }
    Ok(())
}
