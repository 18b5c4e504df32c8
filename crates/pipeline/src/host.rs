//! What all streams of a process share, and the checks that a stream passes before it runs.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::runtime::Handle;
use weirhouse_clickhouse::Server;
use weirhouse_decode::{Format, is_virtual};
use weirhouse_kafka::{Cluster, Topic};
use weirhouse_ledger::{Metadata, views_that_fit};
use weirhouse_sandbox::Sandbox;
use weirhouse_types::{Field, quote_name};

use crate::config::ProblemKind;
use crate::dead_letters::DeadLetters;
use crate::pool::Pool;
use crate::recipe::Recipes;
use crate::{HostConfig, Problem, Program, StreamConfig};

pub struct Host {
    pub config: HostConfig,
    pub server: Server,
    pub sandbox: Sandbox,
    pub(crate) runtime: Handle,
    pub(crate) pool: Pool,
    pub(crate) recipes: Recipes,
    dead_letters: Mutex<Option<Arc<DeadLetters>>>,
}

/// A stream that has passed its checks.
pub struct Checked {
    pub program: Program,
    /// In the order of the config's.
    pub topics: Vec<Topic>,
    pub warnings: Vec<String>,
}

impl HostConfig {
    pub fn sandbox(&self) -> anyhow::Result<Sandbox> {
        Ok(Sandbox::new(Some(self.state_dir.join("compiled")))?)
    }
}

impl Host {
    /// Connects to nothing yet.
    pub fn new(config: HostConfig, runtime: Handle) -> anyhow::Result<Arc<Self>> {
        getrandom::u64()
            .map_err(|error| anyhow::anyhow!("the system gives no random numbers: {error}"))?;
        Ok(Arc::new(Self {
            server: Server::new(&config.clickhouse).map_err(anyhow::Error::msg)?,
            sandbox: config.sandbox()?,
            pool: Pool::new(config.workers)?,
            recipes: Recipes(config.state_dir.join("recipes")),
            dead_letters: Mutex::default(),
            runtime,
            config,
        }))
    }

    /// Runs a request from a thread that is not tokio's.
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// How busy the workers were in the last 12 hours.
    pub fn pool_use(&self) -> Vec<crate::status::PoolMinute> {
        self.pool.minutes()
    }

    /// The dead-letter table, which the first call creates.
    pub(crate) fn dead_letters(&self) -> Result<Arc<DeadLetters>, Problem> {
        let mut known = self
            .dead_letters
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let table = known
            .take()
            .map_or_else(|| DeadLetters::open(self, true).map(Arc::new), Ok)?;
        Ok(known.insert(table).clone())
    }

    /// The statement that makes the dead-letter table.
    pub fn dead_letter_table(&self) -> String {
        DeadLetters::statement(self)
    }

    /// Checks a stream against Kafka and ClickHouse, and changes nothing in either.
    pub fn check(&self, config: StreamConfig) -> Result<Checked, Vec<Problem>> {
        self.examine(config, false)
    }

    /// As [`Host::check`], and gets the stream ready to run. A view that has run before may lack its table, and is then held.
    pub fn prepare(&self, config: StreamConfig) -> Result<Checked, Vec<Problem>> {
        let mut checked = self.examine(config, true)?;
        checked.warnings.extend(
            self.dead_letters()
                .map_err(|problem| vec![problem])?
                .target
                .warnings
                .clone(),
        );
        let StreamConfig { decode, views, .. } = &checked.program.config;
        if let Err(error) = views
            .iter()
            .try_for_each(|view| self.recipes.save(decode, view))
        {
            checked.warnings.push(format!(
                "cannot write to {}: {error}; a block left open by a crash cannot be replayed after the view changes. Set `host.state_dir`",
                self.recipes.folder().display()
            ));
        }
        Ok(checked)
    }

    /// Fills in the schema and the columns that the config leaves to the registry or the tables.
    pub fn complete(&self, config: &mut StreamConfig) -> Result<(), Problem> {
        config.look_up_schemas()?;
        let layout = &config.decode.value;
        if layout.columns.is_some() || !layout.schema.is_empty() {
            return Ok(());
        }
        let of_key = config
            .decode
            .key
            .as_ref()
            .and_then(|key| weirhouse_types::parse_columns(key.columns.as_deref()?).ok())
            .unwrap_or_default();
        let mut fields: Vec<Field> = Vec::new();
        for (at, view) in config
            .views
            .iter()
            .enumerate()
            .filter(|(_, view)| view.plugin.is_none())
        {
            for name in view.tables.values() {
                let table = self
                    .wait(self.server.table(name))
                    .map_err(|error| Problem::from(error).in_view(at, &view.name))?;
                for column in table
                    .columns
                    .iter()
                    .filter(|column| column.takes_values() && !is_virtual(&column.name))
                {
                    let ty = column.sent_type().map_err(|error| {
                        Problem::new(
                            &["table"],
                            format!(
                                "the column {:?}: {error}. Declare `columns` without it",
                                column.name
                            ),
                        )
                        .in_view(at, &view.name)
                    })?;
                    // A raw message fills one column, and the table computes the others.
                    let computed = layout.format == Format::Raw
                        && column.ty.as_ref().is_ok_and(|own| *own != ty);
                    if !computed
                        && fields
                            .iter()
                            .chain(of_key.iter().map(|key| &key.field))
                            .all(|field| field.name != column.name)
                    {
                        fields.push(Field::new(&column.name, ty));
                    }
                }
            }
        }
        let columns: Vec<String> = fields
            .iter()
            .map(|field| format!("{} {}", quote_name(&field.name), field.ty))
            .collect();
        config.decode.value.columns = (!columns.is_empty()).then(|| columns.join(", "));
        Ok(())
    }

    fn examine(&self, mut config: StreamConfig, to_run: bool) -> Result<Checked, Vec<Problem>> {
        let one = |problem: Problem| vec![problem];
        let fit = views_that_fit(config.views.iter().map(|view| view.name.as_str()));
        if fit < config.views.len() {
            let cause = format!(
                "only {fit} views with such names fit in Kafka's commit metadata; move the others to a second stream"
            );
            return Err(one(Problem::new(&["view", &fit.to_string()], cause)));
        }
        self.complete(&mut config).map_err(one)?;
        let mut program = Program::new(config, &self.sandbox).map_err(one)?;
        let (mut problems, mut warnings) = (Vec::<Problem>::new(), Vec::new());
        let cluster = Cluster::connect(&self.config.kafka, &program.config.group)
            .map_err(|error| one(error.into()))?;
        let topics = program
            .config
            .topics
            .iter()
            .map(|topic| cluster.topic(topic))
            .collect::<Result<Vec<_>, _>>();
        let topics = topics
            .map_err(|error| problems.push(error.into()))
            .unwrap_or_default();
        // Even on a topic that has been made again, or after a reset of offsets, which `Cursors::read` would leave out.
        let has_run = |view: &str| {
            let stored = program
                .config
                .topics
                .iter()
                .zip(&topics)
                .flat_map(|(name, topic)| cluster.committed(name, topic.partitions));
            stored.flatten().any(|(_, stored)| {
                Metadata::decode(&stored.metadata)
                    .is_ok_and(|own| own.is_some_and(|own| own.cursors.contains_key(view)))
            })
        };
        for (at, view) in program.views.iter_mut().enumerate() {
            match view.bind(self, &program.decoder) {
                Ok(targets) => {
                    warnings.extend(
                        targets
                            .iter()
                            .flat_map(|target| &target.warnings)
                            .map(|warning| format!("view {:?}: {warning}", view.name)),
                    );
                    if let Some(view) = Arc::get_mut(view).filter(|view| view.transform.is_none()) {
                        view.copies = Some(targets[0].binding.sources().collect());
                    }
                }
                Err(problem)
                    if problem.kind == ProblemKind::MissingTable
                        && (view.config.paused || (to_run && has_run(&view.name))) =>
                {
                    warnings.push(problem.in_view(at, &view.name).cause);
                }
                // A fault of the connection would only be repeated for each view.
                Err(problem) if problem.key.is_empty() => {
                    return Err([problems, one(problem)].concat());
                }
                Err(problem) => problems.push(problem.in_view(at, &view.name)),
            }
        }
        problems.extend(
            DeadLetters::open(self, false)
                .err()
                .filter(|problem| problem.kind != ProblemKind::MissingTable),
        );
        problems.extend(program.narrow().err());
        if problems.is_empty() {
            Ok(Checked {
                program,
                topics,
                warnings,
            })
        } else {
            Err(problems)
        }
    }
}
