//! Modbus RTU frames, on a serial port or through a converter that passes bytes on as they are.

use std::convert::Infallible;
use std::io;
use std::ops::DerefMut;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, DuplexStream};
use tokio::time::{Instant, timeout};
use tokio_modbus::prelude::{Slave, rtu};

use super::link::{Failure, Link, Reply, call};
use super::registers::Request;
use crate::sources::port::gone;

pub(super) struct Rtu<S> {
    stream: S,
    /// The silence between two frames.
    gap: Duration,
}

impl<S: DerefMut<Target: AsyncRead + AsyncWrite + Unpin>> Link for Rtu<S> {
    async fn ask(&mut self, address: u8, request: &Request, limit: Duration) -> io::Result<Reply> {
        self.wait_for_silence(self.gap).await?;
        // A fresh client for each request keeps no bytes from the one before, and leaves us the port.
        let (near, far) = tokio::io::duplex(512);
        let mut client = rtu::attach_slave(near, Slave(address));
        tokio::select! {
            reply = timeout(limit, call(&mut client, request)) => Ok(match reply {
                Ok(reply) => reply.unwrap_or(Err(Failure::Mismatch)),
                Err(_) => Err(Failure::Silence),
            }),
            Err(error) = self.relay(far) => Err(error),
        }
    }

    async fn drain(&mut self, limit: Duration) -> io::Result<()> {
        self.wait_for_silence(limit).await
    }

    /// Reading while idle notices at once when the adapter is unplugged.
    async fn idle(&mut self) -> io::Error {
        loop {
            if let Err(error) = self.discard().await {
                return error;
            }
        }
    }
}

impl<S: DerefMut<Target: AsyncRead + AsyncWrite + Unpin>> Rtu<S> {
    pub fn new(stream: S, baud: u32) -> Rtu<S> {
        // Three and a half characters, with room for the latency of a USB adapter.
        let gap = Duration::from_secs_f64(3.5 * 11.0 / f64::from(baud)) + Duration::from_millis(5);
        Rtu { stream, gap }
    }

    /// Passes bytes between a client and the port, and never flushes it as `tokio::io::copy` would:
    /// tokio-serial does that by `tcdrain`, which stops the gateway's thread until all has left.
    async fn relay(&mut self, mut client: DuplexStream) -> io::Result<Infallible> {
        let (mut request, mut reply) = ([0; 256], [0; 256]);
        // Some two-wire adapters hear their own request, so what may still be that is held back.
        let (mut sent, mut held) = (Vec::new(), Vec::new());
        loop {
            tokio::select! {
                Ok(length @ 1..) = client.read(&mut request) => {
                    sent.extend_from_slice(&request[..length]);
                    self.stream.write_all(&request[..length]).await?;
                }
                read = self.stream.read(&mut reply) => match read? {
                    0 => return Err(gone()),
                    length => {
                        held.extend_from_slice(&reply[..length]);
                        if held.starts_with(&sent) {
                            held.drain(..std::mem::take(&mut sent).len());
                        }
                        if !sent.starts_with(&held) {
                            sent.clear();
                            client.write_all(&std::mem::take(&mut held)).await?;
                        }
                    }
                },
            }
        }
    }

    /// Throws away what comes until nothing has for `silence`, or until a device that never
    /// stops has had long enough.
    async fn wait_for_silence(&mut self, silence: Duration) -> io::Result<()> {
        let end = Instant::now() + silence * 4 + Duration::from_secs(1);
        while Instant::now() < end {
            let Ok(read) = timeout(silence, self.discard()).await else { break };
            read?;
        }
        Ok(())
    }

    async fn discard(&mut self) -> io::Result<()> {
        match self.stream.read(&mut [0; 256]).await? {
            0 => Err(gone()),
            _ => Ok(()),
        }
    }
}
