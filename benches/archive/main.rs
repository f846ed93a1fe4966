//! The archive beside VictoriaMetrics: `cargo bench --bench archive`, with any of `size`, `cpu`,
//! `day` and `replay` after `--` to run only those. It needs Linux and Debian's `victoria-metrics`.
//! `EAVES_SCALE=10` gives `cpu` and `day` ten times the sensors.
//!
//! `EAVES_DATA` may name a folder of files such as `Kitchen_Temperature.csv`, with Unix seconds and
//! a value on each line, as in the Open Smart Home data set. Without it, such data is made up.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;
mod cpu;
mod live;
mod replay;
mod size;
#[path = "../../tests/support/mod.rs"]
mod support;
mod victoria;

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    let sections: [(_, fn()); 4] =
        [("size", size::run), ("cpu", cpu::run), ("day", live::run), ("replay", replay::run)];
    for (name, section) in sections {
        if named.is_empty() || named.iter().any(|wanted| wanted == name) {
            section();
        }
    }
}

/// How many times the usual number of sensors: `EAVES_SCALE`, or 1.
fn scale() -> usize {
    std::env::var("EAVES_SCALE").map_or(1, |scale| scale.parse().unwrap())
}
