//! Filter and reshape: drops bots, and splits a click's URL into its path and its campaign source.

use memchr::memmem::Finder;
use weirhouse_sdk::prelude::*;

#[derive(Input)]
pub struct Click<'a> {
    payload: &'a str,
}

#[derive(Debug, PartialEq, Output)]
#[output(copy(timestamp, user_id))]
pub struct Visit<'a> {
    path: &'a str,
    source: &'a str,
    country: &'a str,
    ms: u32,
}

// `memchr` searches with SIMD. In the sandbox, a loop over single bytes also pays for the CPU limit's check.
thread_local!(static BOT: Finder<'static> = Finder::new("bot"));

#[view]
pub fn view(click: Click, visits: &mut Rows<Visit>) -> Result<(), Reject> {
    let [url, country, ua, ms] = json::pick(click.payload, ["url", "country", "ua", "ms"])
        .map_err(|error| format!("payload: {error}"))?;
    if BOT.with(|bot| ua.text().map(|ua| bot.find(ua.as_bytes()).is_none()))? {
        let (url, country, ms) = (url.text()?, country.text()?, ms.parse()?);
        let (address, query) = cut(cut(&url, b'#').0, b'?');
        // The path begins at the first slash after the two that follow the scheme.
        let host_and_path = cut(cut(address, b'/').1, b'/').1;
        let path = &host_and_path[cut(host_and_path, b'/').0.len()..];
        let source = parameter(query, "utm_source=");
        visits.push(Visit {
            path,
            source,
            country: &country,
            ms,
        });
    }
    Ok(())
}

fn parameter<'a>(mut query: &'a str, name: &str) -> &'a str {
    while !query.is_empty() && !query.starts_with(name) {
        query = cut(query, b'&').1;
    }
    cut(query.get(name.len()..).unwrap_or_default(), b'&').0
}

/// The text before and after the first `mark`.
fn cut(text: &str, mark: u8) -> (&str, &str) {
    memchr::memchr(mark, text.as_bytes()).map_or((text, ""), |at| (&text[..at], &text[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn people_are_kept_and_bots_are_not() {
        let mut visits = Rows::new();
        for ua in ["Safari", "Googlebot/2.1"] {
            let payload = format!(
                r#"{{"url":"https://shop.example/p/1?a=b&utm_source=mail#top","country":"DE","ua":"{ua}","ms":7}}"#
            );
            view(Click { payload: &payload }, &mut visits).unwrap();
        }
        assert_eq!(
            visits.iter().collect::<Vec<_>>(),
            [Visit {
                path: "/p/1",
                source: "mail",
                country: "DE",
                ms: 7
            }]
        );
        assert!(
            view(Click { payload: "{" }, &mut visits)
                .unwrap_err()
                .0
                .starts_with("payload: it is not")
        );
    }
}
