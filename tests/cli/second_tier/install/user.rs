//! An ordinary user on a machine where perfrig is installed, and was not built.

use std::path::PathBuf;

use crate::second_tier::target_directory;
use crate::support::*;

/// It gets a script, and then the directories to hide.
const ISOLATE: &str = r#"set -e
script=$1; shift
mount --bind opt opt; mount -o remount,bind,ro opt
for hidden; do [ ! -e "$hidden" ] || mount -t tmpfs -o ro tmpfs "$hidden"; done
cd home
exec $BECOME bash -e -o pipefail -c "$script""#;

/// The sandbox's `opt` is read-only, and is `$OPT`. Scripts run in its `home`.
pub struct User(pub Sandbox);

impl User {
    pub fn new() -> Option<Self> {
        let user = Self(Sandbox::new());
        user.0.sh("mkdir opt home; chmod 755 . opt; chmod 777 home");
        if !user.command("true").output().is_ok_and(|output| output.status.success()) {
            skip("a mount namespace");
            return None;
        }
        let check = r#"[ $(id -u) != 0 ]; [ ! -w "$OPT" ]; [ ! -e "$CHECKOUT/Cargo.toml" ]; [ ! -e "$PERFRIG" ]"#;
        user.command(check).env("CHECKOUT", checkout()).expect(0);
        Some(user)
    }

    /// Copies a file of the checkout into the user's home.
    pub fn give(&self, file: &str) {
        self.0
            .command("install")
            .args(["-m644", "-t", "home"])
            .arg(checkout().join(file))
            .expect(0);
    }

    #[track_caller]
    pub fn run(&self, script: &str) -> Ran {
        self.command(script).expect(0)
    }

    fn command(&self, script: &str) -> std::process::Command {
        let (flags, change_user) = match is_root() {
            true => ("-m", "setpriv --reuid=65534 --regid=65534 --clear-groups"),
            false => ("-rm", "unshare --map-user=1000 --map-group=1000"),
        };
        let mut command = self.0.command("unshare");
        command.args([flags, "sh", "-c", ISOLATE, "sh", script]);
        command.arg(target_directory()).arg(checkout());
        // Where `cargo install --git` keeps its clone.
        let in_home = || Some(PathBuf::from(std::env::var_os("HOME")?).join(".cargo"));
        command.args(std::env::var_os("CARGO_HOME").map(PathBuf::from).or_else(in_home));
        command.env("BECOME", change_user).env("OPT", self.0.path("opt"));
        command.env("HOME", self.0.path("home")).env_remove("PERFRIG_PLUGIN_PATH");
        command.env("PATH", "/usr/local/bin:/usr/bin:/bin");
        command
    }

    /// The way from a source file to a report, with the perfrig in `bin`.
    pub fn measures_call_paths(&self, bin: &str) {
        self.give("tests/workloads/calls.c");
        let ran = self.run(&format!(
            r#"PATH={bin}:$PATH
            perfrig instrument cc -O2 calls.c -o calls
            perfrig run -q -- ./calls
            perfrig run -q --strategy finetuned -o tuned -- ./calls
            perfrig report tuned"#
        ));
        assert_eq!(ran.warnings(), [""; 0]);
        assert_has(&ran.stdout, "100 visits  heavy_sort");
        if have("sh5util") {
            assert!(self.0.extract("home/tuned", "Tasks")["CPUTime"].iter().sum::<f64>() > 0.0);
        }
    }

    pub fn finds_hdf5_built_into(&self, program: &str) {
        let libraries = self.run(&format!("ldd {program}")).stdout;
        assert!(!libraries.contains("hdf5") && !libraries.contains("libz"), "{libraries}");
    }
}
