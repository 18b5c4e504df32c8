//! OAUTHBEARER tokens from a command of the user's. No error quotes what it printed.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

use jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::short_thread;

const TIMEOUT: Duration = Duration::from_secs(30);
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(5);
const MOST_OUTPUT_BYTES: u64 = 1 << 20;
/// An expiry above this counts milliseconds. As seconds it would be after the year 5000.
const LARGEST_SECONDS: i64 = 100_000_000_000;
const DEFAULT_PRINCIPAL: &str = "weirhouse";

#[derive(Debug, thiserror::Error)]
pub(crate) enum TokenError {
    #[error("cannot run `kafka.token_command`: {0}")]
    NotRun(#[from] io::Error),
    #[error("`kafka.token_command` has not ended after {} s", TIMEOUT.as_secs())]
    TimedOut,
    #[error("`kafka.token_command` failed ({0}); run it by hand to see why")]
    Failed(ExitStatus),
    #[error(
        "`kafka.token_command` must print JSON such as {{\"token\": \"…\", \"expires_in\": 900}}, \
         or with \"expires_at\" and a time"
    )]
    Malformed,
    #[error("`kafka.token_command` gave a token that expired at {0}")]
    Expired(Timestamp),
    #[error(
        "`kafka.token_command` gave a token or an extension with a character that OAUTHBEARER forbids"
    )]
    ForbiddenCharacter,
}

/// What the command prints. The aliases are the names that the clouds' own tools and libraries use.
#[derive(Deserialize)]
struct CommandOutput {
    #[serde(alias = "access_token", alias = "accessToken")]
    token: String,
    #[serde(
        alias = "expiry",
        alias = "expiry_ms",
        alias = "expires_at_ms",
        alias = "expires_on",
        alias = "expiration"
    )]
    expires_at: Option<Expiry>,
    /// Seconds from now.
    expires_in: Option<f64>,
    principal: Option<String>,
    #[serde(default)]
    extensions: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Expiry {
    /// Seconds or milliseconds from the Unix epoch.
    Number(f64),
    /// An RFC 3339 time, or a number in quotes.
    Text(String),
}

impl CommandOutput {
    /// `None` if it has no expiry, or one that is not a time.
    fn expiry(&self, now: Timestamp) -> Option<Timestamp> {
        match &self.expires_at {
            Some(Expiry::Number(number)) => from_unix_time(*number),
            Some(Expiry::Text(text)) => match text.parse::<Timestamp>() {
                Ok(time) => Some(time),
                Err(_) => from_unix_time(text.parse().ok()?),
            },
            None => {
                let lifetime = SignedDuration::try_from_secs_f64(self.expires_in?).ok()?;
                now.checked_add(lifetime).ok()
            }
        }
    }
}

/// Its size tells whether the number counts seconds or milliseconds.
fn from_unix_time(number: f64) -> Option<Timestamp> {
    let number = number as i64;
    if number > LARGEST_SECONDS {
        Timestamp::from_millisecond(number).ok()
    } else {
        Timestamp::from_second(number).ok()
    }
}

/// It has no `Debug`, because it is a secret.
#[derive(Clone)]
pub(crate) struct Token {
    pub value: String,
    pub expires_at: Timestamp,
    pub principal: String,
    /// SASL extensions, which are sent along with it.
    pub extensions: BTreeMap<String, String>,
}

impl Token {
    fn parse(json: &[u8], now: Timestamp) -> Result<Self, TokenError> {
        // serde's error is dropped, since it could quote the token.
        let output: CommandOutput =
            serde_json::from_slice(json).map_err(|_| TokenError::Malformed)?;
        let expires_at = output.expiry(now).ok_or(TokenError::Malformed)?;
        if expires_at <= now {
            return Err(TokenError::Expired(expires_at));
        }

        Ok(Self {
            value: output.token,
            expires_at,
            principal: output.principal.unwrap_or(DEFAULT_PRINCIPAL.into()),
            extensions: output.extensions,
        })
    }
}

struct CachedToken {
    token: Token,
    /// Half way through its life. librdkafka asks for the next after four fifths, and so gets a new one.
    reused_until: Timestamp,
}

/// A program that prints an OAUTHBEARER token as JSON.
///
/// Its clones share their token, so that hundreds of clients run the program once.
#[derive(Clone)]
pub struct TokenCommand {
    program: PathBuf,
    arguments: Vec<String>,
    cached: Arc<Mutex<Option<CachedToken>>>,
}

impl PartialEq for TokenCommand {
    fn eq(&self, other: &Self) -> bool {
        self.program == other.program && self.arguments == other.arguments
    }
}

impl TokenCommand {
    /// The program is run without a shell, and not before a client needs a token.
    pub fn new(program: PathBuf, arguments: Vec<String>) -> Self {
        Self {
            program,
            arguments,
            cached: Arc::default(),
        }
    }

    /// A token with at least half its life left. It may wait for the command, and others wait with it.
    pub(crate) fn token(&self) -> Result<Token, TokenError> {
        let mut cached = self.cached.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(cached) = &*cached
            && Timestamp::now() < cached.reused_until
        {
            return Ok(cached.token.clone());
        }

        let output = self.run(TIMEOUT)?;
        let now = Timestamp::now();
        let token = Token::parse(&output, now)?;

        let lifetime = token.expires_at.duration_since(now);
        *cached = Some(CachedToken {
            token: token.clone(),
            reused_until: now + lifetime / 2,
        });
        Ok(token)
    }

    /// Returns the command's stdout. Its stderr is dropped, since it could show a secret.
    fn run(&self, timeout: Duration) -> Result<Vec<u8>, TokenError> {
        let mut child = Command::new(&self.program)
            .args(&self.arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()?;
        let stdout = child.stdout.take().ok_or(TokenError::Malformed)?;

        let deadline = Instant::now() + timeout;
        let output = read_in_background(stdout)?.recv_timeout(timeout);
        // A command may close its stdout and go on running.
        let status = wait_or_kill(&mut child, deadline)?;
        let Ok(output) = output else {
            return Err(TokenError::TimedOut);
        };
        if !status.success() {
            return Err(TokenError::Failed(status));
        }
        Ok(output?)
    }
}

fn wait_or_kill(child: &mut Child, deadline: Instant) -> Result<ExitStatus, TokenError> {
    while Instant::now() < deadline {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        std::thread::sleep(EXIT_POLL_INTERVAL);
    }
    child.kill()?;
    child.wait()?;
    Err(TokenError::TimedOut)
}

/// A pipe cannot be read with a timeout, so a thread reads it, and sends all that it read at once.
fn read_in_background(stdout: ChildStdout) -> io::Result<mpsc::Receiver<io::Result<Vec<u8>>>> {
    let (sender, receiver) = mpsc::channel();
    short_thread::spawn("token", move || {
        // Nobody listens after a timeout.
        let _ = sender.send(read_limited(stdout));
    })?;
    Ok(receiver)
}

fn read_limited(stdout: ChildStdout) -> io::Result<Vec<u8>> {
    let mut output = Vec::new();
    stdout.take(MOST_OUTPUT_BYTES).read_to_end(&mut output)?;
    Ok(output)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(json: &str) -> Result<Token, TokenError> {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        Token::parse(json.as_bytes(), now)
    }

    #[test]
    fn an_expiry_may_be_a_lifetime_a_time_or_a_number_of_either_unit() {
        for json in [
            r#"{"token": "t", "expires_in": 900}"#,
            r#"{"token": "t", "expires_at": "2027-01-15T08:15:00Z"}"#,
            r#"{"token": "t", "expiry": 1800000900000}"#,
            r#"{"accessToken": "t", "expires_on": "1800000900", "tenant": "x"}"#,
        ] {
            let token = parse(json).unwrap();

            assert_eq!(token.expires_at.as_second(), 1_800_000_900, "{json}");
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
            let error = parse(json).err().unwrap();

            assert!(!error.to_string().contains("secret"));
        }
    }

    #[test]
    fn the_command_runs_once_for_all_clients() {
        // The token is the shell's process id, which differs from run to run.
        let script = r#"echo "{\"token\": \"$$\", \"expires_in\": 900}""#;
        let command = TokenCommand::new("sh".into(), vec!["-c".into(), script.into()]);

        let first = command.token().unwrap();
        let second = command.clone().token().unwrap();

        assert_eq!(second.value, first.value);
    }

    #[test]
    fn a_command_that_closes_its_output_and_goes_on_is_killed() {
        let arguments = vec!["-c".into(), "exec >&-; exec sleep 60".into()];
        let command = TokenCommand::new("sh".into(), arguments);

        let result = command.run(Duration::from_millis(100));

        assert!(matches!(result, Err(TokenError::TimedOut)));
    }
}
