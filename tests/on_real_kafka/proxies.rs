//! Proxies that answer in ClickHouse's place.

use std::sync::atomic::{AtomicUsize, Ordering};

use xtask::http::{Request, Server, response};
use xtask::proxy::pass;

use crate::rig::*;

#[test]
fn an_insert_counts_only_if_clickhouse_itself_acknowledges_it() {
    let mut rig = Rig::numbers(1, &["v"], "");
    let attempts = AtomicUsize::new(0);
    rig.proxy(
        move |insert| match attempts.fetch_add(1, Ordering::Relaxed) {
            0 => response(200, "<html>Down for maintenance</html>"),
            1 => response(200, ""),
            2 => response(503, "Request 403 could not be served"),
            _ => insert.pass(),
        },
    );
    rig.produce_numbers(0..100);
    let log = rig.catch_up();
    rig.assert_numbers("v", 100);
    assert!(!log.contains("is held"), "{log}");
}

#[test]
fn at_the_start_a_proxys_status_decides_between_waiting_and_ending() {
    let mut rig = Rig::numbers(1, &["v"], "");
    rig.produce_numbers(0..10);
    for (status, page) in [
        (503, "<html>Error Code: 403 Forbidden</html>"),
        (200, ""),
        (200, "维护中，请稍后再试"),
    ] {
        let door = Server::start(move |_| response(status, page)).unwrap();
        rig.url = door.url();
        let mut host = rig.start();
        wait_for_log(&mut host, "cannot start yet");
        assert_has(&host.log(), &[&format!("answered {status}"), &door.url()]);
    }
    let door = Server::start(|_| response(403, "try again: 503")).unwrap();
    rig.url = door.url();
    assert_has(&rig.catch_up_or_fail(false), &["answered 403 Forbidden"]);
}

#[test]
fn a_proxy_that_drops_the_settings_is_refused() {
    let mut rig = Rig::numbers(1, &["v"], "");
    let upstream = rig.sql.url.clone();
    let door = Server::start(move |request| {
        let (path, parameters) = request.target().split_once('?').unwrap();
        let allowed = ["query=", "database=", "default_format="];
        let kept = parameters
            .split('&')
            .filter(|pair| allowed.iter().any(|name| pair.starts_with(name)));
        let target = format!("{path}?{}", Vec::from_iter(kept).join("&"));
        let head = request.head.replacen(request.target(), &target, 1);
        pass(&Request { head, ..request }, &upstream)
    })
    .unwrap();
    rig.url = door.url();
    assert_has(
        &rig.run("check", false),
        &["does not reach ClickHouse", "parameters"],
    );
}
