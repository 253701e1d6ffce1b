//! What is written is what is read.

use std::io::Cursor;

use perfrig_profile::*;
use proptest::prelude::*;

use crate::made_profile::MadeProfile;

const TEXT: &str = r#"([a <>&"'\r\n\x00ü😀\\}]|\\u\{41\}){1,6}"#;
const STEPS_UP: &[usize] = &[0, 0, 0, 1, 1, 3];
const LOCATIONS: usize = 4;

/// Each call path goes up that many levels from the one before, and then down one.
fn call_paths(steps_up: &[usize]) -> Vec<CallPath> {
    let mut open = Vec::new();
    let path = |(id, up): (usize, &usize)| {
        open.truncate(open.len().saturating_sub(*up));
        let parent = open.last().copied();
        open.push(id);
        CallPath { parent, ..CallPath::default() }
    };
    steps_up.iter().enumerate().map(path).collect()
}

fn definitions(text: &str, steps_up: &[usize]) -> Definitions {
    let mut made = MadeProfile::new(2, 2);
    made.call(None, text, &[(0, 0.0)]);
    made.mark(text, text);
    made.throttle(text);
    (made.region(text).file, made.region(text).last_line) = (text.into(), Some(7));
    let mut definitions = Definitions { call_paths: call_paths(steps_up), ..made.definitions };
    definitions.call_paths[0].parameters.push(Parameter {
        key: text.into(),
        value: "1".into(),
        numeric: true,
    });
    // Then the file lists the locations in another order than a row does.
    definitions.locations.swap(0, 3);
    definitions
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn definitions_and_both_scopes_of_both_kinds_come_back(
        text in TEXT,
        paths in prop::collection::vec((prop::sample::select(STEPS_UP), 0..3u64), 1..300),
    ) {
        let (steps_up, factors): (Vec<usize>, Vec<u64>) = paths.into_iter().unzip();
        let definitions = definitions(&text, &steps_up);
        let own: Vec<[u64; LOCATIONS]> =
            (0..).zip(factors).map(|(id, factor)| [1, id, 0, 9].map(|cell| cell * factor)).collect();
        let mut inclusive = own.clone();
        for (id, path) in definitions.call_paths.iter().enumerate().rev() {
            if let Some(parent) = path.parent {
                let sum = |at: usize| inclusive[parent][at] + inclusive[id][at];
                inclusive[parent] = std::array::from_fn(sum);
            }
        }
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = Writer::new(file.as_file(), &definitions).unwrap();
        writer.write_metric(0, |path, row| {
            row.copy_from_slice(&own[path]);
            Ok(())
        }).unwrap();
        writer.write_metric(1, |path, row| {
            row.copy_from_slice(&inclusive[path].map(|cell| cell as f64));
            Ok(())
        }).unwrap();
        writer.finish().unwrap();

        let profile = Profile::open(file.path()).unwrap();
        prop_assert_eq!(profile.definitions(), &definitions);
        for (scope, expected) in [(Scope::Exclusive, &own), (Scope::Inclusive, &inclusive)] {
            for metric in [Metric::VISITS, Metric::TIME] {
                let mut values = profile.values(metric, scope).unwrap();
                for (path, expected) in expected.iter().enumerate() {
                    let row = values.row(path).unwrap();
                    let value = |cell: u64| match metric {
                        Metric::TIME => Value::Real(cell as f64),
                        _ => Value::Integer(cell.into()),
                    };
                    prop_assert_eq!(std::array::from_fn(|at| row.get(at)), expected.map(value));
                }
            }
        }
    }
}

#[test]
fn sums_of_large_counts_do_not_overflow() {
    let mut made = MadeProfile::new(1, 1);
    let main = made.call(None, "main", &[(u64::MAX / 2, 1.0)]);
    made.call(Some(main), "f", &[(u64::MAX / 2, 1.0)]);
    made.call(Some(main), "g", &[(u64::MAX / 2, 1.0)]);
    let profile = crate::open(&made);
    let mut values = profile.values(Metric::VISITS, Scope::Inclusive).unwrap();
    assert_eq!(values.row(0).unwrap().get(0), Value::Integer(3 * i128::from(u64::MAX / 2)));
    assert!(estimate(&profile, None).unwrap_err().to_string().contains("impossible visits"));
}

#[test]
fn regions_that_do_not_fit_in_memory_together_are_all_counted() {
    let mut made = MadeProfile::new(2000, 1);
    let main = made.call(None, "main", &[(1, 1.0)]);
    for number in 0..600 {
        made.call(Some(main), &format!("f{}", number % 550), &[(number, 1.0)]);
    }
    let estimate = estimate(&crate::open(&made), None).unwrap();
    assert_eq!(estimate.visits, 2000 * (1 + 599 * 300));
}

#[test]
fn the_writer_refuses_what_cubelib_could_not_read() {
    let good = definitions("f", &[0, 0, 1, 0]);
    let refusal = |change: fn(&mut Definitions)| {
        let mut definitions = good.clone();
        change(&mut definitions);
        Writer::new(Cursor::new(Vec::new()), &definitions).err().unwrap().to_string()
    };
    assert!(
        refusal(|broken| broken.call_paths[3].parent = Some(1))
            .contains("call path 3 is not in pre-order")
    );
    assert!(refusal(|broken| broken.call_paths[1].region = 1).contains("undefined region"));
    assert!(
        refusal(|broken| broken.processes.push(Process::default()))
            .contains("process 2 has no location")
    );
    assert!(refusal(|broken| broken.call_paths.clear()).contains("it needs"));
    let mut writer = Writer::new(Cursor::new(Vec::new()), &good).unwrap();
    assert!(writer.write_metric::<f64>(0, |_, _| Ok(())).is_err());
}
