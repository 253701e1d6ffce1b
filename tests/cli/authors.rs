//! What the author of a plugin uses: the examples, the guides, `plugins new` and `plugins check`.

use std::path::Path;
use std::process::Command;

use crate::support::*;

fn install_examples(sandbox: &Sandbox) {
    std::fs::create_dir_all(sandbox.path("plugins")).unwrap();
    for name in ["confidence", "numa", "pressure"] {
        let built =
            std::env::current_exe().unwrap().with_file_name(format!("libexample_{name}.so"));
        std::fs::copy(built, sandbox.path(&format!("plugins/{name}.so"))).unwrap();
    }
}

/// Takes the worked examples through `perfrig`, which knows nothing of them.
pub fn try_examples(perfrig: &Path) {
    let sandbox = Sandbox::new();
    install_examples(&sandbox);
    let run = |words: &str| {
        let mut command = sandbox.command(perfrig);
        command.args(words.split(' '));
        command
    };
    let (listed, help) = (run("plugins").expect(0).stdout, run("run --help").expect(0).stdout);
    for (name, option) in [("confidence", "within"), ("numa", "domain"), ("pressure", "stall")] {
        assert_has(&listed, &format!("plugins/{name}.so"));
        assert_has(&run(&format!("plugins info {name}")).expect(0).stdout, option);
        assert_has(&help, name);
        assert_has(&run(&format!("plugins check plugins/{name}.so")).expect(0).stdout, "ok  ");
    }
    assert_has(&help, "--set numa.domain=");
    assert_has(&run("run --strategy confidence --help").expect(0).stdout, "--within <NUMBER>");

    let machine = |scale: u32| {
        format!(
            "cd root; echo 'some total=0\nfull total={scale}500000' | tee proc/pressure/cpu > proc/pressure/io
            echo 'local_node {}\nother_node {scale}' > sys/devices/system/node/node1/numastat",
            3 * scale
        )
    };
    sandbox.sh("mkdir -p root/proc/pressure root/sys/devices/system/node/node1");
    sandbox.shell(&machine(10)).expect(0);
    let words =
        "run -o one --sysroot root --set pressure.stall=full --set numa.domain=1 -g placement";
    run(&format!("{words} -- sh -c")).arg(machine(14)).expect(0);
    let report = run("report one").expect(0).stdout;
    let line = |start: &str| report.lines().find(|line| line.contains(start)).unwrap_or(&report);
    assert_has(line("Pressure.IO"), "4.000 s");
    assert!(!report.contains("Pressure.CPU "), "{report}");
    assert_has(line("numa_local"), "12 pages");
    assert_has(line("Local pages"), "75");
    assert_has(&report, "pressure.stall=full");
    assert_has(&sandbox.read("one/report.html"), "numa_other");

    let words =
        "run -o many --strategy confidence --set confidence.within=1e-9 --most-runs 4 -- true";
    assert_has(&run(words).expect(0).stderr, "4 runs did not give the mean");
    assert_eq!(sandbox.list("many/passes").len(), 4);
    assert_has(&run("report many").expect(0).stdout, "(95% confidence, 4 runs)");
}

#[test]
fn the_worked_examples_show_everywhere() {
    try_examples(PERFRIG.as_ref());
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(checkout().join("docs").join(page)).unwrap();
    let fenced =
        text.split("```").filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    fenced.map(Into::into).collect()
}

#[test]
fn the_guides_show_code_that_is_compiled() {
    for (page, file) in [
        ("write-a-source.md", "plugins/examples/pressure/src/lib.rs"),
        ("write-a-backend.md", "plugins/examples/numa/src/lib.rs"),
        ("write-a-strategy.md", "plugins/examples/confidence/src/lib.rs"),
        ("write-a-profiler.md", "cli/scaffold/templates/profiler.rs"),
        ("write-a-check.md", "cli/scaffold/templates/check.rs"),
        ("plugins.md", "tests/plugins/logbook/src/lib.rs"),
        ("library.md", "cli/examples/slowdown.rs"),
    ] {
        let (code, blocks) =
            (std::fs::read_to_string(checkout().join(file)).unwrap(), blocks(page, "rust"));
        assert!(!blocks.is_empty(), "{page}");
        blocks.iter().for_each(|block| assert_has(&code, block));
    }
}

#[test]
fn the_guides_cpu_file_works() {
    let sandbox = Sandbox::new();
    sandbox.put(".local/share/perfrig/cpus/nextlake.toml", &blocks("cpu-files.md", "toml")[0]);
    let ran = sandbox.run("counters --arch nextlake --dry-run -g READS");
    assert_has(&ran.stdout, "CAS_COUNT_RD");
}

fn check(sandbox: &Sandbox, fault: &str) -> Command {
    let mut command = sandbox.perfrig("plugins check plugins/trial.so");
    command.env("TRIAL_FAULT", fault);
    command
}

#[test]
fn check_places_each_fault() {
    let sandbox = Sandbox::new();
    sandbox.install("trial");
    for (fault, finding) in [
        ("crash:describe", "it describes itself: it took perfrig down (ended by SIGABRT)"),
        ("crash:read", "its backend counts group WIDGETS: it took perfrig down (ended by SIGABRT)"),
        ("exit:sample", "its source samples a program: it took perfrig down (exit status 0)"),
        ("panic:next", "its strategy comes to an end: it panicked at"),
        ("print:open", "it leaves stdout to the program: it printed"),
        ("error:open", "lacks its files: asked to; answer Error::unavailable instead"),
    ] {
        let ran = check(&sandbox, fault).expect(1);
        let failed = ran.stdout.lines().filter(|line| line.starts_with("FAILED"));
        assert_has(&failed.collect::<String>(), finding);
    }
    let ran = check(&sandbox, "").env("TRIAL_NAME", "task").args(["--format", "json"]).expect(1);
    assert_eq!(ran.json()[1]["verdict"], "failed");
    assert_has(&ran.stdout, "is taken by a built-in plugin");
    assert_has(
        &check(&sandbox, "").args(["--set", "trial.wid=1"]).expect(1).stdout,
        "no option 'wid'",
    );

    sandbox.put("text.so", "words");
    assert_has(&sandbox.perfrig("plugins check text.so").expect(1).stdout, "not a shared library");
    sandbox.says("plugins check plugins", 2, "name a library");
}

#[test]
fn a_plugin_that_others_could_replace_is_refused() {
    let sandbox = Sandbox::new();
    sandbox.install("load");
    let warning = |change: &str| {
        sandbox.sh(&format!("chmod 755 plugins plugins/*; {change}"));
        let ran = sandbox.run("plugins");
        assert_eq!(ran.stdout.contains("load.so"), ran.stderr.is_empty(), "{}", ran.stderr);
        ran.stderr
    };
    for change in ["chmod o+w plugins", "chmod 1777 plugins", "chmod o+w plugins/load.so"] {
        assert_has(&warning(change), "other users can write to");
    }
    assert_has(
        &warning("mkdir -m 777 open; mv plugins/* open; ln -s ../open/load.so plugins"),
        "/open;",
    );
    assert_eq!(warning("chmod 755 open"), "");
    if !is_root() {
        return skip("root");
    }
    assert_eq!(warning("chmod g+w plugins"), "", "the group has no other member");
    assert_has(&warning("chgrp 100 plugins; chmod g+w plugins"), "other users can write to");
    assert_has(&warning("chown 12345 plugins"), "another user owns");
}

#[test]
fn new_overwrites_nothing_and_refuses_names_that_would_not_load() {
    let sandbox = Sandbox::new();
    sandbox.run("plugins new Source fan-speed");
    sandbox.put("fan-speed/src/lib.rs", "mine");
    sandbox.says("plugins new backend fan-speed", 1, "exists already");
    assert_eq!(sandbox.sh("cat fan-speed/src/lib.rs").stdout, "mine\n");
    for name in ["task", "Fans", "../up", "a_b", "9"] {
        assert_has(&sandbox.perfrig("plugins new source").arg(name).expect(2).stderr, "name");
    }
    assert_eq!(sandbox.list(""), ["fan-speed"]);
}
