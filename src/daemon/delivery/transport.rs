//! The two kinds of broker behind one set of calls: a session with an external one, or the
//! embedded one.

use std::net::SocketAddr;
use std::task::{Context, Poll};

use bytes::Bytes;

use super::{OpenError, Setup};
#[cfg(feature = "broker")]
use crate::io::broker::{self, Broker};
use crate::io::mqtt::{Delivery, Notice, Receipt, Session};
use crate::saved::Saved;

pub(super) enum Transport {
    External(Box<Session>),
    #[cfg(feature = "broker")]
    Embedded(Box<Broker>),
    Closed,
}

impl Transport {
    #[cfg(feature = "broker")]
    pub async fn embedded(setup: &Setup, saved: &Saved) -> Result<Transport, OpenError> {
        let setup = broker::Setup {
            settings: setup.broker.clone(),
            accounts_file: setup.broker.accounts_file(&setup.state_dir),
            prefix: setup.mqtt.prefix.clone(),
            subscriptions: setup.subscriptions.clone(),
        };
        let broker = Broker::start(setup, saved).await?;
        if let Some(address) = broker.tls_address {
            tracing::info!("the embedded broker offers TLS at mqtts://{address}");
        }
        Ok(Transport::Embedded(Box::new(broker)))
    }

    #[cfg(not(feature = "broker"))]
    pub async fn embedded(_: &Setup, _: &Saved) -> Result<Transport, OpenError> {
        Err(OpenError::NoBroker)
    }

    pub fn embedded_address(&self) -> Option<SocketAddr> {
        match self {
            #[cfg(feature = "broker")]
            Transport::Embedded(broker) => Some(broker.address),
            _ => None,
        }
    }

    pub fn poll_next(&mut self, cx: &mut Context) -> Poll<Notice> {
        match self {
            Transport::External(session) => session.poll_next(cx).map(Notice::Event),
            #[cfg(feature = "broker")]
            Transport::Embedded(broker) => broker.poll_next(cx).map(|notice| {
                notice.unwrap_or_else(|| {
                    *self = Transport::Closed;
                    Notice::Event(crate::io::mqtt::Event::Down(
                        "the embedded broker has stopped".to_owned(),
                    ))
                })
            }),
            Transport::Closed => Poll::Pending,
        }
    }

    pub fn try_next(&mut self) -> Option<Notice> {
        match self {
            Transport::External(session) => session.try_next().map(Notice::Event),
            #[cfg(feature = "broker")]
            Transport::Embedded(broker) => broker.try_next(),
            Transport::Closed => None,
        }
    }

    /// Says whether there was room for the message.
    pub fn publish(&mut self, topic: &str, payload: Bytes, delivery: Delivery) -> bool {
        match self {
            Transport::External(session) => session.publish(topic, payload, delivery),
            #[cfg(feature = "broker")]
            Transport::Embedded(broker) => broker.publish(topic, payload, delivery),
            Transport::Closed => false,
        }
    }

    pub fn ack(&mut self, receipt: Receipt) {
        match self {
            Transport::External(session) => session.ack(receipt),
            #[cfg(feature = "broker")]
            Transport::Embedded(broker) => broker.ack(),
            Transport::Closed => {}
        }
    }

    pub fn reuses_ids(&self) -> bool {
        !matches!(self, Transport::External(session) if !session.reuses_ids())
    }

    pub fn resubscribe(&mut self, filters: Vec<String>) {
        match self {
            Transport::External(session) => session.resubscribe(filters),
            #[cfg(feature = "broker")]
            Transport::Embedded(broker) => broker.resubscribe(filters),
            Transport::Closed => {}
        }
    }

    pub fn redial(&mut self) {
        if let Transport::External(session) = self {
            session.redial();
        }
    }

    pub async fn close(&mut self) -> Vec<Notice> {
        match std::mem::replace(self, Transport::Closed) {
            Transport::External(session) => {
                session.close().await.into_iter().map(Notice::Event).collect()
            }
            #[cfg(feature = "broker")]
            Transport::Embedded(broker) => broker.stop().await,
            Transport::Closed => Vec::new(),
        }
    }
}
