//! Reading from one device, in batches that shrink to what it can take.

use std::sync::Arc;
use std::time::Duration;

use bacnet_encoding::primitives::decode_application_value_ref;
use bacnet_services::read_property::ReadPropertyACK;
use bacnet_types::enums::{ObjectType, PropertyIdentifier as Property};
use bacnet_types::primitives::ObjectIdentifier;

use super::budget::{Budget, MIN_APDU};
use super::client::Client;
use super::object::{object_id, whole_number};
use super::wire::{self, Address, Answer, Ask, Lack, MAX_APDU, Reply, Request};

const TRIES: u32 = 3;

pub(super) struct Peer {
    client: Arc<Client>,
    pub address: Address,
    device: ObjectIdentifier,
    timeout: Duration,
    budget: Budget,
}

/// The device has stopped answering.
pub(super) struct Silent;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Subscription {
    Accepted,
    /// Not for this object, or not now.
    Declined,
    Unsupported,
}

/// About how many bytes the answer takes in a reply.
fn weight(ask: &Ask) -> usize {
    match ask.property {
        Property::OBJECT_NAME | Property::DESCRIPTION => 56,
        Property::STATE_TEXT | Property::ACTIVE_TEXT | Property::INACTIVE_TEXT => 32,
        _ if ask.index.is_some() => 14,
        _ => 12,
    }
}

impl Peer {
    pub fn new(
        client: Arc<Client>,
        address: Address,
        device: ObjectIdentifier,
        timeout: Duration,
    ) -> Peer {
        Peer { client, address, device, timeout, budget: Budget::default() }
    }

    pub fn with_max_apdu(self, length: u16) -> Peer {
        Peer { budget: Budget::new(length), ..self }
    }

    /// Asks for the longest message that the device takes, which also shows that it is this device.
    pub async fn greet(&self, tries: u32) -> Result<u16, Lack> {
        let asks = [Ask::of(self.device, Property::MAX_APDU_LENGTH_ACCEPTED)];
        match self.client.request(&self.address, Request::Read(&asks), self.timeout, tries).await {
            None => Err(Lack::Unanswered),
            Some(Reply::Error(Lack::NoObject)) => Err(Lack::NoObject),
            Some(Reply::Done(contents)) => {
                let answer = wire::answers(&asks, &contents).and_then(|mut all| all.pop());
                let length = whole_number(&answer.ok_or(Lack::Unanswered)?);
                Ok(length.map_or(MIN_APDU, |length| length.min(MAX_APDU.into()) as u16))
            }
            Some(_) => Ok(MIN_APDU),
        }
    }

    /// The number of whichever device is at an address, and the longest message that it takes.
    pub async fn identify(
        client: &Arc<Client>,
        address: &Address,
        timeout: Duration,
    ) -> Option<(u32, u16)> {
        let any =
            ObjectIdentifier::new(ObjectType::DEVICE, ObjectIdentifier::WILDCARD_INSTANCE).ok()?;
        let asks = [Ask::of(any, Property::OBJECT_IDENTIFIER)];
        let Reply::Done(contents) =
            client.request(address, Request::Read(&asks), timeout, 2).await?
        else {
            return None;
        };
        let id = object_id(&Ok(ReadPropertyACK::decode(&contents).ok()?.property_value))?;
        let length = Peer::new(client.clone(), address.clone(), id, timeout).greet(2).await.ok()?;
        Some((id.instance_number(), length))
    }

    /// An answer for each of `asks`, in order.
    pub async fn read(&mut self, asks: &[Ask]) -> Result<Vec<Answer>, Silent> {
        let mut answers = Vec::with_capacity(asks.len());
        // For a batch that has failed as a whole: how many asks to try at once, and up to where.
        let mut narrowed = (usize::MAX, 0);
        while answers.len() < asks.len() {
            let rest = &asks[answers.len()..];
            let most = if answers.len() < narrowed.1 { narrowed.0 } else { usize::MAX };
            let batch = &rest[..self.fitting(rest).min(most)];
            let bytes: usize = batch.iter().map(weight).sum();
            let reply =
                self.client.request(&self.address, Request::Read(batch), self.timeout, TRIES).await;
            let read = match &reply {
                Some(Reply::Done(contents)) => wire::answers(batch, contents),
                None if self.greet(1).await.is_err() => return Err(Silent),
                _ => None,
            };
            match (read, reply, batch.len()) {
                (Some(read), ..) => {
                    self.budget.note_good_reply();
                    answers.extend(read);
                }
                (_, Some(Reply::Error(lack)), 1) => answers.push(Err(lack)),
                (_, None | Some(Reply::Done(_)), 1) => answers.push(Err(Lack::Unanswered)),
                (_, _, 1) => answers.push(Err(Lack::Refused)),
                (_, Some(Reply::UnknownService), _) => self.budget = Budget::default(),
                // Some devices drop what is too long for them. Each try is slow, hence the long step.
                (_, None, _) => self.budget.shrink_to(bytes / 4),
                (_, Some(Reply::Aborted | Reply::Error(Lack::Refused)), _)
                    if batch.iter().all(|it| weight(it) < 32) =>
                {
                    self.budget.shrink_to(bytes / 2);
                }
                // One long text or one missing object spoils this batch, and says nothing of others.
                (_, _, length) => narrowed = (length / 2, answers.len() + length),
            }
        }
        Ok(answers)
    }

    /// The same, unless another device has taken this one's address, as with a new DHCP lease.
    pub async fn read_verified(&mut self, asks: &[Ask]) -> Result<Vec<Answer>, Silent> {
        if asks.is_empty() {
            return Ok(Vec::new());
        }
        let own = [Ask::of(self.device, Property::MAX_APDU_LENGTH_ACCEPTED)];
        let mut answers = self.read(&[asks, &own[..]].concat()).await?;
        match answers.pop() {
            Some(Err(Lack::NoObject)) => Err(Silent),
            _ => Ok(answers),
        }
    }

    /// How many of the asks go into one request.
    fn fitting(&self, asks: &[Ask]) -> usize {
        let mut bytes = 0;
        let fits = |ask: &&Ask| {
            bytes += weight(ask);
            bytes <= self.budget.bytes()
        };
        asks.iter().take_while(fits).count().max(1)
    }

    /// The elements of an array, up to `most`. One that is too long for a reply is read by index.
    pub async fn read_array(
        &mut self,
        object: ObjectIdentifier,
        property: Property,
        most: u32,
    ) -> Result<Vec<Answer>, Silent> {
        let whole = Ask::of(object, property);
        match self.read(&[whole]).await?.pop() {
            Some(Ok(bytes)) => return Ok(elements(&bytes).take(most as usize).map(Ok).collect()),
            Some(Err(Lack::NoObject | Lack::NoProperty)) => return Ok(Vec::new()),
            _ => {}
        }
        let at = |index| Ask { index: Some(index), ..whole };
        let length = self.read(&[at(0)]).await?.first().and_then(whole_number).unwrap_or(0);
        self.read(&Vec::from_iter((1..=length.min(most)).map(at))).await
    }

    pub async fn subscribe(
        &self,
        object: ObjectIdentifier,
        lifetime: Duration,
    ) -> Result<Subscription, Silent> {
        let request = Request::Subscribe { object, seconds: lifetime.as_secs() as u32 };
        Ok(match self.client.request(&self.address, request, self.timeout, TRIES).await {
            Some(Reply::Done(_)) => Subscription::Accepted,
            Some(Reply::Error(_) | Reply::Aborted) => Subscription::Declined,
            None if self.greet(1).await.is_err() => return Err(Silent),
            Some(Reply::UnknownService) | None => Subscription::Unsupported,
        })
    }
}

/// The encoded values that follow each other in `bytes`, up to any damage.
pub(super) fn elements(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let (_, end) = decode_application_value_ref(bytes, at).ok()?;
        Some(bytes.get(std::mem::replace(&mut at, end)..end)?.to_vec())
    })
}
