//! The way to the broker, whichever kind it is.

use std::net::SocketAddr;
use std::task::{Context, Poll};

use bytes::Bytes;

use super::outbox::Outbox;
use super::{OFFLINE, OpenError, Setup};
#[cfg(feature = "broker")]
use crate::io::broker::{self, Broker};
pub(super) use crate::io::mqtt::Notice;
use crate::io::mqtt::{self, Delivery, Options, Receipt, Session};
use crate::saved::Saved;

pub(super) enum Line {
    External(Box<Session>),
    #[cfg(feature = "broker")]
    Embedded(Box<Broker>),
    Closed,
}

impl Line {
    /// `earlier` are the filters that a session may have from earlier runs.
    pub async fn open(setup: &Setup, earlier: &[String], saved: &Saved) -> Result<Line, OpenError> {
        let Some(endpoint) = setup.mqtt.endpoint.clone() else {
            return Line::embedded(setup, saved).await;
        };
        mqtt::verify(&endpoint)?;
        let unwanted = earlier.iter().filter(|filter| !setup.subscriptions.contains(filter));
        Ok(Line::External(Box::new(Session::new(Options {
            persistent: true,
            will: Some((setup.status_topic.clone(), OFFLINE.to_vec())),
            subscriptions: setup.subscriptions.clone(),
            unwanted: unwanted.cloned().collect(),
            ..Options::new(endpoint, &setup.mqtt.client_id)
        }))))
    }

    #[cfg(feature = "broker")]
    async fn embedded(setup: &Setup, saved: &Saved) -> Result<Line, OpenError> {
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
        Ok(Line::Embedded(Box::new(broker)))
    }

    #[cfg(not(feature = "broker"))]
    async fn embedded(_: &Setup, _: &Saved) -> Result<Line, OpenError> {
        Err(OpenError::NoBroker)
    }

    pub fn embedded_address(&self) -> Option<SocketAddr> {
        match self {
            #[cfg(feature = "broker")]
            Line::Embedded(broker) => Some(broker.address),
            _ => None,
        }
    }

    pub fn url(&self, setup: &Setup) -> String {
        let embedded = self.embedded_address().map(crate::config::Endpoint::plain);
        embedded
            .as_ref()
            .or(setup.mqtt.endpoint.as_ref())
            .map(ToString::to_string)
            .unwrap_or_default()
    }

    pub fn poll_next(&mut self, cx: &mut Context) -> Poll<Notice> {
        match self {
            Line::External(session) => session.poll_next(cx).map(Notice::Event),
            #[cfg(feature = "broker")]
            Line::Embedded(broker) => broker.poll_next(cx).map(|notice| {
                notice.unwrap_or_else(|| {
                    *self = Line::Closed;
                    Notice::Event(mqtt::Event::Down("the embedded broker has stopped".to_owned()))
                })
            }),
            Line::Closed => Poll::Pending,
        }
    }

    pub fn try_next(&mut self) -> Option<Notice> {
        match self {
            Line::External(session) => session.try_next().map(Notice::Event),
            #[cfg(feature = "broker")]
            Line::Embedded(broker) => broker.try_next(),
            Line::Closed => None,
        }
    }

    /// Says whether there was room for the message.
    pub fn publish(&mut self, topic: &str, payload: Bytes, delivery: Delivery) -> bool {
        match self {
            Line::External(session) => session.publish(topic, payload, delivery),
            #[cfg(feature = "broker")]
            Line::Embedded(broker) => broker.publish(topic, payload, delivery),
            Line::Closed => false,
        }
    }

    pub fn ack(&mut self, receipt: Receipt) {
        match self {
            Line::External(session) => session.ack(receipt),
            #[cfg(feature = "broker")]
            Line::Embedded(broker) => broker.ack(),
            Line::Closed => {}
        }
    }

    pub fn reuses_ids(&self) -> bool {
        !matches!(self, Line::External(session) if !session.reuses_ids())
    }

    pub fn resubscribe(&mut self, filters: Vec<String>) {
        match self {
            Line::External(session) => session.resubscribe(filters),
            #[cfg(feature = "broker")]
            Line::Embedded(broker) => broker.resubscribe(filters),
            Line::Closed => {}
        }
    }

    /// Whether closing now leaves nothing behind. The embedded broker accepts the rest as it stops.
    pub fn has_taken(&self, outbox: &Outbox) -> bool {
        outbox.is_all_sent() && (outbox.is_all_accepted() || self.embedded_address().is_some())
    }

    pub async fn close(&mut self) -> Vec<Notice> {
        match std::mem::replace(self, Line::Closed) {
            Line::External(session) => {
                session.close().await.into_iter().map(Notice::Event).collect()
            }
            #[cfg(feature = "broker")]
            Line::Embedded(broker) => broker.stop().await,
            Line::Closed => Vec::new(),
        }
    }
}
