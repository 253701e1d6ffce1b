//! Starts and stops the daemon. No test here asks for a counter, so no register is touched.

use std::io::{BufRead, BufReader};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use perfrig_access::Client;
use rustix::process::{Pid, Signal, getegid, kill_process};

const DAEMON: &str = env!("CARGO_BIN_EXE_perfrig-accessd");

fn daemon(socket: &Path) -> Command {
    let mut command = Command::new(DAEMON);
    command.args(["--clients", "8", "--group", &getegid().as_raw().to_string(), "--socket"]);
    command.arg(socket).stderr(Stdio::piped());
    command
}

fn start(daemon: &mut Command) -> Child {
    let (mut child, mut line) = (daemon.spawn().unwrap(), String::new());
    BufReader::new(child.stderr.take().unwrap()).read_line(&mut line).unwrap();
    assert!(line.starts_with("perfrig-accessd: serving group"), "{line}");
    child
}

fn failure(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn it_takes_over_only_a_dead_daemons_socket_and_removes_its_own() {
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("run/access.sock");
    let mut first = start(&mut daemon(&socket));
    assert_eq!(socket.metadata().unwrap().permissions().mode() & 0o666, 0o666);
    assert!(failure(&mut daemon(&socket)).contains("Address already in use"));
    first.kill().unwrap();
    first.wait().unwrap();
    assert!(Client::connect(&socket).err().unwrap().reason.contains("is not running"));

    let mut second = start(&mut daemon(&socket));
    let status = std::fs::read_to_string(format!("/proc/{}/status", second.id())).unwrap();
    let permitted = status.lines().find_map(|line| line.strip_prefix("CapPrm:\t")).unwrap();
    assert_eq!(u64::from_str_radix(permitted, 16).unwrap() & !(1 << 17), 0, "only CAP_SYS_RAWIO");
    // Its log is closed by now.
    kill_process(Pid::from_child(&second), Signal::TERM).unwrap();
    assert!(second.wait().unwrap().success() && !socket.exists());
}

#[test]
fn it_takes_the_socket_that_systemd_passes() {
    let directory = tempfile::tempdir().unwrap();
    let socket = directory.path().join("passed.sock");
    let passing = |passed: OwnedFd| {
        let script = r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" "$@" 3<&0"#;
        let mut command = Command::new("sh");
        command.args(["-c", script, DAEMON]).args(daemon(&directory.path().join("own")).get_args());
        command.stdin(passed).stderr(Stdio::piped());
        command
    };
    let mut child = start(&mut passing(perfrig_access::listen(&socket).unwrap()));
    // A container may hide its cgroups.
    let refusal = Client::connect(&socket).err();
    assert!(refusal.is_none_or(|refusal| refusal.reason.contains("cpuset")));
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    assert!(child.wait().unwrap().success() && socket.exists());

    let stream = UnixListener::bind(directory.path().join("stream")).unwrap();
    assert!(failure(&mut passing(stream.into())).contains("needs ListenSequentialPacket"));
}

#[test]
fn wrong_flags_name_the_remedy() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("precious");
    std::fs::write(&file, "text").unwrap();
    assert!(failure(&mut daemon(&file)).contains("see --socket"));
    assert!(
        failure(daemon(&file).args(["--group", "no such"])).contains("name another with --group")
    );
    assert!(failure(daemon(&file).args(["--energy-interval", "0"])).contains("1..=10000"));
    assert_eq!(std::fs::read(&file).unwrap(), b"text");
}
