//! MaxMind DB files, and the writer that makes them for tests.

use std::thread;

use serde_json::{Value, json};
use weirhouse_reference::DataFormat::Mmdb;
use weirhouse_reference::{DataError, ReferenceData, Table};

use crate::mmdb_writer::build;
use crate::{assert_contains, load, open, row};

/// The first byte of a map, to which its number of members is added.
const MAP: u8 = 0xe0;
/// The first byte of a string, to which its length is added.
const STRING: u8 = 0x40;
/// The first byte of a pointer, whose offset is the next byte.
const POINTER: u8 = 0x20;
/// The second byte of an array, whose number of items is the first.
const ARRAY: u8 = 4;

pub(crate) fn city_file() -> Vec<u8> {
    let city = json!({
        "country": {"iso_code": "NO"},
        "subdivisions": [{"names": {"en": "Vestland"}}, {"names": {"en": "Bergen"}}],
        "location": {"latitude": 60.39, "offset": -60},
        "by_year": {"2020": [7]},
        "is_coastal": true,
    });
    build(&[
        ("192.0.2.0/24", city),
        ("2001:db8::/32", json!({"country": {"iso_code": "JP"}})),
    ])
}

/// A file in which every IPv4 address has the record that starts these raw bytes.
pub(crate) fn file_with_data(data: &[u8]) -> Vec<u8> {
    let mut file = build(&[("0.0.0.0/0", json!(""))]);
    // One node and the separator come before the empty string's one byte.
    let data_start = 8 + 16;
    file.splice(data_start..=data_start, data.iter().copied());
    file
}

fn table_of(file: Vec<u8>, wanted: &[&str]) -> Table {
    open(&load(Mmdb, file), "ignored", wanted).unwrap()
}

#[test]
fn paths_choose_values_and_one_that_the_record_lacks_is_null() {
    let cases = [
        ("country.iso_code", json!("NO")),
        ("subdivisions.1.names.en", json!("Bergen")),
        ("location", json!({"latitude": 60.39, "offset": -60})),
        ("by_year.2020.0", json!(7)),
        ("city.names.en", Value::Null),
        ("subdivisions.2.names", Value::Null),
        ("subdivisions.names", Value::Null),
        ("country.0", Value::Null),
        ("is_coastal.very", Value::Null),
    ];
    let paths: Vec<&str> = cases.iter().map(|(path, _)| *path).collect();
    let table = table_of(city_file(), &paths);
    let members = cases.map(|(path, value)| format!("\"{path}\":{value}"));
    assert_eq!(
        row(&table, "192.0.2.1"),
        format!("{{{}}}", members.join(","))
    );
}

#[test]
fn an_address_is_found_in_any_of_its_forms() {
    let table = table_of(city_file(), &["country.iso_code"]);
    for address in ["192.0.2.255", "::ffff:192.0.2.1", "::FFFF:c000:201"] {
        assert_eq!(row(&table, address), r#"{"country.iso_code":"NO"}"#);
    }
    assert_eq!(row(&table, "2001:DB8::1"), r#"{"country.iso_code":"JP"}"#);
    assert_eq!(table.find("192.0.3.0"), Ok(None));
    assert_eq!(table.find("2001:db9::"), Ok(None));
}

#[test]
fn an_ipv4_only_file_has_no_ipv6_addresses() {
    let table = table_of(build(&[("0.0.0.0/0", json!({"a": 1}))]), &[]);
    assert_eq!(table.find("2001:db8::1"), Ok(None));
    assert_eq!(row(&table, "::ffff:10.0.0.1"), r#"{"a":1}"#);
}

#[test]
fn mistakes_in_use_are_explained() {
    let data = load(Mmdb, city_file());
    assert_contains(
        &data.columns().unwrap_err().to_string(),
        "`country.iso_code`",
    );
    for path in ["", "country..iso_code", "country.", &["a"; 33].join(".")] {
        let error = open(&data, "", &[path]).unwrap_err();
        assert!(matches!(error, DataError::BadPath { .. }), "{error}");
    }
    let table = open(&data, "", &[]).unwrap();
    for key in ["", "example.com", "192.0.2.1:80", "192.0.2.0/24"] {
        let expected = DataError::NotAnAddress {
            key: key.to_owned(),
        };
        assert_eq!(table.find(key), Err(expected));
    }
}

#[test]
fn the_smallest_network_counts_in_whatever_order_they_are_written() {
    let file = build(&[
        ("10.1.2.3/32", json!({"bits": 32})),
        ("10.0.0.0/8", json!({"bits": 8})),
        ("10.1.0.0/16", json!({"bits": 16})),
    ]);
    let table = table_of(file, &[]);
    for (address, bits) in [("10.1.2.3", 32), ("10.1.2.2", 16), ("10.255.0.0", 8)] {
        assert_eq!(row(&table, address), format!("{{\"bits\":{bits}}}"));
    }
    assert_eq!(table.find("11.0.0.0"), Ok(None));
}

#[test]
fn what_the_writer_writes_is_valid_and_is_read_back() {
    let strings = [0, 28, 29, 284, 285, 65_820, 65_821].map(|length| "x".repeat(length));
    let record = json!({
        "strings": strings,
        "a \"name\"": "Bodø\n",
        "numbers": [0, 255, 256, u32::MAX, u64::MAX, -1, i32::MIN, 0.1, 2.0],
        "long": vec![false; 300],
        "empty": [{}, []],
    });
    let file = build(&[("::/0", json!({})), ("10.0.0.0/8", record.clone())]);
    maxminddb::Reader::from_source(&file)
        .unwrap()
        .verify()
        .unwrap();
    assert_eq!(row(&table_of(file, &[]), "10.0.0.1"), record.to_string());
}

#[test]
fn values_that_json_lacks_lose_nothing() {
    let mut array = vec![5, ARRAY];
    let uint128 = [16, 3];
    array.extend(uint128);
    array.extend(u128::MAX.to_be_bytes());
    let float = [4, 8];
    for value in [0.1, f32::NAN, f32::NEG_INFINITY] {
        array.extend(float);
        array.extend(value.to_be_bytes());
    }
    let two_bytes = [0x82, 0x0a, 0xff];
    array.extend(two_bytes);
    assert_eq!(
        row(&table_of(file_with_data(&array), &[]), "10.0.0.1"),
        format!(r#"{{"value":[{},0.1,"nan","-inf","0aff"]}}"#, u128::MAX)
    );
}

#[test]
fn a_file_that_is_cut_short_is_refused_at_once() {
    let file = city_file();
    for length in 0..file.len() {
        let error = ReferenceData::new(Mmdb, file[..length].to_vec()).unwrap_err();
        assert!(matches!(error, DataError::NotMmdb { .. }), "{error}");
    }
}

#[test]
fn a_record_has_limits_on_its_depth_and_its_size() {
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
    let file = build(&[
        ("10.0.0.0/8", nested(32)),
        ("11.0.0.0/8", nested(33)),
        ("12.0.0.0/8", json!({"a": "x".repeat(1 << 20)})),
    ]);
    let table = table_of(file, &[]);
    assert_eq!(row(&table, "10.0.0.1"), nested(32).to_string());
    assert_contains(
        &table.find("11.0.0.1").unwrap_err().to_string(),
        "more than 32 deep",
    );
    assert_eq!(
        table.find("12.0.0.1"),
        Err(DataError::RowTooLarge { limit: 1 << 20 })
    );
}

/// Maps that each point twice to the next, so that 250 bytes stand for 2²⁵ values.
fn doubling_pointers() -> Vec<u8> {
    let mut data = Vec::new();
    for level in 1..=25 {
        let next = level * 9;
        data.extend([MAP + 2, STRING + 1, b'a', POINTER, next]);
        data.extend([STRING + 1, b'b', POINTER, next]);
    }
    data.push(STRING);
    data
}

#[test]
fn a_damaged_record_is_an_error_within_a_bounded_stack() {
    let member_a = [MAP + 1, STRING + 1, b'a'];
    let records = [
        ("a pointer to itself", vec![POINTER, 0]),
        (
            "a member that points to itself",
            [&member_a[..], &[POINTER, 3]].concat(),
        ),
        (
            "a map inside itself",
            [&member_a[..], &[POINTER, 0]].concat(),
        ),
        ("a pointer past the end", vec![POINTER, 200]),
        ("pointers that double", doubling_pointers()),
        ("endless nesting", member_a.repeat(100_000)),
        (
            "16 million missing items",
            vec![31, ARRAY, 0xff, 0xff, 0xff],
        ),
        (
            "a string that is not UTF-8",
            [&member_a[..], &[STRING + 1, 0xff]].concat(),
        ),
    ];
    let check = || {
        for (name, record) in &records {
            for wanted in [&[][..], &["a"], &["0"]] {
                let outcome = table_of(file_with_data(record), wanted).find("10.0.0.1");
                assert!(
                    matches!(outcome, Err(DataError::DamagedRecord { .. })),
                    "{name}, {wanted:?}: {outcome:?}"
                );
            }
        }
        let skipped = table_of(file_with_data(&member_a.repeat(100_000)), &["b"]);
        assert!(skipped.find("10.0.0.1").is_err());
    };
    thread::scope(|scope| {
        // A quarter of the stack of the host's threads.
        let builder = thread::Builder::new().stack_size(4 << 20);
        builder.spawn_scoped(scope, check).unwrap();
    });
}
