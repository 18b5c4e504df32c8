//! The targets for Avro and Protobuf: their messages, and their schemas.

use std::sync::{Arc, LazyLock};

use weirhouse_decode::{Decoder, Format, Framing, Layout, RegisteredSchema, SchemaFile, Spec};

use crate::decoding::{
    assert_fast_paths_agree, decoder_for, layout_with_columns, layout_with_schema,
};
use crate::target::Target;

pub(crate) const AVRO: Target = Target {
    name: "avro",
    run: fuzz_avro,
    seeds: &[
        // A bare datum.
        b"\x02\x02a\x02\x02k\x02\x04\x07\xcf\0\0\x02",
        // A container file.
        b"Obj\x01\x02\x16avro.schema\x0a\"int\"\0sixteen byte tag\x02\x02\x02sixteen byte tag",
        // A container file whose block is compressed.
        b"Obj\x01\x04\x14avro.codec\x12zstandard\x16avro.schema\x0a\"int\"\0sixteen byte tag\
          \x02\x14\x28\xb5\x2f\xfd\x20\x01\x09\0\0\x02sixteen byte tag",
    ],
};

const AVRO_SCHEMA: &str = r#"{"type": "record", "name": "R", "fields": [
    {"name": "n", "type": {"type": "long", "logicalType": "timestamp-micros"}},
    {"name": "s", "type": "string"},
    {"name": "m", "type": {"type": "map", "values": [
        "null",
        {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
        "double"
    ]}},
    {"name": "r", "type": {"type": "array", "items": [
        "null",
        "R",
        {"type": "bytes", "logicalType": "big-decimal"},
        {"type": "int", "logicalType": "date"}
    ]}},
    {"name": "e", "type": {"type": "enum", "name": "E", "symbols": ["a", "b"]}, "default": "a"}
]}"#;

fn fuzz_avro(bytes: &[u8]) {
    static DECODER: LazyLock<Decoder> =
        LazyLock::new(|| decoder_for(layout_with_schema(Format::Avro, AVRO_SCHEMA)));

    assert_fast_paths_agree(&DECODER, bytes);
}

pub(crate) const PROTOBUF: Target = Target {
    name: "protobuf",
    run: fuzz_protobuf,
    seeds: &[
        b"\x08\x01\x12\x02\x01\x04\x1a\x05\x0a\x01k\x12\0\x22\x02\x08\x05\x2a\x02\x08\x01\x32\x01x",
    ],
};

const PROTOBUF_SCHEMA: &str = "
    syntax = 'proto3';
    import 'google/protobuf/timestamp.proto';
    import 'google/protobuf/struct.proto';
    import 'google/protobuf/duration.proto';
    import 'google/type/date.proto';
    import 'confluent/type/decimal.proto';

    message R {
        int32 n = 1;
        repeated sint64 l = 2;
        map<string, R> m = 3;
        google.protobuf.Timestamp t = 4;
        oneof o { R r = 5; string s = 6; }
        google.protobuf.Value v = 7;
        google.protobuf.Duration d = 8;
        google.type.Date day = 9;
        confluent.type.Decimal c = 10;
        repeated float f = 11;
        E e = 12;
    }
    enum E { A = 0; }";

fn fuzz_protobuf(bytes: &[u8]) {
    static DECODERS: LazyLock<[Decoder; 2]> = LazyLock::new(|| protobuf_layouts().map(decoder_for));

    for decoder in DECODERS.iter() {
        assert_fast_paths_agree(decoder, bytes);
    }
}

fn protobuf_layouts() -> [Layout; 2] {
    let bare = layout_with_schema(Format::Protobuf, PROTOBUF_SCHEMA);
    let length_delimited = Layout {
        framing: Some(Framing::LengthDelimited),
        ..bare.clone()
    };
    [bare, length_delimited]
}

/// Its input is one line with a writer's schema, as a registry would give it, and then a message of
/// that schema. A schema that begins with a brace is Avro, and any other is Protobuf.
pub(crate) const SCHEMAS: Target = Target {
    name: "schemas",
    run: fuzz_schemas,
    seeds: &[
        concat!(
            r#"{"type":"record","name":"Q","fields":["#,
            r#"{"name":"f","type":{"type":"enum","name":"E","symbols":["a","b"]}},"#,
            r#"{"name":"u","type":["null","Q",{"type":"record","name":"S","fields":[]}]}]}"#,
            "\n\x02\x02\0\0",
        )
        .as_bytes(),
        concat!(
            "edition='2023';message M{reserved a;int64 n=1[default=-1];repeated E m=2;",
            "message E{option map_entry=true;string key=1;M value=2;}oneof o{M u=3;}}",
            "\n\0\x12\x02\x12\0\x1a\x02\x08\x01",
        )
        .as_bytes(),
    ],
};

/// The stream's own schema, which the writer's is resolved against. It has aliases and defaults.
const AVRO_READER_SCHEMA: &str = r#"{"type": "record", "name": "R", "aliases": ["Q"], "fields": [
    {"name": "n", "type": ["null", "long"], "default": null},
    {"name": "e", "aliases": ["f"], "default": "a",
     "type": {"type": "enum", "name": "E", "symbols": ["a"], "default": "a"}},
    {"name": "u", "default": null,
     "type": ["null", "R", {"type": "record", "name": "S", "fields": [{"name": "m", "type": "int"}]}]}
]}"#;
const PROTOBUF_READER_COLUMNS: &str = "n Int64, m Map(String, String), u_n UInt8, o String";

/// The magic byte, and the schema id 1.
const REGISTRY_HEADER: &[u8] = b"\0\0\0\0\x01";

fn fuzz_schemas(bytes: &[u8]) {
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    let writer_schema = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let payload = parts.next().unwrap_or_default();

    let reader_layout = if writer_schema.starts_with('{') {
        layout_with_schema(Format::Avro, AVRO_READER_SCHEMA)
    } else {
        layout_with_columns(Format::Protobuf, PROTOBUF_READER_COLUMNS)
    };
    let decoder = decoder_with_registry(reader_layout, &writer_schema);
    assert_fast_paths_agree(&decoder, &[REGISTRY_HEADER, payload].concat());
}

/// Its registry gives `writer_schema` for every id.
fn decoder_with_registry(layout: Layout, writer_schema: &str) -> Decoder {
    let file = SchemaFile {
        name: SchemaFile::REGISTERED.into(),
        text: writer_schema.into(),
    };
    let registered = RegisteredSchema {
        files: vec![file],
        format: None,
    };
    let spec = Spec {
        value: Layout {
            framed: true,
            ..layout
        },
        ..Spec::default()
    };

    let decoder = Decoder::new(&spec, Some(Arc::new(move |_id| Ok(registered.clone()))));
    decoder.expect("the target's spec is valid")
}
