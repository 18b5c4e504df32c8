//! The admin page's files, which are built into the binary. `page.js` is where its script begins.

use axum::Router;
use axum::http::StatusCode;
use axum::routing::get;

use super::reply;

const HTML: &str = "text/html; charset=utf-8";
const JAVASCRIPT: &str = "text/javascript; charset=utf-8";

/// Each with its route.
const SCRIPTS: [(&str, &str); 9] = [
    ("/page.js", include_str!("page.js")),
    ("/details.js", include_str!("details.js")),
    ("/dom.js", include_str!("dom.js")),
    ("/format.js", include_str!("format.js")),
    ("/header.js", include_str!("header.js")),
    ("/health.js", include_str!("health.js")),
    ("/line.js", include_str!("line.js")),
    ("/overview.js", include_str!("overview.js")),
    ("/plots.js", include_str!("plots.js")),
];

pub(super) fn routes<State: Clone + Send + Sync + 'static>() -> Router<State> {
    let page = async || reply(StatusCode::OK, HTML, include_str!("page.html"));
    let mut routes = Router::new().route("/", get(page));
    for (route, text) in SCRIPTS {
        let script = move || async move { reply(StatusCode::OK, JAVASCRIPT, text) };
        routes = routes.route(route, get(script));
    }
    routes
}
