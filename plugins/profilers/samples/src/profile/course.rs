//! What the rank did when, from the ledger's slices.

use std::collections::{BTreeMap, HashMap};

use perfrig_sdk::account::{Course, Kind};

use super::namer::Namer;
use crate::watch::Doing;

pub fn of(namer: &mut Namer) -> Course {
    let slices = &namer.watch.ledger.slices.list;
    let mut known = HashMap::new();
    let mut kind = |doing: Doing| {
        *known.entry((doing.node, doing.activity)).or_insert_with(|| namer.activity(doing).kind())
    };
    let (mut course, mut end) = (Course::default(), 0.0);
    for slice in slices {
        let mut amounts = BTreeMap::from([(Kind::Other, slice.unexplained_seconds)]);
        let mut add = |kind, seconds: f64| *amounts.entry(kind).or_default() += seconds.max(0.0);
        slice.off_cpu.0.iter().for_each(|(doing, seconds)| add(kind(*doing), *seconds));
        for (on_cpu, plain) in [(&slice.user, Kind::Compute), (&slice.kernel, Kind::Kernel)] {
            // As in the account, samples stand for all of the time unless they fall far short.
            let sampled = on_cpu.samples.seconds();
            let ratio = on_cpu.seconds / sampled;
            let is_whole =
                sampled > 0.0 && ratio <= 1.1 + 3.0 / (on_cpu.sample_count as f64).sqrt();
            let factor = if is_whole { ratio } else { 1.0 };
            on_cpu
                .samples
                .0
                .iter()
                .for_each(|(doing, seconds)| add(kind(*doing), factor * seconds));
            add(plain, on_cpu.seconds - factor * sampled);
        }
        end += slice.seconds;
        course.push(end, &amounts);
    }
    course
}
