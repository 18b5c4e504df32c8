//! Just enough of an HTTP server, on loopback, to stand in for a registry or a proxy.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct Request {
    /// The request line and the headers, each with its line end.
    pub head: String,
    /// As it was sent: a chunked body keeps its framing.
    pub body: Vec<u8>,
}

impl Request {
    pub fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .find(|header| header.0.eq_ignore_ascii_case(name))
            .map(|header| header.1)
    }

    fn read(stream: &TcpStream) -> Option<Self> {
        let (mut reader, mut request) = (
            BufReader::new(stream),
            Self {
                head: String::new(),
                body: Vec::new(),
            },
        );
        while !request.head.ends_with("\r\n\r\n") {
            reader
                .read_line(&mut request.head)
                .ok()
                .filter(|read| *read > 0)?;
        }
        request.head.truncate(request.head.len() - 2);
        let (chunked, mut len) = (
            request.header("transfer-encoding").is_some(),
            request
                .header("content-length")
                .map_or(Some(0), |len| len.parse().ok())?,
        );
        loop {
            if chunked {
                let mut line = String::new();
                reader.read_line(&mut line).ok()?;
                len = usize::from_str_radix(line.trim(), 16).ok()? + 2;
                request.body.extend(line.bytes());
            }
            (&mut reader)
                .take(len as u64)
                .read_to_end(&mut request.body)
                .ok()
                .filter(|read| *read == len)?;
            if !chunked || len == 2 {
                return Some(request);
            }
        }
    }
}

pub fn response(status: u16, body: &str) -> Vec<u8> {
    format!("HTTP/1.1 {status} X\r\nContent-Type: application/json\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len()).into()
}

/// Answers one request on each connection, until it is dropped.
pub struct Server {
    pub port: u16,
    stopped: Arc<AtomicBool>,
}

impl Server {
    /// `answer` returns the whole response, or nothing to hang up.
    pub fn start(
        answer: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static,
    ) -> std::io::Result<Self> {
        let (listener, answer) = (TcpListener::bind("127.0.0.1:0")?, Arc::new(answer));
        let server = Self {
            port: listener.local_addr()?.port(),
            stopped: Arc::default(),
        };
        let stopped = server.stopped.clone();
        std::thread::spawn(move || {
            for mut stream in listener
                .incoming()
                .flatten()
                .take_while(|_| !stopped.load(Ordering::Relaxed))
            {
                let answer = answer.clone();
                std::thread::spawn(move || {
                    Request::read(&stream).map(|request| stream.write_all(&answer(request)))
                });
            }
        });
        Ok(server)
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
}
