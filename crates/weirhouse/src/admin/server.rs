//! Accepts the admin server's connections, and keeps only a few of them open.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

/// Each connection takes a file descriptor that an insert may need. Past this the oldest is closed, so that a new probe always
/// gets in.
const MAX_CONNECTIONS: usize = 64;
const BIND_RETRY_DELAY: Duration = Duration::from_secs(2);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Serves `routes` for as long as the process runs.
pub(super) async fn serve(address: SocketAddr, routes: Router) {
    let listener = listen(address).await;
    let bound_address = listener.local_addr().unwrap_or(address);
    tracing::info!(address = %bound_address, "the admin server is listening");

    let mut connections = VecDeque::<JoinHandle<hyper::Result<()>>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            // A client has hung up, or descriptors have run out. Either passes.
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };

        connections.retain(|connection| !connection.is_finished());
        if connections.len() == MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
            // Its descriptor is closed only once it has ended.
            let _ = oldest.await;
        }

        let service = TowerToHyperService::new(routes.clone());
        let connection = http1::Builder::new().serve_connection(TokioIo::new(socket), service);
        connections.push_back(tokio::spawn(connection));
    }
}

/// Retries any error for ever, since loading must go on without the admin server.
async fn listen(address: SocketAddr) -> TcpListener {
    let mut has_warned = false;
    loop {
        let error = match TcpListener::bind(address).await {
            Ok(listener) => return listener,
            Err(error) => error,
        };
        if !has_warned {
            tracing::warn!(%address, %error, "the admin server cannot listen, and will try again; set `admin.listen`");
            has_warned = true;
        }
        tokio::time::sleep(BIND_RETRY_DELAY).await;
    }
}
