//! Fills builders as a format does.

use super::{Builder, MemoryQuota};
use crate::rules::Rules;
use crate::testing::{builder_of, parse_type, rows_as_json};
use crate::time::time_zone;
use crate::value::Value;
use crate::value_error::ValueErrorKind;

fn rows(builder: Builder) -> Vec<String> {
    rows_as_json(&builder.finish())
}

#[test]
fn a_row_does_not_end_until_each_member_has_one_value() {
    let mut tuple = builder_of("Tuple(a UInt8, b String)");

    tuple.child(0).push(Value::Int(1)).unwrap();

    assert!(tuple.end_row().is_err());
    assert!(tuple.child(1).end_row().is_err());
    assert!(rows(tuple).is_empty());
}

#[test]
#[should_panic(expected = "keep the rows")]
fn offsets_that_point_past_their_child_never_reach_arrow() {
    let mut array = builder_of("Array(UInt8)");
    array.child(0).push(Value::Int(1)).unwrap();
    array.end_row().unwrap();

    array.child(0).truncate(0);

    array.finish();
}

#[test]
fn truncating_drops_whole_rows_and_the_items_of_an_unended_one() {
    let mut array = builder_of("Array(Nullable(String))");
    for item in [Value::Text(b"kept"), Value::Null] {
        array.child(0).push(item).unwrap();
        array.end_row().unwrap();
    }
    array.child(0).push(Value::Text(b"unended")).unwrap();

    array.truncate(1);
    array.child(0).push(Value::Text(b"next")).unwrap();
    array.end_row().unwrap();

    assert_eq!(rows(array), [r#"["kept"]"#, r#"["next"]"#]);
}

#[test]
fn a_default_stands_for_a_missing_value_and_for_a_null_that_the_type_cannot_hold() {
    let rules = Rules {
        default: Some(b"x".as_slice().into()),
        ..Rules::default()
    };
    for (ty, stored) in [
        ("String", [r#""x""#, r#""x""#]),
        ("Nullable(String)", [r#""x""#, "null"]),
    ] {
        let mut builder = Builder::new(&parse_type(ty), &rules);

        builder.push_missing();
        builder.push(Value::Null).unwrap();

        assert_eq!(rows(builder), stored);
    }
}

#[test]
fn a_required_column_refuses_a_missing_value_and_a_null() {
    let rules = Rules {
        required: true,
        ..Rules::default()
    };
    let mut builder = Builder::new(&parse_type("UInt8"), &rules);

    let of_missing = builder.push_absent().unwrap_err();
    let of_null = builder.push(Value::Null).unwrap_err();

    assert!(matches!(of_missing.kind(), ValueErrorKind::MissingValue));
    assert_eq!(
        of_null.to_string(),
        "UInt8 cannot take null: it is `required`; send a value, or make the column Nullable"
    );
}

#[test]
fn a_missing_enum_is_its_first_member_and_a_null_is_its_member_0() {
    let mut with_zero = builder_of("Enum8('first' = -1, 'zero' = 0)");
    let mut without_zero = builder_of("Enum8('one' = 1)");

    with_zero.push_missing();
    with_zero.push(Value::Null).unwrap();

    assert_eq!(rows(with_zero), [r#""first""#, r#""zero""#]);
    assert!(without_zero.push(Value::Null).is_err());
}

#[test]
fn an_empty_string_is_null_only_where_it_is_no_value() {
    for (ty, stored) in [
        ("Nullable(Int8)", "null"),
        ("Nullable(Enum8('a' = 1))", "null"),
        ("Nullable(Enum8('' = 1))", r#""""#),
        ("Nullable(String)", r#""""#),
    ] {
        let mut builder = builder_of(ty);

        builder.push(Value::Text(b"")).unwrap();

        assert_eq!(rows(builder), [stored], "{ty}");
    }
}

#[test]
fn a_zero_is_a_value_and_a_row_that_was_taken_back_is_none() {
    let mut builder = builder_of("UInt8");
    builder.push_missing();
    assert!(!builder.has_values());

    builder.push(Value::Int(0)).unwrap();
    assert!(builder.has_values());

    builder.truncate(1);
    builder.push(Value::Null).unwrap();
    assert!(!builder.has_values());
}

#[test]
fn the_types_zone_overrides_that_of_the_rules() {
    let in_tokyo = Rules {
        zone: Some(time_zone("Asia/Tokyo").unwrap()),
        ..Rules::default()
    };
    for (ty, stored) in [
        ("DateTime", r#""2024-01-01T03:00:00Z""#),
        ("DateTime('UTC')", r#""2024-01-01T12:00:00Z""#),
    ] {
        let mut builder = Builder::new(&parse_type(ty), &in_tokyo);

        builder.push(Value::Text(b"2024-01-01 12:00:00")).unwrap();

        assert_eq!(rows(builder), [stored], "{ty}");
    }
}

#[test]
fn a_member_of_a_nested_that_has_no_array_takes_defaults() {
    let mut nested = builder_of("Nested(a UInt8, b String)");
    nested.child(0).child(0).push(Value::Int(1)).unwrap();
    assert!(nested.has_loose_members());

    nested.end_row_of_members().unwrap();

    assert!(!nested.has_loose_members());
    assert_eq!(rows(nested), [r#"[{"a":1,"b":""}]"#]);
}

#[test]
fn members_of_a_nested_must_have_arrays_of_one_length() {
    let mut nested = builder_of("Nested(a UInt8, b UInt8)");
    for member in [0, 0, 1] {
        nested.child(0).child(member).push(Value::Int(1)).unwrap();
    }

    let error = nested.end_row_of_members().unwrap_err().to_string();

    assert!(error.contains("arrays of different lengths"), "{error}");
}

#[test]
fn an_array_allows_items_until_their_width_has_used_the_quota_up() {
    let mut array = builder_of("Array(UInt64)");
    array.set_quota(&MemoryQuota::new(16));

    let allowed_items = (0..3).take_while(|_| array.allow_item().is_ok()).count();

    assert_eq!(allowed_items, 2);
    assert!(array.is_out_of_memory());
}
