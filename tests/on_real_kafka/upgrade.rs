//! Today's binary goes on from what a killed host of the first release had stored.
//!
//! `tests/data/README.md` describes that state.

use std::collections::BTreeMap;
use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use serde::Deserialize;
use weirhouse_kafka::{Cluster, Settings};
use weirhouse_model::{TopicId, TopicName};
use weirhouse_types::quote_text;

use crate::rig::{Rig, assert_has};

/// The name of the fixture's topic, group and database, which each rig replaces with its own.
const RELEASED_NAME: &str = "released_hits";
const METADATA_PREFIX: &str = "weirhouse:1:";

const PLUGIN: &[u8] = include_bytes!("../data/hello-1.0.0.wasm");
/// Where the first release kept its copy of the plugin.
const KEPT_PLUGIN: &str =
    "state/recipes/4459679af3a8edabfc0abac0a038272ef1cf52df67b7128f5926f4bc01c34e21.wasm";

/// All messages but the one that cannot be decoded.
const DECODED_ROWS: usize = 119;
/// The plugin rejects two more.
const VISITS: usize = 117;

#[derive(Deserialize)]
struct Database {
    tables: Vec<String>,
    inserts: Vec<Insert>,
}

#[derive(Deserialize)]
struct Insert {
    table: String,
    token: String,
    rows: Vec<String>,
}

fn fixture_path(name: &str) -> PathBuf {
    xtask::paths::root()
        .join("tests/data/first-release")
        .join(name)
}

fn read_fixture(name: &str) -> String {
    std::fs::read_to_string(fixture_path(name)).unwrap()
}

fn restore_files(rig: &Rig) {
    rig.folder.write_config(&read_fixture("weirhouse.toml"));
    rig.folder.write("hello.wasm", PLUGIN);
    rig.folder.write(KEPT_PLUGIN, PLUGIN);
    for entry in fixture_path("state/recipes").read_dir().unwrap() {
        let name = format!("state/recipes/{}", entry.unwrap().file_name().display());
        rig.folder.write(&name, read_fixture(&name));
    }
}

fn restore_tables(rig: &Rig) {
    let json = read_fixture("clickhouse.json").replace(RELEASED_NAME, &rig.name);
    let database: Database = serde_json::from_str(&json).unwrap();
    for definition in database.tables {
        rig.query(&definition);
    }
    for insert in database.inserts {
        rig.query(&format!(
            "INSERT INTO {} SETTINGS insert_deduplication_token = {} FORMAT JSONCompactEachRow\n{}",
            insert.table,
            quote_text(&insert.token),
            insert.rows.join("\n"),
        ));
    }
}

fn topic_id(rig: &Rig) -> TopicId {
    let settings = Settings {
        brokers: rig.brokers.address.clone(),
        ..Settings::default()
    };
    let cluster = Cluster::connect(&settings, None).unwrap();
    let topic = TopicName::new(&rig.name);
    let mut topics = cluster.describe_topics(&[topic]).unwrap();
    topics.remove(&topic).unwrap().unwrap().id
}

/// Kafka chooses a topic's id, so the eight bytes that hold it are all that cannot stay as they were stored.
fn with_topic_id(metadata: &str, id: TopicId) -> String {
    let body = metadata.strip_prefix(METADATA_PREFIX).unwrap();
    let mut bytes = BASE64.decode(body).unwrap();
    bytes[..8].copy_from_slice(&id.0.to_be_bytes());
    format!("{METADATA_PREFIX}{}", BASE64.encode(bytes))
}

fn restore_commits(rig: &Rig) {
    let id = topic_id(rig);
    let groups: BTreeMap<String, Vec<(i64, String)>> =
        serde_json::from_str(&read_fixture("commits.json")).unwrap();
    for (group, mut commits) in groups {
        for (_, metadata) in &mut commits {
            *metadata = with_topic_id(metadata, id);
        }
        let group = group.replace(RELEASED_NAME, &rig.name);
        rig.brokers.commit(&group, &rig.name, &commits).unwrap();
    }
}

fn rig_of_killed_release() -> Rig {
    let rig = Rig::new(2);
    rig.produce(read_fixture("messages.jsonl").lines());
    restore_files(&rig);
    restore_tables(&rig);
    restore_commits(&rig);
    rig
}

/// Each message has a time of its own.
#[track_caller]
fn assert_each_once(rig: &Rig, table: &str, rows: usize) {
    let counts = rig.query(&format!("SELECT count(), uniqExact(ts) FROM {table}"));
    assert_eq!(counts, format!("{rows}\t{rows}"), "{table}");
}

#[test]
fn an_open_block_a_backfill_a_paused_view_and_dead_letters_all_go_on() {
    let rig = rig_of_killed_release();
    assert_each_once(&rig, "visits", 78);
    let dead_letters = rig.count_dead_letters();

    assert_has(&rig.catch_up(), &["reading an open block again"]);
    let backfill = rig.run("view backfill history --yes");

    assert_has(&backfill, &["reading an open block again"]);
    assert_each_once(&rig, "copy", DECODED_ROWS);
    assert_each_once(&rig, "visits", VISITS);
    assert_each_once(&rig, "history", DECODED_ROWS);
    assert_each_once(&rig, "later", 37);
    assert_eq!(rig.count_dead_letters(), dead_letters);

    rig.query("ALTER TABLE later MODIFY COLUMN user_id UInt64");
    rig.edit_config("paused = true", "");
    rig.catch_up();
    let replay = rig.run("dead-letters replay");

    assert_has(&replay, &["2 rows stored, 3 still fail"]);
    assert_each_once(&rig, "later", DECODED_ROWS);
    for view in ["copy", "visits", "later", "history"] {
        rig.run(&format!("verify {view}"));
    }
}

#[test]
fn an_open_block_is_finished_by_the_plugin_that_the_release_had_kept() {
    let rig = rig_of_killed_release();
    rig.edit_config(
        r#"plugin = "hello.wasm""#,
        r#"sql = "SELECT ts, user_id, 'new' AS host FROM source""#,
    );

    rig.catch_up();

    assert_each_once(&rig, "visits", VISITS);
    assert_eq!(rig.count("visits WHERE host = 'new'"), 0);
}
