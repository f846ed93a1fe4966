//! A blocking MQTT client for tests. It is connected from a thread of its own, and reconnects.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use bytes::Bytes;
use eaves::config::Endpoint;
use eaves::io::mqtt::{Message, Options, PublishMode, Session, SessionEvent};
use serde_json::Value;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::PATIENCE;

pub struct Client {
    outgoing: Option<UnboundedSender<Publication>>,
    messages: Mutex<mpsc::Receiver<Message>>,
    thread: Option<std::thread::JoinHandle<()>>,
    breaks: Arc<AtomicUsize>,
    /// The subscriptions that the broker refused.
    pub refused: Vec<String>,
}

/// Whoever waits is told when the broker has accepted it.
type Publication = (String, Bytes, PublishMode, Option<mpsc::Sender<()>>);

impl Client {
    /// Returns once the subscriptions (QoS 1) are in place.
    pub fn connect(port: u16, subscriptions: &[&str]) -> Client {
        Client::with(Client::options(port, subscriptions)).unwrap()
    }

    /// A client whose session the broker keeps while it is away.
    pub fn persistent(port: u16, id: &str, subscriptions: &[&str]) -> Client {
        let options = Client::options(port, subscriptions);
        Client::with(Options { client_id: id.to_owned(), persistent: true, ..options }).unwrap()
    }

    pub fn options(port: u16, subscriptions: &[&str]) -> Options {
        let endpoint = Endpoint::plain(([127, 0, 0, 1], port).into());
        let subscriptions = subscriptions.iter().map(ToString::to_string).collect();
        Options { subscriptions, ..Options::new(endpoint, &format!("test-{}", fastrand::u64(..))) }
    }

    /// Fails with the reason if the first attempt to connect does.
    pub fn with(options: Options) -> Result<Client, String> {
        let (outgoing, publications) = unbounded_channel();
        let ((deliver, messages), (started, outcome)) = (mpsc::channel(), mpsc::channel());
        let breaks = Arc::<AtomicUsize>::default();
        let counter = breaks.clone();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(serve(options, publications, deliver, started, &counter));
        });
        let refused = outcome.recv_timeout(PATIENCE).unwrap()?;
        let messages = Mutex::new(messages);
        Ok(Client { outgoing: Some(outgoing), messages, thread: Some(thread), breaks, refused })
    }

    /// Publishes with QoS 1, and waits until the broker has accepted it.
    #[track_caller]
    pub fn publish(&self, topic: &str, payload: impl AsRef<[u8]>) {
        self.publish_as(topic, payload.as_ref(), PublishMode::AtLeastOnce);
    }

    #[track_caller]
    pub fn publish_retained(&self, topic: &str, payload: impl AsRef<[u8]>) {
        self.publish_as(topic, payload.as_ref(), PublishMode::Retained);
    }

    /// Publishes in order with the others, without waiting.
    pub fn send(&self, topic: &str, payload: impl AsRef<[u8]>, delivery: PublishMode) {
        self.queue(topic, payload.as_ref(), delivery, None);
    }

    /// The next message; fails the test if none comes.
    #[track_caller]
    pub fn next(&self) -> Message {
        self.next_within(PATIENCE).expect("no message came")
    }

    #[track_caller]
    pub fn next_json(&self) -> Value {
        serde_json::from_slice(&self.next().payload).unwrap()
    }

    pub fn next_within(&self, time: Duration) -> Option<Message> {
        self.messages.lock().unwrap().recv_timeout(time).ok()
    }

    /// How often the connection has broken or been refused.
    pub fn breaks(&self) -> usize {
        self.breaks.load(Ordering::Relaxed)
    }

    /// The messages that have arrived so far.
    pub fn drain(&self) -> Vec<Message> {
        self.messages.lock().unwrap().try_iter().collect()
    }

    #[track_caller]
    fn publish_as(&self, topic: &str, payload: &[u8], delivery: PublishMode) {
        let (waiter, accepted) = mpsc::channel();
        self.queue(topic, payload, delivery, Some(waiter));
        accepted.recv_timeout(PATIENCE).expect("the broker did not accept the message");
    }

    fn queue(
        &self,
        topic: &str,
        payload: &[u8],
        how: PublishMode,
        waiter: Option<mpsc::Sender<()>>,
    ) {
        assert!(eaves::io::mqtt::topic::is_publishable(topic, payload));
        let publication = (topic.to_owned(), Bytes::copy_from_slice(payload), how, waiter);
        self.outgoing.as_ref().unwrap().send(publication).unwrap();
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.outgoing = None;
        self.thread.take().unwrap().join().ok();
    }
}

async fn serve(
    options: Options,
    mut publications: UnboundedReceiver<Publication>,
    deliver: mpsc::Sender<Message>,
    started: mpsc::Sender<Result<Vec<String>, String>>,
    breaks: &AtomicUsize,
) {
    let mut session = Session::new(options.clone());
    let (mut unsent, mut in_flight) = (VecDeque::<Publication>::new(), VecDeque::new());
    loop {
        while let Some(next) = unsent.pop_front_if(|p| session.publish(&p.0, p.1.clone(), p.2)) {
            in_flight.extend((next.2 != PublishMode::AtMostOnce).then_some(next));
        }
        let waits_for_room = !unsent.is_empty();
        let event = std::future::poll_fn(|cx| match session.poll_next(cx) {
            std::task::Poll::Pending if waits_for_room && session.has_room() => None.into(),
            event => event.map(Some),
        });
        tokio::select! {
            publication = publications.recv() => match publication {
                Some(publication) => unsent.push_back(publication),
                None => break,
            },
            event = event => match event {
                Some(SessionEvent::Message(message, receipt)) => {
                    deliver.send(message).ok();
                    receipt.into_iter().for_each(|receipt| session.ack(receipt));
                }
                Some(SessionEvent::Accepted(count)) => {
                    let waiters = in_flight.drain(..count).filter_map(|sent| sent.3);
                    waiters.for_each(|waiter| waiter.send(()).unwrap_or_default());
                }
                Some(SessionEvent::Subscribed { refused }) => drop(started.send(Ok(refused))),
                Some(SessionEvent::Down(reason)) => {
                    started.send(Err(reason)).ok();
                    in_flight.drain(..).rev().for_each(|sent| unsent.push_front(sent));
                    breaks.fetch_add(1, Ordering::Relaxed);
                    // Without the session's own back-off, which a test of many kills would wait out.
                    tokio::time::sleep(Duration::from_millis(25)).await;
                    session = Session::new(options.clone());
                }
                _ => {}
            },
        }
    }
    session.close().await;
}
