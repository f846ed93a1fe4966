//! A profile written out as TOML that reads back as the same profile.

use toml::Value;

use crate::event::Name;
use crate::profile::{Area, Notify, Part, Priority, Profile, Reach};
use crate::time::Span;

/// `key = "one"` or `key = ["one", "two"]`; nothing for no values.
fn entry<T: ToString>(key: &str, values: impl IntoIterator<Item = T>) -> Option<String> {
    let values: Vec<_> = values.into_iter().map(|value| Value::from(value.to_string())).collect();
    match &values[..] {
        [] => None,
        [value] => Some(format!("{key} = {value}")),
        _ => Some(format!("{key} = {}", Value::from(values))),
    }
}

fn scope(area: &Area, here: &Name) -> impl Iterator<Item = String> {
    let is_plain = area.parts() == [Part::Everywhere];
    let zones = area.parts().iter().filter_map(|part| match part {
        Part::Everywhere => (!is_plain).then_some("*"),
        Part::Zone(zone) => Some(zone.as_str()),
        Part::Pattern(pattern) => Some(pattern.as_str()),
        Part::Sensor(_) => None,
    });
    let sensors = area.parts().iter().filter_map(|part| match part {
        Part::Sensor(sensor) => Some(sensor),
        _ => None,
    });
    let gateways = area.reach().iter().filter_map(|reach| match reach {
        Reach::Here if area.reach().len() == 1 || area.reach().contains(&Reach::Elsewhere) => None,
        Reach::Here => Some(here.as_str()),
        Reach::Gateway(gateway) => Some(gateway.as_str()),
        Reach::Elsewhere => Some("*"),
    });
    [entry("gateway", gateways), entry("zone", zones), entry("sensor", sensors)]
        .into_iter()
        .flatten()
}

/// Its keys, without `id` and `occupant`. `here` is this gateway.
pub(super) fn keys(profile: &Profile, here: &Name) -> String {
    let whiles = profile.whiles.iter().map(|other| {
        let own = scope(&other.area, here).filter(|_| !other.same_zone);
        let keys = own.chain(entry("zone", other.same_zone.then_some("{zone}")));
        let keys = keys.chain(entry("when", [other.when.text()]));
        format!("{{ {} }}", keys.collect::<Vec<_>>().join(", "))
    });
    let whiles: Vec<_> = whiles.collect();
    let steps = profile.steps().iter().map(|step| {
        let keys = entry("after", [step.after]).into_iter().chain(entry("to", [&step.to]));
        format!("{{ {} }}", keys.collect::<Vec<_>>().join(", "))
    });
    let steps: Vec<_> = steps.collect();
    let priority =
        Some(profile.priority).filter(|it| *it != Priority::implied_by(profile.pausable));
    let rest = [
        entry("when", [profile.when.text()]),
        entry("until", profile.until.iter().map(|until| until.text())),
        (!whiles.is_empty()).then(|| format!("while = [{}]", whiles.join(", "))),
        entry("during", profile.during.iter().flat_map(|during| during.windows())),
        entry("except", profile.during.iter().flat_map(|during| during.exceptions())),
        entry("for", Some(profile.hold).filter(|hold| *hold != Span::ZERO)),
        entry("repeat", profile.repeat),
        entry("notify", (profile.notify == Notify::Every).then_some("every")),
        entry("message", profile.message.iter().map(|message| message.text())),
        (!profile.pausable).then(|| "pausable = false".to_owned()),
        entry("priority", priority.map(Priority::name)),
        (!steps.is_empty()).then(|| format!("escalate = [{}]", steps.join(", "))),
    ];
    let own = scope(&profile.area, here).filter(|_| profile.per.is_none());
    let names = profile.when.definitions().iter();
    let names = names.map(|(name, text)| format!("let.{name} = {}", Value::from(text)));
    let keys = own.chain(entry("per", &profile.per)).chain(names).chain(rest.into_iter().flatten());
    keys.map(|line| line + "\n").collect()
}

/// A `[[profile]]` table for the operator's files.
pub(super) fn table(profile: &Profile, here: &Name) -> String {
    let (id, occupant) = (Value::from(profile.key.id()), Value::from(profile.key.occupant()));
    format!("[[profile]]\nid = {id}\noccupant = {occupant}\n{}", keys(profile, here))
}
