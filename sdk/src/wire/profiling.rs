//! Both ends of the requests to profilers. A profile crosses as the bytes of its file, in words.

use crate::Result;
use crate::profile::{Profile, file};

pub(super) fn to_words(profile: &Profile) -> Result<Vec<u64>> {
    let mut bytes = Vec::new();
    file::write(profile, &mut bytes)?;
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    Ok(bytes.as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect())
}

pub(super) fn from_words(words: Vec<u64>) -> Result<Profile> {
    let bytes: Vec<[u8; 8]> = words.into_iter().map(u64::to_ne_bytes).collect();
    file::read(bytes.as_flattened()).map_err(|_| {
        crate::Error::failed(
            "its profile has a value that is not finite, or a number that names nothing",
        )
    })
}
