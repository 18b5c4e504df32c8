//! Proxies that answer in ClickHouse's place.

use std::sync::atomic::{AtomicUsize, Ordering};

use xtask::http::{Request, Server, response};
use xtask::proxy::pass;

use crate::rig::{Rig, assert_has, wait_for_log};

#[test]
fn an_insert_counts_only_if_clickhouse_itself_acknowledges_it() {
    let mut rig = Rig::numbers(1, &["v"], "");
    let attempts = AtomicUsize::new(0);
    rig.proxy(move |insert| {
        let attempt = attempts.fetch_add(1, Ordering::Relaxed);
        match attempt {
            0 => response(200, "<html>Down for maintenance</html>"),
            1 => response(200, ""),
            2 => response(503, "Request 403 could not be served"),
            _ => insert.pass(),
        }
    });
    rig.produce_numbers(0..100);

    let log = rig.catch_up();

    rig.assert_numbers("v", 100);
    assert!(!log.contains("is held"), "{log}");
}

/// Points the rig's hosts at a server that gives this one response to everything.
fn answer_always(rig: &mut Rig, status: u16, page: &'static str) -> Server {
    let proxy = Server::start(move |_| response(status, page)).unwrap();
    rig.url = proxy.url();
    proxy
}

#[track_caller]
fn assert_host_waits_on(rig: &mut Rig, status: u16, page: &'static str) {
    let proxy = answer_always(rig, status, page);
    let mut host = rig.start();
    wait_for_log(&mut host, "cannot start yet");
    assert_has(&host.log(), &[&format!("answered {status}"), &proxy.url()]);
}

#[test]
fn at_the_start_a_proxys_status_decides_between_waiting_and_ending() {
    let mut rig = Rig::numbers(1, &["v"], "");
    rig.produce_numbers(0..10);

    // A number in the page counts for nothing.
    assert_host_waits_on(&mut rig, 503, "<html>Error Code: 403 Forbidden</html>");
    assert_host_waits_on(&mut rig, 200, "");
    assert_host_waits_on(&mut rig, 200, "维护中，请稍后再试");

    let _proxy = answer_always(&mut rig, 403, "try again: 503");
    assert_has(&rig.fail_to_catch_up(), &["answered 403 Forbidden"]);
}

/// The request without any of ClickHouse's settings in its URL.
fn strip_settings(request: Request) -> Request {
    const KEPT: [&str; 3] = ["query=", "database=", "default_format="];
    let (path, parameters) = request.target().split_once('?').unwrap();
    let kept: Vec<&str> = parameters
        .split('&')
        .filter(|parameter| KEPT.iter().any(|name| parameter.starts_with(name)))
        .collect();
    let target = format!("{path}?{}", kept.join("&"));
    let head = request.head.replacen(request.target(), &target, 1);
    Request { head, ..request }
}

#[test]
fn a_proxy_that_drops_the_settings_is_refused() {
    let mut rig = Rig::numbers(1, &["v"], "");
    let upstream = rig.sql.url.clone();
    let proxy = Server::start(move |request| pass(&strip_settings(request), &upstream)).unwrap();
    rig.url = proxy.url();

    let refusal = rig.run_failing("check");

    assert_has(&refusal, &["does not reach ClickHouse", "parameters"]);
}
