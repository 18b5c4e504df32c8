//! Chooses columns for rows of JSON, and types for their arrays and objects.

use std::collections::{HashMap, HashSet};
use std::mem::discriminant;

use weirhouse_decode::Path;
use weirhouse_types::Type;

use super::guess::{DraftColumn, Guess, few_of};
use super::names::{UniqueNames, is_plain, plain_name, suggests_map};
use super::scalars::guess_scalar;
use crate::recognition::node::Node;

/// An object with more keys than this is a Map, whatever they are.
const MAX_MEMBERS: usize = 200;
/// An object whose keys come and go is a Map only if it has at least this many.
const MIN_MAP_KEYS: usize = 5;
/// With more keys than this, only the common ones get columns.
const MAX_COLUMNS: usize = 500;

/// A value that gets a column.
pub(super) struct Leaf {
    /// The keys that lead to it.
    pub keys: Vec<String>,
    pub guess: Guess,
}

/// One key of some objects, with its values that are not null.
struct Member<'a> {
    key: &'a str,
    values: Vec<&'a Node>,
    /// In how many of the objects it is, null or not.
    count: usize,
}

/// In the order in which they first come.
fn members_of<'a>(objects: &[&'a Node]) -> Vec<Member<'a>> {
    let mut members: Vec<Member<'_>> = Vec::new();
    let mut positions = HashMap::new();
    for (key, value) in objects.iter().flat_map(|object| object.members()) {
        let position = *positions.entry(key.as_str()).or_insert(members.len());
        if position == members.len() {
            members.push(Member {
                key,
                values: Vec::new(),
                count: 0,
            });
        }
        members[position].count += 1;
        if *value != Node::Null {
            members[position].values.push(value);
        }
    }
    members
}

/// The rows that have one of the usual keys. If only a few have none, those are some other producer's.
pub(super) fn without_strays<'a>(rows: &[&'a Node]) -> Vec<&'a Node> {
    let members = members_of(rows).into_iter();
    let usual_keys: HashSet<&str> = members
        .filter(|member| member.count * 2 > rows.len())
        .map(|member| member.key)
        .collect();
    let is_usual = |row: &&Node| {
        let mut members = row.members().iter();
        members.any(|(key, _)| usual_keys.contains(key.as_str()))
    };
    let usual: Vec<&Node> = rows.iter().copied().filter(is_usual).collect();
    if rows.len() - usual.len() > 2 * few_of(rows.len()) {
        return rows.to_vec();
    }
    usual
}

/// A column for each key of the rows, and for each key of an object inside them whose keys stay the same.
///
/// Also returns how many were left out.
pub(super) fn flattened_columns(rows: &[&Node]) -> (Vec<DraftColumn>, usize) {
    let mut members = members_of(rows);
    let mut left_out = 0;
    if members.len() > MAX_COLUMNS {
        let key_count = members.len();
        members.retain(|member| member.count * 10 >= rows.len());
        left_out = key_count - members.len();
    }

    let mut leaves = Vec::new();
    add_leaves(&members, &[], rows.len(), &mut leaves);
    left_out += leaves.len().saturating_sub(MAX_COLUMNS);
    leaves.truncate(MAX_COLUMNS);
    (name_leaves(leaves), left_out)
}

/// A column for each key of the rows, under just that name, as a copy of a table has.
pub(super) fn same_columns(rows: &[&Node]) -> Vec<DraftColumn> {
    let members = members_of(rows).into_iter().take(MAX_COLUMNS);
    let members = members.filter(|member| !member.key.is_empty());
    let column_of = |member: Member<'_>| DraftColumn {
        name: member.key.to_owned(),
        guess: guess_values(member.key, &member.values, rows.len()),
    };
    members.map(column_of).collect()
}

fn add_leaves(members: &[Member<'_>], parents: &[String], rows: usize, leaves: &mut Vec<Leaf>) {
    for member in members {
        let keys = [parents, &[member.key.to_owned()]].concat();
        if let Some(objects) = nearly_all_objects(&member.values) {
            let inner = members_of(&objects);
            if !have_varying_keys(member.key, &inner, objects.len()) {
                let misfits = member.values.len() - objects.len();
                let first_leaf = leaves.len();
                add_leaves(&inner, &keys, rows - misfits, leaves);
                for leaf in &mut leaves[first_leaf..] {
                    leaf.guess.has_misfits |= misfits > 0;
                }
                continue;
            }
        }
        let guess = guess_values(member.key, &member.values, rows);
        leaves.push(Leaf { keys, guess });
    }
}

/// Names each by its keys, with dots between them, and gives it a `path` if the name would not lead to its value.
///
/// An Array has `_` in place of the dots, or else ClickHouse would take `a.x` and `a.y` for one Nested, and demand that
/// they be of one length. Those that keep their keys' names are named first, so that no other takes such a name.
pub(super) fn name_leaves(leaves: Vec<Leaf>) -> Vec<DraftColumn> {
    let wanted_name = |leaf: &Leaf| {
        let is_array = matches!(leaf.guess.ty.bare(), Type::Array(_));
        let parts: Vec<String> = leaf.keys.iter().map(|key| plain_name(key)).collect();
        parts.join(if is_array { "_" } else { "." })
    };
    // The name `a.b` would take both the key of that name, and `b` inside `a`.
    let mut leaves_by_dotted_name = HashMap::<String, usize>::new();
    for leaf in &leaves {
        *leaves_by_dotted_name
            .entry(leaf.keys.join("."))
            .or_default() += 1;
    }
    let leads_to_value = |name: &str, leaf: &Leaf| {
        let is_own = name == leaf.keys.join(".") && leaves_by_dotted_name[name] == 1;
        is_own && leaf.keys.iter().all(|key| is_plain(key))
    };

    let mut order: Vec<usize> = (0..leaves.len()).collect();
    order.sort_by_key(|&index| !leads_to_value(&wanted_name(&leaves[index]), &leaves[index]));
    let mut unique_names = UniqueNames::default();
    let mut names = vec![String::new(); leaves.len()];
    for index in order {
        names[index] = unique_names.take(&wanted_name(&leaves[index]));
    }

    let mut columns = Vec::new();
    for (name, mut leaf) in names.into_iter().zip(leaves) {
        if !leads_to_value(&name, &leaf) {
            leaf.guess.own_options().path = Some(Path::Keys(leaf.keys));
        }
        columns.push(DraftColumn {
            name,
            guess: leaf.guess,
        });
    }
    columns
}

/// The type for values that are not null, which were found in so many `places`. It is Nullable if some had none.
pub(super) fn guess_values(name: &str, values: &[&Node], places: usize) -> Guess {
    let is_array = |node: &&Node| matches!(node, Node::Array(_));
    let array_count = values.iter().copied().filter(is_array).count();

    let guess = if let Some(objects) = nearly_all_objects(values) {
        guess_object(name, &objects).with_misfits(values.len() - objects.len(), values.len())
    } else if is_nearly_all(array_count, values.len()) {
        guess_array(name, values).with_misfits(values.len() - array_count, values.len())
    } else {
        guess_scalar(name, values)
    };
    if values.len() < places {
        guess.nullable()
    } else {
        guess
    }
}

fn is_nearly_all(count: usize, total: usize) -> bool {
    count > 0 && total - count <= few_of(total)
}

fn nearly_all_objects<'a>(values: &[&'a Node]) -> Option<Vec<&'a Node>> {
    let is_object = |node: &&Node| matches!(node, Node::Object(_));
    let objects: Vec<&Node> = values.iter().copied().filter(is_object).collect();
    if is_nearly_all(objects.len(), values.len()) {
        Some(objects)
    } else {
        None
    }
}

/// The items of those values that are arrays.
pub(super) fn items_of<'a>(values: &[&'a Node]) -> Vec<&'a Node> {
    let items = values.iter().flat_map(|node| match node {
        Node::Array(items) => items.as_slice(),
        _ => &[],
    });
    items.collect()
}

pub(super) fn without_nulls<'a>(values: impl IntoIterator<Item = &'a Node>) -> Vec<&'a Node> {
    let values = values.into_iter();
    values.filter(|node| **node != Node::Null).collect()
}

fn guess_array(name: &str, values: &[&Node]) -> Guess {
    let items = items_of(values);
    let item = guess_values(name, &without_nulls(items.iter().copied()), items.len());
    Guess {
        ty: Type::array(item.ty.clone()),
        ..item
    }
}

fn guess_object(name: &str, objects: &[&Node]) -> Guess {
    let members = members_of(objects);
    let has_awkward_key = members.iter().any(|member| !can_name_member(member.key));
    if has_awkward_key || have_varying_keys(name, &members, objects.len()) {
        return guess_map(name, &members);
    }
    let guess_member = |member: &Member<'_>| {
        let guess = guess_values(member.key, &member.values, objects.len());
        (member.key.to_owned(), guess)
    };
    Guess::tuple(members.iter().map(guess_member).collect())
}

/// Whether every ClickHouse takes it as the name of a Tuple's member.
fn can_name_member(key: &str) -> bool {
    let is_awkward = |character: char| character == '.' || character.is_control();
    let begins_with_digit = key.starts_with(|first: char| first.is_ascii_digit());
    !key.is_empty() && !begins_with_digit && !key.contains(is_awkward) && key != "null"
}

/// A key that is yet to come may have a value of any kind, so only numbers and structures get a type of their own.
fn guess_map(name: &str, members: &[Member<'_>]) -> Guess {
    let values: Vec<&Node> = members
        .iter()
        .flat_map(|member| &member.values)
        .copied()
        .collect();
    let places = members.iter().map(|member| member.count).sum();
    let mut value = guess_values(name, &values, places);
    let are_texts = values.iter().any(|node| matches!(node, Node::Text(_)));
    if are_texts || value.has_misfits {
        value = Guess::new(Type::String);
        if values.len() < places {
            value = value.nullable();
        }
    }
    Guess {
        ty: Type::map(Type::String, value.ty.clone()),
        ..value
    }
}

/// Whether the keys are data, as labels or ids are, rather than the names of fields.
fn have_varying_keys(name: &str, members: &[Member<'_>], objects: usize) -> bool {
    if members.is_empty() || members.len() > MAX_MEMBERS {
        return true;
    }
    let is_id = |member: &&Member<'_>| member.key.starts_with(|first: char| first.is_ascii_digit());
    if members.iter().filter(is_id).count() * 2 > members.len() {
        return true;
    }

    let pairs: usize = members.iter().map(|member| member.count).sum();
    let possible_pairs = members.len() * objects;
    let values = members.iter().flat_map(|member| &member.values);
    let kinds: HashSet<_> = values.map(|node| discriminant(*node)).collect();
    let are_sparse = members.len() >= MIN_MAP_KEYS && pairs * 2 < possible_pairs;
    let are_very_sparse = pairs * 10 < possible_pairs;
    are_very_sparse
        || (are_sparse && kinds.len() <= 1)
        || (suggests_map(name) && pairs < possible_pairs)
}
