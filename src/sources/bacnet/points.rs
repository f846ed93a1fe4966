//! What is known of one device's points, and the changes that it reports by itself.

use std::collections::VecDeque;
use std::hash::BuildHasher;

use bacnet_services::cov::COVNotificationRequest;
use bacnet_types::enums::PropertyIdentifier as Property;
use tokio::time::Instant;

use super::object::{Description, Object};
use super::wire::{Answer, Lack};
use crate::decode::{PointValue, Sample};
use crate::event::Kind;

/// How many confirmed notifications are remembered, to know one that comes again.
const REMEMBERED: usize = 16;

pub(super) struct Points {
    pub all: Vec<PointState>,
    recent: VecDeque<(u64, Instant)>,
}

pub(super) struct PointState {
    pub object: Object,
    pub kind: Kind,
    pub description: Result<Description, Lack>,
    pub is_subscribed: bool,
    /// Whether a notification has come since the present poll began, and so may be newer than it.
    pub was_notified: bool,
    last: PointValue,
}

impl PointState {
    /// Notes and returns the value that these answers make.
    pub fn take(&mut self, value: &Answer, flags: &Answer) -> PointValue {
        self.last = match &self.description {
            Ok(about) => self.object.value(self.kind, about, value, flags),
            Err(lack) => (*lack).into(),
        };
        self.last.clone()
    }

    pub fn last(&self) -> PointValue {
        self.last.clone()
    }
}

impl Points {
    pub fn new(points: &[(Object, Kind)]) -> Points {
        let state = |&(object, kind): &(Object, Kind)| PointState {
            object,
            kind,
            description: Err(Lack::Unanswered),
            is_subscribed: false,
            was_notified: false,
            last: PointValue::NO_REPLY,
        };
        Points { all: points.iter().map(state).collect(), recent: VecDeque::new() }
    }

    /// The news in a notification. Each renewal brings one too, which mostly has none.
    pub fn changed(
        &mut self,
        change: &COVNotificationRequest,
        invoke_id: Option<u8>,
    ) -> Vec<Sample> {
        let property = |wanted| {
            let found = change.list_of_values.iter().find(|it| it.property_identifier == wanted);
            found.map(|it| it.value.clone()).ok_or(Lack::NoProperty)
        };
        let (object, value, flags) = (
            change.monitored_object_identifier,
            property(Property::PRESENT_VALUE),
            property(Property::STATUS_FLAGS),
        );
        if value.is_err()
            || invoke_id.is_some_and(|id| {
                self.is_repeat((
                    id,
                    object,
                    value.as_ref().ok(),
                    flags.as_ref().ok(),
                    change.time_remaining,
                ))
            })
        {
            return Vec::new();
        }
        let own = self.all.iter_mut().enumerate().filter(|(_, it)| it.object.id == object);
        let news = own.filter_map(|(point, state)| {
            let before = state.last();
            // Without flags, it does not say that a fault is over.
            if flags.is_err() && matches!(before, PointValue::Failed(..)) {
                return None;
            }
            state.was_notified = true;
            let value = state.take(&value, &flags);
            (value != before).then_some(Sample { point, value })
        });
        news.collect()
    }

    /// If our acknowledgement is lost, a notification comes again, perhaps after a newer one.
    fn is_repeat(&mut self, notification: impl std::hash::Hash) -> bool {
        let (hash, now) =
            (foldhash::fast::FixedState::default().hash_one(notification), Instant::now());
        if self.recent.iter().any(|(known, at)| *known == hash && (now - *at).as_secs() < 30) {
            return true;
        }
        self.recent.truncate(REMEMBERED - 1);
        self.recent.push_front((hash, now));
        false
    }
}
