use std::time::Duration;

use super::conformance::{Bench, Subject, accept_unavailable, require};
use crate::profile::Profile;
use crate::wire::Setup;
use crate::{Exit, PassContext, Result, Usage};

const POLLS: usize = 10;
const INTERVAL: Duration = Duration::from_millis(20);

pub(super) fn run(bench: &mut Bench) {
    bench.step("its profiler measures a program", |bench| {
        let setup = bench.setup(false)?;
        one_pass(bench, setup)
    });
    bench.step("its profiler copes with a machine that lacks its files", |bench| {
        let setup = bench.setup(true)?;
        accept_unavailable(one_pass(bench, setup))
    });
}

fn one_pass(bench: &mut Bench, mut setup: Setup) -> Result<()> {
    let directory = bench.scratch()?.into();
    let mut context = PassContext { number: 1, scratch: directory, ..PassContext::default() };
    (context.directory, context.pass.stack_rate) = (context.scratch.clone(), Some(1000));
    context = bench.connect().before_pass(context)?;
    setup.profiling.pass = context.pass.clone();

    let mut profiler = bench.connect();
    if let Some(opened) = profiler.open_profiler(setup)? {
        let mut subject = Subject::hold()?;
        profiler.attach(subject.program())?;
        subject.release();
        for _ in 0..POLLS {
            std::thread::sleep(INTERVAL);
            opened.poll_every.map_or(Ok(()), |_| profiler.poll(0.0))?;
        }
        check_metrics(&profiler.profile()?)?;
        drop(subject);
        profiler.stop()?;
        check_metrics(&profiler.finish_profiler(Exit::Code(0), Usage::default())?.1)?;
    }
    context.exit = Some(Exit::Code(0));
    bench.connect().after_pass(context).map(drop)
}

fn check_metrics(profile: &Profile) -> Result<()> {
    for (number, metric) in profile.metrics.iter() {
        let name = &metric.name;
        require(!name.is_empty() && !metric.title.is_empty(), || {
            "a metric lacks a name or a title".into()
        })?;
        require(profile.metric_named(name) == Some(number), || {
            format!("it has two metrics named {name}")
        })?;
        let is_whole =
            profile.costs(number).all(|cost| cost.value >= 0.0 && cost.value.fract() == 0.0);
        require(is_whole || !metric.integer, || {
            format!("the count {name} is negative or has a fraction; use Metric::amount")
        })?;
    }
    Ok(())
}
