//! A TCP relay on loopback that holds back what clients send, as a long distance would.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError, mpsc};
use std::time::{Duration, Instant};

/// It relays until the process ends, and begins with no delay.
#[derive(Clone, Default)]
pub struct Relay {
    delay: Arc<Mutex<Duration>>,
}

struct Packet {
    due: Instant,
    bytes: Vec<u8>,
}

impl Relay {
    pub fn start(port: u16, server_port: u16) -> std::io::Result<Self> {
        let listener = TcpListener::bind(("127.0.0.1", port))?;
        let relay = Self::default();
        let accepting = relay.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                // If the server is away, the client sees its connection close.
                let _ = accepting.connect(client, server_port);
            }
        });
        Ok(relay)
    }

    /// Each round trip takes this much longer. Bandwidth is not limited.
    pub fn set_delay(&self, delay: Duration) {
        *self.delay.lock().unwrap_or_else(PoisonError::into_inner) = delay;
    }

    fn delay(&self) -> Duration {
        *self.delay.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn connect(&self, client: TcpStream, server_port: u16) -> std::io::Result<()> {
        let server = TcpStream::connect(("127.0.0.1", server_port))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let from_client = client.try_clone()?;
        let to_server = server.try_clone()?;
        let (sender, packets) = mpsc::channel();
        let relay = self.clone();
        std::thread::spawn(move || relay.receive(from_client, &sender));
        std::thread::spawn(move || send_when_due(packets, to_server));
        std::thread::spawn(move || pass_replies(server, client));
        Ok(())
    }

    fn receive(&self, mut client: TcpStream, packets: &mpsc::Sender<Packet>) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(len @ 1..) = client.read(&mut buffer) {
            let packet = Packet {
                due: Instant::now() + self.delay(),
                bytes: buffer[..len].to_vec(),
            };
            if packets.send(packet).is_err() {
                return;
            }
        }
    }
}

fn send_when_due(packets: mpsc::Receiver<Packet>, mut server: TcpStream) {
    for packet in packets {
        std::thread::sleep(packet.due.saturating_duration_since(Instant::now()));
        if server.write_all(&packet.bytes).is_err() {
            break;
        }
    }
    let _ = server.shutdown(Shutdown::Both);
}

fn pass_replies(server: TcpStream, mut client: TcpStream) {
    let mut replies = std::io::BufReader::with_capacity(1 << 20, server);
    let _ = std::io::copy(&mut replies, &mut client);
    let _ = client.shutdown(Shutdown::Both);
}
