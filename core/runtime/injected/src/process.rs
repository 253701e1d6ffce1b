//! This process's record.

use core::sync::atomic::Ordering::Relaxed;

use crate::layout::{Link, Process};
use crate::shared;

pub static THIS: Link<Process> = Link::none();

pub fn this() -> Option<&'static Process> {
    THIS.get()
}

pub fn note_unseen_end() {
    this().inspect(|process| _ = process.unseen_ends.0.fetch_add(1, Relaxed));
}

pub fn note_unrecorded() {
    shared::header().inspect(|header| _ = header.unrecorded.0.fetch_add(1, Relaxed));
}
