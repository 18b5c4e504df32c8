//! The admin server, and `status`. The other tests ask a host about itself through this file.

use serde_json::Value;
use xtask::clicks::{self, clicks};
use xtask::wait::WAIT_LIMIT;

use crate::rig::{Rig, assert_has, read_from_checkout, render_in_chromium, wait_for};

pub(super) struct Response {
    pub(super) status: u16,
    pub(super) body: String,
}

/// Asks a host's admin server, past any proxy in the environment. Any status is a response.
pub(super) fn get(address: &str, path: &str) -> Response {
    let client = reqwest::blocking::Client::builder()
        .timeout(WAIT_LIMIT)
        .no_proxy()
        .build()
        .unwrap();
    let response = client
        .get(format!("http://{address}{path}"))
        .send()
        .unwrap();
    Response {
        status: response.status().as_u16(),
        body: response.text().unwrap(),
    }
}

/// The host's metrics, in Prometheus's text format.
pub(super) fn scrape(address: &str) -> String {
    get(address, "/metrics").body
}

/// The sum of the series called `weirhouse_{name}` whose labels hold `label`, which may be empty.
pub(super) fn metric(metrics: &str, name: &str, label: &str) -> f64 {
    let prefix = format!("weirhouse_{name}{{");
    let mut sum = 0.0;
    for line in metrics.lines() {
        if line.starts_with(&prefix) && line.contains(label) {
            let (_, value) = line.rsplit_once(' ').unwrap();
            sum += value.parse::<f64>().unwrap();
        }
    }
    sum
}

pub(super) fn host_status(address: &str) -> Value {
    serde_json::from_str(&get(address, "/status").body).unwrap()
}

/// One view's part of [`host_status`], or null if the host has no such view.
pub(super) fn view_status(address: &str, name: &str) -> Value {
    let status = host_status(address);
    let streams = status["streams"].as_array().unwrap();
    let mut views = streams
        .iter()
        .flat_map(|stream| stream["views"].as_array().unwrap());
    let view = views.find(|view| view["name"] == name);
    view.cloned().unwrap_or_default()
}

/// Why a view is waiting or held, as the text of its JSON.
pub(super) fn view_trouble(address: &str, name: &str) -> String {
    view_status(address, name)["trouble"].to_string()
}

/// With it, a host also serves the metrics of files and of counters.
const LOOKUP_STEP: &str =
    "[[stream.step]]\nplugin = 'lookup'\nconfig.column = 'user_id'\nfiles.table = 'users.csv'";

#[test]
fn the_counts_add_up_and_the_docs_dashboard_and_alerts_name_real_metrics() {
    let rig = Rig::new(3);
    rig.sql.script(clicks::TABLES).unwrap();
    let config = clicks::config(
        "",
        &format!("{LOOKUP_STEP}\n[admin]\nlisten = '127.0.0.1:0'"),
    );
    rig.folder.write("users.csv", "user_id,plan\n0,free\n");
    rig.folder.write(
        "weirhouse.toml",
        config.replace("name = \"events\"", r#"name = 'a"b\c'"#),
    );
    rig.produce(
        clicks(5)
            .take(1000)
            .map(|click| click.json())
            .chain(["", "{bad", r#"{"payload":"?"}"#].map(String::from)),
    );
    let (_host, address) = rig.start_with_admin();
    let read = || get(&address, "/metrics").body;
    wait_for("the counts", || {
        metric(&read(), "messages_total", "") == 3009.0
            && metric(&read(), "cursor_offset", "") == 3009.0
    });
    let text = read();
    let of_visits = |names: &[&str]| {
        names
            .iter()
            .map(|name| metric(&text, &format!("{name}_total"), "view=\"visits\"") as usize)
            .collect::<Vec<_>>()
    };
    let stored = rig.count("visits");
    assert_eq!(
        of_visits(&[
            "messages",
            "messages_decoded",
            "messages_empty",
            "messages_rejected"
        ]),
        [1003, 1001, 1, 1]
    );
    assert_eq!(
        of_visits(&[
            "rows_in",
            "rows_used",
            "rows_filtered",
            "rows_rejected",
            "rows_out"
        ]),
        [1001, stored, 1000 - stored, 1, stored]
    );
    assert_eq!(metric(&text, "rows_out_total", r#"view="a\"b\\c""#), 1001.0);
    assert!(
        stored < 1000
            && metric(&text, "delay_seconds_count", "") >= 3.0
            && metric(&text, "plugin_seconds_total", "visits") > 0.0
    );
    assert_eq!(
        ["/healthz", "/readyz", "/absent"].map(|path| get(&address, path).status),
        [200, 200, 404]
    );

    assert_metrics_are_documented(&text);
    assert_deploy_files_use_real_metrics(&text);
}

/// `metrics` is what `/metrics` has answered.
fn assert_metrics_are_documented(metrics: &str) {
    let docs = read_from_checkout("docs/monitoring.md");
    for line in metrics.lines() {
        if let Some(from_name) = line.strip_prefix("# TYPE weirhouse_") {
            let (name, _kind) = from_name.split_once(' ').unwrap();
            assert_has(&docs, &[&format!("`{name}`")]);
        }
    }
}

fn assert_deploy_files_use_real_metrics(metrics: &str) {
    let served: Vec<&str> = metrics
        .lines()
        .filter_map(|line| line.split(['{', ' ']).next()?.strip_prefix("weirhouse_"))
        .collect();
    let ends_name = |letter: char| !letter.is_ascii_lowercase() && letter != '_';

    for path in [
        "deploy/alerts.yml",
        "deploy/alerts_test.yml",
        "deploy/grafana.json",
    ] {
        for from_name in read_from_checkout(path).split("weirhouse_").skip(1) {
            let name = from_name.split(ends_name).next().unwrap();
            assert!(served.contains(&name), "{path} uses {name}");
        }
    }
}

#[test]
fn readiness_fails_while_lag_grows_with_no_progress_and_status_says_why() {
    let rig = Rig::numbers(2, &["a", "b"], "");
    rig.edit_config("admin.listen", "admin.stall = '3s'\nadmin.listen");
    let (mut host, address) = rig.start_with_admin();

    // The view `b` loses its table, while messages keep coming.
    rig.query("RENAME TABLE b TO away");
    let mut sent = 0;
    wait_for("readiness to fail", || {
        rig.produce_numbers(sent..sent + 10);
        sent += 10;
        let readiness = get(&address, "/readyz");
        readiness.body.contains("view \"b\" stored nothing")
    });

    // The host is alive but not ready, and `status` says why.
    assert_eq!(get(&address, "/readyz").status, 503);
    assert_eq!(get(&address, "/healthz").status, 200);
    assert!(metric(&scrape(&address), "lag_seconds", "view=\"b\"") > 3.0);
    let status = rig.run(&format!("status --partitions --host {address}"));
    assert_has(
        &status,
        &[
            "member \"weirhouse\" at 127.0.0.1 holds",
            "b is held on",
            "offset 0",
        ],
    );
    assert_eq!(status.matches("\n  member ").count(), 1, "{status}");

    // With no host, `status` still has each view's lag, from Kafka.
    rig.wait_for_rows("a", sent as usize);
    host.terminate().unwrap();
    let status: Value = serde_json::from_str(&rig.run("status --json")).unwrap();
    let view_a = &status["streams"][0]["views"][0];
    let view_b = &status["streams"][0]["views"][1];
    assert_eq!(view_a["lag"], 0);
    assert_eq!(view_b["lag"], sent);
    assert_eq!(view_b["state"], "unknown");
    assert!(view_b["lag_seconds"].as_f64().unwrap() > 3.0);

    // A new host is ready once the table is back.
    let (_host, address) = rig.start_with_admin();
    rig.query("RENAME TABLE away TO b");
    wait_for("readiness", || {
        rig.committed() == sent as i64 && get(&address, "/readyz").status == 200
    });
}

#[test]
fn in_chromium_the_page_shows_hostile_text_as_text() {
    // The page shows recent dead letters, and this markup becomes one.
    let rig = Rig::numbers(2, &["v"], "");
    let markup = "<img src=x onerror=document.title=1><script>";
    rig.produce([format!(r#"{{"n":"{markup}"}}"#), r#"{"n":1}"#.into()]);
    let (_host, address) = rig.start_with_admin();
    wait_for("the letter and two samples", || {
        let stream = &host_status(&address)["streams"][0];
        !stream["dead_letters"][0].is_null() && !stream["history"][2].is_null()
    });

    let page = render_in_chromium(&format!("http://{address}/"));

    assert_has(
        &page,
        &[
            "<title>Weirhouse</title>",
            "&lt;img src=x onerror",
            ">running</b>",
            "<polyline points=\"",
            "<rect ",
        ],
    );
    assert!(!page.contains("<img"), "{page}");
    assert_eq!(page.matches("<script").count(), 1, "{page}");
    assert!(!page.contains("NaN"), "{page}");
}
