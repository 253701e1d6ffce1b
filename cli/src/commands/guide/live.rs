//! A measurement on this machine, with a line of progress below the program's output.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::Command;
use std::time::Instant;

use dialoguer::console::Term;
use perfrig_experiment::EXPERIMENT_FILE;
use perfrig_machine::process::{Stat, seconds, with_descendants};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{tcgetwinsize, tcsetwinsize};

use super::ask::{Answer, heading};
use super::settings::Run;
use super::step;
use crate::output;

const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 500_000_000 };
const ERASE_LINE: &str = "\r\x1b[K";

/// Gives the experiment, if there is one.
pub fn measure(run: &Run) -> Answer<Option<PathBuf>> {
    heading("Measuring");
    let has_results = || run.directory().join(EXPERIMENT_FILE).exists();
    let is_anothers = has_results();
    if let Err(error) = watch(step::shown(&run.words(&[]))) {
        output::error(&format!("cannot follow the measurement: {error}"));
    }
    Ok((has_results() && !is_anothers).then(|| run.directory()))
}

/// The end to read, and the end to write to. On a pipe, programs would hold their output back.
fn terminal() -> io::Result<(File, File)> {
    let reader = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    grantpt(&reader).and_then(|()| unlockpt(&reader))?;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let writer = rustix::fs::open(ptsname(&reader, Vec::new())?, flags, Mode::empty())?;
    let _ = tcgetwinsize(io::stderr()).and_then(|size| tcsetwinsize(&writer, size));
    Ok((reader.into(), writer.into()))
}

fn watch(mut command: Command) -> io::Result<()> {
    let Ok((mut reader, writer)) = terminal() else { return command.status().map(drop) };
    let mut child = command.stdout(writer.try_clone()?).stderr(writer).spawn()?;
    drop(command);
    let (start, mut buffer) = (Instant::now(), vec![0; 1 << 16]);
    let (mut starts_line, mut is_drawn) = (true, false);
    let mut ended: Option<Instant> = None;
    // What the program has left running may hold the terminal for ever.
    while ended.is_none_or(|end| end.elapsed().as_secs() < 2) {
        let has_output =
            poll(&mut [PollFd::new(&reader, PollFlags::IN)], Some(&TICK)).unwrap_or(0) > 0;
        if std::mem::take(&mut is_drawn) {
            output::to_stderr(ERASE_LINE);
        }
        if has_output {
            let Ok(length @ 1..) = reader.read(&mut buffer) else { break };
            let _ = io::stderr().write_all(&buffer[..length]);
            starts_line = buffer[length - 1] == b'\n';
        }
        ended = ended.or(child.try_wait()?.map(|_| Instant::now()));
        if starts_line && ended.is_none() && !has_output {
            let line = format!(
                "{} s so far, with {:.1} s of CPU time on this machine; Ctrl-C stops the program",
                start.elapsed().as_secs(),
                cpu_seconds(child.id())
            );
            let width = usize::from(Term::stderr().size().1).saturating_sub(1);
            output::to_stderr(&line[..line.len().min(width)]);
            is_drawn = true;
        }
    }
    child.wait().map(drop)
}

/// Of a process and its descendants, living or not.
fn cpu_seconds(root: u32) -> f64 {
    let ticks = |stat: Stat| {
        stat.user_ticks + stat.system_ticks + stat.children_user_ticks + stat.children_system_ticks
    };
    seconds(with_descendants(vec![root]).into_iter().filter_map(Stat::of).map(ticks).sum())
}
