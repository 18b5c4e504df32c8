//! The formats.

use std::sync::{Arc, LazyLock};

use weirhouse_decode::{
    ColumnOptions, CsvOptions, Decoder, Encoding, Format, Framing, Layout, MemoryLimit, Origin,
    Path, RegisteredSchema, SchemaFile, Spec, plain_decoding, split_text,
};
use weirhouse_model::{Message, Messages};

fn layout(format: Format, columns: Option<&str>, schema: Option<&str>) -> Layout {
    let schema = Vec::from_iter(schema.map(|text| SchemaFile {
        name: "schema".into(),
        text: text.into(),
    }));
    Layout {
        format,
        columns: columns.map(String::from),
        schema,
        ..Layout::default()
    }
}

fn decoder(value: Layout) -> Decoder {
    Decoder::new(
        &Spec {
            value,
            ..Spec::default()
        },
        None,
    )
    .expect("a decoder")
}

/// The message twice must give its rows twice: a rejected one leaves nothing behind for the next.
fn rows(decoder: &Decoder, bytes: &[u8]) -> Vec<Vec<u8>> {
    let mut messages = Messages::default();
    for _ in 0..2 {
        messages.push(Message {
            key: Some(bytes),
            value: Some(bytes),
            ..Message::default()
        });
        messages.push_header(b"h", bytes);
    }
    let origin = Origin {
        stream: "s",
        topic: "t",
        partition: 0,
    };
    let limit = MemoryLimit {
        bytes: 64 << 20,
        is_final: true,
    };
    // A schema may not compile, and two messages may not fit.
    let batch = match decoder.decode_within(&messages, 0..2, origin, limit) {
        Ok(decoded) if decoded.end == 2 => decoded.batch,
        _ => return Vec::new(),
    };
    assert!(
        batch
            .columns
            .iter()
            .flatten()
            .all(|column| column.len() == batch.len)
    );
    let row = |row| {
        let mut json = Vec::new();
        decoder
            .declared()
            .flat_map(|at| &batch.columns[at])
            .for_each(|column| column.cells().write_json(row, &mut json));
        json
    };
    let shown = (batch.len / 2).min(100);
    let first: Vec<_> = (0..shown).map(row).collect();
    assert!(
        batch.len.is_multiple_of(2)
            && first
                .iter()
                .cloned()
                .eq((batch.len / 2..).take(shown).map(row))
    );
    first
}

/// The decoder's quick ways must give what its plain way gives.
fn rows_both_ways(decoder: &Decoder, bytes: &[u8]) {
    assert_eq!(
        rows(decoder, bytes),
        plain_decoding(|| rows(decoder, bytes))
    );
}

pub fn json(bytes: &[u8]) {
    static DECODER: LazyLock<Decoder> = LazyLock::new(|| {
        let columns = "n Int32, s String, t Tuple(a Array(Nullable(UInt8)), m Map(String, Decimal(9, 2))), e Nested(k String, v Bool), \
            j JSON, p Array(Float64), v Variant(String, Int64, Array(Date), Map(UInt8, Point)), d Dynamic, \
            k JSON(a.b UInt8, l Array(DateTime64(3))), `x.y.z` Time64(3), b Array(Decimal(9, 2))";
        let base64 = ColumnOptions {
            encoding: Some(Encoding::Base64),
            ..ColumnOptions::default()
        };
        let path = ColumnOptions {
            path: Some(Path::Dotted("in.x[*]".into())),
            ..ColumnOptions::default()
        };
        let spec = Spec {
            value: layout(Format::Json, Some(columns), None),
            column: [("p".into(), path), ("b".into(), base64)].into(),
            ..Spec::default()
        };
        Decoder::new(&spec, None).expect("a decoder")
    });
    rows_both_ways(&DECODER, bytes);
    split_text(bytes, &Layout::default());
}

pub fn csv(bytes: &[u8]) {
    static DECODERS: LazyLock<[(Decoder, Layout); 3]> = LazyLock::new(|| {
        let odd = CsvOptions {
            delimiter: Some("||".into()),
            backslash: Some(true),
            decimal_comma: true,
            ..CsvOptions::default()
        };
        let header = CsvOptions {
            header: true,
            ..CsvOptions::default()
        };
        [
            (Format::Csv, CsvOptions::default()),
            (Format::Csv, odd),
            (Format::Tsv, header),
        ]
        .map(|(format, csv)| {
            let layout = Layout {
                csv,
                ..layout(
                    format,
                    Some("n Nullable(Float32), s String, a Variant(Array(Nullable(String)), Int8, String)"),
                    None,
                )
            };
            (decoder(layout.clone()), layout)
        })
    });
    DECODERS
        .iter()
        .for_each(|(decoder, layout)| drop((rows(decoder, bytes), split_text(bytes, layout))));
}

pub fn raw(bytes: &[u8]) {
    static DECODERS: LazyLock<[Decoder; 3]> = LazyLock::new(|| {
        let framed = |framing| Layout {
            framing: Some(framing),
            ..layout(
                Format::Raw,
                Some("s String, _headers Map(String, String)"),
                None,
            )
        };
        let numbers = layout(Format::Raw, Some("n Int64, _key UInt32"), None);
        [framed(Framing::Lines), framed(Framing::JsonValues), numbers].map(decoder)
    });
    for decoder in DECODERS.iter() {
        rows(decoder, bytes);
    }
}

/// A line that is a registry's schema, and then a message of it, read by a stream with a schema of its own.
pub fn schemas(bytes: &[u8]) {
    const READER: &str = r#"{"type":"record","name":"R","aliases":["Q"],"fields":[{"name":"n","type":["null","long"],"default":null},
        {"name":"e","type":{"type":"enum","name":"E","symbols":["a"],"default":"a"},"aliases":["f"],"default":"a"},
        {"name":"u","type":["null","R",{"type":"record","name":"S","fields":[{"name":"m","type":"int"}]}],"default":null}]}"#;
    let mut parts = bytes.splitn(2, |byte| *byte == b'\n');
    let writer = RegisteredSchema {
        files: vec![SchemaFile {
            name: SchemaFile::REGISTERED.into(),
            text: String::from_utf8_lossy(parts.next().unwrap_or_default()).into(),
        }],
        format: None,
    };
    let message = [b"\0\0\0\0\x01", parts.next().unwrap_or_default()].concat();
    let layout = if bytes.starts_with(b"{") {
        layout(Format::Avro, None, Some(READER))
    } else {
        layout(
            Format::Protobuf,
            Some("n Int64, m Map(String, String), u_n UInt8, o String"),
            None,
        )
    };
    let spec = Spec {
        value: Layout {
            framed: true,
            ..layout
        },
        ..Spec::default()
    };
    let decoder = Decoder::new(&spec, Some(Arc::new(move |_| Ok(writer.clone()))));
    rows_both_ways(&decoder.expect("a decoder"), &message);
}

pub fn avro(bytes: &[u8]) {
    const SCHEMA: &str = r#"{"type":"record","name":"R","fields":[{"name":"n","type":{"type":"long","logicalType":"timestamp-micros"}},
        {"name":"s","type":"string"},
        {"name":"m","type":{"type":"map","values":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2},"double"]}},
        {"name":"r","type":{"type":"array","items":["null","R",{"type":"bytes","logicalType":"big-decimal"},{"type":"int","logicalType":"date"}]}},
        {"name":"e","type":{"type":"enum","name":"E","symbols":["a","b"]},"default":"a"}]}"#;
    static DECODER: LazyLock<Decoder> =
        LazyLock::new(|| decoder(layout(Format::Avro, None, Some(SCHEMA))));
    rows_both_ways(&DECODER, bytes);
}

pub fn protobuf(bytes: &[u8]) {
    const SCHEMA: &str = "syntax = 'proto3'; import 'google/protobuf/timestamp.proto'; import 'google/protobuf/struct.proto';
        import 'google/protobuf/duration.proto'; import 'google/type/date.proto'; import 'confluent/type/decimal.proto';
        message R { int32 n = 1; repeated sint64 l = 2; map<string, R> m = 3; google.protobuf.Timestamp t = 4;
          oneof o { R r = 5; string s = 6; } google.protobuf.Value v = 7; google.protobuf.Duration d = 8;
          google.type.Date day = 9; confluent.type.Decimal c = 10; repeated float f = 11; E e = 12; } enum E { A = 0; }";
    static DECODERS: LazyLock<[Decoder; 2]> = LazyLock::new(|| {
        let bare = layout(Format::Protobuf, None, Some(SCHEMA));
        let delimited = Layout {
            framing: Some(Framing::LengthDelimited),
            ..bare.clone()
        };
        [bare, delimited].map(decoder)
    });
    for decoder in DECODERS.iter() {
        rows_both_ways(decoder, bytes);
    }
}
