//! The broker's listeners and sockets.
//!
//! No socket has a task of its own. Each has a waker that puts its id on one list, from which the
//! gateway's loop serves it, so a reading never changes threads on its way in.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker, ready};

use bytes::{Buf, BytesMut};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::{Accept, TlsAcceptor};

use super::{ConnectionId, StartError};
use crate::config::ServerTls;
use crate::io::tls::{Stream, acceptor};

const MAX_CONNECTIONS: u64 = 8192;
/// File descriptors that clients must leave to the rest of the gateway.
const RESERVED_FILES: u64 = 256;
/// Connections that the kernel keeps waiting, as when all clients dial at once after a start.
const BACKLOG: u32 = 4096;

pub struct Listener {
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    pub address: SocketAddr,
}

pub struct Socket {
    transport: Transport,
    waker: Waker,
}

enum Transport {
    Handshaking(Box<Accept<TcpStream>>),
    Open(Box<dyn Stream>),
}

/// The sockets that may be able to read or write, in the order in which they became so.
#[derive(Clone, Default)]
pub struct ReadyList(Arc<Mutex<Ready>>);

#[derive(Default)]
struct Ready {
    ids: VecDeque<ConnectionId>,
    /// The loop's, while it waits for an id.
    waker: Option<Waker>,
}

struct SocketWaker {
    id: ConnectionId,
    list: ReadyList,
}

/// Raises the process's limit on open files as far as is needed and allowed, and returns how many
/// connections fit within it.
pub fn make_room_for_connections() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = (MAX_CONNECTIONS + RESERVED_FILES).min(maximum.unwrap_or(u64::MAX));
    let files = match current.filter(|current| *current < wanted) {
        Some(current) => setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
            .map_or(current, |()| wanted),
        None => wanted,
    };
    (files - RESERVED_FILES.min(files / 2)) as usize
}

impl Listener {
    pub fn bind(address: SocketAddr, tls: Option<&ServerTls>) -> Result<Listener, StartError> {
        let tls = tls.map(|tls| acceptor(&tls.identity, tls.client_ca_file.as_deref()));
        let tls = tls.transpose().map_err(StartError::Tls)?;
        let listen = || {
            let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
            socket.set_reuseaddr(true)?;
            socket.bind(address)?;
            let listener = socket.listen(BACKLOG)?;
            Ok(Listener { address: listener.local_addr()?, listener, tls })
        };
        listen().map_err(|error: io::Error| match error.kind() {
            ErrorKind::AddrInUse => StartError::PortTaken(address),
            _ => StartError::Listen(address, error),
        })
    }

    pub fn poll_accept(&self, cx: &mut Context) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        self.listener.poll_accept(cx)
    }

    /// Makes a socket of a stream that this listener has accepted, and lists it as ready.
    pub fn socket(&self, stream: TcpStream, id: ConnectionId, list: &ReadyList) -> Socket {
        stream.set_nodelay(true).ok();
        let transport = match &self.tls {
            Some(tls) => Transport::Handshaking(Box::new(tls.accept(stream))),
            None => Transport::Open(Box::new(stream)),
        };
        list.push(id);
        Socket { transport, waker: Arc::new(SocketWaker { id, list: list.clone() }).into() }
    }
}

impl Socket {
    /// Reads into `buffer`, and returns what it has read, which is nothing at the stream's end.
    pub fn poll_read<'a>(&mut self, buffer: &'a mut [u8]) -> Poll<io::Result<&'a [u8]>> {
        let cx = &mut Context::from_waker(&self.waker);
        let mut unread = ReadBuf::new(buffer);
        ready!(Pin::new(ready!(self.transport.poll_open(cx))?).poll_read(cx, &mut unread))?;
        let length = unread.filled().len();
        Poll::Ready(Ok(&buffer[..length]))
    }

    /// Writes all of `output`, and takes out what it has written.
    pub fn poll_write(&mut self, output: &mut BytesMut) -> Poll<io::Result<()>> {
        let cx = &mut Context::from_waker(&self.waker);
        let Transport::Open(stream) = &mut self.transport else { return Poll::Pending };
        while !output.is_empty() {
            match ready!(Pin::new(&mut *stream).poll_write(cx, output))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                written => output.advance(written),
            }
        }
        Pin::new(stream).poll_flush(cx)
    }

    /// Writes as much of the last bytes as the socket takes at once.
    pub fn close(mut self, mut last: BytesMut) {
        if let (Poll::Ready(Ok(())), Transport::Open(stream)) =
            (self.poll_write(&mut last), &mut self.transport)
        {
            _ = Pin::new(stream).poll_shutdown(&mut Context::from_waker(Waker::noop()));
        }
    }
}

impl Transport {
    fn poll_open(&mut self, cx: &mut Context) -> Poll<io::Result<&mut Box<dyn Stream>>> {
        match self {
            Transport::Open(stream) => Poll::Ready(Ok(stream)),
            Transport::Handshaking(accept) => {
                *self = Transport::Open(Box::new(ready!(Pin::new(accept).poll(cx))?));
                self.poll_open(cx)
            }
        }
    }
}

impl ReadyList {
    pub fn push(&self, id: ConnectionId) {
        let mut ready = self.lock();
        ready.ids.push_back(id);
        if let Some(waker) = ready.waker.take() {
            waker.wake();
        }
    }

    pub fn poll_pop(&self, cx: &mut Context) -> Poll<ConnectionId> {
        let mut ready = self.lock();
        let id = ready.ids.pop_front();
        ready.waker = id.is_none().then(|| cx.waker().clone());
        id.map_or(Poll::Pending, Poll::Ready)
    }

    fn lock(&self) -> MutexGuard<'_, Ready> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for SocketWaker {
    fn wake(self: Arc<Self>) {
        self.list.push(self.id);
    }
}
