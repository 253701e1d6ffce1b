//! What a user asks to count: LIKWID's group files and event strings.

use perfrig_sdk::Derived;

use crate::error::{Invalid, invalid};

const MAX_EVENTS: usize = 1024;
const BLANKS: &str = "only the last word is the formula; take the blanks out of it";

/// An event by name, before a CPU gives it a meaning.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Wanted {
    pub event: String,
    pub counter: Option<String>,
    pub options: Vec<String>,
}

/// Events and metrics each come with the place where they were written.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Definition {
    pub short: String,
    pub long: String,
    pub needs_no_smt: bool,
    /// The groups of a CPU file that it has taken in.
    pub parts: Vec<String>,
    pub events: Vec<(String, Wanted)>,
    pub metrics: Vec<(String, Derived)>,
}

/// LIKWID's spelling of a name that may be in perf's.
pub fn plain_name(name: &str) -> String {
    name.to_ascii_uppercase().replace(['.', '-'], "_")
}

/// Reads `EVENT[:COUNTER][:OPTION[=VALUE]]...,...`, where an event may also be `PMU/TERMS/`.
pub fn event_string(text: &str) -> Result<Vec<Wanted>, Invalid> {
    let mut in_slashes = false;
    let items = text.split(|sign| {
        in_slashes ^= sign == '/';
        sign == ',' && !in_slashes
    });
    let wanted = |item: &str| {
        let mut fields = item.split(':').map(str::trim);
        let event = fields.next().filter(|name| !name.is_empty()).ok_or_else(|| {
            invalid!("an event's name is missing; write EVENT:COUNTER,EVENT:COUNTER")
        })?;
        let mut options: Vec<String> = fields.map(str::to_ascii_uppercase).collect();
        let is_counter = |field: &String| {
            !field.contains('=') && (field.ends_with(char::is_numeric) || field.ends_with("FIX"))
        };
        let counter = options.first().is_some_and(is_counter).then(|| options.remove(0));
        Ok(Wanted { event: event.into(), counter, options })
    };
    let events: Vec<_> = items.map(wanted).collect::<Result<_, _>>()?;
    if events.len() > MAX_EVENTS {
        return Err(invalid!("a group has at most {MAX_EVENTS} events"));
    }
    Ok(events)
}

/// The last word is the formula. Of `A / B` that is `B`, which would give a wrong number.
fn metric(line: &str) -> Result<Derived, Invalid> {
    match &line.split_whitespace().collect::<Vec<_>>()[..] {
        [.., before, _] if before.ends_with(['+', '-', '*', '/', '^', '(', ',']) => {
            Err(invalid!("{BLANKS}"))
        }
        [name @ .., formula] if !name.is_empty() => Ok(Derived::new(&name.join(" "), formula)),
        _ => Err(invalid!("write a metric's name, then its formula without blanks")),
    }
}

/// The file's counters tell a formula's words from those of a name, which may hold a `#` too.
pub fn metric_line(line: &str, events: &[(String, Wanted)]) -> Result<Derived, Invalid> {
    let is_formula = |word: &str| {
        // In a CPU file, `#` stands for a box's number.
        let word = word.replace('#', "0");
        let mut names = word.split(|sign: char| !sign.is_ascii_alphanumeric());
        let counters = || events.iter().filter_map(|(_, event)| event.counter.as_deref());
        names.any(|name| counters().any(|counter| counter.eq_ignore_ascii_case(name)))
    };
    let mut words: Vec<&str> = line.split_whitespace().collect();
    let comment = words.windows(2).position(|pair| pair[1].starts_with('#') && is_formula(pair[0]));
    words.truncate(comment.map_or(words.len(), |at| at + 1));
    match words[..] {
        [.., before, last] if last.starts_with(['+', '-']) && is_formula(before) => {
            Err(invalid!("{BLANKS}"))
        }
        // A word processor's dash or cross.
        [.., before, sign, _] if is_formula(before) && "x–−×·÷".contains(sign) => {
            Err(invalid!("{BLANKS}"))
        }
        _ => metric(&words.join(" ")),
    }
}

fn event_line(line: &str) -> Result<Wanted, Invalid> {
    let words: Vec<&str> =
        line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
    let [counter, event] = words[..] else {
        return Err(invalid!("write a counter and an event, as in: PMC0 L1D_REPLACEMENT"));
    };
    let mut fields = counter.split(':').map(str::to_ascii_uppercase);
    Ok(Wanted { event: event.into(), counter: fields.next(), options: fields.collect() })
}

/// `file` is for messages.
pub fn group_file(text: &str, file: &str) -> Result<Definition, Invalid> {
    let (mut group, mut section) = (Definition::default(), String::new());
    let mut lines = (1usize..).zip(text.lines()).peekable();
    while let Some((number, line)) = lines.next() {
        let (line, place) = (line.trim(), format!("{file}, line {number}"));
        let (first, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
        let here = |why: Invalid| why.within(&place);
        // Among the metrics, "Long stalls" and "Short loads" are names.
        let keyword = match section == "METRICS" && !rest.is_empty() {
            true => first.to_owned(),
            false => first.to_ascii_uppercase(),
        };
        match (&keyword[..], &section[..]) {
            _ if line.is_empty() || line.starts_with('#') => {}
            ("SHORT", _) => group.short = rest.trim().into(),
            ("REQUIRE_NOHT", _) => group.needs_no_smt = true,
            ("EVENTSET" | "METRICS", _) if rest.is_empty() || rest.trim().starts_with('#') => {
                section = keyword
            }
            ("LONG", _) => {
                // It runs to the end, or to a section that has not come yet.
                let is_text = |line: &str| match line.trim() {
                    "EVENTSET" => !group.events.is_empty(),
                    "METRICS" => !group.metrics.is_empty(),
                    _ => true,
                };
                let mut text = Vec::new();
                while let Some((_, line)) = lines.next_if(|(_, line)| is_text(line)) {
                    text.push(line.trim_end());
                }
                group.long = format!("{rest}\n{}", text.join("\n")).trim().into();
            }
            (_, "EVENTSET") => group.events.push((place.clone(), event_line(line).map_err(here)?)),
            (_, "METRICS") => {
                let metric = metric_line(line, &group.events).map_err(here)?;
                group.metrics.push((place, metric));
            }
            _ => return Err(here(invalid!("expected SHORT, EVENTSET, METRICS or LONG"))),
        }
    }
    if !(1..=MAX_EVENTS).contains(&group.events.len()) {
        return Err(invalid!("{file}: list 1 to {MAX_EVENTS} events after a line EVENTSET"));
    }
    Ok(group)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn commas_inside_a_pmus_terms_do_not_part_events() {
        let events = event_string("A:pmc0:threshold=0x2, cpu/event=1,umask=2/:KERNEL").unwrap();
        let [first, second] = &events[..] else { panic!("{events:?}") };
        assert_eq!(
            (first.counter.as_deref(), &first.options[0][..]),
            (Some("PMC0"), "THRESHOLD=0X2")
        );
        assert_eq!((&second.event[..], &second.counter), ("cpu/event=1,umask=2/", &None));
    }

    #[test]
    fn a_metric_may_begin_like_a_keyword() {
        let group = group_file("eventset\nPMC0\tA\nmetrics\nLong  stalls\tPMC0\nlong\nText", "f");
        let Definition { metrics, long, .. } = group.unwrap();
        assert_eq!((&metrics[0].1, &long[..]), (&Derived::new("Long stalls", "PMC0"), "Text"));
    }

    #[test]
    fn the_long_text_may_come_first() {
        let group = group_file("LONG\nText\nEVENTSET\nPMC0 A\nLONG\nText\nMETRICS\nR PMC0", "f");
        let Definition { metrics, long, .. } = group.unwrap();
        assert_eq!((&metrics[0].1, &long[..]), (&Derived::new("R", "PMC0"), "Text"));
    }

    #[test]
    fn neither_a_part_of_a_formula_nor_a_comment_passes_for_the_formula() {
        let read = |line: &str| {
            let group =
                group_file(&format!("EVENTSET # two\nPMC0 A\nPMC1 B\nMETRICS\n{line}"), "f");
            group.map(|read| read.metrics[0].1.clone())
        };
        for line in ["R PMC0 / PMC1", "R PMC0* 64", "R PMC0 -PMC1", "R 2*pmc0 +1", "R PMC0 – PMC1"]
        {
            assert_eq!(read(line), Err(invalid!("f, line 5: {BLANKS}")), "{line}");
        }
        assert_eq!(read("Bytes PMC0*64 # a line has 64"), Ok(Derived::new("Bytes", "PMC0*64")));
        assert_eq!(read("#Off PMC1\nOn PMC0"), Ok(Derived::new("On", "PMC0")));
        assert_eq!(read("Mean # in L2 -PMC0"), Ok(Derived::new("Mean # in L2", "-PMC0")));
    }

    #[test]
    fn the_fuzz_target_holds_for_its_seed() {
        let seed = include_str!("../../../tests/fuzz/seeds/group/lines.txt");
        assert_eq!(crate::fuzz::parse_all(seed), 3);
    }

    proptest! {
        #[test]
        fn a_file_has_events_or_its_error_names_it(
            text in "((SHORT|EVENTSET|METRICS|LONG|PMC0 A|[ a:é#]{0,5})\n){0,8}"
        ) {
            match group_file(&text, "my.txt") {
                Ok(group) => prop_assert!(!group.events.is_empty()),
                Err(why) => prop_assert!(why.0.starts_with("my.txt")),
            }
        }

        #[test]
        fn every_event_has_a_name(text in "[A0:,/= é]{0,12}") {
            prop_assert!(event_string(&text).iter().flatten().all(|wanted| !wanted.event.is_empty()));
        }
    }
}
