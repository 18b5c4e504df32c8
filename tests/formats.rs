//! The schema registry, and files as `try` reads them.

use std::process::Command;
use std::sync::Mutex;

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::{Value, json};
use xtask::http::{Request, Server, response};

use crate::rig::*;

/// The documented API, under a path prefix and behind a password. While `down` is set it answers 503.
fn registry(down: Flag) -> Server {
    let schemas = Mutex::new(Vec::<(String, Value)>::new());
    let answer = move |request: Request| {
        let path: Vec<&str> = request
            .target()
            .split('?')
            .next()
            .unwrap()
            .split('/')
            .collect();
        let mut schemas = schemas.lock().unwrap();
        let (found, missing) = match (&path[1..], request.header("authorization")) {
            _ if down.is_set() => return response(503, "down"),
            (_, authorization) if authorization != Some("Basic YW5uOmh1bnRlcjI=") => {
                return response(401, r#"{"error_code":401}"#);
            }
            (["api", "schemas", "ids", id], _) => (
                id.parse::<usize>()
                    .ok()
                    .filter(|id| (1..=schemas.len()).contains(id)),
                40403,
            ),
            (["api", "subjects", subject, ..], _) if request.head.starts_with("POST") => {
                let entry: (String, Value) = (
                    subject.to_string(),
                    serde_json::from_slice(&request.body).unwrap(),
                );
                let known = schemas
                    .iter()
                    .position(|other| other.0 == entry.0 && other.1["schema"] == entry.1["schema"]);
                schemas.extend(known.is_none().then_some(entry));
                (Some(known.map_or(schemas.len(), |at| at + 1)), 0)
            }
            (["api", "subjects", subject, "versions", _], _) => (
                schemas
                    .iter()
                    .rposition(|entry| entry.0 == *subject)
                    .map(|at| at + 1),
                40401,
            ),
            _ => return response(404, "no such page"),
        };
        let Some(id) = found else {
            return response(
                404,
                &json!({ "error_code": missing, "message": "not found" }).to_string(),
            );
        };
        let (subject, mut reply) = schemas[id - 1].clone();
        reply.as_object_mut().unwrap().extend(
            [
                ("id", json!(id)),
                ("version", json!(1)),
                ("subject", json!(subject)),
            ]
            .map(|(key, value)| (key.into(), value)),
        );
        response(200, &reply.to_string())
    };
    Server::start(answer).unwrap()
}

fn serialize(registry: &Server, format: &str, topic: &str) -> Vec<Vec<u8>> {
    let mut python = Command::new(xtask::tools::python_tools().unwrap().join("python"));
    python
        .args(["-W", "ignore"])
        .arg(xtask::tools::root().join("tests/serializers.py"))
        .args([&format!("{}/api", registry.url()), format, topic]);
    output(&mut python, true).lines().map(from_hex).collect()
}

#[test]
fn confluent_avro_of_mixed_versions_arrives_after_a_registry_outage() {
    let (rig, down) = (Rig::new(1), Flag::default());
    let registry = registry(down.clone());
    let messages = serialize(&registry, "avro", &rig.name);
    rig.table(
        "v",
        "n Int32, at DateTime64(9), price Nullable(Decimal(18, 2)), id UUID, note String",
    );
    rig.stream(&format!(
        "format = 'avro'\nregistry = '{}/api/'\nview = [{{ name = 'v' }}]",
        registry.url().replace("//", "//ann:hunter2@")
    ));
    let mut host = rig.start();
    wait_for_log(&mut host, "started");
    down.set(true);
    rig.produce([
        &messages[0],
        &vec![0, 0],
        &messages[1],
        &vec![0, 0, 0, 0, 99, 2],
    ]);
    wait_for_log(&mut host, "status 503");
    assert_eq!(
        (rig.count("v"), rig.count("weirhouse_dead_letters")),
        (0, 0)
    );
    down.set(false);
    wait_for("the commit", || rig.committed() == 4);
    let same = "2024-03-10 12:00:00.123000000\t-1.5\t00000000-0000-0000-0000-000000000007";
    assert_eq!(
        rig.query("SELECT * FROM v ORDER BY n"),
        format!("1\t{same}\t-\n2\t{same}\ty")
    );
    assert_has(
        &rig.query("SELECT groupArray(offset), groupArray(reason) FROM weirhouse_dead_letters"),
        &["[1,3]", "header", "schema 99"],
    );
    assert!(!host.log().contains("hunter2"));
}

#[test]
fn confluent_protobuf_follows_message_indexes_and_references() {
    let (rig, registry) = (Rig::new(1), registry(Flag::default()));
    let messages = serialize(&registry, "protobuf", &rig.name);
    assert_eq!(
        messages
            .iter()
            .map(|message| &message[5..8])
            .collect::<Vec<_>>(),
        [[0, 8, 1], [2, 2, 8], [4, 2, 0]]
    );
    rig.table("v", "n Int32, cents Nullable(Int64), at DateTime64(9)");
    let columns = "columns = 'n Int32, cents Nullable(Int64), at DateTime64(9)'\ncolumn.cents.path = 'price.cents'";
    let access = format!(
        "registry = '{}/api'\nregistry_user = 'ann'\nregistry_password = 'hunter2'",
        registry.url()
    );
    rig.stream(&format!(
        "format = 'protobuf'\n{access}\n{columns}\nview = [{{ name = 'v' }}]"
    ));
    rig.produce(&messages);
    rig.catch_up();
    assert_eq!(
        rig.query("SELECT n, cents, toUnixTimestamp64Nano(at) FROM v ORDER BY n"),
        "1\t\\N\t0\n2\t-150\t0\n3\t\\N\t1710072000000000005"
    );
}

#[test]
fn an_id_is_looked_up_in_the_context_of_its_topics_subject_and_a_guid_in_a_header_is_found() {
    let rig = Rig::new(1);
    let record = |field: &str| json!({ "type": "record", "name": "R", "fields": [{ "name": field, "type": "int" }] });
    let in_own_context = format!("/schemas/ids/1?subject={}-value", rig.name);
    let registry = Server::start(move |request: Request| {
        let schema = match request.target() {
            target if target == in_own_context => record("n"),
            "/schemas/guids/07070707-0707-0707-0707-070707070707" => record("n"),
            "/schemas/ids/1" => record("of_another_context"),
            _ => return response(404, r#"{"error_code":40401}"#),
        };
        response(200, &json!({ "schema": schema.to_string() }).to_string())
    });
    let registry = registry.unwrap();
    rig.table("v", "n Int32");
    rig.stream(&format!(
        "format = 'avro'\ncolumns = 'n Int32'\nregistry = '{}'\nview = [{{ name = 'v' }}]",
        registry.url()
    ));
    rig.produce([[0, 0, 0, 0, 1, 2]]);
    let guid = [&[1][..], &[7; 16]].concat();
    let headers = OwnedHeaders::new().insert(Header {
        key: "__value_schema_id",
        value: Some(&guid),
    });
    let producer = rig.brokers.producer(&[]).unwrap();
    producer
        .send(
            BaseRecord::to(&rig.name)
                .partition(0)
                .payload(&[4][..])
                .headers(headers),
        )
        .unwrap();
    producer.flush().unwrap();
    rig.catch_up();
    assert_eq!(rig.query("SELECT n FROM v ORDER BY n"), "1\n2");
}

#[test]
fn a_schema_that_does_not_compile_holds_the_view_and_one_of_another_format_is_a_dead_letter() {
    let rig = Rig::new(1);
    let is_mended = Flag::default();
    let registry = Server::start({
        let is_mended = is_mended.clone();
        move |request: Request| {
            let schema = match request.target().split('?').next().unwrap() {
                "/schemas/ids/1" => r#""int""#,
                _ if is_mended.is_set() => "syntax = 'proto3'; message M { int32 n = 1; }",
                _ => {
                    "syntax = 'proto3'; import 'gone.proto'; message M { int32 n = 1; Gone g = 2; }"
                }
            };
            response(200, &json!({ "schema": schema }).to_string())
        }
    });
    let registry = registry.unwrap();
    rig.table("v", "n Int32");
    rig.stream(&format!(
        "format = 'protobuf'\ncolumns = 'n Int32'\nregistry = '{}'\nview = [{{ name = 'v' }}]",
        registry.url()
    ));
    rig.produce([[0, 0, 0, 0, 2, 0, 8, 5], [0, 0, 0, 0, 1, 0, 8, 6]]);
    let mut host = rig.start();
    wait_for_log(&mut host, "schema 2 cannot be compiled");
    assert_has(&host.log(), &["import 'gone.proto' not found"]);
    assert_eq!(
        (rig.count("weirhouse_dead_letters"), rig.committed()),
        (0, 0)
    );

    is_mended.set(true);
    host.signal(libc::SIGHUP);
    wait_for("the commit", || rig.committed() == 2);
    assert_eq!(rig.query("SELECT n FROM v"), "5");
    assert_has(
        &rig.query("SELECT offset, reason FROM weirhouse_dead_letters"),
        &["1\tschema 1: it is of another format"],
    );
}

#[test]
fn the_registry_is_reached_through_tls_with_a_private_ca() {
    let (registry, folder) = (registry(Flag::default()), Folder::new(""));
    let messages = serialize(&registry, "avro", "s");
    let (_proxy, port) = xtask::proxy::tls(folder.0.path(), registry.port).unwrap();
    let stream = format!(
        "[[stream]]\nname = 's'\nformat = 'avro'\nregistry = 'https://ann:hunter2@localhost:{port}/api'\nview = [{{ name = 'v' }}]"
    );
    folder.write("weirhouse.toml", &stream);
    assert_has(
        &output(&mut folder.command("try -"), false),
        &["certificate"],
    );
    folder.write(
        "weirhouse.toml",
        stream + "\nregistry_ca_file = 'certificate.pem'",
    );
    assert_eq!(folder.try_on(&messages[1], "")[0]["row"]["note"], "y");
}

#[test]
fn try_reads_files_as_people_save_them() {
    let utf16 = |text: &str| {
        [0xfeff]
            .into_iter()
            .chain(text.encode_utf16())
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<u8>>()
    };
    let proto = "format = 'protobuf'\nschema = 'api/row.proto'";
    for (keys, flags, file) in [
        (
            "",
            "",
            "\u{feff}{\"n\":1,\"s\":\"a\\nb\"}\r\n\r\n{\"n\":2}".into(),
        ),
        (
            "",
            "",
            "[\n {\n  \"n\": 1,\n  \"s\": \"a\\nb\"\n },\n {\"n\": 2}\n]\n".into(),
        ),
        (
            "",
            "",
            utf16("{\n\"n\": 1,\n\"s\": \"a\\nb\"}\n{\n\"n\": 2\n}\n"),
        ),
        (
            "format = 'csv'\ncsv = { header = true, delimiter = ';' }",
            "",
            "\u{feff}S;extra;N\r\n\"a\nb\";x;1\r\n;;\r\n;;2\r\n".into(),
        ),
        ("format = 'tsv'", "", "1\ta\\nb\n2\t\n".into()),
        (
            proto,
            "--messages hex",
            "08 01 12 03 61 0a 62\n0802\n".into(),
        ),
        (
            proto,
            "--messages delimited",
            b"\x07\x08\x01\x12\x03a\nb\x02\x08\x02".to_vec(),
        ),
    ] {
        let folder = Folder::new(&format!(
            "[[stream]]\nname = 's'\ncolumns = 'n UInt8, s String'\n{keys}\nview = [{{ name = 'v' }}]"
        ));
        folder.write(
            "api/row.proto",
            "syntax = 'proto3'; import 'api/other.proto'; message Row { int32 n = 1; string s = 2; Other o = 3; }",
        );
        folder.write("api/other.proto", "syntax = 'proto3'; message Other {}");
        let rows: Vec<Value> = folder
            .try_on(file, flags)
            .iter()
            .map(|line| line["row"].clone())
            .collect();
        assert_eq!(
            rows,
            [json!({ "n": 1, "s": "a\nb" }), json!({ "n": 2, "s": "" })],
            "{keys} {flags}"
        );
    }
}
