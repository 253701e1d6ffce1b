//! Brings the sides of each message and collective together, and finds who has waited.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use super::states::State;
use crate::log::{Call, Part, Sample, kind, operation};
use crate::run::{Key, Stream};

/// A thread, as it came to a call.
#[derive(Clone)]
pub struct Arrival {
    pub stream: usize,
    pub time: u64,
    /// When it last met another rank, and what it has done since.
    pub since: u64,
    pub samples: Rc<[Sample]>,
}

pub struct Wait {
    pub state: State,
    pub nanoseconds: u64,
    pub cause: Arrival,
}

/// A call, until all its parts have found their other sides.
pub struct Open {
    pub arrival: Arrival,
    pub site: usize,
    pub end: u64,
    pub may_wait: bool,
    /// Whether it has ended no request that is followed, as one for a file is not.
    pub is_unknown: bool,
    /// How many calls it stands for, and the bytes that count as its own.
    pub weight: f64,
    pub bytes: u64,
    /// Whether some of its parts lack their other sides, and whether a receive has found its own.
    pub is_partial: Cell<bool>,
    pub has_sender: Cell<bool>,
    pub wait: RefCell<Option<Wait>>,
    /// A wait that follows the other, and that Scalasca has no name for.
    pub further: Cell<Option<(State, Arrival)>>,
}

/// One rank's part.
struct Side {
    call: Rc<Open>,
    part: Part,
}

#[derive(Default)]
struct Message {
    send: Option<Rc<Open>>,
    send_end: Option<Rc<Open>>,
    receive: Option<Side>,
}

#[derive(Default)]
pub struct Matching {
    messages: HashMap<Key, Message>,
    collectives: HashMap<Key, Vec<Side>>,
    /// The calls of which all is known now.
    pub settled: Vec<Open>,
    /// Receives that ended before their sends began, by the corrected clocks.
    pub too_early: u64,
}

impl Open {
    pub fn new(call: &Call, arrival: Arrival, may_wait: bool) -> Self {
        let stride = call.parts.iter().map(|part| part.stride).max().unwrap_or(0);
        let own = call.parts.iter().filter(|part| {
            matches!(part.kind(), kind::SEND | kind::RECEIVE | kind::RECEIVE_END | kind::COLLECTIVE)
        });
        Self {
            arrival,
            site: call.site as usize,
            end: call.end(),
            may_wait,
            is_unknown: may_wait && call.parts.is_empty(),
            weight: f64::from(stride.min(64)).exp2(),
            bytes: own.fold(0, |sum, it| sum.saturating_add(it.sent).saturating_add(it.received)),
            is_partial: call.is_partial.into(),
            has_sender: false.into(),
            wait: None.into(),
            further: None.into(),
        }
    }

    /// A call has its longest wait, but a late receiver gives way to any late sender.
    fn waits_for(&self, state: State, cause: Arrival) {
        let nanoseconds = cause.time.min(self.end).saturating_sub(self.arrival.time);
        let rank = |state: State, nanoseconds: u64| (state != State::LateReceiver, nanoseconds);
        let mut wait = self.wait.borrow_mut();
        let known = wait.as_ref().map(|it| rank(it.state, it.nanoseconds));
        if self.may_wait && nanoseconds > 0 && known < Some(rank(state, nanoseconds)) {
            *wait = Some(Wait { state, nanoseconds, cause });
        }
    }
}

impl Side {
    fn start(&self) -> u64 {
        self.call.arrival.time.saturating_sub(self.part.age)
    }

    /// What the thread did before an earlier call is not known here.
    fn arrival(&self) -> Arrival {
        let (time, own) = (self.start(), self.call.arrival.clone());
        if self.part.age == 0 {
            own
        } else {
            Arrival { time, since: time, samples: [].into(), ..own }
        }
    }
}

impl Matching {
    pub fn add(&mut self, stream: &Stream, parts: &[Part], call: Open) {
        let call = Rc::new(call);
        for (key, part) in parts.iter().filter_map(|part| Some((stream.key(part)?, *part))) {
            let side = Side { call: call.clone(), part };
            if part.is_collective() { self.add_member(key, side) } else { self.add_side(key, side) }
        }
        self.release([call]);
    }

    fn release(&mut self, calls: impl IntoIterator<Item = Rc<Open>>) {
        self.settled.extend(calls.into_iter().filter_map(Rc::into_inner));
    }

    fn add_side(&mut self, key: Key, side: Side) {
        let message = self.messages.entry(key).or_default();
        match side.part.kind() {
            kind::SEND => {
                (message.send, message.send_end) = (Some(side.call.clone()), Some(side.call))
            }
            kind::SEND_START => message.send = Some(side.call),
            kind::SEND_END => message.send_end = Some(side.call),
            _ => message.receive = Some(side),
        }
        if let Message { send: Some(_), send_end: Some(_), receive: Some(_) } = message {
            self.messages.remove(&key).into_iter().for_each(|message| self.settle(message));
        }
    }

    fn settle(&mut self, Message { send, send_end, receive }: Message) {
        if let Some((send, receive)) = send.as_ref().zip(receive.as_ref()) {
            receive.call.waits_for(State::LateSender, send.arrival.clone());
            receive.call.has_sender.set(true);
            self.too_early += u64::from(receive.call.end < send.arrival.time);
        }
        match (&send_end, &receive) {
            (Some(end), Some(receive)) if receive.start() < end.end => {
                end.waits_for(State::LateReceiver, receive.arrival());
            }
            (Some(end), None) => end.is_partial.set(true),
            _ => {}
        }
        receive.iter().filter(|_| send.is_none()).for_each(|side| side.call.is_partial.set(true));
        self.release([send, send_end, receive.map(|side| side.call)].into_iter().flatten());
    }

    fn add_member(&mut self, key: Key, side: Side) {
        let (size, members) = (side.part.size as usize, self.collectives.entry(key).or_default());
        members.push(side);
        if members.len() >= size {
            let mut members = self.collectives.remove(&key).unwrap_or_default();
            find_waits(&mut members);
            self.release(members.into_iter().map(|side| side.call));
        }
    }

    /// Settles the calls whose other sides are not logged.
    pub fn finish(&mut self) {
        std::mem::take(&mut self.messages).into_values().for_each(|message| self.settle(message));
        for Side { call, .. } in std::mem::take(&mut self.collectives).into_values().flatten() {
            call.is_partial.set(true);
            self.release([call]);
        }
    }
}

fn find_waits(members: &mut [Side]) {
    use operation::*;
    members.sort_by_key(|side| side.part.rank);
    let members = &*members;
    let Some(first) = members.first().map(|side| side.part) else { return };
    let is_root = |side: &&Side| side.part.rank == first.peer;
    let senders = || members.iter().filter(|side| side.part.sent > 0);
    let receivers = || members.iter().filter(|side| side.part.received > 0);
    let wait = |state: State, side: &Side, cause: Option<&Side>| {
        let state = if first.kind() == kind::COLLECTIVE { state } else { State::NonBlocking };
        cause.inspect(|cause| side.call.waits_for(state, cause.arrival()));
    };
    let further = |state: State, side: &Side, cause: Option<&Side>| {
        side.call.further.set(cause.map(|cause| (state, cause.arrival())));
    };
    match first.operation as u8 {
        INIT => {}
        which @ (BARRIER | FINALIZE) => {
            let state = if which == BARRIER { State::Barrier } else { State::Finalize };
            let last = members.iter().max_by_key(|side| side.start());
            members.iter().for_each(|side| wait(state, side, last));
        }
        BCAST | SCATTER | SCATTERV => {
            let root = members.iter().find(is_root);
            receivers().for_each(|side| wait(State::LateBroadcast, side, root));
            let Some(root) = root else { return };
            let in_time = receivers().filter(|side| side.start() < root.call.end);
            further(State::CollectiveReceiver, root, in_time.max_by_key(|side| side.start()));
        }
        REDUCE | GATHER | GATHERV => {
            let others = || senders().filter(|side| !is_root(side));
            let Some(root) = members.iter().find(is_root) else { return };
            wait(State::EarlyReduce, root, others().min_by_key(|side| side.start()));
            further(State::LateContribution, root, others().max_by_key(|side| side.start()));
            for side in others().filter(|side| root.start() < side.call.end) {
                further(State::CollectiveReceiver, side, Some(root));
            }
        }
        SCAN | EXSCAN => {
            let mut last: Option<&Side> = None;
            for side in members {
                last = last.filter(|last| last.start() > side.start()).or(Some(side));
                wait(State::EarlyScan, side, last);
            }
        }
        _ => {
            let last = senders().max_by_key(|side| side.start());
            receivers().for_each(|side| wait(State::AllToAll, side, last));
        }
    }
}
