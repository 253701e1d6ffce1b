//! Asks CUPTI about chips and their metrics, which needs no GPU.
#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char, c_void};

use perfrig_sdk::{Context, Error, Event, Result};

use super::{failure, search};

unsafe extern "C" {
    fn perfrig_cupti_ask(files: *mut c_char, chip: *mut c_char, list: *mut c_char) -> *mut c_char;
    fn free(memory: *mut c_void);
}

/// The files among which CUPTI is looked for.
pub struct Cupti(pub(super) String);

pub struct Found {
    /// Its file and version.
    pub library: String,
    pub chips: Vec<String>,
}

fn event(line: &str) -> Event {
    let mut fields = line.split('\t');
    let [name, kind, unit, help] = [(); 4].map(|()| fields.next().unwrap_or_default());
    let mut event = Event::new(name, unit, help);
    let kinds = [("0", "counter"), ("1", "ratio"), ("2", "throughput")];
    event.pmu = kinds.iter().find(|(code, _)| *code == kind).map_or("", |(_, name)| *name).into();
    event
}

impl Cupti {
    pub fn locate(context: &Context) -> Result<Self> {
        let newest = context.model().is_none().then(|| crate::nvml::cuda_major(&context.path("/")));
        Ok(Self(search::files(context.options().optional("cupti")?, newest.flatten())))
    }

    /// `c/catalog.c` says what the lines are.
    fn ask(&self, chip: &str, metrics: &str) -> Result<Vec<String>> {
        let bytes = |text: &str| CString::new(text).map(CString::into_bytes_with_nul);
        let mut texts = [bytes(&self.0)?, bytes(chip)?, bytes(metrics)?];
        let [files, chip, metrics] = texts.each_mut().map(|text| text.as_mut_ptr().cast());
        // SAFETY: the three texts end in a zero and are ours to change. The answer is null, or
        // such a text from malloc.
        let answer = unsafe {
            let answer = perfrig_cupti_ask(files, chip, metrics);
            let text =
                (!answer.is_null()).then(|| CStr::from_ptr(answer).to_string_lossy().into_owned());
            free(answer.cast());
            text.unwrap_or_default()
        };
        let mut lines: Vec<String> = answer.lines().map(Into::into).collect();
        failure::explain(&lines.pop().unwrap_or_default()).map_or(Ok(lines), Err)
    }

    pub fn find(&self) -> Result<Found> {
        let mut lines = self.ask("", "")?.into_iter();
        let first = lines.next().unwrap_or_default();
        let (version, file) = first.split_once('\t').unwrap_or_default();
        Ok(Found { library: format!("{file}, version {version}"), chips: lines.collect() })
    }

    /// Their names still lack a suffix such as `.sum`.
    pub fn metrics(&self, chip: &str) -> Result<Vec<Event>> {
        Ok(self.ask(chip, "")?.iter().skip(1).map(|line| event(line)).collect())
    }

    /// How often a kernel must run for these metrics, and what they are.
    pub fn schedule(&self, chip: &str, metrics: &[&str]) -> Result<(u32, Vec<Event>)> {
        match &self.ask(chip, &metrics.join(","))?[..] {
            [_, passes, events @ ..] => {
                Ok((passes.parse()?, events.iter().map(|line| event(line)).collect()))
            }
            _ => Err(Error::failed("CUPTI gave no number of passes")),
        }
    }
}
