//! What `--routing` has in place of the clicks: one topic with a hundred kinds of event, and one view that makes a
//! table for each. Every kind has a key of its own, and gets another halfway through.

use anyhow::{Result, ensure};

use super::plan::Plan;
use crate::clickhouse::Sql;

const KIND_COUNT: usize = 100;

/// `{stream_keys}` and `{sections}` are to be replaced.
const CONFIG: &str = r#"
[kafka]
brokers = "${KAFKA_BROKERS}"

[clickhouse]
url = "${CLICKHOUSE_URL}"
database = "${CLICKHOUSE_DATABASE}"

[admin]
listen = "off"

[[stream]]
name = "clicks"
{stream_keys}

[[stream.view]]
name = "by_kind"
table = "event_{kind}"
create = true
evolve = true
{sections}
"#;

pub(super) fn config(stream_keys: &str, sections: &str) -> String {
    CONFIG
        .replace("{stream_keys}", stream_keys)
        .replace("{sections}", sections)
}

/// Each message, in order.
pub(super) fn events(plan: Plan) -> impl Iterator<Item = String> {
    (0..plan.messages).map(move |number| {
        let kind = kind_of(number);
        let mut event = format!(r#"{{"kind":{kind},"n":{number},"own_{kind}":"v{number}""#);
        if has_later_key(number, plan) {
            event += &format!(r#","later":{number}"#);
        }
        event + "}"
    })
}

/// A kind's events are spread over the partitions.
fn kind_of(number: usize) -> usize {
    number / 7 % KIND_COUNT
}

fn has_later_key(number: usize, plan: Plan) -> bool {
    number >= plan.messages / 2
}

/// Fails unless each table has every event of its kind once, with all of its values, and has no other kind's column.
pub(super) fn check_tables(sql: &Sql, plan: Plan) -> Result<()> {
    for kind in 0..KIND_COUNT {
        let numbers: Vec<usize> = (0..plan.messages)
            .filter(|number| kind_of(*number) == kind)
            .collect();
        let count = numbers.len();
        let sum: usize = numbers.iter().sum();
        let later_count = numbers
            .iter()
            .filter(|number| has_later_key(**number, plan))
            .count();
        let expected = format!("{count}\t{count}\t{sum}\t{count}\t{later_count}\t1");

        let found = sql.run(&format!(
            "SELECT count(), uniqExact(n), sum(n), countIf(own_{kind} = concat('v', toString(n))), \
             countIf(later = n), (SELECT count() FROM system.columns WHERE database = currentDatabase() \
             AND table = 'event_{kind}' AND startsWith(name, 'own_')) FROM event_{kind}"
        ))?;
        ensure!(
            found == expected,
            "the totals of event_{kind} are {found:?}, and should be {expected:?}"
        );
    }
    println!(
        "each of the {KIND_COUNT} tables has the events of its kind once, with all their values"
    );
    Ok(())
}
