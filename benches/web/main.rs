//! The page's previews, requests and views, at 1,000 sensors and 10,000 profiles and at ten times
//! that. `cargo bench --bench web` runs both sections; name one after `--` to run only that.
//! It needs Linux, and Chromium as the browser's tests do.

#![allow(clippy::unwrap_used)]

#[path = "../common/mod.rs"]
mod common;
mod day;
#[path = "../../tests/web/http.rs"]
mod http;
mod requests;
mod rooms;
#[path = "../../tests/support/mod.rs"]
mod support;
mod year;

fn main() {
    let named: Vec<_> = std::env::args().skip(1).filter(|name| !name.starts_with('-')).collect();
    for (name, section) in [("day", day::run as fn(usize)), ("requests", requests::run)] {
        if named.is_empty() || named.iter().any(|wanted| wanted == name) {
            [1_000, 10_000].into_iter().for_each(section);
        }
    }
}
