//! Committed offsets and metadata that expire, come from elsewhere, are refused, or are of the first release.

use rdkafka::admin::{AlterConfig, ResourceSpecifier};
use weirhouse_ledger::{Metadata, MetadataLimit};
use weirhouse_model::{TopicId, TopicName};
use xtask::kafka::Kafka;

use crate::rig::*;

/// Makes the rig's group one that has only these offsets, as Kafka's own tools would.
fn replace_group(rig: &Rig, entries: &[(i64, String)]) {
    let deleted = rig
        .brokers
        .admin(async |admin, options| admin.delete_groups(&[&rig.name], options).await);
    deleted.unwrap().unwrap().remove(0).unwrap();
    rig.brokers.commit(&rig.name, &rig.name, entries).unwrap();
}

#[test]
fn a_partition_that_has_lost_its_offset_is_held_while_its_sibling_runs() {
    let rig = Rig::numbers(2, &["v"], "");
    rig.produce_numbers(0..100);
    rig.catch_up();
    replace_group(
        &rig,
        &rig.brokers.committed(&rig.name, &rig.name, 1).unwrap(),
    );
    rig.brokers.produce(&rig.name, 1, [r#"{"n":100}"#]).unwrap();
    assert_has(
        &rig.catch_up_or_fail(false),
        &["its offset has expired", "accept-offsets --from"],
    );
    rig.assert_numbers("v", 101);

    assert_has(
        &rig.run("accept-offsets --yes", false),
        &["partition 1", "--from"],
    );
    rig.run("accept-offsets --from latest --yes", true);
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
    // MirrorMaker copies the metadata as it was on the other cluster, where the topic has another id and other offsets.
    let mut metadata = rig.metadata().remove(0);
    metadata.topic_id = TopicId(7);
    metadata.cursors.get_mut("v").unwrap().offset = 5100;
    replace_group(
        &rig,
        &[(
            100,
            metadata.encode(TopicName::new(&rig.name), MetadataLimit::default()),
        )],
    );
    assert_has(
        &rig.catch_up_or_fail(false),
        &["another topic of this name", "accept-offsets"],
    );
    rig.assert_numbers("v", 100);

    rig.run("accept-offsets --yes", true);
    rig.catch_up();
    rig.assert_numbers("v", 150);
    assert_has(&rig.run("accept-offsets", true), &["No partition"]);
}

fn many_views(rig: &Rig, count: usize) -> Vec<String> {
    let names: Vec<String> = (0..count)
        .map(|number| format!("a_view_with_a_long_name_{number}"))
        .collect();
    rig.table("good", "n UInt64");
    rig.table("bad", "n UInt64");
    let views = names.iter().enumerate().map(|(number, name)| {
        let table = if number % 10 == 0 { "bad" } else { "good" };
        format!("[[stream.view]]\nname = '{name}'\ntable = '{table}'\n")
    });
    rig.stream(&format!(
        "columns = 'n UInt64'\n{}",
        String::from_iter(views)
    ));
    names
}

#[test]
fn two_hundred_views_fit_a_default_broker_with_a_tenth_of_them_behind() {
    let rig = Rig::new(2);
    let names = many_views(&rig, 200);
    rig.query("ALTER TABLE bad ADD CONSTRAINT not_yet CHECK n > 1000");
    for end in [10, 20] {
        rig.produce_numbers(end - 10..end);
        assert_has(&rig.catch_up_or_fail(false), &["not_yet"]);
        assert_eq!(rig.count("good"), 180 * end as usize);
    }
    assert_has(&rig.run("status", true), &[&names[199]]);
    rig.query("ALTER TABLE bad DROP CONSTRAINT not_yet");
    rig.catch_up();
    assert_eq!([rig.count("good"), rig.count("bad")], [180 * 20, 20 * 20]);
}

#[test]
fn a_brokers_smaller_limit_is_named_and_can_be_set() {
    let kafka = Kafka::with(&[], "offset.metadata.max.bytes=1024\n", &[]).unwrap();
    let rig = Rig::on(Some(kafka.brokers()), None, 2, &[]);
    many_views(&rig, 40);
    rig.extend_config("[host]\ndrain = '1s'");
    rig.produce_numbers(0..10);
    assert_has(&rig.run("check", false), &["commit_metadata_bytes = 1024"]);
    assert_has(
        &rig.catch_up_or_fail(false),
        &["kafka.commit_metadata_bytes"],
    );

    rig.edit_config(
        "kafka.brokers",
        "kafka.commit_metadata_bytes = 1024\nkafka.brokers",
    );
    rig.run("check", true);
    rig.catch_up();
    assert_eq!([rig.count("good"), rig.count("bad")], [360, 40]);
}

#[test]
fn check_refuses_a_topic_whose_record_batches_could_not_be_fetched() {
    let rig = Rig::numbers(1, &["v"], "");
    let change = AlterConfig::new(ResourceSpecifier::Topic(&rig.name))
        .set("max.message.bytes", "1000000000");
    let changed = rig
        .brokers
        .admin(async |admin, options| admin.alter_configs([&change], options).await);
    changed.unwrap().unwrap().remove(0).unwrap();
    wait_for("the setting", || {
        !rig.command("check").output().unwrap().status.success()
    });
    assert_has(
        &rig.run("check", false),
        &["1000000000 bytes", "max.message.bytes"],
    );
}

#[test]
fn an_open_block_of_the_first_release_is_finished_under_its_old_token() {
    // Block 0xab has the offsets 0 to 10 of partition 0 open for the view `v`.
    const VERSION_1: &str =
        "weirhouse:1:AAAAAAAAAAABAQAAAAAAAAAAAAAAAAAAAKsAAQAACgEBdgAAAQAAAAAAAAABAAA";
    let rig = Rig::numbers(1, &["v"], "replay = 'current'");
    rig.produce_numbers(0..20);
    let token = format!("{:032x}:v:0:0", 0xab);
    let rows = Vec::from_iter((0..10).map(|n| format!("({n})"))).join(", ");
    rig.query(&format!(
        "INSERT INTO v (n) SETTINGS insert_deduplication_token = '{token}' VALUES {rows}"
    ));
    rig.brokers
        .commit(&rig.name, &rig.name, &[(0, VERSION_1.into())])
        .unwrap();
    let decoded = Metadata::decode(VERSION_1.as_bytes(), TopicName::new(&rig.name), &[]);
    assert!(decoded.unwrap().unwrap().cursors["v"].open.is_some());

    assert_has(&rig.catch_up(), &["reading an open block again"]);
    rig.assert_numbers("v", 20);
}
