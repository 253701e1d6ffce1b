use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use perfrig_runtime::preload::timers::{Mode, Note, Obstacle, Sampling, Timers, why_no_sampling};
use tempfile::TempDir;

pub const MILLISECOND: u64 = 1_000_000;
pub const STACK_BYTES: usize = 16 << 10;

/// Gives `is_met`, and reports the skip if it is false, in the words that `tests/run` looks for.
pub fn needs(need: &str, is_met: bool) -> bool {
    let line = format!("SKIPPED {}: needs {need}\n", std::thread::current().name().unwrap());
    if !is_met {
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }
    is_met
}

pub fn can_sample() -> bool {
    needs("harmless CPU timers", why_no_sampling().is_none())
}

pub fn succeeds(line: &str) -> bool {
    Command::new("sh").args(["-c", line]).output().unwrap().status.success()
}

pub fn have(program: &str) -> bool {
    needs(&format!("package with {program}"), succeeds(&format!("command -v {program}")))
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// One with a program of `tests/programs/timers`.
    pub fn with(program: &str) -> Self {
        let folder = Self::new();
        folder.compile(&format!("cc $SOURCES/{program}.c -o {program}"));
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn compile(&self, line: &str) {
        let sources = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/programs/timers");
        // A lazily bound call needs more stack than some cases leave.
        let mut command = self.shell(&format!("{line} -O1 -pthread -Wl,-z,now"));
        let output = command.env("SOURCES", sources).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
    }

    /// Another process writes it, since a file that this one has had open may be busy for a while.
    pub fn put_script(&self, name: &str, text: &str) {
        let mut command = self.shell(&format!("printf '%s\\n' \"$TEXT\" >{name}"));
        assert!(command.env("TEXT", text).status().unwrap().success());
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn shell(&self, line: &str) -> Command {
        self.command(&["sh", "-c", line])
    }

    pub fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(words[0]);
        command.args(&words[1..]).current_dir(&self.0).stdin(Stdio::null());
        command.env_remove("LD_PRELOAD");
        command
    }

    /// Runs a line of words that must succeed.
    pub fn run(&self, sampling: Sampling, line: &str) -> Run {
        let run = measure(sampling, &mut self.command(&Vec::from_iter(line.split(' '))));
        assert!(
            run.status.success() && run.errors.is_empty(),
            "{line}: {} {}",
            run.status,
            run.errors
        );
        run
    }

    /// Runs a shell's line with and without the library. It must print and end alike.
    pub fn compare(&self, line: &str) -> Run {
        let plain = self.shell(line).output().unwrap();
        let run = measure(Sampling::All, &mut self.shell(line));
        assert_eq!(run.errors, String::from_utf8_lossy(&plain.stderr), "{line}");
        assert_eq!(run.output, String::from_utf8_lossy(&plain.stdout), "{line}");
        assert_eq!(run.status, plain.status, "{line}");
        run
    }
}

pub struct Run {
    pub pid: u32,
    pub status: ExitStatus,
    pub output: String,
    pub errors: String,
    pub notes: Vec<Note<'static>>,
}

pub fn timers(sampling: Sampling) -> Timers {
    let timers = Timers::new(STACK_BYTES, "", true).unwrap();
    timers.set_sampling(sampling, 4 * MILLISECOND);
    timers
}

fn kept(note: Note) -> Note<'static> {
    let keep = |bytes: &[u8]| &*bytes.to_vec().leak();
    match note {
        Note::Exec { pid, parent, time, command, is_python } => {
            Note::Exec { pid, parent, time, command: keep(command), is_python }
        }
        Note::Started { pid, tid, parent, time } => Note::Started { pid, tid, parent, time },
        Note::ThreadEnded { pid, tid, time, cpu_ns, system_ns, blocks } => {
            Note::ThreadEnded { pid, tid, time, cpu_ns, system_ns, blocks }
        }
        Note::ProcessEnded { pid, time, user_ns, system_ns, peak_bytes, before_exec } => {
            Note::ProcessEnded { pid, time, user_ns, system_ns, peak_bytes, before_exec }
        }
        Note::Sample { pid, tid, time, period_ns, mode, registers, stack, python } => {
            let (registers, stack) = (keep(registers), keep(stack));
            let python = python.map(|it| perfrig_python::Stack(keep(it.0)));
            Note::Sample { pid, tid, time, period_ns, mode, registers, stack, python }
        }
        Note::Stack { pid, tid, time, table, tag, .. } => {
            Note::Stack { pid, tid, time, table, tag, registers: &[], stack: &[], python: None }
        }
        Note::Unsampled { pid, tid, time, why } => Note::Unsampled { pid, tid, time, why },
        Note::Heap { pid, time, events } => Note::Heap { pid, time, events },
        Note::Lost { count } => Note::Lost { count },
    }
}

pub fn measure(sampling: Sampling, command: &mut Command) -> Run {
    let mut timers = timers(sampling);
    command.envs(timers.list_entries());
    watch(&mut timers, command)
}

pub fn watch(timers: &mut Timers, command: &mut Command) -> Run {
    let folder = Folder::new();
    let [output, errors] = ["output", "errors"].map(|name| folder.path(name));
    command.stdout(File::create(&output).unwrap()).stderr(File::create(&errors).unwrap());
    let (mut child, mut notes) = (command.spawn().unwrap(), Vec::new());
    while child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(10));
        timers.drain(|note| notes.push(kept(note)));
    }
    timers.drain(|note| notes.push(kept(note)));
    let [output, errors] = [output, errors].map(|file| fs::read_to_string(file).unwrap());
    Run { pid: child.id(), status: child.wait().unwrap(), output, errors, notes }
}

impl Run {
    pub fn commands(&self) -> Vec<&str> {
        let command = |note: &Note<'static>| match note {
            Note::Exec { command, .. } => std::str::from_utf8(command).ok(),
            _ => None,
        };
        self.notes.iter().filter_map(command).collect()
    }

    /// In seconds.
    pub fn sampled(&self, modes: &[Mode]) -> f64 {
        let period = |note: &Note| match *note {
            Note::Sample { mode, period_ns, .. } if modes.contains(&mode) => period_ns,
            _ => 0,
        };
        self.notes.iter().map(period).sum::<u64>() as f64 * 1e-9
    }

    pub fn sampled_threads(&self) -> Vec<u32> {
        let thread = |note: &Note| match *note {
            Note::Sample { tid, .. } => Some(tid),
            _ => None,
        };
        let mut threads: Vec<_> = self.notes.iter().filter_map(thread).collect();
        threads.sort_unstable();
        threads.dedup();
        threads
    }

    pub fn obstacles(&self) -> Vec<Obstacle> {
        let obstacle = |note: &Note| match *note {
            Note::Unsampled { why, .. } => Some(why),
            _ => None,
        };
        self.notes.iter().filter_map(obstacle).collect()
    }

    /// User and system seconds of the process that ended last, by `getrusage`.
    pub fn usage(&self) -> [f64; 2] {
        let usage = |note: &Note| match *note {
            Note::ProcessEnded { user_ns, system_ns, .. } => Some([user_ns, system_ns]),
            _ => None,
        };
        self.notes.iter().rev().find_map(usage).unwrap().map(|time| time as f64 * 1e-9)
    }
}
