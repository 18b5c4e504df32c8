//! Each of Connect's and Debezium's types: its ClickHouse type, and what a column of that type stores.

use serde_json::{Value, json};
use weirhouse_decode::{Decoded, Decoder, EnvelopeKind};

use super::{columns_of, decode_all, keyed, rest_of, spec, stored, struct_of, with_schema};

fn decode_value(schema: &Value, value: &Value) -> Decoded {
    let message = with_schema(&json!({ "v": schema }), json!({ "v": value }));
    let decoder = Decoder::new(&spec(EnvelopeKind::Connect, ""), None).unwrap();
    decode_all(&decoder, &keyed(&[(Value::Null, message)]))
}

/// Each case is a field's schema, its value, its column's type, and what that stores.
#[track_caller]
fn assert_types(cases: &[(Value, Value, &str, &str)]) {
    for (schema, value, ty, expected) in cases {
        let decoded = decode_value(schema, value);

        assert_eq!(columns_of(&decoded.shapes[0]), format!("v {ty}"));
        assert_eq!(stored(&decoded, 0).rows(), *expected, "{schema}");
    }
}

fn plain(ty: &str) -> Value {
    json!({ "type": ty, "optional": false })
}

fn optional(ty: &str) -> Value {
    json!({ "type": ty, "optional": true })
}

fn of_debezium(ty: &str, name: &str) -> Value {
    json!({ "type": ty, "name": format!("io.debezium.{name}") })
}

fn of_connect(ty: &str, name: &str) -> Value {
    json!({ "type": ty, "name": format!("org.apache.kafka.connect.data.{name}") })
}

fn with_parameters(mut schema: Value, parameters: Value) -> Value {
    schema["parameters"] = parameters;
    schema
}

fn decimal(precision: &str, scale: &str) -> Value {
    let parameters = json!({ "scale": scale, "connect.decimal.precision": precision });
    with_parameters(of_connect("bytes", "Decimal"), parameters)
}

#[test]
fn each_primitive_has_its_own_clickhouse_type() {
    #[rustfmt::skip]
    assert_types(&[
        (plain("boolean"), json!(true), "Bool", "true"),
        (plain("int8"), json!(-128), "Int8", "-128"),
        (plain("int16"), json!(300), "Int16", "300"),
        (optional("int32"), Value::Null, "Nullable(Int32)", "null"),
        (plain("int64"), json!(i64::MAX), "Int64", "9223372036854775807"),
        (plain("float"), json!(0.1), "Float32", "0.1"),
        (plain("double"), json!("NaN"), "Float64", r#""NaN""#),
        (optional("string"), json!(""), "Nullable(String)", r#""""#),
        (plain("bytes"), json!("aGk="), "String", r#""hi""#),
        (plain("of the future"), json!([1]), "Nullable(String)", r#""[1]""#),
    ]);
}

#[test]
fn bytes_that_are_not_text_are_kept() {
    let decoded = decode_value(&plain("bytes"), &json!("/wAi"));

    assert_eq!(rest_of(&decoded, 0), b"{\"v\":\"\xff\\u0000\\\"\"}");
}

#[test]
fn decimals_and_bits_are_numbers_where_a_type_is_wide_enough() {
    let variable = of_debezium("struct", "data.VariableScaleDecimal");
    let bits = |length: &str| {
        with_parameters(
            of_debezium("bytes", "data.Bits"),
            json!({ "length": length }),
        )
    };
    let padded = |number: &str| {
        let point = number.find('.').unwrap();
        format!("{number:0<width$}", width = point + 1 + 38)
    };

    #[rustfmt::skip]
    assert_types(&[
        (decimal("10", "2"), json!("AfM="), "Decimal(10, 2)", "4.99"),
        (decimal("10", "2"), json!("+w=="), "Decimal(10, 2)", "-0.05"),
        (decimal("10", "2"), json!(4.99), "Decimal(10, 2)", "4.99"),
        (decimal("3", "-2"), json!("AfM="), "Decimal(5, 0)", "49900"),
        (decimal("20", "0"), json!("AP//////////"), "Decimal(20, 0)", "18446744073709551615"),
        (decimal("100", "1"), json!("AfM="), "String", r#""49.9""#),
        (variable.clone(), json!({ "scale": 3, "value": "AfM=" }), "Decimal(76, 38)", &padded("0.499")),
        (variable, json!({ "scale": -1, "value": "AfM=" }), "Decimal(76, 38)", &padded("4990.")),
        (bits("10"), json!("AQI="), "UInt64", "513"),
        (bits("2147483647"), json!("aGk="), "String", r#""hi""#),
    ]);
}

#[test]
fn dates_and_times_keep_their_unit() {
    let time = |ty, name: &str| of_debezium(ty, &format!("time.{name}"));
    let millis = "DateTime64(3, 'UTC')";
    let micros = "DateTime64(6, 'UTC')";

    #[rustfmt::skip]
    assert_types(&[
        (time("int32", "Date"), json!(-1), "Date32", r#""1969-12-31""#),
        (of_connect("int32", "Date"), json!(19_782), "Date32", r#""2024-02-29""#),
        (time("string", "IsoDate"), json!("2024-02-29Z"), "Date32", r#""2024-02-29""#),
        (time("int32", "Time"), json!(3_600_001), "String", r#""01:00:00.001""#),
        (of_connect("int32", "Time"), json!(1), "String", r#""00:00:00.001""#),
        (time("int64", "MicroTime"), json!(-3_020_399_000_000_i64), "String", r#""-838:59:59.000000""#),
        (time("int64", "NanoTime"), json!(1), "String", r#""00:00:00.000000001""#),
        (time("string", "ZonedTime"), json!("10:15:30Z"), "String", r#""10:15:30Z""#),
        (time("string", "IsoTime"), json!("10:15:30Z"), "String", r#""10:15:30Z""#),
        (time("int64", "Timestamp"), json!(1), millis, r#""1970-01-01T00:00:00.001Z""#),
        (of_connect("int64", "Timestamp"), json!(-1), millis, r#""1969-12-31T23:59:59.999Z""#),
        (time("int64", "MicroTimestamp"), json!(1), micros, r#""1970-01-01T00:00:00.000001Z""#),
        (time("int64", "NanoTimestamp"), json!(1), "DateTime64(9, 'UTC')", r#""1970-01-01T00:00:00.000000001Z""#),
        (time("string", "ZonedTimestamp"), json!("2024-02-29T10:00:00.5+01:00"), micros, r#""2024-02-29T09:00:00.500000Z""#),
        (time("string", "IsoTimestamp"), json!("2024-02-29T10:00:00Z"), micros, r#""2024-02-29T10:00:00.000000Z""#),
        (time("int32", "Year"), json!(2155), "Int32", "2155"),
        (time("int64", "MicroDuration"), json!(90), "Int64", "90"),
        (time("string", "Interval"), json!("P1Y2M"), "String", r#""P1Y2M""#),
    ]);
}

#[test]
fn infinity_is_an_end_of_the_calendar_that_every_server_has() {
    let time = |ty, name: &str| of_debezium(ty, &format!("time.{name}"));
    let micros = "DateTime64(6, 'UTC')";
    let first = r#""1900-01-01T00:00:00.000000Z""#;
    let last = r#""2299-12-31T00:00:00.000000Z""#;

    #[rustfmt::skip]
    assert_types(&[
        (time("int32", "Date"), json!(-2_147_472_692), "Date32", r#""2299-12-31""#),
        (time("int32", "Date"), json!(-2_147_472_691), "Date32", r#""1900-01-01""#),
        (time("int64", "MicroTimestamp"), json!(9_223_372_036_825_200_000_i64), micros, last),
        (time("int64", "MicroTimestamp"), json!(-9_223_372_036_832_400_000_i64), micros, first),
        (time("string", "ZonedTimestamp"), json!("infinity"), micros, last),
        (time("string", "ZonedTimestamp"), json!("-infinity"), micros, first),
    ]);
}

#[test]
fn a_date_outside_the_calendar_is_never_read_as_another() {
    for (name, value) in [
        ("time.Date", 1_700_000_000_i64),
        ("time.Timestamp", 1_700_000_000_000_000),
    ] {
        let decoded = decode_value(&of_debezium("int64", name), &json!(value));

        assert!(
            stored(&decoded, 0)
                .reason()
                .contains("outside the years 1 to 9999")
        );
    }
}

#[test]
fn a_zoned_timestamp_has_as_many_digits_as_its_database() {
    let mut schema = of_debezium("string", "time.ZonedTimestamp");
    schema["doc"] = "io.debezium.connector.sqlserver.Source".into();
    let text = "2024-02-29T10:00:00.1234567Z";

    assert_types(&[(
        schema,
        json!(text),
        "DateTime64(7, 'UTC')",
        &format!("{text:?}"),
    )]);
}

#[test]
fn a_uuid_and_an_enum_get_their_own_types_and_json_stays_a_string() {
    let uuid = "00010203-0405-0607-0809-0a0b0c0d0e0f";
    let mut optional_enum = of_debezium("string", "data.Enum");
    optional_enum["optional"] = true.into();

    #[rustfmt::skip]
    assert_types(&[
        (of_debezium("string", "data.Uuid"), json!(uuid), "UUID", &format!("{uuid:?}")),
        (of_debezium("string", "data.Json"), json!("[1]"), "String", r#""[1]""#),
        (optional_enum, json!("a"), "LowCardinality(Nullable(String))", r#""a""#),
        (of_debezium("string", "data.EnumSet"), json!("a,b"), "LowCardinality(String)", r#""a,b""#),
    ]);
}

#[test]
fn logical_types_are_spelt_at_any_depth() {
    let date = of_debezium("int32", "time.Date");
    let dates = json!({ "type": "array", "items": date, "optional": true });
    let map = |keys, values| json!({ "type": "map", "keys": keys, "values": values });
    let mut geometry = struct_of(&json!({ "wkb": plain("bytes"), "srid": optional("int32") }));
    geometry["name"] = "io.debezium.data.geometry.Geometry".into();
    let tuple = "Tuple(wkb String, srid Nullable(Int32))";

    #[rustfmt::skip]
    assert_types(&[
        (dates.clone(), json!([0, 1]), "Array(Date32)", r#"["1970-01-01","1970-01-02"]"#),
        (dates, Value::Null, "Array(Date32)", "[]"),
        (map(plain("string"), decimal("9", "2")), json!({ "a": "AfM=" }), "Map(String, Decimal(9, 2))", r#"{"a":4.99}"#),
        (map(optional("int32"), date), json!([[7, 0]]), "Map(Int32, Date32)", r#"{"7":"1970-01-01"}"#),
        (map(plain("double"), plain("int8")), json!([[1.5, 2]]), "Map(String, Int8)", r#"{"1.5":2}"#),
        (geometry.clone(), json!({ "wkb": "aGk=", "srid": 4326 }), tuple, r#"{"wkb":"hi","srid":4326}"#),
        (geometry, Value::Null, tuple, r#"{"wkb":"","srid":null}"#),
    ]);
}
