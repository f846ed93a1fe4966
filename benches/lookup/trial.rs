//! One scheme on one campus: first churn, and then queries.

use fastrand::Rng;

use crate::campus::{Campus, FLOORS, RAIN, RARE, Scheme, Sensor, TEMPERATURE, Wish};

/// Means over queries or changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cost {
    pub messages: f64,
    pub bytes: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Queries {
    pub cost: Cost,
    pub hops: f64,
    /// The share of the right answer that was found.
    pub recall: f64,
}

#[derive(Clone, Copy)]
pub enum Quest {
    /// A kind that one gateway has.
    Rare,
    /// All rain gauges.
    Rain,
    /// The thermometers on one floor of one building.
    Floor,
}

impl Quest {
    pub const ALL: [Quest; 3] = [Quest::Rare, Quest::Rain, Quest::Floor];

    fn draw(self, campus: &Campus, rng: &mut Rng) -> Wish {
        match self {
            Quest::Rare => Wish::anywhere(rng.usize(RARE)),
            Quest::Rain => Wish::anywhere(RAIN),
            Quest::Floor => {
                let zone = format!("b{}/{}", rng.usize(..campus.size()), rng.usize(..FLOORS));
                Wish { kind: TEMPERATURE, zone: Some(zone) }
            }
        }
    }
}

fn cost_of(scheme: &mut dyn Scheme, times: usize, work: impl FnOnce(&mut dyn Scheme)) -> Cost {
    let before = scheme.sent();
    work(scheme);
    let (after, mean) = (scheme.sent(), |total: u64| total as f64 / times as f64);
    Cost { messages: mean(after.frames - before.frames), bytes: mean(after.bytes - before.bytes) }
}

pub fn ask(scheme: &mut dyn Scheme, campus: &Campus, quest: Quest, times: usize) -> Queries {
    let (mut rng, mut hops, mut recall) = (Rng::with_seed(campus.size() as u64), Vec::new(), 0.0);
    let cost = cost_of(scheme, times, |scheme| {
        for _ in 0..times {
            let wish = quest.draw(campus, &mut rng);
            let outcome = scheme.find(campus, rng.usize(..campus.size()), &wish);
            let truth = campus.truth(&wish);
            assert!(outcome.found.is_subset(&truth), "{wish:?} found what is not there");
            recall += outcome.found.len() as f64 / truth.len() as f64;
            hops.extend(outcome.hops);
        }
    });
    let hops = hops.iter().sum::<usize>() as f64 / hops.len() as f64;
    Queries { cost, hops, recall: recall / times as f64 }
}

/// Moves sensors, each a going and a coming: one in ten a rare one to another gateway, and the rest
/// a room's sensor to a new room. Gives the cost of one going or coming.
pub fn move_sensors(scheme: &mut dyn Scheme, campus: &mut Campus, moves: usize) -> Cost {
    let mut rng = Rng::with_seed(campus.size() as u64);
    cost_of(scheme, 2 * moves, |scheme| {
        for turn in 0..moves {
            let (to, is_rare) = (rng.usize(..campus.size()), turn % 10 == 0);
            let wish = match is_rare {
                true => Wish::anywhere(rng.usize(RARE)),
                false => Wish { kind: TEMPERATURE, zone: Some(format!("b{to}")) },
            };
            let (from, name) = rng.choice(campus.truth(&wish)).unwrap();
            let index = campus.sensors[from].iter().position(|one| one.name == name).unwrap();
            let old = campus.sensors[from].remove(index);
            scheme.change(campus, from, &old);
            let place = if is_rare { "roof".into() } else { format!("{}/n{turn}", turn % FLOORS) };
            let new = Sensor::new(to, &format!("n{to}-{turn}"), &place, &old.kinds);
            campus.sensors[to].push(new.clone());
            scheme.change(campus, to, &new);
        }
    })
}

pub fn restart_gateways(scheme: &mut dyn Scheme, campus: &Campus, times: usize) -> Cost {
    let mut rng = Rng::with_seed(campus.size() as u64);
    cost_of(scheme, times, |scheme| {
        (0..times).for_each(|_| scheme.restart(campus, rng.usize(..campus.size())));
    })
}
