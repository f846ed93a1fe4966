//! Keeping the devices, their sensors' names and the topics in line with the announcements.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::announcement::Announcement;
use super::device::{Binding, Channel};
use super::listeners::Sensor;
use super::timers::Timer;
use super::{DeviceId, Discovery, Entry, Loss, OtherReader, Surroundings, Withdrawal, names};
use crate::decode::Cause;
use crate::decode::refusal::Fault;
use crate::event::{AttrSet, Zone};
use crate::saved::{Changes, Namespace, Saved};
use crate::time::Span;

/// Each announcement, under its source's label and its topic.
const ANNOUNCEMENTS: Namespace = "announcement";
/// The key of the device that holds each sensor's name, under its source's label and that name.
const NAME_HOLDERS: Namespace = "announced-name";
/// Each `off_delay` that is running. Nothing else would turn its detector off after a restart.
const OFF_DELAYS: Namespace = "announced-delay";

const MAX_ENTITIES: usize = 100_000;
const MAX_ENTITIES_OF_DEVICE: usize = 500;
/// How long a device's announcements must have rested before "Fridge temperature" is taken for its
/// only thermometer.
const SETTLING: Span = Span(500);

/// Deletes the records of sources that are gone.
pub(in crate::decode) fn delete_records(
    saved: &Saved,
    is_kept: impl Fn(&str) -> bool,
    changes: &mut Changes,
) {
    for namespace in [ANNOUNCEMENTS, NAME_HOLDERS, OFF_DELAYS] {
        let keys = saved.read::<serde::de::IgnoredAny>(namespace).map(|(key, _)| key);
        keys.filter(|key| !is_kept(key)).for_each(|key| changes.delete(namespace, key));
    }
}

impl Discovery {
    /// Takes up what an earlier run was told.
    pub fn restore(&mut self, saved: &Saved, around: &Surroundings) {
        for (key, announcement) in saved.read(ANNOUNCEMENTS) {
            if let Some(topic) = key.strip_prefix(around.key_prefix) {
                self.insert(topic, announcement, around);
            }
        }
        let devices: Vec<_> = self.by_key.values().copied().collect();
        devices.into_iter().for_each(|device| _ = self.plan_now(device, around));
        for (key, holder) in saved.read::<Box<str>>(NAME_HOLDERS) {
            if let Some((name, &device)) =
                key.strip_prefix(around.key_prefix).zip(self.by_key.get(&holder))
            {
                self.names.hold(name, device);
                _ = self.plan_now(device, around);
            }
        }
        self.resume_off_delays(saved, around);
        self.withdrawals.clear();
    }

    /// Starts again, at their whole length, the delays that a stop has cut short.
    fn resume_off_delays(&mut self, saved: &Saved, around: &Surroundings) {
        let keys = saved.read::<bool>(OFF_DELAYS).map(|(key, _)| key);
        let running: BTreeSet<_> = keys.filter(|key| key.starts_with(around.key_prefix)).collect();
        running.iter().for_each(|key| self.unsaved.delete(OFF_DELAYS, key));
        for sensor in Vec::from_iter(self.devices.iter().flat_map(|(_, it)| &it.sensors).cloned()) {
            for channel in sensor.channels.iter().filter(|it| it.off_delay.is_some()) {
                if running.contains(self.delay_key(&sensor, channel, around).as_str()) {
                    self.start_off_delay(&sensor, channel, around);
                }
            }
        }
    }

    pub(super) fn start_off_delay(
        &mut self,
        sensor: &Sensor,
        channel: &Channel,
        around: &Surroundings,
    ) {
        let timer = Timer::TurnOff(sensor.device, sensor.part.clone(), channel.mapping.field.attr);
        if !self.timers.is_set(&timer) {
            let key = self.delay_key(sensor, channel, around);
            self.unsaved.put(OFF_DELAYS, &key, &true);
        }
        self.timers.set(timer, around.now + channel.off_delay.unwrap_or_default());
    }

    pub(super) fn end_off_delay(
        &mut self,
        sensor: &Sensor,
        channel: &Channel,
        around: &Surroundings,
    ) {
        let key = self.delay_key(sensor, channel, around);
        self.unsaved.delete(OFF_DELAYS, &key);
    }

    fn delay_key(&self, sensor: &Sensor, channel: &Channel, around: &Surroundings) -> String {
        let device = &self.devices[sensor.device.0].key;
        let attribute = around.schema.name(channel.mapping.field.attr);
        format!("{}{device} {} {attribute}", around.key_prefix, sensor.part)
    }

    /// Judges all announcements again, after a change to the configuration.
    pub fn reconsider(&mut self, around: &Surroundings) {
        for device in Vec::from_iter(self.by_key.values().copied()) {
            self.devices[device.0].device.reconsider(around.source, around.schema);
            _ = self.plan_now(device, around);
        }
        // As with any format, a sensor keeps its values when its source's settings change.
        self.withdrawals.clear();
    }

    /// Puts an announcement in the place of the last one on its topic. Returns why some of its
    /// entities cannot be read; with an error, nothing has changed.
    pub(super) fn replace(
        &mut self,
        topic: &str,
        announcement: Option<Announcement>,
        around: &Surroundings,
    ) -> Result<Vec<Fault>, Fault> {
        let former = self.by_announcement.get(topic).copied();
        let before = former.and_then(|id| self.devices[id.0].device.announcement(topic));
        if before == announcement.as_ref() {
            return Ok(Vec::new());
        }
        let key = format!("{}{topic}", around.key_prefix);
        match &announcement {
            Some(announcement) => {
                self.admit(announcement, before.map_or(0, |it| it.entities.len()), around)?;
                self.unsaved.put(ANNOUNCEMENTS, &key, announcement);
            }
            None => self.unsaved.delete(ANNOUNCEMENTS, &key),
        }
        if let Some(removed) = former.and_then(|id| self.devices[id.0].device.remove(topic)) {
            self.entities -= removed.entities.len();
            self.by_announcement.remove(topic);
        }
        let inserted = announcement.map(|announcement| self.insert(topic, announcement, around));
        let (device, mut faults) =
            inserted.map_or((None, Vec::new()), |(id, faults)| (Some(id), faults));
        for device in former.filter(|former| Some(*former) != device).into_iter().chain(device) {
            faults.extend(self.plan_when_settled(device, around).err());
        }
        Ok(faults)
    }

    /// `replaced` is the number of entities that the announcement takes the place of.
    fn admit(
        &self,
        new: &Announcement,
        replaced: usize,
        around: &Surroundings,
    ) -> Result<(), Fault> {
        let feeds = new.entities.iter().flat_map(|it| it.availability.iter().chain([&it.state]));
        if feeds
            .map(|feed| (around.reader_of)(&feed.topic))
            .any(|it| it == Some(OtherReader::Gateway))
        {
            return Err(Fault::new(
                Cause::WrongSource,
                "the announcement names a topic of the gateway's own",
            ));
        }
        let device = self.by_key.get(&new.device_key).map(|id| &self.devices[id.0].device);
        let announced = device.into_iter().flat_map(|device| device.announcements());
        let of_device: usize = announced.map(|it| it.entities.len()).sum();
        let added = new.entities.len().saturating_sub(replaced);
        if of_device + added > MAX_ENTITIES_OF_DEVICE {
            return Err(Fault::new(Cause::TooLong, "a device announces at most 500 entities"));
        }
        if self.entities + added > MAX_ENTITIES {
            return Err(Fault::new(
                Cause::TooManySensors,
                "there is room for 100,000 announced entities",
            ));
        }
        Ok(())
    }

    fn insert(
        &mut self,
        topic: &str,
        new: Announcement,
        around: &Surroundings,
    ) -> (DeviceId, Vec<Fault>) {
        let id = *self.by_key.entry(new.device_key.clone()).or_insert_with_key(|key| {
            DeviceId(self.devices.insert(Entry { key: key.clone(), ..Entry::default() }))
        });
        self.entities += new.entities.len();
        self.by_announcement.insert(topic.into(), id);
        (id, self.devices[id.0].device.insert(topic, new, around.source, around.schema))
    }

    /// Waits if the plan would newly take a qualified entity for the only one of its kind.
    fn plan_when_settled(&mut self, id: DeviceId, around: &Surroundings) -> Result<(), Fault> {
        let Entry { device, sensors, .. } = &self.devices[id.0];
        let own_channels =
            sensors.iter().filter(|it| it.part.is_empty()).flat_map(|it| &it.channels);
        let is_new = |binding: &Binding| {
            own_channels.clone().all(|channel| channel.state.feed != binding.channel.state.feed)
        };
        let plan = device.plan();
        if !around.is_capture && plan.iter().any(|it| it.is_provisional() && is_new(it)) {
            self.timers.set(Timer::Settled(id), around.now + SETTLING);
            return Ok(());
        }
        self.adopt(id, plan, around)
    }

    pub(super) fn plan_now(&mut self, id: DeviceId, around: &Surroundings) -> Result<(), Fault> {
        let Some(entry) = self.devices.get(id.0) else { return Ok(()) };
        self.adopt(id, entry.device.plan(), around)
    }

    fn adopt(
        &mut self,
        id: DeviceId,
        plan: Vec<Binding>,
        around: &Surroundings,
    ) -> Result<(), Fault> {
        self.timers.cancel(&Timer::Settled(id));
        let Entry { key, device, .. } = &self.devices[id.0];
        let wanted = names::wanted(device.most_stated(|it| &it.device_name), key);
        let is_read_elsewhere = (around.is_named_elsewhere)(&wanted)
            || device.state_topics().any(|topic| (around.reader_of)(topic).is_some());
        let mut parts: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for Binding { part, channel } in plan.into_iter().filter(|_| !is_read_elsewhere) {
            parts.entry(part).or_default().push(channel);
        }
        let claims = parts.keys().map(|part| names::spelling(&wanted, part)).collect();
        let rivals = self.replace_claims(id, claims, around);
        let sensors =
            parts.into_iter().map(|(part, it)| self.sensor(id, &wanted, part, it)).collect();
        let outcome = self.replace_sensors(id, sensors);
        self.review_availability(id, around.now);
        self.devices[id.0].is_read_elsewhere = is_read_elsewhere;
        if self.devices[id.0].device.announcements().next().is_none() {
            self.by_key.remove(&self.devices.remove(id.0).key);
        }
        rivals.into_iter().for_each(|rival| self.rename(rival));
        outcome
    }

    /// Returns the other devices that may thereby have gained or lost a name.
    fn replace_claims(
        &mut self,
        id: DeviceId,
        claims: BTreeSet<String>,
        around: &Surroundings,
    ) -> Vec<DeviceId> {
        let (before, mut rivals) = (&self.devices[id.0].claims, Vec::new());
        for name in before.difference(&claims) {
            if self.names.is_held_by(name, id) {
                self.unsaved.delete(NAME_HOLDERS, &format!("{}{name}", around.key_prefix));
            }
            rivals.extend(self.names.release(name, id));
        }
        rivals.extend(claims.difference(before).filter_map(|name| self.names.claim(name, id)));
        self.devices[id.0].claims = claims;
        rivals
    }

    /// Gives a device's sensors the names that they may have now.
    fn rename(&mut self, id: DeviceId) {
        let renamed = |it: &Arc<Sensor>| {
            self.sensor(id, &it.wanted_name, it.part.clone(), it.channels.clone())
        };
        let sensors = self.devices[id.0].sensors.iter().map(renamed).collect();
        _ = self.replace_sensors(id, sensors);
    }

    fn sensor(
        &self,
        id: DeviceId,
        wanted: &str,
        part: Box<str>,
        channels: Vec<Arc<Channel>>,
    ) -> Arc<Sensor> {
        let Entry { key, device, .. } = &self.devices[id.0];
        let device_name = match self.names.may_use(&names::spelling(wanted, &part), id) {
            true => wanted.into(),
            false => names::with_suffix(wanted, key).into(),
        };
        let area = Some(device.most_stated(|it| &it.area)).filter(|area| Zone::new(area).is_ok());
        let area = area.unwrap_or_default().into();
        Arc::new(Sensor {
            device: id,
            wanted_name: wanted.into(),
            device_name,
            part,
            area,
            is_elsewhere: channels.iter().any(|channel| channel.role.is_remote_unit()),
            channels,
        })
    }

    fn replace_sensors(&mut self, id: DeviceId, sensors: Vec<Arc<Sensor>>) -> Result<(), Fault> {
        let former = std::mem::take(&mut self.devices[id.0].sensors);
        for old in &former {
            self.listeners.remove(old);
            let is_same =
                |new: &&Arc<Sensor>| (&new.device_name, &new.part) == (&old.device_name, &old.part);
            match sensors.iter().find(is_same).map(|new| old.attrs().without(new.attrs())) {
                Some(AttrSet::EMPTY) => {}
                Some(lost) => self.withdrawals.push(Withdrawal::of(old, Loss::Attributes(lost))),
                None => self.withdrawals.push(Withdrawal::of(old, Loss::Everything)),
            }
        }
        let [old, new] = [&former, &sensors].map(|sensors| {
            sensors.iter().flat_map(|it| it.availability_topics()).collect::<BTreeSet<_>>()
        });
        old.difference(&new).for_each(|topic| self.availability.leave(topic, id));
        new.difference(&old).for_each(|topic| self.availability.follow(topic, id));
        let [old_states, new_states] = [&former, &sensors].map(|sensors| {
            sensors.iter().flat_map(|it| it.state_topics()).collect::<BTreeSet<_>>()
        });
        self.have_topics_changed |= old != new || old_states != new_states;
        let outcome =
            sensors.iter().map(|sensor| self.listeners.add(sensor)).fold(Ok(()), Result::and);
        self.devices[id.0].sensors = sensors;
        outcome
    }

    /// Lets a sensor that has sent a reading keep its name against later claims.
    pub(super) fn hold_name(&mut self, sensor: &Sensor, around: &Surroundings) {
        let name = names::spelling(&sensor.device_name, &sensor.part);
        if self.names.hold(&name, sensor.device) {
            let key = format!("{}{name}", around.key_prefix);
            self.unsaved.put(NAME_HOLDERS, &key, &self.devices[sensor.device.0].key);
        }
    }
}
