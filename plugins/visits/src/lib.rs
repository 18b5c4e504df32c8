//! An example of filtering and reshaping: drops bots, and splits a click's URL into its path and its
//! campaign source.
//!
//! It searches with `memchr`, which uses SIMD. In the sandbox, a loop over single bytes also pays for
//! the CPU limit's check at each step.

mod url;

use memchr::memmem::Finder;
use weirhouse_sdk::prelude::*;

#[derive(Input)]
pub(crate) struct Click<'a> {
    /// A JSON object.
    payload: &'a str,
}

#[derive(Debug, PartialEq, Output)]
#[output(copy(timestamp, user_id))]
pub(crate) struct Visit<'a> {
    path: &'a str,
    source: &'a str,
    country: &'a str,
    ms: u32,
}

thread_local! {
    /// Preparing a search costs more than running it, so it is done once.
    static BOT_FINDER: Finder<'static> = Finder::new("bot");
}

#[view]
pub(crate) fn view(click: Click, visits: &mut Rows<Visit>) -> Result<(), Reject> {
    let [url, country, user_agent, ms] = json::pick(click.payload, ["url", "country", "ua", "ms"])
        .map_err(|error| format!("payload: {error}"))?;
    if is_bot(&user_agent.text()?) {
        return Ok(());
    }

    let url = url.text()?;
    let country = country.text()?;
    let ms = ms.parse()?;

    let (path, source) = url::path_and_source(&url);
    visits.push(Visit {
        path,
        source,
        country: &country,
        ms,
    });
    Ok(())
}

#[inline]
fn is_bot(user_agent: &str) -> bool {
    BOT_FINDER.with(|finder| finder.find(user_agent.as_bytes()).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_are_kept_and_bots_are_not() {
        let url = "https://shop.example/p/1?a=b&utm_source=mail#top";
        let mut visits = Rows::new();

        for user_agent in ["Safari", "Googlebot/2.1"] {
            let payload = format!(r#"{{"url":"{url}","country":"DE","ua":"{user_agent}","ms":7}}"#);
            view(Click { payload: &payload }, &mut visits).unwrap();
        }

        let expected = Visit {
            path: "/p/1",
            source: "mail",
            country: "DE",
            ms: 7,
        };
        assert_eq!(Vec::from_iter(visits.iter()), [expected]);
    }

    #[test]
    fn a_payload_that_is_not_json_is_rejected() {
        let mut visits = Rows::new();

        let Reject(reason) = view(Click { payload: "{" }, &mut visits).unwrap_err();

        assert!(reason.starts_with("payload: it is not"), "{reason}");
    }
}
