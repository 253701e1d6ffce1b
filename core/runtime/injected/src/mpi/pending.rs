//! What is known of a request between its start and its end.

use super::arguments::Bytes;
use super::communicators;
use super::library::{Address, Library};
use super::record::Record;
use crate::site_layout::{Event, event_kind};

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Send(u64),
    Receive,
    /// Of a message that a probe has matched, and logged.
    MatchedReceive,
    Collective,
}

#[derive(Clone, Copy)]
pub struct Pending {
    pub action: Action,
    pub is_persistent: bool,
    pub is_active: bool,
    pub address: Address,
    /// Set if it is logged.
    pub event: Option<Event>,
    /// When it was started, and its number in a trace.
    start: u64,
    request: u64,
}

impl Pending {
    pub fn new(action: Action, address: Address, is_persistent: bool) -> Self {
        Self { action, is_persistent, is_active: false, address, event: None, start: 0, request: 0 }
    }

    /// Then only the status tells whose message it is.
    fn has_wildcard(&self) -> bool {
        self.address.peer < 0 || self.address.tag < 0
    }

    /// Gives the bytes that it sends.
    #[inline(always)]
    pub fn start(&mut self, record: Option<&Record>) -> u64 {
        self.is_active = true;
        let sent = if let Action::Send(bytes) = self.action { bytes } else { 0 };
        let Some(record) = record else { return sent };
        (self.start, self.request) = (record.start, record.new_request());
        let request = self.request;
        let in_trace = (request != 0).then(|| Event { request, ..Event::default() });
        match self.action {
            Action::Send(_) => {
                self.event = record.send(self.address, sent);
                record.log(event_kind::SEND_START, self.event.map(|it| Event { request, ..it }));
            }
            Action::Receive => {
                self.event = (!self.has_wildcard()).then(|| record.receive(self.address)).flatten();
                record.log(event_kind::RECEIVE_START, in_trace);
            }
            Action::Collective => {
                record.log(event_kind::COLLECTIVE_START, self.event.and(in_trace))
            }
            Action::MatchedReceive => {}
        }
        sent
    }

    /// Whether its end is of any interest.
    pub fn is_worth_keeping(&self) -> bool {
        self.is_persistent || self.event.is_some() || !matches!(self.action, Action::Send(_))
    }

    /// `status` is `None` if the request was only freed.
    #[inline(always)]
    pub fn end(&self, library: &Library, status: Option<u64>, record: Option<&Record>) -> Bytes {
        let is_receive = matches!(self.action, Action::Receive | Action::MatchedReceive);
        let arrived = status.filter(|status| is_receive && !library.was_cancelled(*status));
        let received = arrived.map_or(0, |status| library.bytes_in_status(status));
        let Some(record) = record.filter(|_| self.is_active) else {
            return Bytes::received(received);
        };
        let Self { start, request, .. } = *self;
        let ended = |event: Option<Event>| event.map(|event| Event { start, request, ..event });
        match (self.action, arrived) {
            (Action::Send(_), _) => record.log(event_kind::SEND_END, ended(self.event)),
            (Action::Collective, _) => record.log(event_kind::COLLECTIVE_END, ended(self.event)),
            (Action::Receive, Some(status)) => {
                let late = || {
                    // It may have been freed meanwhile.
                    communicators::known(library, self.address.communicator)?;
                    record.receive(library.sender(status, self.address.communicator)?)
                };
                let event = if self.has_wildcard() { late() } else { self.event };
                record
                    .log(event_kind::RECEIVE_END, ended(event).map(|it| Event { received, ..it }));
            }
            (Action::Receive, None) => self.take_back(library, record),
            (Action::MatchedReceive, _) => {}
        }
        Bytes::received(received)
    }

    /// A receive that was cancelled leaves its number to the next. One is freed only after that.
    fn take_back(&self, library: &Library, record: &Record) {
        if !self.has_wildcard() {
            communicators::known(library, self.address.communicator)
                .inspect(|communicator| record.unnumber(communicator, self.address));
        }
        let in_trace = Event { request: self.request, ..Event::default() };
        record.log(event_kind::CANCELLED, (self.request != 0).then_some(in_trace));
    }
}
