//! Gives a request to one server after another, until one has done it.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::error::Error;

/// How a request ended, and on which server.
pub(crate) struct Outcome<T> {
    pub result: Result<T, Error>,
    /// The index of the server that gave the result, or that failed last.
    pub server: usize,
    /// Why the servers before it were given up, if they failed and were not just silent.
    pub earlier_errors: Option<Error>,
}

/// Starts the request on each server in turn, beginning with the one at index `first`.
///
/// The next server's turn comes when one fails in a way that another might not, or when none has
/// answered for `failover_delay`. A silent server's request stays open, since it may only be slow.
/// So several servers can run the request at once, and it must be one that may be repeated.
///
/// The result is the first success, or the first error that any server would give, or else the
/// errors of all servers together.
pub(crate) async fn on_any_server<T, Attempt: Future<Output = Result<T, Error>>>(
    first: usize,
    server_count: usize,
    failover_delay: Duration,
    request: impl Fn(usize) -> Attempt,
) -> Outcome<T> {
    let start = |server: usize| {
        let attempt = request(server);
        async move { (server, attempt.await) }
    };
    let mut untried = (1..server_count).map(|step| (first + step) % server_count);
    let mut running = FuturesUnordered::from_iter([start(first)]);
    let mut earlier_errors: Option<Error> = None;

    loop {
        let finished = tokio::select! {
            biased;
            Some(finished) = running.next() => Some(finished),
            () = tokio::time::sleep(failover_delay), if untried.len() > 0 => None,
        };

        match finished {
            Some((server, Err(mut error))) if error.allows_failover() => {
                if let Some(earlier) = earlier_errors.take() {
                    error = earlier.and(error);
                }
                if running.is_empty() && untried.len() == 0 {
                    return Outcome {
                        result: Err(error),
                        server,
                        earlier_errors: None,
                    };
                }
                earlier_errors = Some(error);
            }
            Some((server, result)) => {
                return Outcome {
                    result,
                    server,
                    earlier_errors,
                };
            }
            None => {}
        }

        if let Some(server) = untried.next() {
            running.push(start(server));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;

    const FAILOVER_DELAY: Duration = Duration::from_secs(5);
    const UNKNOWN_TABLE: u32 = 60;
    const TABLE_IS_READ_ONLY: u32 = 242;
    const VIOLATED_CONSTRAINT: u32 = 469;
    const KEEPER_EXCEPTION: u32 = 999;

    /// What a model of a server does with a request.
    #[derive(Clone, Copy)]
    enum Reply {
        SuccessAfter { seconds: u64 },
        Exception(u32),
    }

    async fn run_request(first: usize, servers: &[Reply]) -> Outcome<()> {
        let request = async |index: usize| match servers[index] {
            Reply::SuccessAfter { seconds } => {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                Ok(())
            }
            Reply::Exception(code) => Err(Error::of_exception(&format!("s{index}"), code, "")),
        };
        on_any_server(first, servers.len(), FAILOVER_DELAY, request).await
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_is_silent_or_read_only_is_left_for_the_next() {
        let servers = [
            Reply::SuccessAfter { seconds: 0 },
            Reply::SuccessAfter { seconds: 1000 },
            Reply::Exception(TABLE_IS_READ_ONLY),
        ];
        let began = tokio::time::Instant::now();

        let outcome = run_request(1, &servers).await;

        assert!(outcome.result.is_ok());
        assert_eq!(outcome.server, 0);
        assert_eq!(began.elapsed(), FAILOVER_DELAY);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_may_still_be_first() {
        let servers = [Reply::SuccessAfter { seconds: 8 }; 2];

        let outcome = run_request(0, &servers).await;

        assert_eq!(outcome.server, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn an_error_that_any_server_would_give_ends_the_request() {
        let servers = [
            Reply::Exception(VIOLATED_CONSTRAINT),
            Reply::SuccessAfter { seconds: 0 },
        ];

        let outcome = run_request(0, &servers).await;

        assert_eq!(
            outcome.result.unwrap_err().code(),
            Some(VIOLATED_CONSTRAINT)
        );
    }

    #[tokio::test]
    async fn a_statement_that_must_not_run_twice_goes_on_only_from_a_server_that_refused_it() {
        let read_only = Error::of_exception("s0", TABLE_IS_READ_ONLY, "");
        let lost_zookeeper = Error::of_exception("s0", KEEPER_EXCEPTION, "");
        let no_reply = Error::timed_out("s0");
        for (error, last_server) in [(read_only, 1), (lost_zookeeper, 0), (no_reply, 0)] {
            let results = [Err(error.final_if_it_may_have_run()), Ok(())];
            let request = async |index: usize| results[index].clone();

            let outcome = on_any_server(0, results.len(), FAILOVER_DELAY, request).await;

            assert_eq!(outcome.server, last_server);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn if_all_fail_the_error_names_each() {
        let servers = [
            Reply::Exception(UNKNOWN_TABLE),
            Reply::Exception(TABLE_IS_READ_ONLY),
        ];

        let error = run_request(0, &servers).await.result.unwrap_err();

        assert_eq!(error.kind(), ErrorKind::TryAgain);
        assert!(error.to_string().contains("s0"));
        assert!(error.to_string().contains("s1"));
    }
}
