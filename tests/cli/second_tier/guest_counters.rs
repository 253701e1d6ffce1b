//! What the ARM and POWER guests prove about `perfrig counters`.

use serde_json::Value;

use crate::likwid::encodings::{ARM, Comparison, POWER};
use crate::likwid::{cells, markers, total};
use crate::support::*;

const INSTRUCTIONS: f64 = 40e6;

/// It runs with `perf_event_paranoid` at 2. `count` takes a user, flags and the passes.
const SCRIPT: &str = r#"count() {
    su "$1" -c "/mnt/perfrig counters --format json $2 /mnt/marked loop ${3:-20000000}"
    echo ----
}
count root "-C 0 -g CLOCK"
count bob "-g CLOCK"
count root "-m -g CLOCK"
count bob "-C 0 -m -g CLOCK"
count bob "-g $MANY"
count root "-m -g BRANCH"
echo 1 2>/dev/null > /proc/sys/kernel/perf_user_access
count root "-m -g $NAME:KERNEL" 1000
su bob -c "/mnt/perfrig run -q -g CLOCK -o clock -- /mnt/marked loop 20000000"
/mnt/perfrig report --format json clock
echo ----
/mnt/pfm < /mnt/questions"#;

fn instructions(is_arm: bool) -> &'static str {
    if is_arm { "INST_RETIRED" } else { "PM_RUN_INST_CMPL" }
}

pub struct Checks {
    comparison: Comparison,
    is_arm: bool,
    cpu: String,
}

impl Checks {
    /// Adds the script `counters` and what it needs to the guest's directory.
    pub fn prepare(sandbox: &Sandbox, target: &str, cpu: &str) -> Self {
        let (is_arm, compiler) = (target == "aarch64", format!("{target}-linux-gnu-gcc"));
        let comparison = Comparison::new(if is_arm { &ARM } else { &POWER });
        let many = ["instructions"; 12].join(",");
        sandbox
            .put("guest/counters", format!("MANY={many} NAME={}\n{SCRIPT}", instructions(is_arm)));
        sandbox.put("guest/questions", comparison.questions.trim_end());
        markers::build(sandbox, &compiler);
        std::fs::rename(sandbox.path("marked"), sandbox.path("guest/marked")).unwrap();
        let source = checkout().join("tests/programs/pfm.c");
        sandbox.command(compiler).arg(source).args(["-o", "guest/pfm"]).expect(0);
        Self { comparison, is_arm, cpu: cpu.into() }
    }

    pub fn check(&self, parts: &[&str], stderr: &str) {
        let json = |at: usize| serde_json::from_str::<Value>(parts[at]).expect(stderr);
        let name = instructions(self.is_arm);
        let [root, user, root_region, user_region, shared, rivals, direct, run] =
            std::array::from_fn(json);
        let kind = root["cpu"]["kind"].as_str().unwrap().to_lowercase().replace(' ', "-");
        assert_has(&kind, &self.cpu);
        let excess = |counted: &Value| total(&counted["results"][0], name) - INSTRUCTIONS;
        let all = [&root, &user, &root_region, &user_region].map(excess);
        println!("{}: instructions beyond the loop's: {all:?}", self.cpu);
        // The emulated POWER counts the kernel's work too, even when told not to.
        let (program, region) = if self.is_arm { (0.02, 1e-5) } else { (0.5, 0.02) };
        for (excess, limit) in all.into_iter().zip([program, program, region, region]) {
            assert!((0.0..limit * INSTRUCTIONS).contains(&excess), "{all:?}");
        }
        // A read through the kernel would add some 2000 of its instructions to the loop's 2000.
        let with_kernel = total(&direct["results"][0], name);
        assert!(!self.is_arm || (2000.0..2600.0).contains(&with_kernel), "{with_kernel}");
        assert!(!root["notes"].to_string().contains("own threads"));
        assert_has(&user["notes"].to_string(), "sysctl kernel.perf_event_paranoid=0");
        assert_near(total(&user["results"][0], "CPI"), 1.0, if self.is_arm { 0.01 } else { 0.9 });
        assert_near(value(event(&run, name)) / INSTRUCTIONS, 1.0, program);

        // On POWER the two branch events need the same counter.
        for event in rivals["results"][0]["events"].as_array().unwrap() {
            assert!(event["cells"][0]["value"].is_number(), "{event}");
        }
        let scaled = &cells(&shared["results"][0], "instructions")[0];
        assert!(scaled["coverage"].as_f64().unwrap() < 0.9, "{scaled}");
        assert_near(value(scaled) / INSTRUCTIONS, 1.0, 0.25);
        self.comparison.check(parts[8], if self.is_arm { 0x4800_0000 } else { 0 });
    }
}
