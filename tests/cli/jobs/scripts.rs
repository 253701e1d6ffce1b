//! Generated job scripts.

use super::*;
use crate::calls::built;

#[test]
fn a_script_has_everything_that_was_chosen() {
    let site = Site::new();
    let flags = "-n 8 -t 2 --nodes 2 --time 2h --partition big --account p7 --module gcc/13 \
        --sbatch --mem=4G --interval 50ms --without energy,network --no-throttle";
    site.perfrig(&format!("run --script job.sh {flags} -- true")).expect(0);
    let script = site.read("job.sh");
    let directives = script.lines().filter_map(|line| line.strip_prefix("#SBATCH --"));
    assert_eq!(
        directives.collect::<Vec<_>>().join(" "),
        "mem=4G job-name=perfrig-true nodes=2 ntasks=8 cpus-per-task=2 time=2:00:00 partition=big account=p7"
    );
    for part in [
        "module load gcc/13 ",
        "--processes=8 --threads=2 --interval=50ms --no-throttle",
        "--without=network",
    ] {
        assert_has(&script, part);
    }
    assert_eq!(site.list("."), ["bin", "job.sh", "slurm"]);
    assert_eq!(site.list("slurm/jobs"), [""; 0]);
    if have("shellcheck") {
        site.shell("shellcheck --severity=warning job.sh").expect(0);
    }
    assert_has(&site.perfrig("run --script job.sh -- false").expect(2).stderr, "job.sh exists");
    assert_eq!(site.read("job.sh"), script);
}

#[test]
fn the_job_runs_the_very_words_that_it_was_given() {
    let site = Site::new();
    let (directory, word) = ("it's $(a) dir", "a 'b'\n#SBATCH `c` {{run}} $HOME\\");
    let mut submit = site.perfrig("run --submit -o");
    assert_eq!(submit.args([directory, "--", "printf", "%s", word]).expect(0).stdout, "1\n");
    assert_eq!(site.job(1).expect(0).stdout, word);
    assert_eq!(site.report(directory)["exit"]["code"], 0);
}

#[test]
fn a_site_supplies_the_template_and_defaults() {
    let site = Site::new();
    site.put(
        ".config/perfrig/config.toml",
        "[jobs]\ntemplate = 'site.sh'\ntime = 30\npartition = 'short'\nsbatch = ['--qos=low']",
    );
    let template = "#!/bin/bash\n{{directives}}\n#SBATCH --exclusive\necho before\n{{modules}}\n{{ run }}\necho after";
    site.put(".config/perfrig/site.sh", format!("\u{feff}{}", template.replace('\n', "\r\n")));
    let mut submit = site.perfrig("run --submit --partition long -- false");
    let ran = submit.env("SBATCH_PARTITION", "other").env("SBATCH_TIMELIMIT", "9").expect(0);
    assert_eq!(
        ran.warnings(),
        ["perfrig: warning: SBATCH_TIMELIMIT is set, and overrules the script's --time"]
    );
    let script = site.read("slurm/ids/1/script");
    assert_has(&script, "#SBATCH --time=30\n#SBATCH --partition=long\n#SBATCH --exclusive\n");
    assert_has(&script, "#SBATCH --qos=low\n");
    let environment = site.read("slurm/ids/1/environment");
    assert!(environment.contains("SBATCH_TIMELIMIT") && !environment.contains("SBATCH_PARTITION"));
    assert_eq!(site.job(1).expect(1).stdout, "before\nafter\n");

    for (from, to, message) in [
        ("{{ run }}", "{{runn}}", "line 6: there is no {{runn}}; did you mean 'run'?"),
        ("{{ run }}", "", "add a line with {{run}}"),
        ("{{directives}}", "set -e\n{{directives}}", "line 3: sbatch stops reading"),
    ] {
        site.put(".config/perfrig/site.sh", template.replace(from, to));
        assert_has(&site.perfrig("run --submit -- true").expect(2).stderr, message);
    }
}

#[test]
fn mistakes_are_found_before_the_queue() {
    let site = Site::new();
    site.put("bad.filter", "SCOREP_REGION_NAMES_END");
    site.put("bad.toml", "repetition = 2");
    site.perfrig("run -o done -- true").expect(0);
    site.perfrig("run --submit -o promised -- true").expect(0);
    let before = site.list(".");
    for (flags, status, message) in [
        ("--strategy finetuned --filter bad.filter -- true", 2, "bad.filter"),
        ("--strategy finetuned -- true", 125, "it needs a filter"),
        ("--strategy custom --recipe bad.toml -- true", 2, "bad.toml, line 1"),
        ("--time soon -- true", 2, "--time"),
        ("-o done -- true", 125, "done already holds"),
        ("-o promised -- true", 125, "belongs to another job"),
        ("-- ./missing", 127, "./missing is not an executable"),
    ] {
        assert_has(&site.perfrig(&format!("run --submit {flags}")).expect(status).stderr, message);
    }
    assert_has(&site.perfrig("run --time 5 -- true").expect(2).stderr, "--submit");
    assert_eq!((site.list("."), site.list("slurm/jobs").len()), (before, 1));
}

#[test]
fn a_refusal_is_shown_as_it_is_and_edits_are_kept() {
    let site = Site::new();
    let refusal = "sbatch: error: invalid partition specified: x\nsbatch: error: Batch job submission failed\n";
    site.put("slurm/refusal", refusal.trim());
    assert!(site.perfrig("run --submit -- true").expect(1).stderr.starts_with(refusal));
    assert!(!site.path("perfrig_true_initial_1x1").exists());

    let mut edited = site.perfrig("run --submit --edit-script -o out -- true");
    let ran = edited.env("EDITOR", "sed -i '2i #SBATCH --mem=1G'").expect(1);
    assert_has(&ran.stderr, "'perfrig jobs submit out/job.sh'");
    assert_eq!(site.states(), "");
    fs::remove_file(site.path("slurm/refusal")).unwrap();
    site.perfrig("jobs submit out/job.sh").expect(0);
    assert_has(&site.read("slurm/ids/1/script"), "#SBATCH --mem=1G\n");
    assert_eq!(site.states(), "pending");
}

#[test]
fn the_filter_is_settled_at_submission() {
    let site = Site::in_sandbox(built("gcc -O2 src/calls.c -o calls"));
    site.perfrig("run -o first -- ./calls 100").expect(0);
    let mut submit = site.perfrig(
        "run --submit --strategy finetuned --from first --edit-filter -o out -- ./calls 100",
    );
    site.put("mine", "SCOREP_REGION_NAMES_BEGIN\nEXCLUDE chosen_now\nSCOREP_REGION_NAMES_END");
    submit.env("EDITOR", "cp mine").expect(0);
    site.shell("rm -r first calls.filter").expect(0);
    site.job(1).env("EDITOR", "false").expect(0);
    assert_has(&site.read("out/scorep.filter"), "chosen_now");
}

#[test]
fn the_allocation_fits_the_largest_pass() {
    let site = Site::new();
    site.put("study.toml", "[sweep]\nprocesses = [1, 6, 2]\nthreads = [3, 1]");
    site.perfrig("run --script a.sh --strategy custom --recipe study.toml -- true").expect(0);
    assert_has(&site.read("a.sh"), "#SBATCH --ntasks=6\n#SBATCH --cpus-per-task=3\n");
    assert_eq!(site.read("a.sh.recipe"), site.read("study.toml"));
}

#[test]
fn the_job_goes_where_its_srun_would() {
    let site = Site::new();
    site.put(".config/perfrig/config.toml", "[jobs]\npartition = 'short'");
    site.perfrig("run --script a.sh -- srun -p big --time=9 --mem 4G true").expect(0);
    let script = site.read("a.sh");
    assert_has(&script, "#SBATCH --partition=big\n#SBATCH --time=9\n#SBATCH --mem=4G\n");
    assert!(!script.contains("=short"), "{script}");
}

#[test]
fn what_a_job_does_not_take_from_the_shell_gets_a_warning() {
    let site = Site::new();
    site.put("input", "read already\n1 2 3");
    let warnings = |flags: &str| {
        let line = format!(
            r#"exec < input; read -r _; OMP_NUM_THREADS=4 "$PERFRIG" run --submit {flags} -- cat"#
        );
        site.shell(&line).expect(0).warnings().join("\n")
    };
    let both = warnings("");
    assert_has(&both, "--sbatch=--input=FILE");
    assert_has(&both, "give -t 4");
    assert_eq!(warnings("-t 4 --sbatch=--input=input"), "");
}
