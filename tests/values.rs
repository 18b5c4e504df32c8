//! Values arrive as they were meant, or their message is rejected.

use base64::Engine;
use fastrand::Rng;
use serde_json::Value;
use xtask::clicks::varint;

use crate::rig::*;

/// The cases whose dates lie outside the years 1900 to 2299.
const NEED_FULL_CALENDAR: [&str; 5] = [
    "date-018",
    "date-019",
    "date-020",
    "date-021",
    "datetime64-011",
];

#[test]
fn every_json_case_passes_through_to_a_real_table() {
    let cases: Vec<Value> = include_str!("data/json-cases.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    let mut types: Vec<&str> = cases
        .iter()
        .map(|case| case["type"].as_str().unwrap())
        .collect();
    types.sort();
    types.dedup();
    let (rig, mut config) = (Rig::new(1), "host.memory = '1GiB'\n".to_owned());
    let of_type = |ty: &'_ str| {
        cases
            .iter()
            .filter(|case| case["type"] == ty)
            .collect::<Vec<_>>()
    };
    for (at, ty) in types.iter().enumerate() {
        let name = format!("{}_{at}", rig.name);
        rig.brokers.create_topic(&name, 1, &[]).unwrap();
        let bytes = |case: &Value| match case["message"].as_str() {
            Some(text) => text.into(),
            None => base64::engine::general_purpose::STANDARD
                .decode(case["message_b64"].as_str().unwrap())
                .unwrap(),
        };
        rig.brokers
            .produce(&name, 1, of_type(ty).into_iter().map(bytes))
            .unwrap();
        rig.table(&name, &format!("_offset UInt64, v {ty}"));
        config += &format!("[[stream]]\nname = '{name}'\nview = [{{ name = '{name}' }}]\n");
    }
    rig.config(&config);
    rig.catch_up();
    let has_full_calendar = rig.has_full_calendar();
    let mut wrong = Vec::new();
    for (at, ty) in types.iter().enumerate() {
        for (offset, case) in of_type(ty).into_iter().enumerate() {
            let spellings = [
                ("expect_hex", "lower(hex(toJSONString(v)))"),
                ("expect_tostring", "toString(v)"),
                ("expect_epoch", "toUnixTimestamp(v)"),
            ];
            let (key, select) = spellings
                .into_iter()
                .find(|(key, _)| case.get(key).is_some())
                .unwrap_or(("expect", "toJSONString(v)"));
            let found = rig.query(&format!(
                "SELECT ifNull(toString({select}), 'null') FROM {0}_{at} WHERE _offset = {offset} UNION ALL \
                 SELECT 'rejected' FROM weirhouse_dead_letters WHERE stream = '{0}_{at}' AND offset = {offset} FORMAT TSVRaw",
                rig.name
            ));
            let is_beyond_server =
                !has_full_calendar && NEED_FULL_CALENDAR.iter().any(|id| case["id"] == *id);
            let wanted = if case["expect"].is_null() || is_beyond_server {
                "rejected".into()
            } else {
                case[key]
                    .as_str()
                    .map_or(case[key].to_string(), String::from)
            };
            wrong.extend((found != wanted).then(|| format!("{found:?} for {case}")));
        }
    }
    assert!(
        wrong.is_empty() && cases.len() == 358,
        "{}",
        wrong.join("\n")
    );
}

const TYPES: [&str; 43] = [
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "Int128",
    "Int256",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "UInt128",
    "UInt256",
    "Float32",
    "Float64",
    "Decimal(9, 2)",
    "Decimal(18, 6)",
    "Decimal(38, 10)",
    "Decimal(76, 20)",
    "Bool",
    "String",
    "FixedString(5)",
    "UUID",
    "IPv4",
    "IPv6",
    "Enum8('a' = -3, 'b_b' = 7)",
    "Enum16('a' = 1000, 'b_b' = -2000)",
    "Date",
    "Date32",
    "DateTime",
    "DateTime('Asia/Kathmandu')",
    "DateTime64(2)",
    "DateTime64(9, 'Asia/Tokyo')",
    "Nullable(Int32)",
    "Nullable(UUID)",
    "LowCardinality(String)",
    "LowCardinality(Nullable(String))",
    "Array(Nullable(Decimal(9, 2)))",
    "Array(Array(LowCardinality(String)))",
    "Map(String, Array(Bool))",
    "Map(UInt16, Date)",
    "Tuple(a Int8, b Tuple(c Nullable(String), d Array(IPv6)))",
    "Array(Tuple(UInt256, DateTime64(3)))",
    "JSON",
];

/// A random value as JSON, near the ends of its range as often as not.
fn random(ty: &weirhouse_types::Type, rng: &mut Rng) -> String {
    use weirhouse_types::{Type, Wide};
    let digits = |rng: &mut Rng, count: u8| (0..count).map(|_| rng.digit(10)).collect::<String>();
    let text = |rng: &mut Rng, len: usize| {
        (0..len)
            .map(|_| {
                rng.choice("ab ,;\t\n\r\"'\\N[é😀".chars().collect::<Vec<_>>())
                    .unwrap()
            })
            .collect::<String>()
    };
    let date = |rng: &mut Rng, years| {
        format!(
            "{}-{:02}-{:02}",
            rng.u32(years),
            rng.u8(1..=12),
            rng.u8(1..=28)
        )
    };
    let several = |rng: &mut Rng, item: &mut dyn FnMut(&mut Rng, usize) -> String| {
        (0..rng.usize(..4))
            .map(|at| item(rng, at))
            .collect::<Vec<_>>()
            .join(",")
    };
    let quoted = match ty {
        Type::Nullable(_) if rng.u8(..4) == 0 => return "null".into(),
        Type::Nullable(inner) | Type::LowCardinality(inner) => return random(inner, rng),
        Type::Int(bits) | Type::UInt(bits) => {
            let fill = rng.choice([None, None, Some(0), Some(0xff)]).unwrap();
            let mut bytes: Vec<u8> = (0..bits / 8)
                .map(|_| fill.unwrap_or_else(|| rng.u8(..)))
                .collect();
            bytes[0] ^= rng.u8(..2) << 7;
            return Wide {
                bytes: &bytes,
                big_endian: true,
                signed: matches!(ty, Type::Int(_)),
                scale: 0,
            }
            .text()
            .unwrap();
        }
        Type::Float(32) => return format!("{:?}", f32::from_bits(rng.u32(0x80_0000..0x7f00_0000))),
        Type::Float(_) => return format!("{:?}", -f64::from_bits(rng.u64(1 << 52..0x7fe << 52))),
        Type::Decimal(precision, scale) => {
            return format!(
                "{}{}{}.{}",
                ["", "-"][rng.usize(..2)],
                rng.u8(1..10),
                digits(rng, precision - scale - 1),
                digits(rng, *scale)
            );
        }
        Type::Bool => return rng.bool().to_string(),
        Type::Array(item) => return format!("[{}]", several(rng, &mut |rng, _| random(item, rng))),
        Type::Map(entry) => {
            return format!(
                "{{{}}}",
                several(rng, &mut |rng, at| format!(
                    "\"{at}\":{}",
                    random(entry.children()[1], rng)
                ))
            );
        }
        Type::Tuple(members) => {
            let named = !members[0].name.is_empty();
            let members = members.iter().map(
                |member| if named { format!("\"{}\":", member.name) } else { String::new() } + &random(&member.ty, rng),
            );
            let members = members.collect::<Vec<_>>().join(",");
            return if named {
                format!("{{{members}}}")
            } else {
                format!("[{members}]")
            };
        }
        Type::Json(_) => {
            return format!(
                r#"{{"a":{{"b":{}}},"s":{}}}"#,
                rng.bool(),
                Value::from(text(rng, 3))
            );
        }
        Type::String => {
            let len = rng.usize(..12);
            text(rng, len)
        }
        Type::FixedString(len) => (0..*len).map(|_| rng.alphanumeric()).collect(),
        Type::Uuid => [8, 4, 4, 4, 12]
            .map(|len| (0..len).map(|_| rng.digit(16)).collect::<String>())
            .join("-"),
        Type::Ipv4 => std::net::Ipv4Addr::from_bits(rng.u32(..)).to_string(),
        Type::Ipv6 => std::net::Ipv6Addr::from_bits(rng.u128(..) >> rng.u8(..100)).to_string(),
        Type::Enum(_, members) => members[rng.usize(..2)].0.clone(),
        Type::Date => date(rng, 1970..2149),
        Type::Date32 => date(rng, 1900..2300),
        Type::DateTime(_) => format!(
            "{} {:02}:{:02}:59",
            date(rng, 1990..2100),
            rng.u8(..24),
            rng.u8(..60)
        ),
        Type::DateTime64(places, _) => {
            format!(
                "{} 23:{:02}:00.{}",
                date(rng, 1960..2260),
                rng.u8(..60),
                digits(rng, *places)
            )
        }
        other => panic!("{other} is tested in column_types.rs"),
    };
    Value::from(quoted).to_string()
}

/// ClickHouse reads the JSON itself, and writes the other formats, so that each side is checked by the other.
#[test]
fn random_values_of_every_type_survive_every_format() {
    const ROWS: usize = 300;
    let (rig, mut rng) = (Rig::new(1), Rng::with_seed(4));
    let mut types = Vec::from(TYPES);
    if rig.query("SELECT version()").starts_with("24.8.") {
        types.retain(|ty| *ty != "JSON");
    }
    let columns = types
        .iter()
        .enumerate()
        .map(|(at, ty)| format!("c{at} {ty}"))
        .collect::<Vec<_>>()
        .join(", ");
    let json: Vec<String> = (0..ROWS)
        .map(|id| {
            types
                .iter()
                .enumerate()
                .fold(format!("{{\"id\":{id}"), |row, (at, ty)| {
                    format!("{row},\"c{at}\":{}", random(&ty.parse().unwrap(), &mut rng))
                })
                + "}"
        })
        .collect();
    rig.table("wanted", &format!("id UInt32, {columns}"));
    // Older servers read a float exactly only in a function, so those columns come in as text.
    let mut read_as = columns.clone();
    let mut casts = Vec::new();
    for (at, ty) in types.iter().enumerate() {
        if ty.starts_with("Float") {
            read_as = read_as.replace(&format!("c{at} {ty}"), &format!("c{at} String"));
            casts.push(format!("to{ty}(c{at}) AS c{at}"));
        }
    }
    rig.query(&format!(
        "INSERT INTO wanted SELECT * REPLACE ({}) FROM input({}) SETTINGS precise_float_parsing = 1 FORMAT JSONEachRow\n{}",
        casts.join(", "),
        weirhouse_types::quote_text(&format!("id UInt32, {read_as}")),
        json.join("\n")
    ));
    let export = |select: &str, format: &str| {
        let settings = "output_format_csv_serialize_tuple_into_separate_columns = 0, output_format_avro_string_column_pattern = '.*', output_format_avro_codec = 'deflate'";
        let part = |first| {
            rig.sql
                .bytes(
                    format!(
                        "SELECT {select} FROM wanted WHERE intDiv(id, 10) = {first} SETTINGS {settings} FORMAT {format}"
                    )
                    .as_bytes(),
                )
                .unwrap()
        };
        (0..ROWS / 10).map(part).collect::<Vec<_>>()
    };
    // What ClickHouse's binary writers would wrap round, or write in a layout of their own, goes as text.
    let select = |as_text: &[&str]| {
        let column = |(at, ty): (usize, &&str)| match as_text.iter().any(|name| ty.contains(name)) {
            true if ty.starts_with("Array(Tuple") => {
                format!(
                    "arrayMap(x -> (toString(x.1), x.2), c{at})::Array(Tuple(a String, b DateTime64(3))) AS c{at}"
                )
            }
            true if ty.starts_with("Map") => format!("c{at}::Map(String, Date) AS c{at}"),
            true if !ty.starts_with("Tuple") => format!("toString(c{at}) AS c{at}"),
            _ => format!("c{at}"),
        };
        types
            .iter()
            .enumerate()
            .map(column)
            .fold("id".to_owned(), |list, column| list + ", " + &column)
    };
    let avro_columns = columns.replace(
        "Tuple(UInt256, DateTime64(3))",
        "Tuple(a UInt256, b DateTime64(3))",
    );
    let formats = [
        (
            "json",
            json.iter().map(|row| row.clone().into_bytes()).collect(),
            &columns,
            "",
        ),
        ("csv", export("*", "CSV"), &columns, ""),
        (
            "tsv",
            export("*", "TSVWithNames"),
            &columns,
            "csv.header = true",
        ),
        (
            "avro",
            export(
                &select(&[
                    "Int128",
                    "Int256",
                    "UInt32",
                    "UInt64",
                    "IPv4",
                    "DateTime",
                    "JSON",
                    "Map(UInt16",
                ]),
                "Avro",
            ),
            &avro_columns,
            "",
        ),
        (
            "protobuf",
            json.iter()
                .map(|row| {
                    dynamic(&serde_json::from_str::<Box<serde_json::value::RawValue>>(row).unwrap())
                })
                .collect(),
            &columns,
            "schema = 'any.proto'\nmessage = 'google.protobuf.Struct'",
        ),
    ];
    rig.folder.write(
        "any.proto",
        "syntax = 'proto3'; import 'google/protobuf/struct.proto';",
    );
    let mut config = "clickhouse.compression = 'lz4'\n".to_owned();
    for (format, messages, columns, options) in &formats {
        let name = format!("{}_{format}", rig.name);
        rig.brokers.create_topic(&name, 1, &[]).unwrap();
        rig.brokers.produce(&name, 1, messages).unwrap();
        rig.query(&format!("CREATE TABLE {format} AS wanted"));
        config += &format!(
            "[[stream]]\nname = '{name}'\nformat = '{format}'\ncolumns = \"id UInt32, {columns}\"\n{options}\nview = [{{ name = '{format}' }}]\n"
        );
    }
    rig.config(&config);
    rig.catch_up();
    assert_eq!(
        rig.query("SELECT stream, reason FROM weirhouse_dead_letters LIMIT 3 BY stream"),
        ""
    );
    for ((format, ..), (at, ty)) in formats
        .iter()
        .flat_map(|format| types.iter().enumerate().map(move |ty| (format, ty)))
    {
        let [wanted, found] = ["wanted", format].map(|table| {
            rig.query(&format!(
                "SELECT c{at} FROM {table} ORDER BY id FORMAT JSONCompactEachRow"
            ))
        });
        assert_eq!(found.lines().count(), ROWS);
        assert_eq!(
            found
                .lines()
                .zip(wanted.lines())
                .find(|(found, wanted)| found != wanted),
            None,
            "{ty} through {format}"
        );
    }
}

fn sized(field: u8, bytes: &[u8]) -> Vec<u8> {
    let mut out = vec![field << 3 | 2];
    varint(bytes.len() as u64, &mut out);
    [&out, bytes].concat()
}

/// An object as a `google.protobuf.Struct`. A number that a double cannot hold goes as a string.
fn dynamic(object: &serde_json::value::RawValue) -> Vec<u8> {
    type Raw = Box<serde_json::value::RawValue>;
    fn value(json: &Raw) -> Vec<u8> {
        let text = json.get();
        match text.as_bytes()[0] {
            b'n' => vec![8, 0],
            b't' | b'f' => vec![32, u8::from(text == "true")],
            b'"' => sized(3, serde_json::from_str::<String>(text).unwrap().as_bytes()),
            b'{' => sized(5, &dynamic(json)),
            b'[' => sized(
                6,
                &serde_json::from_str::<Vec<Raw>>(text)
                    .unwrap()
                    .iter()
                    .flat_map(|item| sized(1, &value(item)))
                    .collect::<Vec<_>>(),
            ),
            _ if text.len() > 12 => sized(3, text.as_bytes()),
            _ => [&[17][..], &text.parse::<f64>().unwrap().to_le_bytes()].concat(),
        }
    }
    let members: std::collections::BTreeMap<String, Raw> =
        serde_json::from_str(object.get()).unwrap();
    members
        .iter()
        .flat_map(|(key, json)| {
            sized(
                1,
                &[sized(1, key.as_bytes()), sized(2, &value(json))].concat(),
            )
        })
        .collect()
}
