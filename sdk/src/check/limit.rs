//! What a check compares. The comparison itself notes the value, so that the report cannot show
//! another number than the one that decided.

use std::cell::RefCell;

use serde::{Deserialize, Serialize};

thread_local! {
    static NOTED: RefCell<Vec<Measure>> = const { RefCell::new(Vec::new()) };
}

/// The value from which a check has a finding.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limit {
    what: &'static str,
    limit: f64,
    unit: &'static str,
    is_found_below: bool,
}

impl Limit {
    /// `what` stands before the value, as in `time in imports`. `unit` is `s`, `B`, another, or empty.
    pub const fn new(what: &'static str, limit: f64, unit: &'static str) -> Self {
        Self { what, limit, unit, is_found_below: false }
    }

    /// For a fraction, which people see as a percentage.
    pub const fn share(what: &'static str, limit: f64) -> Self {
        Self::new(what, limit, Measure::SHARE)
    }

    /// Makes the values below it the bad ones.
    pub const fn or_less(self) -> Self {
        Self { is_found_below: true, ..self }
    }

    /// The same with another number, for a limit that depends on the run.
    pub const fn at(self, limit: f64) -> Self {
        Self { limit, ..self }
    }

    /// Its number.
    pub const fn value(self) -> f64 {
        self.limit
    }

    /// Compares, and [notes](Self::note) the value.
    pub fn is_reached_by(self, value: f64) -> bool {
        self.note(value);
        self.with(Some(value)).is_reached()
    }

    /// The report shows the worst value that was noted, on the thread that [judges](super::Check::judge).
    pub fn note(self, value: f64) {
        self.keep(Some(value).filter(|value| value.is_finite()));
    }

    pub(crate) fn keep(self, value: Option<f64>) {
        let new = self.with(value);
        let badness = |it: &Measure| it.value.map(|v| if it.is_found_below { -v } else { v });
        NOTED.with_borrow_mut(|all| match all.iter().position(|old| old.what == new.what) {
            _ if !new.limit.is_finite() => {}
            Some(at) if badness(&new) > badness(&all[at]) => all[at] = new,
            None if all.len() < Measure::MAX_COUNT => all.push(new),
            _ => {}
        });
    }

    fn with(self, value: Option<f64>) -> Measure {
        let Self { what, limit, unit, is_found_below } = self;
        Measure { what: what.into(), value, limit, unit: unit.into(), is_found_below }
    }
}

/// Empties this thread's notes.
pub(crate) fn take_measures() -> Vec<Measure> {
    NOTED.take()
}

/// A [`Limit`], with the worst value that was held against it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Measure {
    /// What was compared.
    pub what: String,
    /// `None` if the run had nothing of the kind.
    pub value: Option<f64>,
    /// In the same unit.
    pub limit: f64,
    /// [`Measure::SHARE`] for a fraction.
    pub unit: String,
    /// Whether the values below the limit are the bad ones.
    pub is_found_below: bool,
}

impl Measure {
    /// The unit of a fraction.
    pub const SHARE: &str = "share";
    /// The most that are kept of one check.
    pub const MAX_COUNT: usize = 10;

    /// Whether the value is on the bad side.
    pub fn is_reached(&self) -> bool {
        self.value.is_some_and(|value| match self.is_found_below {
            true => value < self.limit,
            false => value >= self.limit,
        })
    }
}

#[test]
fn the_worst_value_of_each_limit_is_kept() {
    let (high, low) = (Limit::share("waiting", 0.1), Limit::new("rate", 5.0, "B").or_less());
    high.keep(None);
    assert_eq!([0.02, 0.3, f64::NAN].map(|it| high.is_reached_by(it)), [false, true, false]);
    assert_eq!([9.0, 6.0, 7.0].map(|it| low.is_reached_by(it)), [false; 3]);
    let values = Vec::from_iter(take_measures().iter().map(|it| (it.value, it.is_reached())));
    assert_eq!(values, [(Some(0.3), true), (Some(6.0), false)]);
    assert_eq!(take_measures(), []);
}
