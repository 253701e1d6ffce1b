//! Flags, the environment and settings files.

use crate::support::*;

#[test]
fn a_flag_beats_the_environment_which_beats_the_users_file_and_the_sites() {
    let sandbox = Sandbox::new();
    sandbox.sh(r#"mkdir bin; ln "$PERFRIG" bin/ || cp "$PERFRIG" bin/"#);
    let settings = |flags: &str, interval: Option<&str>| {
        let mut run = sandbox.command("bin/perfrig");
        run.args(format!("run -o out {flags} -- true").split_whitespace());
        run.envs(interval.map(|interval| ("PERFRIG_INTERVAL", interval))).expect(0);
        let settings = sandbox.read_json("out/experiment.json")["settings"].take();
        std::fs::remove_dir_all(sandbox.path("out")).unwrap();
        let has_network = settings["sources"].to_string().contains("network");
        format!(
            "{} {} {has_network}",
            settings["interval"], settings["options"]["energy"]["sensor"]
        )
    };
    sandbox.put(
        "etc/perfrig/config.toml",
        "interval = 2\nwithout = ['network']\nplugins.energy.sensor = 'perf'",
    );
    assert_eq!(settings("", None), r#"2.0 "perf" false"#);
    sandbox
        .put(".config/perfrig/config.toml", "interval = '3s'\n[plugins.energy]\nsensor = 'HWMON'");
    assert_eq!(settings("", None), r#"3.0 "hwmon" false"#);
    assert_eq!(settings("", Some("4")), r#"4.0 "hwmon" false"#);
    let flags = "--interval 5 --set energy.sensor=auto --without=";
    assert_eq!(settings(flags, Some("4")), r#"5.0 "auto" true"#);
}

#[test]
fn mistakes_name_the_flag_and_the_remedy_before_anything_runs() {
    let sandbox = Sandbox::new();
    for (flags, message) in [
        ("--interval 5ms", "'--interval <TIME>': the interval must be between 10ms and 24h"),
        ("--strategy inital", "there is no strategy 'inital'; did you mean 'initial'?"),
        ("--strategy task", "the choices are: custom, detailed"),
        ("--set energy", "write it as plugin.option=value"),
        ("--set enrgy.sensor=perf", "--set: there is no plugin 'enrgy'; did you mean 'energy'?"),
        ("--set energy.senser=perf", "energy has no option 'senser'; did you mean 'sensor'?"),
        ("--set energy.sensor=x", "give one of: auto, pm-counters, powercap, perf, hwmon"),
        ("--without netwerk", "--without: there is no plugin 'netwerk'"),
        ("--sysroot nowhere", "--sysroot: nowhere is not a directory"),
        ("-t 0", "--threads"),
    ] {
        sandbox.says(&format!("run {flags} -- touch x"), 2, message);
    }
    sandbox.says("run", 2, "<PROGRAM>");
    assert_eq!(sandbox.list("."), [""; 0]);

    sandbox.put(".config/perfrig/config.toml", "[plugins.energy]\n\nsensr = 'perf'");
    let ran = sandbox.perfrig("run -- true").expect(2);
    assert_has(&ran.stderr, "config.toml, line 3: energy has no option 'sensr'");
}
