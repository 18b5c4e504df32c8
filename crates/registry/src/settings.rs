//! Where a registry is, and how to authenticate to it.

use std::path::PathBuf;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use percent_encoding::percent_decode_str;
use reqwest::Certificate;
use url::Url;

use crate::error::SettingsError;

/// How to reach one schema registry. It has no `Debug`, because it holds secrets.
#[derive(Clone, Default, PartialEq)]
pub struct RegistrySettings {
    /// The HTTP or HTTPS base of the REST API. It may hold a percent-encoded user and password.
    pub url: String,
    /// The user for basic authentication. It overrides the URL's.
    pub user: Option<String>,
    /// The password for basic authentication. It overrides the URL's.
    pub password: Option<String>,
    /// A bearer token, which is sent instead of any user and password.
    pub token: Option<String>,
    /// A PEM file of the certificate authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
}

impl RegistrySettings {
    pub(crate) fn parse_url(&self) -> Result<Url, SettingsError> {
        match Url::parse(&self.url) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(url),
            _ => Err(SettingsError::Url),
        }
    }

    /// The `Authorization` header. The settings' own credentials come before those in `url`.
    pub(crate) fn authorization(&self, url: &Url) -> Option<String> {
        if let Some(token) = &self.token {
            return Some(format!("Bearer {token}"));
        }

        let user = match &self.user {
            Some(user) => user.clone(),
            None if url.username().is_empty() => return None,
            None => percent_decode(url.username()),
        };
        let password = match &self.password {
            Some(password) => password.clone(),
            None => percent_decode(url.password().unwrap_or_default()),
        };
        let credentials = BASE64.encode(format!("{user}:{password}"));
        Some(format!("Basic {credentials}"))
    }

    /// The certificates in the CA file, or `None` if the system's are to be trusted.
    pub(crate) fn read_ca_file(&self) -> Result<Option<Vec<Certificate>>, SettingsError> {
        let Some(path) = &self.ca_file else {
            return Ok(None);
        };
        let pem = std::fs::read(path).map_err(|cause| SettingsError::CaFile {
            path: path.clone(),
            cause,
        })?;

        match Certificate::from_pem_bundle(&pem) {
            Ok(found) if found.is_empty() => Err(SettingsError::NoCertificate(path.clone())),
            Ok(found) => Ok(Some(found)),
            Err(_) => Err(SettingsError::DamagedCertificate(path.clone())),
        }
    }
}

fn percent_decode(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_in_the_url_are_percent_decoded_and_keep_their_plus() {
        let url = Url::parse("https://a%40b:c+d%2F=&@registry.example").unwrap();

        let authorization = RegistrySettings::default().authorization(&url);

        let expected = BASE64.encode("a@b:c+d/=&");
        assert_eq!(authorization, Some(format!("Basic {expected}")));
    }

    #[test]
    fn a_token_is_sent_instead_of_a_password() {
        let url = Url::parse("https://user:password@registry.example").unwrap();
        let settings = RegistrySettings {
            token: Some("token".into()),
            ..RegistrySettings::default()
        };

        assert_eq!(settings.authorization(&url).unwrap(), "Bearer token");
    }

    #[test]
    fn a_ca_file_without_a_certificate_is_refused() {
        let settings = RegistrySettings {
            ca_file: Some(concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml").into()),
            ..RegistrySettings::default()
        };

        let certificates = settings.read_ca_file();

        assert!(matches!(certificates, Err(SettingsError::NoCertificate(_))));
    }
}
