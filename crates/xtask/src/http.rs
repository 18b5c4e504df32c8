//! Just enough of an HTTP server, on loopback, to stand in for a schema registry or a proxy.
//!
//! It is not built on hyper, because tests need the raw bytes. They forward a request exactly as it
//! was framed, cut it off in the middle of a chunk, relay ClickHouse's response untouched, and hang
//! up without an answer. A library would parse and frame each message anew, and hide those faults.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{io, thread};

use anyhow::{Result, ensure};

const LINE_END: &str = "\r\n";

/// An HTTP/1.1 request, as it was sent.
pub struct Request {
    /// The request line and the headers, each with its line end, and without the blank line.
    pub head: String,
    /// A chunked body keeps its framing.
    pub body: Vec<u8>,
}

impl Request {
    /// The path and the query, still percent-encoded.
    pub fn target(&self) -> &str {
        self.head.split(' ').nth(1).unwrap_or_default()
    }

    /// The value of the first header of this name, whatever its case.
    pub fn header(&self, name: &str) -> Option<&str> {
        for line in self.head.lines() {
            if let Some((header_name, value)) = line.split_once(": ")
                && header_name.eq_ignore_ascii_case(name)
            {
                return Some(value);
            }
        }
        None
    }

    fn read(reader: &mut impl BufRead) -> Result<Self> {
        let mut request = Self {
            head: read_head(reader)?,
            body: Vec::new(),
        };
        if request.header("transfer-encoding").is_some() {
            read_chunks(reader, &mut request.body)?;
        } else if let Some(length) = request.header("content-length") {
            let length = length.parse()?;
            read_exactly(reader, length, &mut request.body)?;
        }
        Ok(request)
    }
}

fn read_head(reader: &mut impl BufRead) -> Result<String> {
    let mut head = String::new();
    loop {
        let line = read_line(reader)?;
        if line == LINE_END {
            return Ok(head);
        }
        head += &line;
    }
}

/// Each chunk is a line with its size in hex, then the data, then a line end. The last is empty.
fn read_chunks(reader: &mut impl BufRead, body: &mut Vec<u8>) -> Result<()> {
    loop {
        let size_line = read_line(reader)?;
        let size = usize::from_str_radix(size_line.trim(), 16)?;
        body.extend(size_line.bytes());
        read_exactly(reader, size + LINE_END.len(), body)?;
        if size == 0 {
            return Ok(());
        }
    }
}

/// The line keeps its end.
fn read_line(reader: &mut impl BufRead) -> Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    ensure!(
        !line.is_empty(),
        "the client hung up before its request ended"
    );
    Ok(line)
}

fn read_exactly(reader: &mut impl BufRead, length: usize, body: &mut Vec<u8>) -> Result<()> {
    let length_read = reader.take(length as u64).read_to_end(body)?;
    ensure!(length_read == length, "the client hung up in mid-body");
    Ok(())
}

/// The bytes of a whole response. It claims to be JSON, whatever `body` is.
pub fn response(status: u16, body: &str) -> Vec<u8> {
    let length = body.len();
    let text = format!(
        "HTTP/1.1 {status} X\r\n\
         Content-Type: application/json\r\n\
         Content-Length: {length}\r\n\
         Connection: close\r\n\
         \r\n\
         {body}"
    );
    text.into_bytes()
}

/// Answers one request on each connection, each on its own thread, until it is dropped.
pub struct Server {
    /// The loopback port that it listens on.
    port: u16,
    is_stopped: Arc<AtomicBool>,
}

impl Server {
    /// Listens on a free port. `answer` returns a whole [`response`], or no bytes to hang up.
    pub fn start(answer: impl Fn(Request) -> Vec<u8> + Send + Sync + 'static) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let server = Self {
            port: listener.local_addr()?.port(),
            is_stopped: Arc::default(),
        };

        let is_stopped = server.is_stopped.clone();
        let answer = Arc::new(answer);
        thread::spawn(move || accept_until_stopped(&listener, &is_stopped, answer));
        Ok(server)
    }

    /// The loopback port that it listens on.
    pub fn port(&self) -> u16 {
        self.port
    }

    /// Its URL, with no slash at the end.
    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        // The accepting thread sees the flag only when a connection wakes it.
        let _ = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port));
    }
}

type Answer = dyn Fn(Request) -> Vec<u8> + Send + Sync;

fn accept_until_stopped(listener: &TcpListener, is_stopped: &AtomicBool, answer: Arc<Answer>) {
    for connection in listener.incoming().flatten() {
        if is_stopped.load(Ordering::Relaxed) {
            return;
        }
        let answer = answer.clone();
        // Errors are ignored, since tests often kill a client in the middle of its request.
        thread::spawn(move || answer_one_request(connection, &*answer));
    }
}

fn answer_one_request(mut connection: TcpStream, answer: &Answer) -> Result<()> {
    let request = Request::read(&mut BufReader::new(&connection))?;
    connection.write_all(&answer(request))?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_body_ends_at_its_content_length() {
        let sent = "POST /?a=1 HTTP/1.1\r\nContent-Length: 2\r\n\r\nhi there";

        let request = Request::read(&mut sent.as_bytes()).unwrap();

        assert_eq!(request.head, "POST /?a=1 HTTP/1.1\r\nContent-Length: 2\r\n");
        assert_eq!(request.target(), "/?a=1");
        assert_eq!(request.body, b"hi");
    }

    #[test]
    fn a_chunked_body_keeps_its_framing() {
        let body = "a\r\n0123456789\r\n2\r\nhi\r\n0\r\n\r\n";
        let sent = format!("POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n{body}");

        let request = Request::read(&mut sent.as_bytes()).unwrap();

        assert_eq!(request.body, body.as_bytes());
    }

    #[test]
    fn a_request_that_is_cut_short_anywhere_is_an_error() {
        let sent = b"POST / HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n";

        for length in 0..sent.len() {
            let request = Request::read(&mut &sent[..length]);

            assert!(request.is_err(), "it was cut at {length}");
        }
    }
}
