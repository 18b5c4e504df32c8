//! A loopback proxy in front of ClickHouse, for injecting faults into inserts.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::http::{Request, Server};
use crate::process::{Process, free_ports, run, wait_for};

/// An INSERT on its way to the server.
pub struct Insert<'a> {
    request: &'a Request,
    upstream: &'a str,
    /// Its deduplication token.
    pub token: String,
}

fn forward(request: &Request, upstream: &str, body: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut stream =
        TcpStream::connect(upstream.trim_start_matches("http://").trim_end_matches('/'))?;
    stream.write_all(format!("{}Connection: close\r\n\r\n", request.head).as_bytes())?;
    stream.write_all(body)?;
    let mut reply = Vec::new();
    if body.len() == request.body.len() {
        stream.read_to_end(&mut reply)?;
    }
    Ok(reply)
}

/// Sends a request on to this URL, and returns the response, or nothing if there is none.
pub fn pass(request: &Request, upstream: &str) -> Vec<u8> {
    forward(request, upstream, &request.body).unwrap_or_default()
}

/// Writes a self-signed `certificate.pem` for localhost, and its `key.pem`.
pub fn certificate(folder: &Path) -> anyhow::Result<()> {
    let request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=localhost -addext subjectAltName=DNS:localhost";
    let mut openssl = Command::new("openssl");
    run(openssl
        .args(request.split(' '))
        .args(["-keyout", "key.pem", "-out", "certificate.pem"])
        .current_dir(folder)
        .stderr(Stdio::null()))
}

/// Puts TLS in front of a port, and returns the new port. Its [`certificate`] goes into `folder`.
pub fn tls(folder: &Path, upstream: u16) -> anyhow::Result<(Process, u16)> {
    certificate(folder)?;
    let (mut python, port) = (Command::new("python3"), free_ports()?);
    python
        .arg(crate::tools::root().join("crates/xtask/tls_proxy.py"))
        .arg(folder)
        .args([port, upstream].map(|port| port.to_string()));
    let mut process = Process::spawn(&mut python, &folder.join("tls.txt"))?;
    wait_for("the TLS proxy", || {
        process
            .ensure_running()
            .map(|()| TcpStream::connect(("127.0.0.1", port)).is_ok())
    })?;
    Ok((process, port))
}

impl Insert<'_> {
    /// Whether it holds this view's rows, and not dead letters.
    pub fn is_of(&self, view: &str) -> bool {
        self.token.split(':').nth(1) == Some(view) && !self.token.contains("dead-letters")
    }

    pub fn request(&self) -> &Request {
        self.request
    }

    /// Sends it on, and returns the server's response.
    pub fn pass(&self) -> Vec<u8> {
        pass(self.request, self.upstream)
    }

    /// Sends half of it on, and hangs up on both sides.
    pub fn cut(&self) -> Vec<u8> {
        forward(
            self.request,
            self.upstream,
            &self.request.body[..self.request.body.len() / 2],
        )
        .unwrap_or_default()
    }
}

/// `decide` returns the response to each insert, or nothing to hang up. Other requests pass.
pub fn proxy(
    url: &str,
    decide: impl Fn(Insert<'_>) -> Vec<u8> + Send + Sync + 'static,
) -> std::io::Result<Server> {
    let upstream = url.to_owned();
    Server::start(move |request| {
        let token = request
            .target()
            .split(['?', '&'])
            .find_map(|pair| pair.strip_prefix("insert_deduplication_token="));
        let insert = Insert {
            request: &request,
            upstream: &upstream,
            token: token.unwrap_or_default().replace("%3A", ":"),
        };
        if token.is_some() {
            decide(insert)
        } else {
            insert.pass()
        }
    })
}
