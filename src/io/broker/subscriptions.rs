//! Which sessions are to get a message.

use std::collections::VecDeque;

use super::SessionKey;
use super::authenticator::split_shared;
use super::session::SubscriptionOptions;
use super::session_queue::SendOptions;
use super::tree::SubscriptionTree;

/// The memory of one node of the tree, roughly.
const BYTES_PER_LEVEL: usize = 256;
/// For all sessions together, reckoned as if no two filters shared a node.
const MAX_BYTES: usize = 64 << 20;
/// In one message. They are stored with it, and a client could make thousands match.
const MAX_SUBSCRIPTION_IDS: usize = 16;

#[derive(Default)]
pub struct Subscriptions {
    tree: SubscriptionTree<Subscriber>,
    bytes: usize,
}

enum Subscriber {
    Single(Member),
    /// Of `$share/NAME/…`: each message goes to one of the members, in turn.
    Group(Box<Group>),
}

struct Group {
    name: Box<str>,
    members: VecDeque<Member>,
}

#[derive(Clone, Copy)]
struct Member {
    session: SessionKey,
    options: SubscriptionOptions,
}

/// What decides who gets a message, beside its topic.
pub struct Query<'a> {
    pub topic: &'a str,
    pub retain: bool,
    pub publisher: Option<SessionKey>,
    pub is_connected: &'a dyn Fn(SessionKey) -> bool,
}

impl Subscriptions {
    pub fn has_room_for(&self, filter: &str) -> bool {
        self.bytes + weight(filter) <= MAX_BYTES
    }

    /// The session must not have this filter already.
    pub fn add(&mut self, session: SessionKey, filter: &str, options: SubscriptionOptions) {
        self.bytes += weight(filter);
        let (member, (group, filter)) = (Member { session, options }, split_shared(filter));
        self.tree.edit(filter, |subscribers| {
            let Some(name) = group else { return subscribers.push(Subscriber::Single(member)) };
            let existing = subscribers.iter_mut().find_map(|subscriber| match subscriber {
                Subscriber::Group(group) if *group.name == *name => Some(group),
                _ => None,
            });
            match existing {
                Some(group) => group.members.push_back(member),
                None => {
                    let group = Group { name: name.into(), members: [member].into() };
                    subscribers.push(Subscriber::Group(Box::new(group)));
                }
            }
        });
    }

    /// The session must have this filter.
    pub fn remove(&mut self, session: SessionKey, filter: &str) {
        self.bytes -= weight(filter);
        let (name, filter) = split_shared(filter);
        self.tree.edit(filter, |subscribers| {
            subscribers.retain_mut(|subscriber| match subscriber {
                Subscriber::Single(member) => name.is_some() || member.session != session,
                Subscriber::Group(group) => {
                    if name == Some(&group.name) {
                        group.members.retain(|member| member.session != session);
                    }
                    !group.members.is_empty()
                }
            });
        });
    }

    /// Fills `found` with each session that is to get a message, once however many of its filters
    /// match.
    pub fn find(&mut self, query: &Query, found: &mut Vec<(SessionKey, SendOptions)>) {
        self.tree.visit(query.topic, &mut |subscriber| {
            let member = match subscriber {
                Subscriber::Single(member) => Some(*member),
                Subscriber::Group(group) => group.next_member(query.is_connected),
            };
            if let Some(Member { session, options }) = member
                && !(options.no_local && query.publisher == Some(session))
            {
                found.push((
                    session,
                    delivery(options, query.retain && options.retain_as_published),
                ));
            }
        });
        found.sort_unstable_by_key(|(session, _)| *session);
        found.dedup_by(|(session, later), (earlier_session, earlier)| {
            let is_same = session == earlier_session;
            if is_same {
                if later.max_qos > earlier.max_qos {
                    earlier.max_qos = later.max_qos;
                }
                earlier.retain |= later.retain;
                earlier.subscription_ids.append(&mut later.subscription_ids);
                earlier.subscription_ids.truncate(MAX_SUBSCRIPTION_IDS);
            }
            is_same
        });
    }
}

impl Group {
    /// The member whose turn it is. One that is away gets a turn only while all are away.
    fn next_member(&mut self, is_connected: &dyn Fn(SessionKey) -> bool) -> Option<Member> {
        let position = self.members.iter().position(|member| is_connected(member.session));
        let member = self.members.remove(position.unwrap_or(0))?;
        self.members.push_back(member);
        Some(member)
    }
}

pub fn delivery(options: SubscriptionOptions, retain: bool) -> SendOptions {
    let subscription_ids = options.id.iter().map(|id| *id as usize).collect();
    SendOptions { max_qos: options.max_qos, retain, subscription_ids }
}

fn weight(filter: &str) -> usize {
    2 * filter.len() + BYTES_PER_LEVEL * filter.split('/').count()
}
