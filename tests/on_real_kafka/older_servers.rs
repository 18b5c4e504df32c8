//! Values that ClickHouse 24.8 and 25.8 would silently change. The cluster's servers are that old.

use crate::rig::faults::NO_REPLY;
use crate::rig::{ClusterRig, Flag, assert_has};

/// A rig on one server of the cluster, whose stream takes its columns from the table `v`.
fn rig_with_table(columns: &str) -> ClusterRig {
    let mut cluster = ClusterRig::shared();
    cluster.use_servers(&[0]);
    let rig = &cluster.rig;
    rig.create_table("v", columns);
    rig.configure_stream("flush = '1h'\n[[stream.view]]\nname = 'v'");
    cluster
}

#[test]
fn a_date_that_the_server_would_show_as_another_is_a_dead_letter() {
    let cluster = rig_with_table("day Date32, times Array(DateTime64(3, 'Europe/Berlin'))");
    let rig = &cluster.rig;
    assert!(!rig.has_full_calendar());
    rig.produce([
        r#"{"day":"1900-01-01","times":["1900-01-01 00:00:00","2299-12-31 23:59:59"]}"#,
        r#"{"day":"9999-12-31"}"#,
        r#"{"day":"2000-01-01","times":["2000-01-01 00:00:00","1899-12-31 23:59:59"]}"#,
    ]);

    rig.catch_up();

    assert_eq!(
        rig.query("SELECT * FROM v"),
        "1900-01-01\t['1900-01-01 00:00:00.000','2299-12-31 23:59:59.000']"
    );
    assert_eq!(rig.count_dead_letters(), 2);
    let reasons = rig.query("SELECT reason FROM weirhouse_dead_letters");
    assert_has(
        &reasons,
        &["\"day\"", "9999-12-31", "\"times\"", "1900 to 2299"],
    );
}

#[test]
fn a_default_reads_the_value_that_its_own_row_gave_and_a_retry_stores_nothing_again() {
    let mut cluster = rig_with_table(
        "n UInt8, time DateTime DEFAULT 0, day Date DEFAULT toDate(time), \
         year UInt16 MATERIALIZED toYear(time), \
         `it's` LowCardinality(String) DEFAULT concat('year \\'', toString(year)), \
         tags Array(String)",
    );
    let rig = &mut cluster.rig;
    let has_dropped_reply = Flag::default();
    rig.proxy({
        let has_dropped_reply = has_dropped_reply.clone();
        move |insert| {
            let reply = insert.pass();
            if has_dropped_reply.test_and_set() {
                reply
            } else {
                NO_REPLY
            }
        }
    });
    // The rows of one block leave out different columns.
    let messages = [
        r#"{"n":1}"#,
        r#"{"n":2,"time":"2024-03-10 12:00:00","tags":["a"]}"#,
        r#"{"n":3,"time":"2024-03-10 12:00:00","day":"2001-01-01","it's":"given"}"#,
    ];
    rig.brokers.produce(&rig.name, 1, messages).unwrap();

    rig.catch_up();

    assert!(has_dropped_reply.is_set());
    assert_eq!(
        rig.query("SELECT day, `it's`, tags FROM v ORDER BY n FORMAT TSVRaw"),
        "1970-01-01\tyear '1970\t[]\n\
         2024-03-10\tyear '2024\t['a']\n\
         2001-01-01\tgiven\t[]"
    );
}
