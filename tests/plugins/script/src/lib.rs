//! Gives each rank the same costs, as a profiler of a script's files might.

use perfrig_sdk::profile::{Cost, Frame, Metric, Profile, Resource};
use perfrig_sdk::{Context, OptionKind, OptionSpec, Plugin, Profiler, Program, Result};

struct Script {
    pid: u32,
    fault: String,
}

impl Profiler for Script {
    fn open(context: &mut Context) -> Result<Option<Self>> {
        Ok(Some(Self { pid: 0, fault: context.options().get("fault")? }))
    }

    fn attach(&mut self, program: &Program) -> Result<()> {
        self.pid = program.pid;
        Ok(())
    }

    fn profile(&mut self) -> Result<Profile> {
        let mut profile = Profile::default();
        let bytes = profile.metrics.number(&Metric::count("read", "Bytes <read>", "bytes"));
        let time = profile.metrics.number(&Metric::time());
        let main = profile.enter(None, &Frame::native("main"), None);
        let load = profile.enter(Some(main), &Frame::interpreted("load", "/src/job.py"), Some(8));
        for (file, size) in [("/data/<big>", 4096.0), ("/data/small", 10.0)] {
            let path = profile.with_resource(load, &Resource::new("file", file));
            profile.thread(self.pid, self.pid).add(path, bytes, size);
        }
        let thread = profile.thread(self.pid, self.pid);
        thread.add(load, time, 100.0);
        match self.fault.as_str() {
            "panic" => panic!("on request"),
            "number" => thread.costs.push(Cost { path: 99, metric: bytes, value: 1.0 }),
            "nan" => thread.costs.push(Cost { path: load, metric: bytes, value: f64::NAN }),
            "below" => thread.add(main, bytes, -1.0),
            "cancel" => thread.add(main, time, -100.0),
            "idle" => thread.costs.clear(),
            "named" => thread.name = "Interpreter".into(),
            "nameless" => _ = profile.metrics.number(&Metric::amount("", "None", "")),
            "reserved" => {
                let sent = profile.metrics.number(&Metric::count("bytes_sent", "Sent", "#"));
                profile.thread(self.pid, self.pid).add(main, sent, 7.0);
            }
            _ => {}
        }
        Ok(profile)
    }
}

fn plugin() -> Plugin {
    let fault = OptionSpec::new("fault", OptionKind::Text, "What to do wrong").default_value("");
    Plugin::new("script", "1.0.0", "Made-up costs").option(fault).profiler::<Script>()
}

perfrig_sdk::export_plugin!(plugin);
