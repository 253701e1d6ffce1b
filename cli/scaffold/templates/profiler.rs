//! A profiler attributes cost to places in the program. This one looks where in the kernel each
//! thread of the first process waits; change it to measure your own cost.

use std::fs;
use std::time::{Duration, Instant};

use perfrig_sdk::profile::{Frame, Metric, Profile};
use perfrig_sdk::{Context, Plugin, Profiler, Program, Result};

#[derive(Default)]
struct Waits {
    pid: u32,
    previous: Option<Instant>,
    profile: Profile,
}

impl Profiler for Waits {
    fn open(context: &mut Context) -> Result<Option<Self>> {
        context.poll_every(Duration::from_millis(20));
        Ok(Some(Self::default()))
    }

    fn attach(&mut self, program: &Program) -> Result<()> {
        self.pid = program.pid;
        Ok(())
    }

    fn poll(&mut self) -> Result<()> {
        let now = Instant::now();
        let seconds = (now - self.previous.replace(now).unwrap_or(now)).as_secs_f64();
        let metric = Metric::amount("waited", "Time waited", "sec");
        let metric = self.profile.metrics.number(&metric);
        // Threads may end at any moment, and that is no error.
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid));
        for thread in threads.into_iter().flatten().flatten() {
            // It is 0 for a thread that runs.
            let place = fs::read_to_string(thread.path().join("wchan"));
            if let Some(place) = place.ok().filter(|place| place != "0") {
                let path = self.profile.enter(None, &Frame::native(&place), None);
                let tid = thread.file_name().to_string_lossy().parse()?;
                let thread = self.profile.thread(self.pid, tid);
                // One cost for each path keeps a long run small.
                match thread.costs.iter_mut().find(|cost| cost.path == path) {
                    Some(cost) => cost.value += seconds,
                    None => thread.add(path, metric, seconds),
                }
            }
        }
        Ok(())
    }

    fn profile(&mut self) -> Result<Profile> {
        Ok(self.profile.clone())
    }
}

fn plugin() -> Plugin {
    let help = "Where in the kernel the program's threads wait";
    Plugin::new("@name@", env!("CARGO_PKG_VERSION"), help).profiler::<Waits>()
}

perfrig_sdk::export_plugin!(plugin);

#[cfg(test)]
mod tests {
    use std::process::Command;

    use perfrig_sdk::testkit::{self, Finding};

    use super::*;

    #[test]
    fn a_sleep_is_a_wait() {
        let mut child = Command::new("sleep").arg("0.5").spawn().unwrap();
        let mut waits = Waits::default();
        let mut program = Program::default();
        program.pid = child.id();
        waits.attach(&program).unwrap();
        while child.try_wait().unwrap().is_none() {
            waits.poll().unwrap();
            std::thread::sleep(Duration::from_millis(10));
        }
        let profile = waits.profile().unwrap();
        let costs = profile.costs(profile.metric_named("waited").unwrap());
        assert!(costs.map(|cost| cost.value).sum::<f64>() > 0.2);
    }

    #[test]
    fn it_conforms() {
        let findings = testkit::check(super::plugin, &[]);
        assert!(!findings.iter().any(Finding::is_failure), "{findings:#?}");
    }
}
