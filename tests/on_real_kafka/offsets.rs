//! Committed offsets and metadata that expire, come from elsewhere, are refused, or are of the first
//! release.

use rdkafka::admin::{AlterConfig, ResourceSpecifier};
use weirhouse_ledger::{Metadata, MetadataLimit};
use weirhouse_model::{TopicId, TopicName};
use xtask::kafka::Kafka;

use crate::rig::{Rig, assert_has, wait_for};

/// Deletes the rig's group, and commits only these offsets and metadata, as Kafka's own tools would.
fn replace_group(rig: &Rig, commits: &[(i64, String)]) {
    let mut results = rig
        .brokers
        .admin(async |admin, options| admin.delete_groups(&[&rig.name], options).await)
        .unwrap()
        .unwrap();
    results.remove(0).unwrap();
    rig.commit(commits);
}

#[test]
fn a_partition_that_has_lost_its_offset_is_held_while_its_sibling_runs() {
    let rig = Rig::numbers(2, &["v"], "");
    rig.produce_numbers(0..100);
    rig.catch_up();

    // Only partition 0 keeps its commit, and it goes on.
    let of_partition_0 = rig.brokers.committed(&rig.name, &rig.name, 1).unwrap();
    replace_group(&rig, &of_partition_0);
    rig.produce_numbers_to(&rig.name, 100..101);
    assert_has(
        &rig.fail_to_catch_up(),
        &["its offset has expired", "accept-offsets --from"],
    );
    rig.assert_numbers("v", 101);

    // The operator must say where partition 1 resumes.
    assert_has(
        &rig.run_failing("accept-offsets --yes"),
        &["partition 1", "--from"],
    );
    rig.run("accept-offsets --from latest --yes");
    rig.produce_numbers(101..200);
    rig.catch_up();
    rig.assert_numbers("v", 200);
}

#[test]
fn offsets_that_mirror_maker_has_translated_are_held_until_they_are_accepted() {
    let rig = Rig::numbers(1, &["v"], "");
    rig.produce_numbers(0..100);
    rig.catch_up();
    rig.produce_numbers(100..150);

    // MirrorMaker translates the offset, but copies the metadata as it was on the other cluster,
    // where the topic has another id and other offsets.
    let mut metadata = rig.metadata().remove(0);
    metadata.topic_id = TopicId(7);
    metadata.cursors.get_mut("v").unwrap().offset = 5100;
    let copied = metadata.encode(TopicName::new(&rig.name), MetadataLimit::default());
    replace_group(&rig, &[(100, copied)]);
    assert_has(
        &rig.fail_to_catch_up(),
        &["another topic of this name", "accept-offsets"],
    );
    rig.assert_numbers("v", 100);

    rig.run("accept-offsets --yes");
    rig.catch_up();
    rig.assert_numbers("v", 150);
    assert_has(&rig.run("accept-offsets"), &["No partition"]);
}

fn view_name(number: usize) -> String {
    format!("a_view_with_a_long_name_{number}")
}

/// Gives the stream this many views. Every tenth writes to the table `bad`, and the rest to `good`.
fn configure_many_views(rig: &Rig, count: usize) {
    rig.create_table("good", "n UInt64");
    rig.create_table("bad", "n UInt64");
    let mut views = String::new();
    for number in 0..count {
        let name = view_name(number);
        let table = if number % 10 == 0 { "bad" } else { "good" };
        views += &format!("[[stream.view]]\nname = '{name}'\ntable = '{table}'\n");
    }
    rig.configure_stream(&format!("columns = 'n UInt64'\n{views}"));
}

#[test]
fn two_hundred_views_fit_a_default_broker_with_a_tenth_of_them_behind() {
    const GOOD_VIEWS: usize = 180;
    const BAD_VIEWS: usize = 20;
    let rig = Rig::new(2);
    configure_many_views(&rig, GOOD_VIEWS + BAD_VIEWS);
    rig.query("ALTER TABLE bad ADD CONSTRAINT not_yet CHECK n > 1000");

    for end in [10, 20] {
        rig.produce_numbers(end - 10..end);
        assert_has(&rig.fail_to_catch_up(), &["not_yet"]);
        assert_eq!(rig.count("good"), GOOD_VIEWS * end as usize);
    }
    assert_has(&rig.run("status"), &[&view_name(199)]);

    rig.query("ALTER TABLE bad DROP CONSTRAINT not_yet");
    rig.catch_up();
    assert_eq!(rig.count("good"), GOOD_VIEWS * 20);
    assert_eq!(rig.count("bad"), BAD_VIEWS * 20);
}

#[test]
fn a_brokers_smaller_limit_is_named_and_can_be_set() {
    let kafka = Kafka::with(&[], "offset.metadata.max.bytes=1024\n", &[]).unwrap();
    let rig = Rig::on_kafka(kafka.brokers(), 2);
    configure_many_views(&rig, 40);
    rig.extend_config("[host]\ndrain = '1s'");
    rig.produce_numbers(0..10);
    assert_has(&rig.run_failing("check"), &["commit_metadata_bytes = 1024"]);
    assert_has(&rig.fail_to_catch_up(), &["kafka.commit_metadata_bytes"]);

    rig.edit_config(
        "kafka.brokers",
        "kafka.commit_metadata_bytes = 1024\nkafka.brokers",
    );
    rig.run("check");
    rig.catch_up();

    assert_eq!(rig.count("good"), 360);
    assert_eq!(rig.count("bad"), 40);
}

#[test]
fn check_refuses_a_topic_whose_record_batches_could_not_be_fetched() {
    let rig = Rig::numbers(1, &["v"], "");

    let change = AlterConfig::new(ResourceSpecifier::Topic(&rig.name))
        .set("max.message.bytes", "1000000000");
    let mut results = rig
        .brokers
        .admin(async |admin, options| admin.alter_configs([&change], options).await)
        .unwrap()
        .unwrap();
    results.remove(0).unwrap();
    wait_for("the setting", || {
        let check = rig.command("check").output().unwrap();
        !check.status.success()
    });

    assert_has(
        &rig.run_failing("check"),
        &["1000000000 bytes", "max.message.bytes"],
    );
}

#[test]
fn an_open_block_of_the_first_release_is_finished_under_its_old_token() {
    // This says that a block with the offsets 0 to 10 of partition 0 is open for the view `v`.
    const VERSION_1: &str =
        "weirhouse:1:AAAAAAAAAAABAQAAAAAAAAAAAAAAAAAAAKsAAQAACgEBdgAAAQAAAAAAAAABAAA";
    const BLOCK_ID: u128 = 0xab;
    let rig = Rig::numbers(1, &["v"], "replay = 'current'");
    rig.produce_numbers(0..20);

    // The old host stored that block, and died before it could close it.
    let token = format!("{BLOCK_ID:032x}:v:0:0");
    let rows: Vec<String> = (0..10).map(|n| format!("({n})")).collect();
    let rows = rows.join(", ");
    rig.query(&format!(
        "INSERT INTO v (n) SETTINGS insert_deduplication_token = '{token}' VALUES {rows}"
    ));
    rig.commit(&[(0, VERSION_1.into())]);
    let decoded = Metadata::decode(VERSION_1.as_bytes(), TopicName::new(&rig.name), &[]);
    assert!(decoded.unwrap().unwrap().cursors["v"].open.is_some());

    let log = rig.catch_up();

    assert_has(&log, &["reading an open block again"]);
    rig.assert_numbers("v", 20);
}
