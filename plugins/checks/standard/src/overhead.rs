//! Recording every call slows the program enough to change its profile.

use perfrig_sdk::Options;
use perfrig_sdk::check::{self, Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{percent, quantity};

export_check!(Overhead, "overhead", "Measurement overhead");

struct Overhead;

impl Check for Overhead {
    const ORDER: u32 = 10;

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let overhead = evidence.overhead.as_ref();
        let overhead = overhead.ok_or("it is estimated only for an instrumented program")?;
        Limit::share("time in recording calls", check::Overhead::DISTORTING).note(overhead.share);
        if !overhead.distorts {
            return Ok(vec![]);
        }
        let basis = if overhead.is_calibrated { "" } else { ", at an assumed cost for a visit" };
        let text = format!(
            "Recording calls took about {}, which is {} of the time that the program ran{basis}. \
             Small, frequent functions look heavier than they are.",
            quantity(overhead.seconds, "s"),
            percent(overhead.share),
        );
        let finding = Finding::new(overhead.share, "The measurement distorts the times", text)
            .advice("Filter those functions out, and measure again.");
        Ok(vec![finding.command(&evidence.commands.filter).urgent()])
    }
}
