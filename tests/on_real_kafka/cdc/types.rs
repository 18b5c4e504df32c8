//! ClickHouse takes the types that a schema gives a new table, and the values that come for them.

use serde_json::{Value, json};

use super::{
    Event, add_topic, change_with_schema, configure_mirror, mirror_rig, send, struct_of,
    with_schema,
};
use crate::rig::{ClusterRig, Rig};

/// One field of a row.
struct Field {
    name: &'static str,
    /// In Connect's notation.
    schema: Value,
    value: Value,
    /// How ClickHouse shows the value once it is stored.
    shown: &'static str,
}

fn field(name: &'static str, schema: Value, value: Value, shown: &'static str) -> Field {
    Field {
        name,
        schema,
        value,
        shown,
    }
}

/// The schema of one of Debezium's logical types, such as `time.Date`.
fn logical(physical_type: &str, name: &str) -> Value {
    json!({ "type": physical_type, "name": format!("io.debezium.{name}"), "optional": true })
}

#[rustfmt::skip]
fn fields_of_each_type() -> Vec<Field> {
    let bits = json!({ "type": "bytes", "name": "io.debezium.data.Bits", "parameters": { "length": "10" } });
    let map = json!({ "type": "map", "keys": { "type": "int32" }, "values": logical("int32", "time.Date") });
    let point = struct_of(&json!({ "x": { "type": "double" }, "wkb": { "type": "bytes", "optional": true } }));
    let uuid = "00010203-0405-0607-0809-0a0b0c0d0e0f";
    vec![
        field("id", json!({ "type": "int16" }), json!(1), "1"),
        field("flag", json!({ "type": "boolean" }), json!(true), "true"),
        field("raw", json!({ "type": "bytes" }), json!("aGk="), "hi"),
        field("ratio", logical("struct", "data.VariableScaleDecimal"), json!({ "scale": 3, "value": "AfM=" }), "0.499"),
        field("bits", bits, json!("AQI="), "513"),
        field("uuid", logical("string", "data.Uuid"), json!(uuid), uuid),
        field("doc", logical("string", "data.Json"), json!("[1]"), "[1]"),
        field("state", logical("string", "data.Enum"), json!("new"), "new"),
        field("never", logical("int32", "time.Date"), json!(-2_147_472_692), "2299-12-31"),
        field("always", logical("string", "time.ZonedTimestamp"), json!("-infinity"), "1900-01-01 00:00:00.000000"),
        field("at", logical("int64", "time.NanoTimestamp"), json!(1), "1970-01-01 00:00:00.000000001"),
        field("clock", logical("int64", "time.MicroTime"), json!(1), "00:00:00.000001"),
        field("tags", json!({ "type": "array", "items": logical("string", "data.Enum") }), json!(["a", null]), "['a',NULL]"),
        field("days", map, json!([[7, 0]]), "{7:'1970-01-01'}"),
        field("place", point, json!({ "x": 1.5, "wkb": null }), "(1.5,NULL)"),
    ]
}

/// `wrap` makes a message from the schemas of a row's fields, and the row.
fn assert_stores_each_type(rig: &Rig, wrap: fn(&Value, &Value) -> Vec<u8>) {
    let mut schemas = json!({});
    let mut row = json!({});
    let mut names = Vec::new();
    let mut expected = Vec::new();
    for field in fields_of_each_type() {
        schemas[field.name] = field.schema;
        row[field.name] = field.value;
        names.push(field.name);
        expected.push(field.shown);
    }
    let event = Event {
        key: r#"{"id":1}"#.into(),
        value: wrap(&schemas, &row),
        ..Event::default()
    };
    send(rig, &add_topic(rig, "t", 1), [event]);

    rig.catch_up();

    let stored = rig.query(&format!("SELECT {} FROM t FORMAT TSVRaw", names.join(", ")));
    assert_eq!(stored.trim_end(), expected.join("\t"));
}

#[test]
fn a_table_that_is_made_from_connects_schema_stores_each_type() {
    let rig = mirror_rig();
    rig.edit_config(r#""debezium""#, r#""connect""#);

    assert_stores_each_type(&rig, with_schema);
}

#[test]
fn a_mirror_on_an_older_server_stores_each_type() {
    let mut cluster = ClusterRig::shared();
    cluster.use_servers(&[0]);
    configure_mirror(&cluster.rig);
    assert!(!cluster.rig.has_full_calendar());

    assert_stores_each_type(&cluster.rig, |schemas, row| {
        change_with_schema(schemas, &json!({ "op": "c", "after": row }))
    });
}
