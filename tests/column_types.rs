//! Time, the geo types, Variant, Dynamic, BFloat16, typed JSON paths, and pasted columns' defaults.

use crate::rig::{Rig, assert_has, from_hex};

/// A type for the column `v`, and values to send to it.
struct Case {
    /// The oldest server that has the type without an experimental setting.
    since: &'static str,
    column_type: &'static str,
    /// What to select from each row.
    select: &'static str,
    samples: &'static [Sample],
}

/// One value as JSON, and what must become of it.
struct Sample {
    json: &'static str,
    /// The result of the case's `select`, or `None` for a dead letter.
    selected: Option<&'static str>,
}

const fn stored(json: &'static str, selected: &'static str) -> Sample {
    Sample {
        json,
        selected: Some(selected),
    }
}

const fn rejected(json: &'static str) -> Sample {
    Sample {
        json,
        selected: None,
    }
}

const CASES: &[Case] = &[
    Case {
        since: "24.8",
        column_type: "Point",
        select: "v",
        samples: &[
            stored("[1.5,2]", "(1.5,2)"),
            stored(r#"{"y":2,"x":1,"srid":null}"#, "(1,2)"),
            rejected(r#"{"lat":1,"lon":2}"#),
            rejected("[1,2,3]"),
        ],
    },
    Case {
        since: "24.8",
        column_type: "MultiPolygon",
        select: "v",
        samples: &[
            stored("[[[[0,0],[1,0],[0,1]]],[]]", "[[[(0,0),(1,0),(0,1)]],[]]"),
            stored("null", "[]"),
        ],
    },
    Case {
        since: "24.8",
        column_type: "Map(String, LineString)",
        select: "v",
        samples: &[stored(r#"{"a":[[1,2]]}"#, "{'a':[(1,2)]}")],
    },
    Case {
        since: "25.8",
        column_type: "BFloat16",
        select: "toFloat64(v)",
        samples: &[
            stored("-2", "-2"),
            stored("0.1", "0.10009765625"),
            rejected("1e39"),
        ],
    },
    Case {
        since: "25.8",
        column_type: "Variant(String, Int64, Date, Array(Int64), Array(String), Map(String, Float64))",
        select: "variantType(v), v",
        samples: &[
            stored("9", "Int64\t9"),
            stored(r#""9""#, "String\t9"),
            stored("null", "None\t\\N"),
            stored(r#""2024-02-29""#, "Date\t2024-02-29"),
            stored("[1]", "Array(Int64)\t[1]"),
            stored(r#"["1"]"#, "Array(String)\t['1']"),
            stored(r#"{"a":0.5}"#, "Map(String, Float64)\t{'a':0.5}"),
            stored(r#"{"a":[]}"#, "String\t{\"a\":[]}"),
        ],
    },
    Case {
        since: "25.8",
        column_type: "Array(Variant(LowCardinality(String), UInt8, Point))",
        select: "v",
        samples: &[
            stored("[]", "[]"),
            stored(r#"["a",1,null,[1,2],"a"]"#, "['a',1,NULL,(1,2),'a']"),
            stored("[[1]]", "['[1]']"),
        ],
    },
    Case {
        since: "25.8",
        column_type: "Variant(UInt8, UUID)",
        select: "v",
        samples: &[rejected("300"), stored("3", "3")],
    },
    Case {
        since: "25.8",
        column_type: "Dynamic",
        select: "dynamicType(v), v",
        samples: &[
            stored("9", "Int64\t9"),
            stored("18446744073709551615", "UInt64\t18446744073709551615"),
            stored("9.5", "Float64\t9.5"),
            stored("true", "Bool\ttrue"),
            stored(r#""9""#, "String\t9"),
            stored("null", "None\t\\N"),
            stored("[1,2]", "Array(Int64)\t[1,2]"),
            stored(r#"[1,"a",null]"#, "Array(Dynamic)\t[1,'a',NULL]"),
            stored(
                r#"{"a":{"b":[[1]]}}"#,
                "Map(String, Dynamic)\t{'a':{'b':[[1]]}}",
            ),
            rejected("1e999"),
        ],
    },
    Case {
        since: "25.8",
        column_type: "Map(String, Dynamic(max_types=1))",
        select: "v, dynamicType(v['b'])",
        samples: &[
            stored(
                r#"{"a":1,"b":"x","c":null,"d":[]}"#,
                "{'a':1,'b':'x','c':NULL,'d':[]}\tString",
            ),
            stored("{}", "{}\tNone"),
        ],
    },
    Case {
        since: "25.8",
        column_type: "JSON(a.at DateTime64(3, 'Asia/Tokyo'), price Decimal(38, 2), SKIP x)",
        select: "toUnixTimestamp64Milli(v.a.at), v.price, v.k",
        samples: &[
            rejected(r#"{"a":{"at":"1950-07-04T11:30:15.25+02:00"}}"#),
            stored(
                r#"{"a":{"at":"1950-07-04T11:30:15+02:00"},"price":12345678901234567.89,"k":1}"#,
                "-615220185000\t12345678901234567.89\t1",
            ),
            stored(r#"{"a.at":1700000000123}"#, "1700000000123\t0\t\\N"),
            rejected(r#"{"price":0.001}"#),
        ],
    },
    Case {
        since: "25.8",
        column_type: "JSON(tags Array(UInt8), e Enum8('a' = 5), ip Nullable(IPv4))",
        select: "v.tags, v.e, v.ip",
        samples: &[
            stored(
                r#"{"tags":["1",2.0],"e":5,"ip":3221225985}"#,
                "[1,2]\ta\t192.0.2.1",
            ),
            rejected(r#"{"tags":[300]}"#),
            stored(r#"{"ip":null}"#, "[]\ta\t\\N"),
        ],
    },
    Case {
        since: "26.1",
        column_type: "Time",
        select: "v",
        samples: &[
            stored(r#""09:30:15""#, "09:30:15"),
            stored(r#""-100:00:00""#, "-100:00:00"),
            stored("34215", "09:30:15"),
            stored("[9,30]", "09:30:00"),
            rejected("34215000"),
        ],
    },
    Case {
        since: "26.1",
        column_type: "Nullable(Time64(6))",
        select: "v",
        samples: &[
            stored(r#""09:30:15.25""#, "09:30:15.250000"),
            stored("null", "\\N"),
            rejected("34215000"),
        ],
    },
    Case {
        since: "26.1",
        column_type: "Array(Time64(0))",
        select: "v",
        samples: &[stored(r#"["9:30 pm"]"#, "['21:30:00']")],
    },
];

/// Asserts that each sample gave either its row or a dead letter, and not both. `name` is that of
/// the case's stream and table.
fn assert_samples_arrived(rig: &Rig, name: &str, case: &Case) {
    let Case {
        column_type,
        select,
        ..
    } = case;
    for (offset, sample) in case.samples.iter().enumerate() {
        let row = rig.query(&format!(
            "SELECT {select} FROM {name} WHERE _offset = {offset} FORMAT TSVRaw"
        ));
        let reason = rig.query(&format!(
            "SELECT reason FROM weirhouse_dead_letters \
             WHERE stream = '{name}' AND offset = {offset}"
        ));

        let context = format!("{column_type} at {offset}: {reason}");
        assert_eq!(row, sample.selected.unwrap_or_default(), "{context}");
        assert_eq!(reason.is_empty(), sample.selected.is_some(), "{context}");
    }
}

#[test]
fn values_of_the_newer_types_arrive_as_they_were_meant() {
    // Each case has a topic, a stream and a table, all of one name, so that one host loads them all.
    let rig = Rig::new(1);
    let version = rig.server_version();
    let cases: Vec<&Case> = CASES
        .iter()
        .filter(|case| version.as_str() >= case.since)
        .collect();
    let names: Vec<String> = (0..cases.len())
        .map(|index| format!("{}_{index}", rig.name))
        .collect();
    rig.brokers.create_topics(&names).unwrap();
    let mut config = String::new();
    for (name, case) in names.iter().zip(&cases) {
        rig.create_table(name, &format!("_offset UInt64, v {}", case.column_type));
        let messages = case
            .samples
            .iter()
            .map(|sample| format!(r#"{{"v":{}}}"#, sample.json));
        rig.brokers.produce(name, 1, messages).unwrap();
        config += &format!("[[stream]]\nname = '{name}'\nview = [{{ name = '{name}' }}]\n");
    }
    rig.configure(&config);

    rig.catch_up();

    for (name, case) in names.iter().zip(&cases) {
        assert_samples_arrived(&rig, name, case);
        rig.run(&format!("verify {name}"));
    }
}

#[test]
fn ddl_keeps_a_pasted_definition_and_its_defaults_fill_what_is_missing() {
    let rig = Rig::new(1);
    rig.configure_stream(
        "columns = '''n UInt8 CODEC(T64, ZSTD), s String DEFAULT 'none', twice UInt16 DEFAULT n * 2,
           day Date MATERIALIZED today(), at Point, INDEX i n TYPE minmax GRANULARITY 1'''
         view = [{ name = 'v' }]",
    );
    let ddl = rig.run("ddl");
    assert_has(
        &ddl,
        &[
            "`s` String DEFAULT 'none'",
            "`twice` UInt16 DEFAULT n * 2",
            "`at` Point",
        ],
    );

    rig.run("ddl --apply");
    rig.produce([r#"{"n":1}"#, r#"{"n":2,"s":"x","twice":0}"#]);
    rig.catch_up();

    let rows = rig.query("SELECT n, s, twice FROM v ORDER BY n");
    assert_eq!(rows, "1\tnone\t2\n2\tx\t0");
}

#[test]
fn a_schemas_time_of_day_keeps_its_unit_in_a_table_of_any_type() {
    let rig = Rig::new(1);
    let schema = r#"{"type":"record","name":"R","fields":[{"name":"t","type":{"type":"int","logicalType":"time-millis"}}]}"#;
    rig.folder.write("r.avsc", schema);
    rig.create_table("count", "t Int32");
    rig.create_table("instant", "t DateTime64(3, 'UTC')");
    rig.create_table("text", "t String");
    rig.configure_stream(
        "format = 'avro'\nschema = 'r.avsc'\n\
         view = [{ name = 'count' }, { name = 'instant' }, { name = 'text' }]",
    );
    assert_has(&rig.run("ddl"), &["`t` Int32"]);

    // 09:30:15 in milliseconds, as Avro writes it.
    rig.produce([from_hex("b0d1d020")]);
    rig.catch_up();

    assert_eq!(rig.query("SELECT t FROM count"), "34215000");
    assert_eq!(
        rig.query("SELECT t FROM instant"),
        "1970-01-01 09:30:15.000"
    );
    assert_eq!(rig.query("SELECT t FROM text"), "09:30:15.000");
}
