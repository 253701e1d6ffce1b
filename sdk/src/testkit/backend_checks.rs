use std::time::Duration;

use super::harness::{Harness, HeldProgram, accept_unavailable, require};
use crate::wire::Setup;
use crate::{Count, Error, Exit, Group, Result, Usage};

pub(super) fn run(harness: &mut Harness, groups: &[Group]) {
    let opens = harness.step("its backend opens", |harness| {
        let setup = harness.setup(false)?;
        let mut backend = harness.connect();
        backend.open_backend(setup)?;
        let serves =
            !groups.is_empty() || !backend.hardware().is_err_and(|error| error.is_unsupported());
        require(serves, || "it declares no group, and names no hardware".into())
    });
    for group in groups.iter().filter(|_| opens.is_some()) {
        harness.step(&format!("its backend counts group {}", group.name), |harness| {
            let setup = harness.setup(false)?;
            one_pass(harness, setup, group)
        });
    }
    harness.step("its backend copes with a machine that lacks its files", |harness| {
        let setup = harness.setup(true)?;
        accept_unavailable(match groups.first() {
            Some(group) => one_pass(harness, setup, group),
            None => harness.connect().open_backend(setup).map(drop),
        })
    });
}

fn one_pass(harness: &Harness, setup: Setup, group: &Group) -> Result<()> {
    let mut backend = harness.connect();
    backend.open_backend(setup)?;
    let mut held = HeldProgram::hold()?;
    backend.start(group.clone(), held.program())?;
    held.release();
    std::thread::sleep(Duration::from_millis(50));
    let earlier = backend.read()?;
    std::thread::sleep(Duration::from_millis(10));
    drop(held);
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
    require(
        count.raw.is_some() || count.caveat.as_ref().is_some_and(|caveat| !caveat.is_empty()),
        || format!("{name} is absent without a reason"),
    )?;
    require(count.coverage.is_none_or(|share| share > 0.0 && share <= 1.0), || {
        format!("the coverage of {name} is not a share of the time")
    })?;
    let before =
        earlier.iter().find(|before| before.event == *name && before.instance == count.instance);
    let fell =
        before.and_then(|before| before.raw).zip(count.raw).is_some_and(|(then, now)| now < then);
    require(event.gauge || !fell, || format!("{name} fell; read gives the count since the start"))
}
