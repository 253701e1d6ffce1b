use perfrig_access::protocol::Counter::*;
use perfrig_access::protocol::Domain::*;
use perfrig_access::protocol::{KERNEL, USER};

use crate::simulated_registers::*;
use crate::*;

#[test]
fn counters_count_their_modes_and_only_while_started() {
    let mut node = Node::new(SAPPHIRE_RAPIDS, OPEN_TO_ALL);
    let specs = [
        (1, General(7), USER | 0x04c7),
        (1, General(0), KERNEL | 0xc0),
        (1, Fixed(0), USER | KERNEL),
        (1, Fixed(2), USER),
        (1, Fixed(3), KERNEL),
        (1, Aperf, 0),
        (1, Mperf, 0),
        (2, Fixed(0), USER),
    ];
    node.start(1, false, &specs);
    node.machine.run(1, 1000);
    assert_eq!(node.stop(1), [4000, 200, 2200, 500, 600, 1100, 550, 0].map(Ok));
    node.machine.run(1, 77_000);
    node.wait(100_000);
    node.ask(1, Request::Start);
    node.machine.run(1, 1000);
    assert_eq!(node.ask(1, Request::Read(vec![0, 5])), [8000, 2200].map(Ok));
}

#[test]
fn each_domain_of_energy_has_its_models_unit() {
    for (chip, domains, joules) in [
        (CASCADE_LAKE, [Package, Memory], [8, 4]),
        (SAPPHIRE_RAPIDS, [Memory, Platform], [4, 16]),
        (ZEN3, [Package, OneCore], [8, 2]),
    ] {
        let mut node = Node::new(chip, OPEN_TO_ALL);
        node.start(1, false, &domains.map(|domain| (5, Energy(domain), 0)));
        node.machine.burn(4, 8);
        assert_eq!(node.stop(1), joules.map(|joules| Ok(joules * 1_000_000)));
    }
}

#[test]
fn a_day_at_the_highest_rates_loses_no_wrap() {
    const CYCLES: u64 = 5 * 5_000_000_000;
    let mut node = Node::new(CASCADE_LAKE, OPEN_TO_ALL);
    let specs = [(0, General(0), USER | 0x40c7), (0, Energy(Memory), 0), (0, UncoreClock, 0)];
    node.start(1, false, &specs);
    let polls = 86_400 / 5;
    for _ in 0..polls {
        node.machine.run(0, CYCLES);
        node.machine.burn(0, 10_000);
        node.wait(5000);
        node.allocator.poll(1, &node.cpuset, node.now);
    }
    let expected = [64 * CYCLES, 5000 * 1_000_000, 10_000 * 1_000_000].map(|step| step * polls);
    assert!(expected[0] >> 48 > 90);
    assert_eq!(node.stop(1), expected.map(Ok));
}

#[test]
fn a_count_that_may_be_wrong_is_absent() {
    let specs = [(0, General(0), USER | 0x3c), (0, Energy(Package), 0), (0, Aperf, 0)];
    let after = |mishap: &dyn Fn(&mut Node)| {
        let mut node = Node::new(CASCADE_LAKE, OPEN_TO_ALL);
        node.start(1, false, &specs);
        node.machine.run(0, 1000);
        node.machine.burn(0, 1);
        node.allocator.poll(1, &node.cpuset, node.now);
        mishap(&mut node);
        (node.stop(1), node.machine.get(0, 0x186))
    };
    let only_the_first = |fault| vec![Err(fault), Ok(1_000_000), Ok(1100)];
    let wrapped = Err(Fault::MayHaveWrapped);
    assert_eq!(after(&|node| node.wait(61_000)), (vec![wrapped, wrapped, Ok(1100)], 0));
    let eio = |node: &mut Node| _ = node.machine.state().failing.insert((0, 0xc1));
    assert_eq!(after(&eio), (only_the_first(Fault::Unreadable), 0));
    for address in [0xc1, 0x38f] {
        assert_eq!(
            after(&|node| node.machine.set(0, address, 0)),
            (only_the_first(Fault::Disturbed), 0)
        );
    }
    // The counter is the kernel's now, and stays so.
    let by_perf = |node: &mut Node| node.machine.set(0, 0x186, 0x53_00c4);
    assert_eq!(after(&by_perf), (only_the_first(Fault::Disturbed), 0x53_00c4));
}

#[test]
fn registers_that_do_not_count_give_no_zeros() {
    let mut node = Node::new(CASCADE_LAKE, OPEN_TO_ALL);
    node.start(1, false, &[(0, Energy(AllCores), 0), (0, UncoreClock, 0), (0, General(4), USER)]);
    node.wait(1000);
    assert_eq!(node.stop(1), [Fault::Dead, Fault::Dead, Fault::NoSuchCounter].map(Err));

    let mut node = Node::new(ZEN4, OPEN_TO_ALL);
    node.machine.set(0, 0xc001_0015, 0);
    assert_eq!(
        node.start(1, true, &[(0, Fixed(0), 0), (1, Fixed(0), 0)]),
        [Err(Fault::Dead), Ok(0)]
    );
    assert_eq!(node.machine.state().writes, []);

    let mut node = Node::new(Chip { model: 250, ..CASCADE_LAKE }, OPEN_TO_ALL);
    assert_eq!(node.start(1, true, &[(0, Aperf, 0)]), [Err(Fault::UnknownModel)]);
    assert!(node.machine.state().reads.is_empty());
}

#[test]
fn a_counter_that_is_half_taken_is_given_back() {
    let mut node = Node::new(CASCADE_LAKE, OPEN_TO_ALL);
    let at_first = node.machine.controls();
    node.machine.state().failing.insert((0, 0x38f));
    assert_eq!(node.start(1, false, &[(0, Fixed(0), USER)]), [Err(Fault::Unreadable)]);
    assert_eq!(node.machine.controls(), at_first);
    assert_eq!(node.machine.state().writes.len(), 2);
    node.machine.state().failing.clear();
    assert_eq!(node.start(2, false, &[(0, Fixed(0), USER)]), [Ok(0)]);
}
