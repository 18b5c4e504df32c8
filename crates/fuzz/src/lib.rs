//! Each target takes any bytes, and panics only if it has found a fault.

mod guest;
mod messages;

use weirhouse_clickhouse::sql;
use weirhouse_ledger::{Metadata, MetadataLimit};
use weirhouse_model::TopicName;
use weirhouse_types::{Builder, Rules, Type, Value, parse_columns};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: &'static [&'static [u8]],
}

pub static TARGETS: [Target; 10] = [
    Target { name: "json", run: messages::json, seeds: &[br#"[{"n":1.0,"s":"a\u00e9\n","t":{"a":[1,null],"m":{"k":"2"}},"e.k":["x"],"j":{"a":1},"in":"{\"x\":[2]}"}]"#,
        br#"{"v":[[1,{"x":1,"y":-inf}]],"d":[1,{"a":null}],"k":{"a":{"b":"2"},"l":[[2024,2,29]]},"x.y":{"z":"9:30 pm"},"b":["AfM=",{"scale":1,"value":"AQ=="}]}"#] },
    Target { name: "raw", run: messages::raw, seeds: &[b"[{\"a\":1},\r\n2]", b"\0\0\0\x07"] },
    Target { name: "schemas", run: messages::schemas, seeds: &[
        b"{\"type\":\"record\",\"name\":\"Q\",\"fields\":[{\"name\":\"f\",\"type\":{\"type\":\"enum\",\"name\":\"E\",\"symbols\":[\"a\",\"b\"]}},{\"name\":\"u\",\"type\":[\"null\",\"Q\",{\"type\":\"record\",\"name\":\"S\",\"fields\":[]}]}]}\n\x02\x02\0\0",
        b"edition='2023';message M{reserved a;int64 n=1[default=-1];repeated E m=2;message E{option map_entry=true;string key=1;M value=2;}oneof o{M u=3;}}\n\0\x12\x02\x12\0\x1a\x02\x08\x01"] },
    Target { name: "csv", run: messages::csv, seeds: &[b"1,\"a\"\"b\",\"['x',NULL]\"\r\n", b"n\ts\ta\n\\N\ta\\tb\t[]\n"] },
    Target { name: "avro", run: messages::avro, seeds: &[b"\x02\x02a\x02\x02k\x02\x04\x07\xcf\0\0\x02", b"Obj\x01\x02\x16avro.schema\x0a\"int\"\0sixteen byte tag\x02\x02\x02sixteen byte tag",
        b"Obj\x01\x04\x14avro.codec\x12zstandard\x16avro.schema\x0a\"int\"\0sixteen byte tag\x02\x14\x28\xb5\x2f\xfd\x20\x01\x09\0\0\x02sixteen byte tag"] },
    Target { name: "protobuf", run: messages::protobuf, seeds: &[b"\x08\x01\x12\x02\x01\x04\x1a\x05\x0a\x01k\x12\0\x22\x02\x08\x05\x2a\x02\x08\x01\x32\x01x"] },
    Target { name: "columns", run: columns, seeds: &[b"a Nullable(DateTime64(3, 'UTC')), `b c` Map(String, Tuple(x Enum8('a' = -1), y Decimal(9, 2))), n Nested(k FixedString(2))",
        b"v Variant(Ring, Time64(3)) DEFAULT f([1, 2]) TTL x, j JSON(a.b Dynamic(max_types=2), SKIP c), s String DEFAULT 'x', INDEX i s TYPE set(1)"] },
    Target { name: "values", run: values, seeds: &[b"2024-03-10T12:00:00.25+02:00", b"-12.5e3", b"Sun, 10 Mar 2024 12:00:00 GMT", b"::ffff:192.0.2.1", b"20250704093015.25", b"/Date(-1700000000000+0100)/", b"-100:30:15.5", b"2025-07-04 09:30:15 +0400 +04 m=+1.5", b"00000000-0000-0000-0000-000000000007"] },
    Target { name: "metadata", run: metadata, seeds: &[include_bytes!("../../ledger/tests/fixtures/metadata-v1.txt").trim_ascii()] },
    Target { name: "guest", run: guest::output, seeds: &[b"\x01\x01\x00\x08\0\0\0\0\x01\0\0\0\x00\x01\x00\x00\x00\x01\x01\x01\x08\0\0\0\0\x01\0\0\0\x01a\x01\x00\x00\x01\x01\x01\x00"] },
];

/// A type that parses must print as itself.
fn columns(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for column in parse_columns(&text).into_iter().flatten() {
        assert_eq!(
            column.field.ty.to_string().parse::<Type>().ok(),
            Some(column.field.ty)
        );
    }
    let _ = (
        sql::words(&text),
        sql::arguments(&text),
        sql::view_target(&text),
    );
}

/// A value that is stored must, as text, be stored as the same again.
fn values(bytes: &[u8]) {
    static TYPES: std::sync::LazyLock<Vec<Type>> = std::sync::LazyLock::new(|| {
        let types = "Int8;UInt64;Int256;Decimal(9, 2);Decimal(76, 30);Float32;Bool;UUID;IPv4;IPv6;Date;Date32;\
            DateTime('Europe/Berlin');DateTime64(9);Enum8('a' = 1);Time;Time64(9);BFloat16";
        types
            .split(';')
            .map(|text| text.parse().expect("a type"))
            .collect()
    });
    let store = |ty: &Type, text: &[u8]| {
        let mut builder = Builder::new(ty, &Rules::default());
        builder
            .push(Value::Text(text))
            .ok()
            .map(|()| builder.finish().cells().value(0).text().into_owned())
    };
    for (ty, text) in TYPES.iter().filter_map(|ty| Some((ty, store(ty, bytes)?))) {
        assert_eq!(store(ty, &text).as_ref(), Some(&text), "{ty}");
    }
}

fn metadata(bytes: &[u8]) {
    let topic = TopicName::new("t");
    let written_again = |text: &[u8]| {
        let metadata = Metadata::decode(text, topic, &[]).ok()??;
        Some(metadata.encode(topic, MetadataLimit(1 << 30)))
    };
    // The first writing puts the lists in their order, and after that nothing may change.
    if let Some(text) = written_again(bytes) {
        assert_eq!(written_again(text.as_bytes()), Some(text));
    }
}

#[cfg(test)]
#[test]
fn seeded_mutations_find_nothing() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (target, seed) in TARGETS
        .iter()
        .flat_map(|target| target.seeds.iter().map(move |seed| (target, seed)))
    {
        for _ in 0..500 {
            let (mut bytes, at) = (seed.to_vec(), rng.usize(..seed.len()));
            let patch: Vec<u8> = (0..rng.usize(..3))
                .map(|_| {
                    if rng.bool() {
                        rng.u8(..)
                    } else {
                        seed[rng.usize(..seed.len())]
                    }
                })
                .collect();
            bytes.splice(at..seed.len().min(at + rng.usize(..3)), patch);
            (target.run)(&bytes);
        }
    }
}
