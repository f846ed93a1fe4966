//! The listening socket and the server's thread.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use super::guard::{Guard, Reached, admit};
use super::{Memory, routes};
use crate::daemon::{Daemon, Handle};

/// Further ones wait, so that the page cannot use up the gateway's file descriptors.
const MAX_CONNECTIONS: usize = 128;
/// How long a connection may be idle, or take over the head of a request.
const IDLE: Duration = Duration::from_secs(10);
const FOLLOW_EVERY: Duration = Duration::from_secs(10);

/// With a `[web]` table, begins to keep history and to serve, until the daemon is gone.
pub(in crate::daemon) fn start(mut daemon: Daemon) -> anyhow::Result<Daemon> {
    let Some(settings) = daemon.site.config().web.clone() else { return Ok(daemon) };
    let guard = Arc::new(Guard::new(&settings)?);
    let listener = std::net::TcpListener::bind(settings.listen).with_context(|| {
        format!("cannot serve the page on {}; change `listen` under [web]", settings.listen)
    })?;
    listener.set_nonblocking(true)?;
    let address = listener.local_addr()?;
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
    let listener = {
        let _on_its_runtime = runtime.enter();
        TcpListener::from_std(listener)?
    };

    let memory = Memory::new(daemon.site.gateway(), settings.history_bytes, daemon.clock.now());
    daemon.site.tap_mut().page = Some(memory);
    let handle = daemon.handle();
    let router = routes(handle.clone()).layer(middleware::from_fn_with_state(guard, admit));
    std::thread::Builder::new().name("web".into()).spawn(move || {
        runtime.spawn(accept(listener, router));
        runtime.block_on(follow_sensors(handle));
    })?;
    tracing::info!("the page is at http://{address}");
    daemon.page_address = Some(address);
    Ok(daemon)
}

async fn accept(listener: TcpListener, router: Router) {
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // Out of file descriptors, most likely.
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let Ok(reached) = stream.local_addr() else { continue };
        _ = stream.set_nodelay(true);
        let router = TowerToHyperService::new(router.clone());
        let service = service_fn(move |mut request| {
            request.extensions_mut().insert(Reached(reached.ip()));
            router.call(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .max_buf_size(64 << 10)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            _ = connection.await;
            drop(place);
        });
    }
}

/// Keeps the history's list of sensors in step with the gateway's, for as long as that runs.
async fn follow_sensors(handle: Handle) {
    while tokio::time::timeout(FOLLOW_EVERY, handle.0.closed()).await.is_err() {
        let follow = |daemon: &mut Daemon, now| {
            if let Some(mut memory) = daemon.site.tap_mut().page.take() {
                memory.history.follow(now, daemon.site.gateway());
                daemon.site.tap_mut().page = Some(memory);
            }
        };
        _ = handle.ask(follow).await;
    }
}
