//! Reads "perfrig calls 1", in which version 0.1 left a rank's call paths.
//!
//! After the header come a line of JSON for the tree and one for the rest. Then there are lists of
//! words: each thread's cells and counts, and each thread's visits.

use std::collections::BTreeSet;
use std::io::{self, BufRead};

use perfrig_sdk::profile::file::{damaged, parse, read_line, read_list, read_visits};
use perfrig_sdk::profile::{CallPath, Details, Exact, Frame, Metric, Profile, Samples, Thread};
use serde::Deserialize;

use crate::counted::{Tally, counted_metrics};

#[derive(Deserialize)]
struct Head {
    threads: Vec<Thread>,
    sampled: Option<Samples>,
    #[serde(default)]
    unsampled: BTreeSet<String>,
    #[serde(flatten)]
    exact: Exact,
    #[serde(flatten)]
    details: Details,
}

pub fn read_first_format(mut input: impl BufRead) -> io::Result<Profile> {
    let mut line = Vec::new();
    if read_line(&mut input, &mut line)? != b"perfrig calls 1\n" {
        return Err(damaged());
    }
    let (frames, paths): (Vec<Frame>, Vec<(Option<u32>, u32)>) =
        parse(read_line(&mut input, &mut line)?)?;
    let Head { threads, sampled, unsampled, exact, details } =
        parse(read_line(&mut input, &mut line)?)?;
    let path = |(number, (caller, frame)): (u32, (Option<u32>, u32))| {
        let fits = caller.is_none_or(|caller| caller < number) && (frame as usize) < frames.len();
        fits.then(|| CallPath::new(caller, frame)).ok_or_else(damaged)
    };
    let mut profile = Profile::default();
    profile.paths = (0..).zip(paths).map(path).collect::<io::Result<Vec<_>>>()?.into();
    (profile.frames, profile.details) = (frames.into(), details);
    profile.metrics = counted_metrics(&exact.counters).into();

    let paths = profile.paths.list().len() as u64;
    for mut thread in threads {
        let tallies = read_list(&mut input, |[path, visits, total, min, max, sent, received]| {
            let [seconds, min_seconds, max_seconds] = [total, min, max].map(f64::from_bits);
            let tally = Tally { visits, seconds, min_seconds, max_seconds, sent, received };
            (path < paths).then_some((path as u32, tally))
        })?;
        let counts = read_list(&mut input, |[path, counter, value]| {
            let fits = path < paths && counter < exact.counters.len() as u64;
            fits.then_some((path as u32, counter as usize, value))
        })?;
        Tally::add_all(tallies.into_iter().collect(), &profile, &mut thread);
        for (path, counter, value) in counts {
            thread.add(path, Tally::counter(counter), value as f64);
        }
        thread.is_exact = sampled.is_none();
        profile.threads.push(thread);
    }
    for thread in &mut profile.threads {
        thread.visits = read_visits(&mut input, profile.frames.list().len())?;
    }
    match sampled {
        None => profile.details.exact = Some(exact),
        Some(mut samples) => {
            samples.unsampled = unsampled;
            profile.details.samples = Some(samples);
            // Samples have no other costs.
            let costs = profile.threads.iter_mut().flat_map(|thread| &mut thread.costs);
            costs.for_each(|cost| cost.metric = 0);
            profile.metrics = vec![Metric::time()].into();
        }
    }
    Ok(profile)
}
