//! The first of three steps that together do what `visits` does, for the benchmark of chains. It takes a
//! click's payload apart. The stock `select` then drops the bots, and `visit_url` splits the URL.

use weirhouse_sdk::prelude::*;

#[derive(Input)]
struct Click<'a> {
    /// A JSON object.
    payload: &'a str,
}

#[derive(Output)]
#[output(copy(timestamp, user_id))]
struct Fields<'a> {
    url: &'a str,
    country: &'a str,
    ua: &'a str,
    ms: u32,
}

#[view]
fn view(click: Click, rows: &mut Rows<Fields>) -> Result<(), Reject> {
    let [url, country, user_agent, ms] = json::pick(click.payload, ["url", "country", "ua", "ms"])
        .map_err(|error| format!("payload: {error}"))?;
    rows.push(Fields {
        url: &url.text()?,
        country: &country.text()?,
        ua: &user_agent.text()?,
        ms: ms.parse()?,
    });
    Ok(())
}
