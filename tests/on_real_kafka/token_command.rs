//! OAUTHBEARER tokens from a script, on a broker that takes unsigned ones.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;

use xtask::kafka::{Kafka, Listener};
use xtask::ports::free_port_pair;

use crate::rig::{Rig, assert_has, wait_for};

/// The start of every token, which is the base64 of `{"alg":"none"}`.
const TOKEN_START: &str = "eyJhbGciOiJub25lIn0";

const BROKER_PROPERTIES: &str = "\
    listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL:SASL_PLAINTEXT\n\
    sasl.enabled.mechanisms=OAUTHBEARER\n\
    connections.max.reauth.ms=60000\n\
    listener.name.sasl.oauthbearer.sasl.jaas.config=\
        org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule \
        required unsecuredLoginStringClaim_sub=\"broker\";\n";

/// Prints a token that lasts five seconds, for the user in its argument, and adds one byte to the
/// file `runs`. `START` stands for [`TOKEN_START`].
const TOKEN_SCRIPT: &str = r#"now=$(date +%s); echo >> "$(dirname "$0")/runs"
claims=$(printf '{"sub":"%s","iat":%s,"exp":%s}' "$1" $((now - 1)) $((now + 5)) | base64 -w0 | tr -d = | tr +/ -_)
echo "{\"token\": \"START.$claims.\", \"expires_at\": $((now + 5))}""#;

/// Writes the executable `print-token` beside the config.
fn write_script(rig: &Rig, body: &str) {
    rig.folder
        .write("print-token", format!("#!/bin/sh\n{body}\n"));
    let path = rig.folder.path().join("print-token");
    std::fs::set_permissions(path, Permissions::from_mode(0o700)).unwrap();
}

#[test]
fn a_token_command_logs_in_and_is_run_again_before_its_token_expires() {
    let port = free_port_pair().unwrap();
    let kafka = Kafka::with(&[Listener::direct("SASL", port)], BROKER_PROPERTIES, &[]).unwrap();
    let rig = Rig::on_kafka(kafka.brokers(), 1);
    rig.create_table("v", "n UInt64");
    rig.configure_stream(
        "view = [{ name = 'v' }]\n[kafka.properties]\nsecurity.protocol = 'SASL_PLAINTEXT'",
    );
    rig.edit_config(
        "'${KAFKA_BROKERS}'",
        &format!("'localhost:{port}'\nkafka.token_command = ['./print-token', 'ann']"),
    );

    // A script that fails is reported without its output, which may hold a token.
    write_script(
        &rig,
        &format!("echo {TOKEN_START}; echo {TOKEN_START} >&2; exit 3"),
    );
    let log = rig.fail_to_catch_up();
    assert_has(&log, &["`kafka.token_command` failed", "exit status: 3"]);
    assert!(!log.contains(TOKEN_START));

    // A script that works lets the host in.
    write_script(&rig, &TOKEN_SCRIPT.replace("START", TOKEN_START));
    let host = rig.spawn(rig.command("run").env("WEIRHOUSE_LOG", "debug"));
    rig.produce_numbers(0..10);
    rig.wait_for_rows("v", 10);

    // The broker ends a session when its token expires, and by the fourth run the first one has.
    wait_for("new tokens", || rig.folder.read("runs").len() >= 4);
    rig.produce_numbers(10..20);
    rig.wait_for_rows("v", 20);
    assert!(!host.log().contains(TOKEN_START));
}
