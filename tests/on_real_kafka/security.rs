//! Each way to secure Kafka and ClickHouse, with the least rights that `docs/security.md` lists.

use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use xtask::clickhouse::ClickHouse;
use xtask::http::{Request, Server, response};
use xtask::kafka::{Kafka, Listener};
use xtask::ports::free_port_pair;

use super::doctor::Doctor;
use crate::rig::{Folder, Page, Rig, assert_has, expect_success, python_script};

/// Every user's password, which no log or report may show.
const SECRET: &str = "hunter2";

/// `ann:hunter2` as an HTTP header.
const AUTHORIZATION: &str = "Basic YW5uOmh1bnRlcjI=";

/// An identity provider for the client-credentials flow. The broker takes its unsigned tokens.
fn start_token_endpoint() -> Server {
    let answer = |request: Request| {
        if request.header("authorization") != Some(AUTHORIZATION) {
            return response(401, "{}");
        }
        let now = UNIX_EPOCH.elapsed().unwrap().as_secs();
        let expiry = now + 3600;
        let header = URL_SAFE_NO_PAD.encode(r#"{"alg":"none"}"#);
        let claims =
            URL_SAFE_NO_PAD.encode(format!(r#"{{"sub":"ann","iat":{now},"exp":{expiry}}}"#));
        response(200, &format!(r#"{{"access_token":"{header}.{claims}."}}"#))
    };
    Server::start(answer).unwrap()
}

/// A broker with ACLs and three secured listeners. It knows the users `ann` and `bob`.
struct SecuredKafka {
    kafka: Kafka,
    /// Holds the one certificate, which serves as the broker's, the client's and the authority's.
    keys: Folder,
    tls_port: u16,
    mutual_tls_port: u16,
    sasl_port: u16,
}

/// A port of [`SecuredKafka`], and the config's `[kafka.properties]` for it.
struct Login {
    port: u16,
    properties: String,
}

impl SecuredKafka {
    fn start() -> Self {
        let keys = Folder::new();
        let tls_port = free_port_pair().unwrap();
        let mutual_tls_port = free_port_pair().unwrap();
        let sasl_port = free_port_pair().unwrap();
        xtask::proxy::certificate(keys.path()).unwrap();
        keys.write(
            "both.pem",
            keys.read("key.pem") + &keys.read("certificate.pem"),
        );

        let listeners = [
            Listener::direct("TLS", tls_port),
            Listener::direct("MUTUAL", mutual_tls_port),
            Listener::direct("SASL", sasl_port),
        ];
        let scram_users = ["256", "512"]
            .map(|bits| format!("--add-scram=SCRAM-SHA-{bits}=[name=ann,password={SECRET}]"));
        let kafka = Kafka::with(&listeners, &Self::broker_properties(&keys), &scram_users).unwrap();
        Self {
            kafka,
            keys,
            tls_port,
            mutual_tls_port,
            sasl_port,
        }
    }

    /// The rig's own clients are anonymous, and may do anything. A client certificate is `ann`.
    fn broker_properties(keys: &Folder) -> String {
        let path = keys.path().display();
        let module = "org.apache.kafka.common.security";
        format!(
            "listener.security.protocol.map=\
                 PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,TLS:SSL,MUTUAL:SSL,SASL:SASL_SSL\n\
             ssl.keystore.type=PEM\n\
             ssl.keystore.location={path}/both.pem\n\
             ssl.truststore.type=PEM\n\
             ssl.truststore.location={path}/certificate.pem\n\
             listener.name.mutual.ssl.client.auth=required\n\
             ssl.principal.mapping.rules=RULE:^CN=localhost$/ann/\n\
             sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER\n\
             listener.name.sasl.plain.sasl.jaas.config=\
                 {module}.plain.PlainLoginModule required \
                 user_ann=\"{SECRET}\" user_bob=\"{SECRET}\";\n\
             listener.name.sasl.scram-sha-256.sasl.jaas.config=\
                 {module}.scram.ScramLoginModule required;\n\
             listener.name.sasl.scram-sha-512.sasl.jaas.config=\
                 {module}.scram.ScramLoginModule required;\n\
             listener.name.sasl.oauthbearer.sasl.jaas.config=\
                 {module}.oauthbearer.OAuthBearerLoginModule required \
                 unsecuredLoginStringClaim_sub=\"broker\";\n\
             authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer\n\
             super.users=User:ANONYMOUS\n"
        )
    }

    fn tls(&self) -> Login {
        Login {
            port: self.tls_port,
            properties: "security.protocol = 'SSL'".into(),
        }
    }

    fn mutual_tls(&self) -> Login {
        let path = self.keys.path().display();
        let properties = format!(
            "security.protocol = 'SSL'\n\
             ssl.certificate.location = '{path}/certificate.pem'\n\
             ssl.key.location = '{path}/key.pem'"
        );
        Login {
            port: self.mutual_tls_port,
            properties,
        }
    }

    /// As `ann`, with the password from the rig's file `secret`.
    fn sasl(&self, mechanism: &str) -> Login {
        let properties = format!(
            "security.protocol = 'SASL_SSL'\nsasl.mechanism = '{mechanism}'\n\
             sasl.username = 'ann'\nsasl.password = '${{file:secret}}'"
        );
        Login {
            port: self.sasl_port,
            properties,
        }
    }

    fn oauth(&self, token_endpoint: &Server) -> Login {
        let mut login = self.sasl("OAUTHBEARER");
        login.properties += &format!(
            "\n[kafka.properties.sasl.oauthbearer]\nmethod = 'oidc'\n\
             client.id = 'ann'\nclient.secret = '${{file:secret}}'\ntoken.endpoint.url = '{}'",
            token_endpoint.url()
        );
        login
    }

    /// Writes a config by which the rig's hosts log in like this.
    fn configure(&self, rig: &Rig, login: &Login) {
        let Login { port, properties } = login;
        let path = self.keys.path().display();
        rig.configure_stream(&format!(
            "view = [{{ name = 'v' }}]\n\
             [kafka.properties]\nssl.ca.location = '{path}/certificate.pem'\n{properties}"
        ));
        rig.edit_config("${KAFKA_BROKERS}", &format!("localhost:{port}"));
    }

    /// Asserts that the refusal ends `run`, which would wait for ever for a broker that is only
    /// away, and that both it and `doctor` give the cure.
    #[track_caller]
    fn assert_refuses(&self, rig: &Rig, login: &Login, cure: &str) {
        self.configure(rig, login);

        let log = rig.fail_to_catch_up();
        assert_has(&log, &[cure]);
        assert!(!log.contains(SECRET), "{log}");

        let no_host = "127.0.0.1:0";
        Doctor::new(rig, no_host).finds("kafka_errors", &["critical", cure]);
    }
}

impl Login {
    fn with_wrong_password(self) -> Self {
        let properties = self.properties.replace("${file:secret}", "x${file:secret}");
        Self { properties, ..self }
    }

    /// As `bob`, who has no ACLs.
    fn without_rights(self) -> Self {
        let properties = self.properties.replace("'ann'", "'bob'");
        Self { properties, ..self }
    }
}

#[test]
fn kafka_is_reached_through_tls_mutual_tls_and_each_sasl_mechanism() {
    let broker = SecuredKafka::start();
    let rig = Rig::on_kafka(broker.kafka.brokers(), 1);
    let token_endpoint = start_token_endpoint();
    expect_success(python_script("acls.py").args([&rig.brokers.address, &rig.name]));
    rig.create_table("v", "n UInt64");
    rig.folder.write("secret", format!("{SECRET}\n"));

    // Each way to log in loads one more number.
    let logins = [
        broker.tls(),
        broker.mutual_tls(),
        broker.sasl("PLAIN"),
        broker.sasl("SCRAM-SHA-256"),
        broker.sasl("SCRAM-SHA-512"),
        broker.oauth(&token_endpoint),
    ];
    for (login, n) in logins.iter().zip(0..) {
        broker.configure(&rig, login);
        rig.produce_numbers(n..n + 1);
        let mut command = rig.command("run --until-caught-up");
        command.env("WEIRHOUSE_LOG", "debug").env("no_proxy", "*");
        let mut host = rig.spawn(&mut command);

        assert!(host.wait().unwrap().success(), "{}", login.properties);
        assert!(!host.log().contains(SECRET), "{}", login.properties);
        rig.assert_numbers("v", n + 1);
    }

    // The same ACLs are enough for a backfill and for `status`.
    broker.configure(&rig, &broker.sasl("PLAIN"));
    rig.run("view backfill v --to latest --yes");
    assert!(!rig.run("status --json").contains(SECRET));

    // They let their user edit a running host's cursors, and nobody else.
    let _host = rig.start_with_admin();
    rig.run("view pause v --yes");
    broker.configure(&rig, &broker.sasl("PLAIN").without_rights());
    assert_has(
        &rig.run_failing("view resume v --yes"),
        &["grant this user Read"],
    );
    assert!(rig.metadata()[0].cursors["v"].is_paused);

    for mechanism in ["PLAIN", "SCRAM-SHA-512"] {
        let login = broker.sasl(mechanism).with_wrong_password();
        broker.assert_refuses(&rig, &login, "check the sasl.* properties");
    }
    let without_rights = broker.sasl("PLAIN").without_rights();
    broker.assert_refuses(&rig, &without_rights, "grant this user Read on the topic");
    let without_certificate = Login {
        port: broker.mutual_tls_port,
        ..broker.tls()
    };
    broker.assert_refuses(&rig, &without_certificate, "the ssl.* properties");
}

#[test]
fn a_user_who_may_read_only_the_streams_own_group_can_rewind_and_is_told_what_a_backfill_needs() {
    let broker = SecuredKafka::start();
    let rig = Rig::on_kafka(broker.kafka.brokers(), 1);
    expect_success(python_script("acls.py").args([&rig.brokers.address, &rig.name, "LITERAL"]));
    rig.create_table("v", "n UInt64");
    rig.folder.write("secret", format!("{SECRET}\n"));
    broker.configure(&rig, &broker.sasl("PLAIN"));
    rig.produce_numbers(0..10);
    rig.catch_up();

    let mut rewind = rig.spawn(&mut rig.command("view rewind v --to 4 --yes"));

    assert!(rewind.wait().unwrap().success(), "{}", rewind.log());
    assert_has(&rewind.log(), &["whether a repair is unfinished"]);
    assert_eq!(rig.committed(), 4);

    let refusal = rig.run_failing("view backfill v --to latest --yes");
    assert_has(&refusal, &["grant this user Read on the group"]);
}

/// The manual's grants for the table `secured.v`, as a user's definition in XML has them.
fn documented_grants() -> String {
    let page = Page::read("docs/security.md")
        .replacing("db.events", "db.v")
        .replacing("db.", "secured.");
    let mut xml = String::new();
    for line in page.first_block_of("sql").lines() {
        if let Some(grant) = line.strip_suffix(" TO weirhouse;") {
            xml += &format!("<query>{grant}</query>");
        }
    }
    xml
}

#[test]
fn clickhouse_is_reached_through_https_with_a_password_and_the_least_grants() {
    let grants = documented_grants();
    let server = ClickHouse::with_users(&format!(
        "<loader><password>{SECRET}</password><grants>{grants}</grants></loader>"
    ))
    .unwrap();
    let mut rig = Rig::on_clickhouse(&server.sql(), 1);
    rig.sql = server.sql().create_database("secured").unwrap();
    rig.create_table("v", "n UInt8, _partition UInt64, _offset UInt64");
    let (_, http_port) = rig.url.rsplit_once(':').unwrap();
    let http_port: u16 = http_port.parse().unwrap();
    let (_proxy, port) = xtask::proxy::tls(rig.folder.path(), http_port).unwrap();
    rig.url = format!("https://localhost:{port}");
    rig.configure_stream(
        "columns = 'n UInt64'\nview = [{ name = 'v' }]\n[dead_letters]\nttl = '1d'",
    );
    rig.edit_config(
        "clickhouse.url",
        &format!(
            "clickhouse.user = 'loader'\nclickhouse.password = 'x{SECRET}'\n#ca\nclickhouse.url"
        ),
    );
    rig.produce_numbers(0..260);
    assert_has(&rig.fail_to_catch_up(), &["certificate", "`ca_file`"]);
    rig.edit_config("#ca", "clickhouse.ca_file = 'certificate.pem'");
    let refused = rig.fail_to_catch_up();
    assert_has(&refused, &["`clickhouse.password`"]);
    assert!(!refused.contains(SECRET), "{refused}");
    rig.edit_config(&format!("x{SECRET}"), SECRET);
    let mut host = rig.spawn(
        rig.command("run --until-caught-up")
            .env("WEIRHOUSE_LOG", "trace"),
    );
    assert!(host.wait().unwrap().success());
    assert!(!host.log().contains(SECRET));
    rig.query("ALTER TABLE v MODIFY COLUMN n UInt64");
    assert_has(&rig.run("dead-letters replay"), &["4 rows stored"]);
    rig.assert_numbers("v", 260);
    rig.run("view repair v --from 100 --yes");
    rig.run("verify v");
    let report = super::doctor::report(&rig, "127.0.0.1:0");
    let skipped = report["skipped"].to_string();
    assert!(!skipped.contains("ClickHouse"), "{report:#}");
    assert!(!report.to_string().contains("critical"), "{report:#}");
}

#[test]
fn a_view_creates_and_evolves_its_tables_with_the_least_grants_and_is_held_without_them() {
    let grants = format!(
        "{}<query>GRANT CREATE TABLE, INSERT ON routed.*</query>",
        documented_grants()
    );
    let server = ClickHouse::with_users(&format!(
        "<maker><password/><grants>{grants}</grants></maker>\
         <evolver><password/><grants>{grants}<query>GRANT ALTER ADD COLUMN ON routed.*</query></grants></evolver>"
    ))
    .unwrap();
    let mut rig = Rig::on_clickhouse(&server.sql(), 1);
    rig.sql = server.sql().create_database("secured").unwrap();
    rig.query("CREATE DATABASE routed");
    rig.configure_stream(
        "view = [{ name = 'v', table = 'routed.{kind}', create = true, evolve = true }]",
    );
    rig.edit_config(
        "clickhouse.url",
        "clickhouse.user = 'maker'\nclickhouse.url",
    );
    rig.produce([r#"{"kind":"a","n":0}"#]);
    rig.catch_up();
    rig.produce([r#"{"kind":"a","n":1,"more":true}"#]);
    assert_has(
        &rig.fail_to_catch_up(),
        &["cannot add columns to", "ALTER ADD COLUMN"],
    );

    rig.edit_config("'maker'", "'evolver'");
    rig.catch_up();

    assert_eq!(
        rig.query("SELECT n, more FROM routed.a ORDER BY n"),
        "0\t\\N\n1\ttrue"
    );
}

#[test]
fn a_view_with_sql_runs_with_the_least_grants_and_check_names_the_one_that_it_needs() {
    // CREATE TABLE includes CREATE TEMPORARY TABLE.
    let grants = documented_grants();
    let fewer_grants = grants.replace("CREATE TABLE, ", "");
    let server = ClickHouse::with_users(&format!(
        "<plain><password/><grants>{fewer_grants}</grants></plain>\
         <loader><password/><grants>{grants}</grants></loader>"
    ))
    .unwrap();
    let mut rig = Rig::on_clickhouse(&server.sql(), 1);
    rig.sql = server.sql().create_database("secured").unwrap();
    rig.create_table("v", "n UInt8");
    rig.configure_stream(
        "columns = 'n UInt64'\nview = [{ name = 'v', sql = 'SELECT n FROM source' }]",
    );
    rig.edit_config(
        "clickhouse.url",
        "clickhouse.user = 'plain'\nclickhouse.url",
    );
    rig.produce_numbers(0..260);
    assert_has(
        &rig.run_failing("check"),
        &["needs the grant CREATE TEMPORARY TABLE"],
    );

    rig.edit_config("'plain'", "'loader'");
    rig.catch_up();

    rig.assert_numbers("v", 256);
    assert_eq!(rig.count_dead_letters(), 4);
}
