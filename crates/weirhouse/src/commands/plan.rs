//! Shows a planned move of cursors, and asks before it is made.

use anyhow::{Result, ensure};
use weirhouse_ops::cursors::Move;

use super::output::table;

pub fn moves_table(moves: &[Move]) -> String {
    let rows = moves.iter().map(|planned| {
        vec![
            planned.topic.clone(),
            planned.partition.to_string(),
            planned.from.to_string(),
            planned.to.map_or("-".into(), |to| to.to_string()),
            planned.effect.to_string(),
        ]
    });
    table(
        &["topic", "partition", "from", "to", "messages between"],
        rows,
    )
}

/// Fails unless the operator agrees.
pub fn confirm() -> Result<()> {
    eprint!("Go ahead? [y/N] ");
    let answer = std::io::stdin()
        .lines()
        .next()
        .transpose()?
        .unwrap_or_default();
    ensure!(
        ["y", "yes"].contains(&&*answer.trim().to_lowercase()),
        "nothing was changed; answer y, or give --yes"
    );
    Ok(())
}
