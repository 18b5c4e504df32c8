//! `weirhouse plugin new`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Language;

/// Each file's path in the repository, and its text. `build.rs` lists them.
const FILES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));
const STOCK: [&str; 5] = ["debezium", "redact", "regex", "rollup", "select"];
const IGNORED: &str = "*.wasm\n/target/\n/node_modules/\n/.venv/\n__pycache__/\n";

#[derive(clap::Args)]
pub struct Arguments {
    /// The folder to make. Its last part names the plugin
    name: PathBuf,
    #[arg(long, value_enum, default_value_t = Language::Rust)]
    lang: Language,
    /// Start from a stock plugin's source, which is Rust
    #[arg(long, value_name = "STOCK", value_parser = STOCK)]
    from: Option<String>,
}

/// The files under `from`, as they are named under `to`.
fn moved(from: &str, to: &str) -> Vec<(String, String)> {
    let files = FILES
        .iter()
        .filter_map(|(path, text)| Some((path.strip_prefix(from)?, text)));
    files
        .map(|(rest, text)| (format!("{to}{rest}"), (*text).to_owned()))
        .collect()
}

/// The plugin's own files, and the SDK's.
fn files(language: Language, model: &str) -> [Vec<(String, String)>; 2] {
    let mut own = moved(&format!("plugins/{model}/"), "");
    own.retain(|(path, _)| match language {
        Language::Rust => path != "rustfmt.toml",
        _ => path == "weirhouse.toml" || path.ends_with(".jsonl"),
    });
    let sdk = match language {
        Language::Rust => [moved("crates/", "sdk/crates/"), moved("wit/", "sdk/wit/")],
        Language::Python => {
            own.extend(moved("sdks/python/template/", ""));
            [
                moved("sdks/python/weirhouse", "weirhouse"),
                moved("wit/", "wit/"),
            ]
        }
        Language::Js => {
            own.extend(moved("sdks/js/template/", ""));
            [
                moved("sdks/js/weirhouse/", "weirhouse/"),
                moved("wit/", "wit/"),
            ]
        }
    };
    [own, sdk.concat()]
}

pub fn run(
    Arguments {
        name: folder,
        lang,
        from,
    }: &Arguments,
) -> Result<()> {
    let name = folder
        .file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default();
    ensure!(
        name.starts_with(|char: char| char.is_ascii_alphabetic())
            && name.len() <= 64
            && name
                .chars()
                .all(|char| char.is_ascii_alphanumeric() || "_-".contains(char)),
        "{name:?} cannot name a plugin; use up to 64 letters, digits, '_' and '-', with a letter first"
    );
    ensure!(
        from.is_none() || *lang == Language::Rust,
        "the stock plugins are Rust; leave out --lang or --from"
    );
    let taken = folder
        .read_dir()
        .is_ok_and(|mut entries| entries.next().is_some());
    ensure!(
        !taken,
        "{} exists and is not empty; choose another name",
        folder.display()
    );

    let model = from.as_deref().unwrap_or("hello");
    let [mut own, sdk] = files(*lang, model);
    for (path, text) in &mut own {
        for pattern in ["name = \"@\"", "\"@.wasm\"", "\"view\":\"@\""] {
            *text = text.replace(&pattern.replace('@', model), &pattern.replace('@', name));
        }
        if path == "Cargo.toml" {
            *text = text.replace("../../crates/sdk", "sdk/crates/sdk")
                + "\n# It builds on its own, even inside another workspace.\n[workspace]\nexclude = [\"sdk\"]\n";
        }
    }
    for (path, text) in own
        .into_iter()
        .chain(sdk)
        .chain([(".gitignore".into(), IGNORED.into())])
    {
        let path = folder.join(path);
        let written = std::fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| std::fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
    }
    let (source, test) = match lang {
        Language::Rust => ("src/lib.rs", "cargo test"),
        Language::Python => ("plugin.py", "python3 -m unittest"),
        Language::Js => ("plugin.js", "npm test"),
    };
    let folder = folder.display();
    println!("Made {folder}, with the plugin in {source}. Next:\n\n  cd {folder}\n  {test}");
    println!("  weirhouse plugin build\n  weirhouse try sample.jsonl");
    Ok(())
}
