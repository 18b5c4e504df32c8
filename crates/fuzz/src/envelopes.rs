//! The target for Debezium's and Kafka Connect's envelopes, with the schemas that they bring.

use std::sync::{Arc, LazyLock};

use weirhouse_decode::{
    DebeziumOptions, Decoder, EnvelopeKind, Format, Layout, MemoryLimit, Origin, RegisteredSchema,
    SchemaFile, SchemaLookup, Spec,
};
use weirhouse_model::{Message, Messages};
use weirhouse_types::Type;

use crate::decoding::assert_fast_paths_agree;
use crate::target::Target;

pub(crate) const ENVELOPE: Target = Target {
    name: "envelope",
    run: fuzz_envelope,
    seeds: &[
        br#"{"before":{"id":1,"s":"long"},"after":{"id":2,"s":"__debezium_unavailable_value"},"op":"u"}"#,
        concat!(
            r#"{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":["#,
            r#"{"field":"id","type":"int8"},"#,
            r#"{"field":"d","name":"decimal","parameters":{"scale":"2","precision":"9"}},"#,
            r#"{"field":"v","name":"io.debezium.data.VariableScaleDecimal"},"#,
            r#"{"field":"m","type":"map","keys":{"name":"date"},"#,
            r#""values":{"type":"array","items":{"name":"io.debezium.time.MicroTimestamp"}}},"#,
            r#"{"field":"t","name":"time-micros","optional":true}]}]},"#,
            r#""payload":{"after":{"id":1,"d":"AfM=","v":{"scale":-1,"value":"AQ=="},"#,
            r#""m":[[3,[-1,9223372036825200000]]],"t":-9223372036854775808},"op":"c"}}"#,
        )
        .as_bytes(),
        AVRO_CHANGE,
        // A schema, which then reads that change.
        AVRO_SCHEMA.as_bytes(),
    ],
};

/// A change of [`AVRO_SCHEMA`], behind a registry's header.
const AVRO_CHANGE: &[u8] = b"\0\0\0\0\x01\0\x02\x0e\x04\x01\xf3\x02\x06\x02x\0\x02c";

const AVRO_SCHEMA: &str = r#"{"type":"record","name":"E","fields":[
{"name":"before","type":["null",{"type":"record","name":"V","fields":[
{"name":"id","type":{"type":"int","connect.name":"io.debezium.time.Date"}},
{"name":"d","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
{"name":"m","type":{"type":"array","items":{"type":"record","name":"MapEntry","fields":[
{"name":"key","type":"int"},{"name":"value","type":"string"}]}}}]}]},
{"name":"after","type":["null","V"]},{"name":"op","type":"string"}]}"#;

fn fuzz_envelope(bytes: &[u8]) {
    static DECODERS: LazyLock<[Decoder; 3]> = LazyLock::new(|| {
        [
            decoder(EnvelopeKind::Debezium, None),
            decoder(EnvelopeKind::Connect, None),
            decoder(EnvelopeKind::Debezium, Some(AVRO_SCHEMA.to_owned())),
        ]
    });

    for decoder in DECODERS.iter() {
        assert_fast_paths_agree(decoder, bytes);
        assert_shapes_are_storable(decoder, bytes);
    }

    let schema = String::from_utf8_lossy(bytes).into_owned();
    let decoder = decoder(EnvelopeKind::Debezium, Some(schema));
    assert_shapes_are_storable(&decoder, AVRO_CHANGE);
}

/// It keeps the rest of each row. With a schema, it reads Avro from a registry that has that under every id.
fn decoder(envelope: EnvelopeKind, avro_schema: Option<String>) -> Decoder {
    let mut value = Layout::default();
    let mut lookup: Option<SchemaLookup> = None;
    if let Some(text) = avro_schema {
        value.format = Format::Avro;
        value.framed = true;
        let name = SchemaFile::REGISTERED.to_owned();
        let schema = RegisteredSchema {
            files: vec![SchemaFile { name, text }],
            format: None,
        };
        lookup = Some(Arc::new(move |_| Ok(schema.clone())));
    }

    let spec = Spec {
        value,
        keeps_rest: true,
        envelope: Some(envelope),
        debezium: DebeziumOptions {
            key: vec!["id".into()],
            ..DebeziumOptions::default()
        },
        ..Spec::default()
    };
    Decoder::new(&spec, lookup).expect("the target's spec is valid")
}

/// Asserts that each row has a shape, and that ClickHouse's syntax can say each of its types.
fn assert_shapes_are_storable(decoder: &Decoder, value: &[u8]) {
    let mut messages = Messages::default();
    messages.push(Message {
        value: Some(value),
        ..Message::default()
    });
    let origin = Origin {
        stream: "s",
        topic: "t",
        partition: 0,
    };
    let limit = MemoryLimit {
        bytes: 64 << 20,
        is_final: true,
    };
    // A message may be held, and a schema may not compile.
    let Ok(decoded) = decoder.decode_within(&messages, 0..1, origin, limit) else {
        return;
    };

    assert_eq!(decoded.end, 1);
    assert_eq!(decoded.shapes.len(), decoded.batch.len);
    for field in decoded.shapes.iter().flat_map(|shape| &shape.fields) {
        let parsed: Type = field.ty.to_string().parse().expect("its type parses");
        assert_eq!(parsed, field.ty.storable());
    }
}
