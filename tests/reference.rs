//! The published schema and the config reference are what the code takes.
//!
//! `UPDATE_DOCS=1` writes them again.

use serde_json::Value;

use crate::rig::{Folder, expect_success, read_from_checkout};

/// The line of `docs/configuration.md` below which it is generated.
const MARK: &str =
    "<!-- The rest is made from crates/weirhouse/src/config/file.rs by tests/reference.rs. -->\n";

/// These have the keys of an earlier section, and get no table of their own.
const REPEATED_SECTIONS: [&str; 4] = [
    "[stream.key.csv]",
    "[stream.view.files.NAME]",
    "[[stream.view.step]]",
    "[stream.view.step.files.NAME]",
];

/// A section of the config file.
struct Section<'a> {
    /// As TOML writes it, such as `[[stream]]`. The top level's is empty.
    header: String,
    /// Its part of the JSON schema.
    definition: &'a Value,
}

/// The definition that a property refers to, if that is a section with keys rather than a value.
fn section_definition<'a>(schema: &'a Value, property: &Value) -> Option<&'a Value> {
    // The reference may be at any depth, under `items`, `anyOf` or the like.
    let text = property.to_string();
    let (_, from_name) = text.split_once("#/definitions/")?;
    let (name, _) = from_name.split_once('"').unwrap();
    let definition = &schema["definitions"][name];
    if definition.get("properties").is_some() {
        return Some(definition);
    }
    // A value may be a section or something shorter.
    section_definition(schema, definition)
}

fn subsection_header(parent_header: &str, key: &str, property: &Value) -> String {
    let path = match parent_header.trim_matches(['[', ']']) {
        "" => key.to_owned(),
        parent => format!("{parent}.{key}"),
    };
    if property["type"] == "array" {
        format!("[[{path}]]")
    } else if property.get("additionalProperties").is_some() {
        format!("[{path}.NAME]")
    } else {
        format!("[{path}]")
    }
}

/// Appends a Markdown table of the section's keys, and then those of the sections inside it.
fn write_tables(schema: &Value, section: &Section<'_>, markdown: &mut String) {
    let header = &section.header;
    let mut rows = String::new();
    let mut subsections = Vec::new();
    for (key, property) in section.definition["properties"].as_object().unwrap() {
        if let Some(definition) = section_definition(schema, property) {
            subsections.push(Section {
                header: subsection_header(header, key, property),
                definition,
            });
        } else {
            let description = property["description"].as_str().expect(key);
            rows += &format!("| `{key}` | {description} |\n");
        }
    }

    if !rows.is_empty() && !REPEATED_SECTIONS.contains(&header.as_str()) {
        *markdown += &format!("\n## `{header}`\n\n| Key | Meaning |\n|---|---|\n{rows}");
    }
    for subsection in &subsections {
        write_tables(schema, subsection, markdown);
    }
}

/// `docs/configuration.md` with its introduction as it is, and its tables made from the schema.
fn reference_page(schema: &Value) -> String {
    let current = read_from_checkout("docs/configuration.md");
    let (introduction, _) = current.split_once(MARK).unwrap();
    let mut page = format!("{introduction}{MARK}");
    let top_level = Section {
        header: String::new(),
        definition: schema,
    };
    write_tables(schema, &top_level, &mut page);
    page
}

#[track_caller]
fn assert_current(path: &str, expected: &str) {
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(xtask::paths::root().join(path), expected).unwrap();
    }
    // `assert_eq!` would print both files whole.
    assert!(
        read_from_checkout(path) == expected,
        "{path} is out of date; run this with UPDATE_DOCS=1"
    );
}

#[test]
fn the_schema_and_the_reference_are_current() {
    let schema_text = expect_success(&mut Folder::new().command("schema"));
    let schema: Value = serde_json::from_str(&schema_text).unwrap();

    let page = reference_page(&schema);

    assert_current("docs/weirhouse.schema.json", &schema_text);
    assert_current("docs/configuration.md", &page);
}
