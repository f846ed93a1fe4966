//! `discovery`: no keys of its own, since each device announces where its values are.

use super::{Payload, Repeats, Spec};
use crate::decode::Cause;

pub(in crate::decode) static DISCOVERY: Spec = Spec {
    topics: &["homeassistant/#"],
    payload: Payload::Announced,
    repeats: Repeats::FromCache,
    ..Spec::new("discovery", |_| Vec::new(), |_, _| Err(Cause::Malformed.into()))
};
