//! Builds a JavaScript or TypeScript plugin with jco, and reports its errors in the author's terms.

use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, ensure};

use super::tool::Tool;

const JCO: Tool = Tool {
    name: "jco",
    local_folder: "node_modules/.bin",
    install_command: "npm install",
};
const TSC: Tool = Tool { name: "tsc", ..JCO };

/// The module that is compiled. The bundle that jco makes of it has the same name.
const ENTRY: &str = "weirhouse_guest.js";
/// What begins the line of stdout on which the SDK's `bundle.js` gives the bundle's source lines.
const SOURCE_LINES_PREFIX: &str = "weirhouse source lines: ";

/// How the lines begin that say only which tool has failed.
const TOOL_PREAMBLES: [&str; 6] = [
    "Error: Build failed with",
    "Error: Failed to initialize component",
    "Exception while evaluating top-level script",
    "Additionally, some promises were rejected",
    "Promise rejected but never handled",
    "Stack:",
];

pub(super) fn build(folder: &Path, output: &Path) -> Result<()> {
    if !folder.join("plugin.js").exists() {
        check_types(folder)?;
    }

    let mut command = JCO.command(folder)?;
    command
        .args(["componentize", ENTRY])
        .args(["--wit", "wit"])
        .args(["--bundle", "--bundle-config", "weirhouse/bundle.js"])
        .args(["--disable", "http", "fetch-event"])
        .arg("-o")
        .arg(output);
    let jco = capture(command)?;

    let stderr = String::from_utf8_lossy(&jco.stderr);
    if jco.status.success() {
        eprint!("{stderr}");
    } else {
        let source_lines = source_lines(&String::from_utf8_lossy(&jco.stdout));
        eprint!("{}", explain_failure(&stderr, &source_lines));
    }
    ensure!(
        jco.status.success(),
        "the plugin does not build; the compiler's errors are above"
    );
    Ok(())
}

/// jco only strips TypeScript's types, and checks none.
fn check_types(folder: &Path) -> Result<()> {
    let mut command = TSC.command(folder)?;
    command.args(["--project", "tsconfig.json", "--noEmit"]);
    let tsc = capture(command)?;

    eprint!("{}", String::from_utf8_lossy(&tsc.stdout));
    eprint!("{}", String::from_utf8_lossy(&tsc.stderr));
    ensure!(
        tsc.status.success(),
        "the plugin does not type-check; the compiler's errors are above"
    );
    Ok(())
}

/// Runs a command to its end, and returns all that it printed, without colours.
fn capture(mut command: Command) -> Result<Output> {
    command
        .env("NO_COLOR", "1")
        .env_remove("FORCE_COLOR")
        .stderr(Stdio::piped())
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))
}

/// For each line of the bundle, the author's line behind it as `file:number: text`, or an empty
/// string. There are none if bundling failed, or if the project has the first release's SDK.
fn source_lines(jco_stdout: &str) -> Vec<String> {
    let mut lines = jco_stdout.lines();
    let Some(json) = lines.find_map(|line| line.strip_prefix(SOURCE_LINES_PREFIX)) else {
        return Vec::new();
    };
    serde_json::from_str(json).unwrap_or_default()
}

/// jco's stderr without the tools' tracebacks, and with the author's lines in place of the bundle's.
/// A line that is not recognized is kept.
fn explain_failure(jco_stderr: &str, source_lines: &[String]) -> String {
    let mut explanation = String::new();
    let mut is_in_traceback = false;
    for line in jco_stderr.lines() {
        // Node.js ends a traceback with the error's properties, in braces.
        if is_in_traceback && (line.starts_with(' ') || line == "}") {
            continue;
        }
        is_in_traceback = line.starts_with("    at ");
        let is_preamble = TOOL_PREAMBLES.iter().any(|start| line.starts_with(start));
        if is_in_traceback || is_preamble || line.is_empty() {
            continue;
        }

        match BundleLine::parse(line) {
            Some(BundleLine::Message(message)) => explanation += &format!("{message}\n"),
            Some(BundleLine::Frame { function, index }) => {
                if let Some(source_line) = source_lines.get(index)
                    && !source_line.is_empty()
                {
                    explanation += &format!("  in {function} at {source_line}\n");
                }
            }
            None => explanation += &format!("{line}\n"),
        }
    }
    explanation
}

/// A line in which the engine reports an error at a module's top level, which runs during the build.
enum BundleLine<'a> {
    /// `weirhouse_guest.js:461:1 TypeError: …`
    Message(&'a str),
    /// `  parse@weirhouse_guest.js:461:1`, where `index` counts the bundle's lines from zero.
    Frame { function: &'a str, index: usize },
}

impl<'a> BundleLine<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (before, after) = line.split_once(ENTRY)?;
        let (number, rest) = after.strip_prefix(':')?.split_once(':')?;
        let index = number.parse::<usize>().ok()?.checked_sub(1)?;

        if before.is_empty() {
            let (_column, message) = rest.split_once(' ')?;
            return Some(Self::Message(message));
        }
        let function = match before.trim().strip_suffix('@')? {
            "" => "the top level",
            name => name,
        };
        Some(Self::Frame { function, index })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOP_LEVEL_ERROR: &str = "\
Error: Failed to initialize component (wizer (/tools/wizer)):
Exception while evaluating top-level script
weirhouse_guest.js:1:7 TypeError: no good
Additionally, some promises were rejected, but the rejection never handled:
Promise rejected but never handled: no good
Stack:
  describe@weirhouse_guest.js:1:7
  load@weirhouse_guest.js:2:3
  @weirhouse_guest.js:3:1
    at Module.componentize (file:///tools/componentize.js:365:11)
";

    #[test]
    fn an_error_at_the_top_level_has_only_the_authors_lines() {
        let stdout =
            r#"weirhouse source lines: ["", "rules.js:9: check();", "plugin.js:4: load();"]"#;

        assert_eq!(
            explain_failure(TOP_LEVEL_ERROR, &source_lines(stdout)),
            "TypeError: no good\n  in load at rules.js:9: check();\n  in the top level at plugin.js:4: load();\n"
        );
    }

    #[test]
    fn an_sdk_that_gives_no_source_lines_still_gives_the_message() {
        assert_eq!(
            explain_failure(TOP_LEVEL_ERROR, &source_lines("(jco componentize) ")),
            "TypeError: no good\n"
        );
    }

    #[test]
    fn a_bundlers_error_keeps_its_excerpt_and_loses_its_traceback() {
        let excerpt = "[PARSE_ERROR] Unexpected token\n    ╭─[ plugin.js:12:11 ]\n";
        let stderr = format!(
            "Error: Build failed with 1 error:\n\n{excerpt}\n    at build (file:///tools/a.js:1:2) {{\n  errors: [Getter/Setter]\n}}\n"
        );

        assert_eq!(explain_failure(&stderr, &[]), excerpt);
    }
}
