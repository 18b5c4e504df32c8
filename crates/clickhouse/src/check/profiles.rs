//! Checks that an insert's settings take effect: behind a URL, and on the shards of a cluster.

use std::collections::BTreeSet;

use super::finding::{Finding, Hazard};
use crate::catalog::{Cluster, Scope, ServerNumber, ValueRow, read_value_rows};
use crate::endpoint::Endpoint;
use crate::error::Error;
use crate::insert_settings::{QuerySettings, prevents_duplicates, prevents_loss};
use crate::sql::text_list;

/// Finds a proxy that drops a setting, or a profile that forbids one.
pub(super) async fn check_url_profile(endpoint: &Endpoint) -> Result<Option<Finding>, Error> {
    let sent = endpoint.insert_settings().await?;
    let effective = match read_effective_settings(endpoint, &Scope::Url, &sent).await {
        Ok(effective) => effective,
        Err(error) if error.is_forbidden() => {
            let text = format!(
                "{error}; every insert needs that setting, so take the constraint off this \
                 user's profile"
            );
            return Ok(Some(Finding::new(Hazard::Unusable, text)));
        }
        Err(error) => return Err(error),
    };

    for setting in effective {
        if sent.get(setting.name.as_str()) != Some(&setting.value) {
            let text = format!(
                "the setting {} does not reach ClickHouse at {}; if a proxy is there, it must \
                 pass all of a URL's parameters on",
                setting.name,
                endpoint.url()
            );
            return Ok(Some(Finding::new(Hazard::Unusable, text)));
        }
    }
    Ok(None)
}

/// Finds the shards whose profile overrides a setting.
///
/// A server passes a setting on to the shards only if it differs from its own profile. Otherwise
/// the shard's profile counts, as it was when the connection between the two was opened.
///
/// `required_servers` are those that will count as checked, so each of them must answer.
pub(super) async fn check_shard_profiles(
    endpoint: &Endpoint,
    cluster: &Cluster,
    required_servers: &BTreeSet<ServerNumber>,
) -> Result<Vec<Finding>, Error> {
    let sent = endpoint.insert_settings().await?;
    let effective = read_effective_settings(endpoint, &cluster.scope(), &sent).await?;

    let mut findings = Vec::new();
    for replica in cluster.replicas() {
        let on_replica: Vec<&ValueRow> = effective
            .iter()
            .filter(|setting| setting.server == replica.server)
            .collect();
        if on_replica.is_empty() && required_servers.contains(&replica.server) {
            return Err(Error::stopped_answering(&replica.address));
        }

        for ValueRow { name, value, .. } in on_replica {
            if let Some(sent_value) = sent.get(name.as_str())
                && sent_value != value
                && let Some(hazard) = hazard_of_override_on_shard(name)
            {
                let text = format!(
                    "the profile on the shard {} sets {name} = {value}, and an insert through {} \
                     cannot override it; set it to {sent_value} there, and restart that server",
                    replica.address,
                    endpoint.url()
                );
                findings.push(Finding::new(hazard, text));
            }
        }
    }
    Ok(findings)
}

/// Sends settings as an insert does, and returns the values that each server then has for them.
async fn read_effective_settings(
    endpoint: &Endpoint,
    scope: &Scope,
    sent: &QuerySettings,
) -> Result<Vec<ValueRow>, Error> {
    let names = text_list(sent.keys());
    let select_body = format!("name, value FROM system.settings WHERE name IN ({names})");
    read_value_rows(endpoint, scope, &select_body, sent).await
}

fn hazard_of_override_on_shard(setting: &str) -> Option<Hazard> {
    if setting == "skip_unavailable_shards" || setting.contains("distributed") {
        // On a shard, only a second Distributed table would read these.
        None
    } else if prevents_loss(setting) {
        Some(Hazard::Unusable)
    } else if prevents_duplicates(setting) {
        Some(Hazard::Repeats)
    } else {
        None
    }
}
