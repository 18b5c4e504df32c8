//! Gives a request to one server after another, until one has done it.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::Error;

pub(crate) struct Outcome<T> {
    pub result: Result<T, Error>,
    /// The index of the server that gave the result, or that failed last.
    pub server: usize,
    /// Why the servers before it were left, if they failed and were not just silent.
    pub left_for: Option<Error>,
}

/// Starts the request on each of `servers` in turn: when the last has failed with an error that is its own, or has
/// been silent for `patience`.
///
/// A silent server's request stays open, since it may only be slow. So several servers can run it at once, and it
/// must be one that may be repeated. The first success, or the first error that any server would give, is the result.
pub(crate) async fn on_any_server<T, Attempt: Future<Output = Result<T, Error>>>(
    first: usize,
    server_count: usize,
    patience: Duration,
    request: impl Fn(usize) -> Attempt,
) -> Outcome<T> {
    let start = |server: usize| {
        let attempt = request(server);
        async move { (server, attempt.await) }
    };
    let mut untried = (1..server_count).map(|step| (first + step) % server_count);
    let mut attempts = FuturesUnordered::from_iter([start(first)]);
    let mut left_for: Option<Error> = None;
    loop {
        let ended = tokio::select! {
            biased;
            Some(ended) = attempts.next() => Some(ended),
            () = tokio::time::sleep(patience), if untried.len() > 0 => None,
        };
        let is_last = attempts.is_empty() && untried.len() == 0;
        match ended {
            Some((server, Err(error))) if error.is_of_one_server => {
                let error = match left_for.take() {
                    Some(earlier) => earlier.and(error),
                    None => error,
                };
                if is_last {
                    return Outcome {
                        result: Err(error),
                        server,
                        left_for,
                    };
                }
                left_for = Some(error);
            }
            Some((server, result)) => {
                return Outcome {
                    result,
                    server,
                    left_for,
                };
            }
            None => {}
        }
        attempts.extend(untried.next().map(start));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ErrorKind;

    const PATIENCE: Duration = Duration::from_secs(5);

    /// Each server answers after so many seconds, with success or with an exception's code.
    async fn outcome(first: usize, servers: &[(u64, Option<u32>)]) -> Outcome<()> {
        on_any_server(first, servers.len(), PATIENCE, async |index| {
            let (seconds, code) = servers[index];
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            code.map_or(Ok(()), |code| {
                Err(Error::of_exception(&format!("s{index}"), code, ""))
            })
        })
        .await
    }

    #[tokio::test(start_paused = true)]
    async fn a_server_that_is_silent_or_read_only_is_left_for_the_next() {
        let began = tokio::time::Instant::now();
        let outcome = outcome(1, &[(0, None), (1000, None), (0, Some(242))]).await;
        assert!(outcome.result.is_ok());
        assert_eq!(outcome.server, 0);
        assert_eq!(began.elapsed(), PATIENCE);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_server_may_still_be_first() {
        assert_eq!(outcome(0, &[(8, None), (8, None)]).await.server, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn an_error_that_any_server_would_give_ends_the_request() {
        let outcome = outcome(0, &[(0, Some(469)), (0, None)]).await;
        assert_eq!(outcome.result.unwrap_err().code, Some(469));
    }

    #[tokio::test]
    async fn a_statement_that_must_not_run_twice_goes_on_only_from_a_server_that_refused_it() {
        let read_only = Error::of_exception("s0", 242, "");
        let lost_zookeeper = Error::of_exception("s0", 999, "");
        let no_reply = Error::timed_out("s0");
        for (error, last_server) in [(read_only, 1), (lost_zookeeper, 0), (no_reply, 0)] {
            let results = [Err(error.final_if_it_may_have_run()), Ok(())];
            let outcome = on_any_server(0, 2, PATIENCE, async |index| results[index].clone()).await;
            assert_eq!(outcome.server, last_server);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn if_all_fail_the_error_names_each() {
        let error = outcome(0, &[(0, Some(60)), (0, Some(242))])
            .await
            .result
            .unwrap_err();
        assert_eq!(error.kind, ErrorKind::TryAgain);
        assert!(error.to_string().contains("s0") && error.to_string().contains("s1"));
    }
}
