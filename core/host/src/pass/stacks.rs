//! The stack samples of one rank.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use perfrig_experiment::{Durability, replace_file};
use perfrig_journal::{Event, FEWEST_SAMPLES, Recorder, samples_file};
use perfrig_runtime::RankProfile;
use perfrig_sampler::{Options, Sampler};
use perfrig_sdk::{Error, Pass, Remarks, Usage};

use super::calls::save;

/// Such a tree takes some 100 MB.
const DEFAULT_PATH_LIMIT: u64 = 500_000;

pub struct Stacks {
    pub sampler: Sampler,
    recorder: Arc<Recorder>,
    is_alone: bool,
}

fn explain(why: &Error, recorder: &Recorder) {
    let mut remarks = Remarks::default();
    remarks.unavailable("stack samples", why);
    remarks.unavailable.into_iter().for_each(|it| recorder.event(Event::Unavailable(it)));
}

impl Stacks {
    /// For the process `pid`, which is being held. `None` if the pass has none.
    pub fn start(
        plan: &Pass,
        pid: u32,
        path_limit: Option<u64>,
        recorder: &Arc<Recorder>,
    ) -> Option<Self> {
        let (rate, file) = (plan.stack_rate?, samples_file(recorder.path()));
        // It leaves the reserve alone, which the program would fill too.
        let checkpoint = Box::new(move |profile: &RankProfile| {
            let write = |draft: &Path| profile.write(File::create(draft)?);
            let _ = replace_file(&file, Durability::Cached, write);
        });
        let apart = Box::new(|work: &mut dyn FnMut()| work());
        let path_limit = path_limit.unwrap_or(DEFAULT_PATH_LIMIT);
        let sampler = Sampler::start(
            pid,
            Options { rate, ranks: plan.processes, path_limit, checkpoint, apart },
        );
        let sampler =
            sampler.inspect_err(|why| explain(&Error::unavailable(why.to_string(), ""), recorder));
        Some(Self {
            sampler: sampler.ok()?,
            recorder: recorder.clone(),
            is_alone: plan.processes == 1,
        })
    }

    pub fn finish(self, used: Usage) {
        let Self { sampler, recorder, is_alone } = self;
        let cpu_seconds = used.user_seconds + used.system_seconds;
        match sampler.finish() {
            Err(why) => explain(&why, &recorder),
            // Among several, a rank with nothing to do is a finding.
            Ok(samples) if is_alone && samples.count() < FEWEST_SAMPLES => {
                if let Some(why) = samples.why_so_few(cpu_seconds) {
                    explain(&Error::unavailable(why, ""), &recorder);
                }
            }
            Ok(samples) => {
                let profile = samples.profile(cpu_seconds);
                if let Err(why) = save(Some(&profile), recorder.path(), samples_file) {
                    recorder.lose(&format!("the stack samples are lost: {why}"));
                }
            }
        }
    }
}
