//! Random streams over the fields of the test schemas.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::decoder::Decoder;
use crate::spec::{ColumnOptions, Format, Layout, Path, SchemaFile, Spec};

/// The types with which a stream may declare each name. Some do not fit the schemas, and give rejects.
const COLUMNS: &[(&str, &[&str])] = &[
    (
        "id",
        &[
            "Int64",
            "UInt8",
            "String",
            "Nullable(Float64)",
            "Array(UInt8)",
        ],
    ),
    ("ID", &["Int64"]),
    (
        "small",
        &[
            "Int32",
            "Nullable(Int32)",
            "Int32 DEFAULT 7",
            "Variant(String, Int32)",
        ],
    ),
    (
        "text",
        &[
            "String",
            "Nullable(String)",
            "Nullable(Int64)",
            "FixedString(20)",
        ],
    ),
    ("seen_at", &["DateTime64(3)", "Nullable(DateTime64(9))"]),
    ("ratio", &["Float64", "Float32", "Dynamic"]),
    ("kind", &["String", "Enum8('A' = 1, 'B' = 2)"]),
    ("flag", &["Bool", "UInt8"]),
    (
        "numbers",
        &[
            "Array(Int64)",
            "Array(Nullable(String))",
            "String",
            "Tuple(Int64, Int64)",
        ],
    ),
    (
        "labels",
        &["Map(String, String)", "String", "Tuple(a String)"],
    ),
    ("either", &["Nullable(String)", "Dynamic"]),
    ("choice", &["String"]),
    (
        "inner",
        &[
            "Tuple(n Int32, name String, tags Array(String))",
            "Tuple(name Nullable(String), lacking UInt8)",
            "Tuple(lacking UInt8)",
            "String",
        ],
    ),
    ("`inner.n`", &["Int32", "Nullable(Int32)"]),
    ("inner_name", &["String"]),
    (
        "items",
        &[
            "Array(Tuple(tags Array(String), N Int64))",
            "Nested(n Int32, name Nullable(String))",
            "Array(String)",
            "Array(Tuple(name String))",
        ],
    ),
    ("names", &["Array(Nullable(String))"]),
    ("lacking", &["UInt8", "String DEFAULT 'x'"]),
];

pub(super) fn spec(format: Format, columns: &str, schema: &str) -> Spec {
    let layout = Layout {
        format,
        columns: Some(columns.into()),
        schema: vec![SchemaFile {
            name: "schema".into(),
            text: schema.into(),
        }],
        ..Layout::default()
    };
    Spec {
        value: layout,
        ..Spec::default()
    }
}

/// A decoder for about a quarter of [`COLUMNS`], most of which are read. `None` if its spec is refused.
pub(super) fn random_decoder(format: Format, schema: &str, rng: &mut Rng) -> Option<Decoder> {
    let mut columns = Vec::new();
    let mut options_by_name = BTreeMap::new();
    for (name, types) in COLUMNS {
        if rng.u8(..4) != 0 {
            continue;
        }
        let ty = rng.choice(*types)?;
        columns.push(format!("{name} {ty}"));

        let mut options = ColumnOptions {
            required: rng.choice([None, None, None, None, Some(true), Some(false)])?,
            ..ColumnOptions::default()
        };
        if *name == "names" {
            options.path = Some(Path::Dotted("items[*].name".into()));
        }
        if options != ColumnOptions::default() {
            options_by_name.insert(name.trim_matches('`').to_owned(), options);
        }
    }

    let spec = Spec {
        column: options_by_name,
        lenient: rng.u8(..4) == 0,
        ..spec(format, &columns.join(", "), schema)
    };
    let mut decoder = Decoder::new(&spec, None).ok()?;

    let mut fields: Vec<usize> = decoder.declared().collect();
    fields.retain(|_| rng.u8(..5) != 0);
    decoder.set_fields_to_read(fields).unwrap();
    Some(decoder)
}
