//! Where hosts find what operators ask of them.
//!
//! Kafka takes a group's commits only from its members. So an operator's command commits its requests to a second
//! group, which has none, and the hosts read that. Kafka's own ACLs decide who may.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use weirhouse_ledger::{EditRequest, EditRequests, Time};
use weirhouse_model::{Committed, TopicPartition};

use crate::Host;

const READ_INTERVAL: Duration = Duration::from_secs(2);
/// An edit takes several requests, one after another. So after a change they are read more often, for a while.
const BUSY_READ_INTERVAL: Duration = Duration::from_millis(200);
const BUSY_FOR: Duration = Duration::from_secs(5);
/// A broker logs each request that its ACLs refuse.
const REFUSED_READ_INTERVAL: Duration = Duration::from_secs(60);

/// The group that carries the requests for a stream's group. Hosts and commands of different releases must agree on it.
pub fn edits_group(group: &str) -> String {
    format!("{group}.edits")
}

/// Reads the requests for this group for ever, and reports all of them whenever they have changed.
pub(crate) async fn watch_edit_requests(
    host: Arc<Host>,
    group: String,
    report: impl Fn(EditRequests),
) {
    let clock = host.clock();
    let edits_group = edits_group(&group);
    let mut reported = EditRequests::new();
    let mut busy_until = Time::ZERO;
    let mut has_warned = false;
    loop {
        let mut pause = READ_INTERVAL;
        match host.services().kafka.committed_by(&edits_group).await {
            Ok(commits) => {
                let requests = read_requests(&commits);
                if requests != reported {
                    busy_until = clock.now() + BUSY_FOR;
                    reported = requests.clone();
                    report(requests);
                }
                if clock.now() < busy_until {
                    pause = BUSY_READ_INTERVAL;
                }
            }
            Err(error) if error.is_refused_group() => {
                pause = REFUSED_READ_INTERVAL;
                if !has_warned {
                    has_warned = true;
                    tracing::warn!(
                        group = edits_group,
                        "Kafka does not let this host read that group, so the `weirhouse view` commands work only \
                         while the hosts are stopped; allow Read on the stream's group as a prefix"
                    );
                }
            }
            // The stream's own requests report an outage.
            Err(error) => tracing::debug!(%error, "cannot read operators' requests"),
        }
        clock.sleep(pause).await;
    }
}

fn read_requests(commits: &BTreeMap<TopicPartition, Committed>) -> EditRequests {
    let mut requests = EditRequests::new();
    for (&partition, committed) in commits {
        if let Some(request) = EditRequest::decode(&committed.metadata, partition.topic) {
            requests.insert(partition, request);
        }
    }
    requests
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_group_of_requests_keeps_its_name() {
        assert_eq!(edits_group("live"), "live.edits");
    }
}
