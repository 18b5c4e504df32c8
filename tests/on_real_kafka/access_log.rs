//! `examples/access-log`, on a log and a city database that are made here.

use serde_json::json;
use xtask::mmdb;

use crate::rig::{Rig, assert_has, expect_success, read_from_checkout};

const LINES: usize = 6000;

/// Each with the country that the database gives it.
const ADDRESSES: [(&str, &str); 3] = [
    ("192.0.2.7", "NO"),
    ("2001:db8::5", "JP"),
    ("203.0.113.9", ""),
];
/// Each with the plan that the table `customers` gives it.
const USERS: [(&str, &str); 4] = [("ada", "team"), ("bo", "free"), ("-", ""), ("nobody", "")];
/// Each with its browser, which a bot has none of.
const AGENTS: [(&str, Option<&str>); 5] = [
    (
        "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Gecko/20100101 Firefox/133.0",
        Some("Firefox"),
    ),
    (
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:128.0) Gecko/20100101 Firefox/128.0",
        Some("Firefox"),
    ),
    (
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
        Some("Chrome"),
    ),
    (
        "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.1 Safari/605.1.15",
        Some("Safari"),
    ),
    ("Mozilla/5.0 (compatible; Googlebot/2.1)", None),
];

fn city_database() -> Vec<u8> {
    let record = |country, city| json!({ "country": { "iso_code": country }, "city": { "names": { "en": city } } });
    mmdb::build(&[
        ("192.0.2.0/24", record("NO", "Oslo")),
        ("2001:db8::/32", record("JP", "Kyoto")),
    ])
}

/// One line of the log. There are ten a second, from noon UTC.
fn line(index: usize) -> String {
    let (address, _) = ADDRESSES[index % ADDRESSES.len()];
    let (user, _) = USERS[index % USERS.len()];
    let (agent, _) = AGENTS[index % AGENTS.len()];
    let time = format!(
        "05/Jan/2026:13:{:02}:{:02} +0100",
        index / 600,
        index / 10 % 60
    );
    let bytes = if index == 0 {
        "-".to_owned()
    } else {
        index.to_string()
    };
    format!(
        r#"{address} - {user} [{time}] "GET /p/{index}?utm_source=mail HTTP/1.1" 200 {bytes} "-" "{agent}""#
    )
}

/// What a line should add to `traffic`, as a row of `expected`. A bot's adds nothing.
fn expected_row(index: usize) -> Option<String> {
    let (_, country) = ADDRESSES[index % ADDRESSES.len()];
    let (_, plan) = USERS[index % USERS.len()];
    let (_, browser) = AGENTS[index % AGENTS.len()];
    let minute = index / 600;
    Some(format!(
        "('2026-01-05 12:{minute:02}:00', '{country}', '{plan}', '{}', {index})",
        browser?
    ))
}

#[test]
fn raw_lines_are_parsed_enriched_redacted_and_rolled_up_with_no_code() {
    let rig = Rig::new(3);
    let config = read_from_checkout("examples/access-log/weirhouse.toml");
    rig.folder
        .write_config(&format!("{config}\n[admin]\nlisten = 'off'"));
    rig.folder.write("city.mmdb", city_database());
    rig.sql
        .script(&read_from_checkout("examples/access-log/customers.sql"))
        .unwrap();
    rig.query("INSERT INTO customers VALUES ('ada', 'free'), ('bo', 'free')");
    rig.query("INSERT INTO customers VALUES ('ada', 'team')");
    rig.produce((0..LINES).map(line).chain(["connection reset".to_owned()]));

    for arguments in ["ddl --apply", "check", "run --until-caught-up"] {
        expect_success(
            rig.command(arguments)
                .env("REDACT_KEY", "only for this test"),
        );
    }

    let requests = "SELECT count(), uniqExact(path), uniqExact(ip), min(length(ip)), countIf(is_bot), \
        groupUniqArray((method, utm_source, status)) FROM requests";
    assert_eq!(
        rig.query(requests),
        "6000\t6000\t3\t64\t1200\t[('GET','mail',200)]"
    );
    let stored_columns = rig.query(
        "SELECT name FROM system.columns WHERE database = currentDatabase() AND table = 'requests'",
    );
    assert!(!stored_columns.contains("user"), "{stored_columns}");
    assert!(!stored_columns.contains("city"), "{stored_columns}");

    rig.create_table(
        "expected",
        "time DateTime('UTC'), country String, plan String, browser String, bytes UInt64",
    );
    let rows: Vec<String> = (0..LINES).filter_map(expected_row).collect();
    rig.query(&format!("INSERT INTO expected VALUES {}", rows.join(",")));
    let key = "toUnixTimestamp(time), country, plan, browser";
    assert_eq!(
        rig.query(&format!(
            "SELECT {key}, count, sum_bytes FROM traffic FINAL ORDER BY ALL"
        )),
        rig.query(&format!(
            "SELECT {key}, count(), sum(bytes) FROM expected GROUP BY ALL ORDER BY ALL"
        )),
    );

    let letters = rig.query("SELECT value, reason FROM weirhouse_dead_letters");
    assert_has(
        &letters,
        &["connection reset\tstep \"regex\": it does not match"],
    );
    assert_eq!(rig.count_dead_letters(), 1);
}
