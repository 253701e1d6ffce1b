//! Runs the SDK's conformance kit on a library, in a child process, so that a crash is a finding.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::AsFd;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use perfrig_machine::trust;
use perfrig_sdk::testkit::{Finding, Step, Verdict, check_endpoint};
use perfrig_sdk::{Exit, OsText};
use perfrig_settings::Assignment;

use super::options::resolve_options;
use super::{Plugins, describe, library};
use crate::{Error, Warnings};

/// As long as a measurement waits for one call.
const TIMEOUT: Duration = Duration::from_secs(20);
const LOADS: &str = "it loads";

fn verdict(result: Result<(), String>) -> Verdict {
    result.map_or_else(Verdict::Failed, |()| Verdict::Passed)
}

/// Checks each plugin in `file`. `helper` is as in [`crate::Request`].
pub fn check_library(
    file: &Path,
    options: &[Assignment],
    helper: &[OsText],
) -> Result<Vec<Finding>, Error> {
    let file = std::path::absolute(file).ok().filter(|path| path.is_file()).ok_or_else(|| {
        let remedy = "name a library, such as target/release/libNAME.so";
        Error::Usage(format!("{} is not a file; {remedy}", file.display()))
    })?;
    let mut findings = follow_child(&file, options, helper).map_err(Error::system("check it"))?;
    findings.push(Finding::new("only trusted users can change it", verdict(trust::check(&file))));
    Ok(findings)
}

/// The child's standard input is the writing end of the pipe for its steps.
fn follow_child(
    file: &Path,
    options: &[Assignment],
    helper: &[OsText],
) -> io::Result<Vec<Finding>> {
    let (program, arguments) = helper.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let (steps, their_end) = io::pipe()?;
    let printed = File::from(rustix::fs::memfd_create("stdout", rustix::fs::MemfdFlags::CLOEXEC)?);
    let mut child = Command::new(program.as_os_str())
        .args(arguments.iter().map(OsText::as_os_str))
        .arg(crate::roles::CHECK)
        .arg(file)
        .args(options.iter().flat_map(|set| [&set.plugin, &set.option, &set.value]))
        .stdin(their_end)
        .stdout(printed.try_clone()?)
        .stderr(Stdio::inherit())
        .spawn()?;
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(steps).lines().try_for_each(|line| sender.send(line))
    });

    let (mut findings, mut begun) = (Vec::new(), Some(LOADS.to_owned()));
    let has_hung = loop {
        match lines.recv_timeout(TIMEOUT) {
            Ok(line) => match serde_json::from_str(&line?)? {
                Step::Begun(check) => begun = Some(check),
                Step::Found(finding) => (begun, ()) = (None, findings.push(finding)),
            },
            Err(why) => break why == RecvTimeoutError::Timeout,
        }
    };
    if has_hung {
        child.kill()?;
    }
    let status = child.wait()?;
    let exit = status
        .signal()
        .map_or(Exit::Code(status.code().unwrap_or(0) as u8), |signal| Exit::Signal(signal as u8));
    if begun.is_some() || !status.success() {
        let why = match has_hung {
            true => format!("it hung for {} s", TIMEOUT.as_secs()),
            false => format!("it took perfrig down ({exit})"),
        };
        findings.push(Finding::new(
            &begun.unwrap_or("it lets perfrig end".into()),
            Verdict::Failed(why),
        ));
    }
    let is_silent = match printed.metadata()?.len() {
        0 => Ok(()),
        bytes => Err(format!("it printed {bytes} bytes; use remarks instead")),
    };
    findings.push(Finding::new("it leaves stdout to the program", verdict(is_silent)));
    Ok(findings)
}

/// What the child does. `options` are triples of plugin, option and value.
pub fn check_here(file: &Path, options: &[OsString]) -> io::Result<()> {
    let mut pipe = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    let mut tell = |step: Step| {
        let line = serde_json::to_string(&step).unwrap_or_default() + "\n";
        let _ = pipe.write_all(line.as_bytes());
    };
    let connects = library::open(file);
    tell(Step::Found(Finding::new(LOADS, verdict(connects.clone().map(drop)))));
    let words: Vec<_> = options.iter().map(|word| word.to_string_lossy()).collect();
    let assignments = words.chunks_exact(3).map(|words| Assignment {
        plugin: words[0].to_string(),
        option: words[1].to_string(),
        value: words[2].to_string(),
        origin: "--set".into(),
        plugin_may_be_absent: false,
    });
    let (assignments, quiet) = (Vec::from_iter(assignments), Warnings::new(|_| {}));
    let mut plugins = Plugins::discover(&[], &quiet);
    for connect in connects.unwrap_or_default() {
        tell(Step::Begun("it describes itself".into()));
        let mut options = Default::default();
        if let Ok(plugin) = describe(connect, Some(file)) {
            let name = plugin.description.name.clone();
            let resolved = plugins.add(plugin).and_then(|()| {
                resolve_options(&plugins, &assignments, &quiet).map_err(|error| error.to_string())
            });
            let check = format!("'{name}' fits in, with these options");
            tell(Step::Found(Finding::new(&check, verdict(resolved.clone().map(drop)))));
            options = resolved.ok().and_then(|mut error| error.remove(&name));
        }
        let given: Vec<_> = options.iter().flat_map(perfrig_sdk::Options::iter).collect();
        check_endpoint(&|| connect(), &given, &mut tell);
    }
    Ok(())
}
