//! Avro messages that were written with the stream's own schema.

use weirhouse_decode::{Format, Spec};

use crate::harness::Expected::{Reject, Rows};
use crate::harness::{assert_decodes, spec_with_schema};

/// A length or a count of 2^61.
const HUGE: &[u8] = b"\x80\x80\x80\x80\x80\x80\x80\x80\x40";

/// For a record `R` with one field `v`.
fn record_of(field_type: &str, columns: &str) -> Spec {
    let schema =
        format!(r#"{{"type":"record","name":"R","fields":[{{"name":"v","type":{field_type}}}]}}"#);
    spec_with_schema(Format::Avro, columns, schema)
}

#[test]
fn a_timestamp_keeps_its_unit_in_a_finer_column() {
    let millis = r#"{"type":"long","logicalType":"timestamp-millis"}"#;
    let spec = record_of(millis, "v DateTime64(9, 'UTC')");

    let stored = Rows(r#""2024-03-10T12:00:00.123000000Z""#);
    assert_decodes(&spec, &[(b"\xf6\xb9\xdf\x83\xc5\x63", stored)]);
}

#[test]
fn a_union_of_several_types_is_a_nullable_string() {
    let spec = record_of(r#"["null","string","int"]"#, "");

    assert_decodes(
        &spec,
        &[
            (b"\0", Rows("null")),
            (b"\x02\x04hi", Rows(r#""hi""#)),
            (b"\x04\x0e", Rows(r#""7""#)),
            (b"\x06", Reject("no such branch")),
        ],
    );
}

#[test]
fn a_decimal_keeps_its_scale_in_each_encoding() {
    let decimal = r#""logicalType":"decimal","precision":4,"scale":2"#;
    let in_bytes = record_of(&format!(r#"{{"type":"bytes",{decimal}}}"#), "");
    let fixed = format!(r#"{{"type":"fixed","name":"F","size":2,{decimal}}}"#);
    let in_fixed = record_of(&fixed, "v Float64");
    let big_decimal = r#"{"type":"bytes","logicalType":"big-decimal"}"#;
    let with_own_scale = record_of(big_decimal, "v Decimal(9, 3)");

    assert_decodes(
        &in_bytes,
        &[
            (b"\x04\xff\x6a", Rows("-1.50")),
            (b"\x06\x7f\0\0", Reject("out of range")),
        ],
    );
    assert_decodes(&in_fixed, &[(b"\x07\xcf", Rows("19.99"))]);
    assert_decodes(
        &with_own_scale,
        &[(b"\x08\x04\x07\xcf\x04", Rows("19.990"))],
    );
}

#[test]
fn a_decimal_whose_scale_is_out_of_range_is_not_read_as_a_whole_number() {
    for scale in [
        r#""scale":-2"#,
        r#""scale":300"#,
        r#""connect.parameters":{"scale":"-2"}"#,
    ] {
        let decimal =
            format!(r#"{{"type":"bytes","logicalType":"decimal","precision":4,{scale}}}"#);
        let spec = record_of(&decimal, "v Float64");

        assert_decodes(
            &spec,
            &[(b"\x02\x07", Reject("scale is not from 0 to 255"))],
        );
    }
}

#[test]
fn a_length_that_lies_costs_only_its_message() {
    let spec = record_of(r#""string""#, "");

    assert_decodes(
        &spec,
        &[
            (b"\x02a", Rows(r#""a""#)),
            (HUGE, Reject("past the end")),
            (b"\x01", Reject("negative")),
            (b"\x02ab", Reject("left over")),
            (b"\0", Rows(r#""""#)),
        ],
    );
}

#[test]
fn items_that_take_no_bytes_are_limited_by_the_size_of_the_message() {
    let nulls = record_of(r#"{"type":"array","items":"null"}"#, "");
    let records_of_null = record_of(
        r#"{"type":"array","items":{"type":"record","name":"E","fields":[{"name":"x","type":"null"}]}}"#,
        "v Array(Tuple(x Nullable(Int64)))",
    );

    let too_many = Reject("more values than its size allows");
    assert_decodes(
        &nulls,
        &[(HUGE, too_many), (b"\x04\0", Rows("[null,null]"))],
    );
    assert_decodes(&records_of_null, &[(b"\xc0\xa9\x07\0", too_many)]);
}

#[test]
fn a_record_inside_itself_is_limited_in_depth() {
    let spec = record_of(r#"["null","R"]"#, "v String");

    assert_decodes(
        &spec,
        &[
            (&[2; 100_000], Reject("128 deep")),
            (b"\x02\0", Rows(r#""{\"v\":null}""#)),
        ],
    );
}
