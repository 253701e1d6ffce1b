//! The table of files against strace, and each finding against what its advice gains.

use std::collections::BTreeMap;

use super::*;

const BUILD: &str = "cc -O1 -g -o files files.c";

impl Measured {
    /// The row of the table whose path ends so.
    #[track_caller]
    fn file(&self, ending: &str) -> &Value {
        let all = &self.report["files"]["by_file"];
        let is_it = |file: &&Value| file["path"].as_str().unwrap().ends_with(ending);
        all.as_array().unwrap().iter().find(is_it).unwrap_or_else(|| panic!("no {ending} in {all}"))
    }

    fn count(&self, ending: &str, operation: &str) -> u64 {
        self.file(ending)["calls"][operation]["count"].as_u64().unwrap_or(0)
    }

    /// On CPUs of its own.
    fn own_wall(&self) -> f64 {
        self.wall() - self.seconds("no_cpu")
    }
}

/// By operation, the calls and the bytes that strace has seen on a file.
fn traced(log: &str, file: &str) -> BTreeMap<&'static str, [u64; 2]> {
    let mut sums = BTreeMap::<_, [u64; 2]>::new();
    for line in log.lines().filter(|line| line.contains(&format!("/{file}>"))) {
        let call = line.split_once(' ').unwrap().1.trim_start();
        let operations = ["open", "read", "write", "seek", "sync"];
        let name = &call[..call.find('(').unwrap()];
        let Some(operation) = operations.into_iter().find(|it| name.contains(it)) else { continue };
        let is_data = ["read", "write"].contains(&operation);
        let bytes = if is_data { call.rsplit_once("= ").unwrap().1.parse().unwrap() } else { 0 };
        let sum = sums.entry(operation).or_default();
        *sum = [sum[0] + 1, sum[1] + bytes];
    }
    sums
}

#[test]
fn counts_and_bytes_equal_straces_in_each_language() {
    if !["strace", "gfortran", "sqlite3"].into_iter().all(have) {
        return;
    }
    let build = "c++ -O2 -o streams streams.cpp && gfortran -o units units.f90";
    let Some(sandbox) = built(&format!("{BUILD} && {build}")) else { return };
    for (command, file) in [
        ("./files flush healthy", "steps.log"),
        ("./streams endl few", "table.txt"),
        ("./streams healthy few", "table.txt"),
        ("./units 3000", "history.bin"),
        (
            "sqlite3 t.db 'create table t(a); insert into t values(1); select * from t'",
            "t.db-journal",
        ),
        ("dd if=/dev/zero of=copy bs=3 count=5000 conv=fsync", "copy"),
        ("sed -n 5p files.c", "files.c"),
        ("sh -c 'seq 9000 >lines; sort lines | wc'", "lines"),
    ] {
        let script = format!(
            "rm -f t.db; strace -f -y -s0 -e trace=%desc -o log {command}; rm -f t.db; $RUN -- {command}"
        );
        let measured = measure(&sandbox, &script);
        let calls = measured.file(&format!("/{file}"))["calls"].as_object().unwrap();
        let kinds = ["open", "read", "write", "seek", "sync"].into_iter();
        let counted = kinds.filter_map(|kind| {
            let calls = calls.get(kind)?;
            Some((kind, ["count", "bytes"].map(|key| calls[key].as_u64().unwrap())))
        });
        assert_eq!(
            BTreeMap::from_iter(counted),
            traced(&whole_lines(&sandbox.read("log")), file),
            "{command}"
        );
    }
}

/// strace parts a call's line where another process comes between.
fn whole_lines(log: &str) -> String {
    let (mut begun, mut whole) = (BTreeMap::new(), String::new());
    for line in log.lines() {
        let pid = line.split(' ').next().unwrap();
        match (line.strip_suffix("<unfinished ...>"), line.split_once(" resumed>")) {
            (Some(start), _) => _ = begun.insert(pid, start),
            (_, Some((_, rest))) => whole += &format!("{}{rest}\n", begun[pid]),
            _ => whole += &format!("{line}\n"),
        }
    }
    whole
}

#[test]
fn calls_go_to_the_right_files_and_outlast_a_kill() {
    let Some(sandbox) = built("cc -O1 -w -pthread -o descriptors descriptors.c") else { return };
    let measured = measure(&sandbox, "$RUN ./descriptors; [ $? = 137 ]");
    let top = sandbox.path("").canonicalize().unwrap();
    let files =
        ["first", "inner/moved", "above", "inner/below", "kept", "other", "raw", "shared", "wide"];
    let writes = files.map(|file| measured.count(top.join(file).to_str().unwrap(), "write"));
    assert_eq!(writes, [3, 4, 5, 6, 7, 8, 9, 60_001, 1]);
}

#[test]
fn an_argument_that_is_tried_as_a_file_is_not_stored() {
    let Some(sandbox) = built("true") else { return };
    let measured =
        measure(&sandbox, r#"WORD=hunter2 $RUN sh -c '! [ -e "https://me:$WORD@host/x" ]'"#);
    assert!(measured.count("(not found)", "status") >= 1);
    sandbox.sh("! grep -r hunter2 out");
}

/// `$TWIN` is the argument that follows the advice.
#[track_caller]
fn assert_gain(sandbox: &Sandbox, script: &str, check: &str, words: &[&str]) -> Measured {
    let planted = measure(sandbox, script);
    planted.assert_cause(check, words);
    let twin = measure(sandbox, &format!("TWIN=healthy; {script}"));
    twin.assert_healthy();
    let promised = number(&planted.report["findings"][0]["share"]);
    assert_near(1.0 - twin.own_wall() / planted.own_wall(), promised, 0.2);
    planted
}

#[track_caller]
fn assert_planted(mode: &str, function: &str, check: &str, words: &[&str]) -> Option<Measured> {
    let sandbox = built(BUILD)?;
    let place = place(&sandbox, "files.c", function);
    let words = [words, &[&place]].concat();
    Some(assert_gain(&sandbox, &format!("$RUN ./files {mode} $TWIN"), check, &words))
}

#[test]
fn tiny_reads_and_writes_are_named_with_their_file_and_line() {
    let words = ["records.dat in pieces of 16 B", "1,000,000 writes", "buffer"];
    assert_planted("tiny-writes", "write_records", "tiny_io", &words);
    assert_planted("tiny-reads", "read_records", "tiny_io", &["reads /", "fread"]);
}

#[test]
fn a_flush_after_each_record_is_found_in_c_cpp_and_fortran() {
    assert_planted("flush", "log_steps", "tiny_io", &["steps.log after each record", "fflush"]);
    let build = "c++ -O2 -g -o streams streams.cpp && gfortran -O2 -g -o units units.f90";
    let Some(sandbox) = have("gfortran").then(|| built(build)).flatten() else { return };
    let line = line_of(&sandbox, "streams.cpp", "report");
    assert_gain(&sandbox, "$RUN ./streams $TWIN", "tiny_io", &[&line, "instead of std::endl"]);
    let line = line_of(&sandbox, "units.f90", "units");
    measure(&sandbox, "$RUN ./units 1500000").assert_cause("tiny_io", &[&line, "history.bin"]);
}

#[test]
fn a_sync_after_each_record_is_found() {
    assert_planted("sync", "commit", "syncs", &["ledger.dat after each record", "1.95 KiB"]);
}

#[test]
fn a_file_that_is_opened_for_each_record_is_found() {
    assert_planted(
        "reopen",
        "append",
        "reopening",
        &["energy.txt again and again", "200,000 times"],
    );
}

#[test]
fn very_many_files_are_one_row_and_one_finding() {
    assert_planted(
        "scatter",
        "scatter",
        "metadata",
        &["cells/cell_*.dat", "30,000 opens", "one file"],
    );
    let words = ["looks up /", "frames/frame_*.png", "list each directory"];
    let Some(measured) = assert_planted("probe", "probe", "metadata", &words) else { return };
    assert_eq!(measured.count("frames/frame_*.png", "status"), 1_000_000);
    assert_near(number(&measured.file("frame_*.png")["files"]), 1e6, 0.25e6);
    assert!(measured.report["files"]["by_file"].as_array().unwrap().len() < 5);
}

#[test]
fn pythons_own_lines_are_named() {
    let Some(sandbox) = built("true").filter(|_| have("python3")) else { return };
    for (mode, check) in [("flush", "tiny_io"), ("reopen", "reopening"), ("probe", "metadata")] {
        let measured = measure(&sandbox, &format!("$RUN python3 records.py {mode}"));
        measured.assert_cause(check, &[&place(&sandbox, "records.py", mode)]);
    }
}

#[test]
fn dd_and_sqlite_get_their_own_remedies() {
    let Some(sandbox) = built("true").filter(|_| have("sqlite3")) else { return };
    let measured = measure(&sandbox, "$RUN dd if=/dev/zero of=copy bs=1 count=1000000");
    measured.assert_cause("tiny_io", &["copy in pieces of 1 B", "bs=1M"]);
    let inserts = "(echo 'create table t(a);'; seq -f 'insert into t values(%g);' 100000) >inserts";
    let script = format!(r#"{inserts}; $RUN sh -c "timeout 2 sqlite3 t.db '.read inserts' || :""#);
    measure(&sandbox, &script).assert_cause("syncs", &["t.db after each record", "BEGIN"]);
}

#[test]
fn a_mapped_file_is_not_shown_as_unwritten() {
    let Some(sandbox) = built(BUILD) else { return };
    let measured = measure(&sandbox, "$RUN ./files mapped");
    assert_eq!(measured.file("field.dat")["calls"]["map_to_write"]["bytes"], 8 << 20);
    let summary = &measured.ran.stderr;
    assert!(
        summary.contains("up to 8 MiB written through mapped files")
            && !summary.contains("read, 0 B written"),
        "{summary}"
    );
    let table = sandbox.perfrig("profile files out").expect(0).stdout;
    assert_has(&table, "1 writable mapping of 8 MiB on /");
    assert_has(&table, "field.dat: fill_mapped (files.c:");
    measure(&sandbox, "$RUN --set samples.files=false ./files mapped");
    assert_has(&sandbox.perfrig("profile files out").expect(1).stderr, "has no table of files");
}

#[test]
fn one_rank_that_writes_for_all_is_found_and_mpi_io_is_counted() {
    let is_possible = has_two_cpus() && have("mpicc");
    let Some(sandbox) = is_possible.then(|| built("mpicc -O1 -g -o output output.c")).flatten()
    else {
        return;
    };
    let words = ["Rank 0 alone writes /", "result_0.txt", &place(&sandbox, "output.c", "dump")];
    measure(&sandbox, "$RUN -n 2 ./output dump").assert_cause("lone_io", &words);
    assert!(!measure(&sandbox, "$RUN -n 2 ./output dump healthy").faults().contains(&"lone_io"));

    let measured = measure(&sandbox, "$RUN -n 2 ./output share 300000 8");
    let file = measured.file("/field.bin");
    assert_eq!(
        (file["ranks"].to_string().as_str(), measured.count("/field.bin", "write")),
        ("[[0,1]]", 600_000)
    );
    let first = measured.report["findings"][0].to_string();
    assert_has(&first, &place(&sandbox, "output.c", "share"));
    assert_has(&first, "MPI_File_write_at_all");
}
