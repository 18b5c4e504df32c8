//! Avro and Protobuf whose schemas come from a registry.
//!
//! Such a message begins with a zero byte and a schema id of four bytes. In Protobuf, a list of
//! indexes follows, which picks one of the schema's message types.

use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde_json::json;
use xtask::http::{Request, Server, response};

use super::mock_registry::MockRegistry;
use crate::rig::{Flag, Folder, Rig, assert_has, expect_failure, wait_for_log};

#[test]
fn confluent_avro_of_mixed_versions_arrives_after_a_registry_outage() {
    let rig = Rig::new(1);
    let registry = MockRegistry::start();
    let serialized = registry.serialize("avro", &rig.name);
    rig.create_table(
        "v",
        "n Int32, at DateTime64(9), price Nullable(Decimal(18, 2)), id UUID, note String",
    );
    let url_with_password = registry.url().replace("//", "//ann:hunter2@");
    rig.configure_stream(&format!(
        "format = 'avro'\nregistry = '{url_with_password}/'\nview = [{{ name = 'v' }}]"
    ));
    let mut host = rig.start();
    wait_for_log(&mut host, "started");

    // While the registry is down, the host neither stores nor rejects anything.
    registry.begin_outage();
    let cut_header = vec![0, 0];
    let unknown_schema = vec![0, 0, 0, 0, 99, 2];
    rig.produce([&serialized[0], &cut_header, &serialized[1], &unknown_schema]);
    wait_for_log(&mut host, "status 503");
    assert_eq!(rig.count("v"), 0);
    assert_eq!(rig.count_dead_letters(), 0);

    registry.end_outage();
    rig.wait_for_commit(4);

    // The first version of the schema lacks `note`, which gets the second version's default.
    let common = "2024-03-10 12:00:00.123000000\t-1.5\t00000000-0000-0000-0000-000000000007";
    let rows = rig.query("SELECT * FROM v ORDER BY n");
    assert_eq!(rows, format!("1\t{common}\t-\n2\t{common}\ty"));
    let letters =
        rig.query("SELECT groupArray(offset), groupArray(reason) FROM weirhouse_dead_letters");
    assert_has(&letters, &["[1,3]", "header", "schema 99"]);
    assert!(!host.log().contains("hunter2"));
}

#[test]
fn confluent_protobuf_follows_message_indexes_and_references() {
    let rig = Rig::new(1);
    let registry = MockRegistry::start();
    let messages = registry.serialize("protobuf", &rig.name);
    // They are of the first message type, of the second, and of one nested in the second.
    let after_ids: Vec<&[u8]> = messages.iter().map(|message| &message[5..8]).collect();
    assert_eq!(after_ids, [[0, 8, 1], [2, 2, 8], [4, 2, 0]]);
    let columns = "n Int32, cents Nullable(Int64), at DateTime64(9)";
    rig.create_table("v", columns);
    let url = registry.url();
    rig.configure_stream(&format!(
        "format = 'protobuf'\n\
         registry = '{url}'\nregistry_user = 'ann'\nregistry_password = 'hunter2'\n\
         columns = '{columns}'\ncolumn.cents.path = 'price.cents'\n\
         view = [{{ name = 'v' }}]"
    ));
    rig.produce(&messages);

    rig.catch_up();

    let rows = rig.query("SELECT n, cents, toUnixTimestamp64Nano(at) FROM v ORDER BY n");
    assert_eq!(rows, "1\t\\N\t0\n2\t-150\t0\n3\t\\N\t1710072000000000005");
}

/// A registry in which the id 1 names a schema with the field `n` only when it is asked for with
/// this topic's subject. The GUID of sixteen sevens names that schema too.
fn registry_with_contexts(topic: &str) -> Server {
    let id_in_context = format!("/schemas/ids/1?subject={topic}-value");
    let answer = move |request: Request| {
        let field = match request.target() {
            target if target == id_in_context => "n",
            "/schemas/guids/07070707-0707-0707-0707-070707070707" => "n",
            "/schemas/ids/1" => "of_another_context",
            _ => return response(404, r#"{"error_code":40401}"#),
        };
        let fields = json!([{ "name": field, "type": "int" }]);
        let schema = json!({ "type": "record", "name": "R", "fields": fields });
        response(200, &json!({ "schema": schema.to_string() }).to_string())
    };
    Server::start(answer).unwrap()
}

#[test]
fn an_id_is_looked_up_in_the_context_of_its_topics_subject_and_a_guid_in_a_header_is_found() {
    let rig = Rig::new(1);
    let registry = registry_with_contexts(&rig.name);
    rig.create_table("v", "n Int32");
    rig.configure_stream(&format!(
        "format = 'avro'\ncolumns = 'n Int32'\nregistry = '{}'\nview = [{{ name = 'v' }}]",
        registry.url()
    ));

    // The number 1, after the id.
    rig.produce([[0, 0, 0, 0, 1, 2]]);
    // The number 2, with a header of a version byte and the GUID.
    let guid = [&[1][..], &[7; 16]].concat();
    let headers = OwnedHeaders::new().insert(Header {
        key: "__value_schema_id",
        value: Some(&guid),
    });
    let record = BaseRecord::to(&rig.name)
        .partition(0)
        .payload(&[4][..])
        .headers(headers);
    let producer = rig.brokers.producer(&[]).unwrap();
    producer.send(record).unwrap();
    producer.flush().unwrap();
    rig.catch_up();

    assert_eq!(rig.query("SELECT n FROM v ORDER BY n"), "1\n2");
}

/// A registry whose schema 1 is Avro. Every other is Protobuf, and imports a file that does not
/// exist until `is_fixed` is set.
fn registry_with_a_missing_import(is_fixed: Flag) -> Server {
    let answer = move |request: Request| {
        let path = request.target().split('?').next().unwrap();
        let schema = if path == "/schemas/ids/1" {
            r#""int""#
        } else if is_fixed.is_set() {
            "syntax = 'proto3'; message M { int32 n = 1; }"
        } else {
            "syntax = 'proto3'; import 'gone.proto'; message M { int32 n = 1; Gone g = 2; }"
        };
        response(200, &json!({ "schema": schema }).to_string())
    };
    Server::start(answer).unwrap()
}

#[test]
fn a_schema_that_does_not_compile_holds_the_view_and_one_of_another_format_is_a_dead_letter() {
    let rig = Rig::new(1);
    let is_fixed = Flag::default();
    let registry = registry_with_a_missing_import(is_fixed.clone());
    rig.create_table("v", "n Int32");
    rig.configure_stream(&format!(
        "format = 'protobuf'\ncolumns = 'n Int32'\nregistry = '{}'\nview = [{{ name = 'v' }}]",
        registry.url()
    ));
    let of_protobuf_schema = [0, 0, 0, 0, 2, 0, 8, 5];
    let of_avro_schema = [0, 0, 0, 0, 1, 0, 8, 6];
    rig.produce([of_protobuf_schema, of_avro_schema]);

    let mut host = rig.start();
    wait_for_log(&mut host, "schema 2 cannot be compiled");
    assert_has(&host.log(), &["import 'gone.proto' not found"]);
    assert_eq!(rig.count_dead_letters(), 0);
    assert_eq!(rig.committed(), 0);

    is_fixed.set();
    host.signal(libc::SIGHUP);
    rig.wait_for_commit(2);
    assert_eq!(rig.query("SELECT n FROM v"), "5");
    let letters = rig.query("SELECT offset, reason FROM weirhouse_dead_letters");
    assert_has(&letters, &["1\tschema 1: it is of another format"]);
}

#[test]
fn the_registry_is_reached_through_tls_with_a_private_ca() {
    let registry = MockRegistry::start();
    let folder = Folder::new();
    let messages = registry.serialize("avro", "s");
    let (_proxy, port) = xtask::proxy::tls(folder.path(), registry.port()).unwrap();
    let stream = format!(
        "[[stream]]\nname = 's'\nformat = 'avro'\n\
         registry = 'https://ann:hunter2@localhost:{port}/api'\nview = [{{ name = 'v' }}]"
    );

    folder.write_config(&stream);
    let refusal = expect_failure(&mut folder.command("try -"));
    assert_has(&refusal, &["certificate"]);

    folder.write_config(&format!("{stream}\nregistry_ca_file = 'certificate.pem'"));
    let lines = folder.try_on(&messages[1], "");
    assert_eq!(lines[0]["row"]["note"], "y");
}
