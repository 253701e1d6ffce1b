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
    let each_time =
        |operation| 2 * file.calls_of(operation).count >= file.calls_of(FileOperation::Open).count;
    let advice = match () {
        _ if !is_own_code(&main.place) => {
            format!("Have {at} use the file less often, or keep the file on a local disk.")
        }
        // As a checkpoint is, so that a crash leaves a whole one.
        _ if each_time(FileOperation::Change) => format!(
            "It is renamed or removed each time. Write it less often in {at}, or on a local disk."
        ),
        _ if each_time(FileOperation::Write) => format!(
            "If {at} adds to it, open it once before the loop and keep it open. If it replaces the \
             content, do that less often."
        ),
        _ => format!(
            "In {at}, read it once and keep its content, or keep it open, or look less often."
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

#[test]
fn only_a_file_that_is_added_to_should_stay_open() {
    use FileOperation::*;
    let advice = |calls: &[_]| {
        let evidence = crate::file_calls::planted::with_calls("/data/ck", "fopen", calls);
        crate::planted::only(plugin, &evidence).1
    };
    assert!(advice(&[(Open, 900), (Write, 900)]).contains("open it once"));
    assert!(advice(&[(Open, 900), (Write, 900), (Change, 900)]).contains("Write it less often"));
    assert!(advice(&[(Open, 900), (Write, 1), (Close, 900)]).contains("read it once"));
}
