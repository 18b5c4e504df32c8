//! What all streams of a process share.

use std::sync::Arc;

use tokio::sync::{OnceCell, Semaphore};
use weirhouse_clickhouse::Server;
use weirhouse_sandbox::{PluginError, Sandbox};

use crate::budget::Budget;
use crate::fetcher::{Fetcher, KafkaFetcher};
use crate::files::{KeptFiles, SharedFiles};
use crate::group::{Cluster, Kafka, LibrdKafka};
use crate::memory_plan::MemoryPlan;
use crate::prepare::{RecipeStore, TableHistory};
use crate::routing::TableLocks;
use crate::scheduler::{WorkerPool, Workers};
use crate::sink::{ClickHouseSink, DeadLetterTable, Sink};
use crate::{Clock, HostConfig, StreamError};

/// How many streams are checked at once, each with several queries and perhaps a plugin to compile.
const CONCURRENT_PREPARATIONS: usize = 8;
/// How many logs are checked at once. A broker that restarts has all of its partitions checked.
const CONCURRENT_LOG_CHECKS: usize = 8;

/// Where calls that block are made, such as reading a file or compiling a plugin.
#[derive(Clone, Copy)]
pub enum BlockingCalls {
    /// On tokio's threads for blocking work.
    OnOtherThreads,
    /// In the calling task, so that a seeded run on a virtual clock repeats exactly.
    InPlace,
}

/// All that the runtime does not do by itself.
pub struct Services {
    /// The time for all timers and timestamps.
    pub clock: Clock,
    /// Consumer groups, and requests other than fetches.
    pub kafka: Arc<dyn Kafka>,
    /// Reads messages for all streams.
    pub fetcher: Arc<dyn Fetcher>,
    /// Where rows are stored.
    pub sink: Arc<dyn Sink>,
    /// Runs all work that needs much CPU.
    pub workers: Arc<dyn Workers>,
    /// Where files are read and plugins compiled.
    pub blocking_calls: BlockingCalls,
    /// Gives the ids of blocks. Deduplication rests on their never repeating.
    pub random: Arc<dyn Fn() -> u128 + Send + Sync>,
}

/// Why a host cannot start, whatever its streams are.
#[derive(Debug, thiserror::Error)]
pub enum HostError {
    /// Blocks could not be given ids that never repeat.
    #[error("the system gives no random numbers: {0}")]
    Random(getrandom::Error),
    /// A worker or a fetcher could not be started.
    #[error("cannot start a thread: {0}")]
    Thread(#[from] std::io::Error),
    /// The WebAssembly engine could not be set up.
    #[error(transparent)]
    Sandbox(#[from] PluginError),
}

fn system_random() -> u128 {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .expect("`Services::real` has checked that the system gives random numbers");
    u128::from_le_bytes(bytes)
}

impl Services {
    /// Real Kafka, ClickHouse and threads. It connects to nothing yet.
    pub fn real(config: &HostConfig, server: Arc<Server>) -> Result<Self, HostError> {
        getrandom::u64().map_err(HostError::Random)?;
        let clock = Clock::system();
        Ok(Self {
            clock,
            kafka: Arc::new(LibrdKafka::new(config.kafka.clone())),
            fetcher: Arc::new(KafkaFetcher::new(config, clock)?),
            sink: Arc::new(ClickHouseSink::new(server, config)),
            workers: Arc::new(WorkerPool::new(config.workers, clock)?),
            blocking_calls: BlockingCalls::OnOtherThreads,
            random: Arc::new(system_random),
        })
    }
}

/// All that the streams of one process share.
pub struct Host {
    config: HostConfig,
    services: Services,
    sandbox: Sandbox,
    budget: Arc<Budget>,
    recipes: RecipeStore,
    history: TableHistory,
    shared_files: SharedFiles,
    table_locks: TableLocks,
    preparations: Semaphore,
    log_checks: Semaphore,
    shared_cluster: OnceCell<Arc<dyn Cluster>>,
    dead_letters: OnceCell<Arc<DeadLetterTable>>,
    dead_letter_ttl_is_set: OnceCell<()>,
}

impl Host {
    /// Sets up the sandbox and the budget. It connects to nothing yet.
    pub fn new(config: HostConfig, services: Services) -> Result<Arc<Self>, HostError> {
        Ok(Arc::new(Self {
            sandbox: config.sandbox()?,
            budget: Budget::new(config.memory),
            recipes: RecipeStore::new(config.state_dir.join("recipes")),
            history: TableHistory::new(
                config.state_dir.join("columns"),
                &config.clickhouse.database,
            ),
            shared_files: SharedFiles::default(),
            table_locks: TableLocks::default(),
            preparations: Semaphore::new(CONCURRENT_PREPARATIONS),
            log_checks: Semaphore::new(CONCURRENT_LOG_CHECKS),
            shared_cluster: OnceCell::new(),
            dead_letters: OnceCell::new(),
            dead_letter_ttl_is_set: OnceCell::new(),
            services,
            config,
        }))
    }

    /// The settings that it was started with. A reload does not change them.
    pub fn config(&self) -> &HostConfig {
        &self.config
    }

    /// Kafka, ClickHouse and the workers, or their models.
    pub fn services(&self) -> &Services {
        &self.services
    }

    /// Compiles and runs the plugins of all streams.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// The pool of `host.memory`.
    pub fn budget(&self) -> &Arc<Budget> {
        &self.budget
    }

    pub(crate) fn recipes(&self) -> &RecipeStore {
        &self.recipes
    }

    pub(crate) fn history(&self) -> &TableHistory {
        &self.history
    }

    pub(crate) fn shared_files(&self) -> &SharedFiles {
        &self.shared_files
    }

    /// Those of the streams with this consumer group.
    pub(crate) fn kept_files(&self, group: &str) -> KeptFiles<'_> {
        let owner = format!("{group}:{}", self.config.clickhouse.database);
        KeptFiles::new(
            self.config.state_dir.join("files"),
            &owner,
            &self.shared_files,
        )
    }

    pub(crate) fn table_locks(&self) -> &TableLocks {
        &self.table_locks
    }

    /// Limits how many streams are checked at once.
    pub(crate) fn preparations(&self) -> &Semaphore {
        &self.preparations
    }

    /// Limits how many partitions' logs are checked at once.
    pub(crate) fn log_checks(&self) -> &Semaphore {
        &self.log_checks
    }

    /// The clock of its [`Services`].
    pub fn clock(&self) -> Clock {
        self.services.clock
    }

    /// Each stream takes some memory of its own, which leaves less for messages.
    pub(crate) fn set_stream_count(&self, streams: usize) {
        let plan = MemoryPlan::new(self.config.memory, streams);
        self.budget.set_capacity(plan.pool);
        self.services.fetcher.set_allowance(plan.fetch_allowance);
    }

    pub(crate) async fn call_blocking<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> T + Send + 'static,
    ) -> T {
        match self.services.blocking_calls {
            BlockingCalls::OnOtherThreads => unblock(call).await,
            BlockingCalls::InPlace => call(),
        }
    }

    /// For the requests that need no group, so that checking many streams takes one client.
    pub async fn shared_cluster(&self) -> Result<&Arc<dyn Cluster>, weirhouse_kafka::Error> {
        self.shared_cluster
            .get_or_try_init(|| self.services.kafka.connect(None))
            .await
    }

    /// `None` if no host has created it yet. It changes nothing, and checks the table only once.
    pub async fn find_dead_letters(&self) -> Result<Option<Arc<DeadLetterTable>>, StreamError> {
        if !self.dead_letters.initialized()
            && let Some(table) = DeadLetterTable::find(self).await?
        {
            // Another stream may have found it meanwhile.
            let _ = self.dead_letters.set(Arc::new(table));
        }
        Ok(self.dead_letters.get().cloned())
    }

    /// The dead-letter table, which the first call creates, and gives the config's TTL.
    pub async fn dead_letters(&self) -> Result<Arc<DeadLetterTable>, StreamError> {
        let open = || async { DeadLetterTable::open_or_create(self).await.map(Arc::new) };
        let table = self.dead_letters.get_or_try_init(open).await?;
        self.dead_letter_ttl_is_set
            .get_or_try_init(|| table.set_ttl(self))
            .await?;
        Ok(table.clone())
    }
}

/// Runs a call that blocks on one of tokio's threads for such work. A panic in it goes on in the
/// caller.
pub(crate) async fn unblock<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    let error = match tokio::task::spawn_blocking(call).await {
        Ok(result) => return result,
        Err(error) => error,
    };
    if error.is_panic() {
        std::panic::resume_unwind(error.into_panic());
    }
    // The process is ending, and has dropped the call.
    std::future::pending().await
}
