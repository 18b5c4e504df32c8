//! Splits a click's URL.

/// The URL's path, and the value of its `utm_source`.
#[inline]
pub(crate) fn path_and_source(url: &str) -> (&str, &str) {
    let (without_fragment, _) = split_at_first(url, b'#');
    let (address, query) = split_at_first(without_fragment, b'?');
    (path_of(address), query_value(query, "utm_source="))
}

/// The `/path` of `scheme://host/path`, or nothing if it has none.
#[inline]
fn path_of(address: &str) -> &str {
    let (_scheme, after_first_slash) = split_at_first(address, b'/');
    let (_, host_and_path) = split_at_first(after_first_slash, b'/');
    let (host, _) = split_at_first(host_and_path, b'/');
    &host_and_path[host.len()..]
}

/// The value of the first parameter that starts with `prefix`, which is a name and its `=`. It is
/// empty if there is none.
fn query_value<'a>(query: &'a str, prefix: &str) -> &'a str {
    let mut remaining = query;
    while !remaining.is_empty() && !remaining.starts_with(prefix) {
        let (_skipped, rest) = split_at_first(remaining, b'&');
        remaining = rest;
    }

    let after_prefix = remaining.get(prefix.len()..).unwrap_or_default();
    let (value, _) = split_at_first(after_prefix, b'&');
    value
}

/// The text before and after the first `separator`, which is ASCII. Without one, all of it is before.
fn split_at_first(text: &str, separator: u8) -> (&str, &str) {
    match memchr::memchr(separator, text.as_bytes()) {
        Some(index) => (&text[..index], &text[index + 1..]),
        None => (text, ""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_path_or_parameter_is_empty() {
        assert_eq!(path_of("https://shop.example"), "");
        assert_eq!(query_value("a=b&not_utm_source=c", "utm_source="), "");
    }
}
