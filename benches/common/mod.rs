//! What the benchmarks share: seeded workloads, and ways to measure time and memory.
//!
//! A benchmark takes it in with `#[path = "../common/mod.rs"] mod common;`.

#![allow(dead_code, reason = "each benchmark uses a part")]

pub mod building;
pub mod heap;
pub mod random;
pub mod timing;
pub mod waiting;
