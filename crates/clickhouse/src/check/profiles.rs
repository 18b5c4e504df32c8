//! Checks that the pinned settings take effect: behind a URL, and on the shards of a cluster.

use super::catalog::{Cluster, NamedValue, Place, read_values};
use super::{Finding, Hazard};
use crate::pinned::{Pinned, hazard_on_shard};
use crate::sql::text_list;
use crate::{Endpoint, Error};

/// Sends the pinned settings as an insert does, and returns those for which a server then has another value.
async fn overridden(
    endpoint: &Endpoint,
    place: &Place,
    pinned: &Pinned,
) -> Result<Vec<NamedValue>, Error> {
    let select = format!(
        "SELECT name, value FROM system.settings WHERE name IN ({})",
        text_list(pinned.keys())
    );
    let mut rows = read_values(endpoint, place, &select, pinned).await?;
    rows.retain(|row| pinned.get(row.name.as_str()) != Some(&row.value));
    Ok(rows)
}

pub(super) async fn check_profile(endpoint: &Endpoint) -> Result<Option<Finding>, Error> {
    let pinned = endpoint.pinned_settings().await?;
    let text = match overridden(endpoint, &Place::Url, &pinned).await {
        Ok(rows) if rows.is_empty() => return Ok(None),
        Ok(rows) => format!(
            "the setting {} does not reach ClickHouse at {}; if a proxy is there, it must pass all of a URL's parameters on",
            rows[0].name,
            endpoint.name()
        ),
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
pub(super) async fn check_shard_profiles(
    endpoint: &Endpoint,
    cluster: &Cluster,
) -> Result<Vec<Finding>, Error> {
    let pinned = endpoint.pinned_settings().await?;
    let mut findings = Vec::new();
    for NamedValue {
        member,
        name,
        value,
    } in overridden(endpoint, &Place::Cluster(cluster.name.clone()), &pinned).await?
    {
        let mut replicas = cluster.shards.values().flat_map(|shard| &shard.replicas);
        if let Some(hazard) = hazard_on_shard(&name)
            && let Some(replica) = replicas.find(|replica| replica.member == member)
        {
            findings.push(hazard.because(format!(
                "the profile on the shard {} sets {name} = {value}, and an insert through {} cannot override it; set it to {} there, and restart that server",
                replica.address,
                endpoint.name(),
                pinned[name.as_str()]
            )));
        }
    }
    Ok(findings)
}
