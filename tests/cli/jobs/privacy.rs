//! A job gets the user's flags and input, and its files give nothing away.

use super::*;
use crate::strategies::privacy::{leaks, mode};

fn shell(site: &Site, script: &str) -> Ran {
    site.shell(&format!("umask 022; set -e; mkdir -p new; {script}")).expect(0)
}

#[test]
fn copies_of_private_scripts_templates_and_recipes_are_private() {
    let site = Site::new();
    site.put("mine.sh", "#!/bin/bash\n#SBATCH -n 1\necho hush\nsrun true");
    site.put("closed/r", "[environment]\nA = 'hush'");
    site.put("site.sh", "#!/bin/bash\n{{directives}}\n{{modules}}\necho hush\n{{run}}");
    shell(&site, r#"chmod 644 mine.sh; "$PERFRIG" run --own-script mine.sh --script open.sh"#);
    assert_eq!(mode(&site, "open.sh"), "755");
    shell(
        &site,
        r#"chmod 600 mine.sh site.sh; chmod 700 closed
        "$PERFRIG" run --own-script mine.sh --script new/copy.sh
        "$PERFRIG" run --strategy custom --recipe closed/r --submit -o new/out -- printenv A
        mkdir -p .config/perfrig; printf '[jobs]\ntemplate = "../../site.sh"' >.config/perfrig/config.toml
        "$PERFRIG" run --script new/filled.sh -- true
        printf '[jobs]\nsbatch = ["--comment=hush"]' >.config/perfrig/config.toml; chmod 700 .config
        "$PERFRIG" run --script new/commented.sh -- true"#,
    );
    assert_eq!(site.job(1).expect(0).stdout, "hush\n");
    assert_eq!(leaks(&site, "new"), "");
}

#[test]
fn a_secret_makes_the_script_private_and_stays_out_of_names_and_the_list() {
    let site = Site::new();
    let ran =
        shell(&site, r#"cd new; "$PERFRIG" run --submit -- echo --token hush; "$PERFRIG" jobs"#);
    assert!(!(ran.stdout + &ran.stderr).contains("hush"));
    assert_eq!(site.job(1).expect(0).stdout, "--token hush\n");
    assert_eq!(leaks(&site, "new") + &leaks(&site, ".local"), "");
    assert!(!site.read("slurm-1.out").contains("hush"));
    shell(&site, r#""$PERFRIG" run --script new/named.sh -- TOKEN=hush true"#);
    assert_eq!(site.read("new/named.sh").matches("hush").count(), 1);
    site.put("two.sh", "#!/bin/bash\nsrun ./a --password 'a hush'\nsrun ./b");
    let choice = site.shell(r#""$PERFRIG" run --own-script two.sh --script c"#).expect(2).stderr;
    assert_has(&choice, "srun ./a --password ***\n");
}

#[test]
fn a_job_keeps_flags_that_give_the_defaults_and_reads_the_same_input() {
    let site = Site::new();
    site.put("r", "processes = 2\ninterval = '200ms'\nsources = ['task', 'network']");
    site.put("in put", "1000");
    let flags = "--strategy custom --recipe r -n 1 --interval 1 --without network";
    shell(&site, &format!(r#""$PERFRIG" run {flags} --submit -o first -- cat <'in put'"#));
    assert_eq!(site.job(1).expect(0).stdout, "1000\n");
    shell(&site, "rm 'in put'; first/reproduce.sh --submit -o again");
    assert_eq!(site.job(2).expect(0).stdout, "1000\n");
    let plan = &site.read_json("again/experiment.json")["passes"][0]["plan"];
    let values =
        Value::from_iter(["processes", "interval", "sources"].map(|key| plan[key].clone()));
    assert_eq!(values, serde_json::json!([1, 1.0, ["task"]]));
}
