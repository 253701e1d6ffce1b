//! What must hold of the access daemon's parser and allocator, whatever two clients send.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use perfrig_access::protocol::Request;
use perfrig_access::{Allocator, Model, Policy, SharedAccess};

use crate::simulated_registers::*;

/// The first byte chooses the machine. Then each message follows a byte with its length in the
/// upper seven bits and its client in the lowest. Gives the number of writes.
pub fn serve_all(bytes: &[u8]) -> usize {
    let Some((choice, mut rest)) = bytes.split_first() else { return 0 };
    let machine =
        Simulation::new([CASCADE_LAKE, SAPPHIRE_RAPIDS, ZEN3, ZEN4][usize::from(choice % 4)]);
    // The NMI watchdog, with its interrupt.
    for (address, value) in [(0x38d, 0xb0), (0x186, 0x53_003c), (0xc001_0200, 0x53_0076)] {
        machine.state().values.entry((0, address)).and_modify(|stored| *stored = value);
    }
    let at_first = machine.state().values.clone();
    let shared = [SharedAccess::Whole, SharedAccess::Nobody][usize::from(choice >> 2 & 1)];
    let policy = Policy { shared, energy_interval: Duration::from_millis(50), allows_force: true };
    let mut allocator =
        Allocator::new(Model::of(machine.chip), machine.clone(), topology(), policy);
    let cpusets: [BTreeSet<u32>; 2] = [(0..4).collect(), [0, 1, 4].into()];

    let mut now = Instant::now();
    while let [head, tail @ ..] = rest {
        let (message, client);
        ((message, rest), client) = (tail.split_at(tail.len().min((head >> 1).into())), head & 1);
        let (cpuset, request) = (&cpusets[usize::from(client)], Request::decode(message));
        now += Duration::from_millis(20);
        machine.state().reads.clear();
        assert!(
            request.as_ref().is_none_or(|decoded| decoded.encode() == message),
            "a request has one form"
        );
        if request
            .and_then(|decoded| allocator.answer(client.into(), cpuset, &decoded, now))
            .is_none()
        {
            allocator.leave(client.into());
        }
        // A write is a read too.
        for (cpu, address) in machine.state().reads.keys() {
            assert!(cpuset.contains(cpu), "CPU {cpu} is not the client's");
            let is_of_socket =
                matches!(address, 0x611 | 0x619 | 0x639 | 0x64d | 0x703 | 0x704 | 0xc001_029b);
            assert!(!is_of_socket || client == 0 && shared == SharedAccess::Whole, "{address:#x}");
        }
    }
    drop(allocator);

    let state = machine.state();
    for (place, before, after) in &state.writes {
        // No count moves here, so none is ever put back.
        let harmless = harmless_bits(place.1).expect("only control registers are written");
        let others = after & !before & !harmless;
        assert_eq!(others & !at_first[place], 0, "{after:#x} into {place:x?}");
    }
    assert!(state.values == at_first, "a register is not as it was");
    state.writes.len()
}
