//! The formats.

use std::sync::LazyLock;

use weirhouse_decode::{
    ColumnOptions, CsvOptions, Decoder, Format, Layout, Origin, Path, SchemaFile, Spec,
    portable_scanning, split_text,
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
    (0..2).for_each(|_| {
        messages.push(Message {
            value: Some(bytes),
            ..Message::default()
        })
    });
    let batch = decoder
        .decode(
            &messages,
            Origin {
                stream: "s",
                topic: "t",
                partition: 0,
            },
        )
        .expect("no registry")
        .batch;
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

pub fn json(bytes: &[u8]) {
    static DECODER: LazyLock<Decoder> = LazyLock::new(|| {
        let columns = "n Int32, s String, t Tuple(a Array(Nullable(UInt8)), m Map(String, Decimal(9, 2))), e Nested(k String, v Bool), \
            j JSON, p Array(Float64)";
        let path = ColumnOptions {
            path: Some(Path::Dotted("in.x[*]".into())),
            ..ColumnOptions::default()
        };
        let spec = Spec {
            value: layout(Format::Json, Some(columns), None),
            column: [("p".into(), path)].into(),
            ..Spec::default()
        };
        Decoder::new(&spec, None).expect("a decoder")
    });
    assert_eq!(
        rows(&DECODER, bytes),
        portable_scanning(|| rows(&DECODER, bytes))
    );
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
                    Some("n Nullable(Float32), s String, a Array(Nullable(String))"),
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

pub fn avro(bytes: &[u8]) {
    const SCHEMA: &str = r#"{"type":"record","name":"R","fields":[{"name":"n","type":{"type":"long","logicalType":"timestamp-micros"}},
        {"name":"s","type":"string"},
        {"name":"m","type":{"type":"map","values":["null",{"type":"bytes","logicalType":"decimal","precision":9,"scale":2},"double"]}},
        {"name":"r","type":{"type":"array","items":["null","R",{"type":"bytes","logicalType":"big-decimal"},{"type":"int","logicalType":"date"}]}},
        {"name":"e","type":{"type":"enum","name":"E","symbols":["a","b"]},"default":"a"}]}"#;
    static DECODER: LazyLock<Decoder> =
        LazyLock::new(|| decoder(layout(Format::Avro, None, Some(SCHEMA))));
    rows(&DECODER, bytes);
}

pub fn protobuf(bytes: &[u8]) {
    const SCHEMA: &str = "syntax = 'proto3'; import 'google/protobuf/timestamp.proto'; import 'google/protobuf/struct.proto';
        import 'google/protobuf/duration.proto'; import 'google/type/date.proto'; import 'confluent/type/decimal.proto';
        message R { int32 n = 1; repeated sint64 l = 2; map<string, R> m = 3; google.protobuf.Timestamp t = 4;
          oneof o { R r = 5; string s = 6; } google.protobuf.Value v = 7; google.protobuf.Duration d = 8;
          google.type.Date day = 9; confluent.type.Decimal c = 10; repeated float f = 11; E e = 12; } enum E { A = 0; }";
    static DECODER: LazyLock<Decoder> =
        LazyLock::new(|| decoder(layout(Format::Protobuf, None, Some(SCHEMA))));
    rows(&DECODER, bytes);
}
