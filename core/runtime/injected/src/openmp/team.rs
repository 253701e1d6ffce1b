//! Divides a team's time. Between two barriers each thread works for a stretch. What the others
//! lack of the longest is imbalance, and what the longest lacks of the whole is overhead.
#![allow(unsafe_code)]

use core::ptr;
use core::sync::atomic::Ordering::Relaxed;

use crate::layout::{Byte, Link, Node, Word};
use crate::site_layout::{Site, site_kind};
use crate::sites::{Local, Member, mix, now};

/// A short region is looked at closely so many times in each doubling of its visits, down to one
/// visit in `LONGEST_STRIDE`.
const CLOSE_VISITS: u64 = 64;
const LONGEST_STRIDE: u64 = 128;
/// Some 30 to 100 µs.
const SHORT_TICKS: u64 = 100_000;
/// A thread's number goes into the low bits of its stretch.
const NUMBER_BITS: u32 = 12;

const PARALLEL: &str = "openmp,parallel,!$omp parallel";
const BARRIER: &str = "openmp,barrier,!$omp barrier";

/// It lies with the thread that starts it.
#[repr(C)]
pub struct Team {
    /// By the parity of the barrier, since a quick thread may be one barrier ahead.
    longest: [Word; 2],
    sum: [Word; 2],
    has_tasks: Byte,
    /// How many visits this one stands for. 0 if it is not looked at closely.
    weight: Word,
    /// Of an instrumented program.
    pub node: Link<Node>,
    threads: Word,
    // Only the first thread touches the rest.
    site: Link<Site>,
    start: Word,
    first_event: Word,
}

const _: () = assert!(size_of::<Team>() <= 32 * 8);

fn own_team(member: &'static Member) -> &'static Team {
    // SAFETY: the room is large enough and aligned, and starts as zeros, which are valid.
    unsafe { &*ptr::from_ref(&member.own_team).cast() }
}

/// The team whose barriers the thread is passing.
fn team_of(member: &Member) -> Option<&'static Team> {
    // SAFETY: only `enter` sets it, to 0 or to a team, and those are never freed.
    unsafe { (member.team.get() as *const Team).as_ref() }.filter(|_| member.nested.get() == 0)
}

/// Each call is followed by one of [`join`]. A region inside another is part of that one's work.
#[inline(always)]
pub fn fork(
    local: &'static Local,
    is_nested: bool,
    stack: u64,
    callees: [u64; 2],
) -> Option<&'static Team> {
    let member = &local.member;
    let is_outermost = !is_nested && member.is_inside.get() == 0;
    let site = is_outermost
        .then(|| local.site_of(site_kind::PARALLEL, PARALLEL, stack, callees))
        .flatten();
    let Some(site) = site else {
        member.nested.add(1);
        return None;
    };
    let (team, visits) = (own_team(member), site.visits.get());
    let is_short = site.ticks.get() < visits.saturating_mul(SHORT_TICKS);
    let stride =
        if is_short { (visits / CLOSE_VISITS).clamp(1, LONGEST_STRIDE).ilog2() } else { 0 };
    team.weight.set(u64::from(mix(visits) & ((1 << stride) - 1) == 0) << stride);
    team.site.set(Some(site));
    team.first_event.set(local.events.get());
    member.is_inside.set(1);
    team.start.set(now());
    Some(team)
}

impl Team {
    pub fn is_watched(&self) -> bool {
        self.weight.get() != 0
    }

    /// The first thread has left a barrier, which belongs to `site`.
    fn collect(&self, parity: u64, site: Option<&Site>) -> Option<()> {
        let longest = self.longest[parity as usize % 2].0.swap(0, Relaxed);
        let work = self.sum[parity as usize % 2].0.swap(0, Relaxed);
        let (slowest, longest) = (longest % (1 << NUMBER_BITS), longest >> NUMBER_BITS);
        let (region, weight, threads) = (self.site.get()?, self.weight.get(), self.threads.get());
        let waiting = weight * (threads * longest).saturating_sub(work);
        region.shares.work.add(weight * work);
        region.shares.imbalance.add(waiting);
        let shares = &site.unwrap_or(region).shares;
        if self.has_tasks.get() != 0 {
            site.unwrap_or(region).has_tasks.set(1);
        }
        shares.count.add(weight * u64::from(longest > 0));
        shares.waiting.add(waiting);
        shares.longest.add(weight * longest);
        shares.threads.set(shares.threads.get().max(threads));
        // A majority vote, which needs no count for each thread.
        let lead = shares.lead.get();
        let is_same = shares.slowest.get() == slowest;
        shares.lead.set(if is_same { lead + waiting } else { lead.abs_diff(waiting) });
        if waiting > lead {
            shares.slowest.set(slowest);
        }
        Some(())
    }
}

/// A thread begins its share. Only the first need know how many `threads` there are.
#[inline(always)]
pub fn enter(local: &Local, team: Option<&'static Team>, number: u64, threads: u64) {
    let (member, team) = (&local.member, team.filter(|team| team.is_watched()));
    team.filter(|_| number == 0).inspect(|team| team.threads.set(threads));
    member.team.set(team.map_or(0, |team| ptr::from_ref(team) as u64));
    member.number.set(number);
    member.barriers.set(0);
    member.resumed.set(now());
}

/// A thread has come to a barrier.
#[inline(always)]
pub fn arrive(Local { member, .. }: &Local) {
    let Some(team) = team_of(member) else { return };
    let (stretch, parity) = (now().saturating_sub(member.resumed.get()), member.barriers.get());
    let signed = stretch << NUMBER_BITS | member.number.get().min((1 << NUMBER_BITS) - 1);
    team.longest[parity as usize % 2].0.fetch_max(signed, Relaxed);
    team.sum[parity as usize % 2].0.fetch_add(stretch, Relaxed);
}

/// It has left that barrier. A worker's team may be over by now.
#[inline(always)]
pub fn resume(local: &Local, stack: u64) {
    let member = &local.member;
    let Some(team) = team_of(member) else { return };
    member.resumed.set(now());
    if member.number.get() == 0 {
        team.collect(member.barriers.get(), local.site(site_kind::BARRIER, BARRIER, stack));
    }
    member.barriers.add(1);
}

/// The call's time is no part of the thread's stretch.
#[inline(always)]
pub fn paused(call: impl FnOnce() -> u64) -> u64 {
    let (before, result) = (now(), call());
    Local::this().inspect(|local| local.member.resumed.add(now().saturating_sub(before)));
    result
}

/// Tasks run inside barriers, so that waiting cannot be told from work.
#[inline(always)]
pub fn note_task() {
    let team = Local::this().and_then(|local| team_of(&local.member));
    team.filter(|team| team.has_tasks.get() == 0).inspect(|team| team.has_tasks.set(1));
}

#[inline(always)]
pub fn join(local: &'static Local) -> Option<()> {
    let (member, end) = (&local.member, now());
    if member.nested.get() > 0 {
        member.nested.set(member.nested.get() - 1);
        return None;
    }
    let team = own_team(member);
    let (site, start) =
        (team.site.get().filter(|_| member.is_inside.get() != 0)?, team.start.get());
    let ticks = end.saturating_sub(start);
    site.visits.add(1);
    site.ticks.add(ticks);
    if team.is_watched() {
        team.collect(member.barriers.get(), None);
        team.has_tasks.set(0);
        site.shares.ticks.add(team.weight.get() * ticks);
        site.shares.thread_ticks.add(team.weight.get() * ticks * team.threads.get());
    }
    member.team.set(0);
    member.is_inside.set(0);
    // Calls of MPI inside it are logged already, and calls must not overlap.
    if local.logs_all() && local.events.get() == team.first_event.get() {
        local.log_call(site, [start, end], false, local.events.get());
    }
    Some(())
}
