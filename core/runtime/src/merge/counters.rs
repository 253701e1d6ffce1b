//! The counters of a profile, which may come from several runs.

use super::RankFile;
use super::remarks::Remarks;
use crate::rank::{Details, PathCount, RankThread};

#[derive(Default)]
pub struct Counters<'a> {
    pub names: Vec<String>,
    /// Each run, and where its counters are among the names. Of runs that have the same one, the
    /// first gives it.
    pub runs: Vec<(&'a [RankFile], Vec<Option<usize>>)>,
}

fn identity(thread: &RankThread) -> (u32, &str) {
    (thread.process, &thread.name)
}

impl<'a> Counters<'a> {
    /// A run is left out, with a remark, unless it has counts for every thread of the `main` one.
    pub fn add(
        &mut self,
        run: &'a [RankFile],
        details: &[Details],
        main: &[Details],
        remarks: &mut Remarks,
    ) {
        let Some(names) = details.first().map(|it| &it.counters).filter(|it| !it.is_empty()) else {
            return;
        };
        let is_alike = |(own, main): (&Details, &Details)| {
            own.counters == *names
                && own.incomplete == main.incomplete
                && own.threads.iter().map(identity).eq(main.threads.iter().map(identity))
        };
        let differs = details.len() != main.len() || !details.iter().zip(main).all(is_alike);
        let failure = details.iter().find_map(|it| it.uncounted.as_deref());
        if let Some(why) =
            failure.or(differs.then_some("their run had other threads, or ended otherwise"))
        {
            return remarks
                .caveats
                .push(format!("call paths have no counts of {}: {why}", names.join(", ")));
        }
        let place = |name: &String| {
            (!self.names.contains(name)).then(|| {
                self.names.push(name.clone());
                self.names.len() - 1
            })
        };
        let places = names.iter().map(place).collect();
        self.runs.push((run, places));
    }

    pub fn take(from: Vec<RankThread>, places: &[Option<usize>], to: &mut [RankThread]) {
        for (from, to) in from.into_iter().zip(to) {
            let placed =
                |it: PathCount| Some(PathCount { counter: (*places.get(it.counter)?)?, ..it });
            to.counts.extend(from.counts.into_iter().filter_map(placed));
        }
    }
}
