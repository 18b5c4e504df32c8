//! What a routed view knows of its tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, PoisonError, RwLock};

use weirhouse_clickhouse::{ListedTable, NameFilter, TableName};
use weirhouse_decode::{Spec, UnknownKeys};
use weirhouse_types::{Field, Rules};

use super::config::RoutingConfig;
use super::destinations::Placeholder;
use super::route::Route;
use super::template::{TableTemplate, TemplateError};
use crate::config::ViewConfig;
use crate::schema::RowSchema;
use crate::view::Target;

/// What the tables behind the Distributed ones end in, where there are shards.
const LOCAL_SUFFIX: &str = "_local";

/// What may be done to meet a router's needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableAccess {
    /// There is no server. Every table is taken to be missing, and is made only in memory.
    None,
    /// Tables are read. What `create` and `evolve` would do is done only in memory.
    Read,
    /// Tables are read, created and altered.
    Change,
}

/// What the names in a view's config stand for on a server.
#[derive(Clone, Debug)]
pub struct ServerPlace {
    /// The view's `table`.
    pub template: TableTemplate,
    /// The database for a template that names none.
    pub default_database: String,
    /// The view's `otherwise`.
    pub otherwise: Option<TableName>,
    /// No row may name it.
    pub dead_letters: Option<TableName>,
    /// Whether a new table is a Distributed one, with a table of another name behind it.
    pub has_shards: bool,
}

/// Finds the table of each of a view's rows. Its clones share their routes.
#[derive(Clone)]
pub struct Router {
    config: Arc<RoutingConfig>,
    place: Arc<ServerPlace>,
    /// The source of each of the template's placeholders, in order.
    placeholders: Arc<[Placeholder]>,
    /// The columns that the view has for its tables.
    given: Arc<RowSchema>,
    /// The stream's spec, whose rules also hold for the tables' own columns.
    spec: Arc<Spec>,
    /// The rules by which the view's columns are converted.
    rules: Arc<Rules>,
    /// Whether its rows are of a block that another host may have sent.
    is_for_replay: bool,
    /// After steps, a view stores only what they give.
    reads_rest: bool,
    access: TableAccess,
    routes: Arc<RwLock<BTreeMap<TableName, Arc<Route>>>>,
}

impl Router {
    /// A router that has no server.
    pub(crate) fn new(
        config: &RoutingConfig,
        view: &ViewConfig,
        given: Arc<RowSchema>,
        spec: &Spec,
        rules: &Rules,
    ) -> Result<Self, TemplateError> {
        let template = TableTemplate::parse(view.table());
        let reads_rest = spec.keeps_rest && view.steps.is_empty();
        let placeholders = Placeholder::all_of(&template, config, &given, reads_rest)?;
        let otherwise = config.otherwise.as_deref();
        let place = ServerPlace {
            template,
            default_database: String::new(),
            otherwise: otherwise.map(|name| TableName::to_create(name, "")),
            dead_letters: None,
            has_shards: false,
        };
        Ok(Self {
            config: Arc::new(config.clone()),
            place: Arc::new(place),
            placeholders: placeholders.into(),
            given,
            spec: Arc::new(spec.clone()),
            rules: Arc::new(rules.clone()),
            is_for_replay: false,
            reads_rest,
            access: TableAccess::None,
            routes: Arc::default(),
        })
    }

    /// The same view on a server, with no routes yet.
    pub fn on_server(&self, place: ServerPlace) -> Self {
        Self {
            place: Arc::new(place),
            ..self.with_access(TableAccess::Change)
        }
    }

    /// The same view with no routes yet.
    pub fn with_access(&self, access: TableAccess) -> Self {
        Self {
            access,
            routes: Arc::default(),
            ..self.clone()
        }
    }

    /// The same routes, for a block that another host may have sent.
    pub fn for_replay(&self) -> Self {
        Self {
            is_for_replay: true,
            ..self.clone()
        }
    }

    /// The target for the rows that this router has converted by the route.
    pub fn target_of(&self, route: &Route) -> Target {
        let mut target = route.target().clone();
        if self.is_for_replay {
            target.checked = Arc::new(target.checked.for_replay());
        }
        target
    }

    /// What may be done to meet its needs.
    pub fn access(&self) -> TableAccess {
        self.access
    }

    /// The view's settings.
    pub fn config(&self) -> &RoutingConfig {
        &self.config
    }

    /// What the names in the view's settings stand for.
    pub fn place(&self) -> &ServerPlace {
        &self.place
    }

    /// The view's only table, unless its `table` has placeholders.
    pub fn only_table(&self) -> Option<TableName> {
        if self.place.template.has_placeholders() {
            return None;
        }
        Some(self.place.template.fill(&[], &self.place.default_database))
    }

    /// The placeholders that are looked for among the keys of each message, since nothing else has their names.
    pub fn undeclared_placeholders(&self) -> impl Iterator<Item = &String> {
        let placeholders = self.place.template.placeholders().zip(&*self.placeholders);
        placeholders
            .filter(|(_, placeholder)| matches!(placeholder, Placeholder::Key(_)))
            .map(|(name, _)| name)
    }

    pub(super) fn placeholders(&self) -> &[Placeholder] {
        &self.placeholders
    }

    pub(super) fn given(&self) -> &RowSchema {
        &self.given
    }

    pub(super) fn spec(&self) -> &Spec {
        &self.spec
    }

    pub(super) fn rules(&self) -> &Rules {
        &self.rules
    }

    pub(super) fn reads_rest(&self) -> bool {
        self.reads_rest
    }

    /// The column that `unknown_keys` names. Each table collects in it what its own columns leave.
    pub(super) fn collector(&self) -> Option<&str> {
        match &self.spec.unknown_keys {
            UnknownKeys::Collect(column) if self.reads_rest => Some(column),
            _ => None,
        }
    }

    /// The view's columns that a new table gets, and that `evolve` adds to one which lacks them.
    pub fn declared_fields(&self) -> Vec<Field> {
        self.given.declared_fields()
    }

    /// Whether the view has columns of the row itself, and not just those of an envelope or of Kafka.
    pub fn has_declared_columns(&self) -> bool {
        let layout = &self.spec.value;
        !self.reads_rest || layout.columns.is_some() || !layout.schema.is_empty()
    }

    pub(super) fn is_otherwise(&self, name: &TableName) -> bool {
        self.place.otherwise.as_ref() == Some(name)
    }

    /// Whether `evolve` adds columns to this table.
    pub fn evolves(&self, name: &TableName) -> bool {
        self.config.evolve && !self.is_otherwise(name)
    }

    /// `None` until the table has been read, and once it may have changed.
    pub fn route(&self, name: &TableName) -> Option<Arc<Route>> {
        let routes = self.routes.read().unwrap_or_else(PoisonError::into_inner);
        let route = routes.get(name)?;
        if route.is_stale() {
            return None;
        }
        Some(route.clone())
    }

    /// Takes the place of any earlier route of its table.
    pub fn add_route(&self, route: Route) {
        let mut routes = self.routes.write().unwrap_or_else(PoisonError::into_inner);
        routes.insert(route.table_name().clone(), Arc::new(route));
    }

    /// Takes over the routes of the router that the same config had before, unless the view's columns have changed.
    pub fn keep_routes_of(&self, earlier: &Self) {
        if self.spec != earlier.spec || self.given.fields() != earlier.given.fields() {
            return;
        }
        let kept = earlier.routes();
        let mut routes = self.routes.write().unwrap_or_else(PoisonError::into_inner);
        for route in kept {
            routes.insert(route.table_name().clone(), route);
        }
    }

    /// Every route that it has now. Take this before the tables are listed, and give each its entry of the list.
    pub fn routes(&self) -> Vec<Arc<Route>> {
        let routes = self.routes.read().unwrap_or_else(PoisonError::into_inner);
        routes.values().cloned().collect()
    }
}

impl ServerPlace {
    /// Finds the tables that the template could name, and a few that [`ServerPlace::is_reserved`] rules out.
    pub fn filter(&self) -> NameFilter {
        self.template.filter(&self.default_database)
    }

    /// Whether the table has another job, so that no row may name it.
    pub fn is_reserved(&self, name: &TableName) -> bool {
        let is_local = self.has_shards && name.table.ends_with(LOCAL_SUFFIX);
        is_local
            || self.otherwise.as_ref() == Some(name)
            || self.dead_letters.as_ref() == Some(name)
    }

    /// The config with its lists filled in, given all that the template names now.
    pub fn with_lists(&self, config: &RoutingConfig, listed: &[ListedTable]) -> RoutingConfig {
        let mut tables = BTreeSet::new();
        let mut views = BTreeSet::new();
        for entry in listed {
            if entry.is_view {
                views.insert(entry.name.clone());
            } else {
                tables.insert(entry.name.clone());
            }
        }

        let mut config = RoutingConfig {
            only_tables: None,
            taken_names: BTreeSet::new(),
            ..config.clone()
        };
        if !self.template.has_placeholders() {
            return config;
        }
        if config.create && tables.len() < config.max_tables {
            config.taken_names = views;
        } else {
            config.only_tables = Some(tables);
        }
        config
    }
}
