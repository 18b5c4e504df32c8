//! What holds for every format: one copy for all threads, limits, and new versions.

use std::thread;

use serde_json::json;
use weirhouse_reference::DataFormat::{Bytes, Csv, JsonLines, Mmdb, Query};
use weirhouse_reference::{DataError, ReferenceData};

use crate::{assert_contains, load, mmdb_writer, open, row};

#[test]
fn plain_bytes_have_a_digest_and_are_no_table() {
    let data = load(Bytes, "abc");
    assert_eq!(data.format(), Bytes);
    assert_eq!(data.bytes(), b"abc");
    assert_eq!(
        data.digest(),
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    assert_eq!(data.columns(), Err(DataError::NotATable));
    assert_eq!(open(&data, "id", &[]).unwrap_err(), DataError::NotATable);
}

#[test]
fn the_bytes_are_not_copied() {
    let files = [
        (Bytes, b"abc".to_vec()),
        (Csv, b"id\n1\n".to_vec()),
        (Csv, b"\xff".to_vec()),
        (JsonLines, b"{}".to_vec()),
        (Query, b"[\"id\"]\n[\"UInt8\"]\n".to_vec()),
        (Mmdb, mmdb_writer::build(&[("10.0.0.0/8", json!({}))])),
    ];
    for (format, bytes) in files {
        let address = bytes.as_ptr();
        let data = ReferenceData::new(format, bytes).unwrap();
        assert_eq!(data.bytes().as_ptr(), address, "{format:?}");
    }
}

#[test]
fn threads_open_and_search_one_file_at_once() {
    let rows: String = (0..5000).map(|id| format!("{id},{}\n", id * 2)).collect();
    let data = load(Csv, format!("id,double\n{rows}"));
    let shared_table = open(&data, "id", &["double"]).unwrap();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                let own_table = open(&data, "double", &["id"]).unwrap();
                for id in 0..5000 {
                    let double = (id * 2).to_string();
                    assert_eq!(row(&own_table, &double), format!(r#"{{"id":"{id}"}}"#));
                    assert_contains(&row(&shared_table, &id.to_string()), &double);
                }
            });
        }
    });
}

#[test]
fn a_new_version_is_refused_if_it_would_break_an_open_table() {
    let earlier = load(Csv, "id,plan,note\n1,free,x\n");
    let table = open(&earlier, "id", &["plan"]).unwrap();
    open(&earlier, "id", &["never there"]).unwrap_err();

    let without_plan = load(Csv, "id,note\n1,x\n");
    let error = without_plan.open_tables_like(&earlier).unwrap_err();
    assert!(matches!(error, DataError::NotInHeader { .. }), "{error}");
    let repeated_key = load(Csv, "id,plan\n1,free\n1,pro\n");
    let error = repeated_key.open_tables_like(&earlier).unwrap_err();
    assert!(matches!(error, DataError::DuplicateKey { .. }), "{error}");

    let later = load(Csv, "plan,id\npro,1\n");
    assert_eq!(later.open_tables_like(&earlier), Ok(()));
    assert_eq!(later.open_tables_like(&later), Ok(()));
    // No plugin has opened `later` yet, but the next version must still suit them.
    assert!(without_plan.open_tables_like(&later).is_err());

    drop(earlier);
    assert_eq!(row(&table, "1"), r#"{"plan":"free"}"#);
}

#[test]
fn only_the_most_recent_tables_are_remembered() {
    let earlier = load(Csv, "id,plan\n1,free\n");
    let later = load(Csv, "id\n1\n");
    open(&earlier, "id", &["plan"]).unwrap();
    for count in 1..256 {
        // Opening the same table again takes no further place.
        open(&earlier, "id", &vec!["id"; count]).unwrap();
        open(&earlier, "id", &vec!["id"; count]).unwrap();
    }
    assert!(later.open_tables_like(&earlier).is_err());
    open(&earlier, "id", &["id"; 256]).unwrap();
    assert_eq!(later.open_tables_like(&earlier), Ok(()));
}

#[test]
fn a_file_has_at_most_sixteen_indexes_which_tables_share() {
    let names: Vec<String> = (0..17).map(|number| format!("c{number}")).collect();
    let data = load(Csv, names.join(","));
    for name in &names[..16] {
        open(&data, name, &[]).unwrap();
    }
    assert_eq!(
        open(&data, "c16", &[]).unwrap_err(),
        DataError::TooManyKeys { limit: 16 }
    );
    open(&data, "C0", &["c16"]).unwrap();
}

#[test]
fn there_is_a_limit_on_wanted_columns_and_their_names() {
    let data = load(Csv, "id\n1\n");
    open(&data, "id", &["id"; 1024]).unwrap();
    let long_name = format!("id{}", " ".repeat(64 << 10));
    for wanted in [&["id"; 1025][..], &[&long_name]] {
        let error = open(&data, "id", wanted).unwrap_err();
        assert!(matches!(error, DataError::TooManyWanted { .. }), "{error}");
    }
}

#[test]
fn a_row_may_have_one_mebibyte_of_json() {
    let limit = 1 << 20;
    let fitting = "x".repeat(limit - r#"{"a":""}"#.len());
    let data = load(Csv, format!("id,a\n1,{fitting}\n2,{fitting}x\n"));
    let table = open(&data, "id", &["a"]).unwrap();
    assert_eq!(row(&table, "1").len(), limit);
    assert_eq!(table.find("2"), Err(DataError::RowTooLarge { limit }));
    assert_eq!(
        row(&open(&data, "id", &["id"]).unwrap(), "2"),
        r#"{"id":"2"}"#
    );
}
