//! The fuzz target's checks, on a fixed sample of conversations.

use perfrig_access::protocol::{MOST_COUNTERS, USER};
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::requests::serve_all;
use crate::*;

fn open() -> impl Strategy<Value = Request> {
    let counters: Vec<_> = (0..=u8::MAX).filter_map(Counter::from_code).collect();
    let counter =
        prop_oneof![select(counters), (0..2u8).prop_map(Counter::General), Just(Counter::Fixed(1))];
    let one_bit = (0..64u32).prop_map(|bit| USER | 1u64 << bit);
    let settings = prop_oneof![Just(0), Just(USER), one_bit, any::<u64>()];
    let cpu = prop_oneof![Just(0), 0..9u32];
    (any::<bool>(), btree_map((cpu, counter), settings, 0..9)).prop_map(|(force, specs)| {
        let specs =
            specs.into_iter().map(|((cpu, counter), select)| CounterSpec { cpu, counter, select });
        Request::Open { force, specs: specs.collect() }
    })
}

fn conversation(machine: u8, requests: &[(bool, Request)]) -> Vec<u8> {
    let frame = |(client, request): &(bool, Request)| {
        let message = request.encode();
        [vec![(message.len() as u8) << 1 | u8::from(*client)], message].concat()
    };
    [machine].into_iter().chain(requests.iter().flat_map(frame)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1500))]

    #[test]
    fn no_conversation_writes_outside_the_allow_list(
        machine: u8,
        opens in [open(), open()],
        later in vec((any::<bool>(), select(vec![Request::Start, Request::Stop, Request::Read(vec![0])])), 0..8),
        changes in vec(any::<(Index, u8)>(), 0..3),
    ) {
        let opens = [false, true].into_iter().zip(opens);
        let mut bytes = conversation(machine, &opens.chain(later).collect::<Vec<_>>());
        for (place, change) in changes {
            *place.get_mut(&mut bytes) ^= change;
        }
        serve_all(&bytes);
    }
}

#[test]
fn a_conversation_reaches_the_registers() {
    let specs = vec![CounterSpec { cpu: 0, counter: Counter::Fixed(1), select: USER }];
    let requests = [(true, Request::Open { force: true, specs }), (true, Request::Start)];
    assert_eq!(serve_all(&conversation(0, &requests)), 4);
}

#[test]
fn a_request_is_bounded_and_names_nothing_twice() {
    let open = |cpus: &mut dyn Iterator<Item = u32>| {
        let specs =
            cpus.map(|cpu| CounterSpec { cpu, counter: Counter::Aperf, select: 0 }).collect();
        Request::decode(&Request::Open { force: false, specs }.encode()).is_some()
    };
    let most = MOST_COUNTERS as u32;
    assert!(open(&mut (0..most)) && !open(&mut (0..=most)) && !open(&mut [1, 1].into_iter()));
    assert_eq!(Request::decode(&Request::Read(vec![1, 1]).encode()), None);
}
