//! Writes `rules.json`, from the ua-parser project's rules.
//!
//! The `ua-parser` crate's package has them, under the same licence as its code, but the crate does
//! not export them. So this asks Cargo where that package is.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::{Map, Value, json};
use yaml_rust2::{Yaml, YamlLoader};

const PACKAGE: &str = "ua-parser";
const RULES_IN_PACKAGE: &str = "uap-core/regexes.yaml";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=Cargo.toml");
    let path = package_folder()?.join(RULES_IN_PACKAGE);
    let text = fs::read_to_string(&path)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let documents = YamlLoader::load_from_str(&text)?;
    let sections = documents.first().ok_or("the file of rules is empty")?;

    // The other rules for devices tell one model from another, and would double the time to start.
    let mut bot_rules = rules(&sections["device_parsers"])?;
    bot_rules.retain(|rule| rule["device_replacement"] == "Spider");

    let all_rules = json!({
        "user_agent_parsers": rules(&sections["user_agent_parsers"])?,
        "os_parsers": rules(&sections["os_parsers"])?,
        "device_parsers": bot_rules,
    });
    let output = Path::new(&env::var("OUT_DIR")?).join("rules.json");
    fs::write(output, all_rules.to_string())?;
    Ok(())
}

fn package_folder() -> Result<PathBuf, Box<dyn Error>> {
    let output = Command::new(env::var("CARGO")?)
        .args(["metadata", "--format-version", "1", "--filter-platform"])
        .arg(env::var("TARGET")?)
        .output()?;
    if !output.status.success() {
        let reason = String::from_utf8_lossy(&output.stderr);
        return Err(format!("`cargo metadata` failed: {reason}").into());
    }

    let metadata: Value = serde_json::from_slice(&output.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let package = packages.find(|package| package["name"] == PACKAGE);
    let manifest = package.and_then(|package| package["manifest_path"].as_str());
    let manifest = manifest.ok_or(format!("`cargo metadata` does not list {PACKAGE}"))?;
    Ok(Path::new(manifest).with_file_name(""))
}

/// Converts a list of rules, each of which maps strings to strings or nulls.
fn rules(section: &Yaml) -> Result<Vec<Value>, Box<dyn Error>> {
    let mut converted = Vec::new();
    for rule in section.as_vec().ok_or("a section of rules is not a list")? {
        let mut object = Map::new();
        for (key, value) in rule.as_hash().ok_or("a rule is not a map")? {
            let key = key.as_str().ok_or("a rule's key is not a string")?;
            if value.is_null() {
                continue;
            }
            let value = value.as_str().ok_or("a rule's value is not a string")?;
            object.insert(key.into(), value.into());
        }
        converted.push(object.into());
    }
    Ok(converted)
}
