//! Modbus over TCP.
//!
//! One late reply would put every later one out of step, so the connection is dropped whenever a
//! reply is missed. Devices also drop idle connections, and the next request then makes a new one.

use std::io;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};
use tokio_modbus::client::{Context, tcp};
use tokio_modbus::prelude::{Slave, SlaveContext};

use super::link::{Failure, Link, Reply, call};
use super::registers::Request;
use super::rtu::Rtu;
use super::settings::{Framing, Remote};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Tcp {
    remote: Remote,
    connection: Option<Connection>,
}

enum Connection {
    Tcp(Context),
    /// A converter that passes the serial bus's bytes on as they are.
    Rtu(Rtu<Box<TcpStream>>),
}

impl Tcp {
    pub async fn open(remote: &Remote) -> io::Result<Tcp> {
        Ok(Tcp { connection: Some(Connection::open(remote).await?), remote: remote.clone() })
    }
}

impl Connection {
    async fn open(remote: &Remote) -> io::Result<Connection> {
        let connect = async { TcpStream::connect(&remote.host.resolve().await?[..]).await };
        let timed_out = |_| io::Error::other("nothing answers at this address");
        let stream = timeout(CONNECT_TIMEOUT, connect).await.map_err(timed_out)??;
        stream.set_nodelay(true)?;
        sleep(remote.connect_pause.to_std()).await;
        Ok(match remote.framing {
            Framing::Tcp => Connection::Tcp(tcp::attach(stream)),
            Framing::Rtu => Connection::Rtu(Rtu::new(Box::new(stream), 9600)),
        })
    }

    async fn ask(&mut self, address: u8, request: &Request, limit: Duration) -> io::Result<Reply> {
        match self {
            Connection::Rtu(bus) => bus.ask(address, request, limit).await,
            Connection::Tcp(client) => {
                client.set_slave(Slave(address));
                let reply = timeout(limit, call(client, request)).await;
                reply.unwrap_or(Ok(Err(Failure::Silence)))
            }
        }
    }
}

impl Link for Tcp {
    async fn ask(&mut self, address: u8, request: &Request, limit: Duration) -> io::Result<Reply> {
        let mut kept = self.connection.take();
        loop {
            let is_new = kept.is_none();
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => Connection::open(&self.remote).await?,
            };
            match connection.ask(address, request, limit).await {
                Ok(reply) => {
                    if let (Err(_), Connection::Rtu(bus)) = (&reply, &mut connection) {
                        _ = bus.drain(limit).await;
                    }
                    // A converter that has lost power says nothing either, so RTU reconnects too.
                    self.connection = reply.is_ok().then_some(connection);
                    return Ok(reply);
                }
                Err(_) if is_new => {
                    return Err(io::Error::other("it hangs up; it may allow only one client"));
                }
                Err(_) => {}
            }
        }
    }

    async fn drain(&mut self, limit: Duration) -> io::Result<()> {
        if let Some(Connection::Rtu(bus)) = &mut self.connection
            && bus.drain(limit).await.is_err()
        {
            self.connection = None;
        }
        Ok(())
    }

    async fn idle(&mut self) -> io::Error {
        std::future::pending().await
    }
}
