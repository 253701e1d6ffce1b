//! Today's plugins in hosts that are built from a changed copy of the source.

use std::path::PathBuf;

use super::{cargo, target_directory};
use crate::support::*;

/// A copy of the workspace, at the same place each time so that its build can be reused.
struct Copy(PathBuf);

impl Copy {
    /// `minor` must be its own: crates of one name and version would overwrite each other's builds.
    fn new(name: &str, minor: u32) -> Self {
        let copy = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
        let _ = std::fs::remove_dir_all(&copy);
        std::fs::create_dir_all(&copy).unwrap();
        let mut cp = std::process::Command::new("cp");
        cp.args(["-r", "Cargo.toml", "Cargo.lock", "sdk", "core", "plugins", "cli", "tests"]);
        cp.arg(&copy).current_dir(checkout()).expect(0);
        let copy = Self(copy);
        copy.edit("Cargo.toml", "\nversion = \"", &format!("\nversion = \"{minor}"));
        copy.edit("sdk/Cargo.toml", "\nversion = \"1.", &format!("\nversion = \"1.{minor}"));
        copy
    }

    fn edit(&self, file: &str, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.0.join(file)).unwrap();
        assert_has(&text, old);
        std::fs::write(self.0.join(file), text.replace(old, new)).unwrap();
    }

    /// Gives the directory of what was built.
    fn build(&self, words: &str) -> PathBuf {
        let mut build = cargo(words);
        build.current_dir(&self.0).env("CARGO_TARGET_DIR", self.0.join("target"));
        build.env("CARGO_BUILD_BUILD_DIR", target_directory()).expect(0);
        self.0.join("target/debug")
    }
}

#[test]
#[ignore = "second tier: it builds another host"]
fn todays_plugins_load_after_the_messages_have_grown() {
    let later = Copy::new("later-host", 7);
    // A field in a request, a field in a reply, and a kind of request.
    later.edit("sdk/src/wire/mod.rs", "pub struct Tick {", "pub struct Tick { pub later: u64,");
    later.edit(
        "core/host/src/pass/sampling.rs",
        "Tick { first: false,",
        "Tick { later: 7, first: false,",
    );
    later.edit(
        "sdk/src/plugin.rs",
        "pub struct Description {",
        "pub struct Description { pub licence: String,",
    );
    later.edit(
        "sdk/src/wire/mod.rs",
        "enum Request {",
        "enum Request { Calibrate { rounds: u32 },",
    );
    later.edit(
        "sdk/src/wire/client.rs",
        "let opened: Opened = self.ask(&Request::OpenSource { setup })?;",
        r#"let opened: Opened = self.ask(&Request::OpenSource { setup })?;
        if self.exchange(&Request::Calibrate { rounds: 3 }).is_err_and(|it| it.is_unsupported()) {
            self.remarks.note(format!("{} declined to calibrate.", opened.tables[0].name));
        }"#,
    );
    // A setting in the pass, which must survive a strategy that knows nothing of it.
    later.edit("sdk/src/strategy.rs", "pub struct Pass {", "pub struct Pass { pub trace: bool,");
    later.edit("sdk/src/strategy.rs", "processes: 1,", "processes: 1, trace: false,");
    let default_pass = "let mut pass = Pass::default();";
    later.edit(
        "core/host/src/plugins/mod.rs",
        default_pass,
        &format!("{default_pass} pass.trace = true;"),
    );
    let host = later.build("build -p perfrig").join("perfrig");

    let sandbox = Sandbox::new();
    sandbox.install("load");
    sandbox.install("trial");
    let info = sandbox.command(&host).args(["plugins", "info", "load", "--format=json"]).expect(0);
    assert_eq!(info.json()["licence"], "");
    let ran = sandbox.command(&host).args(["run", "--strategy", "trial", "--", "true"]).expect(0);
    assert_eq!(ran.warnings(), [""; 0]);
    for expected in ["Load declined to calibrate.", "Load.OneMinute", "GADGETS from trial, pass 2"]
    {
        assert_has(&ran.stderr, expected);
    }
    let experiment = sandbox.read_json("perfrig_true_trial_1x1/experiment.json");
    assert_eq!(experiment["passes"][1]["plan"]["trace"], true);
}

#[test]
#[ignore = "second tier: it builds another host"]
fn built_in_plugins_work_as_libraries() {
    let bare = Copy::new("bare", 8);
    bare.edit("cli/src/builtins.rs", "use perfrig_", "// use perfrig_");
    let host = bare.build("build -p perfrig").join("perfrig");
    let sandbox = Sandbox::with_probe();
    let list = |perfrig: &PathBuf| {
        let mut listed =
            sandbox.command(perfrig).args(["plugins", "--format=json"]).expect(0).json();
        let describe = |it: &mut serde_json::Value| {
            ["name", "options", "tables", "groups"].map(|key| it[key].take())
        };
        listed.as_array_mut().unwrap().iter_mut().map(describe).collect::<Vec<_>>()
    };
    assert!(list(&host).is_empty());
    let built_in = list(&PERFRIG.into());

    for (kinds, kind) in
        [("sources", "source"), ("backends", "backend"), ("strategies", "strategy")]
    {
        for (name, _) in perfrig_machine::entries(checkout().join("plugins").join(kinds)) {
            bare.build(&format!("rustc -p perfrig-{kind}-{name} --crate-type cdylib"));
        }
    }
    sandbox.shell(r#"mkdir plugins; cp "${0%/*}"/*.so plugins"#).arg(&host).expect(0);
    assert_eq!(list(&host), built_in);
    let ran = sandbox.command(&host).args("run -o out -- ./probe burn 0.2".split(' ')).expect(0);
    assert_eq!(ran.warnings(), [""; 0]);
    assert_near(value(&sandbox.report("out")["program"]["cpu_time"]), 0.21, 0.01);
    let summary = |perfrig: &PathBuf| {
        sandbox.command(perfrig).args(["series", "summary", "out"]).expect(0).stdout
    };
    assert_eq!(summary(&host), summary(&PERFRIG.into()));
}
