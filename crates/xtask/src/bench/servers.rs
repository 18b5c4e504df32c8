//! The servers that the benchmark runs on.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;
use xtask::clickhouse::{ClickHouse, KAFKA_ENGINE_BACKOFF};
use xtask::cluster::Cluster;
use xtask::delay::Relay;
use xtask::http::{Request, Server, response};
use xtask::kafka::{Brokers, Kafka, Listener};
use xtask::ports::free_port_pair;

use super::schemas::ALL_SCHEMAS;

/// How clients reach the broker, unless they use TLS.
#[derive(Clone, Copy)]
pub(super) enum Route {
    Direct,
    /// Through a relay that adds this much to each round trip.
    Relayed {
        delay: Duration,
    },
}

/// One broker, a schema registry, and the ClickHouse server that the present workload needs.
pub(super) struct Servers {
    route: Route,
    direct_brokers: Brokers,
    relayed_brokers: Brokers,
    relay: Relay,
    tls_address: String,
    key_folder: TempDir,
    registry: Server,
    single: ClickHouse,
    /// It runs only during the production workload, since even an idle server takes CPU.
    replicated: Option<Cluster>,
    _kafka: Kafka,
}

impl Servers {
    pub(super) fn start() -> Result<Self> {
        let far_port = free_port_pair()?;
        let relay_port = far_port + 1;
        let relay = Relay::start(relay_port, far_port)?;
        let far_listener = Listener {
            name: "FAR",
            port: far_port,
            advertised_port: relay_port,
        };
        let tls_port = free_port_pair()?;
        let tls_listener = Listener::direct("TLS", tls_port);

        let key_folder = tempfile::tempdir()?;
        let keystore = write_keystore(key_folder.path())?;
        let properties = listener_properties(&keystore);
        let kafka = Kafka::with(&[far_listener, tls_listener], &properties, &[])?;

        let single = ClickHouse::start()?;
        for schemas in ALL_SCHEMAS {
            fs::write(single.schemas().join(schemas.proto_file), schemas.proto)?;
        }

        Ok(Self {
            route: Route::Direct,
            direct_brokers: kafka.brokers(),
            relayed_brokers: Brokers::new(&format!("127.0.0.1:{relay_port}")),
            relay,
            tls_address: format!("localhost:{tls_port}"),
            key_folder,
            registry: Server::start(answer_as_registry)?,
            single,
            replicated: None,
            _kafka: kafka,
        })
    }

    pub(super) fn set_route(&mut self, route: Route) {
        if let Route::Relayed { delay } = route {
            self.relay.set_delay(delay);
        }
        self.route = route;
    }

    /// The broker, by the present route.
    pub(super) fn brokers(&self) -> &Brokers {
        match self.route {
            Route::Direct => &self.direct_brokers,
            Route::Relayed { .. } => &self.relayed_brokers,
        }
    }

    /// The broker's address for TLS.
    pub(super) fn tls_address(&self) -> &str {
        &self.tls_address
    }

    /// The broker's self-signed certificate.
    pub(super) fn certificate(&self) -> PathBuf {
        self.key_folder.path().join("certificate.pem")
    }

    pub(super) fn registry_url(&self) -> String {
        self.registry.url()
    }

    /// The replicated server while that runs, and else the single one.
    pub(super) fn clickhouse(&self) -> &ClickHouse {
        match &self.replicated {
            Some(cluster) => &cluster.servers[0],
            None => &self.single,
        }
    }

    pub(super) fn is_replicated(&self) -> bool {
        self.replicated.is_some()
    }

    /// Starts the server that can replicate, unless it runs already. Its Kafka engine uses TLS.
    pub(super) fn start_replicated(&mut self) -> Result<()> {
        if self.is_replicated() {
            return Ok(());
        }
        let config = format!(
            "<kafka>\
               {KAFKA_ENGINE_BACKOFF}\
               <security_protocol>ssl</security_protocol>\
               <ssl_ca_location>{}</ssl_ca_location>\
             </kafka>",
            self.certificate().display()
        );
        self.replicated = Some(Cluster::with_config(1, 1, &config)?);
        Ok(())
    }

    pub(super) fn stop_replicated(&mut self) {
        self.replicated = None;
    }
}

/// Makes a key and a certificate in `folder`, and returns the one file with both that Kafka wants.
fn write_keystore(folder: &Path) -> Result<PathBuf> {
    xtask::proxy::certificate(folder)?;
    let key = fs::read(folder.join("key.pem"))?;
    let certificate = fs::read(folder.join("certificate.pem"))?;

    let keystore = folder.join("keystore.pem");
    fs::write(&keystore, [key, certificate].concat())?;
    Ok(keystore)
}

fn listener_properties(keystore: &Path) -> String {
    format!(
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,FAR:PLAINTEXT,TLS:SSL\n\
         ssl.keystore.type=PEM\n\
         ssl.keystore.location={}\n",
        keystore.display()
    )
}

fn answer_as_registry(request: Request) -> Vec<u8> {
    let path = request.target().split('?').next().unwrap_or_default();
    for schemas in ALL_SCHEMAS {
        if path == format!("/schemas/ids/{}", schemas.registry_id) {
            return response(200, &json!({ "schema": schemas.avro }).to_string());
        }
    }

    // The host also asks for a subject's newest schema, which a stream that declares its columns
    // can do without.
    let not_found = r#"{"error_code":40401,"message":"Subject not found."}"#;
    response(404, not_found)
}
