//! Text for a terminal.

use std::io::Write;

/// Text from a message, a plugin or a server, made unable to steer the terminal. Line ends are kept.
pub fn printable(text: &str) -> String {
    let escaped = |char: char| {
        if char.is_control() && char != '\n' {
            char.escape_default().to_string()
        } else {
            char.to_string()
        }
    };
    text.chars().map(escaped).collect()
}

/// Unlike `println!`, it does not panic when the reader has gone.
pub fn say(text: impl AsRef<str>) -> std::io::Result<()> {
    writeln!(std::io::stdout(), "{}", printable(text.as_ref()))
}

pub fn say_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    Ok(writeln!(
        std::io::stdout(),
        "{}",
        serde_json::to_string(value)?
    )?)
}

/// Aligned columns under a header, without a last line end.
pub fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut lines: Vec<Vec<String>> = [header.iter().map(ToString::to_string).collect()]
        .into_iter()
        .chain(rows)
        .collect();
    let widths: Vec<usize> = (0..header.len())
        .map(|at| {
            lines
                .iter()
                .map(|line| line[at].chars().count())
                .max()
                .unwrap_or(0)
        })
        .collect();
    lines.insert(1, widths.iter().map(|width| "─".repeat(*width)).collect());
    let lines = lines.iter().map(|line| {
        let cells: String = line
            .iter()
            .zip(&widths)
            .map(|(cell, width)| format!("  {cell:width$}"))
            .collect();
        cells.trim_end().to_owned()
    });
    lines.collect::<Vec<_>>().join("\n")
}
