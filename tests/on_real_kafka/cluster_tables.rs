//! The tables that Weirhouse makes on a cluster, and its dead letters there.

use serde_json::Value;
use xtask::clickhouse::Sql;

use crate::rig::{ClusterRig, Page, REPLICATED, Rig, assert_has, expect_success, wait_for};

/// How many dead letters `dead-letters list` finds.
fn count_listed_letters(rig: &Rig) -> u64 {
    let output = rig.command("dead-letters list --json").output().unwrap();
    let list: Value = serde_json::from_slice(&output.stdout).unwrap();
    let groups = list["groups"].as_array().unwrap();
    groups
        .iter()
        .map(|group| group["count"].as_u64().unwrap())
        .sum()
}

/// Creates the tables with `ddl`, and loads 100 numbers, of which 20 become dead letters. It leaves
/// the rig on the last server, with a config that can decode those 20.
fn load_with_letters(cluster: &mut ClusterRig) {
    let rig = &cluster.rig;
    rig.extend_config("[dead_letters]\nttl = '30d'");
    assert_has(
        &rig.run("ddl --apply"),
        &["ReplicatedMergeTree", "Distributed("],
    );
    assert!(!rig.run("check").contains("warning"));

    rig.produce_numbers(0..80);
    rig.produce((80..100).map(|n| format!(r#"{{"n":"no","other":{n}}}"#)));
    rig.catch_up();

    // Every server sees all the letters.
    cluster.sync("weirhouse_dead_letters_local");
    for server in 0..4 {
        cluster.use_servers(&[server]);
        assert_eq!(count_listed_letters(&cluster.rig), 20);
        let definition = cluster.servers[server]
            .run("SHOW CREATE weirhouse_dead_letters_local")
            .unwrap();
        assert_has(&definition, &["ReplicatedMergeTree", "TTL"]);
    }

    cluster
        .rig
        .edit_config("columns = ", "column.n.path = 'other'\ncolumns = ");
}

/// Asserts that a replay stores the letters of [`load_with_letters`], and leaves none.
fn assert_letters_replay(cluster: &ClusterRig) {
    let rig = &cluster.rig;
    assert_has(&rig.run("dead-letters replay"), &["20 rows stored"]);
    assert_eq!(count_listed_letters(rig), 0);

    cluster.sync("v_local");
    rig.assert_numbers("v", 100);
    let on_first_shard = rig.count("v_local");
    assert!((1..100).contains(&on_first_shard), "both shards have rows");
}

#[test]
fn with_a_cluster_the_tables_are_replicated_and_distributed() {
    let mut cluster = ClusterRig::shared();
    cluster.set_clickhouse_key("cluster = 'nowhere'");
    assert_has(&cluster.rig.run_failing("ddl"), &["no cluster \"nowhere\""]);

    cluster.rig.edit_config("nowhere", "main");
    cluster.use_servers(&[0, 2]);
    load_with_letters(&mut cluster);

    assert_letters_replay(&cluster);
}

/// A rig whose database has the `Replicated` engine, and so is a cluster of its own.
fn in_a_replicated_database() -> ClusterRig {
    let cluster = ClusterRig::shared();
    let name = &cluster.rig.name;
    let engine = format!("Replicated('/databases/{name}', '{{shard}}', '{{replica}}')");
    for server in &cluster.servers {
        let outside_database = Sql::new(&server.url);
        outside_database
            .run(&format!("DROP DATABASE {name} SYNC"))
            .unwrap();
        outside_database
            .run(&format!("CREATE DATABASE {name} ENGINE = {engine}"))
            .unwrap();
    }

    let members = format!("system.clusters WHERE cluster = '{name}'");
    let knows_all_members = |server: &Sql| server.count(&members).unwrap() == 4;
    wait_for("the database's cluster", || {
        cluster.servers.iter().all(knows_all_members)
    });
    cluster
}

#[test]
fn a_replicated_database_needs_no_cluster_in_the_config() {
    let mut cluster = in_a_replicated_database();

    load_with_letters(&mut cluster);

    assert_letters_replay(&cluster);
}

#[test]
fn a_replay_settles_no_letter_while_another_shard_is_behind_with_its_mutations() {
    // The replay talks to the second shard, and the first one runs no mutations.
    let mut cluster = in_a_replicated_database();
    load_with_letters(&mut cluster);
    for server in [0, 1] {
        cluster.run_on(server, "SYSTEM STOP MERGES weirhouse_dead_letters_local");
    }
    cluster.set_clickhouse_key("insert_timeout = '5s'");

    let replay = cluster.rig.command("dead-letters replay").output().unwrap();
    // This comes before any assertion, since the database cannot be dropped until then.
    for server in [0, 1] {
        cluster.run_on(server, "SYSTEM START MERGES weirhouse_dead_letters_local");
    }

    let error = String::from_utf8_lossy(&replay.stderr);
    assert_has(&error, &["has not finished a mutation"]);
    assert_eq!(count_listed_letters(&cluster.rig), 20);

    cluster.rig.edit_config("'5s'", "'2m'");
    assert_letters_replay(&cluster);
}

/// The first SQL statement in `text` that begins with `start`.
fn find_statement<'a>(text: &'a str, start: &str) -> &'a str {
    let from_start = &text[text.find(start).unwrap()..];
    from_start.split([';', '\n']).next().unwrap()
}

#[test]
fn scattered_dead_letters_are_all_listed_and_the_warnings_steps_bring_them_together() {
    // With no `cluster` in the config, each server gets a dead-letter table of its own.
    let mut cluster = ClusterRig::shared();
    cluster.create_table("v", REPLICATED);
    for server in [0, 1] {
        cluster.use_servers(&[server]);
        cluster.rig.produce(["not json"; 10]);
        cluster.rig.catch_up();
    }
    cluster.use_servers(&[0, 1]);
    assert_eq!(count_listed_letters(&cluster.rig), 20);
    assert_has(
        &cluster.rig.run_failing("dead-letters replay"),
        &["dead letters scatter"],
    );

    // Do as the warning says: set the old tables aside, let a host create the new, and copy.
    let warning = cluster.rig.run("check");
    cluster.set_clickhouse_key("cluster = 'main'");
    for server in [0, 1] {
        cluster.run_on(server, find_statement(&warning, "RENAME TABLE"));
    }
    cluster.rig.catch_up();
    for server in [0, 1] {
        cluster.run_on(server, find_statement(&warning, "INSERT INTO"));
    }

    // Even a server of the other shard now sees them all.
    cluster.use_servers(&[3]);
    wait_for("the letters", || count_listed_letters(&cluster.rig) == 20);
    assert_has(&cluster.rig.run("dead-letters replay"), &["20 still fail"]);
}

#[test]
fn the_recipe_in_the_docs_works_word_for_word() {
    let cluster = ClusterRig::shared();
    let rig = &cluster.rig;
    let recipe = Page::read("docs/cluster.md")
        .replacing("kafka-1:9092", &rig.brokers.address)
        .replacing("http://ch-1:8123", &cluster.servers[0].url)
        .replacing("http://ch-3:8123", &cluster.servers[2].url)
        .replacing(r#"["events"]"#, &format!("[{:?}]", rig.name))
        .replacing("weirhouse run\n", "weirhouse run --until-caught-up\n");
    let event = |user| format!(r#"{{"ts":"2026-01-05 12:00:00","user_id":{user},"url":"/"}}"#);
    rig.produce((0..100).map(event));
    rig.produce(["not json"]);
    let run = |arguments: &str| {
        let mut command = rig.command(arguments);
        expect_success(command.env("CLICKHOUSE_PASSWORD", "change me"))
    };

    rig.sql.script(&recipe.first_block_of("sql")).unwrap();
    rig.folder.write_config(&recipe.first_block_of("toml"));
    for line in recipe.first_block_of("sh").lines() {
        let without_comment = line.split('#').next().unwrap().trim();
        let output = run(without_comment.strip_prefix("weirhouse ").unwrap());
        assert!(!output.to_lowercase().contains("warning:"), "{output}");
    }

    assert_eq!(
        rig.query("SELECT count(), uniqExact(user_id) FROM analytics.events"),
        "100\t100"
    );
    assert_has(&run("dead-letters replay"), &["1 still fail"]);
    assert_has(&run("doctor"), &["2 replicas are writable"]);
}
