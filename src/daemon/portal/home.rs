//! All that the page keeps fresh: sensors' values, what is raised, and the occupant's alerts.

use axum::Json;
use axum::extract::State;
use jiff::Timestamp;
use serde::Serialize;

use super::app::{Answer, App, Session};
use crate::event::{Attr, AttrSet, Attribute, Name, Schema, Value, Zone};
use crate::gateway::{AlertId, RaisedView};
use crate::locale::Locale;
use crate::site::portal::{Home, HomeProfile, HomeSensor, READY, Recipe};

/// What says nothing to an occupant. `rain` lasts for its own event only.
const HIDDEN: [Attr; 4] = [Attr::ONLINE, Attr::FAULTY, Attr::RAIN, Attr::RAIN_TOTAL];

#[derive(Serialize)]
pub(super) struct Overview {
    home: Option<Zone>,
    sensors: Vec<Sensor>,
    omitted: usize,
    has_rain_gauge: bool,
    raised: Vec<Raised>,
    alerts: Vec<Alert>,
    /// Those that suit their sensors, whether or not they are switched on.
    ready: Vec<Offer>,
}

#[derive(Serialize)]
struct Sensor {
    sensor: Name,
    zone: Option<Zone>,
    is_at_home: bool,
    heard: Option<Timestamp>,
    /// All that it measures, in the schema's order. A value that is not current is `None`.
    values: Vec<(String, Option<Value>)>,
}

#[derive(Serialize)]
struct Raised {
    id: String,
    title: String,
    alert: Option<AlertId>,
    sensor: Name,
    zone: Option<Zone>,
    since: Timestamp,
    acknowledged: bool,
}

#[derive(Serialize)]
struct Alert {
    id: String,
    title: String,
    is_own: bool,
    is_pausable: bool,
    paused_until: Option<Timestamp>,
    /// There is none for the operator's, nor for one that came over MQTT in another shape.
    recipe: Option<Recipe>,
}

#[derive(Serialize)]
struct Offer {
    id: &'static str,
    title: String,
    recipe: Recipe,
}

/// A value in the occupant's units.
pub(super) fn converted(value: Value, attribute: &Attribute, locale: &Locale) -> Value {
    let Value::Number(number) = value else { return value };
    Value::Number(locale.convert(attribute, number).map_or(number, |(number, _)| number))
}

pub(super) fn is_shown(attr: Attr) -> bool {
    !HIDDEN.contains(&attr)
}

fn sensor(sensor: HomeSensor, schema: &Schema, locale: &Locale) -> Sensor {
    let HomeSensor { view, reports, is_at_home } = sensor;
    let mut current = view.values;
    let values = reports.iter().filter(|attr| is_shown(*attr)).map(|attr| {
        let attribute = &schema[attr];
        let value = current.remove(&attribute.name);
        (attribute.name.clone(), value.map(|value| converted(value, attribute, locale)))
    });
    let values = values.collect();
    Sensor { sensor: view.sensor, zone: view.zone, is_at_home, heard: view.heard, values }
}

fn raised(view: RaisedView, locale: &Locale) -> Raised {
    let RaisedView { profile, alert, sensor, zone, since, acknowledged, .. } = view;
    Raised { title: locale.title(&profile), id: profile, alert, sensor, zone, since, acknowledged }
}

fn alert(described: &HomeProfile, schema: &Schema, locale: &Locale) -> Alert {
    let HomeProfile { profile, own_text, paused_until } = described;
    Alert {
        id: profile.key.id().to_owned(),
        title: locale.title(profile.key.id()),
        is_own: own_text.is_some(),
        is_pausable: profile.pausable,
        paused_until: *paused_until,
        recipe: own_text.as_ref().and_then(|text| Recipe::read(text, schema, locale)),
    }
}

fn offers(home: &Home, schema: &Schema, locale: &Locale) -> Vec<Offer> {
    let at_home = home.sensors.iter().filter(|sensor| sensor.is_at_home);
    let measured = at_home.fold(AttrSet::EMPTY, |all, sensor| all.union(sensor.reports));
    let offers = READY.iter().filter_map(|ready| {
        let recipe = ready.recipe(schema, locale)?;
        let suits = measured.contains(schema.find(&recipe.attribute)?)
            && (!recipe.in_rain || home.rain_zone.is_some());
        suits.then(|| Offer { id: ready.id, title: locale.title(ready.id), recipe })
    });
    offers.collect()
}

pub(super) async fn home(State(app): State<App>, session: Session) -> Answer<Overview> {
    let asked = app.visit(session, |visit| {
        let (config, occupant) = (visit.config(), visit.occupant());
        let zone = config.occupants.home(occupant).cloned();
        Ok((visit.home(), zone, config.gateway.schema.clone(), visit.locale()))
    });
    let (home, zone, schema, locale) = asked.await?;
    Ok(Json(Overview {
        home: zone,
        ready: offers(&home, &schema, &locale),
        omitted: home.omitted,
        has_rain_gauge: home.rain_zone.is_some(),
        alerts: home.profiles.iter().map(|it| alert(it, &schema, &locale)).collect(),
        raised: home.raised.into_iter().map(|it| raised(it, &locale)).collect(),
        sensors: home.sensors.into_iter().map(|it| sensor(it, &schema, &locale)).collect(),
    }))
}
