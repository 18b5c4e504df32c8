//! OAUTHBEARER tokens from a command of the user's. No error quotes what it printed.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::PathBuf;
use std::process::{Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

const TIMEOUT: Duration = Duration::from_secs(30);
const MOST_OUTPUT_BYTES: u64 = 1 << 20;
/// An expiry above this counts milliseconds. As seconds it would be after the year 5000.
const LARGEST_SECONDS: i64 = 100_000_000_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    #[error("cannot run `kafka.token_command`: {0}")]
    NotRun(#[from] std::io::Error),
    #[error("`kafka.token_command` has not ended after {} s", TIMEOUT.as_secs())]
    TimedOut,
    #[error("`kafka.token_command` failed ({0}); run it by hand to see why")]
    Failed(ExitStatus),
    #[error(r#"`kafka.token_command` must print JSON such as {{"token": "…", "expires_in": 900}}, or with "expires_at" and a time"#)]
    Malformed,
    #[error("`kafka.token_command` gave a token that expired at {0}")]
    Expired(Timestamp),
}

/// Has no `Debug`, because it is a secret.
#[derive(Clone)]
pub(crate) struct Token {
    pub value: String,
    pub expires_at: Timestamp,
    pub principal: String,
    pub extensions: BTreeMap<String, String>,
    /// It is given to further clients until then. librdkafka asks for the next after four fifths of a token's life.
    reused_until: Timestamp,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Moment {
    /// Seconds or milliseconds from the Unix epoch.
    Number(f64),
    Text(String),
}

/// The other names are those that the clouds' own tools and libraries print.
#[derive(Deserialize)]
struct Printed {
    #[serde(alias = "access_token", alias = "accessToken")]
    token: String,
    #[serde(
        alias = "expiry",
        alias = "expiry_ms",
        alias = "expires_at_ms",
        alias = "expires_on",
        alias = "expiration"
    )]
    expires_at: Option<Moment>,
    /// Seconds from now.
    expires_in: Option<f64>,
    principal: Option<String>,
    #[serde(default)]
    extensions: BTreeMap<String, String>,
}

impl Moment {
    fn to_timestamp(&self) -> Option<Timestamp> {
        match *self {
            Self::Number(number) if number as i64 > LARGEST_SECONDS => {
                Timestamp::from_millisecond(number as i64).ok()
            }
            Self::Number(number) => Timestamp::from_second(number as i64).ok(),
            Self::Text(ref text) => text
                .parse()
                .ok()
                .or_else(|| Self::Number(text.parse().ok()?).to_timestamp()),
        }
    }
}

impl Token {
    fn parse(output: &[u8], now: Timestamp) -> Result<Self, TokenError> {
        let printed: Printed = serde_json::from_slice(output).map_err(|_| TokenError::Malformed)?;
        let after = |seconds| {
            now.checked_add(SignedDuration::try_from_secs_f64(seconds).ok()?)
                .ok()
        };
        let expires_at = match &printed.expires_at {
            Some(moment) => moment.to_timestamp(),
            None => printed.expires_in.and_then(after),
        };
        let expires_at = expires_at.ok_or(TokenError::Malformed)?;
        if expires_at <= now {
            return Err(TokenError::Expired(expires_at));
        }
        Ok(Self {
            value: printed.token,
            expires_at,
            principal: printed.principal.unwrap_or("weirhouse".into()),
            extensions: printed.extensions,
            reused_until: now + expires_at.duration_since(now) / 2,
        })
    }
}

/// Its clones share their token, so that hundreds of clients run the command once.
#[derive(Clone)]
pub struct TokenCommand {
    program: PathBuf,
    arguments: Vec<String>,
    last: Arc<Mutex<Option<Token>>>,
}

impl PartialEq for TokenCommand {
    fn eq(&self, other: &Self) -> bool {
        self.program == other.program && self.arguments == other.arguments
    }
}

impl TokenCommand {
    pub fn new(program: PathBuf, arguments: Vec<String>) -> Self {
        Self {
            program,
            arguments,
            last: Arc::default(),
        }
    }

    /// It may wait for the command.
    pub(crate) fn token(&self) -> Result<Token, TokenError> {
        let mut last = self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(token) = &*last
            && Timestamp::now() < token.reused_until
        {
            return Ok(token.clone());
        }
        let token = Token::parse(&self.run()?, Timestamp::now())?;
        Ok(last.insert(token).clone())
    }

    /// Its stderr is dropped, since it could show a secret.
    fn run(&self) -> Result<Vec<u8>, TokenError> {
        let mut command = Command::new(&self.program);
        command
            .args(&self.arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn()?;
        let stdout = child.stdout.take().ok_or(TokenError::Malformed)?;
        let (sender, outputs) = mpsc::channel();
        std::thread::Builder::new()
            .name("token".into())
            .spawn(move || {
                let mut output = Vec::new();
                let read = stdout.take(MOST_OUTPUT_BYTES).read_to_end(&mut output);
                let _ = sender.send(read.map(|_| output));
            })?;
        let Ok(output) = outputs.recv_timeout(TIMEOUT) else {
            child.kill()?;
            child.wait()?;
            return Err(TokenError::TimedOut);
        };
        let status = child.wait()?;
        if !status.success() {
            return Err(TokenError::Failed(status));
        }
        Ok(output?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> Result<Token, TokenError> {
        Token::parse(
            json.as_bytes(),
            Timestamp::from_second(1_800_000_000).unwrap(),
        )
    }

    #[test]
    fn an_expiry_may_be_a_lifetime_a_time_or_a_number_of_either_unit() {
        for json in [
            r#"{"token": "t", "expires_in": 900}"#,
            r#"{"token": "t", "expires_at": "2027-01-15T08:15:00Z"}"#,
            r#"{"token": "t", "expiry": 1800000900000}"#,
            r#"{"accessToken": "t", "expires_on": "1800000900", "tenant": "x"}"#,
        ] {
            assert_eq!(
                parse(json).ok().unwrap().expires_at.as_second(),
                1_800_000_900,
                "{json}"
            );
        }
    }

    #[test]
    fn an_error_never_quotes_the_output() {
        for json in [
            "secret",
            r#"{"token": "secret"}"#,
            r#"{"token": "secret", "expires_at": 5}"#,
            r#"{"token": "t", "expires_in": "secret"}"#,
        ] {
            assert!(!parse(json).err().unwrap().to_string().contains("secret"));
        }
    }

    #[test]
    fn the_command_runs_once_for_all_clients() {
        let script = r#"echo "{\"token\": \"$$\", \"expires_in\": 900}""#;
        let command = TokenCommand::new("sh".into(), vec!["-c".into(), script.into()]);
        let first = command.token().ok().unwrap();
        assert_eq!(command.clone().token().ok().unwrap().value, first.value);
    }
}
