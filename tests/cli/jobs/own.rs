//! The user's own job scripts.

use super::*;

const SCRIPT: &str = r#"#!/bin/bash -e
#SBATCH --time=5
trap 'echo cleaned up after $?' EXIT
cat <<END
srun is only text here
END
cd slurm
for size in 0 3; do
    SIZE=$size "$HOME/work" \
        "a b" # the work
done"#;

fn with_script(text: &str) -> Site {
    let site = Site::new();
    site.put("job.sh", text);
    site.put("work", "#!/bin/sh\necho \"$1 $SIZE\"; exit $SIZE");
    site.shell("chmod +x work").expect(0);
    site
}

#[test]
fn the_copy_does_what_the_original_does() {
    let site = with_script(SCRIPT);
    let expected = site.shell("bash -e job.sh").expect(3).stdout;
    site.put("job.sh", format!("\u{feff}{}", SCRIPT.replace('\n', "\r\n")));
    let original = site.read("job.sh");

    let ran = site.shell(r#"echo y | "$PERFRIG" run --own-script job.sh --time 9"#).expect(0);
    assert_has(&ran.stderr, "\n+#SBATCH --time=9\n");
    assert_has(&ran.stderr, "-    SIZE=$size \"$HOME/work\" \\\n+    SIZE=$size /");
    assert_eq!(site.read("job.sh"), original);
    assert_eq!(site.job(1).expect(3).stdout, expected);
    site.forget(1);
    let job = &site.jobs()[0];
    assert_eq!((&job["state"], &job["exit_status"]), (&"failed".into(), &3.into()));
    let codes = job["experiments"].as_array().unwrap().iter();
    let codes: Vec<_> =
        codes.map(|path| site.report(path.as_str().unwrap())["exit"]["code"].clone()).collect();
    assert_eq!(codes, [0, 3]);
}

#[test]
fn nothing_is_submitted_without_a_yes() {
    let site = with_script(SCRIPT);
    site.shell(r#"echo n | "$PERFRIG" run --own-script job.sh"#).expect(1);
    assert_has(&site.perfrig("run --own-script job.sh --submit").expect(2).stderr, "--yes");
    site.perfrig("run --own-script job.sh --script job.sh").expect(2);
    assert_eq!(site.list("."), ["bin", "job.sh", "slurm", "work"]);
    assert_eq!(site.list("slurm/jobs"), [""; 0]);
}

#[test]
fn an_ambiguous_launch_line_is_asked_about() {
    let site = with_script("#!/bin/sh\nsrun ./prepare\nsrun -n 2 ./work");
    let ran = site.perfrig("run --own-script job.sh --yes").expect(2);
    assert_has(&ran.stderr, "line 2  srun ./prepare\n  line 3  srun -n 2 ./work\n");
    assert_has(&ran.stderr, "--launch-line");

    let mut terminal = terminal::Terminal::start(site.perfrig("run --own-script job.sh"));
    terminal.answer("Which lines?", "3");
    terminal.answer("[y/N]", "y");
    terminal.finish(0);
    site.perfrig("run --own-script job.sh --yes --launch-line 3").expect(0);
    site.perfrig("run --own-script job.sh --yes -- ./work").expect(0);
    for id in 1..=3 {
        let script = site.read(&format!("slurm/ids/{id}/script"));
        assert!(
            script.contains("\nsrun ./prepare\n") && script.contains(" -- srun -n 2 ./work\n"),
            "{script}"
        );
    }
}

#[test]
fn what_cannot_be_adjusted_says_why() {
    let site = Site::new();
    for (text, message) in [
        ("srun ./a", "line 1: sbatch needs an interpreter"),
        ("#!/bin/tcsh\nsrun ./a", "line 1: perfrig adjusts scripts for sh"),
        ("#!/bin/sh\n\nsrun \"./a", "line 3: a quote or bracket is never closed"),
        ("#!/bin/sh\nsrun perfrig run ./a", "line 2: it runs perfrig already"),
        ("#!/bin/sh\necho srun", "no line seems to start a program"),
    ] {
        site.put("job.sh", text);
        assert_has(&site.perfrig("run --own-script job.sh --yes").expect(2).stderr, message);
    }
}
