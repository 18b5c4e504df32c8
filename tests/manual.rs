//! The manual's configs, commands and links are valid. `on_real_kafka/manual.rs` follows its steps.

use std::path::Path;

use xtask::paths;

use crate::rig::{Folder, Page, expect_success, plugin};

/// Completes a config that shows only some keys.
const STREAM: &str = "[[stream]]\nname = 's'\ncolumns = 'ts DateTime'\nview = [{ name = 'v' }]\n";

/// Each page's path from the repository's root.
fn page_paths() -> Vec<String> {
    let mut paths = ["README.md", "CONTRIBUTING.md", "wit/README.md"]
        .map(String::from)
        .to_vec();
    for entry in paths::root().join("docs").read_dir().unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".md") {
            paths.push(format!("docs/{name}"));
        }
    }
    paths
}

/// A folder with the config, and the files that the manual's configs name.
fn folder_with(shown_config: &str) -> Folder {
    let config = if shown_config.contains("[[stream]]") {
        shown_config.to_owned()
    } else {
        format!("{STREAM}{shown_config}")
    };
    let folder = Folder::with_config(&config);
    let wasm = |name| std::fs::read(plugin(name)).unwrap();
    folder.write("visits/visits.wasm", wasm("hello"));
    folder.write("customers.csv", "id,plan\n1,team\n");
    folder.write("secrets/kafka", "secret");
    folder
}

#[test]
fn every_config_is_accepted() {
    let mut configs = Vec::new();
    for path in page_paths() {
        configs.extend(Page::read(&path).blocks_of("toml"));
    }
    assert!(configs.len() >= 10, "found only {}", configs.len());

    for config in configs {
        println!("{config}");
        let folder = folder_with(&config);
        folder.write("sample.jsonl", "{}");
        let mut command = folder.command("try sample.jsonl");
        command
            .env("KAFKA_BROKERS", "127.0.0.1:9092")
            .env("CLICKHOUSE_URL", "http://127.0.0.1:8123")
            .env("CLICKHOUSE_PASSWORD", "secret");

        expect_success(&mut command);
    }
}

/// The arguments of each `weirhouse` command on a page, in its shell blocks and in its prose.
fn commands_of(page: &Page) -> Vec<String> {
    let prose = page.prose();
    let scripts = page.blocks_of("sh");
    let code_spans = prose.split('`').skip(1).step_by(2);
    let script_lines = scripts.iter().flat_map(|script| script.lines());

    let mut commands = Vec::new();
    for line in code_spans.chain(script_lines) {
        if let Some(arguments) = line.strip_prefix("weirhouse ") {
            // A comment or a redirection is for the shell.
            let words = arguments.split_whitespace();
            let words: Vec<&str> = words
                .take_while(|word| !["#", ">"].contains(word))
                .collect();
            commands.push(words.join(" "));
        }
    }
    commands
}

#[test]
fn every_command_and_flag_exists() {
    let mut commands = Vec::new();
    for path in page_paths() {
        commands.extend(commands_of(&Page::read(&path)));
    }
    commands.sort();
    commands.dedup();
    assert!(commands.len() >= 30, "found only {}", commands.len());

    let folder = Folder::new();
    for arguments in commands {
        // Arguments are read from left to right, so a wrong one fails before `--help` is reached.
        expect_success(&mut folder.command(&format!("{arguments} --help")));
    }
}

/// The anchor that GitHub gives each of a page's headings.
fn anchors_of(page: &Page) -> Vec<String> {
    let mut anchors = Vec::new();
    for line in page.prose().lines().filter(|line| line.starts_with('#')) {
        let mut anchor = line.trim_start_matches(['#', ' ']).to_lowercase();
        anchor.retain(|letter| letter.is_alphanumeric() || " -_".contains(letter));
        anchors.push(anchor.replace(' ', "-"));
    }
    anchors
}

/// The targets of a page's links into this repository.
fn links_of(page: &Page) -> Vec<String> {
    let mut links = Vec::new();
    for from_target in page.prose().split("](").skip(1) {
        let (target, _) = from_target.split_once(')').unwrap();
        if !target.contains("://") {
            links.push(target.to_owned());
        }
    }
    links
}

/// Whether a link on the page at `path` leads to a file, and to a heading if it names one.
fn leads_somewhere(link: &str, path: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() {
        Path::new(path).to_owned()
    } else {
        Path::new(path).with_file_name(file)
    };
    if !paths::root().join(&target).exists() {
        return false;
    }
    if anchor.is_empty() {
        return true;
    }
    let anchors = anchors_of(&Page::read(target.to_str().unwrap()));
    anchors.iter().any(|other| other == anchor)
}

#[test]
fn every_link_leads_somewhere() {
    let mut link_count = 0;
    let mut broken = Vec::new();

    for path in page_paths() {
        for link in links_of(&Page::read(&path)) {
            link_count += 1;
            if !leads_somewhere(&link, &path) {
                broken.push(format!("{path}: {link}"));
            }
        }
    }

    assert!(link_count >= 100, "found only {link_count}");
    assert!(broken.is_empty(), "{broken:#?}");
}
