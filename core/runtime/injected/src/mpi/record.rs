//! What one call adds to its site and to the log.

use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;

use super::arguments::Bytes;
use super::channels::{self, Counted};
use super::communicators::{self, Communicator};
use super::library::{Address, Library, is_unshared};
use crate::layout::Word;
use crate::site_layout::{Channel, Event, SIZE_CLASSES, Site, TAG_CLASSES, event_kind, site_kind};
use crate::sites::{Local, mix, now, process};

/// The first messages of a channel are told from those of others by their tags.
const FEW: u64 = 4;

static REQUESTS: Word = Word::zero();

pub struct Record {
    pub local: &'static Local,
    site: &'static Site,
    library: &'static Library,
    pub start: u64,
    end: Cell<u64>,
    first_event: u64,
    /// Whether it has only looked for a message.
    pub is_idle: Cell<bool>,
    /// Whether it has ended a receive or a collective, and whether one of those is not logged.
    has_met: Cell<bool>,
    is_partial: Cell<bool>,
}

impl Record {
    #[inline(always)]
    pub fn begin(local: &'static Local, text: &'static str, stack: u64) -> Option<Self> {
        let (library, site) = (Library::known()?, local.site(site_kind::MPI, text, stack)?);
        let ([is_idle, has_met, is_partial], end) = Default::default();
        let first_event = local.events.get();
        Some(Self {
            local,
            site,
            library,
            end,
            first_event,
            is_idle,
            has_met,
            is_partial,
            start: now(),
        })
    }

    /// MPI's own function has returned.
    #[inline(always)]
    pub fn stop(&self) {
        self.end.set(now());
    }

    #[inline(always)]
    pub fn finish(&self, bytes: Option<Bytes>, is_setup: bool) {
        let Self { local, site, start, .. } = *self;
        let end = self.end.get().max(start);
        site.visits.add(1);
        site.ticks.add(end - start);
        match bytes {
            Some(Bytes { sent, received }) => {
                _ = (site.sent.add(sent), site.received.add(received))
            }
            None => site.uncounted.set(1),
        }
        if self.is_idle.get() {
            site.idle.add(end - start);
            site.idle_visits.add(1);
        }
        if let Some(lane) = local.lane().filter(|_| !is_setup && local.member.is_inside.get() == 0)
        {
            lane.serial_mpi.add(end - start);
        }
        if local.events.get() != self.first_event || (local.logs_all() && !self.is_idle.get()) {
            local.log_call(site, [start, end], self.is_partial.get(), self.first_event);
        }
        if self.has_met.get() {
            local.met.set(end);
        }
    }

    /// `row` is 0 for a send, and 1 for a collective.
    #[inline(always)]
    fn count_size(&self, row: usize, bytes: u64) -> Option<()> {
        let class = ((u64::BITS - bytes.leading_zeros()) as usize).min(SIZE_CLASSES - 1);
        let [count, sum] = self.local.lane()?.sizes.get(row)?.get(class)?;
        count.add(1);
        sum.add(bytes);
        Some(())
    }

    pub fn communicator(&self, handle: u64) -> Option<&'static Communicator> {
        communicators::find(self.library, handle, self.local)
    }

    /// Gives the peer's total, and the channel if there is room for it.
    #[cold]
    fn new_channel(
        &self,
        key: u64,
        communicator: &Communicator,
        peer: u32,
        is_send: bool,
    ) -> Option<(&'static Channel, Option<&'static Channel>)> {
        let peer = communicator.in_world(self.library, peer)?;
        let counted = if is_send { Counted::AllSends } else { Counted::AllReceives };
        let whole = channels::add(channels::key(counted, 0, peer, 0), true, |whole| {
            whole.peer.set(peer);
            whole.is_sent_total.set(is_send.into());
        })?;
        let fill = |channel: &Channel| {
            channel.whole.set(Some(whole));
            whole.parts.add(1);
        };
        Some((whole, channels::add(key, false, fill)))
    }

    /// Numbers a message, and gives its event if it is one to log. `sent` is `None` for a receive.
    #[inline(always)]
    fn message(&self, address: Address, sent: Option<u64>) -> Option<Event> {
        let (peer, tag) = (address.peer as u32, address.tag as u32);
        let counted = if sent.is_some() { Counted::Sends } else { Counted::Receives };
        let find = |communicator: &Communicator| {
            let key = channels::key(counted, communicator.id.get(), peer, tag % TAG_CLASSES);
            let found = match channels::find(key) {
                Some(channel) => (channel.whole.get()?, Some(channel)),
                None => self.new_channel(key, communicator, peer, sent.is_some())?,
            };
            Some((communicator.id.get(), found))
        };
        let Some((communicator, (whole, channel))) =
            self.communicator(address.communicator).and_then(find)
        else {
            process().filter(|_| sent.is_some())?.lacks_peers.set(1);
            return None;
        };
        let all = channels::bump(&whole.count, 1);
        sent.inspect(|bytes| _ = channels::bump(&whole.bytes, *bytes));
        let number = channels::bump(&channel?.count, 1);
        // Messages that one call waits for mostly have the same number, and so are logged together.
        let name = if number < FEW { mix(tag.into()).wrapping_add(number) } else { number };
        let count = all.min((number + 1).saturating_mul(whole.parts.get().into()));
        let (stride, peer, start) = (channels::stride(name, count)?, whole.peer.get(), self.start);
        let sent = sent.unwrap_or(0);
        Some(Event { stride, tag, peer, communicator, number, sent, start, ..Event::default() })
    }

    #[inline(always)]
    pub fn send(&self, address: Address, bytes: u64) -> Option<Event> {
        self.site.messages.add(1);
        self.count_size(0, bytes);
        self.message(address, Some(bytes))
    }

    #[inline(always)]
    pub fn receive(&self, address: Address) -> Option<Event> {
        self.message(address, None)
    }

    /// Takes back the number of a receive.
    pub fn unnumber(&self, communicator: &Communicator, Address { peer, tag, .. }: Address) {
        let (id, class) = (communicator.id.get(), tag as u32 % TAG_CLASSES);
        let channel = channels::find(channels::key(Counted::Receives, id, peer as u32, class));
        for channel in channel.into_iter().chain(channel.and_then(|it| it.whole.get())) {
            channel.count.0.fetch_sub(1, Relaxed);
        }
    }

    /// Numbers a collective, and gives its event if it is one to log.
    pub fn collective(&self, operation: u8, handle: u64, root: u32, bytes: Bytes) -> Option<Event> {
        let Bytes { sent, received } = bytes;
        if sent.max(received) > 0 {
            self.count_size(1, sent.max(received));
        }
        let it = self.communicator(handle).filter(|it| it.is_inter.get() == 0)?;
        let (communicator, rank, size) = (it.id.get(), it.rank.get(), it.size.get());
        let key = channels::key(Counted::Collectives, communicator, 0, operation.into());
        let number = channels::next_number(key)?;
        let (stride, start) = (channels::stride(number, number)?, self.start);
        let named = Event { operation, stride, communicator, number, start, ..Event::default() };
        Some(Event { peer: root, rank, size, sent, received, ..named })
    }

    #[inline(always)]
    pub fn log(&self, kind: u8, event: Option<Event>) {
        let is_logged = event.and_then(|event| self.local.log(&Event { kind, ..event })).is_some();
        use event_kind::{COLLECTIVE, COLLECTIVE_END, RECEIVE, RECEIVE_END};
        if matches!(kind, RECEIVE | RECEIVE_END | COLLECTIVE | COLLECTIVE_END) {
            self.has_met.set(true);
            self.is_partial.set(self.is_partial.get() || !is_logged);
        }
    }

    /// A number by which a trace tells a request from all others.
    pub fn new_request(&self) -> u64 {
        if self.local.logs_all() { REQUESTS.0.fetch_add(1, Relaxed) + 1 } else { 0 }
    }

    /// Notes where the program's own part of the run begins or ends.
    pub fn mark(&self, is_start: bool) -> Option<()> {
        let process = process()?;
        if is_start {
            process.rank.set(self.library.rank(self.library.world()) as u32);
            process.ranks.set(self.library.size(self.library.world()) as u32);
            process.is_shared.set((!is_unshared()).into());
            process.start.set(self.end.get());
        } else {
            process.end.set(self.start);
        }
        Some(())
    }
}
