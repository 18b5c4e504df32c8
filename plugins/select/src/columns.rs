//! The columns that a config can name: the source's, and those that exploding makes of an array's items.
//!
//! A column's *level* is the number of exploded arrays around it, so the source's are at level 0.

use serde::Deserialize;
use weirhouse_sdk::Error;
use weirhouse_sdk::raw::{self, Field, Kind};

/// The config's `explode`.
#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "`explode` is an array's name, a path such as \"orders.lines\", or a list of names"
)]
pub(crate) enum Explode {
    Path(String),
    Names(Vec<String>),
}

impl Explode {
    /// The arrays to explode, outermost first. A name with a dot is a path only if no column has it.
    pub(crate) fn into_names(self, source: &[Field]) -> Vec<String> {
        match self {
            Self::Names(names) => names,
            Self::Path(name) if raw::find(source, &name).is_ok() => vec![name],
            Self::Path(path) => path.split('.').map(String::from).collect(),
        }
    }
}

/// One of the source's columns, an exploded item, or a member of one.
#[derive(Clone)]
pub(crate) struct NamedColumn<'a> {
    pub(crate) name: String,
    /// The names of the arrays around it and then its own, such as `orders.lines.sku`.
    pub(crate) path: String,
    /// What to read before `fields` to reach it and nothing else: each array around it, and a tuple of
    /// one member for each item that has names.
    pub(crate) wrappers: Vec<Field>,
    /// Its field and that field's descendants.
    pub(crate) fields: &'a [Field],
}

impl NamedColumn<'_> {
    pub(crate) fn level(&self) -> usize {
        let is_array = |field: &&Field| field.kind == Kind::Array;
        self.wrappers.iter().filter(is_array).count()
    }

    /// Whether the host can copy it as `array[].member`, which reaches only into the outermost array.
    pub(crate) fn is_copyable_member(&self) -> bool {
        match &self.wrappers[..] {
            [_array, item] => item.kind == Kind::Struct(1) && !item.nullable,
            _ => false,
        }
    }
}

pub(crate) struct Columns<'a> {
    source: &'a [Field],
    /// What exploding has made, outermost first, less the arrays that were exploded in turn.
    of_items: Vec<NamedColumn<'a>>,
}

impl<'a> Columns<'a> {
    /// Explodes these arrays. The first is a column of the source, and each other lies in the items
    /// of the one before it.
    pub(crate) fn new(source: &'a [Field], exploded: &[String]) -> Result<Self, Error> {
        let mut columns = Self {
            source,
            of_items: Vec::new(),
        };
        for (level, name) in exploded.iter().enumerate() {
            let array = if level == 0 {
                columns.in_source(name)?
            } else {
                columns.take_inner_array(name, level)?
            };
            columns.explode(array)?;
        }
        Ok(columns)
    }

    pub(crate) fn of_items(&self) -> &[NamedColumn<'a>] {
        &self.of_items
    }

    pub(crate) fn in_source(&self, name: &str) -> Result<NamedColumn<'a>, Error> {
        Ok(NamedColumn {
            name: name.into(),
            path: name.into(),
            wrappers: Vec::new(),
            fields: raw::find(self.source, name)?,
        })
    }

    /// The column of the items that has this path, or else this name. It fails if several have the name.
    pub(crate) fn in_items(&self, name: &str) -> Result<Option<&NamedColumn<'a>>, Error> {
        if let Some(column) = self.of_items.iter().find(|column| column.path == name) {
            return Ok(Some(column));
        }

        let mut namesakes = self.of_items.iter().filter(|column| column.name == name);
        let first = namesakes.next();
        if let (Some(first), Some(second)) = (first, namesakes.next()) {
            return Err(Error(format!(
                "{name:?} is ambiguous; write {:?} or {:?}",
                first.path, second.path
            )));
        }
        Ok(first)
    }

    /// The column that a condition means. A scalar of the source comes before an item's namesake.
    pub(crate) fn to_test(&self, name: &str) -> Result<NamedColumn<'a>, Error> {
        let in_source = self.in_source(name);
        if let Ok(column) = &in_source
            && is_scalar(column.fields[0].kind)
        {
            return in_source;
        }
        if let Some(column) = self.in_items(name)? {
            return Ok(column.clone());
        }

        match in_source {
            Err(Error(reason)) if !self.of_items.is_empty() => {
                let paths = Vec::from_iter(self.of_items.iter().map(|column| column.path.as_str()));
                Err(Error(format!("{reason}, {}", paths.join(", "))))
            }
            other => other,
        }
    }

    fn take_inner_array(&mut self, name: &str, level: usize) -> Result<NamedColumn<'a>, Error> {
        let is_at_level = |column: &NamedColumn| column.level() == level;
        let is_wanted = |column: &NamedColumn| is_at_level(column) && column.name == name;
        if let Some(index) = self.of_items.iter().position(is_wanted) {
            return Ok(self.of_items.remove(index));
        }

        let candidates = self.of_items.iter().filter(|column| is_at_level(column));
        let names = Vec::from_iter(candidates.map(|column| column.name.as_str())).join(", ");
        Err(Error(format!(
            "`explode` has {name:?}, which is not in the items of the array before it; they have: {names}"
        )))
    }

    /// A tuple with named members gives a column for each. Any other item is one column, with the
    /// array's name.
    fn explode(&mut self, array: NamedColumn<'a>) -> Result<(), Error> {
        if array.fields[0].kind != Kind::Array {
            let path = &array.path;
            return Err(format!("{path:?} is not an Array, and so cannot be exploded").into());
        }
        let item = &array.fields[1..];
        let mut wrappers = array.wrappers;
        wrappers.push(array.fields[0].clone());

        let first_member = raw::children(item).next();
        let has_named_members = first_member.is_some_and(|member| !item[member].name.is_empty());
        if !has_named_members {
            self.of_items.push(NamedColumn {
                name: array.name,
                path: array.path,
                wrappers,
                fields: item,
            });
            return Ok(());
        }

        wrappers.push(Field {
            kind: Kind::Struct(1),
            ..item[0].clone()
        });
        for member in raw::children(item) {
            let name = &item[member].name;
            self.of_items.push(NamedColumn {
                name: name.clone(),
                path: format!("{}.{name}", array.path),
                wrappers: wrappers.clone(),
                fields: raw::subtree(&item[member..]),
            });
        }
        Ok(())
    }
}

fn is_scalar(kind: Kind) -> bool {
    !matches!(kind, Kind::Array | Kind::Map | Kind::Struct(_))
}
