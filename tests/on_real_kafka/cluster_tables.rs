//! The tables that Weirhouse makes on a cluster, and its dead letters there.

use serde_json::Value;

use crate::cluster_rig::*;
use crate::rig::*;

fn letter_count(rig: &Rig) -> u64 {
    let said = rig.command("dead-letters list --json").output().unwrap();
    let list: Value = serde_json::from_slice(&said.stdout).unwrap();
    let groups = list["groups"].as_array().unwrap();
    groups
        .iter()
        .map(|group| group["count"].as_u64().unwrap())
        .sum()
}

/// Loads 100 numbers, of which 20 are dead letters. It ends on another server, with a config that can read those.
fn load_with_letters(cluster: &mut ClusterRig) {
    cluster.rig.extend_config("[dead_letters]\nttl = '30d'");
    assert_has(
        &cluster.rig.run("ddl --apply", true),
        &["ReplicatedMergeTree", "Distributed("],
    );
    assert!(!cluster.rig.run("check", true).contains("warning"));
    cluster.rig.produce_numbers(0..80);
    cluster
        .rig
        .produce((80..100).map(|n| format!(r#"{{"n":"no","other":{n}}}"#)));
    cluster.rig.catch_up();
    cluster.sync("weirhouse_dead_letters_local");
    for server in 0..4 {
        cluster.use_servers(&[server]);
        assert_eq!(letter_count(&cluster.rig), 20);
        let create = cluster.servers[server]
            .run("SHOW CREATE weirhouse_dead_letters_local")
            .unwrap();
        assert_has(&create, &["ReplicatedMergeTree", "TTL"]);
    }

    cluster
        .rig
        .edit_config("columns = ", "column.n.path = 'other'\ncolumns = ");
}

fn replay_letters(cluster: &ClusterRig) {
    assert_has(
        &cluster.rig.run("dead-letters replay", true),
        &["20 rows stored"],
    );
    assert_eq!(letter_count(&cluster.rig), 0);
    cluster.sync("v_local");
    cluster.rig.assert_numbers("v", 100);
    assert!(
        (1..100).contains(&cluster.rig.count("v_local")),
        "both shards have rows"
    );
}

#[test]
fn with_a_cluster_the_tables_are_replicated_and_distributed() {
    let mut cluster = ClusterRig::shared();
    cluster.set("cluster = 'nowhere'");
    assert_has(&cluster.rig.run("ddl", false), &["no cluster \"nowhere\""]);
    cluster.rig.edit_config("nowhere", "main");
    cluster.use_servers(&[0, 2]);
    load_with_letters(&mut cluster);
    replay_letters(&cluster);
}

fn in_a_replicated_database() -> ClusterRig {
    let cluster = ClusterRig::shared();
    let name = &cluster.rig.name;
    for server in &cluster.servers {
        let in_default = xtask::clickhouse::Sql::new(&server.url);
        in_default
            .run(&format!("DROP DATABASE {name} SYNC"))
            .unwrap();
        let engine = format!("Replicated('/databases/{name}', '{{shard}}', '{{replica}}')");
        in_default
            .run(&format!("CREATE DATABASE {name} ENGINE = {engine}"))
            .unwrap();
    }
    wait_for("the database's cluster", || {
        let members = format!("system.clusters WHERE cluster = '{name}'");
        cluster
            .servers
            .iter()
            .all(|server| server.count(&members).unwrap() == 4)
    });
    cluster
}

#[test]
fn a_replicated_database_needs_no_cluster_in_the_config() {
    let mut cluster = in_a_replicated_database();
    load_with_letters(&mut cluster);
    replay_letters(&cluster);
}

#[test]
fn a_replay_settles_no_letter_while_another_shard_is_behind_with_its_mutations() {
    let mut cluster = in_a_replicated_database();
    load_with_letters(&mut cluster);
    for server in [0, 1] {
        cluster.run_on(server, "SYSTEM STOP MERGES weirhouse_dead_letters_local");
    }
    cluster.set("insert_timeout = '5s'");
    let replay = cluster.rig.command("dead-letters replay").output().unwrap();
    // Before any assertion, since the database cannot be dropped until then.
    for server in [0, 1] {
        cluster.run_on(server, "SYSTEM START MERGES weirhouse_dead_letters_local");
    }
    assert_has(
        &String::from_utf8_lossy(&replay.stderr),
        &["has not finished a mutation"],
    );
    assert_eq!(letter_count(&cluster.rig), 20);

    cluster.rig.edit_config("'5s'", "'2m'");
    replay_letters(&cluster);
}

#[test]
fn scattered_dead_letters_are_all_listed_and_the_warnings_steps_bring_them_together() {
    let mut cluster = ClusterRig::shared();
    cluster.create("v", REPLICATED);
    for server in [0, 1] {
        cluster.use_servers(&[server]);
        cluster.rig.produce(["not json"; 10]);
        cluster.rig.catch_up();
    }
    cluster.use_servers(&[0, 1]);
    assert_eq!(letter_count(&cluster.rig), 20);
    assert_has(
        &cluster.rig.run("dead-letters replay", false),
        &["dead letters scatter"],
    );

    let said = cluster.rig.run("check", true);
    let statement = |start: &str| {
        said[said.find(start).unwrap()..]
            .split([';', '\n'])
            .next()
            .unwrap()
    };
    cluster.set("cluster = 'main'");
    for server in [0, 1] {
        cluster.run_on(server, statement("RENAME TABLE"));
    }
    cluster.rig.catch_up();
    for server in [0, 1] {
        cluster.run_on(server, statement("INSERT INTO"));
    }
    cluster.use_servers(&[3]);
    wait_for("the letters", || letter_count(&cluster.rig) == 20);
    assert_has(
        &cluster.rig.run("dead-letters replay", true),
        &["20 still fail"],
    );
}

/// The text of the first block of this language in the docs' recipe.
fn recipe_block(language: &str) -> String {
    let docs = std::fs::read_to_string(xtask::tools::root().join("docs/operations.md")).unwrap();
    let (_, recipe) = docs.split_once("\n## A cluster\n").unwrap();
    let (_, from_block) = recipe.split_once(&format!("```{language}\n")).unwrap();
    from_block.split_once("```").unwrap().0.to_owned()
}

#[test]
fn the_recipe_in_the_docs_works_word_for_word() {
    let cluster = ClusterRig::shared();
    let rig = &cluster.rig;
    rig.sql.script(&recipe_block("sql")).unwrap();
    let config = recipe_block("toml")
        .replace("kafka-1:9092", &rig.brokers.address)
        .replace("http://ch-1:8123", &cluster.servers[0].url)
        .replace("http://ch-3:8123", &cluster.servers[2].url)
        .replace(r#"["events"]"#, &format!("[{:?}]", rig.name));
    rig.folder.write("weirhouse.toml", config);
    rig.produce(
        (0..100).map(|n| format!(r#"{{"ts":"2026-01-05 12:00:00","user_id":{n},"url":"/"}}"#)),
    );
    rig.produce(["not json"]);

    let run = |arguments: &str| {
        output(
            rig.command(arguments)
                .env("CLICKHOUSE_PASSWORD", "change me"),
            true,
        )
    };
    for line in recipe_block("sh").lines() {
        let arguments = line
            .strip_prefix("weirhouse ")
            .unwrap()
            .split('#')
            .next()
            .unwrap()
            .trim();
        let said = run(if arguments == "run" {
            "run --until-caught-up"
        } else {
            arguments
        });
        assert!(!said.to_lowercase().contains("warning:"), "{said}");
    }
    assert_eq!(
        rig.query("SELECT count(), uniqExact(user_id) FROM analytics.events"),
        "100\t100"
    );
    assert_has(&run("dead-letters replay"), &["1 still fail"]);
    assert_has(&run("doctor"), &["2 replicas are writable"]);
}
