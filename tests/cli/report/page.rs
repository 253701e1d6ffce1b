//! What the page holds: source text and who may read it, charts, ranks and nodes.

use std::os::unix::fs::PermissionsExt;

use perfrig_sdk::wire::Row;
use perfrig_sdk::{Column, Scope, Table};
use perfrig_series::{NodeInfo, SeriesWriter};
use serde_json::json;

use super::*;
use crate::made_profile::MadeProfile;

const PROGRAM: &str = r#"#include "planted.h"
const char *far_away = "line that is not hot";



int main(void)
{
    const char *password = "hunter2hunter2";
    WORK(0.6); /* </script><b>the hot line */
    return usleep(600000) || !password;
}
"#;
const HOT: &str = "the hot line";

/// It holds `./app`, built from `app.c`, which begins with `first_lines` and has that mode.
fn with_app(first_lines: &str, mode: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.put("app.c", format!("{first_lines}{PROGRAM}"));
    let build = r#"cc -O1 -g -I "$0"/tests/programs/planted -o app app.c"#;
    sandbox.sh(&format!("chmod {mode} app.c; {build}"));
    sandbox
}

fn measure(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.sh(&format!(r#"umask 022; rm -rf out; "$PERFRIG" run -q -o out {flags} -- ./app"#));
    sandbox.read("out/report.html")
}

/// What the page has of the file whose name ends so.
#[track_caller]
fn quote(page: &str, name: &str) -> Value {
    let data = page_data(page);
    let mut files = data["code"]["files"].as_array().unwrap().iter();
    let file = files.position(|file| file.as_str().unwrap().ends_with(name)).unwrap();
    data["quotes"][file.to_string()].clone()
}

#[track_caller]
fn assert_withheld(page: &str, name: &str, why: &str) {
    assert!(!page.contains(HOT));
    assert_has(quote(page, name)["withheld"].as_str().unwrap(), why);
}

fn mode(sandbox: &Sandbox, name: &str) -> u32 {
    sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn the_page_quotes_hot_lines_unless_it_is_told_not_to_or_they_have_changed() {
    let sandbox = with_app("", "644");
    let page = measure(&sandbox, "");
    assert_eq!(
        quote(&page, "app.c")["lines"]["9"],
        "    WORK(0.6); /* </script><b>the hot line */"
    );
    for absent in ["<b>the hot", "hunter2", "line that is not hot"] {
        assert!(!page.contains(absent), "{absent}");
    }
    assert_eq!(sandbox.sh("grep -rl 'the hot line' out").stdout, "out/report.html\n");

    let again = |words: &str| sandbox.run(&format!("report --format html {words}")).stdout;
    assert_withheld(&again("out --no-source"), "app.c", "--no-source");
    assert_withheld(&again("out/profile.cubex"), "app.c", "a profile alone");
    sandbox.sh("cp -p app.c kept.c; mv kept.c app.c");
    assert_withheld(&again("out"), "app.c", "changed since the run");
    sandbox.sh("touch app.c");
    assert_withheld(&measure(&sandbox, ""), "app.c", "newer than the program");

    sandbox.sh("touch app");
    assert_withheld(&measure(&sandbox, "--no-source"), "app.c", "--no-source");
    assert_withheld(&again("out"), "app.c", "--no-source");
    assert_has(&sandbox.read("out/reproduce.sh"), "--no-source");
}

#[test]
fn a_page_is_as_private_as_the_source_that_it_quotes() {
    let sandbox = with_app("", "600");
    assert_has(&measure(&sandbox, ""), HOT);
    assert_eq!(
        ["out/report.html", "out/experiment.json"].map(|it| mode(&sandbox, it)),
        [0o600, 0o644]
    );

    let print = r#""$PERFRIG" report out --format html"#;
    sandbox.sh(&format!("umask 022; {print} >a; {print} | cat >b; {print} --no-source >c"));
    assert_eq!(["a", "b", "c"].map(|it| mode(&sandbox, it)), [0o600, 0o644, 0o644]);
    assert_has(&sandbox.read("a"), HOT);
    assert_withheld(&sandbox.read("b"), "app.c", "private");

    sandbox.sh("chmod 640 app.c");
    assert_has(&measure(&sandbox, ""), HOT);
    assert_eq!(mode(&sandbox, "out/report.html"), 0o640);
}

#[test]
fn only_ordinary_text_files_are_quoted() {
    let sandbox = with_app("#line 1 \"named\"\n", "644");
    for make in ["mkfifo named", "truncate -s 9M named", "cp app named"] {
        sandbox.sh(&format!("rm -f named; {make}; touch app"));
        assert_withheld(&measure(&sandbox, ""), "named", "not an ordinary text file");
    }
}

#[test]
fn the_timeline_has_the_work_before_the_sleep_and_agrees_with_the_account() {
    let sandbox = with_app("", "644");
    let courses = &page_data(&measure(&sandbox, ""))["courses"];
    let kinds = courses["kinds"].as_array().unwrap();
    let phases: Vec<(f64, Vec<(usize, f64)>)> =
        serde_json::from_value(courses["lanes"][0][1].clone()).unwrap();
    let seconds_of = |kind: &str, [from, to]: [f64; 2]| {
        let (mut start, mut sum) = (0.0, 0.0);
        for (end, parts) in &phases {
            let overlap =
                (end.min(to) - f64::max(std::mem::replace(&mut start, *end), from)).max(0.0);
            let own = parts.iter().filter(|part| kinds[part.0][0] == kind);
            sum += own.map(|part| overlap * part.1 / 100.0).sum::<f64>();
        }
        sum
    };
    let wall = phases.last().unwrap().0;
    for part in sandbox.report("out")["time_spent"].as_array().unwrap() {
        let seconds = seconds_of(part["kind"].as_str().unwrap(), [0.0, wall]);
        assert_near(seconds, part["seconds"].as_f64().unwrap(), 0.1 * wall);
    }
    let late = [wall - 0.6, wall];
    assert!(seconds_of("sleep", late) > 2.0 * seconds_of("compute", late), "{courses}");
    assert!(seconds_of("sleep", [0.0, 0.4]) < 0.05, "{courses}");
}

#[test]
fn a_peak_between_samples_is_marked_in_the_chart_of_memory() {
    let sandbox = Sandbox::new();
    sandbox.run("run -q -o short --interval 20ms -- sleep 0.3");
    altered(&sandbox, ("short", "out"), |experiment| {
        let outcomes = experiment["passes"][0]["ranks"][0]["outcomes"].as_array_mut().unwrap();
        let task = outcomes.iter_mut().find(|outcome| outcome["plugin"] == "task").unwrap();
        let metrics = task["metrics"].as_array_mut().unwrap();
        metrics.retain(|metric| metric["name"] != "PeakRSS");
        metrics.push(json!({"name": "PeakRSS", "value": 400.0 * MIB, "unit": "B"}));
    });
    let data = page_data(&sandbox.run("report out --format html").stdout);
    assert_eq!(chart(&data, "Memory")["peak"][0], 400.0 * MIB);
}

#[test]
fn a_node_with_ten_times_the_traffic_stands_out_and_invalid_series_have_no_chart() {
    let sandbox = Sandbox::new();
    let tables = [
        Table::new("Tasks", Scope::Task).column(Column::difference("CPUTime", "s", "")),
        Table::new("Network", Scope::Node).column(Column::difference("OutMB", "MiB", "")),
        Table::new("Energy", Scope::Node).column(Column::gauge("Power", "W", "")),
        Table::new("Filesystem", Scope::Node).column(Column::total("ReadMB", "MiB", "")),
    ];
    let nodes = ["n1", "n2", "n3", "n4"].map(|name| NodeInfo {
        name,
        tasks: 1,
        cpus_per_task: 1,
        start: 1e9,
    });
    let writer = SeriesWriter::create(&sandbox.path("job.h5"), &nodes).unwrap();
    for (rank, node) in (0..).zip(&nodes) {
        for (at, table) in tables.iter().enumerate() {
            let mut output = writer.table(node.name, rank, 1e9, table, 20).unwrap();
            for second in (0..20).map(f64::from) {
                let value: f64 =
                    [1.0, if rank == 2 { 50.0 } else { 5.0 }, 0.0, 100.0 + second % 7.0][at];
                output.push(second, &Row { measured: 1, cells: vec![value.to_bits()] }).unwrap();
            }
            output.finish().unwrap();
        }
    }
    writer.finish().unwrap();
    let page = sandbox.run("report job.h5 --format html").stdout;
    assert_has(&page, "Node n3 stands out: network traffic 50 MiB/s, against a median of 5 MiB/s.");
    for said in [
        "Energy is left out",
        "its sensor gave no reading above 0",
        "File system read is left out",
        "a counter fell",
    ] {
        assert_has(&page, said);
    }
    let charts = page_data(&page)["timeline"]["charts"].take();
    let titles = Vec::from_iter(charts.as_array().unwrap().iter().map(|chart| &chart["title"]));
    assert_eq!(titles, ["Tasks.CPUTime", "Network out"]);
}

#[test]
fn one_slow_rank_among_thousands_is_named() {
    let (sandbox, mut profile) = (Sandbox::new(), MadeProfile::new(3000, 1));
    let seconds = |rank| (1, if rank == 1234 { 9.0 } else { 2.0 + f64::from(rank % 7) / 100.0 });
    profile.call(None, "main", &Vec::from_iter((0..3000).map(seconds)));
    profile.write(&sandbox.path("profile.cubex"));
    let page = sandbox.run("report profile.cubex --format html").stdout;
    assert_has(&page, "Rank 1234 stands out: work 9.000 s, against a median of 2.030 s.");
    let rows = page_data(&page)["rosters"][0]["rows"].take();
    let rows = rows.as_array().unwrap();
    assert!(rows.len() <= 100 && rows.iter().any(|row| row[0] == "1234"));
}

#[test]
fn functions_without_visits_are_on_the_page_of_an_instrumented_program() {
    let sandbox = crate::calls::with_phases();
    sandbox.run("run -o out -- ./built drive");
    let functions = page_data(&sandbox.read("out/report.html"))["code"]["functions"].take();
    let named =
        |name: &str| functions.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert_eq!([&named("main")["visits"], &named("crunch")["visits"]], [&json!(1.0), &Value::Null]);
}

/// The HTML of one of the page's views.
#[track_caller]
fn view<'a>(page: &'a str, id: &str) -> &'a str {
    let rest = page.split_once(&format!(r#"<section id="{id}""#)).unwrap().1;
    rest.split_once("</section>").unwrap().0
}

const HOARDER: &str = r#"#include <fcntl.h>
#include "planted.h"
OWN_FRAME void save(int file) { if (write(file, "12345678", 8) < 0) abort(); }



OWN_FRAME char *reserve(void) { char *volatile block = malloc(80 << 20); return block; }



char *table;
int main(void)
{
    int file = open("ledger", O_CREAT | O_WRONLY, 0600);
    for (int row = 0; row < 5000; row++)
        save(file);
    table = memset(reserve(), 1, 80 << 20);
    WORK(0.6);
}
"#;

#[test]
fn the_views_of_programs_files_memory_and_loops_name_their_lines() {
    let sandbox = Sandbox::new();
    sandbox.put("app.c", HOARDER);
    sandbox.sh(r#"cc -O1 -g -I "$0"/tests/programs/planted -o app app.c"#);
    sandbox.perfrig("run -q -o out -- sh -c").arg("./app; sleep 0.1").expect(0);
    let page = sandbox.read("out/report.html");
    assert_has(view(&page, "programs"), "<tr><td>sleep<td>1<td>");
    assert_has(view(&page, "files"), "/ledger<td>");
    assert_has(view(&page, "files"), "save (app.c:3)");
    assert_has(quote(&page, "app.c")["lines"]["3"].as_str().unwrap(), "12345678");
    assert_has(view(&page, "memory"), "reserve (app.c:7) <small>from main (app.c:17)</small>");
    assert_has(quote(&page, "app.c")["lines"]["7"].as_str().unwrap(), "malloc(80 << 20)");
    assert_has(view(&page, "loops"), "main (app.c:18)");
}
