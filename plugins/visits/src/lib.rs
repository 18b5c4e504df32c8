//! Filter and reshape: drops bots, and splits a click's URL into its path and its campaign source.

use std::borrow::Cow;

use weirhouse_sdk::prelude::*;

#[derive(Input)]
struct Click<'a> {
    payload: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Payload<'a> {
    #[serde(borrow)]
    url: Cow<'a, str>,
    #[serde(borrow)]
    country: Cow<'a, str>,
    #[serde(borrow)]
    ua: Cow<'a, str>,
    ms: u32,
}

#[derive(Debug, PartialEq, Output)]
#[output(copy(timestamp, user_id))]
struct Visit<'a> {
    path: &'a str,
    source: &'a str,
    country: &'a str,
    ms: u32,
}

#[view]
fn view(click: Click, visits: &mut Rows<Visit>) -> Result<(), Reject> {
    let Payload { url, country, ua, ms } =
        serde_json::from_str(click.payload).map_err(|error| format!("payload: {error}"))?;
    if !ua.contains("bot") {
        let (address, query) = cut(cut(&url, b'#').0, b'?');
        // The path begins at the first slash after the two that follow the scheme.
        let host_and_path = cut(cut(address, b'/').1, b'/').1;
        let path = &host_and_path[cut(host_and_path, b'/').0.len()..];
        let source = query.split('&').find_map(|pair| pair.strip_prefix("utm_source=")).unwrap_or_default();
        visits.push(Visit { path, source, country: &country, ms });
    }
    Ok(())
}

/// The text before and after the first `mark`.
fn cut(text: &str, mark: u8) -> (&str, &str) {
    text.split_once(char::from(mark)).unwrap_or((text, ""))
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
        assert_eq!(visits.iter().collect::<Vec<_>>(), [Visit { path: "/p/1", source: "mail", country: "DE", ms: 7 }]);
        assert!(view(Click { payload: "{" }, &mut visits).unwrap_err().0.starts_with("payload: EOF"));
    }
}
