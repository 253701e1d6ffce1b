//! The hottest loops, with their vectors beside the CPU's.

use std::fmt::{self, Display, Formatter};

use perfrig_experiment::Experiment;
use perfrig_sdk::account::{Account, HotCode, Loop, Need, Slowness};
use serde::Serialize;

use super::parallel::add_part;
use crate::format::{function_name, quantity};
use crate::section::{Cell, Section, Topic};

/// In the summary, and the share of the wall time that each of them has at least.
const SUMMARY_LINES: usize = 3;
const SUMMARY_SHARE: f64 = 0.05;
const PAGE_ROWS: usize = 20;
const LONGEST_NAME: usize = 60;

/// An experiment's hot loops. It serialises to the JSON form, and displays as the text.
#[derive(Debug, Serialize)]
pub struct Loops {
    pub wall_seconds: f64,
    #[serde(flatten)]
    pub code: HotCode,
}

fn vectors(hot: &Loop) -> String {
    let calls_libm = hot.bottleneck.as_ref().is_some_and(|it| it.slowness == Slowness::MathCall);
    match (hot.vector_bits, hot.float_bits, hot.obstacle) {
        (Some(bits), Some(each), _) => format!("{bits}-bit vectors of {each}-bit numbers"),
        (Some(bits), None, _) => format!("{bits}-bit vectors of integers"),
        (None, None, _) if calls_libm => "scalar: it calls libm".into(),
        (None, None, _) => "no floating-point arithmetic".into(),
        (None, _, Some(obstacle)) => format!("scalar: {}", obstacle.in_words()),
        _ if hot.needs.contains(&Need::Reordering) => {
            "scalar: it could use vectors, if its sum may be reordered".into()
        }
        _ => "scalar: it could use vectors".into(),
    }
}

fn bottleneck(hot: &Loop) -> Option<String> {
    let slow = hot.bottleneck.as_ref()?;
    let what = match slow.slowness {
        Slowness::IntegerDivision | Slowness::FloatDivision => "a division",
        Slowness::DivisionOrRoot => "a division or a root",
        Slowness::MathCall if slow.place.call.is_empty() => "libm",
        Slowness::MathCall => &slow.place.call,
        Slowness::LoopOrder => "jumps through an array",
        _ => return None,
    };
    let file = slow.place.file.rsplit('/').next().unwrap_or_default();
    let line = slow.place.line.map(|line| format!(" at {file}:{line}")).unwrap_or_default();
    Some(format!("; mostly {what}{line}"))
}

impl Loops {
    /// `None` if the machine code was not read.
    pub fn of(experiment: &Experiment) -> Option<Self> {
        Self::of_account(experiment.main()?.account.as_ref()?)
    }

    pub(crate) fn of_account(account: &Account) -> Option<Self> {
        Some(Self { wall_seconds: account.seconds(), code: account.code.clone()? })
    }

    fn section<'a>(&self, loops: impl Iterator<Item = &'a Loop>, is_long: bool) -> Section {
        let bits = self.code.cpu_vector_bits;
        let mut section = Section::new(format!("Hot loops, on a CPU with {bits}-bit vectors"));
        for hot in loops {
            let mut place = hot.place.clone();
            place.function = function_name(&place.function, LONGEST_NAME);
            place.inlined_in = function_name(&place.inlined_in, LONGEST_NAME);
            let mut text = format!("{place}, {}", vectors(hot));
            if is_long {
                text += &bottleneck(hot).unwrap_or_default();
                let flags = hot.build.flags.iter().flatten();
                let flags = String::from_iter(flags.map(|flag| format!(" {flag}")));
                text += &format!("  [{}+{:#x}{flags}]", hot.build.module, hot.address);
            }
            add_part(&mut section, "", [hot.seconds, self.wall_seconds], text);
        }
        section
    }

    /// Only loops with arithmetic, since the account names the others' lines already.
    pub(crate) fn summary(&self) -> Section {
        let is_notable = |hot: &&Loop| {
            hot.seconds >= SUMMARY_SHARE * self.wall_seconds
                && hot.float_bits.or(hot.vector_bits).is_some()
        };
        self.section(self.code.loops.iter().filter(is_notable).take(SUMMARY_LINES), false)
            .about(Topic::TextOnly)
    }

    /// For the page alone.
    pub(crate) fn table(&self) -> Section {
        let mut section = self.section([].iter(), false).about(Topic::Loops);
        section.columns = ["Loop", "Share", "Time"].map(Into::into).into();
        for hot in self.code.loops.iter().take(PAGE_ROWS) {
            let name = Cell::new(
                super::parallel::named(&hot.place),
                vectors(hot) + &bottleneck(hot).unwrap_or_default(),
            );
            let share = format!("{:.1}%", 100.0 * hot.seconds / self.wall_seconds);
            section.rows.push(vec![name, share.into(), quantity(hot.seconds, "s").into()]);
        }
        section
    }
}

impl Display for Loops {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self.code.loops.is_empty() {
            true => writeln!(out, "No loop in your own compiled code has 0.5% of the run."),
            false => {
                out.write_str(self.section(self.code.loops.iter(), true).to_string().trim_start())
            }
        }
    }
}
