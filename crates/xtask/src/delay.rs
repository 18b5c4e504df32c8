//! A TCP relay on loopback that holds back what clients send, as a long distance would.

use std::io::{self, BufReader, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const REQUEST_BUFFER_BYTES: usize = 64 << 10;
const REPLY_BUFFER_BYTES: usize = 1 << 20;

/// A handle on a relay, which runs until the process ends.
///
/// The whole delay is put on requests. They are small, so replies can pass at full speed.
#[derive(Clone, Default)]
pub struct Relay {
    delay: Arc<Mutex<Duration>>,
}

/// What one read from a client gave.
struct Packet {
    due: Instant,
    bytes: Vec<u8>,
}

impl Relay {
    /// Relays connections from `port` to `server_port`, at first with no delay.
    pub fn start(port: u16, server_port: u16) -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))?;
        let relay = Self::default();

        let acceptor = relay.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                // If the server is away, the client sees its connection close.
                let _ = acceptor.connect(client, server_port);
            }
        });
        Ok(relay)
    }

    /// Makes each round trip take this much longer, on open connections too. Bandwidth is not limited.
    pub fn set_delay(&self, delay: Duration) {
        *self.delay.lock().unwrap_or_else(PoisonError::into_inner) = delay;
    }

    fn delay(&self) -> Duration {
        *self.delay.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Requests are read and sent on separate threads, so that the delays of two do not add up.
    fn connect(&self, client: TcpStream, server_port: u16) -> io::Result<()> {
        let server = TcpStream::connect((Ipv4Addr::LOCALHOST, server_port))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let from_client = client.try_clone()?;
        let to_server = server.try_clone()?;

        let (sender, receiver) = mpsc::channel();
        let relay = self.clone();
        thread::spawn(move || relay.queue_requests(from_client, &sender));
        thread::spawn(move || send_when_due(receiver, to_server));
        thread::spawn(move || pass_replies(server, client));
        Ok(())
    }

    fn queue_requests(&self, mut client: TcpStream, packets: &mpsc::Sender<Packet>) {
        let mut buffer = vec![0; REQUEST_BUFFER_BYTES];
        while let Ok(length) = client.read(&mut buffer)
            && length > 0
        {
            let packet = Packet {
                due: Instant::now() + self.delay(),
                bytes: buffer[..length].to_vec(),
            };
            if packets.send(packet).is_err() {
                return;
            }
        }
    }
}

fn send_when_due(packets: mpsc::Receiver<Packet>, mut server: TcpStream) {
    for packet in packets {
        thread::sleep(packet.due.saturating_duration_since(Instant::now()));
        if server.write_all(&packet.bytes).is_err() {
            break;
        }
    }
    let _ = server.shutdown(Shutdown::Both);
}

fn pass_replies(server: TcpStream, mut client: TcpStream) {
    let mut replies = BufReader::with_capacity(REPLY_BUFFER_BYTES, server);
    let _ = io::copy(&mut replies, &mut client);
    let _ = client.shutdown(Shutdown::Both);
}
