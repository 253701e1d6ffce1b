use perfrig_access::protocol::Counter::*;
use perfrig_access::protocol::Domain::*;
use perfrig_access::protocol::USER;

use crate::simulated_registers::*;
use crate::*;

#[test]
fn a_counter_has_one_owner_even_with_force() {
    let mut node = Node::new(CASCADE_LAKE, OPEN_TO_ALL);
    let at_first = node.machine.controls();
    node.start(1, false, &[(0, Fixed(0), USER), (0, UncoreClock, 0), (0, Aperf, 0)]);
    let second = [(0, Fixed(0), USER), (3, UncoreClock, 0), (0, Aperf, 0), (0, Fixed(1), USER)];
    assert_eq!(node.start(2, true, &second), [Err(Fault::Owned), Err(Fault::Owned), Ok(0), Ok(0)]);
    // They share two control registers, and end in the order of their start.
    node.allocator.leave(1);
    node.machine.run(0, 1000);
    assert_eq!(node.ask(2, Request::Read(vec![3])), [Ok(1000)]);
    assert_eq!(node.start(3, false, &second[..2]), [Ok(0), Ok(0)]);
    drop(node.allocator);
    assert_eq!(node.machine.controls(), at_first);
}

#[test]
fn the_watchdogs_counter_is_taken_only_by_force_and_goes_on_afterwards() {
    for (force, allows_force) in [(false, true), (true, false), (true, true)] {
        let mut node = Node::new(CASCADE_LAKE, Policy { allows_force, ..OPEN_TO_ALL });
        node.machine.set(0, 0x38d, 0xb0);
        node.machine.set(0, 0x38f, 0x7_0000_000f);
        let (at_first, count) = (node.machine.controls(), node.machine.get(0, 0x30a));
        let started = node.start(1, force, &[(0, Fixed(1), USER), (0, Fixed(0), USER)]);
        if force && allows_force {
            assert_eq!(node.machine.get(0, 0x38d), 0x22);
            node.machine.run(0, 1000);
            assert_eq!(node.stop(1), [Ok(1000), Ok(2000)]);
        } else {
            assert_eq!(
                (started, node.machine.get(0, 0x38d)),
                (vec![Err(Fault::Busy), Ok(0)], 0xb2)
            );
            node.stop(1);
        }
        assert_eq!((node.machine.controls(), node.machine.get(0, 0x30a)), (at_first, count));
    }
}

#[test]
fn a_client_reaches_its_cpuset_and_what_the_policy_shares() {
    let specs =
        [(0, Energy(Package), 0), (4, Energy(Package), 0), (4, Energy(OneCore), 0), (6, Aperf, 0)];
    let [nobody, partly] = [Fault::NoSharedAccess, Fault::NotWholeSocket].map(Err);
    for (shared, expected) in [
        (SharedAccess::Nobody, [nobody; 3]),
        (SharedAccess::Whole, [Ok(0), partly, Ok(0)]),
        (SharedAccess::Any, [Ok(0); 3]),
    ] {
        let mut node = Node::new(ZEN4, Policy { shared, ..OPEN_TO_ALL });
        node.cpuset = (0..6).collect();
        assert_eq!(
            node.start(1, true, &specs),
            [&expected[..], &[Err(Fault::OutsideCpuset)]].concat()
        );
    }
}

#[test]
fn a_cpu_that_leaves_the_cpuset_is_restored() {
    let mut node = Node::new(ZEN4, OPEN_TO_ALL);
    node.start(1, false, &[(0, General(0), USER | 0x76), (1, General(0), USER | 0x76)]);
    node.allocator.poll(1, &[0].into(), node.now);
    assert_eq!([0, 1].map(|cpu| node.machine.get(cpu, 0xc001_0200)), [0x41_0076, 0]);
    assert_eq!(node.stop(1), [Ok(0), Err(Fault::OutsideCpuset)]);
}

#[test]
fn many_clients_get_no_more_energy_readings_than_one() {
    let energy_interval = Duration::from_millis(50);
    let mut node = Node::new(CASCADE_LAKE, Policy { energy_interval, ..OPEN_TO_ALL });
    (0..4).for_each(|cpu| _ = node.start(cpu.into(), false, &[(cpu, Energy(Package), 0)]));
    for step in 1..=1010 {
        node.machine.burn(0, 1);
        node.wait(1);
        let totals =
            node.allocator.answer(step % 4, &node.cpuset, &Request::Read(vec![0]), node.now);
        let (total, covered) = (totals.unwrap().each[0].unwrap(), step / 50 * 50);
        assert_eq!(
            (total.count, total.time),
            (covered * 1_000_000, Duration::from_millis(covered))
        );
    }
    assert_eq!(node.machine.state().reads[&(0, 0x611)], 21);
}

#[test]
fn each_bit_of_a_setting_is_admitted_only_if_it_is_harmless() {
    for (chip, address) in [(CASCADE_LAKE, 0x186), (ZEN4, 0xc001_0200)] {
        let model = Model::of(chip);
        let admitted = |counter| {
            (0..64)
                .map(|bit| 1 << bit)
                .filter(move |select| Model::of(chip).admits(counter, *select))
        };
        assert_eq!(Some(admitted(General(0)).sum()), harmless_bits(address));
        assert_eq!(admitted(Fixed(1)).sum::<u64>(), if address == 0x186 { 3 << 16 } else { 0 });
        assert_eq!(admitted(UncoreClock).chain(admitted(Aperf)).count(), 0);
        assert!(model.admits(Aperf, 0));
    }
}
