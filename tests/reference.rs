//! The published schema and the config reference are what the code takes. `UPDATE_DOCS=1` writes them again.

use serde_json::Value;

use crate::rig::*;

const MARK: &str =
    "<!-- The rest is made from crates/weirhouse/src/config/file.rs by tests/reference.rs. -->\n";

fn tables(schema: &Value, section: &Value, name: &str, into: &mut String) {
    let (mut rows, mut inner) = (String::new(), Vec::new());
    for (key, property) in section["properties"].as_object().unwrap() {
        let text = property.to_string();
        let target = text
            .split_once("#/definitions/")
            .map(|(_, rest)| &schema["definitions"][rest.split('"').next().unwrap()]);
        match target.filter(|target| target.get("properties").is_some()) {
            Some(target) => inner.push((key, property, target)),
            None => {
                rows += &format!(
                    "| `{key}` | {} |\n",
                    property["description"].as_str().expect(key)
                )
            }
        }
    }
    if !rows.is_empty() && name != "[stream.key.csv]" {
        *into += &format!("\n## `{name}`\n\n| Key | Meaning |\n|---|---|\n{rows}");
    }
    for (key, property, target) in inner {
        let path = format!("{}.{key}", name.trim_matches(['[', ']']));
        let name = match (path.trim_start_matches('.'), property["type"].as_str()) {
            (path, Some("array")) => format!("[[{path}]]"),
            (path, Some("object")) => format!("[{path}.NAME]"),
            (path, _) => format!("[{path}]"),
        };
        tables(schema, target, &name, into);
    }
}

#[test]
fn the_schema_and_the_reference_are_current() {
    let (text, root) = (
        output(&mut Folder::new("").command("schema"), true),
        xtask::tools::root(),
    );
    let (schema, mut reference): (Value, _) =
        (serde_json::from_str(&text).unwrap(), MARK.to_owned());
    tables(&schema, &schema, "", &mut reference);
    let docs = std::fs::read_to_string(root.join("docs/configuration.md")).unwrap();
    let reference = docs.split_once(MARK).unwrap().0.to_owned() + &reference;
    for (path, wanted) in [
        ("docs/weirhouse.schema.json", text),
        ("docs/configuration.md", reference),
    ] {
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(root.join(path), &wanted).unwrap();
        }
        assert!(
            std::fs::read_to_string(root.join(path)).unwrap() == wanted,
            "{path} is out of date; run this with UPDATE_DOCS=1"
        );
    }
}
