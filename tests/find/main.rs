//! Finding sensors: the product in simulation and as real binaries, and the schemes that it is
//! compared with.
#![allow(clippy::unwrap_used)]

mod limits;
mod live;
mod lookups;
mod schemes;

#[path = "../../benches/lookup/campus.rs"]
mod campus;
#[path = "../../benches/lookup/directory.rs"]
mod directory;
#[path = "../../benches/lookup/flooding.rs"]
mod flooding;
#[path = "../../benches/lookup/guided.rs"]
mod guided;
#[path = "../../benches/common/network.rs"]
mod network;
#[path = "../../benches/lookup/product.rs"]
mod product;
#[path = "../../benches/lookup/trial.rs"]
mod trial;

#[cfg(feature = "web")]
#[path = "../web/http.rs"]
mod http;
#[path = "../support/mod.rs"]
mod support;
