//! Polling the devices on one Modbus RTU bus.
//!
//! A reply does not say which request it answers. So after a device has missed one, the bus is
//! left to fall silent, and that device's next answer is thrown away: it may be the missed one.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_modbus::ExceptionCode;
use tokio_modbus::prelude::{Client, Request as WireRequest, Response, Slave, rtu};

use super::registers::{Function, Request, requests};
use super::settings::Modbus;
use crate::backoff::Backoff;
use crate::decode::{Cause, PointValue, Received, Sample};
use crate::sources::outlet::{Outlet, Presence};
use crate::sources::port::{OpenPort, gone};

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
}

/// A request's registers or the device's exception, unless the device failed to answer it.
type Reply = Result<Result<Vec<u16>, ExceptionCode>, Failure>;

/// The value of a point whose request was answered with an exception.
const REFUSED: PointValue = PointValue::Failed(Cause::UnknownValue);

/// What a device has answered to all of its requests.
#[derive(Default)]
struct Answers {
    samples: Vec<Sample>,
    /// Each request that it refused, in words.
    exceptions: Vec<String>,
}

struct Bus {
    stream: OpenPort,
    /// The silence between two frames.
    gap: Duration,
    /// For each address, whether a reply to an earlier request may still come.
    owes_reply: [bool; 256],
}

/// Serves devices that have the same port.
pub(in crate::sources) async fn serve(devices: Vec<(Modbus, Outlet)>) {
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
            let (started, limit) = (Instant::now(), device.settings.timeout.to_std());
            let mut reply = self.poll(device).await?;
            if matches!(reply, Err(Failure::Mismatch)) {
                reply = self.poll(device).await?;
            }
            device.due = started + device.settings.poll.to_std();
            if matches!(reply, Err(Failure::Silence)) && count > 1 {
                let longest = Duration::from_secs(30);
                let first = (limit * 2 * count).min(longest);
                let backoff = device.backoff.get_or_insert_with(|| Backoff::new(first, longest));
                device.due = device.due.max(Instant::now() + backoff.failed(started.into_std()));
            } else {
                device.backoff = None;
            }
            let failed = |cause, detail: String| Received::Failed(cause, detail.into());
            let received = match reply {
                Ok(Answers { samples, exceptions }) => {
                    let refused = exceptions.into_iter().map(|it| failed(Cause::DeviceFault, it));
                    let is_any_read = samples.iter().any(|it| it.value != REFUSED);
                    // A device that refuses every request gives no sign of life.
                    refused.chain(is_any_read.then_some(Received::Points(samples))).collect()
                }
                Err(Failure::Silence) => vec![failed(Cause::NoReply, String::new())],
                Err(Failure::Mismatch) => {
                    vec![failed(Cause::Malformed, "a reply that fits no request".to_owned())]
                }
            };
            for received in received {
                device.outlet.send(received).await?;
            }
        }
    }

    /// Reads all of a device's points. An exception costs only the points that it is about.
    async fn poll(&mut self, device: &mut Device) -> io::Result<Result<Answers, Failure>> {
        let Device { settings, requests, .. } = device;
        let (mut answers, mut at) = (Answers::default(), 0);
        while let Some(request) = requests.get(at) {
            match self.exchange(settings, request).await? {
                Err(failure) => return Ok(Err(failure)),
                Ok(Ok(words)) => {
                    answers.samples.extend(request.samples(&settings.registers, &words))
                }
                // The device may lack only one register of the run, so each is asked for alone.
                Ok(Err(ExceptionCode::IllegalDataAddress | ExceptionCode::IllegalDataValue))
                    if request.points.len() > 1 =>
                {
                    let alone = |&point: &usize| settings.registers[point].request(point);
                    let alone: Vec<_> = request.points.iter().map(alone).collect();
                    requests.splice(at..=at, alone);
                    continue;
                }
                Ok(Err(code)) => {
                    answers.exceptions.push(format!("register {}: {code}", request.start));
                    let refused = |&point: &usize| Sample { point, value: REFUSED };
                    answers.samples.extend(request.points.iter().map(refused));
                }
            }
            at += 1;
        }
        Ok(Ok(answers))
    }

    /// Asks until a reply is surely to this request, or there is none.
    async fn exchange(&mut self, device: &Modbus, request: &Request) -> io::Result<Reply> {
        let (address, limit) = (device.address, device.timeout.to_std());
        loop {
            self.wait_for_silence(self.gap).await?;
            let reply = timeout(limit, self.ask(address, request)).await;
            let reply = reply.unwrap_or(Ok(Err(Failure::Silence)))?;
            let may_be_late =
                std::mem::replace(&mut self.owes_reply[usize::from(address)], reply.is_err());
            if reply.is_err() || may_be_late {
                self.wait_for_silence(limit).await?;
            }
            if reply.is_err() || !may_be_late {
                return Ok(reply);
            }
        }
    }

    async fn ask(&mut self, address: u8, request: &Request) -> io::Result<Reply> {
        // A fresh client for each request keeps no bytes from the one before, and leaves us the port.
        let (near, far) = tokio::io::duplex(512);
        let mut client = rtu::attach_slave(near, Slave(address));
        let Request { function, start, count, .. } = *request;
        let read = match function {
            Function::Coils => WireRequest::ReadCoils(start, count),
            Function::DiscreteInputs => WireRequest::ReadDiscreteInputs(start, count),
            Function::HoldingRegisters => WireRequest::ReadHoldingRegisters(start, count),
            Function::InputRegisters => WireRequest::ReadInputRegisters(start, count),
        };
        tokio::select! {
            reply = client.call(read) => Ok(match reply {
                Ok(Ok(response)) => words(response, count.into()).map(Ok).ok_or(Failure::Mismatch),
                Ok(Err(code)) => Ok(Err(code)),
                Err(_) => Err(Failure::Mismatch),
            }),
            Err(error) = self.relay(far) => Err(error),
        }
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
