//! Replaces `${NAME}`, `${NAME:-default}` and `${file:PATH}` in the config's strings.

use std::path::Path;

const FILE_PREFIX: &str = "file:";

#[derive(Debug, thiserror::Error)]
pub(super) enum VariableError {
    #[error("a ${{ is never closed; write $${{ for the characters themselves")]
    Unclosed,
    #[error("the variable {name} is not set; set it, or write ${{{name}:-default}}")]
    NotSet { name: String },
    #[error("cannot read the file {path} as text; a path is relative to the config")]
    UnreadableFile { path: String },
}

/// The value of an environment variable, or for `file:PATH` the text of that file without its last line ends.
pub(super) fn look_up(name: &str, config_folder: &Path) -> Option<String> {
    let Some(path) = name.strip_prefix(FILE_PREFIX) else {
        return std::env::var(name).ok();
    };
    let text = std::fs::read_to_string(config_folder.join(path)).ok()?;
    Some(text.trim_end_matches(['\r', '\n']).to_owned())
}

/// Replaces each `${…}` by what `look_up` gives, which is not expanded in turn. `$${` stands for `${` itself.
pub(super) fn expand(
    text: &str,
    look_up: &dyn Fn(&str) -> Option<String>,
) -> Result<String, VariableError> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, after_opening)) = rest.split_once("${") {
        expanded.push_str(before);
        if before.ends_with('$') {
            // That `$` has just been copied, and completes the `${`.
            expanded.push('{');
            rest = after_opening;
            continue;
        }

        let (reference, after_closing) = after_opening
            .split_once('}')
            .ok_or(VariableError::Unclosed)?;
        expanded.push_str(&resolve(reference, look_up)?);
        rest = after_closing;
    }
    expanded.push_str(rest);
    Ok(expanded)
}

/// `reference` is what stands between the braces. As in a shell, a default also replaces an empty value.
fn resolve(
    reference: &str,
    look_up: &dyn Fn(&str) -> Option<String>,
) -> Result<String, VariableError> {
    if let Some((name, default)) = reference.split_once(":-") {
        return match look_up(name) {
            Some(value) if !value.is_empty() => Ok(value),
            _ => Ok(default.to_owned()),
        };
    }
    if let Some(value) = look_up(reference) {
        return Ok(value);
    }
    Err(match reference.strip_prefix(FILE_PREFIX) {
        Some(path) => VariableError::UnreadableFile { path: path.into() },
        None => VariableError::NotSet {
            name: reference.into(),
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only `A` is set, and its value looks like a variable.
    fn only_a(name: &str) -> Option<String> {
        match name {
            "A" => Some("${B}".to_owned()),
            _ => None,
        }
    }

    #[test]
    fn variables_are_expanded_once() {
        let expanded = expand("x${A}y${B:-b:-c}$${A}$", &only_a);

        assert_eq!(expanded.unwrap(), "x${B}yb:-c${A}$");
    }

    #[test]
    fn a_variable_that_is_not_set_is_named() {
        let error = expand("${B}", &only_a).unwrap_err();

        assert!(error.to_string().contains("B is not set"));
    }

    #[test]
    fn a_brace_must_be_closed() {
        let error = expand("${A", &only_a).unwrap_err();

        assert!(error.to_string().contains("never closed"));
    }
}
