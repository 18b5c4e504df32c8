use fastrand::Rng;
use serde_json::{Value, json};
use weirhouse_decode::{Format, Limits, Spec, plain_decoding};

use crate::{check, decode, spec};

/// For messages that have only keys which no column takes.
fn lenient(columns: &str) -> Spec {
    Spec {
        lenient: true,
        ..spec(Format::Json, columns, "")
    }
}

pub fn with(columns: &str, options: Value) -> Spec {
    Spec {
        column: serde_json::from_value(options).unwrap(),
        ..spec(Format::Json, columns, "")
    }
}

#[test]
fn reported_faults_of_times_numbers_and_text_do_not_occur() {
    for (ty, value, wanted) in [
        (
            "DateTime64(3, 'UTC')",
            r#""2024-03-10T14:00:00.250+02:00""#,
            r#""2024-03-10T12:00:00.250Z""#,
        ),
        (
            "DateTime64(3, 'UTC')",
            r#""2024-03-10T12:00:00.25Z""#,
            r#""2024-03-10T12:00:00.250Z""#,
        ),
        (
            "DateTime64(3, 'UTC')",
            r#""2024-03-10 12:00:00.007""#,
            r#""2024-03-10T12:00:00.007Z""#,
        ),
        (
            "DateTime('UTC')",
            r#""0007-05-05 00:00:00""#,
            "!outside the type's range",
        ),
        ("UInt64", "18446744073709551615", "18446744073709551615"),
        ("UInt64", "9007199254740993", "9007199254740993"),
        ("Int64", "18446744073709551615", "!out of range"),
        ("UInt8", "300", "!column \"v\" (UInt8) cannot take 300"),
        ("UInt8", "-1", "!cannot take -1"),
        ("String", r#"{"k":[1,2]}"#, r#""{\"k\":[1,2]}""#),
        ("Array(String)", "null", "[]"),
        ("String", r#""a\ud83e""#, "\"a\u{fffd}\""),
        ("String", r#""a\u12""#, "!an escape"),
    ] {
        check(
            &with(&format!("v {ty}"), json!({})),
            &[(format!(r#"{{"v":{value}}}"#).as_bytes(), wanted)],
        );
    }
    let base64 = with(
        "p Decimal(9, 2)",
        json!({ "p": { "encoding": "base64", "scale": 2 } }),
    );
    check(
        &base64,
        &[(br#"{"p":"B88="}"#, "19.99"), (br#"{"p":"/2o="}"#, "-1.50")],
    );
}

#[test]
fn a_message_holds_its_rows_in_any_layout_and_decodes_whole_or_not_at_all() {
    let cases: [(&[u8], _); 8] = [
        (br#"[{"n":1},{"n":2}]"#, "1;2"),
        (b"\xef\xbb\xbf{\"n\":1}\r\n{\"N\":2}\r\n", "1;2"),
        (br#"{"n":1}{"n":256}{"n":3}"#, "!256"),
        (br#"{"n":4}{"n":5},{}"#, "4;5;0"),
        (b" ", ""),
        (b"[1]", "!expected an object"),
        (br#"{"n":1,"n":1}"#, "!twice"),
        (br#"{"N":1,"n":2}"#, "2"),
    ];
    check(&with("n UInt8", json!({})), &cases);
}

#[test]
fn paths_lead_through_objects_arrays_dotted_keys_and_strings() {
    let message = br#"{"box":{"size":{"w":4}},"items":[{"n":1},{"n":2}],"a.b":{"c":5},"text":"{\"in\":[6]}"}"#;
    for (ty, path, wanted) in [
        ("UInt8", "box.size.w", "4"),
        ("UInt8", "items[1].n", "2"),
        ("Array(UInt8)", "items[*].n", "[1,2]"),
        ("UInt8", "[\"a.b\"].c", "5"),
        ("UInt8", "text.in[0]", "6"),
        ("Nullable(UInt8)", "items[2].n", "null"),
    ] {
        check(
            &with(&format!("v {ty}"), json!({ "v": { "path": path } })),
            &[(message, wanted)],
        );
    }
}

#[test]
fn each_limit_holds_on_both_sides() {
    let nested = |depth| format!("{{\"x\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    let (deep, deeper, endless) = (nested(127), nested(128), nested(1_000_000));
    check(
        &lenient("n UInt8"),
        &[
            (deep.as_bytes(), "0"),
            (deeper.as_bytes(), "!128 deep"),
            (endless.as_bytes(), "!128 deep"),
        ],
    );
    let limited = Spec {
        limits: Limits {
            message_bytes: 8,
            message_rows: 2,
        },
        ..with("n UInt8", json!({}))
    };
    check(
        &limited,
        &[
            (b"{}{}    ", "0;0"),
            (b"{}{}     ", "!`max_message_bytes`"),
            (b"{}{}{}", "!`max_message_rows`"),
        ],
    );
}

fn random_text(rng: &mut Rng) -> String {
    (0..rng.usize(..50))
        .map(|_| {
            rng.choice(
                "abcdefgh  \"\\/\n\u{1}é\u{2028}😀"
                    .chars()
                    .collect::<Vec<_>>(),
            )
            .unwrap()
        })
        .collect()
}

fn random_value(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..if depth < 4 { 7 } else { 5 }) {
        0 => Value::Null,
        1 => rng.bool().into(),
        2 => rng.i64(..).into(),
        3 => f64::from_bits(rng.u64(..0x7fe << 52)).into(),
        4 => random_text(rng).into(),
        5 => (0..rng.usize(..4))
            .map(|_| random_value(rng, depth + 1))
            .collect(),
        _ => (0..rng.usize(..4))
            .map(|_| (random_text(rng), random_value(rng, depth + 1)))
            .collect(),
    }
}

#[test]
fn random_documents_read_as_serde_json_reads_them_with_and_without_simd() {
    let (spec, mut rng) = (
        lenient("s String, n Int64, f Float64, any Array(String)"),
        Rng::with_seed(1),
    );
    let mut refused = 0;
    for _ in 0..3000 {
        let (text, number, float) = (
            random_text(&mut rng),
            rng.i64(..),
            f64::from_bits(rng.u64(..0x7fe << 52)),
        );
        let any = json!({ "k": random_value(&mut rng, 0) });
        let mut members = [
            ("s", json!(text)),
            ("n", json!(number)),
            ("f", json!(float)),
            ("any", json!([any])),
            ("x", random_value(&mut rng, 0)),
        ];
        rng.shuffle(&mut members);
        let document: Value = members.into_iter().collect();
        let document = if rng.bool() {
            document.to_string()
        } else {
            format!("{document:#}")
        }
        .replace('😀', "\\ud83d\\ude00");
        // Damage to the grammar, where no column looks, must be found exactly when serde_json finds it.
        let mut damaged = format!("{{\"x\":{any}}}").into_bytes();
        let at = rng.usize(5..damaged.len() - 1);
        damaged[at] = rng.choice(*b"\"\\,:[]{e0-.").unwrap();
        let inputs = [document.as_bytes(), &damaged];
        let results = decode(&spec, &inputs);
        assert_eq!(results, plain_decoding(|| decode(&spec, &inputs)));
        let (s, n, f, [kept]): (String, i64, f64, [String; 1]) =
            serde_json::from_str(&format!("[{}]", results[0])).unwrap();
        assert_eq!(
            (s, n, f, serde_json::from_str::<Value>(&kept).unwrap()),
            (text, number, float, any)
        );
        let valid =
            serde_json::from_str::<serde::de::IgnoredAny>(&String::from_utf8_lossy(&damaged))
                .is_ok();
        assert_eq!(
            !results[1].starts_with('!'),
            valid,
            "{}",
            String::from_utf8_lossy(&damaged)
        );
        refused += usize::from(!valid);
    }
    assert!((500..2900).contains(&refused), "{refused}");
}

#[test]
fn strings_dense_with_escapes_read_as_in_serde_json() {
    let (spec, mut rng) = (spec(Format::Json, "s String", ""), Rng::with_seed(1));
    for _ in 0..3000 {
        let kinds = rng.usize(3..=7);
        let piece = |_| ["a", "\\\"", "/", "\\/", "é", "\\\\", "\\n"][rng.usize(..kinds)];
        let string = format!("\"{}\"", (0..kinds * 9).map(piece).collect::<String>());
        let document = format!(
            r#"{{"s":{string},"after":"{}"}}"#,
            "\\\"".repeat(rng.usize(..20))
        );
        let read = |text: &str| serde_json::from_str::<String>(text).unwrap();
        assert_eq!(
            read(&decode(&spec, &[document.as_bytes()])[0]),
            read(&string)
        );
    }
}
