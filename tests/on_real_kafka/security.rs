//! Each way to secure Kafka and ClickHouse, with the least rights that `docs/operations.md` lists.

use std::process::Command;

use base64::Engine;
use xtask::clickhouse::ClickHouse;
use xtask::http::{Server, response};
use xtask::kafka::{Kafka, Listener};
use xtask::process::free_ports;

use crate::rig::*;

const SECRET: &str = "hunter2";

/// An identity provider for the client-credentials flow. The broker takes its unsigned tokens.
fn token_endpoint() -> Server {
    let answer = |request: xtask::http::Request| {
        let encode = |text: String| base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(text);
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        let claims = encode(format!(
            r#"{{"sub":"ann","iat":{now},"exp":{}}}"#,
            now + 3600
        ));
        let token = format!(
            r#"{{"access_token":"{}.{claims}."}}"#,
            encode(r#"{"alg":"none"}"#.into())
        );
        if request.header("authorization") == Some("Basic YW5uOmh1bnRlcjI=") {
            response(200, &token)
        } else {
            response(401, "{}")
        }
    };
    Server::start(answer).unwrap()
}

#[test]
fn kafka_is_reached_through_tls_mutual_tls_and_each_sasl_mechanism() {
    let (keys, [tls, mutual, sasl]) = (Folder::new(""), [(); 3].map(|()| free_ports().unwrap()));
    let path = keys.0.path().display();
    xtask::proxy::certificate(keys.0.path()).unwrap();
    keys.write(
        "both.pem",
        ["key.pem", "certificate.pem"]
            .map(|name| std::fs::read(keys.0.path().join(name)).unwrap())
            .concat(),
    );
    let module = "org.apache.kafka.common.security";
    let properties = format!(
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL\n\
         ssl.keystore.type=PEM\nssl.keystore.location={path}/both.pem\nssl.truststore.type=PEM\nssl.truststore.location={path}/certificate.pem\n\
         listener.name.mutual.ssl.client.auth=required\nssl.principal.mapping.rules=RULE:^CN=localhost$/ann/\n\
         sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER\n\
         listener.name.sasl.plain.sasl.jaas.config={module}.plain.PlainLoginModule required user_ann=\"{SECRET}\" user_bob=\"{SECRET}\";\n\
         listener.name.sasl.scram-sha-256.sasl.jaas.config={module}.scram.ScramLoginModule required;\n\
         listener.name.sasl.scram-sha-512.sasl.jaas.config={module}.scram.ScramLoginModule required;\n\
         listener.name.sasl.oauthbearer.sasl.jaas.config={module}.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub=\"broker\";\n\
         authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\nsuper.users=User:ANONYMOUS\n"
    );
    let scram = ["256", "512"]
        .map(|bits| format!("--add-scram=SCRAM-SHA-{bits}=[name=ann,password={SECRET}]"));
    let kafka = Kafka::with(
        &[
            Listener::direct("TLS", tls),
            Listener::direct("MUTUAL", mutual),
            Listener::direct("SASL", sasl),
        ],
        &properties,
        &scram,
    )
    .unwrap();
    let (rig, provider) = (
        Rig::on(Some(kafka.brokers()), None, 1, &[]),
        token_endpoint(),
    );
    let mut acls = Command::new(xtask::tools::python_tools().unwrap().join("python"));
    output(
        acls.arg(xtask::tools::root().join("tests/acls.py"))
            .args([&rig.brokers.address, &rig.name]),
        true,
    );
    rig.table("v", "n UInt64");
    rig.folder.write("secret", format!("{SECRET}\n"));
    let configure = |port: u16, properties: &str| {
        rig.stream(&format!(
            "view = [{{ name = 'v' }}]\n[kafka.properties]\nssl.ca.location = '{path}/certificate.pem'\n{properties}"
        ));
        rig.edit_config("${KAFKA_BROKERS}", &format!("localhost:{port}"));
    };
    let login = |mechanism: &str| {
        format!(
            "security.protocol = 'SASL_SSL'\nsasl.mechanism = '{mechanism}'\nsasl.username = 'ann'\nsasl.password = '${{file:secret}}'"
        )
    };
    let oauth = format!(
        "{}\n[kafka.properties.sasl.oauthbearer]\nmethod = 'oidc'\nclient.id = 'ann'\nclient.secret = '${{file:secret}}'\ntoken.endpoint.url = '{}'",
        login("OAUTHBEARER"),
        provider.url()
    );
    let own = format!(
        "security.protocol = 'SSL'\nssl.certificate.location = '{path}/certificate.pem'\nssl.key.location = '{path}/key.pem'"
    );
    let ways = [
        (tls, "security.protocol = 'SSL'".into()),
        (mutual, own),
        (sasl, login("PLAIN")),
        (sasl, login("SCRAM-SHA-256")),
        (sasl, login("SCRAM-SHA-512")),
        (sasl, oauth),
    ];
    for ((port, properties), n) in ways.iter().zip(0..) {
        configure(*port, properties);
        rig.produce_numbers(n..n + 1);
        let mut host = rig.spawn(
            rig.command("run --until-caught-up")
                .env("WEIRHOUSE_LOG", "debug")
                .env("no_proxy", "*"),
        );
        assert!(
            host.wait().unwrap().success() && !host.log().contains(SECRET),
            "{properties}"
        );
        rig.assert_numbers("v", n + 1);
    }
    configure(sasl, &login("PLAIN"));
    rig.run("view backfill v --to latest --yes", true);
    assert!(!rig.run("status --json", true).contains(SECRET));

    // Each refusal ends `run`, which would wait for ever for a server that is only away.
    for (port, properties, cause) in [
        (
            sasl,
            login("PLAIN").replace("${file:secret}", "x${file:secret}"),
            "check the sasl.* properties",
        ),
        (
            sasl,
            login("SCRAM-SHA-512").replace("${file:secret}", "x${file:secret}"),
            "check the sasl.* properties",
        ),
        (
            sasl,
            login("PLAIN").replace("'ann'", "'bob'"),
            "grant this user Read on the topic",
        ),
        (
            mutual,
            "security.protocol = 'SSL'".into(),
            "the ssl.* properties",
        ),
    ] {
        configure(port, &properties);
        let log = rig.catch_up_or_fail(false);
        assert!(log.contains(cause) && !log.contains(SECRET), "{log}");
        super::doctor::finds(
            &rig,
            "127.0.0.1:0",
            "kafka_errors",
            &["critical", cause],
            || {},
        );
    }
}

#[test]
fn clickhouse_is_reached_through_https_with_a_password_and_the_least_grants() {
    let docs = std::fs::read_to_string(xtask::tools::root().join("docs/operations.md")).unwrap();
    let grants = docs
        .lines()
        .filter_map(|line| Some(line.strip_prefix("GRANT ")?.split_once(" TO weirhouse;")?.0));
    let grants: String = grants
        .map(|grant| {
            format!(
                "<query>GRANT {}</query>",
                grant
                    .replace("db.events", "db.v")
                    .replace("db.", "secured.")
            )
        })
        .collect();
    let server = ClickHouse::with_users(&format!(
        "<loader><password>{SECRET}</password><grants>{grants}</grants></loader>"
    ))
    .unwrap();
    let mut rig = Rig::on(None, Some(server.sql()), 1, &[]);
    rig.sql = server.sql().create_database("secured").unwrap();
    rig.table("v", "n UInt8");
    let (_proxy, port) = xtask::proxy::tls(
        rig.folder.0.path(),
        rig.url.rsplit(':').next().unwrap().parse().unwrap(),
    )
    .unwrap();
    rig.url = format!("https://localhost:{port}");
    rig.stream("columns = 'n UInt64'\nview = [{ name = 'v' }]\n[dead_letters]\nttl = '1d'");
    rig.edit_config(
        "clickhouse.url",
        &format!(
            "clickhouse.user = 'loader'\nclickhouse.password = 'x{SECRET}'\n#ca\nclickhouse.url"
        ),
    );
    rig.produce_numbers(0..260);
    assert_has(&rig.catch_up_or_fail(false), &["certificate", "`ca_file`"]);
    rig.edit_config("#ca", "clickhouse.ca_file = 'certificate.pem'");
    let refused = rig.catch_up_or_fail(false);
    assert!(
        refused.contains("`clickhouse.password`") && !refused.contains(SECRET),
        "{refused}"
    );
    rig.edit_config(&format!("x{SECRET}"), SECRET);
    let mut host = rig.spawn(
        rig.command("run --until-caught-up")
            .env("WEIRHOUSE_LOG", "trace"),
    );
    assert!(host.wait().unwrap().success() && !host.log().contains(SECRET));
    rig.query("ALTER TABLE v MODIFY COLUMN n UInt64");
    assert_has(&rig.run("dead-letters replay", true), &["4 rows stored"]);
    rig.assert_numbers("v", 260);
    let report = super::doctor::report(&rig, "127.0.0.1:0");
    assert!(
        !report["skipped"].to_string().contains("ClickHouse")
            && !report.to_string().contains("critical"),
        "{report:#}"
    );
}
