//! Which launcher `-n` chooses for a program that loads its MPI late.

use super::with_mpi4py;
use crate::calls::{WithMpi, installed_mpis};
use crate::support::*;

/// In it, `mpirun` is MPICH's and `python3` has the mpi4py for Open MPI.
fn with_both_mpis() -> Option<Sandbox> {
    let python = with_mpi4py().filter(|_| installed_mpis().count() == 2)?;
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        r#"cp "$0"/tests/programs/python/ranks.py .; mkdir bin; ln -s {} bin/python3
        ln -s "$(command -v mpirun.mpich)" bin/mpirun; ln -s mpirun bin/mpiexec"#,
        python.path.display()
    ));
    Some(sandbox)
}

fn script(sandbox: &Sandbox, name: &str, text: &str) {
    sandbox.put(name, text);
    sandbox.command("chmod").args(["+x", name]).expect(0);
}

#[track_caller]
fn run(sandbox: &Sandbox, before: &str, words: &str) -> Ran {
    let line = format!(r#"PATH=$PWD/bin:$PATH {before} "$PERFRIG" run -n 2 {words}"#);
    sandbox.shell(&line).with_mpi().expect(0)
}

#[track_caller]
fn assert_chooses(sandbox: &Sandbox, before: &str, command: &str, launcher: &str) {
    let said = run(sandbox, before, &format!("--dry-run -- {command}")).stdout;
    let said = said.replace(" --oversubscribe", "").replace(" -n 2", "");
    let first = command.split(' ').next().unwrap();
    assert_has(&said, &format!("{launcher} {first}"));
}

#[test]
fn mpi4py_gets_the_launcher_of_its_own_mpi() {
    let Some(sandbox) = with_both_mpis() else { return };
    assert_eq!(run(&sandbox, "", "-- python3 ranks.py").stdout, "sum 3\nsum 3\n");

    let marked = "open('ran', 'w')\ndef main():\n    import ranks\n";
    script(&sandbox, "job", &format!("#!/usr/bin/env python3\n{marked}"));
    script(&sandbox, "wrap", "#!/bin/sh\ntouch ran\nexec \"$@\"");
    script(&sandbox, "python3_job.sh", "touch ran; . venv/bin/activate\npython -u job");
    sandbox.put("app/__main__.py", marked);
    sandbox.put("far/job.py", marked);
    sandbox.sh("bin/python3 -m venv --without-pip --system-site-packages venv");
    for command in [
        "./job",
        "venv/bin/python job",
        "python3 -m mpi4py job",
        "python3 -um app",
        "python3 -c 'import ranks'",
        "env PYTHONPATH=. nice -n 1 python3 far/job.py",
        "./wrap python3 job",
        "./python3_job.sh",
        "bash -ec 'cd . && python3 job > log'",
    ] {
        assert_chooses(&sandbox, "", command, "mpirun.openmpi");
    }
    assert!(!sandbox.path("ran").exists(), "the program has run");
    assert_chooses(&sandbox, "", "python3 far/job.py", "mpirun");
}

#[test]
fn an_mpi_is_found_through_libraries_and_its_launcher_beside_it() {
    let Some(sandbox) = with_both_mpis() else { return };
    sandbox.put("solve.c", "int MPI_Finalize(void); int solve(void) { return MPI_Finalize(); }");
    sandbox.put("main.c", "int solve(void); int main(void) { return solve(); }");
    sandbox.sh(
        r#"mpicc.openmpi -shared -fPIC -o solve.so solve.c; cc -o app main.c "$PWD/solve.so"
        mkdir -p own/lib own/bin; ln -s "$(command -v mpirun.openmpi)" own/bin/mpiexec
        cp "$(ldd solve.so | awk '/libmpi\.so/ { print $3 }')" own/lib"#,
    );
    script(&sandbox, "sub/start", "#!/bin/sh\n\"$(dirname \"$0\")\"/../app");
    for command in ["./app", "timeout 9 ./app", "sub/start", "python3 -c 'import solve'"] {
        assert_chooses(&sandbox, "", command, "mpirun.openmpi");
    }
    assert_chooses(&sandbox, "LD_LIBRARY_PATH=own/lib", "python3 ranks.py", "own/bin/mpiexec");
}

/// Slurm is a stand-in here. The second tier has the real one.
#[test]
fn in_a_job_srun_stays_for_what_needs_it() {
    let Some(sandbox) = with_both_mpis() else { return };
    script(&sandbox, "bin/srun", "#!/bin/sh\necho \"srun: $OFFERED\" >&2");
    script(&sandbox, "bin/scontrol", "#!/bin/sh\necho \"MpiDefault = $DEFAULT\"");
    script(&sandbox, "bind", "#!/bin/sh\nGPU=$SLURM_LOCALID exec \"$@\"");
    script(&sandbox, "modules", "#!/bin/sh\nmodule load other\npython3 ranks.py");
    for (slurm, command, launcher) in [
        ("", "python3 ranks.py", "mpirun.openmpi"),
        ("", "python3 -c 'import json'", "srun"),
        ("", "./modules", "srun"),
        ("DEFAULT=none OFFERED=pmix", "./bind python3 ranks.py", "srun --mpi=pmix"),
        ("DEFAULT=pmix_v4 OFFERED=pmix", "./bind python3 ranks.py", "srun"),
        ("DEFAULT=none OFFERED=pmi2", "./bind python3 ranks.py", "mpirun.openmpi"),
    ] {
        assert_chooses(&sandbox, &format!("SLURM_JOB_ID=7 {slurm}"), command, launcher);
    }
}
