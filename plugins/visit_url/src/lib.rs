//! The last of three steps that together do what `visits` does, for the benchmark of chains. `visit_fields`
//! is the first. This one splits the URL, with the same code as `visits`.

#[path = "../../visits/src/url.rs"]
mod url;

use weirhouse_sdk::prelude::*;

#[derive(Input)]
struct Fields<'a> {
    url: &'a str,
}

#[derive(Output)]
#[output(copy(timestamp, user_id, country, ms))]
struct Visit<'a> {
    path: &'a str,
    source: &'a str,
}

#[view]
fn view(fields: Fields, visits: &mut Rows<Visit>) -> Result<(), Reject> {
    let (path, source) = url::path_and_source(fields.url);
    visits.push(Visit { path, source });
    Ok(())
}
