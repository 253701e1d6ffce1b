//! A profile as bytes: how it crosses from a plugin, and how it waits for the other ranks'.
//!
//! A header line, a line of JSON, and a line of JSON for each frame. Then lists of little-endian
//! words, each after its length: the paths, each thread's costs, and each thread's visits.
//! The JSON grows as the messages do. Reading checks every number that refers to something.

use std::io::{self, BufRead, BufWriter, Write};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::model::{CallPath, Cost, Details, Metric, Profile, Resource, Thread, Visit};

pub const HEADER: &[u8] = b"perfrig calls 2\n";

#[derive(Serialize, Deserialize)]
struct Head<Metrics, Resources, Threads, About> {
    frames: usize,
    metrics: Metrics,
    resources: Resources,
    threads: Threads,
    details: About,
}

/// 0 stands for none.
fn pack(low: Option<u32>, high: Option<u32>) -> u64 {
    let half = |number: Option<u32>| u64::from(number.map_or(0, |number| number.wrapping_add(1)));
    half(low) | half(high) << 32
}

fn unpack(word: u64) -> [Option<u32>; 2] {
    [word as u32, (word >> 32) as u32].map(|half| half.checked_sub(1))
}

pub fn write(profile: &Profile, out: impl Write) -> io::Result<()> {
    let Profile { metrics, frames, resources, paths, threads, details } = profile;
    let (frames, metrics, resources) = (frames.list(), metrics.list(), resources.list());
    let mut out = BufWriter::with_capacity(1 << 16, out);
    out.write_all(HEADER)?;
    write_line(&mut out, &Head { frames: frames.len(), metrics, resources, threads, details })?;
    frames.iter().try_for_each(|frame| write_line(&mut out, frame))?;
    let words =
        |path: &CallPath| [pack(path.caller, Some(path.frame)), pack(path.line, path.resource)];
    write_list(&mut out, paths.list(), words)?;
    for thread in threads {
        let words = |cost: &Cost| [pack(Some(cost.path), Some(cost.metric)), cost.value.to_bits()];
        write_list(&mut out, &thread.costs, words)?;
    }
    for thread in threads {
        write_list(&mut out, &thread.visits, |visit| [visit.frame.into(), visit.start, visit.end])?;
    }
    out.flush()
}

fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    serde_json::to_writer(&mut *out, value)?;
    out.write_all(b"\n")
}

fn write_list<const N: usize, T>(
    out: &mut impl Write,
    items: &[T],
    words: impl Fn(&T) -> [u64; N],
) -> io::Result<()> {
    out.write_all(&(items.len() as u64).to_le_bytes())?;
    items
        .iter()
        .try_for_each(|item| out.write_all(words(item).map(u64::to_le_bytes).as_flattened()))
}

pub fn read(mut input: impl BufRead) -> io::Result<Profile> {
    let mut frames = Vec::new();
    let mut profile = read_tree(&mut input, |text| parse(text).map(|frame| frames.push(frame)))?;
    for position in 0..profile.threads.len() {
        profile.threads[position].costs = read_costs(&mut input, &profile)?;
    }
    for thread in &mut profile.threads {
        thread.visits = read_visits(&mut input, frames.len())?;
    }
    profile.frames = frames.into();
    Ok(profile)
}

/// All that comes before the costs, but for the frames, whose text goes to `frame`. Ranks share
/// most frames, and looking up that text is cheaper than parsing it again.
pub fn read_tree(
    input: &mut impl BufRead,
    mut frame: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<Profile> {
    let mut line = Vec::new();
    if read_line(input, &mut line)? != HEADER {
        return Err(damaged());
    }
    let head: Head<Vec<Metric>, Vec<Resource>, Vec<Thread>, Details> =
        parse(read_line(input, &mut line)?)?;
    (0..head.frames).try_for_each(|_| frame(read_line(input, &mut line)?))?;
    let mut count = 0;
    let paths = read_list(input, |words: [u64; 2]| {
        let [[caller, frame], [line, resource]] = words.map(unpack);
        let fits = caller.is_none_or(|caller| caller < count)
            && (frame? as usize) < head.frames
            && resource.is_none_or(|resource| (resource as usize) < head.resources.len());
        count += 1;
        fits.then_some(CallPath { caller, frame: frame?, line, resource })
    })?;
    Ok(Profile {
        metrics: head.metrics.into(),
        frames: Default::default(),
        resources: head.resources.into(),
        paths: paths.into(),
        threads: head.threads,
        details: head.details,
    })
}

/// Those of the next thread.
pub fn read_costs(input: &mut impl BufRead, tree: &Profile) -> io::Result<Vec<Cost>> {
    read_list(input, |[numbers, value]| {
        let ([path, metric], value) = (unpack(numbers), f64::from_bits(value));
        tree.paths.list().get(path? as usize)?;
        tree.metrics.list().get(metric? as usize)?;
        value.is_finite().then_some(Cost { path: path?, metric: metric?, value })
    })
}

pub fn read_visits(input: &mut impl BufRead, frames: usize) -> io::Result<Vec<Visit>> {
    read_list(input, |[frame, start, end]| {
        (frame < frames as u64).then_some(Visit { frame: frame as u32, start, end })
    })
}

pub fn read_line<'a>(input: &mut impl BufRead, line: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    line.clear();
    if input.read_until(b'\n', line)? == 0 { Err(damaged()) } else { Ok(line) }
}

pub fn read_list<const N: usize, T>(
    input: &mut impl BufRead,
    mut item: impl FnMut([u64; N]) -> Option<T>,
) -> io::Result<Vec<T>> {
    let mut count = [0; 8];
    input.read_exact(&mut count)?;
    let read = |_| {
        let mut bytes = [[0; 8]; N];
        input.read_exact(bytes.as_flattened_mut())?;
        item(bytes.map(u64::from_le_bytes)).ok_or_else(damaged)
    };
    (0..u64::from_le_bytes(count)).map(read).collect()
}

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> io::Result<T> {
    serde_json::from_slice(json).map_err(|_| damaged())
}

pub fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged, or from a later perfrig")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::profile::Frame;

    proptest! {
        #[test]
        fn a_file_comes_back_whole_or_not_at_all(name in "\\PC*\n", line in 0..1u32 << 31, cut in 0.0..1.5) {
            let mut profile = Profile::default();
            let metric = profile.metrics.number(&Metric::time());
            let main = profile.enter(None, &Frame::interpreted(&name, &name), Some(line));
            let path = profile.enter(Some(main), &Frame::native(&name), None);
            let path = profile.with_resource(path, &Resource::new("file", &name));
            profile.thread(1, 2).add(path, metric, cut + 1.0);
            profile.threads[0].visits.push(Visit { frame: 1, start: 1, end: 2 });
            let mut bytes = Vec::new();
            write(&profile, &mut bytes).unwrap();
            let kept = &bytes[..bytes.len().min((bytes.len() as f64 * cut) as usize)];
            prop_assert_eq!(read(kept).ok(), (cut >= 1.0).then_some(profile));
        }
    }
}
