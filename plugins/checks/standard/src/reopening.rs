//! A file that is opened again and again.

use perfrig_sdk::Options;
use perfrig_sdk::account::FileOperation;
use perfrig_sdk::check::{Check, Evidence, Finding, Judgement, Limit};
use perfrig_settings::format::{counted, grouped};

use crate::file_calls::{Calls, file_name, files_of, finding};
use crate::times::Times;
use crate::words::{is_own_code, place};

export_check!(Reopening, "reopening", "A file opened again and again");

/// For one file in one rank.
pub const FEWEST_OPENS: u64 = 50;
/// Larger reads and writes take as long in a file that stays open.
const LARGEST_CALL: f64 = 1024.0;

fn find(times: &Times, all: &Calls) -> Option<Finding> {
    let opens = all.filter(|path| path.operation == FileOperation::Open);
    let metadata = all.filter(|path| path.operation.is_metadata());
    let is_often = opens.count_for_each_start(times) >= FEWEST_OPENS as f64;
    let main =
        opens.main().filter(|_| is_often && metadata.sum().seconds > 0.3 * all.sum().seconds)?;
    let (stake, file, at) = (all.stake(times)?, all.file(main)?, place(&main.place));
    let count = counted(file.calls_of(FileOperation::Open).count, "time");
    let what = match file.files > 1 || file.ranks.count() > 1 {
        true => format!(
            "It opens them {count}, one file up to {} times in one rank",
            grouped(file.most_opens)
        ),
        false => format!("It opens it {count}"),
    };
    let advice = match file.calls_of(FileOperation::Write).count {
        _ if !is_own_code(&main.place) => {
            format!("Have {at} use the file less often, or keep the file on a local disk.")
        }
        0 => format!(
            "In {at}, read it once and keep its content, or keep it open, or look less often."
        ),
        _ => format!(
            "Open it once, before the loop around {at}, and keep it open until the last write."
        ),
    };
    let title = format!("The program opens {} again and again", file_name(file));
    Some(finding(times, stake, main, [title, what, advice]))
}

struct Reopening;

impl Check for Reopening {
    const ORDER: u32 = 36;
    const LIMITS: &[Limit] = &[crate::times::AT_STAKE];

    fn judge(evidence: &Evidence, _: &Options) -> Judgement {
        let times = Times::new(evidence)?;
        let all = Calls::select(files_of(&times)?, |path, file| {
            file.most_opens >= FEWEST_OPENS && path.calls.mean_bytes() < LARGEST_CALL
        });
        Ok(Vec::from_iter(find(&times, &all)))
    }
}
