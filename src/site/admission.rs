//! What an occupant may ask for: a profile of bounded cost, within their grant.

use jiff::Timestamp;

use crate::config::ProfileReader;
use crate::event::{Name, Zone};
use crate::gateway::Gateway;
use crate::profile::{Area, Grant, Occupants, Part, Profile, ProfileKey, Reach, Schedule};
use crate::time::{Now, Span};

pub const MAX_PROFILE_BYTES: usize = 16 * 1024;
const MAX_WEIGHT: usize = 4096;
/// The least `repeat` for each sensor in scope, so that reminders cannot crowd the outbox.
const REPEAT_A_SENSOR: Span = Span(100);
/// The least where other gateways' sensors are in scope, as their number is not known here.
const REPEAT_ABROAD: Span = Span::minutes(1);

pub(super) fn read(
    reader: &mut ProfileReader,
    key: &ProfileKey,
    text: &str,
) -> Result<Profile, String> {
    if text.len() > MAX_PROFILE_BYTES {
        return Err(format!("a profile is at most {MAX_PROFILE_BYTES} bytes long"));
    }
    let profile = reader.read_text(key, text).map_err(|problems| {
        let errors: Vec<_> = problems.errors().take(10).map(|problem| problem.in_text()).collect();
        errors.join("\n")
    })?;
    if profile.escalate.is_some() {
        return Err(
            "`escalate` tells other people, so only the operator's files may have it".into()
        );
    }
    super::computing_cost::check_windows(&profile)?;
    if weight(&profile) > MAX_WEIGHT {
        let limit = format!("more than {MAX_WEIGHT} thresholds, counted once for each zone");
        return Err(format!("the profile has {limit}; split it into several"));
    }
    Ok(profile)
}

/// A window must not tell a newcomer what happened in their home before `arrival`. If one of this
/// profile's would, returns the profile as it must be: holding only once all lie after that.
pub(super) fn waiting_for_own_past(
    profile: &Profile,
    arrival: Option<Timestamp>,
    now: Now,
) -> Option<Profile> {
    let arrival = arrival?;
    let reach = profile.terms().map(|(_, term)| term.look_back()).max()?;
    let start = arrival.checked_add(reach.to_std()).ok()?;
    (reach > Span::ZERO && start > now.wall).then(|| {
        let during = Schedule::starting(profile.during.as_deref().cloned(), start);
        Profile { during: Some(during.into()), ..profile.clone() }
    })
}

/// Why someone outside their tenancy has no profiles.
pub(super) fn away(occupant: &str) -> String {
    format!("{occupant} has not moved in yet or has moved out, and is granted no zone")
}

/// Bounds times places: what a profile costs the engine, which `or` and lists multiply.
pub fn weight(profile: &Profile) -> usize {
    let weights = profile.clauses().map(|(area, clause)| {
        area.reach().len() * area.parts().len() * clause.condition().bounds().count().max(1)
    });
    weights.sum()
}

/// `zone_of` tells where a sensor is.
pub(super) fn check_grant(
    profile: &Profile,
    occupants: &Occupants,
    zone_of: &impl Fn(&Name) -> Option<Zone>,
) -> Result<(), String> {
    let occupant = profile.key.occupant();
    let others = profile.other_sensors().map(|name| Part::Sensor(Box::new(name.clone())));
    let others = Some(Vec::from_iter(others)).filter(|parts| !parts.is_empty());
    let others = others.map(|parts| Area::new(Vec::new(), parts));
    // A grant is of whole zones, so `{zone}` is granted wherever the profile's own scope is.
    let whiles = profile.whiles.iter().filter(|entry| !entry.same_zone).map(|entry| &*entry.area);
    let areas = [&*profile.area].into_iter().chain(whiles).chain(&others);
    let mut scopes = areas.flat_map(|area| area.reach().iter().map(move |reach| (area, reach)));
    scopes.try_for_each(|(area, reach)| {
        let grant = occupants.grant_at(occupant, reach);
        check_area(area, reach, &grant, zone_of).map_err(|what| {
            let zones: Vec<_> = grant.zones.iter().map(Zone::as_str).collect();
            let granted = if zones.is_empty() { "no zone".into() } else { zones.join(", ") };
            match reach {
                Reach::Here => format!("{what}; {occupant} is granted {granted}"),
                Reach::Gateway(name) => {
                    format!("{what}; at {name}, {occupant} is granted {granted}")
                }
                Reach::Elsewhere => {
                    format!("{what}; at other gateways, {occupant} is granted {granted}")
                }
            }
        })
    })
}

fn check_area(
    area: &Area,
    reach: &Reach,
    grant: &Grant,
    zone_of: &impl Fn(&Name) -> Option<Zone>,
) -> Result<(), String> {
    area.parts().iter().try_for_each(|part| match part {
        _ if grant.everywhere => Ok(()),
        Part::Everywhere => Err("with no `zone` or `sensor` it would watch everywhere".into()),
        Part::Zone(zone) if grant.covers(Some(zone)) => Ok(()),
        Part::Pattern(pattern) if grant.covers(pattern.stem().as_ref()) => Ok(()),
        Part::Zone(_) | Part::Pattern(_) => Err(format!("{part} is not granted")),
        Part::Sensor(_) if *reach != Reach::Here => {
            Err("on another gateway, name the sensor's `zone` instead of the sensor".into())
        }
        Part::Sensor(sensor) if grant.covers(zone_of(sensor).as_ref()) => Ok(()),
        // The same words whether it exists or not, so that names cannot be probed.
        Part::Sensor(sensor) => Err(format!("there is no sensor {sensor} in a granted zone")),
    })
}

/// Only a request is held to this, so that new sensors never end a profile.
pub(super) fn check_pace(profile: &Profile, gateway: &Gateway) -> Result<(), String> {
    let Some(repeat) = profile.repeat else { return Ok(()) };
    if repeat < REPEAT_ABROAD && profile.area.reach() != [Reach::Here] {
        return Err(format!("about other gateways, `repeat` is at least {REPEAT_ABROAD}"));
    }
    let least = |sensors: usize| Span(REPEAT_A_SENSOR.0.saturating_mul(sensors as i64));
    let sensors = gateway.view().listings().map(|listing| listing.sensor);
    let sensors = sensors.filter(|it| profile.area.has_local(&it.name, it.zone.as_ref())).count();
    if repeat < least(sensors) {
        let least = least(sensors.next_multiple_of(10));
        return Err(format!("with {sensors} sensors in its scope, `repeat` is at least {least}"));
    }
    Ok(())
}
