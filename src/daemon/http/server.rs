//! The listening socket, TLS and the server's thread.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Router, middleware};
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::config::{Identity, Stamp};
use crate::daemon::service::Handle;
use crate::io::tls::{self, Stream};

/// How long a connection may be idle, or take for its handshake or a request's headers.
const IDLE: Duration = Duration::from_secs(10);
const LONGEST_REQUEST: Duration = Duration::from_secs(60);

const HEADERS: [(&str, &str); 5] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; manifest-src 'self'; base-uri 'none'; form-action 'self'; \
         frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types worker",
    ),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("cache-control", "no-store"),
];

pub(in crate::daemon) struct Server {
    /// Of its thread.
    pub name: &'static str,
    pub listen: SocketAddr,
    /// With one, the server speaks TLS.
    pub identity: Option<Identity>,
    pub limits: Limits,
}

pub(in crate::daemon) struct Limits {
    /// Further connections wait, so that a page cannot use up the gateway's file descriptors.
    pub connections: usize,
    /// Beyond this many, a connection ends after one request, so that idle ones leave room.
    pub kept_alive: usize,
    /// How many connections the machine at an address may have. Further ones are closed.
    pub of_peer: Box<dyn Fn(IpAddr) -> usize + Send>,
}

/// The two addresses of a request's connection. Each request has them as an extension.
#[derive(Clone, Copy)]
pub(in crate::daemon) struct Ends {
    pub local: IpAddr,
    pub peer: IpAddr,
}

/// A certificate that is read again when its files change, so that renewing it takes no restart.
struct Certificate {
    identity: Identity,
    stamp: Stamp,
    acceptor: TlsAcceptor,
}

impl Server {
    /// Serves `router` until the loop behind `handle` ends. Returns the address that it has bound.
    pub fn start(self, router: Router, handle: Handle) -> io::Result<SocketAddr> {
        let certificate = self.identity.map(Certificate::read).transpose()?;
        let listener = std::net::TcpListener::bind(self.listen)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build()?;
        let listener = {
            let _on_its_runtime = runtime.enter();
            TcpListener::from_std(listener)?
        };
        let router = router.layer(middleware::from_fn(finish));
        std::thread::Builder::new().name(self.name.into()).spawn(move || {
            runtime.spawn(accept(listener, certificate, self.limits, router));
            runtime.block_on(handle.stopped());
        })?;
        Ok(address)
    }
}

impl Certificate {
    fn read(identity: Identity) -> io::Result<Certificate> {
        let stamp = Certificate::stamp(&identity);
        Ok(Certificate { acceptor: tls::acceptor(&identity, None)?, identity, stamp })
    }

    fn stamp(identity: &Identity) -> Stamp {
        Stamp::default().and(&[&identity.cert_file, &identity.key_file])
    }

    fn acceptor(&mut self) -> TlsAcceptor {
        let stamp = Certificate::stamp(&self.identity);
        if stamp != self.stamp {
            self.stamp = stamp;
            match tls::acceptor(&self.identity, None) {
                Ok(acceptor) => self.acceptor = acceptor,
                Err(error) => tracing::warn!("the last certificate stays in use: {error}"),
            }
        }
        self.acceptor.clone()
    }
}

async fn accept(
    listener: TcpListener,
    mut certificate: Option<Certificate>,
    limits: Limits,
    router: Router,
) {
    let permits = Arc::new(Semaphore::new(limits.connections));
    let mut open = Vec::<Weak<Ends>>::new();
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, peer)) = listener.accept().await else {
            // The process is most likely out of file descriptors, so trying at once would spin.
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let Ok(local) = stream.local_addr() else { continue };
        let (local, peer) = (local.ip().to_canonical(), peer.ip().to_canonical());
        open.retain(|ends| ends.strong_count() > 0);
        let of_peer = open.iter().filter_map(Weak::upgrade).filter(|ends| ends.peer == peer);
        if of_peer.count() >= (limits.of_peer)(peer) {
            continue;
        }
        _ = stream.set_nodelay(true);
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(64 << 10);
        builder.keep_alive(open.len() < limits.kept_alive);
        let (ends, router) = (Arc::new(Ends { local, peer }), router.clone());
        open.push(Arc::downgrade(&ends));
        let acceptor = certificate.as_mut().map(Certificate::acceptor);
        tokio::spawn(async move {
            match acceptor {
                None => serve(Box::new(stream), builder, *ends, router).await,
                Some(acceptor) => {
                    if let Ok(Ok(stream)) = timeout(IDLE, acceptor.accept(stream)).await {
                        serve(Box::new(stream), builder, *ends, router).await;
                    }
                }
            }
            drop((permit, ends));
        });
    }
}

async fn serve(stream: Box<dyn Stream>, builder: http1::Builder, ends: Ends, router: Router) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request| {
        request.extensions_mut().insert(ends);
        router.call(request)
    });
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // A client that never reads its answers would otherwise keep the connection for good.
    if timeout(LONGEST_REQUEST, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        _ = timeout(LONGEST_REQUEST + IDLE, connection).await;
    }
}

/// The middleware around all others: it ends a request that takes too long, and adds [`HEADERS`].
async fn finish(request: Request, next: Next) -> Response {
    let answer = timeout(LONGEST_REQUEST, next.run(request)).await;
    let mut response = answer.unwrap_or_else(|_| {
        (StatusCode::SERVICE_UNAVAILABLE, "the request took too long\n").into_response()
    });
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
