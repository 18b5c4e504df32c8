//! Three hosts under live traffic and every fault that we can cause. Afterwards the tables must equal the SQL views.

mod servers;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use rdkafka::producer::BaseRecord;
use servers::Servers;

use crate::clickhouse::Sql;
use crate::clicks::{self, Oracle, clicks};
use crate::http::Server;
use crate::process::{Process, wait_for};
use crate::proxy::proxy;

const PARTITIONS: i32 = 12;
const SESSION: Duration = Duration::from_secs(2);
/// How long the messages that are kept back would last at their present pace.
const TRAFFIC_LEFT: Duration = Duration::from_secs(120);
/// One message in this many is not JSON, so that dead letters are under test too.
const BAD_EVERY: usize = 1000;

#[derive(Clone, Copy, clap::Args)]
pub struct Plan {
    #[arg(long, default_value_t = 200)]
    pub kills: usize,
    #[arg(long, default_value_t = 5_000_000)]
    pub messages: usize,
    /// Chooses the traffic and the faults, though not their timing
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// Use three brokers and two shards of two replicas, and also kill servers and stop ZooKeeper
    #[arg(long)]
    pub cluster: bool,
}

/// What the three hosts' proxies share with the main thread.
#[derive(Default)]
struct Shared {
    landed: AtomicUsize,
    /// Set to have the next insert land with its reply held back.
    armed: AtomicBool,
    /// One more than the place of the host whose reply is being held back.
    caught: AtomicUsize,
    calm: AtomicBool,
    /// Messages that the producer may have sent by now.
    allowed: AtomicUsize,
    sent: AtomicUsize,
    faults: Mutex<BTreeMap<&'static str, usize>>,
}

impl Shared {
    fn count(&self, fault: &'static str) {
        self.faults
            .lock()
            .into_iter()
            .for_each(|mut faults| *faults.entry(fault).or_default() += 1);
    }

    fn proxy(self: &Arc<Self>, url: &str, host: usize) -> std::io::Result<Server> {
        let shared = self.clone();
        proxy(url, move |insert| {
            let draw = if shared.calm.load(SeqCst) {
                u8::MAX
            } else {
                fastrand::u8(..25)
            };
            if draw == 0 {
                shared.count("bodies cut");
                return insert.cut();
            }
            let reply = insert.pass();
            shared
                .landed
                .fetch_add(usize::from(reply.starts_with(b"HTTP/1.1 200")), SeqCst);
            if shared.armed.swap(false, SeqCst) {
                shared.caught.store(host + 1, SeqCst);
                let _ = wait_for("the host to be struck", || {
                    Ok(shared.caught.load(SeqCst) == 0)
                });
            } else if draw == 1 {
                shared.count("replies dropped");
                return Vec::new();
            }
            reply
        })
    }

    /// Runs `strike` on a host just after one of its inserts has landed, and before it hears so.
    fn after_an_insert(&self, strike: impl FnOnce(usize) -> Result<()>) -> Result<()> {
        self.armed.store(true, SeqCst);
        wait_for("an insert", || Ok(self.caught.load(SeqCst) > 0))?;
        strike(self.caught.load(SeqCst) - 1).map(|()| self.caught.store(0, SeqCst))
    }
}

fn produce(kafka: &crate::kafka::Brokers, plan: Plan, shared: &Shared) -> Result<()> {
    // Each batch is a request to three brokers, so small ones would take a third of the machine.
    let linger = if plan.cluster { "500" } else { "20" };
    let producer = kafka.producer(&[
        ("reconnect.backoff.max.ms", "500"),
        ("linger.ms", linger),
        // A broker on ZooKeeper knows no topic for a moment after it starts. Over 35 minutes overflows in librdkafka.
        ("topic.metadata.propagation.max.ms", "1800000"),
    ])?;
    for (at, click) in clicks(plan.seed).take(plan.messages).enumerate() {
        // Within each round the traffic is spread out, and it never quite stops.
        if at % 20 == 0 {
            shared.sent.store(at, SeqCst);
            let spread =
                Duration::from_millis(500).mul_f64(20.0 * plan.kills as f64 / plan.messages as f64);
            let pause = if at < shared.allowed.load(SeqCst) {
                spread
            } else {
                // The fewer are left, the slower they go, so that they outlast any fault.
                (TRAFFIC_LEFT * 20 / (plan.messages - at) as u32).max(Duration::from_millis(100))
            };
            std::thread::sleep(if shared.calm.load(SeqCst) {
                Duration::ZERO
            } else {
                pause
            });
        }
        let record = || BaseRecord::to("clicks").partition(at as i32 % PARTITIONS);
        producer.send(record().payload(click.json().as_bytes()))?;
        if at % BAD_EVERY == 0 {
            producer.send(record().payload(b"{not json"))?;
        }
    }
    producer.flush()
}

pub fn run(binary: &Path, plan: Plan) -> Result<()> {
    let mut servers = if plan.cluster {
        Servers::cluster()?
    } else {
        Servers::single()?
    };
    let folder = tempfile::tempdir()?;
    let brokers = servers.brokers();
    let sql = servers.sql();
    let shared = Arc::new(Shared::default());
    brokers.create_topic("clicks", PARTITIONS, &[])?;
    let config = folder.path().join("weirhouse.toml");
    let session = format!(
        "[kafka.properties]\n\"session.timeout.ms\" = {}\n\"heartbeat.interval.ms\" = 200",
        SESSION.as_millis()
    );
    // An insert on the cluster is work for five servers, which share the machine.
    let flush = if plan.cluster { "1s" } else { "300ms" };
    let mut text = clicks::config(&format!("flush = \"{flush}\""), &session);
    if plan.cluster {
        text = text.replace("[clickhouse]", "[clickhouse]\ncluster = \"main\"");
    }
    std::fs::write(&config, text)?;
    let mut proxies: Vec<Vec<Server>> = Vec::new();
    for host in 0..3 {
        let of_host = servers
            .urls_for(host)
            .into_iter()
            .map(|url| shared.proxy(&url, host));
        proxies.push(of_host.collect::<Result<_, _>>()?);
    }
    let start = |host: usize, flags: &[&str]| {
        let mut command = clicks::host(
            binary,
            &config,
            &brokers,
            "clicks",
            &Sql {
                url: Vec::from_iter(proxies[host].iter().map(Server::url)).join(","),
                ..sql.clone()
            },
        );
        Process::spawn(
            command.arg("run").args(flags),
            &folder.path().join(format!("host-{host}.log")),
        )
    };
    let mut hosts = (0..3)
        .map(|host| start(host, &[]))
        .collect::<Result<Vec<_>>>()?;
    let producer = std::thread::spawn({
        let (brokers, shared) = (brokers.clone(), shared.clone());
        move || produce(&brokers, plan, &shared)
    });

    let (mut rng, began) = (fastrand::Rng::with_seed(plan.seed), Instant::now());
    for round in 0..plan.kills {
        // The faults keep pace with the traffic. Its last fifth is kept back, so that there is some to the end.
        wait_for("the traffic", || {
            Ok(shared.sent.load(SeqCst) + 20 >= shared.allowed.load(SeqCst))
        })?;
        shared
            .allowed
            .store(plan.messages * 4 / 5 * (round + 1) / plan.kills, SeqCst);
        hosts.iter_mut().try_for_each(Process::ensure_running)?;
        let mut replace = |host: usize| start(host, &[]).map(|new| hosts[host] = new);
        if round % 2 == 0 {
            shared.count("kills just after an insert landed");
            shared.after_an_insert(replace)?;
        } else {
            shared.count("kills at random");
            let landed = shared.landed.load(SeqCst);
            wait_for("inserts to resume", || {
                Ok(shared.landed.load(SeqCst) > landed + 3)
            })?;
            std::thread::sleep(Duration::from_millis(rng.u64(..400)));
            replace(rng.usize(..3))?;
        }
        match round % 50 {
            1 | 11 | 21 | 31 | 41 => {
                shared.count("freezes past the session timeout");
                let mut frozen = 0;
                shared.after_an_insert(|host| {
                    Ok((frozen, ()) = (host, hosts[host].signal(libc::SIGSTOP)))
                })?;
                std::thread::sleep(SESSION * 2);
                hosts[frozen].signal(libc::SIGCONT);
            }
            2 | 12 | 22 | 32 | 42 => {
                shared.count("hosts leaving and joining");
                let host = rng.usize(..3);
                hosts[host].terminate()?;
                hosts[host] = start(host, &[])?;
            }
            _ => {}
        }
        if let Some(fault) = servers.disturb(round)? {
            shared.count(fault);
        }
        if round % 20 == 19 {
            eprintln!(
                "{} kills, {} rows, {:.0?}",
                round + 1,
                sql.count("events")
                    .map_or("some".into(), |rows| rows.to_string()),
                began.elapsed()
            );
        }
    }

    shared.calm.store(true, SeqCst);
    producer
        .join()
        .map_err(|_| anyhow!("the producer panicked"))??;
    let mut last = start(0, &["--until-caught-up"])?;
    ensure!(
        last.wait()?.success(),
        "the group did not catch up:\n{}",
        last.log()
    );
    let replays: usize = hosts
        .iter()
        .map(|host| host.log().matches("reading an open block again").count())
        .sum();
    ensure!(
        hosts.iter().all(|host| !host.log().contains("panicked")),
        "a host panicked"
    );
    drop(hosts);
    servers.wait_for_replicas()?;
    let (rows, distinct) = (
        sql.count("events")?,
        sql.count("(SELECT DISTINCT event_id FROM events)")?,
    );
    println!(
        "{:#?}\n{replays} blocks replayed",
        shared
            .faults
            .lock()
            .map_err(|_| anyhow!("a proxy panicked"))?
    );
    println!(
        "{} messages: {} rows lost, {} repeated",
        plan.messages,
        plan.messages - distinct,
        rows - distinct
    );
    let oracle = Oracle::new(
        &sql,
        "oracle",
        clicks(plan.seed)
            .take(plan.messages)
            .map(|click| click.json()),
    )?;
    oracle
        .check_all(&sql)
        .with_context(|| format!("the hosts' logs are in {}", folder.keep().display()))?;
    // A view that reads a message on its own records it under its own name.
    let missed = "SELECT count(), uniqExact(partition, offset, name) FROM weirhouse_dead_letters ARRAY JOIN missed_by AS name";
    let (letters, bad) = (sql.run(missed)?, plan.messages.div_ceil(BAD_EVERY));
    ensure!(
        letters == format!("{0}\t{0}", 3 * bad),
        "each view should miss {bad} messages once, and the letters say {letters:?}"
    );
    ensure!(
        replays > 0,
        "no block was ever replayed, so the kills proved nothing"
    );
    println!(
        "all three tables equal the SQL views, and each of the {bad} bad messages is a dead letter once for each"
    );
    Ok(())
}
