//! Checks that the pinned settings take effect: behind a URL, and on the shards of a cluster.

use std::collections::BTreeSet;

use super::catalog::{Cluster, NamedValue, Place, read_values};
use super::{Finding, Hazard, stopped_answering};
use crate::pinned::{Pinned, hazard_on_shard};
use crate::sql::text_list;
use crate::{Endpoint, Error};

/// Sends the pinned settings as an insert does, and returns the values that each server then has.
async fn read_effective(
    endpoint: &Endpoint,
    place: &Place,
    pinned: &Pinned,
) -> Result<Vec<NamedValue>, Error> {
    let select = format!(
        "SELECT name, value FROM system.settings WHERE name IN ({})",
        text_list(pinned.keys())
    );
    read_values(endpoint, place, &select, pinned).await
}

fn is_overridden(setting: &NamedValue, pinned: &Pinned) -> bool {
    pinned.get(setting.name.as_str()) != Some(&setting.value)
}

pub(super) async fn check_profile(endpoint: &Endpoint) -> Result<Option<Finding>, Error> {
    let pinned = endpoint.pinned_settings().await?;
    let text = match read_effective(endpoint, &Place::Url, &pinned).await {
        Ok(settings) => {
            let Some(setting) = settings
                .iter()
                .find(|setting| is_overridden(setting, &pinned))
            else {
                return Ok(None);
            };
            format!(
                "the setting {} does not reach ClickHouse at {}; if a proxy is there, it must pass all of a URL's parameters on",
                setting.name,
                endpoint.name()
            )
        }
        Err(error) if error.is_forbidden() => {
            format!(
                "{error}; every insert needs that setting, so take the constraint off this user's profile"
            )
        }
        Err(error) => return Err(error),
    };
    Ok(Some(Hazard::Unusable.because(text)))
}

/// A server passes a setting on to the shards only if it differs from its own profile. Otherwise theirs counts, as
/// it was when the connection between the two was opened.
///
/// `members` are the servers that will count as checked, so each must answer.
pub(super) async fn check_shard_profiles(
    endpoint: &Endpoint,
    cluster: &Cluster,
    members: &BTreeSet<u32>,
) -> Result<Vec<Finding>, Error> {
    let pinned = endpoint.pinned_settings().await?;
    let settings = read_effective(endpoint, &Place::Cluster(cluster.name.clone()), &pinned).await?;
    let mut findings = Vec::new();
    for replica in cluster.shards.values().flat_map(|shard| &shard.replicas) {
        let of_replica: Vec<&NamedValue> = settings
            .iter()
            .filter(|setting| setting.member == replica.member)
            .collect();
        if of_replica.is_empty() && members.contains(&replica.member) {
            return Err(stopped_answering(&replica.address));
        }
        for setting in of_replica {
            let NamedValue { name, value, .. } = setting;
            if is_overridden(setting, &pinned)
                && let Some(hazard) = hazard_on_shard(name)
            {
                findings.push(hazard.because(format!(
                    "the profile on the shard {} sets {name} = {value}, and an insert through {} cannot override it; set it to {} there, and restart that server",
                    replica.address,
                    endpoint.name(),
                    pinned[name.as_str()]
                )));
            }
        }
    }
    Ok(findings)
}
