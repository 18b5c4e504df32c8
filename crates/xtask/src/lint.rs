//! The first half of `cargo xtask test`: formatters, linters and the check of dependencies.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use xtask::cargo::{cargo, cargo_for_native_plugins};
use xtask::paths;
use xtask::process::run as run_command;
use xtask::tools::{self, WASM_TARGET};

/// Runs every check, quick ones first, and stops at the first that fails.
///
/// The two arguments are the tools that a machine may lack. A check whose tool is `None` is left out.
pub(crate) fn run(cargo_deny: Option<&Path>, node_bin: Option<&Path>) -> Result<()> {
    check_rust_format()?;
    xtask::stock::check_current()?;
    if let Some(cargo_deny) = cargo_deny {
        check_dependencies(cargo_deny)?;
    }
    lint_rust()?;
    check_rust_docs()?;
    lint_python()?;
    if let Some(node_bin) = node_bin {
        lint_javascript(node_bin)?;
    }
    Ok(())
}

/// Checks the alert rules and runs their tests. It needs Prometheus's `promtool` on `PATH`.
pub(crate) fn check_alert_rules() -> Result<()> {
    let promtool = Path::new("promtool");
    run_tool(promtool, "check rules deploy/alerts.yml")?;
    run_tool(promtool, "test rules deploy/alerts_test.yml")
}

fn check_rust_format() -> Result<()> {
    for workspace in [paths::root(), paths::root().join("plugins")] {
        run_command(cargo("fmt --all --check").current_dir(workspace))?;
    }
    Ok(())
}

/// Applies `deny.toml`. Advisories are not checked, since their database would have to be fetched,
/// and a commit that passed yesterday could fail today.
fn check_dependencies(cargo_deny: &Path) -> Result<()> {
    run_tool(cargo_deny, "--locked check licenses sources bans")?;

    // The plugins use only some of the licences that the file allows.
    let arguments = format!(
        "--locked --manifest-path plugins/Cargo.toml --target {WASM_TARGET} \
         check --config deny.toml --allow license-not-encountered licenses sources"
    );
    run_tool(cargo_deny, &arguments)
}

fn lint_rust() -> Result<()> {
    let mut host = cargo("clippy --locked --workspace --all-targets --all-features -- -D warnings");
    run_command(&mut host)?;

    let mut plugins = cargo_for_native_plugins("clippy --locked --all-targets -- -D warnings");
    run_command(&mut plugins)
}

/// Finds broken links and bad markup in doc comments.
fn check_rust_docs() -> Result<()> {
    let mut doc = cargo("doc --locked --workspace --all-features --no-deps");
    // Asking for examples turns on the features of dev-dependencies, as clippy's `--all-targets`
    // does. Without them, tokio and all that depends on it would be checked a second time.
    doc.args(["--lib", "--bin", "weirhouse", "--examples"]);
    doc.env("RUSTDOCFLAGS", "-D warnings");
    run_command(&mut doc)
}

fn lint_python() -> Result<()> {
    let python_bin = tools::python_tools()?;
    run_tool(&python_bin.join("ruff"), "check --quiet .")?;
    run_tool(&python_bin.join("mypy"), "--config-file mypy.ini")
}

fn lint_javascript(node_bin: &Path) -> Result<()> {
    run_tool(&node_bin.join("eslint"), ".")?;
    // ESLint's parser for TypeScript does not work with version 7 of the compiler.
    run_tool(
        &node_bin.join("oxlint"),
        "--deny-warnings sdks/js/template-ts tests/conformance/plugin.ts tests/plugins/javascript/types.ts",
    )?;

    let mut tsc = Command::new(node_bin.join("tsc"));
    tsc.args(["--project", "sdks/js", "--typeRoots"])
        .arg(node_bin.with_file_name("@types"))
        .current_dir(paths::root());
    run_command(&mut tsc)
}

/// Runs a program in the top folder of the checkout. `arguments` are separated by spaces.
fn run_tool(program: &Path, arguments: &str) -> Result<()> {
    let mut command = Command::new(program);
    command
        .args(arguments.split(' '))
        .current_dir(paths::root());
    run_command(&mut command)
}
