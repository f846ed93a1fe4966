//! Polling the devices on one Modbus line, one request at a time.
//!
//! On a serial bus, and so behind any converter, a reply does not say which request it answers. So
//! after a device has missed one, the line is left to fall silent, and that device's next answer is
//! thrown away: it may be the missed one.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_modbus::ExceptionCode::{
    Acknowledge, IllegalDataAddress, IllegalDataValue, ServerDeviceBusy, ServerDeviceFailure,
};

use super::link::{Failure, Link, Reply};
use super::registers::{Request, requests};
use super::rtu::Rtu;
use super::settings::{Line, Modbus};
use crate::backoff::Backoff;
use crate::decode::{Cause, PointValue, Received, Sample};
use crate::sources::outlet::{Liveness, Outlet, Presence};
use crate::sources::port::OpenPort;

const MANUAL_NUMBERS: &str =
    "; a manual's 40001 is mostly register 0, and its 30001 is register 0 with function = 4";

struct Device {
    settings: Modbus,
    requests: Vec<Request>,
    outlet: Outlet,
    liveness: Liveness,
    due: Instant,
    /// Set while it does not answer, so that its timeouts do not fill the line.
    backoff: Option<Backoff>,
    /// Whether it has refused every request of its last poll, as a device does while it starts.
    refuses_all: bool,
}

/// What a device has answered to all of its requests.
#[derive(Default)]
struct Answers {
    samples: Vec<Sample>,
    /// Each request that it refused, in words.
    exceptions: Vec<String>,
    is_any_read: bool,
}

struct Poller<L> {
    link: L,
    /// For each address, whether a reply to an earlier request may still come.
    owes_reply: [bool; 256],
}

/// Serves devices that have the same line.
pub(in crate::sources) async fn serve(devices: Vec<(Modbus, Outlet)>) {
    let Some(line) = devices.first().map(|(device, _)| device.line.clone()) else { return };
    let mut presence = Presence::new(&line, devices.iter().map(|it| it.1.clone()).collect());
    let device = |(settings, outlet): (Modbus, Outlet)| {
        let liveness =
            Liveness::new(format!("{line} address {}", settings.address), outlet.clone());
        let requests = requests(&settings.registers);
        let (due, backoff) = (Instant::now(), None);
        Device { settings, requests, outlet, liveness, due, backoff, refuses_all: false }
    };
    let mut devices: Vec<_> = devices.into_iter().map(device).collect();
    loop {
        let Err(error) = async {
            match &line {
                Line::Serial(port) => {
                    let link = Rtu::new(OpenPort::open(port).await?, port.baud);
                    presence.connected().await?;
                    Poller::new(link).run(&mut devices, &mut presence).await
                }
                #[cfg(feature = "modbus-tcp")]
                Line::Tcp(remote) => {
                    let link = super::tcp::Tcp::open(remote).await?;
                    Poller::new(link).run(&mut devices, &mut presence).await
                }
            }
        }
        .await;
        devices.iter_mut().for_each(|device| device.liveness.forget());
        if presence.failed(&error).await.is_err() {
            return;
        }
    }
}

impl<L: Link> Poller<L> {
    fn new(link: L) -> Poller<L> {
        Poller { link, owes_reply: [false; 256] }
    }

    async fn run(
        &mut self,
        devices: &mut [Device],
        presence: &mut Presence,
    ) -> io::Result<Infallible> {
        let (count, start) = (devices.len() as u32, Instant::now());
        devices.iter_mut().for_each(|device| device.due = start);
        loop {
            let device = devices.iter_mut().min_by_key(|device| device.due);
            let device = device.ok_or_else(|| io::Error::other("the bus has no devices"))?;
            tokio::select! {
                biased;
                () = sleep_until(device.due) => {}
                error = self.link.idle() => return Err(error),
            }
            let (started, limit) = (Instant::now(), device.settings.timeout.to_std());
            let mut reply = self.poll(device).await?;
            if matches!(reply, Err(Failure::Mismatch)) {
                reply = self.poll(device).await?;
            }
            // A server that takes connections only to hang up has not come back.
            presence.connected().await?;
            device.due = started + device.settings.poll.to_std();
            if matches!(reply, Err(Failure::Silence)) && count > 1 {
                let longest = Duration::from_secs(30);
                let first = (limit * 2 * count).min(longest);
                let backoff = device.backoff.get_or_insert_with(|| Backoff::new(first, longest));
                device.due = device.due.max(Instant::now() + backoff.failed(started.into_std()));
            } else {
                device.backoff = None;
            }
            device.deliver(reply).await?;
        }
    }

    /// Reads all of a device's points. An exception costs only the points that it is about, and so
    /// does silence, with which some devices refuse a register.
    async fn poll(&mut self, device: &mut Device) -> io::Result<Result<Answers, Failure>> {
        let Device { settings, requests, .. } = device;
        let (mut answers, mut at, mut silences) = (Answers::default(), 0, 0);
        while let Some(request) = requests.get(at) {
            let fail = |value: PointValue| {
                request.points.iter().map(move |&point| Sample { point, value: value.clone() })
            };
            let reply = match silences {
                2.. => Err(Failure::Silence),
                _ => self.exchange(settings, request).await?,
            };
            silences = if reply.is_ok() { 0 } else { silences + 1 };
            match reply {
                Err(Failure::Silence) if at > 0 => {
                    answers.samples.extend(fail(PointValue::NO_REPLY))
                }
                Err(failure) => {
                    // The next poll begins with another request, in case only this one is at fault.
                    requests.rotate_left(1);
                    return Ok(Err(failure));
                }
                Ok(Ok(words)) => {
                    answers.is_any_read = true;
                    answers.samples.extend(request.samples(&settings.registers, &words))
                }
                // The device may lack one register of the run, or take only shorter runs.
                Ok(Err(IllegalDataAddress | IllegalDataValue | ServerDeviceFailure))
                    if request.points.len() > 1 =>
                {
                    let halves = request.halves(&settings.registers);
                    requests.splice(at..=at, halves);
                    continue;
                }
                Ok(Err(code)) => {
                    let hint = match (code, request.start) {
                        (IllegalDataAddress, 30_001..50_000) => MANUAL_NUMBERS,
                        _ => "",
                    };
                    answers.exceptions.push(format!("register {}: {code}{hint}", request.start));
                    answers.samples.extend(fail(match code {
                        // It asks to be tried again later, which says nothing against the last value.
                        ServerDeviceBusy | Acknowledge => PointValue::NO_REPLY,
                        _ => PointValue::failed(Cause::UnknownValue),
                    }));
                }
            }
            at += 1;
        }
        // The two that ended this poll go last, or those behind them would never be asked.
        if silences > 2 {
            requests[at - silences..].rotate_left(2);
        }
        Ok(Ok(answers))
    }

    /// Asks until a reply is surely to this request, or there is none.
    async fn exchange(&mut self, device: &Modbus, request: &Request) -> io::Result<Reply> {
        let (address, limit) = (device.address, device.timeout.to_std());
        loop {
            let reply = self.link.ask(address, request, limit).await?;
            let may_be_late =
                std::mem::replace(&mut self.owes_reply[usize::from(address)], reply.is_err());
            if reply.is_err() || may_be_late {
                self.link.drain(limit).await?;
            }
            if reply.is_err() || !may_be_late {
                return Ok(reply);
            }
        }
    }
}

impl Device {
    async fn deliver(&mut self, reply: Result<Answers, Failure>) -> io::Result<()> {
        let failed = |cause, detail: String| Received::Failed(cause, detail.into());
        match reply {
            Ok(Answers { samples, exceptions, is_any_read }) => {
                self.liveness.answered().await?;
                // Its runs have then been split down to single registers for no lasting reason.
                if std::mem::replace(&mut self.refuses_all, !is_any_read) && is_any_read {
                    self.requests = requests(&self.settings.registers);
                }
                for exception in exceptions {
                    self.outlet.send(failed(Cause::DeviceFault, exception)).await?;
                }
                // A device that refuses every request gives no sign of life.
                match is_any_read {
                    true => self.outlet.send(Received::Points(samples)).await,
                    false => Ok(()),
                }
            }
            Err(Failure::Silence) => self.liveness.missed("it does not answer").await,
            Err(Failure::Mismatch) => {
                let detail = "a reply that fits no request".to_owned();
                self.outlet.send(failed(Cause::Malformed, detail)).await
            }
        }
    }
}
