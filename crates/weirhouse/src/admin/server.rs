//! Accepts the admin server's connections, and keeps only a few.

use std::collections::VecDeque;
use std::net::SocketAddr;
use std::time::Duration;

use axum::Router;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

/// Each takes a file descriptor that an insert may need. Past this the oldest is closed, so a new probe always gets in.
const MAX_CONNECTIONS: usize = 64;
const BIND_AGAIN_AFTER: Duration = Duration::from_secs(2);
const ACCEPT_AGAIN_AFTER: Duration = Duration::from_millis(100);

/// Messages matter more than the page, so an address that is taken is only tried again.
async fn listen(address: SocketAddr) -> TcpListener {
    let mut has_warned = false;
    loop {
        match TcpListener::bind(address).await {
            Ok(listener) => return listener,
            Err(error) if !has_warned => {
                tracing::warn!(%address, %error, "the admin server cannot listen, and will try again; set `admin.listen`");
                has_warned = true;
            }
            Err(_) => {}
        }
        tokio::time::sleep(BIND_AGAIN_AFTER).await;
    }
}

pub async fn serve(address: SocketAddr, routes: Router) {
    let listener = listen(address).await;
    tracing::info!(address = %listener.local_addr().unwrap_or(address), "the admin server is listening");
    let mut connections = VecDeque::<JoinHandle<hyper::Result<()>>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_AGAIN_AFTER).await;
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
        connections.push_back(tokio::spawn(
            hyper::server::conn::http1::Builder::new()
                .serve_connection(TokioIo::new(socket), service),
        ));
    }
}
