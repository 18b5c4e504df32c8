//! Runs SQL over ClickHouse's HTTP interface. It shares no code with the client under test.

use std::sync::LazyLock;
use std::{panic, thread};

use anyhow::{Result, ensure};
use reqwest::blocking::Client;
use reqwest::{StatusCode, Url};

/// How much of a failed statement its error quotes. An insert can be hundreds of megabytes.
const QUOTED_BYTES: usize = 300;

static HTTP_CLIENT: LazyLock<Client> = LazyLock::new(|| {
    let builder = Client::builder()
        // The servers are local, whatever `HTTP_PROXY` says.
        .no_proxy()
        // Tests restart servers, and a connection that was kept would fail the next statement.
        .pool_max_idle_per_host(0)
        // The benchmark's inserts take minutes, and tests freeze servers on purpose.
        .timeout(None);
    #[cfg(target_os = "linux")]
    let builder = builder.tcp_user_timeout(None);
    builder.build().expect("the system's TLS library starts")
});

/// A server and a database to run statements in. It holds no connection.
#[derive(Clone)]
pub struct Sql {
    /// The server's HTTP interface, such as `http://127.0.0.1:8123`.
    pub url: String,
    /// The database of the tables that a statement does not qualify.
    pub database: String,
}

impl Sql {
    /// A client for the database `default`.
    pub fn new(url: &str) -> Self {
        Self {
            url: url.to_owned(),
            database: "default".to_owned(),
        }
    }

    /// A client for another database on the same server.
    pub fn in_database(&self, name: &str) -> Self {
        Self {
            url: self.url.clone(),
            database: name.to_owned(),
        }
    }

    /// Makes an empty database, in place of any of the same name, and returns a client for it.
    pub fn create_database(&self, name: &str) -> Result<Self> {
        self.run(&format!("DROP DATABASE IF EXISTS {name} SYNC"))?;
        self.run(&format!("CREATE DATABASE {name} ENGINE = Atomic"))?;
        Ok(self.in_database(name))
    }

    /// Runs one statement, and returns the reply as text, without its last line end.
    pub fn run(&self, statement: &str) -> Result<String> {
        let reply = self.bytes(statement.as_bytes())?;
        let text = String::from_utf8_lossy(&reply);
        Ok(text.trim_end_matches('\n').to_owned())
    }

    /// Runs statements in order, up to the first that fails. A semicolon at the end of a line
    /// separates two.
    pub fn script(&self, script: &str) -> Result<()> {
        for statement in script.split(";\n") {
            if !statement.trim().is_empty() {
                self.run(statement)?;
            }
        }
        Ok(())
    }

    /// Counts the rows of a table, or of anything else that can follow `FROM`.
    pub fn count(&self, table: &str) -> Result<usize> {
        let reply = self.run(&format!("SELECT count() FROM {table}"))?;
        Ok(reply.parse()?)
    }

    /// Like [`run`](Self::run), for a statement or a reply that is not text.
    pub fn bytes(&self, statement: &[u8]) -> Result<Vec<u8>> {
        self.send(statement.to_vec())
    }

    /// Like [`bytes`](Self::bytes), without a copy of the statement. There is no time limit.
    pub fn send(&self, statement: Vec<u8>) -> Result<Vec<u8>> {
        // reqwest's blocking client panics inside a tokio runtime, and a new thread is in none.
        let outcome = thread::scope(|scope| scope.spawn(|| self.post(statement)).join());
        outcome.unwrap_or_else(|payload| panic::resume_unwind(payload))
    }

    fn post(&self, statement: Vec<u8>) -> Result<Vec<u8>> {
        let quoted_length = statement.len().min(QUOTED_BYTES);
        let quote = String::from_utf8_lossy(&statement[..quoted_length]).into_owned();

        let url = Url::parse_with_params(&self.url, [("database", &self.database)])?;
        let response = HTTP_CLIENT.post(url).body(statement).send()?;
        let status = response.status();
        let body = response.bytes()?;
        ensure!(
            status == StatusCode::OK,
            "{}\nin: {quote}",
            String::from_utf8_lossy(&body)
        );
        Ok(body.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http::{Request, Server, response};

    fn echo(request: Request) -> Vec<u8> {
        let statement = String::from_utf8_lossy(&request.body);
        response(200, &format!("{} {statement}\n", request.target()))
    }

    #[test]
    fn a_statement_is_sent_with_its_database() {
        let server = Server::start(echo).unwrap();
        let sql = Sql::new(&server.url()).in_database("shop");

        let reply = sql.run("SELECT 1").unwrap();

        assert_eq!(reply, "/?database=shop SELECT 1");
    }

    #[test]
    fn an_error_quotes_the_server_and_the_statement() {
        let server = Server::start(|_| response(404, "Code: 60")).unwrap();

        let error = Sql::new(&server.url()).run("SELECT 1").unwrap_err();

        assert_eq!(error.to_string(), "Code: 60\nin: SELECT 1");
    }

    #[test]
    fn a_statement_can_be_run_inside_a_tokio_runtime() {
        let server = Server::start(echo).unwrap();
        let sql = Sql::new(&server.url());
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();

        let reply = runtime.block_on(async { sql.run("SELECT 1") });

        assert_eq!(reply.unwrap(), "/?database=default SELECT 1");
    }
}
