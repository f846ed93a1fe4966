//! Packets over one stream, through a buffer each way.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use rumqttc::{Error, FixedHeader, Packet, Publish};
use tokio::io::{AsyncReadExt, AsyncWrite};

use super::MAX_MESSAGE_BYTES;
use crate::io::tls::Stream;

const READ_BYTES: usize = 64 << 10;
/// A message of the greatest size, with its header.
const MAX_PACKET_BYTES: usize = MAX_MESSAGE_BYTES + 16;
/// The most that can stand before a payload.
const MAX_HEAD_BYTES: usize = 5 + 2 + 65_535 + 2;

pub(super) struct Connection {
    stream: Box<dyn Stream>,
    socket: OwnedFd,
    is_gathering: bool,
    incoming: BytesMut,
    outgoing: BytesMut,
    unflushed: bool,
    /// How much of an oversized message is still to be thrown away.
    skipping: usize,
}

pub(super) enum Frame {
    Packet(Packet),
    /// Its payload is only the beginning.
    Oversized(Publish),
}

impl Connection {
    pub fn new(stream: Box<dyn Stream>, socket: OwnedFd) -> Connection {
        let (incoming, outgoing) = Default::default();
        Connection {
            stream,
            socket,
            is_gathering: false,
            incoming,
            outgoing,
            unflushed: false,
            skipping: 0,
        }
    }

    /// While gathering, the kernel calls the socket readable only once it holds much. Otherwise the
    /// runtime wakes for each packet of a flood, even with no task waiting for it.
    #[allow(unsafe_code, reason = "no dependency offers SO_RCVLOWAT")]
    pub fn set_gathering(&mut self, is_gathering: bool) {
        if std::mem::replace(&mut self.is_gathering, is_gathering) != is_gathering {
            let bytes: libc::c_int = if is_gathering { READ_BYTES as _ } else { 1 };
            let (socket, value) = (self.socket.as_raw_fd(), (&raw const bytes).cast());
            let length = size_of_val(&bytes) as libc::socklen_t;
            // SAFETY: the socket is open, and `value` points to `length` bytes for the whole call.
            unsafe { libc::setsockopt(socket, libc::SOL_SOCKET, libc::SO_RCVLOWAT, value, length) };
        }
    }

    pub fn write(&mut self, packet: &Packet) {
        if let Err(error) = packet.write(&mut self.outgoing, usize::MAX) {
            tracing::error!("cannot encode an MQTT packet: {error}");
        }
    }

    pub fn unwritten(&self) -> usize {
        self.outgoing.len()
    }

    pub fn poll_flush(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        while !self.outgoing.is_empty() {
            match ready!(Pin::new(&mut self.stream).poll_write(cx, &self.outgoing))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                written => self.outgoing.advance(written),
            }
            self.unflushed = true;
        }
        if self.unflushed {
            ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
            self.unflushed = false;
            // The room that a storm needed is not kept.
            if self.outgoing.try_reclaim(READ_BYTES) {
                self.outgoing = BytesMut::new();
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Reads more bytes for [`Connection::frame`].
    pub fn poll_fill(&mut self, cx: &mut Context) -> Poll<io::Result<()>> {
        self.set_gathering(false);
        // An empty buffer is filled from its start again, so that a trickle touches only one page.
        let room = self.incoming.capacity() - self.incoming.len();
        if self.incoming.is_empty() || room < READ_BYTES / 4 {
            self.incoming.reserve(READ_BYTES);
        }
        Poll::Ready(match ready!(pin!(self.stream.read_buf(&mut self.incoming)).poll(cx))? {
            0 => Err(io::Error::other("the broker closed the connection")),
            _ => Ok(()),
        })
    }

    /// The next frame among the bytes already read.
    pub fn frame(&mut self) -> io::Result<Option<Frame>> {
        if self.skipping > 0 {
            let skipped = self.skipping.min(self.incoming.len());
            self.incoming.advance(skipped);
            self.skipping -= skipped;
        }
        let frame = match Packet::read(&mut self.incoming, MAX_PACKET_BYTES) {
            Err(Error::PayloadSizeLimitExceeded(length)) => self.oversized(length),
            packet => packet.map(Frame::Packet),
        };
        match frame {
            Ok(frame) => Ok(Some(frame)),
            Err(Error::InsufficientBytes(_)) => Ok(None),
            Err(error) => Err(io::Error::other(format!("the answer is not MQTT ({error})"))),
        }
    }

    fn oversized(&mut self, length: usize) -> Result<Frame, Error> {
        if self.incoming[0] >> 4 != rumqttc::PacketType::Publish as u8 {
            return Err(Error::PayloadSizeLimitExceeded(length));
        }
        if self.incoming.len() < MAX_HEAD_BYTES {
            return Err(Error::InsufficientBytes(MAX_HEAD_BYTES - self.incoming.len()));
        }
        let length_bytes = 1 + self.incoming[1..].iter().take_while(|b| **b >= 0x80).count();
        let header = FixedHeader::new(self.incoming[0], length_bytes, length);
        self.skipping = header.frame_length() - MAX_HEAD_BYTES;
        Publish::read(header, self.incoming.split_to(MAX_HEAD_BYTES).freeze()).map(Frame::Oversized)
    }
}
