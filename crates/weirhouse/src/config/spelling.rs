//! Guesses which key or value a misspelt one was meant to be.

/// A known word is suggested only if its Jaro-Winkler similarity to the written one is above this.
const MIN_SIMILARITY: f64 = 0.8;
/// The least that a known word scores if the written one contains it, as `flush_interval` does `flush`.
const CONTAINED_SIMILARITY: f64 = 0.85;

/// Puts one of serde's messages in the config's words, and names what was probably meant.
///
/// serde gives nothing of an error but its text, so this parses ``unknown field `x`, expected one of `a`, `b` ``.
pub(super) fn reword_serde_message(message: &str) -> String {
    let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
    let (written, known) = match quoted.split_first() {
        Some(words) if message.starts_with("unknown ") => words,
        _ => return message.replace("field", "key"),
    };

    let kind = if message.starts_with("unknown field") {
        "key"
    } else {
        "value"
    };
    match closest(written, known) {
        Some(meant) => format!("unknown {kind} `{written}`; did you mean `{meant}`?"),
        None => format!(
            "unknown {kind} `{written}`; use one of: {}",
            known.join(", ")
        ),
    }
}

fn closest<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    let score = |word: &str| similarity(written, word);
    known
        .iter()
        .copied()
        .filter(|word| score(word) > MIN_SIMILARITY)
        .max_by(|first, second| score(first).total_cmp(&score(second)))
}

fn similarity(written: &str, known: &str) -> f64 {
    let similarity = strsim::jaro_winkler(known, &written.to_lowercase());
    if written.contains(known) {
        similarity.max(CONTAINED_SIMILARITY)
    } else {
        similarity
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_similar_key_is_suggested() {
        let message = reword_serde_message("unknown field `topic`, expected `name` or `topics`");

        assert_eq!(message, "unknown key `topic`; did you mean `topics`?");
    }

    #[test]
    fn all_values_are_listed_if_none_is_similar() {
        let message = reword_serde_message("unknown variant `xml`, expected `json` or `avro`");

        assert_eq!(message, "unknown value `xml`; use one of: json, avro");
    }
}
