//! `scan`, `square` and `scalasca`.

use super::*;

#[test]
fn the_usual_round_of_measuring_scoring_and_tracing_works() {
    let Some(mpi) = installed_mpis().next() else { return };
    let sandbox = with_links();
    put_filter(&sandbox, "my.filter", "files");
    let lines = format!(
        "set -e; export OMP_NUM_THREADS=1
        scalasca -instrument mpicc.{mpi} -O2 -w -fopenmp -Wl,--no-as-needed src/mpi.c -o mpi.x
        scalasca -analyze mpirun.{mpi} -n 2 ./mpi.x
        scalasca -examine -s scorep_mpi_2x1_sum
        square -s -f my.filter scorep_mpi_2x1_sum/
        scan -q -t -f my.filter mpirun.{mpi} -n 2 ./mpi.x
        scan -a mpirun.{mpi} -n 2 ./mpi.x >again
        square scorep_mpi_2x1_trace >shown"
    );
    script(&sandbox, &lines).expect(0);
    let [sum, trace] =
        ["sum", "trace"].map(|kind| Tree::read(&sandbox, &format!("scorep_mpi_2x1_{kind}")));
    assert_eq!(
        [sum.visits_of("files"), trace.visits_of("files"), trace.visits_of("pairs")],
        [2, 0, 2]
    );
    assert_eq!(
        sandbox.read("scorep_mpi_2x1_sum/scorep.score"),
        sandbox.run("score -r scorep_mpi_2x1_sum").stdout
    );
    assert_has(&sandbox.read("scorep_mpi_2x1_sum/scorep.score_my.filter"), "ALL-FLT");
    assert!(sandbox.path("scorep_mpi_2x1_trace/trace.json.gz").exists());
    let report = sandbox.run("report scorep_mpi_2x1_trace").stdout;
    assert_eq!([sandbox.read("again"), sandbox.read("shown")], [&*report; 2]);
}

#[test]
fn scan_keeps_an_earlier_archive_and_runs_only_what_is_asked() {
    let sandbox = built("gcc src/direct.c -o app");
    assert_eq!(script(&sandbox, "scan -q ./app 4").expect(4).stdout, "[./app][4] \n");
    assert_has(
        &script(&sandbox, "scan -n -t ./app 0").expect(0).stdout,
        "run -o scorep_app_O_trace --strategy detailed -- ./app 0",
    );
    assert_eq!(starting_with(&sandbox, "scorep"), [""; 0]);
    script(&sandbox, "scan ./app 5").expect(5);
    assert_has(&script(&sandbox, "scan ./app 0").expect(1).stderr, "SCAN_OVERWRITE");
    script(&sandbox, "SCAN_OVERWRITE=1 scan ./app 0").expect(0);
    assert_eq!(starting_with(&sandbox, "scorep_app_O_sum").len(), 2);
    // A plain build is traced in one run too.
    assert_eq!(script(&sandbox, "scan -t -e plain echo x").expect(0).stdout, "x\n");
    for (line, status, message) in [
        ("scan -R 3 ./app", 2, "--strategy custom"),
        ("scan -f none ./app", 1, "cannot read none"),
        ("scalasca -analyse", 2, "PROGRAM"),
        ("scalasca -explore x", 2, "-examine"),
        ("square src", 1, "no profile.cubex"),
    ] {
        assert_has(&script(&sandbox, line).expect(status).stderr, message);
    }
}

#[test]
fn square_has_cubes_tools_remap_and_show_the_profile() {
    let sandbox = built("gcc src/direct.c -o app");
    sandbox.put("bin/cube_remap2", "#!/bin/sh\necho \"$1\" >>calls; cp \"$4\" \"$3\"");
    sandbox.put("bin/cube", "#!/bin/sh\necho \"cube $1\"");
    let lines = "chmod +x bin/cube*; scan -e d ./app 0 >log && square -s d && DISPLAY=:0 square d && square -F -s d";
    assert_eq!(script(&sandbox, lines).expect(0).stdout, "cube d/summary.cubex\n");
    assert_eq!(sandbox.read("calls"), "-d\n-d\n");
    assert!(sandbox.list("d").iter().all(|name| !name.starts_with('.')));
}
