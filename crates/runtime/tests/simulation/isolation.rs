//! Fairness and the budget: what one stream or view does costs the others little.

use std::time::Duration;

use weirhouse_runtime::telemetry::State;

use crate::world::{MEMORY, World};

#[tokio::test(start_paused = true)]
async fn streams_with_a_backlog_get_equal_shares_of_the_workers() {
    let mut world = World::new(1);
    world.add_stream("few", &["few"], 1, &["a"]);
    world.add_stream("many", &["many"], 8, &["b"]);
    world
        .turn_times
        .insert("few".into(), Duration::from_millis(100));
    world
        .turn_times
        .insert("many".into(), Duration::from_millis(100));
    world.produce("few", 40_000);
    world.produce("many", 5_000);

    let _host = world.start_host();
    world.pass(20).await;

    let share = world.row_count("a") as f64 / world.row_count("b") as f64;
    assert!(
        (0.8..1.25).contains(&share),
        "{} rows against {}",
        world.row_count("a"),
        world.row_count("b")
    );
    assert!((10_000..40_000).contains(&world.row_count("a")));
}

#[tokio::test(start_paused = true)]
async fn streams_whose_jobs_take_seconds_keep_no_other_waiting() {
    let mut world = World::new(1);
    for name in ["slow-1", "slow-2", "slow-3", "slow-4", "slow-5"] {
        world.add_stream(name, &["backlog"], 4, &[name]);
        world
            .turn_times
            .insert(name.into(), Duration::from_secs(10));
    }
    world.add_stream("healthy", &["live"], 1, &["v"]);
    world.produce("backlog", 10_000);

    let _host = world.start_host();
    // Each is known to be slow only once it has had a turn.
    world.pass(40).await;

    for _ in 0..20 {
        world.produce("live", 10);
        world.wait_for_rows("v", 2).await;
    }
    assert!(world.row_count("slow-1") < 40_000);
}

#[tokio::test(start_paused = true)]
async fn tables_that_hang_fill_no_more_than_the_budget_and_leave_room_for_the_others() {
    let mut world = World::new(1);
    let stuck = ["a", "b", "c", "d", "e", "f", "g", "h"];
    for name in stuck {
        world.add_stream(name, &[name], 2, &[name]);
        world.sink.with_table(name, |table| {
            table.pad_bytes = Some(4096);
            table.hangs = true;
        });
    }
    world.add_stream("healthy", &["live"], 2, &["v"]);
    let running = world.start_host();
    let budget = running.host.budget().clone();

    // One after another, so that each takes all that it can.
    for name in stuck {
        world.produce(name, 2_000);
        world.pass(3).await;
    }

    assert!(budget.used() > MEMORY / 2);
    world.produce("live", 5_000);
    world.wait_for_rows("v", 15).await;

    for name in stuck {
        world.sink.with_table(name, |table| table.hangs = false);
    }
    for name in stuck {
        world.wait_for_rows(name, 60).await;
    }
    assert!(
        budget.peak() <= MEMORY,
        "{} bytes were reserved at once",
        budget.peak()
    );
}

#[tokio::test(start_paused = true)]
async fn rows_that_fill_the_budget_are_stored_without_waiting_for_the_flush_interval() {
    let mut world = World::new(1);
    world.add_stream("s", &["t"], 1, &["a", "b"]);
    world.edit_stream(0, |stream| {
        stream.flush = Duration::from_secs(3600);
        stream.block_messages = usize::MAX;
    });
    // It holds so much that the views cannot fill a block between them.
    let running = world.start_host();
    let _ballast = running
        .host
        .budget()
        .open_account(Default::default())
        .record_rows(MEMORY * 3 / 4);
    world
        .sink
        .with_table("a", |table| table.pad_bytes = Some(1024));

    world.produce("t", 20_000);
    world
        .wait_for("most rows", 30, || world.row_count("b") > 18_000)
        .await;
}

#[tokio::test(start_paused = true)]
async fn reloads_that_keep_changing_a_view_do_not_put_its_inserts_off() {
    let mut world = World::new(1);
    world.add_stream("s", &["t"], 1, &["a", "b"]);
    world.edit_stream(0, |stream| stream.flush = Duration::from_secs(15));
    world.produce("t", 10);
    let host = world.start_host();

    for _ in 0..17 {
        world.pass(1).await;
        world.edit_stream(0, |stream| stream.views[0].limits.log_lines += 1);
        host.reload();
    }

    world.assert_delivered("a");
    world.assert_delivered("b");
}

#[tokio::test(start_paused = true)]
async fn a_panic_restarts_its_own_stream_and_loses_nothing() {
    let mut world = World::new(1);
    world.add_stream("buggy", &["t"], 1, &["a"]);
    world.add_stream("healthy", &["t"], 1, &["b"]);
    world.sink.with_table("a", |table| table.panics_once = true);
    world.produce("t", 10);

    let host = world.start_host();
    world.pass(3).await;

    world.assert_delivered("b");
    assert_eq!(world.row_count("a"), 0);
    assert_eq!(host.view("a").state, State::Waiting);

    world.wait_for_rows("a", 10).await;
    assert_eq!(host.status().streams[1].rebalances, 1);
}

#[tokio::test(start_paused = true)]
async fn many_topics_make_no_more_inserts_than_one_with_as_many_partitions() {
    let mut world = World::new(1);
    let topics: Vec<String> = (0..30).map(|number| format!("topic-{number}")).collect();
    world.add_stream(
        "many",
        &Vec::from_iter(topics.iter().map(String::as_str)),
        1,
        &["a"],
    );
    world.add_stream("one", &["one"], 30, &["b"]);
    let _host = world.start_host();

    for _ in 0..20 {
        for topic in &topics {
            world.produce(topic, 1);
        }
        world.produce("one", 1);
        world.wait_for_rows("a", 3).await;
        world.wait_for_rows("b", 3).await;
    }

    let inserts = |view| world.sink.with_table(view, |table| table.inserts);
    assert_eq!((inserts("a"), inserts("b")), (20, 20));
}
