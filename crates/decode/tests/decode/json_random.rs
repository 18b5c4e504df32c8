//! Seeded random JSON must be read as `serde_json` reads it.

use fastrand::Rng;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use weirhouse_decode::plain_decoding;

use crate::harness::{Found, decode, json_spec, lenient};

const ROUNDS: usize = 3000;
const MAX_DEPTH: u8 = 4;

fn random_text(rng: &mut Rng) -> String {
    let alphabet: Vec<char> = "abcdefgh  \"\\/\n\u{1}é\u{2028}😀".chars().collect();
    let length = rng.usize(..50);
    (0..length)
        .map(|_| *rng.choice(&alphabet).unwrap())
        .collect()
}

/// Positive and finite, and of any magnitude.
fn random_float(rng: &mut Rng) -> f64 {
    f64::from_bits(rng.u64(..0x7fe << 52))
}

fn random_value(rng: &mut Rng, depth: u8) -> Value {
    // The last two kinds nest.
    let kinds = if depth < MAX_DEPTH { 7 } else { 5 };
    match rng.u8(..kinds) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i64(..).into(),
        3 => random_float(rng).into(),
        4 => random_text(rng).into(),
        5 => (0..rng.usize(..4))
            .map(|_| random_value(rng, depth + 1))
            .collect(),
        _ => (0..rng.usize(..4))
            .map(|_| (random_text(rng), random_value(rng, depth + 1)))
            .collect(),
    }
}

/// The values of the columns `s String, n Int64, f Float64, any Array(String)`.
#[derive(Debug, PartialEq)]
struct Row {
    text: String,
    integer: i64,
    float: f64,
    /// The one item of `any`, which is stored as its JSON text.
    object: Value,
}

impl Row {
    fn random(rng: &mut Rng) -> Self {
        Self {
            text: random_text(rng),
            integer: rng.i64(..),
            float: random_float(rng),
            object: json!({ "k": random_value(rng, 0) }),
        }
    }

    fn from_stored(stored: &str) -> Self {
        let (text, integer, float, [object]): (_, _, _, [String; 1]) =
            serde_json::from_str(&format!("[{stored}]")).unwrap();
        Self {
            text,
            integer,
            float,
            object: serde_json::from_str(&object).unwrap(),
        }
    }

    /// Its keys in any order, with one that no column takes, and with or without white space.
    fn to_document(&self, rng: &mut Rng) -> String {
        let mut members = [
            ("s", json!(self.text)),
            ("n", json!(self.integer)),
            ("f", json!(self.float)),
            ("any", json!([self.object])),
            ("x", random_value(rng, 0)),
        ];
        rng.shuffle(&mut members);

        let document: Value = members.into_iter().collect();
        let text = if rng.bool() {
            document.to_string()
        } else {
            format!("{document:#}")
        };
        text.replace('😀', "\\ud83d\\ude00")
    }
}

/// A document that has the value where no column looks, with one of the value's bytes replaced.
fn damaged_document(value: &Value, rng: &mut Rng) -> Vec<u8> {
    let prefix = r#"{"x":"#;
    let mut document = format!("{prefix}{value}}}").into_bytes();
    let position = rng.usize(prefix.len()..document.len() - 1);
    document[position] = rng.choice(*b"\"\\,:[]{e0-.").unwrap();
    document
}

#[test]
fn random_documents_read_as_serde_json_reads_them_with_and_without_simd() {
    let spec = lenient(json_spec("s String, n Int64, f Float64, any Array(String)"));
    let mut rng = Rng::with_seed(1);
    let mut invalid_count = 0;

    for _ in 0..ROUNDS {
        let row = Row::random(&mut rng);
        let document = row.to_document(&mut rng);
        let damaged = damaged_document(&row.object, &mut rng);
        let damaged_text = String::from_utf8_lossy(&damaged);
        let is_invalid = serde_json::from_str::<IgnoredAny>(&damaged_text).is_err();
        invalid_count += usize::from(is_invalid);

        let values = [document.as_bytes(), &damaged];
        let found = decode(&spec, &values);
        let found_plainly = plain_decoding(|| decode(&spec, &values));

        assert_eq!(found, found_plainly);
        assert_eq!(Row::from_stored(found[0].rows()), row);
        let is_rejected = matches!(found[1], Found::Reject(_));
        assert_eq!(is_rejected, is_invalid, "{damaged_text}");
    }

    // The damage must often break the grammar, and sometimes not.
    assert!((500..2900).contains(&invalid_count), "{invalid_count}");
}

/// A JSON string with its quotes. Some have only the escapes that SIMD copies, and some have others.
fn string_dense_with_escapes(rng: &mut Rng) -> String {
    let pieces = ["a", "\\\"", "/", "\\/", "é", "\\\\", "\\n"];
    let kinds = rng.usize(3..=pieces.len());
    let text: String = (0..kinds * 9).map(|_| pieces[rng.usize(..kinds)]).collect();
    format!("\"{text}\"")
}

#[test]
fn strings_dense_with_escapes_read_as_in_serde_json() {
    let spec = json_spec("s String");
    let mut rng = Rng::with_seed(1);

    for _ in 0..ROUNDS {
        let string = string_dense_with_escapes(&mut rng);
        let after = "\\\"".repeat(rng.usize(..20));
        let document = format!(r#"{{"s":{string},"after":"{after}"}}"#);

        let found = decode(&spec, &[document.as_bytes()]);

        let stored: String = serde_json::from_str(found[0].rows()).unwrap();
        let sent: String = serde_json::from_str(&string).unwrap();
        assert_eq!(stored, sent);
    }
}
