//! The admin page in a browser, drawn from a made-up `/status`. No host runs.

use serde_json::{Value, json};
use xtask::http::{Request, Server, response};

use crate::rig::{assert_has, read_from_checkout, render_in_chromium};

const PAGE_FOLDER: &str = "crates/weirhouse/src/admin/page";
const GREEN_HEADER: &str = r#"<b id="verdict" class="good">"#;

fn view(name: &str, state: &str, lag: i64) -> Value {
    json!({
        "name": name,
        "tables": [format!("db.{name}")],
        "state": state,
        "lag": lag,
        "cursors": [{ "topic": "topic", "partition": 0, "lag": lag }],
        "counts": { "rows_in": 0, "rows_out": 0, "rows_rejected": 0, "messages_rejected": 0 },
    })
}

fn stream(name: &str, views: &[Value]) -> Value {
    json!({
        "name": name,
        "group": "group",
        "commits": 0,
        "views": views,
        "errors": [],
        "dead_letters": [],
        "unknown_keys": [],
        "history": [],
    })
}

/// A stream with a view that is up to date, and then one in this state.
fn stream_in_state(name: &str, state: &str, lag: i64) -> Value {
    stream(name, &[view("a", "running", 0), view("b", state, lag)])
}

/// The status of a host that is ready.
fn host(streams: &[Value]) -> Value {
    json!({
        "version": "0.0.0",
        "now": 0,
        "workers": 1,
        "resident_bytes": 0,
        "not_ready": [],
        "streams": streams,
    })
}

/// A browser runs a module only if it comes with the right content type.
fn page_file(name: &str, content_type: &str) -> Vec<u8> {
    let body = read_from_checkout(&format!("{PAGE_FOLDER}/{name}"));
    let length = body.len();
    let text = format!(
        "HTTP/1.1 200 OK\r\n\
         Content-Type: {content_type}; charset=utf-8\r\n\
         Content-Length: {length}\r\n\
         Connection: close\r\n\
         \r\n\
         {body}"
    );
    text.into_bytes()
}

/// Serves the page's files, and gives `status_response` for `/status`.
fn serve(status_response: Vec<u8>) -> Server {
    let answer = move |request: Request| {
        let name = request.target().trim_start_matches('/');
        if name.is_empty() {
            page_file("page.html", "text/html")
        } else if name.starts_with("status?") {
            status_response.clone()
        } else if name.ends_with(".js") {
            page_file(name, "text/javascript")
        } else {
            response(404, "")
        }
    };
    Server::start(answer).unwrap()
}

/// The page's HTML. `fragment` ends its address, and is empty or such as `#orders`.
fn render(status: &Value, fragment: &str) -> String {
    let server = serve(response(200, &status.to_string()));
    render_in_chromium(&format!("{}/{fragment}", server.url()))
}

/// The name on each line of the overview, from the top.
fn stream_names(page: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for from_name in page.split(r#"<b class="name cut" title=""#).skip(1) {
        let (name, _) = from_name.split_once('"').unwrap();
        names.push(name);
    }
    names
}

#[test]
fn in_chromium_streams_are_listed_worst_first_and_then_by_lag() {
    let mut at_risk = stream_in_state("at-risk", "running", 3);
    at_risk["views"][1]["cursors"][0]["retention"] = json!("half of the retention is used up");
    let mut status = host(&[
        stream_in_state("idle", "running", 0),
        stream_in_state("busy", "running", 900),
        stream_in_state("catching-up", "catching_up", 5),
        stream_in_state("paused", "paused", 4),
        at_risk,
        stream_in_state("silent", "running", 0),
        stream_in_state("waiting", "waiting", 2),
        stream_in_state("held", "held", 1),
    ]);
    status["not_ready"] = json!([r#"stream "silent": it has said nothing for 70 s"#]);

    let page = render(&status, "");

    let worst_first = [
        "held",
        "waiting",
        "silent",
        "at-risk",
        "paused",
        "catching-up",
        "busy",
        "idle",
    ];
    assert_eq!(stream_names(&page), worst_first);
    assert_has(&page, &["1 held, 1 running", "half of the retention"]);
}

#[test]
fn in_chromium_200_streams_are_200_lines_and_only_the_linked_one_has_details() {
    let streams: Vec<Value> = (0..200)
        .map(|index| stream_in_state(&format!("s{index}"), "running", 0))
        .collect();

    let page = render(&host(&streams), "#s150");

    assert_eq!(stream_names(&page).len(), 200);
    assert_eq!(page.matches(r#"<table class="views">"#).count(), 1);
    assert_has(&page, &[r##"<a href="#s150""##, GREEN_HEADER]);
    assert!(!page.contains("NaN"), "{page}");
}

#[test]
fn in_chromium_an_only_stream_is_open_and_names_the_tables_of_each_view() {
    let mut routed = view("routed", "running", 0);
    routed["tables"] = json!(["shop.{table}", "shop.other"]);
    let status = host(&[stream("s", &[view("events", "running", 0), routed])]);

    let page = render(&status, "");

    assert_has(&page, &[">db.events<", ">shop.{table}, shop.other<"]);
}

#[test]
fn in_chromium_the_header_of_a_ready_host_is_not_green_while_a_view_is_held_or_waiting() {
    let held = host(&[
        stream_in_state("s", "held", 0),
        stream_in_state("t", "held", 0),
    ]);
    let waiting = host(&[stream_in_state("s", "waiting", 0)]);

    let held_page = render(&held, "");
    let waiting_page = render(&waiting, "");

    assert_has(&held_page, &[r#"id="verdict" class="bad">2 views held<"#]);
    assert_has(
        &waiting_page,
        &[r#"id="verdict" class="warn">1 view waiting<"#],
    );
}

#[test]
fn in_chromium_the_header_says_why_a_reload_was_refused() {
    let mut status = host(&[stream_in_state("s", "running", 0)]);
    status["reload_refused"] = json!({ "at": 0, "reason": "a key is misspelt" });

    let page = render(&status, "");

    assert_has(
        &page,
        &[r#"class="bad">reload refused<"#, "a key is misspelt"],
    );
}

#[test]
fn in_chromium_the_page_is_greyed_out_while_the_host_does_not_answer() {
    let server = serve(response(503, ""));

    let page = render_in_chromium(&server.url());

    assert_has(
        &page,
        &[
            r#"class="bad">no answer from the host<"#,
            r#"<main class="stale">"#,
        ],
    );
}
