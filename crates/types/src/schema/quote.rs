//! Quotes names and text for ClickHouse's SQL.

/// A name as an SQL identifier, in backticks. Any name is safe to put in a query this way.
pub fn quote_name(name: &str) -> String {
    quote(name, '`')
}

/// Text as an SQL string, in single quotes. Any text is safe to put in a query this way.
pub fn quote_text(text: &str) -> String {
    quote(text, '\'')
}

fn quote(text: &str, mark: char) -> String {
    let mut quoted = String::from(mark);
    for character in text.chars() {
        match character {
            '\n' => quoted.push_str("\\n"),
            '\0' => quoted.push_str("\\0"),
            _ if character == mark || character == '\\' => quoted.extend(['\\', character]),
            _ => quoted.push(character),
        }
    }
    quoted.push(mark);
    quoted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_inside_can_close_the_quotes() {
        let text = "a`b'c\\\n\0";

        assert_eq!(quote_name(text), r"`a\`b'c\\\n\0`");
        assert_eq!(quote_text(text), r"'a`b\'c\\\n\0'");
    }
}
