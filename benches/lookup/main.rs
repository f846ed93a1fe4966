//! Ways to find sensors across gateways, compared by what they send and keep.
//!
//! `cargo bench --profile dev --bench lookup [-- SIZE...]` prints the table of README.md, and
//! with no sizes given also draws schemes.svg. It counts and does not time, so any profile will do.

#![allow(clippy::unwrap_used)]

mod campus;
mod directory;
mod flooding;
mod guided;
#[path = "../common/network.rs"]
mod network;
mod product;
mod trial;

use eaves::svg::{self, Axis, Chart, Scale, Series};
use fastrand::Rng;

use campus::{Campus, Scheme, TEMPERATURE, Wish};
use directory::{Central, Chord, Kelips, Listed};
use flooding::{DirectedFlooding, Flooding, LocalIndices};
use guided::{Counts, Filters, Guided};
use product::Product;
use trial::{Quest, ask, move_sensors, restart_gateways};

const SIZES: [usize; 3] = [10, 100, 1000];
const QUERIES: usize = 100;
const MOVES: usize = 10;
const RESTARTS: usize = 4;

type Start = fn(&Campus) -> Box<dyn Scheme>;

const SCHEMES: [(&str, Start); 10] = [
    ("eaves", |campus| Box::new(Product::new(campus))),
    ("flooding", |_| Box::new(Flooding::new(false))),
    ("flooding, all answer", |_| Box::new(Flooding::new(true))),
    ("directed flooding", |on| Box::new(DirectedFlooding::new(on, &Wish::anywhere(TEMPERATURE)))),
    ("local indices", |campus| Box::new(LocalIndices::new(campus))),
    ("routing indices", |campus| Box::new(Guided::<Counts>::new(campus))),
    ("attenuated Bloom", |campus| Box::new(Guided::<Filters>::new(campus))),
    ("central index", |campus| Box::new(Listed::<Central>::new(campus))),
    ("Chord", |campus| Box::new(Listed::<Chord>::new(campus))),
    ("Kelips", |campus| Box::new(Listed::<Kelips>::new(campus))),
];

/// Each with the decimals that it is printed with.
const COLUMNS: [(&str, usize); 11] = [
    ("Rare: messages", 1),
    ("hops", 1),
    ("KiB", 1),
    ("Rain: messages", 0),
    ("Floor: messages", 1),
    ("State: mean KiB", 1),
    ("most KiB", 1),
    ("Sensor change: messages", 1),
    ("Restart: messages", 0),
    ("KiB", 1),
    ("Recall %", 1),
];
type Row = [f64; COLUMNS.len()];

/// Titles, units and places in a row.
const PLOTS: [(&str, &str, usize); 6] = [
    ("Finding a rare sensor", "messages a query", 0),
    ("Finding one floor's thermometers", "messages a query", 4),
    ("The way to a rare sensor", "hops", 1),
    ("State of the fullest machine", "KiB", 6),
    ("A sensor comes or goes", "messages", 7),
    ("A gateway leaves and returns", "messages", 8),
];

fn measure(start: Start, mut campus: Campus) -> Row {
    let scheme = &mut *start(&campus);
    let change = move_sensors(scheme, &mut campus, MOVES);
    let restart = restart_gateways(scheme, &campus, RESTARTS);
    let [rare, rain, floor] = Quest::ALL.map(|quest| ask(scheme, &campus, quest, QUERIES));
    let state: Vec<_> = scheme.state(&campus).iter().map(|bytes| *bytes as f64 / 1024.0).collect();
    [
        rare.cost.messages,
        rare.hops,
        rare.cost.bytes / 1024.0,
        rain.cost.messages,
        floor.cost.messages,
        state[..campus.size()].iter().sum::<f64>() / campus.size() as f64,
        state.iter().copied().fold(0.0, f64::max),
        change.messages,
        restart.messages,
        restart.bytes / 1024.0,
        (rare.recall + rain.recall + floor.recall) / 3.0 * 100.0,
    ]
}

/// Small trees differ much from one another, so there are more of them.
fn campuses(size: usize) -> Vec<Campus> {
    let seeds = 0..(1000 / size).clamp(1, 10) as u64;
    seeds.map(|seed| Campus::new(size, &mut Rng::with_seed(seed))).collect()
}

fn mean_row(start: Start, campuses: &[Campus]) -> Row {
    let rows: Vec<_> = campuses.iter().map(|campus| measure(start, campus.clone())).collect();
    std::array::from_fn(|at| rows.iter().map(|row| row[at]).sum::<f64>() / rows.len() as f64)
}

fn plot(table: &[(usize, &str, Row)]) -> String {
    let chart = |(title, unit, column): (&str, &str, usize)| {
        // The variants of flooding would crowd it.
        let shown =
            SCHEMES.iter().filter(|(name, _)| !name.contains("flooding") || *name == "flooding");
        let series = shown.map(|(name, _)| {
            let rows = table.iter().filter(|(_, scheme, _)| scheme == name);
            let points = rows.map(|(size, _, row)| (*size as f64, row[column])).collect();
            Series { name: name.to_string(), points }
        });
        let mut series: Vec<_> = series.collect();
        // The product is drawn in black, over the lines that equal it.
        series[..7].rotate_left(1);
        Chart {
            title: title.into(),
            x: Axis { label: "gateways".into(), scale: Scale::Log },
            y: Axis { label: unit.into(), scale: Scale::Log },
            series,
            ..Chart::default()
        }
    };
    svg::document(&PLOTS.map(chart), 2, 480.0).to_string()
}

fn main() {
    let chosen: Vec<usize> = std::env::args().filter_map(|size| size.parse().ok()).collect();
    let mut table = Vec::new();
    println!("| Gateways | Scheme | {} |", COLUMNS.map(|(title, _)| title).join(" | "));
    println!("|--:|---|{}", "--:|".repeat(COLUMNS.len()));
    for &size in if chosen.is_empty() { &SIZES[..] } else { &chosen } {
        let campuses = campuses(size);
        for (name, start) in SCHEMES {
            let row = mean_row(start, &campuses);
            let cells =
                row.iter().zip(COLUMNS).map(|(cell, (_, places))| format!(" {cell:.places$} |"));
            println!("| {size} | {name} |{}", String::from_iter(cells));
            table.push((size, name, row));
        }
    }
    if chosen.is_empty() {
        std::fs::write(
            concat!(env!("CARGO_MANIFEST_DIR"), "/benches/lookup/schemes.svg"),
            plot(&table),
        )
        .unwrap();
    }
}
