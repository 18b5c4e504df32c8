//! Time, the geo types, Variant, Dynamic, BFloat16 and typed JSON paths, and the defaults of pasted columns.

use crate::rig::*;

/// The oldest server that has the type without an experimental setting, the type, the values sent, what is
/// selected, and what that gives for each value. A `!` stands for a dead letter.
type Case = (
    &'static str,
    &'static str,
    &'static [&'static str],
    &'static str,
    &'static [&'static str],
);

const CASES: [Case; 14] = [
    (
        "24.8",
        "Point",
        &[
            "[1.5,2]",
            r#"{"y":2,"x":1,"srid":null}"#,
            r#"{"lat":1,"lon":2}"#,
            "[1,2,3]",
        ],
        "v",
        &["(1.5,2)", "(1,2)", "!", "!"],
    ),
    (
        "24.8",
        "MultiPolygon",
        &["[[[[0,0],[1,0],[0,1]]],[]]", "null"],
        "v",
        &["[[[(0,0),(1,0),(0,1)]],[]]", "[]"],
    ),
    (
        "24.8",
        "Map(String, LineString)",
        &[r#"{"a":[[1,2]]}"#],
        "v",
        &["{'a':[(1,2)]}"],
    ),
    (
        "25.8",
        "BFloat16",
        &["-2", "0.1", "1e39"],
        "toFloat64(v)",
        &["-2", "0.10009765625", "!"],
    ),
    (
        "25.8",
        "Variant(String, Int64, Date, Array(Int64), Array(String), Map(String, Float64))",
        &[
            "9",
            r#""9""#,
            "null",
            r#""2024-02-29""#,
            "[1]",
            r#"["1"]"#,
            r#"{"a":0.5}"#,
            r#"{"a":[]}"#,
        ],
        "variantType(v), v",
        &[
            "Int64\t9",
            "String\t9",
            "None\t\\N",
            "Date\t2024-02-29",
            "Array(Int64)\t[1]",
            "Array(String)\t['1']",
            "Map(String, Float64)\t{'a':0.5}",
            "String\t{\"a\":[]}",
        ],
    ),
    (
        "25.8",
        "Array(Variant(LowCardinality(String), UInt8, Point))",
        &["[]", r#"["a",1,null,[1,2],"a"]"#, "[[1]]"],
        "v",
        &["[]", "['a',1,NULL,(1,2),'a']", "['[1]']"],
    ),
    (
        "25.8",
        "Variant(UInt8, UUID)",
        &["300", "3"],
        "v",
        &["!", "3"],
    ),
    (
        "25.8",
        "Dynamic",
        &[
            "9",
            "18446744073709551615",
            "9.5",
            "true",
            r#""9""#,
            "null",
            "[1,2]",
            r#"[1,"a",null]"#,
            r#"{"a":{"b":[[1]]}}"#,
            "1e999",
        ],
        "dynamicType(v), v",
        &[
            "Int64\t9",
            "UInt64\t18446744073709551615",
            "Float64\t9.5",
            "Bool\ttrue",
            "String\t9",
            "None\t\\N",
            "Array(Int64)\t[1,2]",
            "Array(Dynamic)\t[1,'a',NULL]",
            "Map(String, Dynamic)\t{'a':{'b':[[1]]}}",
            "!",
        ],
    ),
    (
        "25.8",
        "Map(String, Dynamic(max_types=1))",
        &[r#"{"a":1,"b":"x","c":null,"d":[]}"#, "{}"],
        "v, dynamicType(v['b'])",
        &["{'a':1,'b':'x','c':NULL,'d':[]}\tString", "{}\tNone"],
    ),
    (
        "25.8",
        "JSON(a.at DateTime64(3, 'Asia/Tokyo'), price Decimal(38, 2), SKIP x)",
        &[
            r#"{"a":{"at":"1950-07-04T11:30:15.25+02:00"}}"#,
            r#"{"a":{"at":"1950-07-04T11:30:15+02:00"},"price":12345678901234567.89,"k":1}"#,
            r#"{"a.at":1700000000123}"#,
            r#"{"price":0.001}"#,
        ],
        "toUnixTimestamp64Milli(v.a.at), v.price, v.k",
        &[
            "!",
            "-615220185000\t12345678901234567.89\t1",
            "1700000000123\t0\t\\N",
            "!",
        ],
    ),
    (
        "25.8",
        "JSON(tags Array(UInt8), e Enum8('a' = 5), ip Nullable(IPv4))",
        &[
            r#"{"tags":["1",2.0],"e":5,"ip":3221225985}"#,
            r#"{"tags":[300]}"#,
            r#"{"ip":null}"#,
        ],
        "v.tags, v.e, v.ip",
        &["[1,2]\ta\t192.0.2.1", "!", "[]\ta\t\\N"],
    ),
    (
        "26.1",
        "Time",
        &[
            r#""09:30:15""#,
            r#""-100:00:00""#,
            "34215",
            "[9,30]",
            "34215000",
        ],
        "v",
        &["09:30:15", "-100:00:00", "09:30:15", "09:30:00", "!"],
    ),
    (
        "26.1",
        "Nullable(Time64(6))",
        &[r#""09:30:15.25""#, "null", "34215000"],
        "v",
        &["09:30:15.250000", "\\N", "!"],
    ),
    (
        "26.1",
        "Array(Time64(0))",
        &[r#"["9:30 pm"]"#],
        "v",
        &["['21:30:00']"],
    ),
];

#[test]
fn values_of_the_newer_types_arrive_as_they_were_meant() {
    let rig = Rig::new(1);
    let version = rig.query("SELECT version()");
    let cases = Vec::from_iter(CASES.into_iter().filter(|case| version.as_str() >= case.0));
    let names = Vec::from_iter((0..cases.len()).map(|index| format!("{}_{index}", rig.name)));
    rig.brokers.create_topics(&names).unwrap();
    let mut config = String::new();
    for (name, (_, ty, values, ..)) in names.iter().zip(&cases) {
        rig.table(name, &format!("_offset UInt64, v {ty}"));
        rig.brokers
            .produce(
                name,
                1,
                values.iter().map(|value| format!(r#"{{"v":{value}}}"#)),
            )
            .unwrap();
        config += &format!("[[stream]]\nname = '{name}'\nview = [{{ name = '{name}' }}]\n");
    }
    rig.config(&config);
    rig.catch_up();

    for (name, (_, ty, _, select, expected)) in names.iter().zip(&cases) {
        for (offset, expected) in expected.iter().enumerate() {
            let stored = rig.query(&format!(
                "SELECT {select} FROM {name} WHERE _offset = {offset} FORMAT TSVRaw"
            ));
            let reason = rig.query(&format!(
                "SELECT reason FROM weirhouse_dead_letters WHERE stream = '{name}' AND offset = {offset}"
            ));
            let found = if reason.is_empty() {
                stored
            } else {
                stored + "!"
            };
            assert_eq!(found, *expected, "{ty} at {offset}: {reason}");
        }
    }
}

#[test]
fn ddl_keeps_a_pasted_definition_and_its_defaults_fill_what_is_missing() {
    let rig = Rig::new(1);
    rig.stream(
        "columns = '''n UInt8 CODEC(T64, ZSTD), s String DEFAULT 'none', twice UInt16 DEFAULT n * 2,
           day Date MATERIALIZED today(), at Point, INDEX i n TYPE minmax GRANULARITY 1'''
         view = [{ name = 'v' }]",
    );
    assert_has(
        &rig.run("ddl", true),
        &[
            "`s` String DEFAULT 'none'",
            "`twice` UInt16 DEFAULT n * 2",
            "`at` Point",
        ],
    );
    rig.run("ddl --apply", true);
    rig.produce([r#"{"n":1}"#, r#"{"n":2,"s":"x","twice":0}"#]);
    rig.catch_up();
    assert_eq!(
        rig.query("SELECT n, s, twice FROM v ORDER BY n"),
        "1\tnone\t2\n2\tx\t0"
    );
}

#[test]
fn a_schemas_time_of_day_keeps_its_unit_in_a_table_of_any_type() {
    let rig = Rig::new(1);
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"t","type":{"type":"int","logicalType":"time-millis"}}]}"#;
    rig.folder.write("r.avsc", schema);
    rig.table("count", "t Int32");
    rig.table("instant", "t DateTime64(3, 'UTC')");
    rig.table("text", "t String");
    rig.stream("format = 'avro'\nschema = 'r.avsc'\nview = [{ name = 'count' }, { name = 'instant' }, { name = 'text' }]");
    assert_has(&rig.run("ddl", true), &["`t` Int32"]);
    rig.produce([from_hex("b0d1d020")]);
    rig.catch_up();
    assert_eq!(
        ["count", "instant", "text"].map(|table| rig.query(&format!("SELECT t FROM {table}"))),
        ["34215000", "1970-01-01 09:30:15.000", "09:30:15.000"]
    );
}
