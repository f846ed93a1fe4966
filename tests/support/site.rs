//! A site in this process, with a disk in memory and a clock that the test moves.
#![allow(dead_code, reason = "each suite has a use for a part")]

use std::path::Path;

use eaves::config::{Config, Loaded};
use eaves::event::{Event, Schema};
use eaves::gateway::{Change, ChangeStream, Notification, SensorView, View};
use eaves::saved::{Changes, Depth, Saved};
use eaves::site::{Request, Site};
use eaves::time::{Now, Span};

pub struct Rig {
    pub site: Site,
    pub disk: Saved,
    pub now: Now,
    /// What a recording would hold, if this is there to begin with.
    pub recorded: Option<Vec<(Now, Event)>>,
    toml: String,
    notifications: Vec<Notification>,
    ended_profiles: usize,
}

/// A time of day on a Monday, in UTC.
pub fn at(time: &str) -> Now {
    Now::recorded(format!("2027-01-04T{time}Z").parse().unwrap())
}

/// A configuration in UTC, in which `; ` stands for the end of a line.
pub fn load(toml: &str, running: Option<&Schema>) -> Loaded {
    let loaded = Config::parse_for(Path::new("eaves.toml"), &toml.replace("; ", "\n"), running);
    let mut loaded = loaded.unwrap_or_else(|problems| panic!("{problems}"));
    loaded.config.gateway.timezone = jiff::tz::TimeZone::UTC;
    loaded
}

impl Rig {
    /// Starts at midnight with an empty disk.
    pub fn start(toml: &str) -> Rig {
        Rig::on_disk(Saved::default(), at("00:00"), toml)
    }

    pub fn on_disk(disk: Saved, now: Now, toml: &str) -> Rig {
        let Loaded { config, files, .. } = load(toml, None);
        let site = Site::restore(config, files.profiles, 1, now, &disk);
        let (toml, notifications) = (toml.to_owned(), Vec::new());
        Rig { site, disk, now, recorded: None, toml, notifications, ended_profiles: 0 }
    }

    /// Returns how many records were written.
    pub fn save(&mut self, depth: Depth) -> usize {
        let mut changes = Changes::default();
        self.site.save(depth, &mut changes);
        self.disk.apply(&changes);
        changes.len()
    }

    /// Saves, and starts another run from a copy of the disk. [`Depth::Essential`] is a kill.
    pub fn restarted(&mut self, depth: Depth, now: Now, toml: &str) -> Rig {
        self.save(depth);
        Rig::on_disk(self.disk.clone(), now, toml)
    }

    /// The same in place, at once and with the same files.
    pub fn restart(&mut self, depth: Depth) -> &mut Rig {
        *self = self.restarted(depth, self.now, &self.toml.clone());
        self
    }

    pub fn reload(&mut self, toml: &str) -> &mut Rig {
        let Loaded { config, files, .. } = load(toml, Some(&self.site.config().gateway.schema));
        self.site.reload(self.now, config, files.profiles).unwrap();
        toml.clone_into(&mut self.toml);
        self
    }

    pub fn until(&mut self, time: &str) -> &mut Rig {
        self.wait(at(time).tick - self.now.tick)
    }

    pub fn wait(&mut self, span: Span) -> &mut Rig {
        self.now = self.now.at(self.now.tick + span);
        self.site.advance(self.now);
        self.follow()
    }

    pub fn live(&mut self, topic: &str, payload: &str) -> &mut Rig {
        self.site.message(self.now, topic, payload.as_bytes(), false);
        self.follow()
    }

    pub fn retained(&mut self, topic: &str, payload: &str) -> &mut Rig {
        self.site.message(self.now, topic, payload.as_bytes(), true);
        self.follow()
    }

    /// A reading through the inbox.
    pub fn read(&mut self, sensor: &str, payload: &str) -> &mut Rig {
        self.live(&format!("eaves/in/{sensor}"), payload)
    }

    pub fn request(&mut self, request: Request) -> Result<(), String> {
        self.site.request(self.now, &request)
    }

    /// Makes one of an occupant's own profiles.
    pub fn put(&mut self, key: &str, text: &str) -> Result<(), String> {
        self.request(Request::Put { profile: key.parse().unwrap(), text: text.replace("; ", "\n") })
    }

    fn follow(&mut self) -> &mut Rig {
        let mut stream = ChangeStream::default();
        self.site.take_changes(&mut stream);
        for change in stream.iter() {
            match (change, &mut self.recorded) {
                (Change::Notification(it), _) => self.notifications.push(it.clone()),
                (Change::ProfileEnded { .. }, _) => self.ended_profiles += 1,
                (Change::Reading(it), Some(all)) => {
                    all.extend(it.measured().map(|event| (it.at, event.clone())));
                }
                _ => (),
            }
        }
        self
    }

    /// The notifications since the last call.
    pub fn notifications(&mut self) -> Vec<Notification> {
        std::mem::take(&mut self.follow().notifications)
    }

    /// How many of the occupants' own profiles have been put out of force since the last call.
    pub fn ended_profiles(&mut self) -> usize {
        std::mem::take(&mut self.follow().ended_profiles)
    }

    pub fn view(&self) -> View<'_> {
        self.site.gateway().view()
    }

    pub fn sensor(&self, name: &str) -> Option<SensorView> {
        self.view().sensor(self.now, name)
    }
}
