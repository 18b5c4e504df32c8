//! The admin server, and `status`.

use std::process::Command;

use serde_json::Value;
use xtask::clicks::{self, clicks};
use xtask::process::PATIENCE;

use crate::rig::*;

pub fn get(address: &str, path: &str) -> (u16, String) {
    let request = ureq::get(format!("http://{address}{path}"))
        .config()
        .http_status_as_error(false)
        .timeout_global(Some(PATIENCE))
        .proxy(None);
    let mut response = request.build().call().unwrap();
    (
        response.status().as_u16(),
        response.body_mut().read_to_string().unwrap(),
    )
}

/// The sum of the series with this name whose labels hold `label`.
pub fn metric(text: &str, name: &str, label: &str) -> f64 {
    let own = text
        .lines()
        .filter(|line| line.starts_with(&format!("weirhouse_{name}{{")) && line.contains(label));
    own.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

#[test]
fn the_counts_add_up_and_the_docs_dashboard_and_alerts_name_real_metrics() {
    let rig = Rig::new(3);
    rig.sql.script(clicks::TABLES).unwrap();
    let config = clicks::config("", "[admin]\nlisten = '127.0.0.1:0'");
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
    let read = || get(&address, "/metrics").1;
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
        ["/healthz", "/readyz", "/absent"].map(|path| get(&address, path).0),
        [200, 200, 404]
    );

    let file = |path: &str| std::fs::read_to_string(xtask::tools::root().join(path)).unwrap();
    let names = text
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE weirhouse_")?.split(' ').next());
    names.for_each(|name| assert_has(&file("docs/operations.md"), &[&format!("`{name}`")]));
    for used in (file("deploy/alerts.yml") + &file("deploy/grafana.json"))
        .split("weirhouse_")
        .skip(1)
    {
        let name = used
            .split(|char: char| !char.is_ascii_lowercase() && char != '_')
            .next()
            .unwrap();
        assert!(
            text.lines()
                .any(|line| line.split(['{', ' ']).next() == Some(&format!("weirhouse_{name}"))),
            "{name}"
        );
    }
}

#[test]
fn readiness_fails_while_lag_grows_with_no_progress_and_status_says_why() {
    let rig = Rig::numbers(2, &["a", "b"], "");
    rig.edit_config("admin.listen", "admin.stall = '3s'\nadmin.listen");
    let (mut host, address) = rig.start_with_admin();
    rig.query("RENAME TABLE b TO away");
    let mut sent = 0;
    wait_for("readiness to fail", || {
        rig.produce_numbers(sent..sent + 10);
        sent += 10;
        get(&address, "/readyz")
            .1
            .contains("view \"b\" stored nothing")
    });
    assert_eq!(
        ["/readyz", "/healthz"].map(|path| get(&address, path).0),
        [503, 200]
    );
    assert!(metric(&get(&address, "/metrics").1, "lag_seconds", "view=\"b\"") > 3.0);
    let status = rig.run(&format!("status --partitions --host {address}"), true);
    assert_has(
        &status,
        &[
            "member \"weirhouse\" at 127.0.0.1 holds",
            "b is held on",
            "offset 0",
        ],
    );
    assert_eq!(status.matches("\n  member ").count(), 1, "{status}");

    rig.wait_for_rows("a", sent as usize);
    host.terminate().unwrap();
    let status: Value = serde_json::from_str(&rig.run("status --json", true)).unwrap();
    let views = &status["streams"][0]["views"];
    assert_eq!(
        (&views[0]["lag"], &views[1]["lag"], &views[1]["state"]),
        (&0.into(), &sent.into(), &"unknown".into())
    );
    assert!(views[1]["lag_seconds"].as_f64().unwrap() > 3.0);

    let (_host, address) = rig.start_with_admin();
    rig.query("RENAME TABLE away TO b");
    wait_for("readiness", || {
        rig.committed() == sent as i64 && get(&address, "/readyz").0 == 200
    });
}

#[test]
fn in_chromium_the_page_shows_hostile_text_as_text() {
    let (rig, hostile) = (
        Rig::numbers(2, &["v"], ""),
        "<img src=x onerror=document.title=1><script>",
    );
    rig.produce([format!(r#"{{"n":"{hostile}"}}"#), r#"{"n":1}"#.into()]);
    let (_host, address) = rig.start_with_admin();
    wait_for("the letter and two samples", || {
        let status: Value = serde_json::from_str(&get(&address, "/status").1).unwrap();
        !status["streams"][0]["dead_letters"][0].is_null()
            && !status["streams"][0]["history"][2].is_null()
    });
    let flags = "--headless --no-sandbox --no-proxy-server --disable-gpu --disable-background-networking --virtual-time-budget=1500 --dump-dom";
    let mut chromium = Command::new("chromium");
    chromium.args(flags.split(' ')).arg(format!(
        "--user-data-dir={}",
        rig.folder.0.path().join("profile").display()
    ));
    let page = String::from_utf8(
        chromium
            .arg(format!("http://{address}/"))
            .output()
            .unwrap()
            .stdout,
    )
    .unwrap();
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
    assert!(
        !page.contains("<img") && page.matches("<script").count() == 1 && !page.contains("NaN"),
        "{page}"
    );
}
