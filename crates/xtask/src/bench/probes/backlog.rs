//! How fast a backlog is read: by one view that is behind the others, and from a distant broker.

use std::time::Duration;

use anyhow::Result;

use crate::bench::rig::Rig;
use crate::bench::servers::Route;
use crate::bench::workloads::{COPY, Side, VIEWS, Workload};

/// What the distance adds to each round trip.
const DISTANCE: Duration = Duration::from_millis(20);
/// The long backlog has the usual messages this many times over.
const LONG_BACKLOG_REPEATS: usize = 5;

/// The wall time in which `visits` reads the whole topic, while the other views read its second half.
pub(super) fn seconds_to_catch_up(rig: &mut Rig) -> Result<f64> {
    let topic = rig.topic(&VIEWS, 1)?;
    let sql = rig.new_database(&VIEWS)?;

    // The group stands in the middle of each partition, and only `visits` is told to start earlier.
    let partitions = VIEWS.partitions as usize;
    let middle = rig.message_count(&VIEWS) / 2 / partitions;
    let offsets = vec![(middle as i64, String::new()); partitions];
    let group = &sql.database;
    rig.servers().brokers().commit(group, &topic, &offsets)?;
    let config = rig
        .stream_config(&VIEWS)
        .replace("name = 'visits'", "name = 'visits'\nstart = 'earliest'");

    let cost = rig.drain(&topic, &sql, &config)?;

    let only_visits = Workload {
        tables: &["visits"],
        ..VIEWS
    };
    rig.check_and_drop(&only_visits, &sql, 1)?;
    Ok(cost.wall_seconds)
}

/// The rate of the copy workload at a distance, divided by its rate through the same relay with no delay.
pub(super) fn rate_at_a_distance(rig: &mut Rig) -> Result<f64> {
    // The topics are filled now, while the route is direct.
    rig.topic(&COPY, 1)?;
    rig.topic(&COPY, LONG_BACKLOG_REPEATS)?;

    let near_seconds = steady_seconds(rig, Duration::ZERO)?;
    let far_seconds = steady_seconds(rig, DISTANCE)?;
    rig.set_route(Route::Direct);
    Ok(near_seconds / far_seconds)
}

/// How much longer the long backlog takes than the usual one. The difference leaves out the host's
/// start and stop.
fn steady_seconds(rig: &mut Rig, delay: Duration) -> Result<f64> {
    rig.set_route(Route::Relayed { delay });
    let short = rig.turn(&COPY, Side::Weirhouse)?.wall_seconds;
    let long = rig.long_turn(&COPY, LONG_BACKLOG_REPEATS)?.wall_seconds;
    eprintln!("distance: {short:.2} s and {long:.2} s with a delay of {delay:?}");
    Ok(long - short)
}
