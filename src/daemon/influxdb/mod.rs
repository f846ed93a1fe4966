//! Sends the archive's readings on to InfluxDB, or to anything else that takes line protocol.
//!
//! The archive is the queue. A thread sends what has arrived there since its [`Cursor`], and moves
//! the cursor once the server has taken it. So an outage takes no room of its own.

mod cursor;
mod lines;
mod server;

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, TryRecvError, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use cursor::Cursor;
use lines::Lines;
use server::Server;

use crate::archive::Archive;
use crate::config::{Config, InfluxSettings};
use crate::event::{Name, Schema};

/// A request ends with the first arrival that takes it past this size.
const REQUEST_BYTES: usize = 256 << 10;
/// How long a stop waits for a request, which would otherwise be sent again.
const STOP_PATIENCE: Duration = Duration::from_secs(3);
/// How long it is a trouble that the server has left readings out.
const REFUSAL_LASTS: Duration = Duration::from_secs(3600);

/// The loop's end. It has a thread from when the configuration first has the table.
#[derive(Default)]
pub(super) struct Influx {
    thread: Option<Thread>,
    troubles: Arc<Mutex<Troubles>>,
}

struct Thread {
    /// `None` says to send nothing for now.
    orders: Sender<Option<Order>>,
    has_ended: Receiver<()>,
}

#[derive(Clone)]
struct Order {
    settings: InfluxSettings,
    gateway: Name,
    schema: Arc<Schema>,
}

#[derive(Default)]
struct Troubles {
    failing: Option<String>,
    refused: Option<(Instant, String)>,
}

struct Worker {
    archive: Archive,
    cursor: Cursor,
    orders: Receiver<Option<Order>>,
    /// What came through `orders` in the middle of sending.
    interruption: Option<Result<Option<Order>, RecvTimeoutError>>,
    server: Option<Server>,
    troubles: Arc<Mutex<Troubles>>,
}

fn lock(troubles: &Mutex<Troubles>) -> std::sync::MutexGuard<'_, Troubles> {
    troubles.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Influx {
    pub fn configure(&mut self, config: &Config, archive: &Archive) {
        let (gateway, schema) = (config.gateway.id.clone(), config.gateway.schema.clone());
        let order = config.influxdb.clone().map(|settings| Order { settings, gateway, schema });
        if order.is_some() && self.thread.is_none() {
            let ((orders, received), (ending, has_ended)) = (channel(), channel());
            let worker = Worker {
                archive: archive.clone(),
                cursor: Cursor::new(&config.state_dir),
                orders: received,
                interruption: None,
                server: None,
                troubles: self.troubles.clone(),
            };
            let work = move || {
                worker.run();
                drop(ending);
            };
            match std::thread::Builder::new().name("influxdb".to_owned()).spawn(work) {
                Ok(_) => self.thread = Some(Thread { orders, has_ended }),
                Err(error) => lock(&self.troubles).failing = Some(error.to_string()),
            }
        }
        if let Some(thread) = &self.thread {
            thread.orders.send(order).ok();
        }
    }

    pub fn troubles(&self) -> impl Iterator<Item = String> + use<> {
        let Troubles { failing, refused } = &*lock(&self.troubles);
        let failing = failing.as_ref().map(|why| format!("readings wait for InfluxDB: {why}"));
        let refused = refused.as_ref().filter(|(at, _)| at.elapsed() < REFUSAL_LASTS);
        failing
            .into_iter()
            .chain(refused.map(|(_, why)| format!("InfluxDB has left readings out: {why}")))
    }
}

impl Drop for Influx {
    fn drop(&mut self) {
        if let Some(Thread { orders, has_ended }) = self.thread.take() {
            drop(orders);
            has_ended.recv_timeout(STOP_PATIENCE).ok();
        }
    }
}

impl Worker {
    fn run(mut self) {
        let mut order = None::<Order>;
        loop {
            let pause = order.as_ref().map_or(Duration::MAX, |it| it.settings.every.to_std());
            match self.interruption.take().unwrap_or_else(|| self.orders.recv_timeout(pause)) {
                Ok(new) => order = new,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            let failing = order.as_ref().and_then(|order| self.catch_up(order).err());
            let before = std::mem::replace(&mut lock(&self.troubles).failing, failing.clone());
            match (before, failing) {
                (None, Some(why)) => tracing::warn!("readings wait for InfluxDB: {why}"),
                (Some(_), None) if order.is_some() => {
                    tracing::info!("InfluxDB takes readings again")
                }
                _ => {}
            }
        }
    }

    fn catch_up(&mut self, Order { settings, gateway, schema }: &Order) -> Result<(), String> {
        self.archive.flush();
        let mut through = self.cursor.get()?;
        let mut readings =
            self.archive.arrived_after(through, schema).map_err(|it| it.to_string())?;
        let mut lines = Lines::new(&settings.measurement, gateway, schema);
        loop {
            let reading = readings.read_next().map_err(|error| error.to_string())?;
            // The cursor cannot point between two readings that have arrived together.
            let is_next_arrival = reading.as_ref().is_some_and(|it| it.arrival != Some(through));
            if lines.bytes() > 0
                && (reading.is_none() || is_next_arrival && lines.bytes() >= REQUEST_BYTES)
            {
                self.post(settings, &lines.take())?;
                self.cursor.set(through);
                self.interruption = match self.orders.try_recv() {
                    Err(TryRecvError::Empty) => None,
                    new => Some(new.map_err(|_| RecvTimeoutError::Disconnected)),
                };
            }
            let Some(reading) = reading.filter(|_| self.interruption.is_none()) else {
                return Ok(());
            };
            through = reading.arrival.unwrap_or(through);
            lines.add(reading);
        }
    }

    fn post(&mut self, settings: &InfluxSettings, lines: &str) -> Result<(), String> {
        let server = self.server.take().filter(|server| server.settings() == settings);
        let server = self.server.insert(server.map_or_else(|| Server::new(settings), Ok)?);
        if let Some(why) = server.post(lines)? {
            let refused = &mut lock(&self.troubles).refused;
            // The first reason stands for the hour, as the server's words differ from request to request.
            if refused.as_ref().is_none_or(|(at, _)| at.elapsed() >= REFUSAL_LASTS) {
                tracing::warn!("InfluxDB has left readings out: {why}");
                *refused = Some((Instant::now(), why));
            }
        }
        Ok(())
    }
}
