//! Damages good files at random, with fixed seeds. Each must give an error or valid JSON.

use std::collections::HashMap;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::value::RawValue;
use weirhouse_reference::{DataError, DataFormat, ReferenceData};

use crate::mmdb::{city_file, file_with_data};
use crate::open;

const ROUNDS: u64 = 5000;

/// Bytes that mean something in one of the formats.
const SIGNIFICANT_BYTES: &[u8] = b"\"\\,;\t\r\n []{}:\x00\x04\x1f\x20\x38\x41\xe1\xff";

fn mutate(random: &mut Rng, original: &[u8]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let position = random.usize(..bytes.len());
        let significant = *random.choice(SIGNIFICANT_BYTES).unwrap();
        match random.u8(..5) {
            0 => bytes[position] = random.u8(..),
            1 => bytes[position] ^= 1 << random.u8(..8),
            2 => bytes[position] = significant,
            3 => bytes.insert(position, significant),
            _ => {
                bytes.remove(position);
            }
        }
    }
    bytes
}

/// How many rows were found, each of which has been checked to be a JSON object.
fn look_up(
    format: DataFormat,
    bytes: Vec<u8>,
    wanted: &[&str],
    keys: &[&str],
) -> Result<usize, DataError> {
    let data = Arc::new(ReferenceData::new(format, bytes)?);
    let table = open(&data, "id", wanted)?;
    let mut found = 0;
    for key in keys {
        if let Some(json) = table.find(key)? {
            serde_json::from_str::<HashMap<String, &RawValue>>(&json).expect(&json);
            found += 1;
        }
    }
    Ok(found)
}

fn check_mutations(
    format: DataFormat,
    make_file: impl Fn(&mut Rng) -> Vec<u8>,
    wanted: &[&str],
    keys: &[&str],
) {
    let mut rows = 0;
    let mut errors = 0;
    for seed in 0..ROUNDS {
        let bytes = make_file(&mut Rng::with_seed(seed));
        for wanted in [wanted, &[]] {
            match look_up(format, bytes.clone(), wanted, keys) {
                Ok(found) => rows += found,
                Err(_) => errors += 1,
            }
        }
    }
    // Otherwise the damage is too light or too heavy to show anything.
    assert!(
        rows > 100 && errors > 100,
        "{rows} rows and {errors} errors"
    );
}

#[test]
fn damaged_text_never_panics() {
    let csv = "\u{feff}id,plan,é\r\n1,\"a \"\"b\"\"\nc\",é\r\n,,\r\n2,pro,\r\n";
    let tsv = "id\t plan\n1\t é\n2\t \"x\"\n";
    let json_lines = "{\"id\":1,\"plan\":[\"é\\n\"]}\n\n{\"é\":{},\"id\":\"\\u0032\"}\n";
    let query = "[\"id\", \"plan\"]\n[\"UInt8\", \"String\"]\n[1, \"é\"]\n[2, \"Code: 1. DB::\"]\n";
    let files = [
        (DataFormat::Csv, csv),
        (DataFormat::Tsv, tsv),
        (DataFormat::JsonLines, json_lines),
        (DataFormat::Query, query),
    ];
    for (format, file) in files {
        check_mutations(
            format,
            |random| mutate(random, file.as_bytes()),
            &["plan"],
            &["1", "2"],
        );
    }
}

#[test]
fn a_damaged_mmdb_file_never_panics() {
    let file = city_file();
    let wanted = ["country.iso_code", "subdivisions.1.names", "by_year.2020.0"];
    let keys = ["192.0.2.1", "2001:db8::1", "10.0.0.1", "::"];
    check_mutations(
        DataFormat::Mmdb,
        |random| mutate(random, &file),
        &wanted,
        &keys,
    );
}

#[test]
fn damaged_pointers_never_panic() {
    // {"a": [p, p], "b": p}, where each p points to the {"a": "x"} that follows at offset 13.
    let data = b"\xe2\x41a\x02\x04\x20\x0d\x20\x0d\x41b\x20\x0d\xe1\x41a\x41x";
    let wanted = ["a.1.a", "b"];
    let keys = ["10.0.0.1"];
    assert_eq!(
        look_up(DataFormat::Mmdb, file_with_data(data), &wanted, &keys),
        Ok(1)
    );
    check_mutations(
        DataFormat::Mmdb,
        |random| file_with_data(&mutate(random, data)),
        &wanted,
        &keys,
    );
}
