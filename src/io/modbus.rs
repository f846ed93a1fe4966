//! Polling the devices on one Modbus RTU bus.
//!
//! A reply does not say which request it answers. So after a device has missed one, the bus is
//! left to fall silent, and that device's next answer is thrown away: it may be the missed one.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_modbus::prelude::{Client, Request as Question, Response, Slave, rtu};

use super::port::{OpenPort, gone};
use super::wired::{Outlet, Presence};
use crate::backoff::Backoff;
use crate::decode::{Cause, Function, Modbus, Received, Request, requests};

struct Device {
    settings: Modbus,
    requests: Vec<Request>,
    outlet: Outlet,
    due: Instant,
    /// Set while it does not answer, so that its timeouts do not fill the bus.
    backoff: Option<Backoff>,
}

enum Failure {
    Silence,
    /// A reply that is not to this request.
    Mismatch,
    Exception(tokio_modbus::ExceptionCode),
}

struct Bus {
    stream: OpenPort,
    /// The silence between two frames.
    gap: Duration,
    /// For each address, whether a reply to an earlier request may still come.
    owes_reply: [bool; 256],
}

/// Serves devices that have the same port.
pub(super) async fn serve(devices: Vec<(Modbus, Outlet)>) {
    let Some(port) = devices.first().map(|(device, _)| device.port.clone()) else { return };
    let mut presence = Presence::new(&port.path, devices.iter().map(|it| it.1.clone()).collect());
    let device = |(settings, outlet): (Modbus, Outlet)| {
        let requests = requests(&settings.registers);
        Device { settings, requests, outlet, due: Instant::now(), backoff: None }
    };
    let mut devices: Vec<_> = devices.into_iter().map(device).collect();
    loop {
        let Err(error) = async {
            // Three and a half characters, with room for the latency of a USB adapter.
            let gap = Duration::from_secs_f64(3.5 * 11.0 / f64::from(port.baud));
            let (stream, gap) = (OpenPort::open(&port).await?, gap + Duration::from_millis(5));
            presence.connected().await?;
            Bus { stream, gap, owes_reply: [false; 256] }.run(&mut devices).await
        }
        .await;
        if presence.failed(&error).await.is_err() {
            return;
        }
    }
}

impl Bus {
    async fn run(&mut self, devices: &mut [Device]) -> io::Result<Infallible> {
        let count = devices.len() as u32;
        loop {
            let device = devices.iter_mut().min_by_key(|device| device.due);
            let device = device.ok_or_else(|| io::Error::other("the bus has no devices"))?;
            // Reading while idle notices at once when the adapter is unplugged.
            tokio::select! {
                biased;
                () = sleep_until(device.due) => {}
                read = self.discard() => { read?; continue }
            }
            let (started, patience) = (Instant::now(), device.settings.timeout.to_std());
            let mut reply = self.poll(device).await?;
            if matches!(reply, Err(Failure::Mismatch)) {
                reply = self.poll(device).await?;
            }
            device.due = started + device.settings.poll.to_std();
            if matches!(reply, Err(Failure::Silence)) && count > 1 {
                let longest = Duration::from_secs(30);
                let first = (patience * 2 * count).min(longest);
                let backoff = device.backoff.get_or_insert_with(|| Backoff::new(first, longest));
                device.due = device.due.max(Instant::now() + backoff.failed(started.into_std()));
            } else {
                device.backoff = None;
            }
            let received = match reply {
                Ok(words) => Received::Line(words.into()),
                Err(Failure::Silence) => Received::Failed(Cause::NoReply, "".into()),
                Err(Failure::Mismatch) => {
                    Received::Failed(Cause::Malformed, "a reply that fits no request".into())
                }
                Err(Failure::Exception(code)) => {
                    Received::Failed(Cause::DeviceFault, code.to_string().into())
                }
            };
            device.outlet.send(received).await?;
        }
    }

    /// All of a device's registers, as the line that the `modbus` format reads.
    async fn poll(&mut self, device: &Device) -> io::Result<Result<String, Failure>> {
        let (address, patience) = (device.settings.address, device.settings.timeout.to_std());
        let mut line = String::new();
        let mut requests = device.requests.iter().peekable();
        while let Some(request) = requests.peek() {
            self.wait_for_silence(self.gap).await?;
            let reply = timeout(patience, self.ask(address, request)).await;
            let reply = reply.unwrap_or(Ok(Err(Failure::Silence)))?;
            let is_missed = matches!(reply, Err(Failure::Silence | Failure::Mismatch));
            let is_doubtful =
                std::mem::replace(&mut self.owes_reply[usize::from(address)], is_missed);
            if is_missed || is_doubtful {
                self.wait_for_silence(patience).await?;
            }
            match reply {
                _ if is_doubtful && !is_missed => {}
                Ok(words) => {
                    line.extend(words.iter().map(|word| format!("{word:04X} ")));
                    requests.next();
                }
                Err(failure) => return Ok(Err(failure)),
            }
        }
        Ok(Ok(line))
    }

    async fn ask(
        &mut self,
        address: u8,
        request: &Request,
    ) -> io::Result<Result<Vec<u16>, Failure>> {
        // A fresh client for each request keeps no bytes from the one before, and leaves us the port.
        let (near, far) = tokio::io::duplex(512);
        let mut client = rtu::attach_slave(near, Slave(address));
        let Request { function, start, count } = *request;
        let question = match function {
            Function::Coils => Question::ReadCoils(start, count),
            Function::DiscreteInputs => Question::ReadDiscreteInputs(start, count),
            Function::HoldingRegisters => Question::ReadHoldingRegisters(start, count),
            Function::InputRegisters => Question::ReadInputRegisters(start, count),
        };
        tokio::select! {
            reply = client.call(question) => Ok(match reply {
                Ok(Ok(response)) => words(response, count.into()).ok_or(Failure::Mismatch),
                Ok(Err(code)) => Err(Failure::Exception(code)),
                Err(_) => Err(Failure::Mismatch),
            }),
            Err(error) = self.relay(far) => Err(error),
        }
    }

    /// Passes bytes between a client and the port, and never flushes it as `tokio::io::copy` would:
    /// tokio-serial does that by `tcdrain`, which stops the gateway's thread until all has left.
    async fn relay(&mut self, mut client: DuplexStream) -> io::Result<Infallible> {
        let (mut request, mut reply) = ([0; 256], [0; 256]);
        loop {
            tokio::select! {
                Ok(length @ 1..) = client.read(&mut request) => {
                    self.stream.write_all(&request[..length]).await?;
                }
                read = self.stream.read(&mut reply) => match read? {
                    0 => return Err(gone()),
                    length => client.write_all(&reply[..length]).await?,
                },
            }
        }
    }

    /// Throws away what comes until nothing has for `silence`, but does not wait out a babbler.
    async fn wait_for_silence(&mut self, silence: Duration) -> io::Result<()> {
        let limit = Instant::now() + silence * 4 + Duration::from_secs(1);
        while Instant::now() < limit {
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

/// The registers or bits of a response, if there are as many as were asked for.
fn words(response: Response, count: usize) -> Option<Vec<u16>> {
    let words = match response {
        Response::ReadCoils(bits) | Response::ReadDiscreteInputs(bits) => {
            bits.into_iter().take(count).map(u16::from).collect()
        }
        Response::ReadHoldingRegisters(words) | Response::ReadInputRegisters(words) => words,
        _ => return None,
    };
    (words.len() == count).then_some(words)
}
