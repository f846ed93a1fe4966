//! A simulated campus: real gateway cores and their routing, with queues in place of brokers.
//!
//! Frames take no time, and arrive in order unless a test tampers with them. A test takes this in
//! with `#[path = "../../benches/common/network.rs"] mod network;`.

#![allow(dead_code, reason = "each test and benchmark uses a part")]

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use eaves::event::{Name, Schema};
use eaves::federation::wire::{Header, Lookup, Message};
use eaves::federation::{Federation, LinkId, Settings};
use eaves::gateway::{self, ChangeStream, Gateway, Notification};
use eaves::profile::Profile;
use eaves::saved::{Changes, Depth, Saved};
use eaves::time::{Now, Span, Tick};
use fastrand::Rng;

/// What MQTT adds to a payload on each leg: the header, and a topic like `eaves-link/north/south`.
pub const MQTT_OVERHEAD: u64 = 2 + 24;

/// The name of the gateway with this index.
pub fn name(index: usize) -> Name {
    Name::new(&format!("g{index}")).expect("a plain name")
}

/// The links of a random tree: each gateway is linked to one of those before it.
pub fn random_tree(gateways: usize, rng: &mut Rng) -> Vec<(usize, usize)> {
    (1..gateways).map(|index| (rng.usize(..index), index)).collect()
}

/// How one gateway is configured.
#[derive(Clone)]
pub struct Plan {
    pub federation: Settings,
    pub schema: Arc<Schema>,
    pub stale_after: Span,
    /// Whether it saves its state, which a restart needs.
    pub durable: bool,
}

impl Plan {
    pub fn new(federation: Settings) -> Plan {
        Plan { federation, schema: Arc::default(), stale_after: Span::hours(25), durable: false }
    }
}

pub struct Node {
    pub gateway: Gateway,
    pub federation: Federation,
    /// What the next start uses.
    pub plan: Plan,
    /// The index of the neighbour on each link.
    pub neighbours: Vec<usize>,
    pub is_running: bool,
    /// How many of its saves have had something to write.
    pub commits: usize,
    disk: Saved,
    changes: ChangeStream,
}

/// What has been sent on all links together, with [`MQTT_OVERHEAD`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Tally {
    pub frames: u64,
    pub bytes: u64,
}

/// The messages of lookups on all links together, each counted as a frame of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LookupTally {
    /// With their answers.
    pub queries: Tally,
    pub advertisements: Tally,
}

impl LookupTally {
    fn count(&mut self, frame: &[u8]) {
        let after_version = frame.get(1..).unwrap_or_default();
        let Ok((_, messages)) = postcard::take_from_bytes::<Header>(after_version) else { return };
        for message in Message::decode_all(messages).flatten() {
            let tally = match message {
                Message::Lookup(Lookup::Advertise(_)) => &mut self.advertisements,
                Message::Lookup(_) => &mut self.queries,
                _ => continue,
            };
            tally.frames += 1;
            tally.bytes += message.encoded_len() as u64 + MQTT_OVERHEAD;
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Cut {
    /// Both sides are told at once, as when a broker closes.
    Announced,
    /// Frames vanish, as when a cable is pulled.
    Silent,
}

/// Decides how often a frame from one gateway to another arrives, and may change it.
pub type Tamper = Box<dyn FnMut(usize, usize, &mut Vec<u8>) -> usize>;

pub struct Network {
    pub nodes: Vec<Node>,
    pub now: Now,
    pub tally: Tally,
    /// Counting these means decoding every frame, so it is off until this is set.
    pub lookups: Option<LookupTally>,
    /// What each gateway has published, for the caller to drain.
    pub notifications: Vec<(usize, Notification)>,
    /// Those that only people get, which tell of a link's outage.
    pub for_people: Vec<Notification>,
    pub tamper: Option<Tamper>,
    /// Frames on their way to each gateway, and the gateways that have any.
    inboxes: Vec<Vec<(LinkId, Vec<u8>)>>,
    busy: VecDeque<usize>,
    cuts: BTreeMap<(usize, usize), Cut>,
    runs: u64,
}

impl Node {
    fn start(
        index: usize,
        (plan, neighbours, disk): (Plan, Vec<usize>, Saved),
        profiles: Vec<Arc<Profile>>,
        run: u64,
        now: Now,
    ) -> Node {
        let settings = gateway::Settings {
            id: name(index),
            schema: plan.schema.clone(),
            timezone: jiff::tz::TimeZone::UTC,
            stale_after: plan.stale_after,
        };
        let mut gateway = Gateway::new(settings, run, now);
        if plan.durable {
            gateway.load(now, &disk);
            gateway.reconfigure(now, &[], profiles);
        }
        let names: Vec<_> = neighbours.iter().map(|index| name(*index)).collect();
        let mut federation =
            Federation::new(plan.federation.clone(), &names, run, now, &mut gateway);
        if plan.durable {
            federation.restore(now, &disk, &mut gateway);
        }
        let changes = ChangeStream::default();
        Node { gateway, federation, plan, neighbours, is_running: true, commits: 0, disk, changes }
    }

    /// Shows the federation all that the core has changed, and passes on the notifications.
    fn follow(&mut self, now: Now, mut notify: impl FnMut(&Notification)) {
        loop {
            self.gateway.take_changes(&mut self.changes);
            if self.changes.is_empty() {
                return;
            }
            self.federation.follow(now, &self.changes, &mut self.gateway);
            self.changes.notifications().for_each(&mut notify);
        }
    }

    fn save(&mut self, now: Now, depth: Depth) {
        if self.plan.durable {
            let mut changes = Changes::default();
            self.federation.save(now, &mut changes);
            self.gateway.save(depth, &mut changes);
            self.commits += usize::from(!changes.is_empty());
            self.disk.apply(&changes);
        }
    }

    pub fn link_to(&self, neighbour: usize) -> LinkId {
        LinkId(self.neighbours.iter().position(|index| *index == neighbour).expect("a neighbour"))
    }

    fn next_due(&self) -> Option<Tick> {
        let dues = [self.gateway.next_due(), self.federation.next_due()];
        dues.into_iter().flatten().min().filter(|_| self.is_running)
    }
}

impl Network {
    /// Starts all gateways at once, and lets them find each other.
    pub fn new(gateways: usize, links: &[(usize, usize)], plan: impl Fn(usize) -> Plan) -> Network {
        let mut network = Network::apart(gateways, links, plan);
        network.cuts.clear();
        (0..gateways).for_each(|index| network.connect(index));
        network.settle();
        network
    }

    /// Starts all gateways with their links cut, to [heal](Network::heal) one by one.
    pub fn apart(
        gateways: usize,
        links: &[(usize, usize)],
        plan: impl Fn(usize) -> Plan,
    ) -> Network {
        let now = Now::recorded(jiff::Timestamp::UNIX_EPOCH);
        let mut neighbours = vec![Vec::new(); gateways];
        for &(a, b) in links {
            neighbours[a].push(b);
            neighbours[b].push(a);
        }
        let start = |(index, neighbours)| {
            Node::start(index, (plan(index), neighbours, Saved::default()), Vec::new(), 0, now)
        };
        Network {
            nodes: neighbours.into_iter().enumerate().map(start).collect(),
            now,
            tally: Tally::default(),
            lookups: None,
            notifications: Vec::new(),
            for_people: Vec::new(),
            tamper: None,
            inboxes: vec![Vec::new(); gateways],
            busy: VecDeque::new(),
            cuts: links.iter().map(|&(a, b)| ((a.min(b), a.max(b)), Cut::Announced)).collect(),
            runs: 0,
        }
    }

    /// Does something at one gateway, and queues the frames that follow.
    pub fn act<T>(&mut self, index: usize, act: impl FnOnce(&mut Node, Now) -> T) -> T {
        let (node, now) = (&mut self.nodes[index], self.now);
        let mut notify = |made: &Notification| match made.is_for_programs() {
            true => self.notifications.push((index, made.clone())),
            false => self.for_people.push(made.clone()),
        };
        node.follow(now, &mut notify);
        let result = act(node, now);
        node.gateway.advance(now);
        node.follow(now, &mut notify);
        node.federation.advance(now, &mut node.gateway);
        node.follow(now, &mut notify);
        node.save(now, Depth::Essential);
        for link in node.federation.link_ids() {
            while let Some(frame) = self.nodes[index].federation.next_frame(link) {
                self.carry(index, self.nodes[index].neighbours[link.0], frame);
            }
        }
        result
    }

    fn carry(&mut self, from: usize, to: usize, mut frame: Vec<u8>) {
        self.lookups.iter_mut().for_each(|lookups| lookups.count(&frame));
        self.tally.frames += 1;
        self.tally.bytes += frame.len() as u64 + MQTT_OVERHEAD;
        if self.cuts.contains_key(&(from.min(to), from.max(to))) || !self.nodes[to].is_running {
            return;
        }
        let copies = self.tamper.as_mut().map_or(1, |tamper| tamper(from, to, &mut frame));
        if self.inboxes[to].is_empty() {
            self.busy.push_back(to);
        }
        let link = self.nodes[to].link_to(from);
        self.inboxes[to].extend(std::iter::repeat_n((link, frame), copies));
    }

    /// Lets one gateway read the frames that wait for it, and tells whether any did.
    pub fn deliver(&mut self) -> bool {
        let Some(index) = self.busy.pop_front() else { return false };
        let frames = std::mem::take(&mut self.inboxes[index]);
        if self.nodes[index].is_running {
            self.act(index, |node, now| {
                for (link, frame) in frames {
                    node.federation.receive(now, link, &frame, &mut node.gateway);
                }
            });
        }
        true
    }

    /// Delivers frames until there are none.
    pub fn settle(&mut self) {
        while self.deliver() {}
    }

    /// Lets time pass, stopping at each moment at which any gateway has something to do.
    pub fn wait(&mut self, span: Span) {
        let end = self.now.tick + span;
        self.settle();
        while let Some(due) =
            self.nodes.iter().filter_map(Node::next_due).min().filter(|due| *due <= end)
        {
            self.now = self.now.at(due.max(self.now.tick));
            for index in 0..self.nodes.len() {
                if self.nodes[index].next_due().is_some_and(|own| own <= due) {
                    self.act(index, |_, _| ());
                }
            }
            self.settle();
        }
        self.now = self.now.at(end);
    }

    /// Cuts a link. Unless that is `announced`, each side must find out by itself.
    pub fn cut(&mut self, a: usize, b: usize, announced: bool) {
        self.cuts
            .insert((a.min(b), a.max(b)), if announced { Cut::Announced } else { Cut::Silent });
        for (near, far) in [(a, b), (b, a)] {
            let link = self.nodes[near].link_to(far);
            self.inboxes[near].retain(|(waiting, _)| *waiting != link);
            if announced && self.nodes[near].is_running {
                self.act(near, |node, now| {
                    node.federation.disconnected(now, link, "cut".into(), &mut node.gateway);
                });
            }
        }
    }

    /// After a silent cut, the two may take up to a beat to notice.
    pub fn heal(&mut self, a: usize, b: usize) {
        self.cuts.remove(&(a.min(b), a.max(b)));
        self.connect(a);
        self.connect(b);
    }

    fn connect(&mut self, index: usize) {
        for (link, far) in self.nodes[index].neighbours.clone().into_iter().enumerate() {
            let cut = self.cuts.get(&(index.min(far), index.max(far)));
            if cut != Some(&Cut::Announced) && self.nodes[index].is_running {
                self.act(index, |node, now| node.federation.connected(now, LinkId(link)));
            }
        }
    }

    /// Stops a gateway. If it is killed, only what was essential is on its disk. Either way the
    /// broker says goodbye for it.
    pub fn stop(&mut self, index: usize, killed: bool) {
        if !killed {
            self.nodes[index].federation.save_all_next();
            self.nodes[index].save(self.now, Depth::Exact);
        }
        self.nodes[index].is_running = false;
        self.inboxes[index].clear();
        for far in self.nodes[index].neighbours.clone() {
            self.carry(index, far, Vec::new());
        }
    }

    /// Gives a stopped gateway an empty disk.
    pub fn wipe(&mut self, index: usize) {
        self.nodes[index].disk = Saved::default();
    }

    /// Starts a stopped gateway from its disk, with the profiles that it had.
    pub fn start(&mut self, index: usize) {
        let old = &mut self.nodes[index];
        let profiles = old.gateway.view().profiles().cloned().collect();
        let kept = (old.plan.clone(), old.neighbours.clone(), std::mem::take(&mut old.disk));
        self.runs += 1;
        self.nodes[index] = Node::start(index, kept, profiles, self.runs, self.now);
        self.connect(index);
    }
}
