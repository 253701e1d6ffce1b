use std::str::FromStr;

/// Seconds since the start of a step, with both ends included: `30..`, `..5m` or `1:30..2:00:00`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TimeRange {
    pub from: Option<f64>,
    pub to: Option<f64>,
}

impl TimeRange {
    pub(crate) fn contains(&self, seconds: f64) -> bool {
        self.from.is_none_or(|from| seconds >= from) && self.to.is_none_or(|to| seconds <= to)
    }
}

fn seconds(text: &str) -> Option<f64> {
    let number =
        |text: &str| text.trim().parse().ok().filter(|number: &f64| (0.0..1e12).contains(number));
    let units =
        [("ms", 0.001), ("s", 1.0), ("min", 60.0), ("m", 60.0), ("h", 3600.0), ("d", 86400.0)];
    if let Some((amount, factor)) =
        units.iter().find_map(|(unit, factor)| Some((text.strip_suffix(*unit)?, *factor)))
    {
        return Some(number(amount)? * factor);
    }
    text.splitn(3, ':').try_fold(0.0, |sum, part| Some(60.0 * sum + number(part)?))
}

impl FromStr for TimeRange {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORM: &str =
            "write FROM..TO, with times such as 90, 5m, 2h or 1:30:00; either may be left out";
        let text = text.to_ascii_lowercase();
        let (from, to) = text.split_once("..").ok_or(FORM)?;
        let end = |text: &str| (!text.is_empty()).then(|| seconds(text).ok_or(FORM)).transpose();
        match (end(from.trim())?, end(to.trim())?) {
            (Some(from), Some(to)) if from > to => Err("it ends before it starts"),
            (from, to) => Ok(Self { from, to }),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(128))]
        #[test]
        fn all_spellings_of_a_time_agree(minutes in 0..9000u32) {
            let clock = format!("{}:{:02}:00", minutes / 60, minutes % 60);
            let expected = Some(f64::from(60 * minutes));
            for text in [format!("{minutes}M..{clock}"), format!("{} .. {minutes}:00", 60 * minutes)] {
                prop_assert_eq!(text.parse(), Ok(TimeRange { from: expected, to: expected }));
            }
        }

        #[test]
        fn a_range_is_refused_or_rises(text in "[0-9:.smenaif-]{0,6}\\.\\.[0-9:.smenaif-]{0,6}") {
            if let Ok(TimeRange { from, to }) = text.parse() {
                prop_assert!((0.0..=to.unwrap_or(f64::MAX)).contains(&from.unwrap_or(0.0)));
            }
        }
    }
}
