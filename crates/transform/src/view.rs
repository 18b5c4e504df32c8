//! What one view runs. It never changes: a new config, file or table makes a new [`View`].

use std::sync::Arc;

use weirhouse_clickhouse::{Binding, CheckedTarget, MaterializedViews, Table};
use weirhouse_model::ViewName;
use weirhouse_sandbox::TableSuggestion;
use weirhouse_types::Field;

use crate::chain::{Chain, ColumnSet};
use crate::config::{ConfigError, StepConfigError, ViewConfig};
use crate::program::Source;
use crate::recipe::{Recipe, StreamRecipe};
use crate::routing::{Route, Router};
use crate::step::{Step, StepContext};

/// A view that is ready to run, with its plugins started.
#[derive(Clone)]
pub struct View {
    /// The config's name for it, in a form that is cheap to clone.
    pub name: ViewName,
    /// What it was made from.
    pub config: ViewConfig,
    /// The fingerprint of its [`Recipe`]. It does not change with the contents of its files.
    pub version: u64,
    /// As `version`, with those contents. Views with the same one make the same rows.
    pub fingerprint: u64,
    /// All its steps but the last. If `sql` or a router follows, the last step is here too, unless it is an
    /// aggregate. That lets the query or the router read the virtual columns.
    pub chain: Chain,
    /// `None` for a view that sends the columns of its chain as they are.
    pub last_step: Option<Arc<Step>>,
    /// The table of each output, as the config names it.
    pub tables: Vec<String>,
    /// One for each output, or none if the tables have not been read. Rows then keep the view's own
    /// types.
    pub targets: Vec<Target>,
    /// A routed view has this, and no targets.
    pub router: Option<Router>,
}

/// A table, bound to the columns that are sent to it.
#[derive(Clone)]
pub struct Target {
    /// Converts rows to the table's types, and encodes them.
    pub binding: Binding,
    /// Whether a storage error may leave a deduplication token recorded and its rows not stored.
    pub spends_tokens: bool,
    /// What each insert verifies about the table.
    pub checked: Arc<CheckedTarget>,
    /// The materialized views that its rows feed, to be remembered in case one goes missing.
    pub materialized_views: MaterializedViews,
    /// Whether the table itself may refuse a row, by a CONSTRAINT, a DEFAULT or a key.
    pub can_refuse: bool,
    /// Whether it may store a part of an insert before it refuses another, as shards do.
    pub may_store_in_part: bool,
}

impl Target {
    /// For rows that are converted, and inserted nowhere.
    pub fn without_table(binding: Binding) -> Self {
        Self {
            binding,
            spends_tokens: false,
            checked: Arc::default(),
            materialized_views: MaterializedViews::new(),
            can_refuse: false,
            may_store_in_part: false,
        }
    }

    fn is_same_as(&self, other: &Self) -> bool {
        self.binding.sends_as(&other.binding) && self.checked.is_same_as(&other.checked)
    }
}

impl View {
    /// Starts its plugins, which read what the steps of `stream_chain` give. It reads no table.
    pub fn new(
        config: &ViewConfig,
        stream: StreamRecipe<'_>,
        stream_chain: &Chain,
        context: StepContext<'_>,
    ) -> Result<Self, ConfigError> {
        let name = config.name.as_str();
        let mut chain = stream_chain.next();
        let mut last_step = None;
        if let Some((last, earlier)) = config.steps.split_last() {
            chain = stream_chain.start_next(earlier, name, context)?;
            let step = Step::start(last, chain.next_place(Some(name)), chain.output(), context)?;
            let output_count = step.transform().plan().outputs().len();
            if config.sql.is_some() && output_count != 1 {
                return Err(ConfigError::QueryAfterSeveralOutputs(output_count));
            }
            let hands_rows_on = config.sql.is_some() || config.routing.is_some();
            if hands_rows_on && output_count == 1 && !step.transform().is_aggregate() {
                chain.push(step);
            } else if config.routing.is_some() {
                return Err(last.error(earlier.len(), StepConfigError::CannotBeRouted));
            } else {
                last_step = Some(Arc::new(step));
            }
        }

        let mut router = None;
        if let Some(routing) = &config.routing {
            let given = chain.shared_output().clone();
            router = Some(Router::new(
                routing,
                config,
                given,
                stream.decode,
                context.rules,
            )?);
        }

        let recipe = Recipe::new(stream, config);
        Ok(Self {
            name: name.into(),
            config: config.clone(),
            version: recipe.fingerprint(),
            fingerprint: recipe.fingerprint_with(context.contents),
            tables: tables_of_outputs(config, last_step.as_deref())?,
            chain,
            last_step,
            targets: Vec::new(),
            router,
        })
    }

    /// Stands for a view whose steps cannot be started, so that it keeps its cursors. It must not be run.
    pub fn not_started(
        config: &ViewConfig,
        stream: StreamRecipe<'_>,
        stream_chain: &Chain,
    ) -> Self {
        let version = Recipe::new(stream, config).fingerprint();
        Self {
            name: config.name.as_str().into(),
            config: config.clone(),
            version,
            fingerprint: version,
            chain: stream_chain.next(),
            last_step: None,
            tables: Vec::new(),
            targets: Vec::new(),
            router: None,
        }
    }

    /// False for one that [`View::not_started`] made.
    pub fn has_started(&self) -> bool {
        self.steps().next().is_some() || self.config.steps.is_empty()
    }

    /// A view of the same name that gives what `stream_chain` gives, as it is.
    pub(crate) fn without_steps(&self, stream_chain: &Chain) -> Self {
        Self {
            config: ViewConfig {
                sql: None,
                ..self.config.clone()
            },
            chain: stream_chain.next(),
            last_step: None,
            tables: vec![String::new()],
            targets: Vec::new(),
            router: None,
            ..self.clone()
        }
    }

    /// Its own steps, in the order in which they run.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.chain.plugins().chain(self.last_step.as_deref())
    }

    /// The same view, bound to these tables: one for each output.
    pub fn with_targets(&self, targets: Vec<Target>) -> Self {
        Self {
            targets,
            ..self.clone()
        }
    }

    /// The same routed view, with this router.
    pub fn with_router(&self, router: Router) -> Self {
        Self {
            router: Some(router),
            ..self.clone()
        }
    }

    /// Whether rows that were converted for one view's tables can be sent to the other's.
    pub fn has_same_targets(&self, other: &Self) -> bool {
        let mut pairs = self.targets.iter().zip(&other.targets);
        self.config.routing == other.config.routing
            && self.targets.len() == other.targets.len()
            && pairs.all(|(ours, theirs)| ours.is_same_as(theirs))
    }

    /// Each output's name and columns. Without a step, these are the stream's declared columns. With `sql`, they
    /// are what goes into that.
    pub fn outputs(&self) -> Vec<(String, Vec<Field>)> {
        let Some(step) = &self.last_step else {
            return vec![(self.name.to_string(), self.chain.output().declared_fields())];
        };
        let outputs = step.transform().plan().outputs().iter();
        outputs
            .map(|output| (output.name().to_owned(), output.fields().to_vec()))
            .collect()
    }

    /// The table that the last step suggests for the output of this name.
    pub fn suggestion(&self, output: &str) -> Option<&TableSuggestion> {
        self.last_step.as_ref()?.transform().suggestion(output)
    }

    /// The latest of the steps before its last that suggests a table, the stream's included, with that table.
    pub fn earlier_suggestion<'a>(
        &'a self,
        source: Source<'a>,
    ) -> Option<(&'a Step, &'a TableSuggestion)> {
        let in_view = self.chain.last_suggestion();
        in_view.or_else(|| source.chain.last_suggestion())
    }

    /// The columns that an output sends to its table, each with its index among the output's columns.
    ///
    /// A step sends all that it makes, and where each row is in Kafka. A view without one sends the
    /// stream's columns that the table has.
    pub fn columns_for(
        &self,
        output: usize,
        table: &Table,
        source: Source<'_>,
    ) -> Vec<(usize, &Field)> {
        if let Some(step) = &self.last_step {
            let fields = step.transform().plan().outputs()[output].fields();
            let mut columns: Vec<(usize, &Field)> = fields.iter().enumerate().collect();
            columns.extend(self.place_columns_for(step, fields, table));
            return columns;
        }

        let fields = self.chain.output().fields();
        let is_sent =
            |index: usize, field: &Field| source.builds(index) && is_taken_by(table, field, fields);
        fields
            .iter()
            .enumerate()
            .filter(|(index, field)| is_sent(*index, field))
            .collect()
    }

    /// Whether ClickHouse could refuse one of its rows. A routed view cannot know that of tables it has yet to meet.
    pub fn may_be_refused(&self) -> bool {
        self.router.is_some() || self.targets.iter().any(|target| target.binding.can_check())
    }

    /// How many tables it has in a slice for which a routed view has used these routes.
    pub(crate) fn table_count(&self, routes: &[Arc<Route>]) -> usize {
        match self.router {
            Some(_) => routes.len(),
            None => self.tables.len(),
        }
    }

    /// The columns that the view needs of those that its stream gives.
    pub(crate) fn needs(&self) -> ColumnSet {
        self.chain.needs_for(self.needs_after_chain())
    }

    /// The columns of its chain's output that its last step or its table needs.
    pub(crate) fn needs_after_chain(&self) -> ColumnSet {
        if let Some(step) = &self.last_step {
            let mut needs: ColumnSet = step.transform().plan().needs().collect();
            if self.sends_place_columns(step) {
                needs.extend(self.place_indexes());
            }
            return needs;
        }
        if self.router.is_some() {
            // Any table that it has yet to meet may take any of them.
            return (0..self.chain.output().fields().len()).collect();
        }
        match self.targets.first() {
            Some(target) => target.binding.sources().collect(),
            None => self.chain.output().declared().iter().copied().collect(),
        }
    }
}

/// Whether the table has a column, or a Nested, for this one of the stream's fields.
pub(crate) fn is_taken_by(table: &Table, field: &Field, stream_fields: &[Field]) -> bool {
    table.takes(&field.name) || table_has_members_of(field, table, stream_fields)
}

/// Whether the field is an array of tuples that the table has as a Nested, with a column for each
/// member.
fn table_has_members_of(field: &Field, table: &Table, stream_fields: &[Field]) -> bool {
    let members = field.ty.nested_members().unwrap_or_default();
    members.iter().any(|member| {
        let name = format!("{}.{}", field.name, member.name);
        let is_sent_separately = stream_fields.iter().any(|other| other.name == name);
        table.takes(&name) && !is_sent_separately
    })
}

/// The table of each output, if the config names exactly one for each.
fn tables_of_outputs(
    config: &ViewConfig,
    last_step: Option<&Step>,
) -> Result<Vec<String>, ConfigError> {
    let outputs: Vec<&str> = match last_step {
        Some(step) => step
            .transform()
            .plan()
            .outputs()
            .iter()
            .map(|output| output.name())
            .collect(),
        None => vec![""],
    };
    let tables: Vec<String> = match config.tables.get("") {
        Some(table) if outputs.len() == 1 => vec![table.clone()],
        _ => outputs
            .iter()
            .filter_map(|output| config.tables.get(*output).cloned())
            .collect(),
    };
    if tables.len() == outputs.len() && tables.len() == config.tables.len() {
        return Ok(tables);
    }

    if last_step.is_none() {
        return Err(ConfigError::TablesWithoutPlugin);
    }
    let outputs = outputs.into_iter().map(String::from).collect();
    Err(ConfigError::TablesDifferFromOutputs { outputs })
}
