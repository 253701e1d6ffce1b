//! What limits a figure, and the words for it.

use std::fmt::{self, Display, Formatter};

use perfrig_experiment::cut_short_at;
use perfrig_settings::format::quantity;
use serde::{Serialize, Serializer};

#[derive(Clone, Debug, PartialEq)]
pub enum Caveat {
    /// In the words of a plugin or a library.
    Remark(String),
    /// The same, from a plugin whose numbers leave out a part of the run.
    Partial(String),
    /// A column stops after so many seconds.
    Until(f64),
    /// A count or a metric does.
    CountedUntil(f64),
    OnlySome {
        found: usize,
        expected: usize,
        of: &'static str,
    },
    LostNodes,
    Unfinished,
    Suspended(f64),
    Sampled,
    /// With the percentage of the time, rounded as it is shown, if there is just one.
    Scaled(Option<f64>),
    SumOfRanks,
    MeanOfRanks(usize),
    MeanOf(&'static str),
    WholeNodes,
    OtherWork,
    Throttled,
    ThrottledAndSampled,
}

impl Caveat {
    /// For what is stored. If `until` is set, the last part of the last text only restates it.
    pub fn stored<'a>(
        texts: impl IntoIterator<Item = &'a String>,
        is_partial: bool,
        until: Option<f64>,
    ) -> Vec<Self> {
        let mut texts: Vec<&str> = texts.into_iter().map(String::as_str).collect();
        let last = until.and_then(|_| texts.pop()?.rsplit_once("; "));
        texts.extend(last.map(|(own, _)| own));
        let kind = if is_partial { Self::Partial } else { Self::Remark };
        texts
            .into_iter()
            .map(|text| kind(text.into()))
            .chain(until.map(Self::CountedUntil))
            .collect()
    }

    fn until(&self) -> Option<f64> {
        match self {
            Self::Until(seconds) | Self::CountedUntil(seconds) => Some(*seconds),
            _ => None,
        }
    }

    /// Whether the figure leaves out some of the time, or some ranks or nodes.
    pub fn is_partial(&self) -> bool {
        self.until().is_some()
            || matches!(self, Self::Partial(_) | Self::OnlySome { .. } | Self::LostNodes)
    }

    /// Adds it to a list, unless that says the same already.
    pub fn add_to(&self, list: &mut Vec<Self>) {
        let is_rival = |old: &&mut Self| match (&**old, self) {
            (Self::Remark(a) | Self::Partial(a), Self::Remark(b) | Self::Partial(b)) => a == b,
            (old, new) => old == new || old.until().and(new.until()).is_some(),
        };
        match list.iter_mut().find(is_rival) {
            // Ranks that are killed each stop at a time of their own. The earliest says it all.
            Some(old) if self.until() < old.until() || matches!(self, Self::Partial(_)) => {
                old.clone_from(self)
            }
            Some(_) => {}
            None => list.push(self.clone()),
        }
    }

    /// As they stand beside a figure.
    pub fn in_words(caveats: &[Self]) -> String {
        Vec::from_iter(caveats.iter().map(Self::to_string)).join("; ")
    }
}

impl Display for Caveat {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Self::Remark(text) | Self::Partial(text) => f.write_str(text),
            Self::Until(seconds) => write!(f, "only the first {}", quantity(*seconds, "s")),
            Self::CountedUntil(seconds) => f.write_str(&cut_short_at(*seconds)),
            Self::OnlySome { found, expected, of } => write!(f, "only {found} of {expected} {of}"),
            Self::LostNodes => f.write_str("only the nodes that left a record"),
            Self::Unfinished => f.write_str("at least"),
            Self::Suspended(seconds) => {
                write!(f, "perfrig was suspended for {seconds:.0} s or more of the wall time")
            }
            Self::Sampled => f.write_str("sampled"),
            Self::Scaled(Some(percent)) => write!(f, "scaled from {percent:.1}% of the time"),
            Self::Scaled(None) => f.write_str("scaled from part of the time"),
            Self::SumOfRanks => f.write_str("sum of the ranks"),
            Self::MeanOfRanks(count) => write!(f, "mean of {count} ranks"),
            Self::MeanOf(parts) => write!(f, "mean of the {parts}"),
            Self::WholeNodes => f.write_str("whole nodes"),
            Self::OtherWork => f.write_str("other work ran there too"),
            Self::Throttled => f.write_str("throttled: its time is its callers'"),
            Self::ThrottledAndSampled => f.write_str("throttled: its time is from samples"),
        }
    }
}

impl Serialize for Caveat {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[test]
fn of_many_early_ends_the_earliest_is_kept() {
    let (mut list, text) = (vec![Caveat::Until(8.0)], "rough; only the first 2.000 s".into());
    Caveat::Until(0.9).add_to(&mut list);
    Caveat::stored([&text], false, Some(2.0)).iter().for_each(|caveat| caveat.add_to(&mut list));
    assert_eq!(Caveat::in_words(&list), "only the first 900 ms; rough");
}
