//! The manual's steps work as they are written, and print what it shows.

use std::path::Path;
use std::process::Command;

use xtask::{paths, tools};

use crate::rig::{BINARY, Page, Rig, expect_success, has_shown_output, wait_for};

/// Tests run side by side, so their hosts cannot all have the default port.
const ANY_ADMIN_PORT: &str = "admin.listen = '127.0.0.1:0'\n";

/// A page with the rig's name for the tutorial's topic, database and stream.
fn page_for(rig: &Rig, path: &str) -> Page {
    Page::read(path).replacing("tutorial", &rig.name)
}

/// Runs a script in the rig's folder, as a reader who has exported the servers' addresses would.
#[track_caller]
fn run_script(rig: &Rig, script: &str) -> String {
    let binary_folder = Path::new(BINARY).parent().unwrap();
    let search_path = tools::path_with([binary_folder.to_owned()]).unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-e", "-c", script])
        .current_dir(rig.folder.path())
        .env("PATH", search_path)
        .env("KAFKA_BROKERS", &rig.brokers.address)
        .env("CLICKHOUSE_URL", &rig.url)
        .env("STATE_DIRECTORY", paths::target().join("state"));
    expect_success(&mut shell)
}

#[track_caller]
fn assert_shown(actual: &str, shown: &str) {
    assert!(
        has_shown_output(actual, shown),
        "the manual shows:\n{shown}\nbut it is:\n{actual}"
    );
}

#[test]
fn the_tutorial_works_word_for_word_with_kcat() {
    let rig = Rig::new(1);
    rig.folder.write_config(ANY_ADMIN_PORT);
    // The rig has done what comes before, and the tutorial creates the database itself.
    let steps = page_for(&rig, "docs/tutorial.md").starting_at("Describe the messages");
    rig.query(&format!("DROP DATABASE {}", rig.name));

    let mut last_output = String::new();
    for block in steps.blocks() {
        match block.language.as_str() {
            "json" => rig.folder.write("hits.jsonl", &block.text),
            "toml" => rig.extend_config(&block.text),
            "sh" => last_output = run_script(&rig, &block.text),
            "text" => assert_shown(&last_output, &block.text),
            other => panic!("what does a reader do with a block of {other}?"),
        }
    }

    assert_eq!(rig.count("hits"), 3);
    assert_eq!(rig.count_dead_letters(), 0);
}

/// Leaves only the words and the layout, since times, ports, rates and versions differ from run to run.
fn without_digits(text: &str) -> String {
    let words = text.split_inclusive([' ', '\n']);
    let text = String::from_iter(words.map(|word| {
        if is_version(word.trim_end()) {
            return word.replace(|letter: char| letter.is_ascii_hexdigit(), "");
        }
        word.to_owned()
    }));
    text.replace(|letter: char| letter.is_ascii_digit() || letter == '─', "")
}

fn is_version(word: &str) -> bool {
    word.len() == 8 && word.chars().all(|letter| letter.is_ascii_hexdigit())
}

/// Runs a command until its output is what the manual shows, but for the digits.
#[track_caller]
fn wait_until_shown(shown: &str, run_command: impl Fn() -> String) {
    wait_for(shown, || {
        let actual = run_command();
        println!("{actual}");
        has_shown_output(&without_digits(&actual), &without_digits(shown))
    });
}

#[test]
fn the_commands_and_a_dead_letter_look_as_the_manual_shows_them() {
    let rig = Rig::new(1);
    let tutorial = page_for(&rig, "docs/tutorial.md");
    let messages = tutorial.first_block_of("json");
    rig.folder.write_config(ANY_ADMIN_PORT);
    rig.extend_config(&tutorial.first_block_of("toml"));
    rig.run("ddl --apply");
    let (_host, address) = rig.start_with_admin();

    // The tutorial's third message becomes a dead letter.
    rig.produce(messages.lines());
    rig.wait_for_rows("hits", 2);
    let dead_letters = page_for(&rig, "docs/dead-letters.md");
    let letter = rig.query(&dead_letters.first_block_of("sql"));
    let shown_letter = dead_letters.first_block_of("text");
    assert_shown(&without_digits(&letter), &without_digits(&shown_letter));

    // A row is deleted, found missing, and stored again.
    wait_for("the three messages to be committed", || {
        rig.run("verify hits --json").contains(r#""messages":3"#)
    });
    rig.query("DELETE FROM hits WHERE _offset = 1");
    let shown = page_for(&rig, "docs/verify.md").blocks_of("text");
    assert_shown(&rig.run_failing("verify hits"), &shown[0]);
    let traced = rig.run("trace --partition 0 --offset 2");
    assert_shown(&without_digits(&traced), &without_digits(&shown[1]));
    rig.run(&format!(
        "view repair hits --yes --range {}/0:1..2",
        rig.name
    ));
    rig.run("verify hits");

    // The table is renamed, which holds the view.
    rig.query("RENAME TABLE hits TO renamed");
    rig.produce(messages.lines());
    let shown = page_for(&rig, "docs/monitoring.md").blocks_of("text");
    let [shown_status, shown_doctor] = &shown[..] else {
        panic!("the page shows the output of two commands");
    };
    wait_until_shown(shown_status, || {
        rig.run(&format!("status --host {address}"))
    });
    wait_until_shown(shown_doctor, || {
        rig.run_failing(&format!("doctor --host {address}"))
    });
}

#[test]
fn the_sql_recipes_give_the_results_that_they_show() {
    let rig = Rig::new(1);
    let page = Page::read("docs/recipes.md");
    let name = &rig.name;
    let on_rigs_topic = format!("[[stream]]\ntopics = '{name}'\ngroup = '{name}'");
    let config = page.first_block_of("toml");
    rig.configure(&config.replace("[[stream]]", &on_rigs_topic));
    let (definitions, queries): (Vec<String>, Vec<String>) = page
        .blocks_of("sql")
        .into_iter()
        .partition(|statement| statement.starts_with("CREATE"));
    for definition in definitions {
        rig.query(&definition);
    }

    rig.produce(page.first_block_of("json").lines());
    rig.catch_up();

    let shown_results = page.blocks_of("text");
    assert_eq!(queries.len(), 3);
    assert_eq!(shown_results.len(), 3);
    for (query, shown) in queries.iter().zip(&shown_results) {
        let result = rig.query(&format!("{query} FORMAT PrettyCompactNoEscapes"));
        assert_shown(&result, shown);
    }
}
