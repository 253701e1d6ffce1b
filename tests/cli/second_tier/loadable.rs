//! A host that is built from a changed copy of the source: its messages have grown, and its
//! built-in plugins are libraries.

use std::path::PathBuf;
use std::sync::LazyLock;

use super::{cargo, target_directory};
use crate::support::*;

static HOST: LazyLock<PathBuf> = LazyLock::new(|| {
    let copy = Copy::new();
    grow_messages(&copy);
    make_libraries_of_built_ins(&copy);
    copy.build()
});

/// A copy of the workspace.
struct Copy(PathBuf);

impl Copy {
    fn new() -> Self {
        let copy = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("later-host");
        let _ = std::fs::remove_dir_all(&copy);
        std::fs::create_dir_all(&copy).unwrap();
        let files = perfrig_machine::entries(checkout()).into_iter();
        let sources = files.filter(|entry| {
            !entry.0.starts_with('.') && entry.0 != "target" && entry.1 != target_directory()
        });
        std::process::Command::new("cp")
            .arg("-r")
            .args(sources.map(|entry| entry.1))
            .arg(&copy)
            .expect(0);
        let copy = Self(copy);
        // Crates of one name and version would overwrite each other's builds.
        copy.edit("Cargo.toml", "\nversion = \"", "\nversion = \"7");
        copy.edit("sdk/Cargo.toml", "\nversion = \"1.", "\nversion = \"1.7");
        copy
    }

    fn edit(&self, file: &str, old: &str, new: &str) {
        let text = std::fs::read_to_string(self.0.join(file)).unwrap();
        assert_has(&text, old);
        std::fs::write(self.0.join(file), text.replace(old, new)).unwrap();
    }

    /// All in one go, or each plugin's choice of features would have the SDK built again.
    fn build(&self) -> PathBuf {
        let mut build = cargo(
            "build -p perfrig -p perfrig-source-* -p perfrig-backend-* -p perfrig-strategy-* \
             -p perfrig-profiler-* -p perfrig-check-*",
        );
        build.args((!cfg!(feature = "static-hdf5")).then_some("--no-default-features"));
        build.current_dir(&self.0).env("CARGO_TARGET_DIR", self.0.join("target"));
        build.env("CARGO_BUILD_BUILD_DIR", target_directory()).expect(0);
        self.0.join("target/debug/perfrig")
    }
}

fn grow_messages(copy: &Copy) {
    // A field in a request, a field in a reply, and a kind of request.
    copy.edit("sdk/src/source.rs", "pub struct Tick {", "pub struct Tick { pub later: u64,");
    copy.edit(
        "core/host/src/pass/sampling.rs",
        "Tick { first: false,",
        "Tick { later: 7, first: false,",
    );
    copy.edit(
        "sdk/src/plugin.rs",
        "pub struct Description {",
        "pub struct Description { pub licence: String,",
    );
    copy.edit(
        "sdk/src/wire/messages.rs",
        "enum Request {",
        "enum Request { Calibrate { rounds: u32 },",
    );
    copy.edit(
        "sdk/src/wire/client.rs",
        "let opened: Opened = self.ask(&Request::OpenSource { setup })?;",
        r#"let opened: Opened = self.ask(&Request::OpenSource { setup })?;
        if self.exchange(&Request::Calibrate { rounds: 3 }).is_err_and(|why| why.is_unsupported()) {
            self.remarks.note(format!("{} declined to calibrate.", opened.tables[0].name));
        }"#,
    );
    // A setting in the pass, which must survive a strategy that knows nothing of it.
    copy.edit("sdk/src/strategy.rs", "pub struct Pass {", "pub struct Pass { pub trace: bool,");
    copy.edit("sdk/src/strategy.rs", "processes: 1,", "processes: 1, trace: false,");
    let default_pass = "let mut pass = Pass::default();";
    copy.edit(
        "core/host/src/plugins/mod.rs",
        default_pass,
        &format!("{default_pass} pass.trace = true;"),
    );
}

fn make_libraries_of_built_ins(copy: &Copy) {
    copy.edit("cli/src/builtins.rs", "use perfrig_", "// use perfrig_");
    for kind in ["sources", "backends", "profilers", "strategies", "checks"] {
        for (name, _) in perfrig_machine::entries(checkout().join("plugins").join(kind)) {
            let library = "[lib]\ncrate-type = [\"cdylib\", \"rlib\"]\n[dependencies]";
            copy.edit(&format!("plugins/{kind}/{name}/Cargo.toml"), "[dependencies]", library);
        }
    }
}

fn install_built_ins(sandbox: &Sandbox) {
    sandbox.shell(r#"mkdir -p plugins; cp "${0%/*}"/*.so plugins"#).arg(&*HOST).expect(0);
}

#[test]
#[ignore = "second tier: it builds another host"]
fn todays_plugins_load_after_the_messages_have_grown() {
    let (host, sandbox) = (HOST.clone(), Sandbox::new());
    install_built_ins(&sandbox);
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
    let host = HOST.clone();
    let sandbox = Sandbox::with_probe();
    let list = |perfrig: &PathBuf| {
        let mut listed =
            sandbox.command(perfrig).args(["plugins", "--format=json"]).expect(0).json();
        let describe = |description: &mut serde_json::Value| {
            ["name", "options", "tables", "groups"].map(|key| description[key].take())
        };
        listed.as_array_mut().unwrap().iter_mut().map(describe).collect::<Vec<_>>()
    };
    assert!(list(&host).is_empty());
    let built_in = list(&PERFRIG.into());

    install_built_ins(&sandbox);
    assert_eq!(list(&host), built_in);
    let ran = sandbox.command(&host).args("run -o out -- ./probe burn 0.2".split(' ')).expect(0);
    assert_eq!(ran.warnings(), [""; 0]);
    assert_near(value(&sandbox.report("out")["program"]["cpu_time"]), 0.21, 0.01);
    sandbox.command(&host).args("run -o long -- sleep 0.6".split(' ')).expect(0);
    for words in ["series summary out", "report long --format json"] {
        let output =
            |perfrig: &PathBuf| sandbox.command(perfrig).args(words.split(' ')).expect(0).stdout;
        assert_eq!(output(&host), output(&PERFRIG.into()));
    }
}
