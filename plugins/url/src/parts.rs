//! Splits a URL, or the target of an HTTP request, into its parts.
//!
//! The `url` crate reads the scheme, the host and the port. It would also resolve `..` and encode
//! characters anew, and so hide what was really asked for. The other parts are therefore cut out of
//! the text as they are.

use url::{ParseError, Url};

/// A part that the text lacks is empty, or zero.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Parts<'a> {
    pub(crate) scheme: String,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) path: &'a str,
    pub(crate) query: &'a str,
    pub(crate) fragment: &'a str,
}

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum UrlError {
    #[error("it is not a URL: it starts with no scheme, host or /")]
    NoStart,
    #[error("it is not a URL: {0}")]
    Authority(#[from] ParseError),
}

pub(crate) fn split(text: &str) -> Result<Parts<'_>, UrlError> {
    // This is how an access log says that there was none.
    if text == "-" {
        return Ok(Parts::default());
    }
    let (text, fragment) = text.split_once('#').unwrap_or((text, ""));
    let (text, query) = text.split_once('?').unwrap_or((text, ""));
    Ok(Parts {
        query,
        fragment,
        ..split_before_query(text)?
    })
}

fn split_before_query(text: &str) -> Result<Parts<'_>, UrlError> {
    // In a request, `//a/b` is a path and has no host. `*` is the target of OPTIONS.
    if text.is_empty() || text.starts_with('/') || text == "*" {
        return Ok(Parts {
            path: text,
            ..Parts::default()
        });
    }
    match split_scheme(text) {
        Some((scheme, rest)) => split_absolute(scheme, rest),
        None => split_schemeless(text),
    }
}

/// The scheme and what follows its colon. In `example.com:443`, the colon is that of a port.
fn split_scheme(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte);
    let starts_with_letter = scheme.starts_with(|first: char| first.is_ascii_alphabetic());
    let (before_path, _) = split_at_path(rest);
    let is_port = before_path.parse::<u16>().is_ok();
    if starts_with_letter && scheme.bytes().all(is_allowed) && !is_port {
        return Some((scheme, rest));
    }
    None
}

fn split_at_path(text: &str) -> (&str, &str) {
    // A browser ends the host at a backslash too.
    text.split_at(text.find(['/', '\\']).unwrap_or(text.len()))
}

fn split_absolute<'a>(scheme: &str, rest: &'a str) -> Result<Parts<'a>, UrlError> {
    let scheme = scheme.to_ascii_lowercase();
    let Some(rest) = rest.strip_prefix("//") else {
        return Ok(Parts {
            scheme,
            path: rest,
            ..Parts::default()
        });
    };

    let (authority, path) = split_at_path(rest);
    let origin = Url::parse(&format!("{scheme}://{authority}"))?;
    Ok(Parts {
        scheme,
        host: origin.host_str().unwrap_or_default().into(),
        port: origin.port_or_known_default().unwrap_or_default(),
        path,
        ..Parts::default()
    })
}

/// Reads the `example.com:443` of a CONNECT, or a referrer such as `www.example.com/p`.
fn split_schemeless(text: &str) -> Result<Parts<'_>, UrlError> {
    let (authority, path) = split_at_path(text);
    if !authority.contains(['.', ':']) || authority.starts_with('.') {
        return Err(UrlError::NoStart);
    }

    let origin = Url::parse(&format!("http://{authority}"))?;
    // The crate would not tell a port of 80 from none.
    let written_port = authority.rsplit_once(':');
    let port = written_port.and_then(|(_, digits)| digits.parse().ok());
    Ok(Parts {
        host: origin.host_str().unwrap_or_default().into(),
        port: port.unwrap_or_default(),
        path,
        ..Parts::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The parts in order, with `|` between them.
    fn joined(text: &str) -> String {
        let parts = split(text).unwrap();
        let port = parts.port.to_string();
        let in_order = [
            &parts.scheme,
            &parts.host,
            &port,
            parts.path,
            parts.query,
            parts.fragment,
        ];
        in_order.join("|")
    }

    #[test]
    fn an_absolute_url_has_its_host_normalised_and_the_rest_as_sent() {
        for (text, expected) in [
            (
                "HTTPS://A.Example/x/../Y z?q=é#f?",
                "https|a.example|443|/x/../Y z|q=é|f?",
            ),
            ("http://ann:secret@[::1]:81", "http|[::1]|81|||"),
            ("http://bücher.example", "http|xn--bcher-kva.example|80|||"),
            (
                "http://a.example\\@b.example",
                "http|a.example|80|\\@b.example||",
            ),
            (
                "android-app://com.example/",
                "android-app|com.example|0|/||",
            ),
            ("file:///etc/motd", "file||0|/etc/motd||"),
            ("about:blank", "about||0|blank||"),
        ] {
            assert_eq!(joined(text), expected);
        }
    }

    #[test]
    fn what_access_logs_hold_is_taken() {
        for (text, expected) in [
            (
                "/p?next=http://a.example/",
                "||0|/p|next=http://a.example/|",
            ),
            ("//xmlrpc.php", "||0|//xmlrpc.php||"),
            ("*", "||0|*||"),
            ("example.com:80", "|example.com|80|||"),
            ("[::1]:443", "|[::1]|443|||"),
            ("www.example.com/p", "|www.example.com|0|/p||"),
            ("-", "||0|||"),
            ("", "||0|||"),
        ] {
            assert_eq!(joined(text), expected);
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["hello", "../p", "http://", "http://a b/", "http://a:99999"] {
            assert!(split(text).is_err(), "{text}");
        }
    }
}
