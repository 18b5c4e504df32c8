//! Random columns and random messages, good and damaged, must give the same by a direct plan as by the plain way.

mod columns;
mod messages;

use fastrand::Rng;
use serde_json::Value as Json;
use weirhouse_model::{Message, Messages};

use self::columns::{random_decoder, spec};
use self::messages::{AVRO_SCHEMA, PROTO_SCHEMA, avro_message, damage, protobuf_message};
use crate::decoder::Decoder;
use crate::decoder::record::Origin;
use crate::plain::{DIRECT_ROWS, plain_decoding};
use crate::spec::Format;

const SEEDS: u64 = 1500;
const MESSAGES_PER_SEED: usize = 20;

fn push_value(messages: &mut Messages, value: &[u8]) {
    messages.push(Message {
        value: Some(value),
        ..Message::default()
    });
}

/// All that a decode tells its caller, as text.
fn describe_decode(decoder: &Decoder, messages: &Messages) -> String {
    let origin = Origin {
        stream: "s",
        topic: "t",
        partition: 0,
    };
    let decoded = decoder.decode(messages, origin).unwrap();

    let mut values = Vec::new();
    for column in decoded.batch.columns.iter().flatten() {
        for row in 0..column.len() {
            column.cells().write_json(row, &mut values);
            values.push(b' ');
        }
        values.push(b'\n');
    }
    let values = String::from_utf8_lossy(&values);
    format!(
        "{values}{:?}\n{:?}\n{:?}",
        decoded.message_of_row, decoded.has_values, decoded.rejects
    )
}

fn assert_both_ways_agree(
    format: Format,
    schema: &str,
    random_message: impl Fn(&mut Rng) -> Vec<u8>,
) {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(seed);
        let Some(decoder) = random_decoder(format, schema, &mut rng) else {
            continue;
        };
        let mut messages = Messages::default();
        for _ in 0..MESSAGES_PER_SEED {
            let mut value = random_message(&mut rng);
            if rng.u8(..4) == 0 {
                damage(&mut value, &mut rng);
            }
            push_value(&mut messages, &value);
        }

        let plain = plain_decoding(|| describe_decode(&decoder, &messages));
        let direct = describe_decode(&decoder, &messages);

        assert_eq!(direct, plain, "seed {seed}");
    }

    let direct_rows = DIRECT_ROWS.get();
    assert!(
        direct_rows > 3000,
        "only {direct_rows} rows were read directly"
    );
}

#[test]
fn avro_gives_the_same_rows_and_rejects_both_ways() {
    let schema: Json = serde_json::from_str(AVRO_SCHEMA).unwrap();

    assert_both_ways_agree(Format::Avro, AVRO_SCHEMA, |rng| avro_message(&schema, rng));
}

#[test]
fn protobuf_gives_the_same_rows_and_rejects_both_ways() {
    assert_both_ways_agree(Format::Protobuf, PROTO_SCHEMA, protobuf_message);
}

#[test]
fn two_records_whose_names_differ_only_in_case_give_the_same_both_ways() {
    let schema = r#"{"type":"record","name":"R","fields":[
        {"name":"user","type":{"type":"record","name":"A","fields":[{"name":"id","type":"int"}]}},
        {"name":"User","type":{"type":"record","name":"B","fields":[{"name":"name","type":"string"}]}}]}"#;
    let spec = spec(Format::Avro, "`user.id` Int32, `user.name` String", schema);
    let decoder = Decoder::new(&spec, None).unwrap();
    let mut messages = Messages::default();
    push_value(&mut messages, b"\x0e\x02x");

    let plain = plain_decoding(|| describe_decode(&decoder, &messages));
    let direct = describe_decode(&decoder, &messages);

    assert_eq!(direct, plain);
}
