//! OAUTHBEARER tokens from a script, on a broker that takes unsigned ones.

use std::os::unix::fs::PermissionsExt;

use xtask::kafka::{Kafka, Listener};
use xtask::process::free_ports;

use crate::rig::*;

/// The start of every token, which is the base64 of `{"alg":"none"}`.
const TOKEN_START: &str = "eyJhbGciOiJub25lIn0";

fn write_script(rig: &Rig, body: &str) {
    rig.folder
        .write("print-token", format!("#!/bin/sh\n{body}\n"));
    let path = rig.folder.0.path().join("print-token");
    std::fs::set_permissions(path, std::fs::Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn a_token_command_logs_in_and_is_run_again_before_its_token_expires() {
    let port = free_ports().unwrap();
    let properties = "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_PLAINTEXT\n\
        sasl.enabled.mechanisms=OAUTHBEARER\nconnections.max.reauth.ms=60000\n\
        listener.name.sasl.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule \
        required unsecuredLoginStringClaim_sub=\"broker\";\n";
    let kafka = Kafka::with(&[Listener::direct("SASL", port)], properties, &[]).unwrap();
    let rig = Rig::on(Some(kafka.brokers()), None, 1, &[]);
    rig.table("v", "n UInt64");
    rig.stream("view = [{ name = 'v' }]\n[kafka.properties]\nsecurity.protocol = 'SASL_PLAINTEXT'");
    rig.edit_config(
        "'${KAFKA_BROKERS}'",
        &format!("'localhost:{port}'\nkafka.token_command = ['./print-token', 'ann']"),
    );

    write_script(
        &rig,
        &format!("echo {TOKEN_START}; echo {TOKEN_START} >&2; exit 3"),
    );
    let log = rig.catch_up_or_fail(false);
    assert_has(&log, &["`kafka.token_command` failed", "exit status: 3"]);
    assert!(!log.contains(TOKEN_START));

    let script = r#"now=$(date +%s); echo >> "$(dirname "$0")/runs"
claims=$(printf '{"sub":"%s","iat":%s,"exp":%s}' "$1" $((now - 1)) $((now + 5)) | base64 -w0 | tr -d = | tr +/ -_)
echo "{\"token\": \"START.$claims.\", \"expires_at\": $((now + 5))}""#;
    write_script(&rig, &script.replace("START", TOKEN_START));
    let host = rig.spawn(rig.command("run").env("WEIRHOUSE_LOG", "debug"));
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);
    // The broker ends a session when its token expires, and by the fourth run the first one has.
    let runs = || {
        std::fs::read(rig.folder.0.path().join("runs"))
            .unwrap()
            .len()
    };
    wait_for("new tokens", || runs() >= 4);
    rig.produce_numbers(10..20);
    rig.wait_for_rows("v", 20);
    assert!(!host.log().contains(TOKEN_START));
}
