//! Clients that die, stall or talk nonsense, and a daemon that stops.

use std::os::fd::OwnedFd;

use perfrig_access::Client;
use perfrig_access::protocol::{
    Counter, CounterSpec, Domain, MOST_BYTES, MOST_COUNTERS, Request, USER,
};
use rustix::net::{self, AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};

use super::simulated_registers::*;
use super::*;

fn open(counter: Counter, select: u64) -> Request {
    Request::Open { force: false, specs: vec![CounterSpec { cpu: 0, counter, select }] }
}

fn raw_client(node: &Node) -> OwnedFd {
    let socket =
        net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)
            .unwrap();
    net::connect(&socket, &SocketAddrUnix::new(node.sandbox.path(SOCKET)).unwrap()).unwrap();
    socket
}

#[test]
fn registers_are_restored_when_a_client_is_killed_or_the_daemon_stops() {
    let mut node = Node::new(CASCADE_LAKE);
    let at_first = node.machine.controls();
    let mut held = node.hold("counters -o out.json -M 1 -g FLOPS_DP");
    assert_ne!(node.machine.controls(), at_first);
    held.0.kill().unwrap();
    wait_until("the daemon has noticed", || node.log().contains("released"));
    assert_eq!(node.machine.controls(), at_first);
    held.0.wait().unwrap();

    let held = node.hold("counters -o out.json -M 1 -g CLOCK");
    node.stop_daemon();
    assert_eq!(node.machine.controls(), at_first);
    held.finish();
    assert_has(&row(&node.sandbox.read_json("out.json"), "INSTR_RETIRED_ANY")[0], "has stopped");
}

#[test]
fn the_daemon_polls_for_a_client_that_sleeps() {
    let node = Node::with(CASCADE_LAKE, |site| site.poll_every = Duration::from_millis(5));
    let mut client = Client::connect(&node.sandbox.path(SOCKET)).unwrap();
    client.ask(&open(Counter::Energy(Domain::Package), 0)).unwrap();
    client.ask(&Request::Start).unwrap();
    // The register wraps at 262144 J.
    for _ in 0..5 {
        node.machine.burn(0, 200_000);
        node.machine.state().reads.clear();
        wait_until("the daemon polls", || node.machine.state().reads.contains_key(&(0, 0x611)));
    }
    assert_eq!(client.ask(&Request::Stop).unwrap().each[0].unwrap().count, 1_000_000_000_000);
}

#[test]
fn bad_and_stalled_clients_hold_up_nobody() {
    let node = Node::new(CASCADE_LAKE);
    let at_first = node.machine.controls();
    let send =
        |socket: &OwnedFd, bytes: &[u8]| net::send(socket, bytes, SendFlags::NOSIGNAL).is_ok();
    let _silent = raw_client(&node);
    let deaf = raw_client(&node);
    send(&deaf, &open(Counter::Fixed(0), USER).encode());
    while send(&deaf, &Request::Start.encode()) {}
    for (message, why) in [
        (vec![1; MOST_BYTES + 1], "its request is too long"),
        (b"GET / HTTP/1.0".to_vec(), "its request is malformed"),
        (Request::Start.encode(), "its request is out of order"),
    ] {
        let socket = raw_client(&node);
        assert!(send(&socket, &message));
        wait_until(why, || node.log().contains(why));
    }
    assert_has(&node.log(), "released, since it does not read its answers");
    assert_eq!(node.machine.controls(), at_first);

    let mut client = Client::connect(&node.sandbox.path(SOCKET)).unwrap();
    let specs = (0..MOST_COUNTERS as u32).map(|cpu| CounterSpec {
        cpu,
        counter: Counter::Aperf,
        select: 0,
    });
    let totals = client.ask(&Request::Open { force: false, specs: specs.collect() }).unwrap();
    assert_eq!(totals.each.iter().flatten().count(), 8);
}

#[test]
fn clients_and_the_log_of_refusals_are_bounded() {
    for (all, own) in [(2, 9), (9, 2)] {
        let node = Node::with(CASCADE_LAKE, |Site { admission, .. }| {
            (admission.most_clients, admission.most_for_one_user) = (all, own);
        });
        let connect = || Client::connect(&node.sandbox.path(SOCKET));
        let clients = [connect().unwrap(), connect().unwrap()];
        (0..200).for_each(|_| assert_has(&connect().err().unwrap().reason, "too many clients"));
        assert!((20..100).contains(&node.log().lines().count()));
        drop(clients);
        wait_until("there is room", || connect().is_ok());
    }
}
