//! The servers that the benchmark runs on.

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tempfile::TempDir;
use xtask::clickhouse::ClickHouse;
use xtask::cluster::Cluster;
use xtask::delay::Relay;
use xtask::http::{Request, Server, response};
use xtask::kafka::{Brokers, Kafka, Listener};
use xtask::process::free_ports;

use super::traffic::Schemas;
use super::{clicks, sensors};

const SCHEMAS: [Schemas; 2] = [clicks::SCHEMAS, sensors::SCHEMAS];

pub struct Servers {
    /// The way to the broker that the sides take, unless they use TLS.
    pub brokers: Brokers,
    /// Another way to it, through `relay`.
    pub far_brokers: Brokers,
    pub relay: Relay,
    pub tls_address: String,
    keys: TempDir,
    registry: Server,
    single: ClickHouse,
    /// It runs only during the production workload, since even an idle server takes CPU.
    replicated: Option<Cluster>,
    _kafka: Kafka,
}

fn answer_as_registry(request: Request) -> Vec<u8> {
    let path = request.target().split('?').next().unwrap_or_default();
    for schemas in SCHEMAS {
        if path == format!("/schemas/ids/{}", schemas.registry_id) {
            return response(200, &json!({ "schema": schemas.avro }).to_string());
        }
    }
    // A subject's newest schema. The streams declare their columns, and need none.
    response(
        404,
        r#"{"error_code":40401,"message":"Subject not found."}"#,
    )
}

/// The broker's properties for its listeners FAR and TLS. The certificate goes into `keys`.
fn listener_properties(keys: &TempDir) -> Result<String> {
    xtask::proxy::certificate(keys.path())?;
    let mut both = std::fs::read(keys.path().join("key.pem"))?;
    both.extend(std::fs::read(keys.path().join("certificate.pem"))?);
    let keystore = keys.path().join("both.pem");
    std::fs::write(&keystore, both)?;
    Ok(format!(
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,FAR:PLAINTEXT,TLS:SSL\n\
         ssl.keystore.type=PEM\nssl.keystore.location={}\n",
        keystore.display()
    ))
}

impl Servers {
    pub fn start() -> Result<Self> {
        let far_port = free_ports()?;
        let far = Listener {
            name: "FAR",
            port: far_port,
            advertised_port: far_port + 1,
        };
        let relay = Relay::start(far.advertised_port, far.port)?;
        let far_brokers = Brokers::new(&format!("127.0.0.1:{}", far.advertised_port));
        let tls = Listener::direct("TLS", free_ports()?);
        let tls_address = format!("localhost:{}", tls.port);
        let keys = tempfile::tempdir()?;
        let kafka = Kafka::with(&[far, tls], &listener_properties(&keys)?, &[])?;

        let single = ClickHouse::start()?;
        for schemas in SCHEMAS {
            std::fs::write(single.schemas().join(schemas.proto_file), schemas.proto)?;
        }
        Ok(Self {
            brokers: kafka.brokers(),
            far_brokers,
            relay,
            tls_address,
            keys,
            registry: Server::start(answer_as_registry)?,
            single,
            replicated: None,
            _kafka: kafka,
        })
    }

    /// Starts or stops the server that can replicate. While it runs, it is [`Servers::clickhouse`].
    pub fn use_replicated(&mut self, is_wanted: bool) -> Result<()> {
        if !is_wanted {
            self.replicated = None;
        } else if self.replicated.is_none() {
            let engine_settings = format!(
                "<kafka><fetch_queue_backoff_ms>5</fetch_queue_backoff_ms><security_protocol>ssl</security_protocol>\
                 <ssl_ca_location>{}</ssl_ca_location></kafka>",
                self.certificate().display()
            );
            self.replicated = Some(Cluster::with_config(1, 1, &engine_settings)?);
        }
        Ok(())
    }

    pub fn is_replicated(&self) -> bool {
        self.replicated.is_some()
    }

    pub fn clickhouse(&self) -> &ClickHouse {
        match &self.replicated {
            Some(cluster) => &cluster.servers[0],
            None => &self.single,
        }
    }

    pub fn certificate(&self) -> PathBuf {
        self.keys.path().join("certificate.pem")
    }

    pub fn registry_url(&self) -> String {
        self.registry.url()
    }
}
