use std::time::Duration;

use super::conformance::{Bench, Subject, accept_unavailable, require};
use crate::wire::Setup;
use crate::{Count, Error, Exit, Group, Result, Usage};

pub(super) fn run(bench: &mut Bench, groups: &[Group]) {
    let opens = bench.step("its backend opens", |bench| {
        let setup = bench.setup(false)?;
        let mut backend = bench.connect();
        backend.open_backend(setup)?;
        let serves = !groups.is_empty() || !backend.hardware().is_err_and(|it| it.is_unsupported());
        require(serves, || "it declares no group, and names no hardware".into())
    });
    for group in groups.iter().filter(|_| opens.is_some()) {
        bench.step(&format!("its backend counts group {}", group.name), |bench| {
            let setup = bench.setup(false)?;
            one_pass(bench, setup, group)
        });
    }
    bench.step("its backend copes with a machine that lacks its files", |bench| {
        let setup = bench.setup(true)?;
        accept_unavailable(match groups.first() {
            Some(group) => one_pass(bench, setup, group),
            None => bench.connect().open_backend(setup).map(drop),
        })
    });
}

fn one_pass(bench: &Bench, setup: Setup, group: &Group) -> Result<()> {
    let mut backend = bench.connect();
    backend.open_backend(setup)?;
    let mut subject = Subject::hold()?;
    backend.start(group.clone(), subject.program())?;
    subject.release();
    std::thread::sleep(Duration::from_millis(50));
    let earlier = backend.read()?;
    std::thread::sleep(Duration::from_millis(10));
    drop(subject);
    let last = backend.read()?;
    backend.finish(Exit::Code(0), Usage::default())?;
    let explained = !backend.remarks.unavailable.is_empty();
    for event in group.events.iter().filter(|_| !explained) {
        let name = &event.name;
        require(last.iter().any(|count| count.event == *name), || {
            format!("it gives no count for {name}; Count::absent says why there is none")
        })?;
    }
    last.iter().try_for_each(|count| check_count(count, group, &earlier))
}

fn check_count(count: &Count, group: &Group, earlier: &[Count]) -> Result<()> {
    let name = &count.event;
    let event = group.events.iter().find(|event| event.name == *name);
    let event = event.ok_or_else(|| Error::failed(format!("{name} is not in the group")))?;
    require(count.raw.is_some() || count.caveat.as_ref().is_some_and(|it| !it.is_empty()), || {
        format!("{name} is absent without a reason")
    })?;
    require(count.coverage.is_none_or(|share| share > 0.0 && share <= 1.0), || {
        format!("the coverage of {name} is not a share of the time")
    })?;
    let before = earlier.iter().find(|it| it.event == *name && it.instance == count.instance);
    let fell = before.and_then(|it| it.raw).zip(count.raw).is_some_and(|(then, now)| now < then);
    require(event.gauge || !fell, || format!("{name} fell; read gives the count since the start"))
}
