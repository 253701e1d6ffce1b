//! What Score-P, Cube's tools and Scalasca store besides plain measurements.

use std::fs;

use serde_json::{Value, json};

use crate::made_profile::MadeProfile;
use crate::samples;
use crate::support::{CommandExtras, Sandbox, assert_has, assert_near};

/// `p.cubex`, taken apart so that metrics can be added byte by byte.
struct Parts {
    sandbox: Sandbox,
    metrics: usize,
}

impl Parts {
    fn of(made: &MadeProfile) -> Self {
        let sandbox = Sandbox::new();
        made.write(&sandbox.path("p.cubex"));
        sandbox.sh("mkdir parts && tar xf p.cubex -C parts");
        Self { sandbox, metrics: 2 }
    }

    /// `main` calls `work` and `tiny`, in two ranks.
    fn plain() -> Self {
        let mut made = MadeProfile::new(2, 1);
        let main = made.call(None, "main", &[(1, 1.0)]);
        made.call(Some(main), "work", &[(1, 8.0)]);
        made.call(Some(main), "tiny", &[(1, 1.0)]);
        Self::of(&made)
    }

    /// `definition` is the metric's name, kind and type.
    fn add(&mut self, definition: &str, positions: &[u32], words: &[u64]) {
        let [name, kind, value_type] = definition.split(' ').collect::<Vec<_>>()[..] else {
            panic!()
        };
        let (id, anchor) = (self.metrics, self.sandbox.path("parts/anchor.xml"));
        let metric = format!(
            r#"<metric id="{id}" type="{kind}"><uniq_name>{name}</uniq_name><dtype>{value_type}</dtype><uom>u</uom></metric></metrics>"#
        );
        fs::write(&anchor, fs::read_to_string(&anchor).unwrap().replace("</metrics>", &metric))
            .unwrap();
        let mut index = b"CUBEX.INDEX\0\0\0\x01\0\0\x01".to_vec();
        index.extend(
            [positions.len() as u32]
                .iter()
                .chain(positions)
                .flat_map(|number| number.to_be_bytes()),
        );
        let mut data = b"CUBEX.DATA".to_vec();
        data.extend(words.iter().flat_map(|word| word.to_be_bytes()));
        fs::write(self.sandbox.path(&format!("parts/{id}.index")), index).unwrap();
        fs::write(self.sandbox.path(&format!("parts/{id}.data")), data).unwrap();
        self.sandbox.sh("cd parts && tar --format=ustar -cf ../p.cubex *");
        self.metrics += 1;
    }

    fn json(&self, words: &str) -> Value {
        self.sandbox.run(&format!("{words} --format json p.cubex")).json()
    }

    /// As `name=value`, largest first.
    fn flat(&self, metric: &str) -> String {
        let view = self.json(&format!("profile show --flat --metric {metric}"));
        let line = |line: &Value| {
            format!("{}={}", line["name"].as_str().unwrap(), line["exclusive"].as_f64().unwrap())
        };
        view["lines"].as_array().unwrap().iter().map(line).collect::<Vec<_>>().join(" ")
    }
}

fn bits(values: &[f64]) -> Vec<u64> {
    values.iter().map(|value| value.to_bits()).collect()
}

#[test]
fn a_count_just_under_2_to_the_64_is_negative() {
    let mut parts = Parts::plain();
    let counts = [1000, 1000, 1002, 900, -3, -3].map(|count: i64| count as u64);
    parts.add("inclusive INCLUSIVE UINT64", &[0, 1, 2], &counts);
    parts.add("own EXCLUSIVE UINT64", &[0, 1, 2], &counts);
    assert_eq!(parts.flat("inclusive"), "work=1902 main=104 tiny=-6");
    assert_eq!(parts.json("profile show --metric own")["total"], 3896.0);
    let dump = |flags: &str| parts.sandbox.run(&format!("profile dump {flags} p.cubex")).stdout;
    assert_eq!(
        dump("--metric inclusive,own --total"),
        "Cnode ID,inclusive,own\n0,104,2000\n1,1902,1902\n2,-6,-6\n"
    );
    assert_eq!(dump("--metric inclusive --format folded"), "main 104\nmain;work 1902\n");
}

#[test]
fn an_empty_extreme_is_passed_over_and_a_nan_is_no_damage() {
    let mut parts = Parts::plain();
    parts.add("least EXCLUSIVE MINDOUBLE", &[1, 2], &bits(&[2.0, -f64::MAX, f64::MAX, f64::MAX]));
    parts.add("most EXCLUSIVE MAXDOUBLE", &[1, 2], &bits(&[2.0, f64::MAX, -f64::MAX, -f64::MAX]));
    parts.add("ratio EXCLUSIVE DOUBLE", &[1], &bits(&[2.0, f64::NAN]));
    let dump = parts.sandbox.run("profile dump --metric least,most --total p.cubex");
    assert_has(&dump.stdout, "\n1,2,2\n2,0,0\n");
    let ran = parts.sandbox.perfrig("profile show --metric ratio p.cubex").expect(1);
    assert!(
        ran.stderr.contains("not a number") && !ran.stderr.contains("damaged"),
        "{}",
        ran.stderr
    );
    assert_eq!(
        parts.json("profile dump --metric ratio")["call_paths"][1]["values"]["ratio"],
        json!([2, null])
    );
}

#[test]
fn rows_after_those_of_a_sparse_index_are_unused() {
    let with = |positions: &[u32], values: &[f64]| {
        let mut parts = Parts::plain();
        parts.add("waiting EXCLUSIVE FLOAT", positions, &bits(values));
        parts
    };
    for spare in [&[0.0; 2][..], &[7.0; 4], &[0.0; 10]] {
        assert_eq!(
            with(&[1], &[&[2.0, 3.0], spare].concat()).flat("waiting"),
            "work=5 main=0 tiny=0"
        );
    }
    assert_eq!(with(&[], &[7.0; 2]).flat("waiting"), "main=0 work=0 tiny=0");
    // Too few values, part of a row, and rows for more locations than are defined.
    for (positions, count) in [(&[0, 1][..], 2), (&[1], 3), (&[0, 1, 2], 12)] {
        let ran =
            with(positions, &vec![1.0; count]).sandbox.perfrig("profile show p.cubex").expect(1);
        assert_has(&ran.stderr, "is damaged");
    }
}

#[test]
fn a_difference_is_shown_with_its_signs_and_is_not_taken_for_a_run() {
    let (sandbox, file) = (Sandbox::new(), samples::own("difference.cubex"));
    let view = sandbox.perfrig("profile show --format json").arg(&file).expect(0).json();
    let visits =
        view["lines"].as_array().unwrap().iter().map(|line| line["visits"].as_i64().unwrap());
    assert_eq!((visits.clone().min(), visits.max()), (Some(-33_436), Some(1_926_272)));
    let sent = sandbox.perfrig("profile show --metric bytes_sent").arg(&file).expect(0);
    assert_has(&sent.stdout, "Total bytes_sent: 0 ");
    let dump = sandbox.perfrig("profile dump --values incl").arg(&file).expect(0);
    assert!(!dump.stdout.contains("e308"), "{}", dump.stdout);
    sandbox.put("none", "");
    for command in ["score", "report", "filter check none"] {
        let ran = sandbox.perfrig(command).arg(&file).expect(1);
        assert_has(&ran.stderr, "is the difference of two profiles");
    }
}

/// The second thread works 2 s of the first one's 10.
fn half_serial(idle_seconds: f64) -> MadeProfile {
    let mut made = MadeProfile::new(1, 2);
    let main = made.call(None, "main", &[(1, 8.0), (0, idle_seconds)]);
    made.call(Some(main), "!$omp parallel @a.c:1", &[(1, 2.0)]);
    made.region("!$omp parallel @a.c:1").paradigm = "openmp".into();
    made
}

#[test]
fn scalascas_idle_threads_are_not_work() {
    let measured = Parts::of(&half_serial(0.0));
    for kind in ["INCLUSIVE", "EXCLUSIVE"] {
        let mut summary = Parts::of(&half_serial(8.0));
        summary.add(&format!("omp_idle_threads {kind} FLOAT"), &[0], &bits(&[0.0, 8.0]));
        let report = summary.json("report");
        assert_near(report["efficiency"]["parallel"].as_f64().unwrap(), 0.6, 1e-9);
        assert_eq!(report, measured.json("report"));
        assert_eq!(summary.json("score -r"), measured.json("score -r"));
        assert_eq!(summary.flat("time"), measured.flat("time"));
        assert_eq!(summary.json("profile dump")["call_paths"][0]["values"]["time"], json!([8, 8]));
    }
}

#[test]
fn a_task_that_score_p_lists_twice_counts_once() {
    let mut made = MadeProfile::new(1, 2);
    let root = made.call(None, "program", &[(1, -6.0), (0, -2.0)]);
    let barrier = made.call(Some(root), "!$omp barrier", &[(1, 0.0), (1, 4.0)]);
    made.call(Some(barrier), "!$omp task", &[(0, 6.0), (0, 2.0)]);
    let tasks = made.call(Some(root), "TASKS", &[(0, 0.0)]);
    let task = made.call(Some(tasks), "!$omp task", &[(1, 0.5)]);
    made.call(Some(task), "solve", &[(1, 5.5), (1, 1.5)]);
    made.region("!$omp barrier").paradigm = "openmp".into();
    made.region("TASKS").role = "artificial".into();
    let parts = Parts::of(&made);
    assert_eq!(parts.flat("time"), "solve=7 !$omp barrier=4 !$omp task=1 program=0 TASKS=0");
    let report = parts.json("report");
    assert_eq!(report["call_paths"]["seconds"], 12.0);
    assert_near(report["efficiency"]["parallel"].as_f64().unwrap(), 4.0 / 6.0, 1e-9);
}
