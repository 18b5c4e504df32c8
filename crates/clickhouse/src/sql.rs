//! Just enough reading of SQL, as the server prints it.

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
