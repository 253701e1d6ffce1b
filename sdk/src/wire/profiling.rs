//! Both ends of the requests to profilers. A profile crosses as the bytes of its file, in words.

use crate::profile::{Metric, Profile, file};
use crate::{Error, Result};

pub(super) fn to_words(profile: &Profile) -> Result<Vec<u64>> {
    let mut bytes = Vec::new();
    file::write(profile, &mut bytes)?;
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    Ok(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
}

pub(super) fn from_words(words: Vec<u64>) -> Result<Profile> {
    let bytes: Vec<[u8; 8]> = words.into_iter().map(u64::to_ne_bytes).collect();
    let profile = file::read(bytes.as_flattened()).map_err(|_| {
        Error::failed("its profile has a value that is not finite, or a number that names nothing")
    })?;
    if profile.metric_named("").is_some() {
        return Err(Error::failed("a metric lacks a name"));
    }
    for cost in profile.threads.iter().flat_map(|thread| &thread.costs) {
        let Metric { name, integer, .. } = &profile.metrics[cost.metric];
        if *integer && (cost.value < 0.0 || cost.value.fract() != 0.0) {
            let why = format!("the count {name} is negative or has a fraction; use Metric::amount");
            return Err(Error::failed(why));
        }
    }
    Ok(profile)
}
