//! A directory in which a test runs perfrig as a user would.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

pub const PERFRIG: &str = env!("CARGO_BIN_EXE_perfrig");
pub const MIB: f64 = 1024.0 * 1024.0;
pub const NOBODY: u32 = 65534;

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// What `tests/rigs/check-skips` reads.
pub fn skip_line(test: &str, need: &str) -> String {
    format!("SKIPPED {test}: needs {need}\n")
}

/// Says what the test lacks. `tests/run` then fails, unless `tests/skips.txt` excuses that need.
pub fn skip(need: &str) {
    let line = skip_line(std::thread::current().name().unwrap_or_default(), need);
    // Unlike `eprintln!`, this shows although the test passes, and no other output splits it.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// Gives `is_met`, and reports the skip if it is false. So do the three functions below.
pub fn needs(need: &str, is_met: bool) -> bool {
    if !is_met {
        skip(need);
    }
    is_met
}

pub fn have(program: &str) -> bool {
    let is_installed = perfrig_machine::find_program(program.as_ref()).is_some();
    needs(&format!("package with {program}"), is_installed)
}

/// Whether this user may count and sample its own programs.
pub fn may_count() -> bool {
    needs("perf_event", is_root() || paranoid() <= 2)
}

pub fn may_trace() -> bool {
    have("strace")
        && needs("ptrace", Command::new("strace").arg("true").output().unwrap().status.success())
}

pub fn paranoid() -> i32 {
    let level = perfrig_machine::read_line("/proc/sys/kernel/perf_event_paranoid");
    level.map_or(i32::MAX, |level| level.parse().unwrap())
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance, "{actual} is not {expected} ± {tolerance}");
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// The value of a figure in a JSON report.
#[track_caller]
pub fn value(figure: &Value) -> f64 {
    figure["value"].as_f64().unwrap_or_else(|| panic!("no value in {figure}"))
}

/// An event of the first counter group in a JSON report, or null.
pub fn event<'a>(report: &'a Value, name: &str) -> &'a Value {
    let mut events = report["counters"][0]["events"].as_array().into_iter().flatten();
    events.find(|event| event["name"] == name).unwrap_or(&Value::Null)
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into();
        Self {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Ran {
    pub fn warnings(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with("perfrig: warning: ")).collect()
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stdout))
    }
}

pub trait CommandExtras {
    /// Runs it, and checks its status.
    fn expect(&mut self, status: i32) -> Ran;
    /// Starts it, and waits for its first line, which is a process id.
    fn start(&mut self) -> (Child, i32);
}

impl CommandExtras for Command {
    #[track_caller]
    fn expect(&mut self, status: i32) -> Ran {
        let ran = Ran::from(self.output().unwrap());
        assert_eq!(ran.status, Some(status), "{self:?}\n{}\n{}", ran.stdout, ran.stderr);
        ran
    }

    fn start(&mut self) -> (Child, i32) {
        let mut child = self.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut line = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        (child, line.trim().parse().unwrap())
    }
}

pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// One that holds `./probe`.
    pub fn with_probe() -> Self {
        let sandbox = Self::new();
        sandbox.sh(r#"cc -O1 -pthread -o probe "$0"/tests/programs/probe.c"#);
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn put(&self, name: &str, text: impl std::fmt::Display) {
        perfrig_sdk::testkit::put(self.0.path(), name, text).unwrap();
    }

    pub fn list(&self, directory: &str) -> Vec<String> {
        perfrig_machine::entries(self.path(directory)).into_iter().map(|entry| entry.0).collect()
    }

    /// Whether a rank's journal says that its program runs. The file is there earlier.
    pub fn has_started(&self, experiment: &str, rank: u32) -> bool {
        let journal = fs::read(self.path(&format!("{experiment}/journal/1.{rank}")));
        journal.is_ok_and(|bytes| bytes.windows(7).any(|word| word == b"started"))
    }

    #[track_caller]
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Puts one of `tests/plugins` where perfrig finds it.
    pub fn install(&self, name: &str) -> PathBuf {
        let file = format!("libtest_plugin_{}.so", name.replace('-', "_"));
        let installed = self.path(&format!("plugins/{name}.so"));
        fs::create_dir_all(self.path("plugins")).unwrap();
        fs::copy(std::env::current_exe().unwrap().with_file_name(file), &installed).unwrap();
        installed
    }

    /// Runs here, with none of the developer's settings. `$PERFRIG` names the binary.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.0.path()).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.0.path());
        command.env("PERFRIG", PERFRIG).env("PERFRIG_PLUGIN_PATH", self.path("plugins"));
        // Which lines fit one screen depends on the findings, and so on the machine's load.
        command.env("PERFRIG_FULL", "1");
        command
    }

    /// `words` are split at spaces.
    pub fn perfrig(&self, words: &str) -> Command {
        let mut command = self.command(PERFRIG);
        command.args(words.split_whitespace());
        command
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.command("sh");
        command.args(["-c", script]);
        command
    }

    /// Runs a script that must succeed, with the checkout in `$0`.
    #[track_caller]
    pub fn sh(&self, script: &str) -> Ran {
        self.shell(script).arg(checkout()).expect(0)
    }

    /// Runs perfrig, which must succeed.
    #[track_caller]
    pub fn run(&self, words: &str) -> Ran {
        self.perfrig(words).expect(0)
    }

    /// Runs perfrig, and checks its status and a part of its messages.
    #[track_caller]
    pub fn says(&self, words: &str, status: i32, message: &str) {
        assert_has(&self.perfrig(words).expect(status).stderr, message);
    }

    /// Runs `script` with a file system of this size at `disk`.
    #[track_caller]
    pub fn on_disk_of(&self, size: &str, script: &str, status: i32) -> Option<Ran> {
        let mounted = |script: &str| {
            let mut command = self.command("unshare");
            command.arg(if is_root() { "-m" } else { "-rm" }).args(["sh", "-c"]);
            command.arg(format!(
                "mkdir -p disk && mount -t tmpfs -o size={size} tmpfs disk && {{ {script}\n}}"
            ));
            command
        };
        if !needs("a mount namespace", mounted("true").output().unwrap().status.success()) {
            return None;
        }
        Some(mounted(script).expect(status))
    }

    /// Like [`Self::perfrig`], but never as root.
    pub fn perfrig_unprivileged(&self, words: &str) -> Command {
        if !is_root() {
            return self.perfrig(words);
        }
        fs::set_permissions(self.0.path(), fs::Permissions::from_mode(0o777)).unwrap();
        // The checkout may be closed to other users.
        self.shell(r#"[ -e perfrig ] || ln "$PERFRIG" perfrig || cp "$PERFRIG" perfrig"#).expect(0);
        let mut command = self.command(self.path("perfrig"));
        command.args(words.split_whitespace()).uid(NOBODY).gid(NOBODY).env("TMPDIR", self.0.path());
        command
    }

    pub fn report(&self, directory: &str) -> Value {
        self.perfrig("report --format json").arg(directory).expect(0).json()
    }

    /// A series as Slurm's own sh5util extracts it: each column's values by name.
    pub fn extract(&self, directory: &str, series: &str) -> BTreeMap<String, Vec<f64>> {
        self.put("slurm.conf", "ClusterName=test\nSlurmctldHost=localhost(127.0.0.1)");
        let mut sh5util = self.command("sh5util");
        sh5util.env("SLURM_CONF", self.path("slurm.conf"));
        sh5util.args(["-p", ".", "-j", "1", "-E", "-l", "Node:TimeSeries", "-o", "rows.csv"]);
        sh5util.args(["-s", series, "-i", &format!("{directory}/series.h5")]).expect(0);
        let csv = self.read("rows.csv");
        let lines: Vec<Vec<&str>> = csv.lines().map(|line| line.split(',').collect()).collect();
        let column =
            |at: usize| lines[1..].iter().filter_map(|line| line[at].parse().ok()).collect();
        lines[0].iter().enumerate().map(|(at, name)| (name.to_string(), column(at))).collect()
    }
}
