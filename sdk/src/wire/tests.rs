use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::abi::{self, Packet};
use super::{Connection, Setup, Tick, serve};
use crate::testkit::SourceRig;
use crate::{Column, Context, OsText, Plugin, Result, Sample, Scope, Source, Table};

/// Puts the next of the numbers in its option `values` into every column.
struct Replay(std::vec::IntoIter<f64>);

impl Source for Replay {
    fn open(context: &mut Context) -> Result<Self> {
        let values = context.options().optional::<String>("values")?.unwrap_or_default();
        let values: Vec<f64> = values.split(' ').filter_map(|word| word.parse().ok()).collect();
        Ok(Self(values.into_iter()))
    }

    fn sample(&mut self, sample: &mut Sample) -> Result<()> {
        let value = self.0.next().expect("out of values");
        for column in ["Gauge", "Difference", "Total", "Whole"] {
            sample.set(column, value);
        }
        Ok(())
    }
}

fn replay() -> Plugin {
    let table = Table::new("Replay", Scope::Node)
        .column(Column::gauge("Gauge", "", ""))
        .column(Column::difference("Difference", "", ""))
        .column(Column::total("Total", "", ""))
        .column(Column::total("Whole", "", "").integer());
    Plugin::new("replay", "1", "").source::<Replay>([table])
}

fn rig(plugin: fn() -> Plugin, values: &str) -> Result<SourceRig> {
    SourceRig::open(plugin, Path::new("/"), &[("values", values)])
}

fn send(endpoint: &mut abi::EndpointBox, message: &[u8]) -> Value {
    let reply = endpoint.call(Packet { message: message.to_vec().into(), ..Packet::default() });
    if reply.message.is_empty() {
        json!({})
    } else {
        serde_json::from_slice(&reply.message).unwrap()
    }
}

#[test]
fn amounts_count_from_the_first_sample() {
    let mut rig = rig(replay, "100 107.5").unwrap();
    let first = rig.sample(0.0).unwrap();
    assert_eq!([first["Gauge"], first["Difference"], first["Total"]], [100.0, 0.0, 0.0]);
    let second = rig.sample(1.0).unwrap();
    assert_eq!([second["Difference"], second["Total"], second["Whole"]], [107.5, 7.5, 8.0]);
}

#[test]
fn a_repeated_first_sample_moves_the_baseline() {
    let mut setup = Setup::default();
    setup.options.set("values", "10 50 53");
    let mut connection = Connection::new(serve(replay));
    connection.open_source(setup).unwrap();
    for _ in 0..2 {
        connection.sample(Tick { first: true, ..Tick::default() }).unwrap();
    }
    assert_eq!(connection.sample(Tick::default()).unwrap()[0].cell(3), Some(3));
}

#[test]
fn impossible_values_are_not_measured() {
    let mut rig = rig(replay, "100 NaN inf 99").unwrap();
    rig.sample(0.0).unwrap();
    assert!(rig.sample(1.0).unwrap().is_empty());
    assert!(rig.sample(1.0).unwrap().is_empty());
    assert_eq!(rig.sample(1.0).unwrap().into_keys().collect::<Vec<_>>(), ["Difference", "Gauge"]);
}

#[test]
fn a_panic_is_an_error_with_its_place() {
    let error = rig(replay, "").unwrap().sample(0.0).unwrap_err();
    assert!(error.reason().starts_with("it panicked at sdk/src/wire/tests.rs:"), "{error}");
    assert!(error.reason().ends_with("out of values"), "{error}");
}

fn with_columns(names: &[&str]) -> Plugin {
    let columns = names.iter().map(|name| Column::gauge(name, "", ""));
    let table = columns.fold(Table::new("T", Scope::Node), Table::column);
    Plugin::new("p", "1", "").source::<Replay>([table])
}

#[test]
fn an_undeclared_column_is_an_error() {
    let error = rig(|| with_columns(&["Other"]), "1").unwrap().sample(0.0).unwrap_err();
    assert_eq!(error.reason(), "it did not declare T.Whole");
}

#[test]
fn descriptions_that_cannot_be_stored_are_refused() {
    type Describe = fn() -> Plugin;
    let cases: [(Describe, &str); 6] = [
        (|| Plugin::new("../up", "1", ""), "cannot name a plugin"),
        (|| with_columns(&["a,b"]), "cannot name a table or column"),
        (|| with_columns(&["Power", "power"]), "already has a column power"),
        (|| with_columns(&["EpochTime"]), "already has a column EpochTime"),
        (|| with_columns(&[]), "1 to 64 columns"),
        (|| with_columns(&["A"; 65]), "1 to 64 columns"),
    ];
    for (plugin, expected) in cases {
        let error = rig(plugin, "").err().unwrap();
        assert!(error.reason().contains(expected), "{error}");
    }
}

#[test]
fn later_fields_are_ignored_and_later_requests_declined() {
    let mut endpoint = serve(replay);
    let mut ask = |request: Value| send(&mut endpoint, request.to_string().as_bytes());
    let setup = json!({"options": {"values": "1"}, "later": [1, 2]});
    let opened = ask(json!({"request": "open_source", "setup": setup, "later": true}));
    assert_eq!(opened["value"]["tables"][0]["name"], "Replay");
    assert_eq!(ask(json!({"request": "later", "depth": 9}))["error"]["unsupported"], true);
    assert_eq!(ask(json!({"request": "sample", "tick": {"later": 1}}))["error"], Value::Null);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn noise_gets_an_error(message in any::<Vec<u8>>()) {
        prop_assert!(send(&mut serve(replay), &message)["error"]["reason"].is_string());
    }

    #[test]
    fn any_bytes_survive_json(bytes in any::<Vec<u8>>()) {
        let text = OsText::from(OsString::from_vec(bytes));
        let json = serde_json::to_string(&text).unwrap();
        prop_assert_eq!(serde_json::from_str::<OsText>(&json).unwrap(), text);
    }
}
