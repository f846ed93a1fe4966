//! The listening socket and the server's thread.

use std::net::SocketAddr;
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

use super::guard::{Guard, LocalAddress, admit};
use super::routes;
use crate::config::Config;
use crate::daemon::service::Handle;

/// Further connections wait, so that the page cannot use up the gateway's file descriptors.
const MAX_CONNECTIONS: usize = 128;
/// How long a connection may be idle, or take to send a request's headers.
const IDLE: Duration = Duration::from_secs(10);

/// With a `[web]` table, serves the page until the loop ends.
pub(in crate::daemon) fn start(
    config: &Config,
    handle: Handle,
) -> anyhow::Result<Option<SocketAddr>> {
    let Some(settings) = &config.web else { return Ok(None) };
    let guard = Arc::new(Guard::new(settings)?);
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

    let router = routes(handle.clone()).layer(middleware::from_fn_with_state(guard, admit));
    std::thread::Builder::new().name("web".into()).spawn(move || {
        runtime.spawn(accept(listener, router));
        runtime.block_on(handle.stopped());
    })?;
    tracing::info!("the page is at http://{address}");
    Ok(Some(address))
}

async fn accept(listener: TcpListener, router: Router) {
    let permits = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, _)) = listener.accept().await else {
            // The process is most likely out of file descriptors, so trying at once would spin.
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let Ok(reached) = stream.local_addr() else { continue };
        _ = stream.set_nodelay(true);
        let router = TowerToHyperService::new(router.clone());
        let service = service_fn(move |mut request| {
            request.extensions_mut().insert(LocalAddress(reached.ip()));
            router.call(request)
        });
        let connection = http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .max_buf_size(64 << 10)
            .serve_connection(TokioIo::new(stream), service);
        tokio::spawn(async move {
            _ = connection.await;
            drop(permit);
        });
    }
}
