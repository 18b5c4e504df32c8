//! A TCP relay between one ClickHouse server and its ZooKeeper, which a test can cut.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

const REQUEST_BUFFER_BYTES: usize = 64 << 10;

/// The request that commits an inserted part writes to both of these paths: the part's entry in
/// the replication log, and its deduplication token. No other request does.
const PATHS_OF_COMMIT: [&str; 2] = ["/log/log-", "/blocks/"];

/// A handle on a relay, which runs until the process ends.
#[derive(Clone)]
pub struct ZooKeeperLink {
    port: u16,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    state: State,
    /// The connections from ClickHouse since the last cut.
    connections: Vec<TcpStream>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Whole,
    WholeUntilCommit,
    Cut,
}

impl ZooKeeperLink {
    /// Relays connections from a free port to ZooKeeper's.
    pub(crate) fn start(zookeeper_port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let link = Self {
            port: listener.local_addr()?.port(),
            shared: Arc::default(),
        };

        let acceptor = link.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                // If ZooKeeper is away, the client sees its connection close.
                let _ = acceptor.connect(client, zookeeper_port);
            }
        });
        Ok(link)
    }

    /// The loopback port that ClickHouse is to take for ZooKeeper's.
    pub(crate) fn port(&self) -> u16 {
        self.port
    }

    /// Closes the open connections, and each new one until it is restored.
    pub fn cut(&self) {
        let mut shared = self.shared();
        shared.state = State::Cut;
        for connection in shared.connections.drain(..) {
            // It may have been closed already.
            let _ = connection.shutdown(Shutdown::Both);
        }
    }

    /// Cuts it when the server next commits an inserted part. ZooKeeper never gets that request,
    /// and the server cannot tell whether it did.
    pub fn cut_at_next_commit(&self) {
        self.shared().state = State::WholeUntilCommit;
    }

    /// Whether the server is now without ZooKeeper.
    pub fn is_cut(&self) -> bool {
        self.shared().state == State::Cut
    }

    /// Lets the server connect again.
    pub fn restore(&self) {
        self.shared().state = State::Whole;
    }

    fn connect(&self, client: TcpStream, zookeeper_port: u16) -> io::Result<()> {
        let mut shared = self.shared();
        if shared.state == State::Cut {
            return Ok(());
        }
        shared.connections.push(client.try_clone()?);

        let zookeeper = TcpStream::connect((Ipv4Addr::LOCALHOST, zookeeper_port))?;
        client.set_nodelay(true)?;
        zookeeper.set_nodelay(true)?;
        let from_client = client.try_clone()?;
        let to_zookeeper = zookeeper.try_clone()?;

        let link = self.clone();
        thread::spawn(move || link.pass_requests(from_client, to_zookeeper));
        thread::spawn(move || pass_replies(zookeeper, client));
        Ok(())
    }

    /// ClickHouse writes a request whole, so on loopback one read has all of it.
    fn pass_requests(&self, mut client: TcpStream, mut zookeeper: TcpStream) {
        let mut buffer = vec![0; REQUEST_BUFFER_BYTES];
        while let Ok(length) = client.read(&mut buffer)
            && length > 0
        {
            let requests = &buffer[..length];
            let waits_for_commit = self.shared().state == State::WholeUntilCommit;
            if waits_for_commit && has_commit(requests) {
                self.cut();
                break;
            }
            if zookeeper.write_all(requests).is_err() {
                break;
            }
        }
        let _ = zookeeper.shutdown(Shutdown::Both);
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn has_commit(requests: &[u8]) -> bool {
    let text = String::from_utf8_lossy(requests);
    PATHS_OF_COMMIT.iter().all(|path| text.contains(path))
}

fn pass_replies(mut zookeeper: TcpStream, mut client: TcpStream) {
    // However the copy ends, the client must see its connection close.
    let _ = io::copy(&mut zookeeper, &mut client);
    let _ = client.shutdown(Shutdown::Both);
}
