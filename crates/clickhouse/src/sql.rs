//! Just enough reading of SQL, as the server prints it.

use weirhouse_types::quote_text;

use crate::TableName;

/// The names in an expression, each with whether it is called.
pub fn words(sql: &str) -> Vec<(String, bool)> {
    let (mut words, mut rest) = (Vec::new(), sql);
    while let Some(first) = rest.chars().next() {
        let (word, after) = name(rest);
        if first != '\'' && !word.is_empty() {
            words.push((word, after.starts_with('(')));
        }
        rest = if after.len() < rest.len() {
            after
        } else {
            &rest[first.len_utf8()..]
        };
    }
    words
}

/// Takes a bare or quoted name, or a string.
pub fn name(text: &str) -> (String, &str) {
    let Some(mark) = text.chars().next().filter(|mark| "`'\"".contains(*mark)) else {
        let end = text
            .find(|char: char| !char.is_alphanumeric() && char != '_')
            .unwrap_or(text.len());
        return (text[..end].into(), &text[end..]);
    };
    let (mut name, mut chars) = (String::new(), text[1..].chars());
    while let Some(char) = chars.next().filter(|char| *char != mark) {
        name.extend(if char == '\\' {
            chars.next()
        } else {
            Some(char)
        });
    }
    (name, chars.as_str())
}

/// Splits at the commas outside brackets and quotes, up to the bracket that closes the list.
pub fn arguments(text: &str) -> Vec<&str> {
    let (mut parts, mut start, mut depth, mut rest) = (Vec::new(), text, 0, text);
    while let Some(char) = rest.chars().next().filter(|char| *char != ')' || depth > 0) {
        let before = &start[..start.len() - rest.len()];
        rest = if "`'\"".contains(char) {
            name(rest).1
        } else {
            &rest[char.len_utf8()..]
        };
        depth += i32::from(char == '(') - i32::from(char == ')');
        if char == ',' && depth == 0 {
            parts.push(before.trim());
            start = rest;
        }
    }
    parts.push(start[..start.len() - rest.len()].trim());
    parts
}

/// The names in a list of expressions, or `None` if one of those is more than a name.
pub(crate) fn column_names(list: &str) -> Option<Vec<String>> {
    let mut names = Vec::new();
    for expression in arguments(list) {
        let (name, rest) = name(expression);
        if name.is_empty()
            || !rest.is_empty()
            || expression.starts_with(|first: char| first == '\'' || first.is_ascii_digit())
        {
            return None;
        }
        names.push(name);
    }
    Some(names)
}

/// The table after `TO` in a materialized view's definition.
pub fn view_target(create: &str) -> Option<TableName> {
    fn qualified(text: &str) -> Option<(TableName, &str)> {
        let (database, rest) = name(text);
        let (table, rest) = name(rest.strip_prefix('.')?);
        Some((TableName { database, table }, rest))
    }
    let (_, rest) = qualified(create.strip_prefix("CREATE MATERIALIZED VIEW ")?)?;
    Some(qualified(rest.strip_prefix(" TO ")?)?.0)
}

/// The texts as SQL strings, with commas between them.
pub fn text_list(texts: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = texts.into_iter().map(|text| quote_text(text.as_ref()));
    Vec::from_iter(quoted).join(", ")
}

/// The year and the month of what `version()` gives.
pub(crate) fn version_numbers(version: &str) -> Vec<u32> {
    let parts = version.split('.').take(2);
    parts.filter_map(|part| part.parse().ok()).collect()
}

/// The arguments in the brackets after an engine's name, if it has any.
pub(crate) fn engine_arguments(engine_full: &str) -> Vec<&str> {
    let (_, rest) = name(engine_full);
    rest.strip_prefix('(').map(arguments).unwrap_or_default()
}

/// The value that a table's own SETTINGS give a setting.
pub(crate) fn engine_setting(engine_full: &str, setting: &str) -> Option<String> {
    let (_, settings) = engine_full.rsplit_once(" SETTINGS ")?;
    let mut items = arguments(settings).into_iter();
    let value = items.find_map(|item| item.strip_prefix(setting)?.strip_prefix(" = "))?;
    Some(name(value).0)
}

pub(crate) struct DistributedEngine {
    /// It may hold macros.
    pub cluster: String,
    /// The table on each shard.
    pub table: TableName,
    pub sharding_key: String,
}

impl DistributedEngine {
    /// `None` for any other engine. `database` is the Distributed table's own.
    pub fn parse(engine_full: &str, database: &str) -> Option<Self> {
        let arguments = arguments(engine_full.strip_prefix("Distributed(")?);
        let [cluster, stated_database, table, rest @ ..] = &arguments[..] else {
            return None;
        };
        let mut stated_database = name(stated_database).0;
        if stated_database.is_empty() {
            stated_database = database.to_owned();
        }
        Some(Self {
            cluster: name(cluster).0,
            table: TableName {
                database: stated_database,
                table: name(table).0,
            },
            sharding_key: rest.first().copied().unwrap_or_default().to_owned(),
        })
    }
}
