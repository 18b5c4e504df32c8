//! Chooses an HTTP proxy from the environment.
//!
//! reqwest's own rules are not used, because deployments rely on two that it lacks: one proxy
//! serves both HTTP and HTTPS, and `NO_PROXY` may have wildcards.

use url::Url;

/// The first that holds a URL counts, whatever the registry's scheme.
const PROXY_VARIABLES: [&str; 6] = [
    "ALL_PROXY",
    "all_proxy",
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
];
const EXCEPTION_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];

/// A proxy, and the hosts that are reached without it. It has no `Debug`: the URL may hold a password.
#[derive(Clone)]
pub(crate) struct ProxyRules {
    proxy: Url,
    /// Patterns of hosts, in lower case, with commas between them.
    exceptions: String,
}

impl ProxyRules {
    /// `None` means that all connections are direct.
    pub(crate) fn from_environment() -> Option<Self> {
        Self::from_variables(|name| std::env::var(name).ok())
    }

    pub(crate) fn from_variables(variable: impl Fn(&str) -> Option<String>) -> Option<Self> {
        let mut values = PROXY_VARIABLES.into_iter().filter_map(&variable);
        let proxy = values.find_map(|value| parse_proxy(&value))?;
        // SOCKS is not supported.
        if !matches!(proxy.scheme(), "http" | "https") {
            return None;
        }

        let exceptions = EXCEPTION_VARIABLES.into_iter().find_map(&variable);
        Some(Self {
            proxy,
            exceptions: exceptions.unwrap_or_default().to_ascii_lowercase(),
        })
    }

    /// The proxy for a request to `target`, unless its host is an exception.
    pub(crate) fn proxy_for(&self, target: &Url) -> Option<Url> {
        let host = target.host_str()?;
        let mut patterns = self.exceptions.split(',').map(str::trim);
        if patterns.any(|pattern| matches_host(pattern, host)) {
            return None;
        }
        Some(self.proxy.clone())
    }
}

/// A bare `host:port` is an HTTP proxy.
fn parse_proxy(value: &str) -> Option<Url> {
    if value.contains("://") {
        Url::parse(value).ok()
    } else {
        Url::parse(&format!("http://{value}")).ok()
    }
}

/// A pattern is a whole host, a suffix (`*.example`, `.example`), a prefix (`10.*`, `10.`) or `*`.
fn matches_host(pattern: &str, host: &str) -> bool {
    if let Some(suffix) = pattern.strip_prefix('*') {
        host.ends_with(suffix)
    } else if pattern.starts_with('.') {
        host.ends_with(pattern)
    } else if let Some(prefix) = pattern.strip_suffix('*') {
        host.starts_with(prefix)
    } else if pattern.ends_with('.') {
        host.starts_with(pattern)
    } else {
        host == pattern
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    fn proxy_for(target: &str, environment: &[(&str, &str)]) -> Option<String> {
        let environment: HashMap<&str, &str> = environment.iter().copied().collect();
        let variable = |name: &str| environment.get(name).map(ToString::to_string);
        let rules = ProxyRules::from_variables(variable)?;
        let target = Url::parse(target).unwrap();
        rules.proxy_for(&target).map(String::from)
    }

    #[test]
    fn the_first_variable_with_a_url_serves_both_schemes() {
        let environment = [
            ("ALL_PROXY", ""),
            ("https_proxy", "first:3128"),
            ("HTTP_PROXY", "http://second"),
        ];

        for target in ["http://registry.example", "https://registry.example"] {
            let proxy = proxy_for(target, &environment);
            assert_eq!(proxy.as_deref(), Some("http://first:3128/"));
        }
    }

    #[test]
    fn a_host_that_matches_no_proxy_is_reached_directly() {
        let is_direct = |exceptions| {
            let environment = [("HTTP_PROXY", "proxy"), ("no_proxy", exceptions)];
            proxy_for("http://registry.example", &environment).is_none()
        };

        for exceptions in ["*", "a, Registry.Example", ".example", "*.example", "reg*"] {
            assert!(is_direct(exceptions), "{exceptions}");
        }
        for exceptions in ["", "example", ".registry.example"] {
            assert!(!is_direct(exceptions), "{exceptions}");
        }
    }
}
