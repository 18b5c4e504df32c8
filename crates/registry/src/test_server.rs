//! An HTTP server on loopback that gives scripted replies, for this crate's tests.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

pub(crate) struct TestServer {
    address: SocketAddr,
    targets: Receiver<String>,
}

impl TestServer {
    /// Gives each status and body in turn, and then takes no more connections.
    pub(crate) fn start(replies: &[(u16, &str)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let replies: Vec<String> = replies
            .iter()
            .map(|(status, body)| format_reply(*status, body))
            .collect();

        let (sender, targets) = mpsc::channel();
        std::thread::spawn(move || {
            for reply in replies {
                let (mut stream, _) = listener.accept().unwrap();
                // The test may have ended, and its client may hang up before the reply's end.
                let _ = sender.send(read_target(&stream));
                let _ = stream.write_all(reply.as_bytes());
            }
        });
        Self { address, targets }
    }

    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// The path and query of each request. It waits until all replies have been given.
    pub(crate) fn targets(self) -> Vec<String> {
        self.targets.into_iter().collect()
    }
}

fn format_reply(status: u16, body: &str) -> String {
    let length = body.len();
    format!("HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}")
}

/// Reads a request's head, and returns its path and query.
fn read_target(stream: &TcpStream) -> String {
    let lines = BufReader::new(stream).lines().map(Result::unwrap);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    head[0].split(' ').nth(1).unwrap().to_owned()
}
