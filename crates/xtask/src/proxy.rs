//! Loopback proxies: one that injects faults into ClickHouse's inserts, and one that adds TLS.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::http::{Request, Server};
use crate::paths;
use crate::ports::free_port_pair;
use crate::process::{Process, run};
use crate::wait::wait_for;

/// Starts a proxy in front of the ClickHouse at `url`.
///
/// `decide` is given each insert, and returns the response, or no bytes to hang up. The server
/// sees the insert only if `decide` sends it on. All other requests pass untouched.
pub fn proxy(
    url: &str,
    decide: impl Fn(Insert<'_>) -> Vec<u8> + Send + Sync + 'static,
) -> io::Result<Server> {
    let upstream = url.to_owned();
    Server::start(move |request| match deduplication_token(&request) {
        Some(token) => decide(Insert {
            request: &request,
            upstream: &upstream,
            token,
        }),
        None => pass(&request, &upstream),
    })
}

/// Of all that a host sends, only its inserts carry one.
fn deduplication_token(request: &Request) -> Option<String> {
    let mut parameters = request.target().split(['?', '&']);
    let encoded = parameters.find_map(|pair| pair.strip_prefix("insert_deduplication_token="))?;
    Some(encoded.replace("%3A", ":"))
}

/// An insert that the [`proxy`] has taken from a host, and has not yet sent to the server.
pub struct Insert<'a> {
    request: &'a Request,
    upstream: &'a str,
    /// Its deduplication token.
    token: String,
}

impl Insert<'_> {
    /// Its deduplication token, whose parts are separated by colons.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// Whether it holds this view's rows, and not dead letters.
    pub fn is_of(&self, view: &str) -> bool {
        let view_in_token = self.token.split(':').nth(1);
        view_in_token == Some(view) && !self.token.contains("dead-letters")
    }

    /// The request, as the host sent it.
    pub fn request(&self) -> &Request {
        self.request
    }

    /// Sends it on, and returns the server's response, or no bytes if there is none.
    pub fn pass(&self) -> Vec<u8> {
        pass(self.request, self.upstream)
    }

    /// Sends half of its body on, and hangs up on the server. It returns no bytes, so that the
    /// proxy hangs up on the host too.
    pub fn cut(&self) -> Vec<u8> {
        let body = &self.request.body;
        let first_half = &body[..body.len() / 2];
        // If the server cannot be reached, the host sees just the same.
        let _ = send(self.upstream, &self.request.head, first_half);
        Vec::new()
    }
}

/// Sends a request on to the URL `upstream`, and returns the response, or no bytes if there is none.
pub fn pass(request: &Request, upstream: &str) -> Vec<u8> {
    exchange(request, upstream).unwrap_or_default()
}

fn exchange(request: &Request, upstream: &str) -> io::Result<Vec<u8>> {
    let mut connection = send(upstream, &request.head, &request.body)?;
    let mut response = Vec::new();
    connection.read_to_end(&mut response)?;
    Ok(response)
}

/// Asks the server to close the connection afterwards, so that its response needs no parsing.
fn send(upstream: &str, head: &str, body: &[u8]) -> io::Result<TcpStream> {
    let address = upstream.trim_start_matches("http://").trim_end_matches('/');
    let mut connection = TcpStream::connect(address)?;
    connection.write_all(format!("{head}Connection: close\r\n\r\n").as_bytes())?;
    connection.write_all(body)?;
    Ok(connection)
}

/// Writes a self-signed `certificate.pem` for `localhost` into `folder`, with its `key.pem`.
pub fn certificate(folder: &Path) -> Result<()> {
    let mut openssl = Command::new("openssl");
    openssl
        .args([
            "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", "2",
        ])
        .args(["-subj", "/CN=localhost"])
        .args(["-addext", "subjectAltName=DNS:localhost"])
        .args(["-keyout", "key.pem", "-out", "certificate.pem"])
        .current_dir(folder)
        .stderr(Stdio::null());
    run(&mut openssl)
}

/// Puts TLS in front of a loopback port, and returns the proxy with the port that it listens on.
/// Its [`certificate`] goes into `folder`.
pub fn tls(folder: &Path, upstream_port: u16) -> Result<(Process, u16)> {
    certificate(folder)?;

    let port = free_port_pair()?;
    let mut python = Command::new("python3");
    python
        .arg(paths::root().join("crates/xtask/tls_proxy.py"))
        .arg(folder)
        .arg(port.to_string())
        .arg(upstream_port.to_string());
    let mut process = Process::spawn(&mut python, &folder.join("tls.txt"))?;

    wait_for("the TLS proxy", || {
        process.ensure_running()?;
        Ok(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).is_ok())
    })?;
    Ok((process, port))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clickhouse::Sql;
    use crate::http::response;

    #[test]
    fn only_a_request_with_a_token_is_taken_for_an_insert() {
        let server = Server::start(|_| response(200, "from the server")).unwrap();
        let proxy = proxy(&server.url(), |insert| response(200, insert.token())).unwrap();
        let insert_url = format!("{}/?insert_deduplication_token=a%3Ab", proxy.url());

        let to_query = Sql::new(&proxy.url()).run("SELECT 1").unwrap();
        let to_insert = Sql::new(&insert_url).run("INSERT").unwrap();

        assert_eq!(to_query, "from the server");
        assert_eq!(to_insert, "a:b");
    }
}
