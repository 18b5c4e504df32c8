//! The targets for ClickHouse's types: lists of columns, and values as text.

use std::sync::LazyLock;

use weirhouse_clickhouse::sql;
use weirhouse_types::{Builder, Rules, Type, Value, parse_columns};

use crate::target::Target;

pub(crate) const COLUMNS: Target = Target {
    name: "columns",
    run: fuzz_columns,
    seeds: &[
        b"a Nullable(DateTime64(3, 'UTC')), \
          `b c` Map(String, Tuple(x Enum8('a' = -1), y Decimal(9, 2))), \
          n Nested(k FixedString(2))",
        b"v Variant(Ring, Time64(3)) DEFAULT f([1, 2]) TTL x, \
          j JSON(a.b Dynamic(max_types=2), SKIP c), \
          s String DEFAULT 'x', INDEX i s TYPE set(1)",
    ],
};

/// A type that parses must print as text that parses to the same type.
fn fuzz_columns(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for column in parse_columns(&text).unwrap_or_default() {
        let printed = column.field.ty.to_string();
        let parsed_again: Option<Type> = printed.parse().ok();
        assert_eq!(parsed_again, Some(column.field.ty));
    }

    // The other readers of SQL only have to return.
    let _ = sql::identifiers(&text);
    let _ = sql::split_list(&text);
    let _ = sql::view_target(&text);
}

pub(crate) const VALUES: Target = Target {
    name: "values",
    run: fuzz_values,
    seeds: &[
        b"2024-03-10T12:00:00.25+02:00",
        b"-12.5e3",
        b"Sun, 10 Mar 2024 12:00:00 GMT",
        b"::ffff:192.0.2.1",
        b"20250704093015.25",
        b"/Date(-1700000000000+0100)/",
        b"-100:30:15.5",
        b"2025-07-04 09:30:15 +0400 +04 m=+1.5",
        b"00000000-0000-0000-0000-000000000007",
    ],
};

const SCALAR_TYPE_NAMES: [&str; 18] = [
    "Int8",
    "UInt64",
    "Int256",
    "Decimal(9, 2)",
    "Decimal(76, 30)",
    "Float32",
    "Bool",
    "UUID",
    "IPv4",
    "IPv6",
    "Date",
    "Date32",
    "DateTime('Europe/Berlin')",
    "DateTime64(9)",
    "Enum8('a' = 1)",
    "Time",
    "Time64(9)",
    "BFloat16",
];

/// The text of a stored value must itself be stored as that same value.
fn fuzz_values(bytes: &[u8]) {
    static SCALAR_TYPES: LazyLock<[Type; 18]> =
        LazyLock::new(|| SCALAR_TYPE_NAMES.map(|name| name.parse().expect("the type is valid")));

    for column_type in SCALAR_TYPES.iter() {
        if let Some(text) = store_and_print(column_type, bytes) {
            let text_again = store_and_print(column_type, &text);
            assert_eq!(text_again, Some(text), "{column_type}");
        }
    }
}

/// `None` if a column of this type refuses the text.
fn store_and_print(column_type: &Type, text: &[u8]) -> Option<Vec<u8>> {
    let mut builder = Builder::new(column_type, &Rules::default());
    builder.push(Value::Text(text)).ok()?;

    let column = builder.finish();
    let value = column.cells().value(0);
    Some(value.text().into_owned())
}
